"""WAV, RF64, W64 and FLAC, through libsndfile. Samples are read lazily."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from rotorwatch.arrays import Floats
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel

_BIT_DEPTHS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
# (dtype, bytes per sample) of subtypes that can be memory-mapped. A 24-bit sample is read with its preceding byte.
_MAPPABLE_SUBTYPES = {
    "PCM_16": ("<i2", 2), "PCM_24": ("<i4", 3), "PCM_32": ("<i4", 4), "FLOAT": ("<f4", 4), "DOUBLE": ("<f8", 8),
}  # fmt: skip
_BLOCK_SAMPLES = 2**20  # summed over all channels
_MAX_METADATA_BYTES = 4096  # more bytes than this outside the declared data are probably samples


@dataclass(frozen=True)
class _WavSource:
    path: Path
    channel_index: int
    frame_count: int
    channel_count: int
    subtype: str
    data_offset: int | None  # in bytes; None if the samples cannot be memory-mapped

    def __len__(self) -> int:
        return self.frame_count

    def __getitem__(self, span: slice) -> Floats:
        start, stop, _ = span.indices(self.frame_count)
        samples = np.empty(stop - start, np.float32)
        block_frames = _BLOCK_SAMPLES // self.channel_count
        try:
            for offset in range(0, len(samples), block_frames):
                self._read_into(samples[offset : offset + block_frames], start + offset)
        except (soundfile.SoundFileError, ValueError) as error:
            raise BadInput(f"the file is corrupt after sample {start:,} ({error})") from error
        return samples

    def _read_into(self, samples: Floats, start: int) -> None:
        if self.data_offset is None:
            frames, _ = soundfile.read(bytes(self.path), len(samples), start, dtype="float32", always_2d=True)
            samples[:] = frames[:, self.channel_index]
            return
        # A strided view reads one channel, whereas libsndfile would decode all of them.
        dtype_name, sample_bytes = _MAPPABLE_SUBTYPES[self.subtype]
        dtype, frame_bytes = np.dtype(dtype_name), sample_bytes * self.channel_count
        padding_bytes = dtype.itemsize - sample_bytes
        byte_offset = self.data_offset + start * frame_bytes - padding_bytes
        mapped = np.memmap(self.path, np.uint8, "r", byte_offset, len(samples) * frame_bytes + padding_bytes)
        values = np.ndarray(len(samples), dtype, mapped, self.channel_index * sample_bytes, (frame_bytes,))
        samples[:] = values >> 8 if padding_bytes else values
        if self.subtype in _BIT_DEPTHS:
            samples *= 2.0 ** (1 - _BIT_DEPTHS[self.subtype])


def read_wav(path: Path) -> list[Channel]:
    file_bytes = path.stat().st_size
    with path.open("rb", buffering=0) as raw_file, soundfile.SoundFile(raw_file.fileno(), closefd=False) as file:
        if not file.frames and file_bytes > _MAX_METADATA_BYTES:
            raise BadInput("the header declares 0 samples: the recorder did not finalize it. Repair the header")
        bit_depth = _BIT_DEPTHS.get(file.subtype)
        is_mappable = file.subtype in _MAPPABLE_SUBTYPES and file.format != "FLAC" and "RIFX" not in file.extra_info
        file.seek(0)
        data_offset = raw_file.tell() if is_mappable else None
        riff_chunk = re.search(r"RIFF : (\d+)", file.extra_info)
        trailing_bytes = file_bytes - 8 - int(riff_chunk[1]) if riff_chunk else 0
        notes: tuple[str, ...] = ()
        if re.search(r"data\s*: \d+ \(should be", file.extra_info):
            notes = ("the file is truncated: it has fewer samples than its header declares",)
        elif trailing_bytes > _MAX_METADATA_BYTES:
            notes = (f"the last {trailing_bytes:,} bytes are not read: the recorder may not have finalized the header",)
        return [
            Channel(
                str(index + 1),
                _WavSource(path, index, file.frames, file.channels, file.subtype, data_offset),
                float(file.samplerate),
                "FS",
                notes=notes,
                full_scale_counts=2 ** (bit_depth - 1) if bit_depth else None,
            )
            for index in range(file.channels)
        ]
