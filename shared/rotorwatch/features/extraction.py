"""Feature extraction. Captures of the same shape are processed as one stack.

Every capture is measured at its stated speed. One whose speed is in doubt, or varies, is then measured again alone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.features.orders import HARMONIC_NUMBERS, compute_bearing_margins, measure_order_features
from rotorwatch.features.schema import FeatureVector
from rotorwatch.features.shaft_speed import get_stated_speed, get_typical_speed, resolve_speed, screen_speeds
from rotorwatch.features.snapshots import pack_spectra, quantize_levels
from rotorwatch.features.tracking import (
    MIN_TRACKED_REVOLUTIONS,
    convert_stated_profile,
    estimate_profile,
    resample_capture,
    screen_speed_variation,
)
from rotorwatch.kinematics import Bearing
from rotorwatch.records import Capture, Measurements, SensorSetup
from rotorwatch.signal import spectrum
from rotorwatch.signal.bands import choose_envelope_bandwidth, get_envelope_rate
from rotorwatch.signal.envelope import compute_envelope_spectra
from rotorwatch.signal.framing import FRAME_SECONDS, choose_framing
from rotorwatch.signal.quality import find_signal_defects
from rotorwatch.signal.signature import compute_speed_signatures
from rotorwatch.signal.spectrum import DB_PER_LN, convert_to_db
from rotorwatch.signal.speed import Spectra

_MIN_TRANSIENT_RATIO = 5.0  # power of the loudest segment over that of the others
_MAX_STACK_SAMPLES = 1 << 19  # keeps a stack's arrays in the processor's cache
_FFT_VECTOR_WIDTH = 4  # rows that the FFT transforms at once
_DYNAMIC_RANGE = np.float32(1e-8)  # of the overall power: a band below it holds only leakage and rounding error
_DRIFT_BIN_COUNT = 32
_FRAME_REVOLUTIONS_RANGE = (16, 48)
_MIN_SEPARATION_BINS = 4  # between BPFI and the nearest shaft harmonic
_FAST_SHAFT_RPM = 6000.0  # up to this, the envelope bandwidth is the default, at which baselines have been learned
_MIN_TRACKED_ENVELOPE_ORDER = 0.25  # below this, the envelope of a resampled capture follows the speed itself


class _Layout(NamedTuple):
    frame_length: int
    hop_length: int
    envelope_bandwidth_hz: float


@dataclass(slots=True)
class _Result:
    measurements: Measurements
    order_features: Floats
    may_vary: bool  # the speed, within the capture
    spectra: Spectra | None  # only where the speed has to be estimated or checked


def measure_captures(captures: Sequence[Capture], setups: Sequence[SensorSetup]) -> list[tuple[Measurements, Floats]]:
    """Return each capture's measurements and its (1, feature) order features, in order."""
    speeds = [get_stated_speed(capture, setup) for capture, setup in zip(captures, setups, strict=True)]
    results = {}
    for layout, indices in _group_into_stacks(captures, setups, speeds):
        stack = _measure_stack(
            [captures[i] for i in indices], [setups[i] for i in indices], [speeds[i] for i in indices], layout
        )
        for index, result in zip(indices, stack, strict=True):
            is_final = not result.may_vary and result.spectra is None and captures[index].speed_profile is None
            refined = result if is_final else _refine_result(result, captures[index], setups[index])
            results[index] = refined.measurements, refined.order_features
    return [results[index] for index in range(len(captures))]


def _group_into_stacks(
    captures: Sequence[Capture], setups: Sequence[SensorSetup], speeds: list[float | None]
) -> Iterator[tuple[_Layout, list[int]]]:
    indices_by_shape = defaultdict(list)
    for index, (capture, setup, rpm) in enumerate(zip(captures, setups, speeds, strict=True)):
        member_counts = tuple([len(gear.impacts) for gear in setup.gears]) if setup.gears else ()
        components = (len(setup.bearings), member_counts) if rpm else None
        layout = _choose_layout(capture, setup, rpm)
        indices_by_shape[len(capture.samples), capture.rate, layout, components].append(index)
    for (sample_count, _, layout, _), indices in indices_by_shape.items():
        stack_size = max(1, _MAX_STACK_SAMPLES // sample_count // _FFT_VECTOR_WIDTH * _FFT_VECTOR_WIDTH)
        for start in range(0, len(indices), stack_size):
            yield layout, indices[start : start + stack_size]


def _refine_result(result: _Result, capture: Capture, setup: SensorSetup) -> _Result:
    """Resolve the speed, and where it varies, replace `result` by that of the capture at its mean speed."""
    original = result.measurements
    if original.signal_defect and not original.is_clipped:
        return result
    if capture.speed_profile is not None:
        profile = convert_stated_profile(capture.speed_profile)
    else:
        profile = estimate_profile(capture, setup) if result.may_vary else None
    if profile is None:
        return _apply_resolved_speed(result, capture, setup)
    resampled = resample_capture(capture, profile)
    result = _measure_capture(resampled, setup, original.rpm, is_resampled=True)
    result = _apply_resolved_speed(result, resampled, setup, is_resampled=True)
    tracked = result.measurements
    tracked.rms, tracked.signal_defect, tracked.is_clipped = original.rms, original.signal_defect, original.is_clipped
    tracked.speed_span = float(np.ptp(profile))
    return result


def _apply_resolved_speed(result: _Result, capture: Capture, setup: SensorSetup, is_resampled: bool = False) -> _Result:
    if result.spectra is None:
        return result
    speed = resolve_speed(result.spectra, result.measurements.rpm, setup)
    if speed.rpm != result.measurements.rpm:
        result = _measure_capture(capture, setup, speed.rpm, is_resampled)
    result.measurements.rpm_uncertainty = speed.uncertainty_rpm
    result.measurements.is_speed_supported = speed.is_supported
    return result


def _measure_capture(capture: Capture, setup: SensorSetup, rpm: float | None, is_resampled: bool) -> _Result:
    return _measure_stack([capture], [setup], [rpm], _choose_layout(capture, setup, rpm), is_resampled)[0]


def _choose_layout(capture: Capture, setup: SensorSetup, rpm: float | None) -> _Layout:
    """Lengthen the frames of a slow shaft, where the capture holds more than one. Widen the envelopes of a fast one."""
    low_rpm, high_rpm = (rpm, rpm) if rpm else setup.rpm_range or (0, 0)
    framing, bandwidth_hz = (capture.frame_length, capture.hop_length), 0.0
    has_several_frames = len(capture.samples) >= capture.frame_length + capture.hop_length
    seconds = _get_frame_revolutions(setup.bearings) * 60 / low_rpm if has_several_frames and low_rpm else 0
    if seconds > FRAME_SECONDS:
        framing = choose_framing(len(capture.samples), capture.rate, 2.0 ** math.ceil(math.log2(min(seconds, 1e6))))
    if high_rpm > _FAST_SHAFT_RPM:
        orders = [bearing.bpfi for bearing in setup.bearings]
        orders += [order for gear in setup.gears for order in gear.impacts]
        max_hz = len(HARMONIC_NUMBERS) * max(orders, default=0) * high_rpm / 60
        bandwidth_hz = choose_envelope_bandwidth(capture.rate, max_hz)
    return _Layout(*framing, bandwidth_hz)


@lru_cache(maxsize=4096)
def _get_frame_revolutions(bearings: tuple[Bearing, ...]) -> float:
    separation = min((abs(bearing.bpfi - round(bearing.bpfi)) for bearing in bearings), default=0.5)
    return float(np.clip(_MIN_SEPARATION_BINS / max(separation, 1e-3), *_FRAME_REVOLUTIONS_RANGE))


def _measure_stack(
    captures: list[Capture],
    setups: list[SensorSetup],
    speeds: list[float | None],
    layout: _Layout,
    is_resampled: bool = False,
) -> list[_Result]:
    frame_length, hop_length, bandwidth_hz = layout
    rate, sample_count = captures[0].rate, len(captures[0].samples)
    samples = np.array([capture.samples for capture in captures], np.float32)
    defects = find_signal_defects(samples)
    gains = spectrum.normalize_in_place(samples) * [abs(capture.scale or 1.0) for capture in captures]
    gains_db = (20 * np.log10(gains)).astype(np.float32)[:, None]
    variance = np.vecdot(samples, samples) / sample_count

    stft = spectrum.compute_stft(samples, frame_length, hop_length, overwrite=True)
    magnitudes = np.abs(stft)
    power = spectrum.average_frames(magnitudes * magnitudes)
    velocity_weights = spectrum.get_velocity_weights(frame_length, rate)
    hann_power = spectrum.compute_hann_power(stft, len(velocity_weights))
    velocity_power = (hann_power * velocity_weights).sum(axis=1)
    # A sensor drifts after waking, and the short taper would leak that drift into the lowest bands.
    drift_bins = slice(min(_DRIFT_BIN_COUNT, hann_power.shape[1]))
    power[:, drift_bins] = hann_power[:, drift_bins]
    density, band_power = spectrum.compute_density_and_band_power(power, frame_length, rate)
    overall_power = power[:, math.ceil(spectrum.MIN_LEVEL_HZ * frame_length / rate) :].sum(axis=1)
    power[:, : hann_power.shape[1]] = hann_power
    # The profile does not depend on the configuration, so it always has the default envelope bands.
    envelope = order_envelope = compute_envelope_spectra(stft, magnitudes, frame_length, rate)
    if bandwidth_hz:
        order_envelope = compute_envelope_spectra(stft, magnitudes, frame_length, rate, bandwidth_hz)
    typical_speeds = [rpm or get_typical_speed(setup) for rpm, setup in zip(speeds, setups, strict=True)]
    if is_resampled:
        stop = math.ceil(_MIN_TRACKED_ENVELOPE_ORDER * typical_speeds[0] / 60 * frame_length / rate) + 1
        envelope.prominences[..., :stop] = order_envelope.prominences[..., :stop] = 0

    features, power_floor = FeatureVector.zeros(len(captures)), _DYNAMIC_RANGE * variance
    features.band_levels = convert_to_db(band_power + power_floor[:, None])
    features.overall_level = overall_db = convert_to_db(overall_power + power_floor)
    features.velocity_level = convert_to_db(velocity_power)
    features.levels[...] += gains_db
    features.kurtosis = convert_to_db(envelope.kurtosis)
    features.envelope_peaks = envelope.prominences.max(axis=2) * DB_PER_LN
    packed_spectra = pack_spectra(
        convert_to_db(density) - overall_db[:, None], envelope.prominences, frame_length, rate
    )

    frequencies = np.zeros((len(captures), 3), np.float32)
    envelope_spectra: list[dict[int, Array]] = [{} for _ in captures]
    needs_speed = [setup.rpm_range is not None for setup in setups]
    if speeds[0]:
        revolutions = np.array(speeds) * (frame_length / rate / 60)
        step_multiple = round(get_envelope_rate(rate, bandwidth_hz) / get_envelope_rate(rate))
        frequencies = measure_order_features(
            order_envelope, power, revolutions.astype(np.float32), frame_length / rate, setups, features, step_multiple
        )
        features.tone_levels += gains_db / DB_PER_LN
        margins = compute_bearing_margins(features.harmonic_levels, revolutions, stft.shape[1])
        indices, bands = np.nonzero(margins > 0)
        rows = quantize_levels(order_envelope.prominences[indices, bands] * DB_PER_LN)
        for index, band, row in zip(indices.tolist(), bands.tolist(), rows, strict=True):
            envelope_spectra[index][band] = row
        needs_speed = screen_speeds(power, revolutions, frequencies[:, 0] > 0, margins.max(axis=1))

    for index, rpm in enumerate(speeds):
        if rpm and rpm < spectrum.SLOW_SHAFT_RPM:
            cutoff_hz = spectrum.get_velocity_cutoff(rpm, frame_length / rate)
            velocity_power[index] = hann_power[index] @ spectrum.get_velocity_weights(frame_length, rate, cutoff_hz)
    signatures = compute_speed_signatures(power, rate / frame_length)
    rms, velocities = (np.sqrt(variance) * gains).tolist(), (np.sqrt(velocity_power) * gains).tolist()
    has_transient = (envelope.transient_ratio > _MIN_TRANSIENT_RATIO).tolist()
    shaft_hz, order_1_hz, order_2_hz = frequencies.T.tolist()
    # Sharp shaft harmonics, which determine `shaft_hz`, prove that the speed is steady.
    capture_revolutions = np.array(typical_speeds) * (sample_count / rate / 60)
    is_trackable = (frequencies[:, 0] == 0) & (capture_revolutions >= MIN_TRACKED_REVOLUTIONS) & (not is_resampled)
    may_vary = screen_speed_variation(stft, envelope, is_trackable)
    profiles, order_features = features.profile, features.order_features
    return [
        _Result(
            Measurements(
                rate=rate,
                seconds=sample_count / rate,
                is_calibrated=capture.scale is not None,
                frame_length=frame_length,
                rpm=speeds[index],
                has_stated_state=capture.rpm is not None or capture.state is not None,
                state_tag=capture.state,
                rms=rms[index],
                velocity=None if capture.scale is None else velocities[index],
                signal_defect=defects[index].description,
                has_transient=has_transient[index],
                profile=profiles[index],
                packed_spectra=packed_spectra[index],
                shaft_hz=shaft_hz[index],
                tone_frequencies=(order_1_hz[index], order_2_hz[index]),
                envelope_spectra=envelope_spectra[index],
                scale=capture.scale,
                is_clipped=defects[index].is_clipped,
                stated_rpm=None if capture.rpm is None else float(capture.rpm),
                speed_signature=signatures[index],
                envelope_bandwidth_hz=bandwidth_hz,
            ),
            order_features[index : index + 1],
            may_vary[index],
            Spectra(power[index], order_envelope.prominences[index], rate / frame_length)
            if needs_speed[index]
            else None,
        )
        for index, capture in enumerate(captures)
    ]
