"""The text of a verdict, formatted from a finished assessment."""

import math

import numpy as np

from rotorwatch.detection.anomaly import Comparison
from rotorwatch.detection.parameters import SIGNALS, THRESHOLDS
from rotorwatch.diagnosis.assessment import Assessment
from rotorwatch.diagnosis.classification import Classification
from rotorwatch.diagnosis.fault_scores import FaultCandidate
from rotorwatch.diagnosis.fault_types import ImpactSource
from rotorwatch.diagnosis.interference import Interference
from rotorwatch.diagnosis.parameters import CLASSIFICATION
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector, Series, Tone
from rotorwatch.features.snapshots import unpack_spectra
from rotorwatch.models.registry import load_model
from rotorwatch.records import UNKNOWN
from rotorwatch.signal.bands import (
    BAND_COUNT,
    POINT_COUNT,
    get_band_centers,
    get_envelope_bands,
    get_envelope_rate,
    get_point_frequencies,
)
from rotorwatch.signal.spectrum import (
    DB_PER_LN,
    MIN_LEVEL_HZ,
    SLOW_SHAFT_RPM,
    SLOW_SHAFT_VELOCITY_HZ,
    VELOCITY_BAND_HZ,
    get_velocity_cutoff,
)

_CUTOFF_TOLERANCE = 1.1  # frames are slightly shorter than captures
_TONE_NAMES = {  # with the lowest and highest order
    Tone.ORDER_1: ("1× shaft speed", 1, 1),
    Tone.ORDER_2: ("2× shaft speed", 2, 2),
    Tone.ORDERS_4_TO_10: ("4× to 10× shaft speed", 4, 10),
    Tone.HALF_ORDERS: ("the half orders of the shaft speed", 0.5, 3.5),
}
_PREVIOUS_BASELINE_SENTENCES = {
    "repaired": "The repair did not help: the machine is still abnormal against its last healthy baseline.",
    "sensor_replaced": "Since the sensor was changed, the machine is abnormal against its last healthy baseline.",
    "relearn": "This is not being learned as healthy, as it is abnormal against the last healthy baseline.",
}


def explain_assessment(assessment: Assessment, observation: Observation) -> str:
    """Return the explanation of an abnormal capture, or of the distance of a normal one."""
    fault, comparison, sentences = assessment.fault, assessment.comparison, []
    if fault:
        if assessment.previous_cause:
            sentences.append(_PREVIOUS_BASELINE_SENTENCES[assessment.previous_cause])
        sentences += _describe_fault(fault, observation)
        if assessment.impact_band is not None:
            sentences.append(_describe_periodic_impacts(observation, assessment.impact_band))
        elif assessment.common_band_rise_db is not None:
            sentences.append(f"The band that both sample rates share is up {assessment.common_band_rise_db:.1f} dB.")
        elif comparison:
            sentences.append(_describe_largest_delta(comparison, observation))
    elif comparison:
        sentences.append(f"The distance from the baseline is {comparison.distance:.2f}; the anomaly threshold is 1.")
    if comparison and assessment.is_new_speed:
        change = math.expm1(comparison.speed_offset)
        sentences.append(
            f"The signal shows a speed {abs(change):.0%} {'above' if change > 0 else 'below'} the learned one."
        )
    if assessment.has_critical_growth:
        sentences.append(f"The level has grown by {assessment.growth_db:.1f} dB since the anomaly began.")
    if assessment.is_tone_entering_range:
        sentences.append("At this lower speed, a tone from above the sensor's range may have entered it.")
    if zone := assessment.zone_violation:
        limit = "past the default limit" if zone.is_default else f"in ISO 20816-3 zone {zone.zone}"
        sentences.append(f"Velocity is {zone.velocity:.1f} mm/s, {limit} (over {zone.limit:g} mm/s).")
    measurements = observation.measurements
    if measurements.is_calibrated and (measurements.rpm or math.inf) < SLOW_SHAFT_RPM:
        cutoff_hz = get_velocity_cutoff(measurements.rpm, measurements.frame_seconds)
        if cutoff_hz > SLOW_SHAFT_VELOCITY_HZ * _CUTOFF_TOLERANCE:
            sentences.append(
                f"The capture is too short for velocity from {SLOW_SHAFT_VELOCITY_HZ:g} Hz, as ISO 20816-3 asks below "
                f"{SLOW_SHAFT_RPM:g} rpm: it is measured from {cutoff_hz:.2g} Hz. Send at least 1 s."
            )
    return " ".join(sentences)


def explain_missing_baseline(observation: Observation) -> str:
    """Return what it means that no fault was found with no baseline."""
    measurements, setup = observation.measurements, observation.setup
    if observation.trained_latents is not None:
        text = "The model finds it healthy, with no baseline to shift its latents by."
        if not load_model(setup.model, observation.space).supports_sample_rate(measurements.rate):
            text = "The sample rate is too low for the model, and there is no baseline to compare with."
    elif not measurements.rpm:
        text = "With no speed and no baseline, no component could be checked."
    elif not (setup.bearings or setup.gears):
        text = "With no bearing and no baseline, bearing faults could not be checked."
    else:
        text = "No fault exceeds the absolute thresholds. A baseline would show smaller ones."
    if (kurtosis_db := float(observation.features.kurtosis.max())) > SIGNALS.impulsive_kurtosis_db:
        text += f" But it is very impulsive, with {10 ** (kurtosis_db / 10):.0f} times the kurtosis of noise."
    return text


def _format_hz(hz: float) -> str:
    return f"{hz:.3g} Hz" if round(hz) < 1000 else f"{hz / 1000:.3g} kHz"


def _format_envelope_band(band: int, rate: float) -> str:
    return " to ".join(map(_format_hz, get_envelope_bands(rate)[band]))


def _format_delta(decibels: float) -> str:
    return f"{'up' if decibels >= 0 else 'down'} {abs(decibels):.1f} dB"


def _describe_periodic_impacts(observation: Observation, band: int) -> str:
    features, measurements = observation.features, observation.measurements
    _, envelope = unpack_spectra(measurements.packed_spectra, features.overall_level)
    peak_hz = get_point_frequencies(get_envelope_rate(measurements.rate) / 2)[envelope.argmax()]
    return (
        f"Periodic impacts from {_format_envelope_band(band, measurements.rate)}, with "
        f"{10 ** (features.kurtosis[band] / 10):.0f} times the kurtosis of noise. The highest peak of the envelope "
        f"spectrum is near {_format_hz(peak_hz)}."
    )


def _locate_change(comparison: Comparison, observation: Observation, band: int) -> float:
    """Return the Hz at which the power within a band has changed most. A band is far wider than a tone."""
    rate = observation.measurements.rate
    hz, width = get_point_frequencies(rate / 2), POINT_COUNT // BAND_COUNT
    spectrum, _ = unpack_spectra(observation.measurements.packed_spectra, observation.features.overall_level)
    power, healthy_power = 10 ** (np.array([spectrum, comparison.mode.spectra[0]], np.float64) / 10) * np.gradient(hz)
    changes = np.maximum((power - healthy_power) * np.sign(comparison.deltas.band_levels[band]), 0) * (
        hz >= MIN_LEVEL_HZ
    )
    start, stop = max(band - 1, 0) * width, (band + 1) * width
    peak = start + int(changes[start:stop].argmax())
    around = slice(max(peak - 1, 0), peak + 2)
    return float(np.average(hz[around], weights=changes[around] + np.finfo(float).tiny))


def _describe_largest_delta(comparison: Comparison, observation: Observation) -> str:
    deltas, rate = comparison.deltas, observation.measurements.rate
    ratios = FeatureVector(deltas.values / comparison.limits.values)
    position = int(ratios.profile.argmax())
    if comparison.shape_distance > ratios.values[position]:
        position = int(np.maximum(ratios.band_levels, -THRESHOLDS.shape_decrease_weight * ratios.band_levels).argmax())
    delta, overall = _format_delta(deltas.values.item(position)), _format_delta(deltas.overall_level)
    match FeatureVector.NAMES[position]:
        case "band_levels", band:
            subject = f"Vibration around {_format_hz(_locate_change(comparison, observation, band))} is {delta}"
        case "velocity_level", _:
            band = int(np.where(get_band_centers(rate) < VELOCITY_BAND_HZ[1], ratios.band_levels, -np.inf).argmax())
            subject = f"Velocity is {delta}, most around {_format_hz(_locate_change(comparison, observation, band))}"
        case "kurtosis", band:
            subject = f"Vibration from {_format_envelope_band(band, rate)} is more impulsive (kurtosis {delta})"
        case "envelope_peaks", band:
            subject = f"Vibration from {_format_envelope_band(band, rate)} is modulated (envelope peak {delta})"
        case _:
            hz = _locate_change(comparison, observation, int(ratios.band_levels.argmax()))
            return f"The overall level is {overall} on the baseline, most around {_format_hz(hz)}."
    return f"{subject}; the overall level is {overall} on the baseline."


def _describe_fault(fault: Classification, observation: Observation) -> list[str]:
    sentences = []
    if candidate := fault.candidate:
        match fault.evidence:
            case ImpactSource() as source:
                sentences.append(_describe_impacts(candidate, source))
            case Tone.MESH:
                sentences.append(_describe_mesh(candidate))
            case Tone() as tone:
                sentences.append(_describe_shaft_tone(candidate, tone))
            case None:
                sentences.append("Tones near multiples of the shaft speed are high.")
        if fault.interference:
            sentences.append(_describe_interference(fault.interference))
        elif fault.condition == UNKNOWN:
            sentences.append("That does not identify one component.")
    if fault.probability is not None:
        sentences.append(f"The model gives {fault.condition} a probability of {fault.probability:.0%}.")
    if fault.required_rate is not None:
        rate = observation.measurements.rate
        sentences.append(f"The model needs {fault.required_rate:g} Hz to give a label, and the sensor has {rate:g} Hz.")
    return sentences


def _describe_impacts(candidate: FaultCandidate, source: ImpactSource) -> str:
    observation, band = candidate.observation, int(candidate.scores[source.series].argmax())
    orders = dict.fromkeys(order for order, _ in source.get_orders(observation.setup))
    rates = " or ".join(f"{order:.3g}× shaft speed, {_format_hz(order * candidate.shaft_hz)}" for order in orders)
    levels = observation.features.harmonic_levels[:, band]
    level, delta, peaks = levels[source.series], candidate.harmonic_deltas[source.series, band], "the harmonics"
    # A sideband series is the mean of the harmonics' level and the sidebands' level.
    if source.sideband_series and 2 * levels[source.sideband_series] - level > max(
        CLASSIFICATION.min_sideband_ln, level / 2
    ):
        peaks += f", with sidebands at {source.modulator_name} speed,"
    if source.series == Series.BALL and delta < CLASSIFICATION.max_broadened_delta_ln:
        peaks = "broadened harmonics"
    return (
        f"Impacts at the rate of {source.name} ({rates}): {peaks} are {DB_PER_LN * level:.0f} dB above the noise in the"
        f" envelope spectrum of {_format_envelope_band(band, observation.measurements.rate)}"
        + (f", {DB_PER_LN * delta:.0f} dB more than when healthy." if candidate.comparison else ".")
    )


def _describe_shaft_tone(candidate: FaultCandidate, tone: Tone) -> str:
    observation, sizes = candidate.observation, []
    if observation.measurements.is_calibrated:
        sizes.append(f"{math.exp(observation.features.tone_levels[tone] / 2):.2g} mm/s")
    if candidate.comparison:
        sizes.append(f"{DB_PER_LN * candidate.tone_deltas[tone]:.0f} dB above healthy")
    name, *orders = _TONE_NAMES[tone]
    frequencies = " to ".join(_format_hz(order * candidate.shaft_hz) for order in dict.fromkeys(orders))
    return f"Velocity at {name} ({frequencies}) is {', '.join(sizes)}."


def _describe_mesh(candidate: FaultCandidate) -> str:
    rates = " or ".join(_format_hz(gear.mesh * candidate.shaft_hz) for gear in candidate.observation.setup.gears)
    mesh_db, sidebands_db = DB_PER_LN * candidate.tone_deltas[[Tone.MESH, Tone.MESH_SIDEBANDS]]
    return f"The gear mesh ({rates}) has changed by {mesh_db:+.0f} dB and its sidebands by {sidebands_db:+.0f} dB."


def _describe_interference(interference: Interference) -> str:
    match interference.kind:
        case "competing_series":
            return f"Another harmonic series, at {_format_hz(interference.value)}, explains these peaks too."
        case "slip":
            return f"But they lie {interference.value:.0%} from where the shaft speed puts them."
        case "mains_synchronous":
            return "But they are synchronous with the mains, which a bearing is not."
        case "shaft_synchronous":
            return "But they are synchronous with the shaft, and have no sidebands."
        case "mains_tone":
            return f"But it lies at {_format_hz(interference.value)}, synchronous with the mains and not the shaft."
        case "unresolved":
            return "But less than one revolution cannot resolve the orders."
        case "unsupported_speed":
            return f"But the signal does not support a shaft speed of {interference.value:,.0f} rpm."
