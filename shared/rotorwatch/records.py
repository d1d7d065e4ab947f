"""The records that pass between stages. Fields are positional on the wire: add new ones last, with a default."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from rotorwatch.arrays import Array, Floats
from rotorwatch.kinematics import Bearing, Gear

Severity = Literal["ok", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("ok", "warning", "critical")
Outcome = Literal["repaired", "sensor_replaced", "false_alarm", "new_state"]
Phase = Literal["learning", "watching", "stopped"]

HEALTHY = "healthy"
UNKNOWN = "unknown"
OVERALL_LEVEL = "overall_level"
SENSOR_FAULT = "sensor_fault"

INCONCLUSIVE = "inconclusive"  # of a recording in which nothing could be checked

GENERAL = "general"  # the default model

_REST_SPEED_FRACTION = 0.02  # of the nominal speed: what a tachometer may read at rest
_EARLIEST_PLAUSIBLE_TIME = 978307200.0  # 2001: unset clocks start in 1970, 1980 or 2000
_MAX_CLOCK_LEAD_SECONDS = 86400.0  # more than any time zone mistake


def format_time(time: float) -> str:
    """Format seconds since 1970 as ISO 8601."""
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


class Origin(Struct, frozen=True, array_like=True):
    """Identifies the capture that a record derives from. Times are seconds since 1970."""

    machine: str
    sensor: str
    time: float  # capture time, by the sensor's clock, which may be years off or jump
    arrived: float  # arrival time, by ingest's clock
    digest: int  # of time and samples: the same for a gateway's retry

    @property
    def plausible_time(self) -> float:
        """The capture time, or the arrival time where the sensor's clock cannot be right."""
        is_plausible = _EARLIEST_PLAUSIBLE_TIME <= self.time <= self.arrived + _MAX_CLOCK_LEAD_SECONDS
        return self.time if is_plausible else self.arrived


class SensorSetup(Struct, frozen=True, array_like=True):
    """One sensor's configuration. Each record carries it, so that later stages never read the fleet file."""

    model: str = GENERAL  # or the path of a model directory
    bearings: tuple[Bearing, ...] = ()
    gears: tuple[Gear, ...] = ()
    rpm: float | None = None  # nominal speed, for captures that state none
    rate: float | None = None  # the expected sample rate in Hz
    zones: tuple[float, float, float] | None = None  # ISO 20816-3 boundaries A/B, B/C and C/D, in mm/s
    learn: int | None = None  # captures in a learning period; None for the default
    rpm_range: tuple[float, float] | None = None  # in place of `rpm`, for a machine whose speed varies


def is_rest_speed(rpm: float, setup: SensorSetup) -> bool:
    return rpm <= _REST_SPEED_FRACTION * (setup.rpm or (setup.rpm_range[0] if setup.rpm_range else 0))


class Measurements(Struct, array_like=True, gc=False):
    """What is measured on every capture, whatever its model."""

    rate: float  # Hz
    seconds: float
    is_calibrated: bool  # the unit is known
    frame_length: int  # samples in each of the frames that were averaged
    rpm: float | None  # the speed that the order features were measured at: stated, estimated or nominal
    has_stated_state: bool  # the capture itself gave its speed or a state tag
    state_tag: str | None
    rms: float  # mean removed; in g where the unit is known
    velocity: float | None  # RMS in mm/s, over the band of ISO 20816-3
    signal_defect: str  # the description of a defect of the signal itself, or empty
    has_transient: bool  # one segment is far louder than the rest
    profile: Floats  # the first part of a `FeatureVector`
    packed_spectra: Array  # (2, point) uint8: spectrum and envelope spectrum, for snapshots
    order_features: Floats | None = None  # (1, feature): the second part, where `values` holds a trained model's data
    shaft_hz: float = 0.0  # where the shaft harmonics determine it, or else 0
    tone_frequencies: tuple[float, float] = (0.0, 0.0)  # Hz of the highest peaks near 1× and 2× the stated speed
    envelope_spectra: dict[int, Array] = {}  # uint8, at full resolution, for each band with raised bearing harmonics
    scale: float | None = None  # g per sample value
    is_clipped: bool = False  # then `signal_defect` describes it
    stated_rpm: float | None = None  # the capture's own, which may be 0
    rpm_uncertainty: float | None = None  # a standard deviation, where `rpm` was estimated from the signal
    speed_signature: Array | None = None  # uint8: the spectrum on a logarithmic frequency axis
    speed_span: float = 0.0  # the range of the speed within the capture over its mean; 0 unless it was order tracked
    is_speed_supported: bool = True  # False where the signal casts doubt on `rpm` and determines no other speed
    envelope_bandwidth_hz: float = 0.0  # of the order features, where a fast shaft needs more than the default; else 0

    @property
    def frame_seconds(self) -> float:
        return self.frame_length / self.rate


class Record(Struct, array_like=True, tag=True, kw_only=True):
    """Anything that travels on a topic. The class name is the stored tag."""


class Capture(Record):
    """One waveform, to be read as frames of `frame_length` samples every `hop_length`."""

    origin: Origin
    rate: float
    samples: Array  # int16 or float32, as received
    scale: float | None  # g per sample value; None when the unit is unknown
    frame_length: int
    hop_length: int
    rpm: float | None = None
    state: str | None = None  # the operating state tag
    bearing: str | None = None
    speed_profile: Floats | None = None  # rpm, evenly spaced from the first sample to the last


class Features(Record):
    origin: Origin
    setup: SensorSetup
    space: str  # the model's latent space, from its card
    measurements: Measurements
    values: Floats  # the model's input, a row per frame


class Latents(Record):
    origin: Origin
    setup: SensorSetup
    space: str
    measurements: Measurements
    values: Floats  # the model's latent vectors, a row per frame


class SpectrumSnapshot(Struct, frozen=True, array_like=True):
    """Spectrum and envelope spectrum for display, in dB."""

    spectrum_hz: Array
    spectrum: Array
    spectrum_baseline: Array | None
    envelope_hz: Array
    envelope: Array
    envelope_baseline: Array | None
    marks: dict[str, float]  # fault and shaft frequencies by name, in Hz


class Verdict(Record):
    """The result for one capture."""

    origin: Origin
    condition: str
    severity: Severity
    evidence: str = ""  # the explanation
    phase: Phase = "watching"
    progress: float = 1.0  # of learning, from 0 to 1
    review: bool = False  # the baseline may not be healthy
    operating_state: str = ""
    distance: float = 0.0  # from the baseline; 1 is the anomaly threshold
    rms: float = 0.0  # acceleration, in g where the unit is known
    velocity: float | None = None  # RMS in mm/s, over the band of ISO 20816-3
    snapshot: SpectrumSnapshot | None = None  # only if the condition is not healthy
    rpm: float | None = None  # as the capture stated it; 0 where that means a stop
    zone: str = ""  # C or D, where the velocity is past that zone's boundary
    sensor_warning: str = ""  # a problem of the sensor or tachometer that did not prevent the evaluation
    is_ignored: bool = False  # it predates a command, so it says nothing about the machine as it is now
    estimated_rpm: float | None = None  # from the signal
    rpm_uncertainty: float | None = None  # its standard deviation


class Command(Record):
    """A user's request. It passes through the stages in order with the machine's captures."""

    id: str
    machine: str
    action: Literal["acknowledge", "close", "relearn", "maintain", "retire"]
    by: str
    time: float
    sensors: tuple[str, ...] = ()  # whose baselines it affects
    alarm: str | None = None
    outcome: Outcome | None = None
    note: str = ""
    window: tuple[float, float] | None = None  # start and end of maintenance; None ends it

    @property
    def restarts_learning(self) -> bool:
        return self.action == "relearn" or self.outcome in ("repaired", "sensor_replaced")


class Tick(Record):
    """Ingest's clock. Every earlier arrival precedes it in the partition, so it can prove a sensor timeout."""

    time: float
    partitions: int = 1  # the partition count of the topic


def get_machine_name(record: Record) -> str | None:
    if isinstance(record, Capture | Features | Latents | Verdict):
        return record.origin.machine
    return record.machine if isinstance(record, Command) else None
