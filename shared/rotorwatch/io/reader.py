"""The entry point for all formats: detects the format from the content, and applies the caller's rate and unit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel, SampleSource
from rotorwatch.io.limits import MAX_CHANNELS, SUPPORTED_FORMATS_HINT
from rotorwatch.io.tabular.timing import are_rates_close
from rotorwatch.units import get_g_per_unit, normalize_unit

_SIGNATURE_BYTES = 512
_MAX_LISTED_CHANNELS = 12
# (signature, format name, `module.function` in `formats`). The first match wins; its module is imported lazily.
_SUPPORTED_FORMATS = (
    (rb"\x93NUMPY", ".npy", "arrays.read_npy"),
    (rb"PK\x03\x04.{26}[^\x00]{0,200}?\.npy", ".npz", "arrays.read_npz"),
    (rb"PK\x03\x04", ".xlsx", "spreadsheets.read_xlsx"),
    (rb"MATLAB 7\.3|MATLAB .{117}\x00\x02IM|\x89HDF", "HDF5 (MATLAB 7.3)", "matlab.read_hdf5"),
    (
        rb"MATLAB \d.{116}(\x00\x01IM|\x01\x00MI)|[\x00-\x35]\0\0\0.{8}[\0\1]\0\0\0.\0\0\0\w",
        "MATLAB",
        "matlab.read_mat",
    ),
    (rb"RIFF|RIFX|RF64|riff.\x91|fLaC", "WAV", "wav.read_wav"),
    (rb"TDSm", "TDMS", "tdms.read_tdms"),
    (rb"PAR1", "Parquet", "parquet.read_parquet"),
    (
        rb"(\xef\xbb\xbf)?\s*(    -1 *[\r\n]+)+ +(58b|(15|18|55|58|82|15[16]|164|185\d|24\d\d) *[\r\n])",
        "UFF",
        "uff.read_uff",
    ),
)
# (signature, error message). A file that matches neither table is read as delimited text.
_UNSUPPORTED_FORMATS = (
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc", "the file is compressed. Decompress it first"),
    (rb"\xd0\xcf\x11\xe0", "the file has a legacy Office format, such as .xls. Save it as .xlsx"),
    (
        rb"(?!\xff\xfe|\xfe\xff)[^\0]{0,255}\0|\s*(\{|\[\s*[-\d{\[]|<[?!a-zA-Z]|%PDF)",
        f"the file format is not known. {SUPPORTED_FORMATS_HINT}",
    ),
)


def read_channels(
    path: str | Path,
    channel: str | None = None,
    rate: float | None = None,
    unit: str | None = None,
    sensitivity: str | float | None = None,
) -> list[Channel]:
    """Read all channels of a file, or the one whose name or 1-based position is `channel`.

    `rate` and `unit` are defaults. A different value in the file takes precedence, and adds a note to the channel.
    """
    try:
        if rate is not None and not 0 < rate < math.inf:
            raise BadInput(f"rate {rate} is not a positive number of hertz")
        get_g_per_unit(unit)
        channels = _read_file(Path(path))
        if channel is not None:
            channels = [select_channel(channels, channel)]
        return [_apply_unit(_apply_rate(selected, rate), unit, sensitivity) for selected in channels]
    except BadInput as error:
        raise BadInput(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error


def _detect_format(path: Path) -> tuple[str, str]:
    """Return the format's name and its reader's `module.function`."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput("the path is a directory or a pipe. Pass a regular file")
        with path.open("rb") as file:
            prefix = file.read(_SIGNATURE_BYTES)
    except (OSError, ValueError) as error:
        raise BadInput(getattr(error, "strerror", None) or str(error)) from error
    if not prefix:
        raise BadInput("the file is empty")
    for signature, format_name, reader_name in _SUPPORTED_FORMATS:
        if re.match(signature, prefix, re.DOTALL):
            return format_name, reader_name
    for signature, message in _UNSUPPORTED_FORMATS:
        if re.match(signature, prefix, re.DOTALL):
            raise BadInput(message)
    return "text", "delimited.read_delimited"


def _read_file(path: Path) -> list[Channel]:
    format_name, reader_name = _detect_format(path)
    module_name, function_name = reader_name.split(".")
    read_format = getattr(import_module(f"{__package__}.formats.{module_name}"), function_name)
    try:
        channels: list[Channel] = [channel for channel in read_format(path) if len(channel.source)]
    except BadInput:
        raise
    except Exception as error:  # the format libraries share no exception type for a corrupt file
        raise BadInput(
            f"the file cannot be read as {format_name}, and may be corrupt or truncated ({error})"
        ) from error
    if not channels:
        raise BadInput(f"the file was read as {format_name} and contains no waveform")
    if len(channels) > MAX_CHANNELS:
        raise BadInput(f"the file has {len(channels):,} channels, and the limit is {MAX_CHANNELS:,}. Split the file")
    return channels


def format_channel_names(channels: Sequence[Channel]) -> str:
    names = ", ".join(channel.name for channel in channels[:_MAX_LISTED_CHANNELS])
    return names + (", ..." if len(channels) > _MAX_LISTED_CHANNELS else "")


def select_channel(channels: list[Channel], selector: str) -> Channel:
    """Match `selector` by exact name, 1-based position, case-insensitive name, then last path component."""
    folded = selector.strip().casefold()
    position = int(folded) if folded.isdecimal() else 0
    for matches in (
        [channel for channel in channels if selector in (channel.name, channel.heading)],
        channels[position - 1 : position] if position else [],
        [channel for channel in channels if folded in (channel.name.casefold(), channel.heading.casefold())],
        [channel for channel in channels if folded == re.split(r"[./]|^column ", channel.name.casefold())[-1]],
    ):
        if len(matches) > 1:
            raise BadInput(f"{len(matches)} channels are named {selector!r}. Select one by its position, from 1")
        if matches:
            return matches[0]
    raise BadInput(f"the file has no channel {selector!r}. It has {len(channels)}: {format_channel_names(channels)}")


def _apply_rate(channel: Channel, rate: float | None) -> Channel:
    if rate is None:
        return channel
    if channel.rate is None or are_rates_close(channel.rate, rate, channel.rate_uncertainty):
        return replace(channel, rate=float(rate), rate_uncertainty=0)
    note = f"the file's sample rate of {channel.rate:,g} Hz is used, not the {rate:,g} Hz given"
    return replace(channel, notes=(*channel.notes, note))


@dataclass(frozen=True)
class _ScaledSource:
    source: SampleSource
    factor: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, span: slice) -> Array:
        return self.source[span] * self.factor


def _apply_unit(channel: Channel, unit: str | None, sensitivity: str | float | None) -> Channel:
    unit, file_unit = normalize_unit(unit or ""), normalize_unit(channel.unit or "")
    source, notes = channel.source, channel.notes
    if unit is None or unit == file_unit:
        return channel if sensitivity is None else replace(channel, sensitivity=sensitivity)
    if file_unit not in (None, "FS", "counts") or (channel.quantity and channel.unit):
        unit, notes = channel.unit, (*notes, f"the file's unit, {channel.unit}, is used, not the {unit} given")
    elif channel.full_scale_counts and unit == "counts":
        source = _ScaledSource(source, channel.full_scale_counts)
    elif channel.full_scale_counts or file_unit == "counts":
        notes = (*notes, f"{'full scale' if channel.full_scale_counts else 'one count'} is interpreted as 1 {unit}")
    return replace(channel, source=source, unit=unit, sensitivity=sensitivity, notes=notes)
