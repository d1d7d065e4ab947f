"""Order tracking: the speed profile within a capture, and angular resampling to the capture's mean speed.

A speed profile is the shaft speed divided by its mean, at the centres of equal intervals that span the capture. It has
no sample rate, so one profile applies to the waveform and to its decimated envelopes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, interpolate, ndimage, optimize, special

from rotorwatch.arrays import Array, Floats

_EPSILON = np.float32(1e-20)  # keeps quotients finite for a silent signal
_OVERSAMPLING = 4  # before linear interpolation, which then attenuates half the Nyquist frequency by 0.1 dB
_POINTS_PER_WINDOW = 32  # of an estimated profile
_WINDOWS_PER_BATCH = 8  # bounds the memory of the chirp search
_MIN_WINDOW_BINS = 16  # fewer cannot hold a series of harmonics
_TAPER_FRACTION = 0.03  # of the capture, at each end: the leakage of a strong 1× would mask the other orders
_GAIN_FLOOR_BINS = 129
_MIN_PULSE_COUNT = 4
_MIN_HOP_COUNT = 8  # half frames in which a tone must persist to count as fixed
_MAIN_LOBE_BINS = 2  # ± of the sine window, rounded up


@dataclass(frozen=True)
class TrackingParameters:
    """A window is the unit of time in which the chirp rate is taken as constant.

    Chosen on simulated machines, and on time-warped UESTC, CWRU and ADI (x axis) recordings.
    """

    default_shaft_hz: float = 25.0  # sets the window and the bandwidth if no speed is known
    max_order: float = 64.0  # tracked bandwidth
    min_bandwidth_hz: float = 1200.0
    envelope_bands: tuple[tuple[float, float], ...] = ((0.05, 0.25), (0.25, 0.5), (0.5, 0.9))  # of the next value
    max_resonance_hz: float = 12800.0  # or the Nyquist frequency if that is lower
    floor_bins: int = 24  # least width of the whitening filter, in bins of one window
    floor_width: float = 0.15  # ± relative to frequency; a third of it before demodulation
    tone_limit: float = 4.0  # magnitude over the noise floor at which a bin is clipped
    rotor_tone_limit: float = 60.0  # the same in a second fit, which uses only the lowest orders
    max_rotor_order: float = 4.0
    window_revolutions: float = 8.0
    min_window_seconds: float = 0.24
    min_window_count: float = 5.0  # a short capture gets shorter windows
    max_window_count: float = 128.0  # a long capture gets longer windows, which with the next value bounds the cost
    max_window_bins: int = 1024
    min_revolutions: float = 8.0  # of a capture that is tracked at all
    max_chirp: float = 0.5  # ± change of log speed per window
    chirp_count: int = 41
    chirp_bins: int = 160  # of one window; higher bins need a finer grid of chirp rates
    chirp_change: float = 0.055  # between successive thirds of a window, that costs one unit of sharpness
    passes: tuple[tuple[float, int], ...] = ((1, 48), (1, 160), (3, 384))  # frame length in windows, and bin count
    max_evaluations: int = 12  # of the loss, per pass
    knots_per_window: float = 1.5  # of the spline
    roughness: float = 0.05  # prior standard deviation of the third differences of its coefficients
    min_variation: float = 0.03  # range of an accepted profile, without its first and last half window
    max_speed_ratio: float = 4.0  # of an accepted profile; a wider one can concentrate noise in the lowest bins
    min_gain: float = 15.0  # log-likelihood per window of an accepted profile
    conclusive_gain: float = 100.0  # past it, no second fit is tried
    fixed_tone_seconds: float = 0.5  # frame length in which tones are tested for a fixed frequency
    fixed_tone_ratio: float = 2.0  # lower quartile of a fixed tone's magnitude, over the noise floor
    min_sweep_bins: float = 12.0  # an order that sweeps through fewer cannot be told from a fixed tone
    pulse_thresholds: tuple[float, float] = (0.35, 0.65)  # of a tachometer's range: the limits of the hysteresis
    pulse_tolerance: float = 0.25  # deviation of a regular pulse interval from the local median
    min_regular_fraction: float = 0.8  # of a tachometer's pulse intervals


DEFAULT_TRACKING_PARAMETERS = TrackingParameters()


@dataclass(frozen=True)
class TachometerSpeed:
    mean_rpm: float
    profile: Array


def estimate_speed_profile(
    samples: Array,
    sample_rate_hz: float,
    shaft_hz: float | None = None,
    parameters: TrackingParameters = DEFAULT_TRACKING_PARAMETERS,
) -> Array | None:
    """The speed profile of `samples` (sample,), or None if the speed is steady or no profile sharpens the spectra.

    `shaft_hz` need only be right within a factor of 2. No line is assigned to an order: a search over chirp rates
    gives a coarse profile, and gradient ascent on the sharpness of the spectrum and envelope spectra refines it. As in
    multi-harmonic phase demodulation (Peeters and others, 2022), every harmonic contributes by its strength.
    """
    shaft_hz = shaft_hz or parameters.default_shaft_hz
    seconds = len(samples) / sample_rate_hz
    window_seconds = max(parameters.window_revolutions / shaft_hz, parameters.min_window_seconds)
    window_count = min(max(seconds / window_seconds, parameters.min_window_count), parameters.max_window_count)
    bandwidth_hz = max(parameters.max_order * shaft_hz, parameters.min_bandwidth_hz)
    bin_count = min(len(samples) // 2, round(seconds * bandwidth_hz), round(parameters.max_window_bins * window_count))
    if seconds * shaft_hz < parameters.min_revolutions or bin_count < _MIN_WINDOW_BINS * window_count:
        return None
    spectra = _compute_channel_spectra(samples, seconds, bin_count, window_count, parameters)
    floor_bins = round(parameters.floor_bins * window_count)
    lines = _whiten_spectra(spectra, floor_bins, parameters.floor_width, parameters.tone_limit)
    profile = _fit_profile(lines, _search_chirp_rates(lines, window_count, parameters), window_count, parameters)
    if profile is not None and _measure_gain(lines, profile, window_count) >= parameters.conclusive_gain:
        return profile
    # Unbalance may show as one strong 1× and no other line, so the lowest orders are also fitted with less clipping.
    rotor_bins = round(max(seconds * shaft_hz * parameters.max_rotor_order, _MIN_WINDOW_BINS * window_count))
    rotor = _whiten_spectra(spectra[:1], floor_bins, parameters.floor_width, parameters.rotor_tone_limit)[
        :, :rotor_bins
    ]
    fits = profile, _fit_profile(rotor, _demodulate_strongest_tone(rotor[0], window_count), window_count, parameters)
    return max(
        (profile for profile in fits if profile is not None),
        key=lambda profile: _measure_gain(lines, profile, window_count) + _measure_gain(rotor, profile, window_count),
        default=None,
    )


def measure_tachometer_speed(
    pulses: Array,
    sample_rate_hz: float,
    pulses_per_revolution: float = 1.0,
    parameters: TrackingParameters = DEFAULT_TRACKING_PARAMETERS,
) -> TachometerSpeed | None:
    """The speed from a tachometer channel `pulses` (sample,), or None if it has no regular pulse train.

    Intervals that a missing or a spurious pulse has changed are ignored.
    """
    if not pulses_per_revolution > 0:
        raise ValueError(f"pulses_per_revolution is {pulses_per_revolution}, expected a number above 0")
    edges = _find_rising_edges(pulses.astype(np.float64), parameters.pulse_thresholds)
    if len(edges) < _MIN_PULSE_COUNT:
        return None
    intervals = np.diff(edges)
    regular = np.abs(intervals / ndimage.median_filter(intervals, 5, mode="mirror") - 1) < parameters.pulse_tolerance
    if regular.mean() < parameters.min_regular_fraction:
        return None
    centres = (edges[:-1] + edges[1:]) / 2
    # Each interval counts for one pulse unless it is irregular. Summing them keeps timing errors from accumulating.
    counts = np.where(regular, 1, intervals * np.interp(centres, centres[regular], 1 / intervals[regular]))
    pulse_rate = interpolate.PchipInterpolator(edges, np.cumulative_sum(counts, include_initial=True)).derivative()
    rates = pulse_rate(np.clip(np.arange(len(pulses)), edges[0], edges[-1]))
    mean_rpm = float(rates.mean() * sample_rate_hz * 60 / pulses_per_revolution)
    return TachometerSpeed(mean_rpm, rates / rates.mean())


def resample_to_mean_speed(signals: Array, profile: Array, sample_count: int | None = None) -> Floats:
    """Resample `signals` (..., sample) at `sample_count` equal steps of shaft angle, by default as many as they have.

    The result spans the same duration, and each order becomes a tone at its mean frequency. Resonances are fixed in Hz
    and are smeared instead, so demodulate first and pass the envelopes. Content above the output's Nyquist frequency
    times the profile's minimum aliases.
    """
    if not (np.isfinite(profile).all() and profile.min() > 0):
        raise ValueError(f"profile ranges from {profile.min()} to {profile.max()}, expected finite speeds above 0")
    spectrum = fft.rfft(signals.astype(np.float32, copy=False), norm="forward")
    oversampled_count = signals.shape[-1] * _OVERSAMPLING
    positions = _compute_positions(profile, sample_count or signals.shape[-1], oversampled_count)
    return _interpolate_samples(fft.irfft(spectrum, oversampled_count, norm="forward"), positions)


def resample_waveform(
    samples: Array, sample_rate_hz: float, profile: Array, parameters: TrackingParameters = DEFAULT_TRACKING_PARAMETERS
) -> Floats:
    """`samples` (sample,) at the mean speed, with tones that are fixed in Hz left in place.

    Line frequency and inverter tones would otherwise sweep, and beat in the envelopes as a fault does. Resonances are
    smeared by the profile's range, so this suits demodulation bands that are wider than that. The level in a band then
    follows the speed: ignore envelope lines below a quarter of the shaft frequency.
    """
    centred = samples.astype(np.float32) - np.float32(samples.mean())
    fixed_tones = _extract_fixed_tones(centred, sample_rate_hz, float(np.ptp(profile) / profile.mean()), parameters)
    return resample_to_mean_speed(centred - fixed_tones, profile) + fixed_tones


def _extract_fixed_tones(
    samples: Floats, sample_rate_hz: float, variation: float, parameters: TrackingParameters
) -> Floats:
    """The tones that stay in one bin for most of the capture, where an order would have left it."""
    max_hop = min(sample_rate_hz * parameters.fixed_tone_seconds / 2, len(samples) / _MIN_HOP_COUNT)
    hop = fft.prev_fast_len(max(1, int(max_hop)), real=True)
    hops = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    taper = _make_sine_window(2 * hop)
    frames = fft.rfft(np.hstack((hops[:-1], hops[1:])) * taper)
    magnitudes = np.abs(frames)
    persistent = np.sort(magnitudes[1:-1], axis=0)[(len(frames) - 2) // 4]
    floors = ndimage.median_filter(magnitudes[1:-1].mean(axis=0), parameters.floor_bins + 1)
    is_fixed = persistent > parameters.fixed_tone_ratio * floors
    is_fixed &= np.arange(len(floors)) * variation > parameters.min_sweep_bins
    tones = fft.irfft(frames * ndimage.maximum_filter1d(is_fixed, 2 * _MAIN_LOBE_BINS + 1), 2 * hop) * taper
    fixed_tones: Floats = (tones[:-1, hop:] + tones[1:, :hop]).ravel()[: len(samples)]
    return fixed_tones


def _find_rising_edges(pulses: Array, thresholds: tuple[float, float]) -> Array:
    """Fractional sample indices at which `pulses` rises through the upper threshold after being below the lower."""
    low, high = pulses.min() + np.ptp(pulses) * np.array(thresholds)
    outside = np.flatnonzero((pulses < low) | (pulses > high))
    after = outside[1:][np.diff((pulses[outside] > high).astype(np.int8)) > 0]
    edges: Array = after - (pulses[after] - high) / (pulses[after] - pulses[after - 1])
    return edges


def _fit_profile(spectra: Array, profile: Array, window_count: float, parameters: TrackingParameters) -> Array | None:
    """Refine `profile` on whitened `spectra` (channel, bin); None if the result fails an acceptance test."""
    knot_count = round(parameters.knots_per_window * window_count)
    for frame_windows, bins in parameters.passes:
        if _measure_variation(profile) < parameters.min_variation:
            return None
        profile = _maximize_sharpness(spectra, profile, window_count / frame_windows, bins, knot_count, parameters)
    variation = _measure_variation(profile)
    if variation < parameters.min_variation or profile.max() > parameters.max_speed_ratio * profile.min():
        return None
    return profile if _measure_gain(spectra, profile, window_count) >= parameters.min_gain else None


def _measure_variation(profile: Array) -> float:
    return float(np.ptp(profile[_POINTS_PER_WINDOW // 2 : -_POINTS_PER_WINDOW // 2]))


def _compute_positions(profile: Array, position_count: int, sample_count: int) -> Array:
    """Fractional indices into `sample_count` samples, at `position_count` equal steps of shaft angle."""
    angles = np.cumulative_sum(profile, dtype=np.float64, include_initial=True)
    targets = np.arange(position_count) * (angles[-1] / position_count)
    positions: Array = np.interp(targets, angles, np.arange(len(angles)) * (sample_count / len(profile)))
    return positions


def _interpolate_samples(signals: Floats, positions: Array) -> Floats:
    indices = positions.astype(np.intp)
    before, after = (signals.take(indices + step, axis=-1, mode="clip") for step in (0, 1))
    values: Floats = before + (after - before) * (positions - indices).astype(np.float32)
    return values


def _whiten_spectra(spectra: Array, min_bins: int, relative_width: float, limit: float) -> Array:
    """Divide by the local geometric mean of the magnitude, and clip the magnitude at `limit`.

    The mean spans `min_bins`, or ± `relative_width` of the frequency if that is more. A tone that is fixed in Hz, such
    as line frequency, occupies few bins and loses most of its power. An order that sweeps is spread and keeps it.
    """
    magnitudes = np.abs(spectra)
    magnitudes += magnitudes.max(axis=-1, keepdims=True) * np.float32(1e-5) + _EPSILON  # below this is rounding
    sums = np.cumulative_sum(np.log(magnitudes), axis=-1, dtype=np.float64, include_initial=True)
    bins = np.arange(spectra.shape[-1])
    half_widths = np.maximum(min_bins // 2, (bins * relative_width).astype(np.intp))
    starts, stops = np.maximum(bins - half_widths, 0), np.minimum(bins + half_widths + 1, len(bins))
    floors = np.exp(((sums[..., stops] - sums[..., starts]) / (stops - starts)).astype(np.float32))
    whitened: Array = spectra / np.maximum(floors, magnitudes / np.float32(limit))
    whitened[..., 0] = 0
    return whitened


def _compute_channel_spectra(
    samples: Array, seconds: float, bin_count: int, window_count: float, parameters: TrackingParameters
) -> Array:
    """Complex spectra (channel, bin) of the low band and of each envelope."""
    centred = samples.astype(np.float32) - np.float32(samples.mean())
    ramp = _make_sine_window(2 * int(_TAPER_FRACTION * len(samples))) ** 2
    centred *= np.insert(ramp, len(ramp) // 2, np.ones(len(samples) - len(ramp), np.float32))
    spectrum = fft.rfft(centred / (np.abs(centred).max() + _EPSILON))
    floor_bins = round(parameters.floor_bins * window_count)
    top = min(len(spectrum), round(parameters.max_resonance_hz * seconds))
    whitened = _whiten_spectra(spectrum[:top], floor_bins, parameters.floor_width / 3, parameters.tone_limit)
    spectra = np.empty((1 + len(parameters.envelope_bands), bin_count), np.complex64)
    spectra[0] = spectrum[:bin_count]
    for row, (low, high) in zip(spectra[1:], parameters.envelope_bands, strict=True):
        band = whitened[round(low * top) : round(high * top)]
        length = fft.next_fast_len(max(len(band), bin_count) + bin_count, real=True)
        row[:] = fft.rfft(np.abs(fft.ifft(band, length)))[:bin_count]
    spectra[:, 0] = spectra[:, 1].real  # the mean would raise the noise floor of the lowest bins
    return spectra


def _synthesize_signals(spectra: Array, bin_count: int, oversampling: int) -> Floats:
    """Signals (channel, sample) of unit variance from the lowest `bin_count` bins."""
    signals: Floats = fft.irfft(spectra[:, :bin_count], fft.next_fast_len(2 * oversampling * bin_count, real=True))
    signals /= signals.std(axis=1, keepdims=True) + _EPSILON
    return signals


@lru_cache(maxsize=16)
def _make_sine_window(length: int) -> Floats:
    return np.sin(np.pi * (np.arange(length, dtype=np.float32) + 0.5) / length)


def _find_best_path(scores: Array, transition_costs: Array) -> Array:
    """Viterbi: the state at each step that maximizes `scores` (step, state) less `transition_costs` (state, state)."""
    totals, predecessors = scores[0], np.empty(scores.shape, np.intp)
    for step in range(1, len(scores)):
        candidates = totals - transition_costs
        predecessors[step] = candidates.argmax(axis=1)
        totals = candidates.max(axis=1) + scores[step]
    path = np.full(len(scores), totals.argmax())
    for step in range(len(scores) - 1, 0, -1):
        path[step - 1] = predecessors[step, path[step]]
    return path


def _search_chirp_rates(spectra: Array, window_count: float, parameters: TrackingParameters) -> Array:
    """A coarse profile: the integral of the chirp rate that gives each window its sharpest spectra."""
    bins = min(parameters.chirp_bins, int(spectra.shape[1] / window_count))
    signals = _synthesize_signals(spectra, round(bins * window_count), 2 * _OVERSAMPLING)
    sample_count = signals.shape[1]
    steps = np.linspace(-1, 1, parameters.chirp_count)
    chirps = parameters.max_chirp * steps * (0.4 + 0.6 * np.abs(steps))  # densest at low rates
    width = fft.next_fast_len(round(2.3 * bins), real=True)
    angles, window = (np.arange(width) + 0.5) / width - 0.5, sample_count / window_count
    # Time against angle for a speed of exp(chirp × time), both in windows.
    times = angles - chirps[:, None] * angles**2 / 2 + chirps[:, None] ** 2 * angles**3 / 3
    offsets, taper = np.rint(times * window).astype(np.intp), _make_sine_window(width)
    centres = np.linspace(0.3 * window, sample_count - 0.3 * window, round(3 * window_count)).astype(np.intp)
    padded = np.pad(signals, ((0, 0), (1, 1)))  # indices outside the capture are clipped to these zeros
    scores = np.empty((len(centres), len(chirps)))
    for start in range(0, len(centres), _WINDOWS_PER_BATCH):
        batch = slice(start, start + _WINDOWS_PER_BATCH)
        frames = padded.take(centres[batch, None, None] + offsets, axis=1, mode="clip") * taper
        power = np.abs(fft.rfft(frames, 2 * width)[..., : 2 * bins]) ** 2
        power /= power.mean(axis=(2, 3), keepdims=True) + _EPSILON
        scores[batch] = np.einsum("cwrb,cwrb->wr", power, np.log(power + np.float32(1))) / 2
    path = _find_best_path(scores, ((chirps[:, None] - chirps) / parameters.chirp_change) ** 2)
    rates = ndimage.gaussian_filter1d(chirps[path], 0.7, mode="nearest")
    point_count = round(_POINTS_PER_WINDOW * window_count)
    points = (np.arange(point_count) + 0.5) * sample_count / point_count
    log_speeds = np.cumsum(np.interp(points, centres, rates)) * (window_count / point_count)
    profile: Array = np.exp(log_speeds - log_speeds.max())
    return profile / float(profile.mean())


def _demodulate_strongest_tone(spectrum: Array, window_count: float) -> Array:
    """A coarse profile: the instantaneous frequency within half an octave of the highest bin of `spectrum` (bin,)."""
    peak = max(1, int(ndimage.uniform_filter1d(np.abs(spectrum), round(window_count)).argmax()))
    bins = np.arange(len(spectrum))
    band = spectrum * ((bins >= peak / 2**0.5) & (bins <= peak * 2**0.5))
    analytic, derivative = fft.ifft([band, band * bins], 2 * len(spectrum))
    moments = np.array([(derivative * analytic.conj()).real, np.abs(analytic) ** 2]) + _EPSILON
    window = moments.shape[1] / window_count
    weighted_bins, power = ndimage.gaussian_filter1d(moments, window / 4, axis=1)
    points = np.linspace(0, len(power) - 1, round(_POINTS_PER_WINDOW * window_count))
    profile: Array = np.interp(points, np.arange(len(power)), np.maximum(weighted_bins / power, peak / 2))
    return profile / float(profile.mean())


def _score_sharpness(signals: Floats, hop: int) -> tuple[float, Floats]:
    """The sum of p log(1 + p) over the Welch spectra p of `signals` (channel, sample), and its gradient by sample.

    The term that is linear in p makes the gradient vanish in bins at the noise floor.
    """
    hops = np.zeros((len(signals), signals.shape[1] // hop + 2, hop), np.float32)
    hops[:, 1:-1] = signals.reshape(len(signals), -1, hop)
    taper, linear = _make_sine_window(2 * hop), np.float32(np.log(2) + 0.5)
    frames = fft.rfft(np.concatenate((hops[:, :-1], hops[:, 1:]), axis=2) * taper, 4 * hop, norm="ortho")
    hop_count = signals.shape[1] // hop
    power = (np.abs(frames) ** 2).sum(axis=1) * np.float32(4 / hop_count)
    weights = np.log1p(power) - linear
    filtered = fft.irfft(frames * (weights + power / (1 + power))[:, None], norm="ortho")[..., : 2 * hop] * taper
    gradient = (filtered[:, :-1, hop:] + filtered[:, 1:, :hop]).reshape(signals.shape)
    return float((power * weights).sum()) * hop_count / 4, gradient


def _maximize_sharpness(
    spectra: Array, profile: Array, window_count: float, bins: int, knot_count: int, parameters: TrackingParameters
) -> Array:
    """Fit the logarithm of the speed, as a cubic spline, to the nearest maximum of `_score_sharpness`."""
    bins = min(bins, int(spectra.shape[1] / window_count))
    signals = _synthesize_signals(spectra, round(bins * window_count), _OVERSAMPLING)
    slopes = np.gradient(signals, axis=1)
    hop = fft.next_fast_len(round(1.25 * bins), real=True)
    point_count, sample_count = len(profile), signals.shape[1]
    knots = np.arange(-3, knot_count + 4) / knot_count
    points = (np.arange(point_count) + 0.5) / point_count
    basis = interpolate.BSpline.design_matrix(points, knots, 3)
    initial = interpolate.make_lsq_spline(points, np.log(profile), knots).c
    differences = np.diff(np.eye(len(initial)), 3, axis=0) / parameters.roughness
    penalty = differences.T @ differences
    # A unit step moves the highest line by a third of a bin, and the penalty does not dominate the curvature.
    preconditioner = np.linalg.inv(np.linalg.cholesky(penalty + np.eye(len(initial)) * (3 * bins) ** 2)).T

    def compute_loss(steps: Array) -> tuple[float, Array]:
        coefficients = initial + preconditioner @ steps
        log_speeds = basis @ coefficients
        speeds = np.exp(np.maximum(log_speeds - log_speeds.max(), -20))
        speeds /= speeds.sum()
        positions = _compute_positions(speeds, hop * round(2 * window_count), sample_count)
        score, by_sample = _score_sharpness(_interpolate_samples(signals, positions), hop)
        # Chain rule: sample, position, shaft angle, speed, spline coefficient.
        by_position = (by_sample * slopes.take(np.rint(positions).astype(np.intp), axis=1, mode="clip")).sum(axis=0)
        intervals = (positions * (point_count / sample_count)).astype(np.intp)
        by_angle = -np.bincount(intervals, by_position, point_count) * (sample_count / point_count) / speeds
        by_speed = np.cumsum(by_angle[::-1])[::-1] - by_angle / 2
        by_coefficient = (speeds * (by_speed - by_speed @ speeds)) @ basis
        by_penalty = penalty @ coefficients
        return coefficients @ by_penalty / 2 - score, (by_penalty - by_coefficient) @ preconditioner

    options = {"maxfun": parameters.max_evaluations}
    result = optimize.minimize(compute_loss, np.zeros(len(initial)), jac=True, method="L-BFGS-B", options=options)
    fitted: Array = np.exp(basis @ (initial + preconditioner @ result.x))
    return fitted / float(fitted.mean())


def _measure_gain(spectra: Array, profile: Array, window_count: float) -> float:
    """By how much resampling raises the log-likelihood of spectral lines, per window."""
    signals = _synthesize_signals(spectra, spectra.shape[1], _OVERSAMPLING)
    frame_count = max(1, round(window_count / 8))
    bins = spectra.shape[1] // frame_count
    width = fft.next_fast_len(3 * bins, real=True)
    # The geometric mean of a chi-squared variable is below its mean.
    bias = 2 * frame_count / np.exp(special.digamma(2 * frame_count))
    scores = []
    for speeds in (np.ones(1), profile):
        resampled = _interpolate_samples(signals, _compute_positions(speeds, frame_count * width, signals.shape[1]))
        frames = fft.rfft(resampled.reshape(len(signals), frame_count, width))[..., : int(bins * 0.8)]
        power = ndimage.uniform_filter1d((np.abs(frames) ** 2).mean(axis=1), 2, axis=-1)
        floors = np.exp(ndimage.uniform_filter1d(np.log(power + _EPSILON), _GAIN_FLOOR_BINS, axis=-1))
        ratios = np.maximum(power / floors / bias, 1)
        scores.append(frame_count * float((ratios - 1 - np.log(ratios)).sum()))
    return (scores[1] - scores[0]) / window_count
