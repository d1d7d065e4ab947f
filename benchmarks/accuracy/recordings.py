"""The public recordings, grouped by test rig."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

from rotorwatch.arrays import Array
from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.io import load_channel, read_manifest
from rotorwatch.models.preprocessing import resample_signal
from rotorwatch.records import HEALTHY, Capture, SensorSetup

MANIFESTS = {"cwru": "cwru/all_records.csv"} | {name: f"{name}/manifest.csv" for name in ("hit", "uestc", "gearbox")}
UESTC_BEARING = "UER204"  # not published: its orders match the spectra of the faults
ADI_AXES = ("x", "y", "z")


@dataclass(frozen=True)
class Recording:
    samples: Array
    rate: float
    unit: str | None
    rpm: float | None  # stated by each capture, as from a tachometer
    bearing: str | None
    state: str | None
    label: str | None
    channel: str | None = None
    nameplate_rpm: float | None = None
    rpm_range: tuple[float, float] | None = None

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def is_healthy(self) -> bool:
        return self.label == HEALTHY

    @property
    def baseline_key(self) -> tuple[str | None, str | None]:
        """Equal for a fault and the healthy recording that it is compared with."""
        return self.channel, self.state

    def build_capture(self, time: float = 0.0) -> Capture:
        return make_capture("machine", "sensor", time, self.rate, self.samples, self.unit, rpm=self.rpm)

    def build_setup(self, learning_captures: int | None = None) -> SensorSetup:
        bearings = (parse_bearing(self.bearing),) if self.bearing else ()
        return SensorSetup(bearings=bearings, rpm=self.nameplate_rpm, learn=learning_captures, rpm_range=self.rpm_range)

    def crop_signal(self, start_seconds: float, stop_seconds: float) -> Self:
        return replace(self, samples=self.samples[round(start_seconds * self.rate) : round(stop_seconds * self.rate)])

    def split_in_half(self) -> tuple[Self, Self]:
        return self.crop_signal(0, self.seconds / 2), self.crop_signal(self.seconds / 2, self.seconds)

    def split_into_captures(self, seconds: float) -> list[Capture]:
        return [
            self.crop_signal(index * seconds, (index + 1) * seconds).build_capture()
            for index in range(int(self.seconds / seconds))
        ]

    def resample_to(self, rate: float) -> Self:
        return replace(self, samples=resample_signal(self.samples, self.rate, rate), rate=rate)


@cache
def load_recordings(manifest: Path, channel_name: str | None = None) -> list[Recording]:
    """Load a manifest's recordings at its lowest sample rate, so that the rate cannot reveal a label."""
    recordings = []
    for row in read_manifest(manifest):
        channel = load_channel(replace(row, channel=channel_name or row.channel))
        recordings.append(
            Recording(
                channel.samples, channel.rate, channel.unit, row.rpm, row.bearing, row.state, row.label, channel_name
            )
        )
    lowest_rate = min(recording.rate for recording in recordings)
    return [recording.resample_to(lowest_rate) for recording in recordings]


def load_rig(data_directory: Path, name: str) -> list[Recording]:
    """Load a rig of MANIFESTS, or `adi`, each of whose axes is evaluated as a separate sensor."""
    if name == "adi":
        manifest = data_directory / "adi/manifest.csv"
        return [recording for axis in ADI_AXES for recording in load_recordings(manifest, axis)]
    return load_recordings(data_directory / MANIFESTS[name])


def load_rig_with_bearing(data_directory: Path, name: str) -> list[Recording]:
    """As `load_rig`, with the inferred bearing for `uestc`."""
    rig = load_rig(data_directory, name)
    return [replace(recording, bearing=UESTC_BEARING) for recording in rig] if name == "uestc" else rig
