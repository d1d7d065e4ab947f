"""What the evaluation of a capture needs to know about the sensor's preceding captures."""

import numpy as np
from msgspec import Struct, field

from rotorwatch.arrays import Array, Floats
from rotorwatch.detection.clock import SensorClock
from rotorwatch.detection.operating_states import Baseline, find_nearest_state, is_rate_changed
from rotorwatch.detection.parameters import CRITICALITY, SIGNALS
from rotorwatch.diagnosis.assessment import Assessment
from rotorwatch.diagnosis.parameters import SCORING
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector
from rotorwatch.features.snapshots import build_snapshot, unpack_spectra
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.records import SpectrumSnapshot

_WEIGHTS = FeatureVector.zeros()
_WEIGHTS.harmonic_levels = _WEIGHTS.tone_levels = SCORING.averaging_weight
_AVERAGING_WEIGHTS = _WEIGHTS.order_features
_MAX_UPDATES = np.full_like(_AVERAGING_WEIGHTS, SCORING.max_averaging_ln)  # arrays are faster operands than scalars
_MIN_UPDATES = -_MAX_UPDATES


class SensorContext(Struct, array_like=True):
    """The fields describe the latest capture of the running machine."""

    format_1_time: float | None = None  # unused; `clock` has taken its place
    rate: float | None = None
    tag: str | None = None
    rpm: float | None = None
    mode_index: int = 0
    transient_bits: int = 0  # one for each capture of the transient window
    order_features: Floats | None = None  # averaged over a few captures in the same operating state
    onset_level: float | None = None  # dB, before the present anomaly, or when that was first seen
    is_abnormal: bool = False
    is_stopped: bool = False
    level: float = 0.0  # overall, in dB
    packed_spectra: Array | None = None
    bearings: tuple[Bearing, ...] = ()
    gears: tuple[Gear, ...] = ()
    clock: SensorClock = field(default_factory=SensorClock)
    space: str | None = None  # the model's latent space
    measured_rpm: float | None = None  # of the order features
    is_calibrated: bool | None = None  # None in format 1
    unit_error: float | None = None  # the factor by which the latest capture's unit seemed to be wrong
    critical_count: int = 0  # raised by critical captures, and lowered by those that a baseline finds normal
    last_abnormal: tuple[Floats, float] | None = None  # the profile and the velocity of the latest abnormal capture
    repeats: tuple[float, float, int] = (0.0, 0.0, 0)  # the latest RMS, when it first arrived, and how often


def track_transient(context: SensorContext, has_transient: bool) -> bool:
    """Return whether this capture has an isolated transient. Recurring ones are the machine's own."""
    context.transient_bits = (context.transient_bits << 1 | has_transient) & ((1 << SIGNALS.transient_window) - 1)
    run_mask = (1 << SIGNALS.consecutive_transient_count) - 1
    is_rare = context.transient_bits.bit_count() < SIGNALS.recurring_transient_count
    return has_transient and is_rare and context.transient_bits & run_mask != run_mask


def track_repeats(context: SensorContext, observation: Observation) -> bool:
    """Return whether the sensor has long sent the same waveform. Real ones never have exactly the same RMS."""
    (rms, first_arrival, count), arrived = context.repeats, observation.origin.arrived
    if observation.measurements.rms != rms:
        context.repeats = observation.measurements.rms, arrived, 1
        return False
    context.repeats = rms, first_arrival, count + 1
    return count >= SIGNALS.min_repeat_count and arrived - first_arrival >= SIGNALS.min_repeat_seconds


def record_capture(context: SensorContext, observation: Observation) -> None:
    measurements = observation.measurements
    context.rate, context.tag, context.rpm = measurements.rate, measurements.state_tag, observation.rpm
    context.level, context.packed_spectra = observation.features.overall_level, measurements.packed_spectra
    context.bearings, context.gears = observation.setup.bearings, observation.setup.gears
    context.space, context.measured_rpm = observation.space, measurements.rpm
    context.is_calibrated = measurements.is_calibrated


def average_order_features(context: SensorContext, features: FeatureVector) -> None:
    """Move the order features towards their running average, in place, which brings out faint harmonics."""
    values = features.order_features
    if context.order_features is not None:
        updates = (context.order_features - values) * _AVERAGING_WEIGHTS
        values += np.minimum(np.maximum(updates, _MIN_UPDATES), _MAX_UPDATES)
    context.order_features = values


def track_growth(context: SensorContext, assessment: Assessment) -> float:
    """Return the growth of the overall level since the anomaly began, in dB."""
    context.is_abnormal = assessment.fault is not None
    if context.onset_level is None or assessment.mode_index != context.mode_index:
        context.onset_level, context.mode_index = context.level, assessment.mode_index
    growth_db = context.level - context.onset_level
    if not context.is_abnormal:
        context.onset_level += CRITICALITY.onset_weight * growth_db
    return growth_db


def build_latest_snapshot(baseline: Baseline, context: SensorContext) -> SpectrumSnapshot | None:
    """Return the spectra of the latest running capture, with those of its baseline."""
    if context.packed_spectra is None or context.rate is None:
        return None
    state, baseline_spectra = find_nearest_state(baseline.states, context.tag, context.rpm), None
    if state and not is_rate_changed(context.rate, baseline.rate):
        baseline_spectra = state.modes[min(context.mode_index, len(state.modes) - 1)].spectra
    features = FeatureVector.zeros()
    features.speed_ratio = 1
    if context.order_features is not None:
        features.order_features[:] = context.order_features
    shaft_hz = (context.measured_rpm or context.rpm or 0) / 60 * features.speed_ratio
    spectra = unpack_spectra(context.packed_spectra, context.level)
    return build_snapshot(spectra, baseline_spectra, context.rate, shaft_hz, context.bearings, context.gears)
