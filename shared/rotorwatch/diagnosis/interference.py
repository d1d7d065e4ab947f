"""Interference checks: could another source have produced the peaks that point to a component?

A series level is the mean of four harmonics, found by a search, so any high series that crosses it raises it: an
undescribed gear or bearing, a pump's vanes, a drive's hum. Rates here are in bins of the spectrum.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.diagnosis.fault_scores import FaultCandidate
from rotorwatch.diagnosis.fault_types import ImpactSource
from rotorwatch.diagnosis.parameters import INTERFERENCE, SCORING
from rotorwatch.features.noise import get_noise_statistics
from rotorwatch.features.orders import HARMONIC_NUMBERS
from rotorwatch.features.schema import Series, Tone
from rotorwatch.features.snapshots import STEPS_PER_DB
from rotorwatch.features.tones import SPEED_TOLERANCE
from rotorwatch.signal.spectrum import DB_PER_LN


@dataclass(frozen=True)
class Interference:
    kind: Literal[
        "competing_series",
        "slip",
        "mains_synchronous",
        "shaft_synchronous",
        "mains_tone",
        "unresolved",
        "unsupported_speed",
    ]
    value: float = 0.0  # Hz of the competing series or the mains tone; the fraction of slip; the unsupported rpm


def find_interference(candidate: FaultCandidate, source: ImpactSource) -> Interference | None:
    """Check the band in which a bearing series scores highest."""
    measurements, series = candidate.observation.measurements, source.series
    band, seconds = int(candidate.scores[series].argmax()), measurements.frame_seconds
    if not measurements.rpm or band not in measurements.envelope_spectra:
        return None
    spectrum = measurements.envelope_spectra[band] / (DB_PER_LN * STEPS_PER_DB)
    measured_shaft, stated_shaft = measurements.shaft_hz * seconds, measurements.rpm / 60 * seconds
    search_center = candidate.shaft_hz * seconds if measured_shaft else stated_shaft
    search_fraction = INTERFERENCE.refined_search_fraction + (0 if measured_shaft else SPEED_TOLERANCE)
    level, rate, order, modulation_order = max(
        (*_find_highest_series(spectrum, order * search_center, search_fraction), order, modulation_order)
        for order, modulation_order in source.get_orders(candidate.observation.setup)
    )
    shaft = measured_shaft or rate / order
    modulation = modulation_order * shaft
    sidebands = (rate * HARMONIC_NUMBERS[:2, None] + [-modulation, modulation]).ravel()
    noise_mean, noise_deviation = get_noise_statistics(measurements.rpm, measurements.seconds, seconds)
    noise_level = float((noise_mean + INTERFERENCE.noise_deviations * noise_deviation)[Series.OUTER_RACE, 0])

    peaks, related_rates = rate * HARMONIC_NUMBERS, [rate]
    if source.sideband_series:
        peaks, related_rates = np.r_[peaks, sidebands], [rate, modulation]
    if series == Series.BALL:
        related_rates.append(rate / 2)  # the defect may strike one race harder than the other
    competing_rate = _find_competing_series(
        spectrum, peaks, related_rates, max(INTERFERENCE.competing_level_fraction * level, noise_level)
    ) or _find_carrier(spectrum, rate, shaft, max(INTERFERENCE.carrier_level_ratio * level, noise_level))
    if competing_rate:
        return Interference("competing_series", competing_rate / seconds)
    if level < noise_level:
        return None
    slip = abs(rate / (order * (measured_shaft or stated_shaft)) - 1)
    if slip > (INTERFERENCE.max_slip if measured_shaft else SPEED_TOLERANCE):
        return Interference("slip", slip)

    # A defect is synchronous with nothing. Sidebands identify one that coincides with the mains or the shaft.
    sideband_level = 0 if series == Series.CAGE else _interpolate_bins(spectrum, sidebands).mean()
    is_on_mains = rate < INTERFERENCE.max_mains_hz * seconds and any(
        _is_synchronous(rate, hz * seconds, INTERFERENCE.mains_tolerance) for hz in INTERFERENCE.twice_line_hz
    )
    if is_on_mains and sideband_level < INTERFERENCE.mains_sideband_fraction * level:
        return Interference("mains_synchronous")
    # Slight slip puts many an outer race on an integer order, and it needs no sidebands.
    lacks_sidebands = series != Series.OUTER_RACE and sideband_level < min(
        INTERFERENCE.shaft_sideband_fraction * level, INTERFERENCE.shaft_sideband_noise_fraction * noise_level
    )
    if measured_shaft and lacks_sidebands and _is_synchronous(rate, measured_shaft, INTERFERENCE.shaft_tolerance):
        return Interference("shaft_synchronous")
    return None


def find_tone_interference(candidate: FaultCandidate, tone: Tone) -> Interference | None:
    if candidate.shaft_hz * candidate.observation.measurements.frame_seconds < 1:
        return Interference("unresolved")
    return find_mains_interference(candidate, tone) if tone <= Tone.ORDER_2 else None


def find_mains_interference(candidate: FaultCandidate, tone: Tone) -> Interference | None:
    """Check whether the peak near 1× or 2× lies on the line frequency or twice it, and disagrees with the other."""
    measurements, levels = candidate.observation.measurements, candidate.observation.features.tone_levels
    frequencies, bin_hz = measurements.tone_frequencies, 1 / measurements.frame_seconds
    other = Tone.ORDER_1 + Tone.ORDER_2 - tone
    mains_hz = np.outer(INTERFERENCE.twice_line_hz, [0.5, 1])
    is_on_mains = [np.abs(mains_hz - hz).min() < INTERFERENCE.hum_tolerance_bins * bin_hz for hz in frequencies]
    is_other_prominent = levels[other] > levels[Tone.SHAFT_NOISE_FLOOR] + SCORING.min_tone_prominence_ln
    disagree = abs(frequencies[Tone.ORDER_2] - 2 * frequencies[Tone.ORDER_1]) > INTERFERENCE.resolution_bins * bin_hz
    if is_on_mains[tone] and not is_on_mains[other] and is_other_prominent and disagree:
        return Interference("mains_tone", frequencies[tone])
    return None


def _is_synchronous(rate: float, reference_rate: float, tolerance: tuple[float, float]) -> bool:
    max_offset = tolerance[0] + tolerance[1] * rate
    offset = abs(rate - round(rate / reference_rate) * reference_rate)
    return offset < max_offset < INTERFERENCE.max_tolerance_fraction * rate


def _interpolate_bins(spectrum: Array, bins: Array) -> Array:
    values: Array = np.interp(bins, np.arange(len(spectrum)), spectrum)
    return values


def _find_highest_series(spectrum: Array, center: float, fraction: float) -> tuple[float, float]:
    """Return the level and the rate of the highest harmonic series within `fraction` of `center`."""
    rates = center * np.linspace(1 - fraction, 1 + fraction, INTERFERENCE.search_step_count)
    levels = _interpolate_bins(spectrum, rates[:, None] * HARMONIC_NUMBERS).mean(axis=1)
    return float(levels.max()), float(rates[levels.argmax()])


def _find_competing_series(spectrum: Array, peaks: Array, related_rates: list[float], min_level: float) -> float | None:
    """Return the rate of an unrelated series that contains the highest of `peaks`, and explains most of the others."""
    levels = _interpolate_bins(spectrum, peaks)
    neighborhood = np.clip(round(peaks[levels.argmax()]) + np.arange(-2, 3), 0, len(spectrum) - 1)
    highest_bin = np.average(neighborhood, weights=np.exp(spectrum[neighborhood]))
    max_harmonic = min(highest_bin / (2 * INTERFERENCE.resolution_bins), INTERFERENCE.max_competing_harmonic)
    rates: list[float] = (highest_bin / np.arange(1, max_harmonic)).tolist()
    tolerances = INTERFERENCE.resolution_bins + INTERFERENCE.harmonic_tolerance * peaks
    for rate in rates:
        if all(abs(rate / related - 1) > INTERFERENCE.related_rate_tolerance for related in related_rates):
            harmonic_count = max(len(HARMONIC_NUMBERS), round(peaks[len(HARMONIC_NUMBERS) - 1] / rate))
            level = _interpolate_bins(spectrum, rate * np.arange(1, harmonic_count + 1)).mean()
            residual = levels[np.abs(peaks - np.rint(peaks / rate) * rate) > tolerances]
            max_residual = INTERFERENCE.max_residual_fraction * levels.mean() * len(residual)
            if level >= min_level and residual.sum() <= max_residual:
                return rate
    return None


def _find_carrier(spectrum: Array, rate: float, shaft: float, min_level: float) -> float | None:
    """Return the rate of a higher series whose shaft sidebands this one consists of."""
    centers = [rate + number * shaft for number in (-2, -1, 1, 2)]
    level, carrier_rate = max(
        (
            _find_highest_series(spectrum, center, INTERFERENCE.sideband_search_fraction)
            for center in centers
            if center > INTERFERENCE.min_carrier_order * shaft
        ),
        default=(0.0, 0.0),
    )
    return carrier_rate if level >= min_level else None
