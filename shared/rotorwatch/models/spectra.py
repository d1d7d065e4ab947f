"""The front end of the `spectral` model: features that are robust to changes of speed and load.

Stored models depend on these exact values. To change them, add a front end under a new name.
"""

from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from scipy import fft

from rotorwatch.arrays import Array, Floats
from rotorwatch.signal.envelope import demodulate_bands

BAND_COUNT = 96
# The lower edge of each demodulation band, as a fraction of the passband. Each band is a quarter of the passband.
_CARRIER_STARTS = (0.0125, 0.125, 0.25, 0.5, 0.75)
CARRIER_COUNT = len(_CARRIER_STARTS)
# Band edges in shaft orders.
ENVELOPE_ORDER_EDGES = np.geomspace(0.7, 17, 65)
ENVELOPE_ORDER_COUNT = len(ENVELOPE_ORDER_EDGES) - 1
_HARMONIC_ORDER_EDGES = np.arange(0.25, 6.3, 0.5)  # centred on each half order
_IMPACT_ORDER_EDGES = np.arange(0.5, 49, 2)
_BACKGROUND_ORDER_EDGES = np.array([0.5, 20])

_GROUP_SIZES = (
    BAND_COUNT,
    BAND_COUNT,
    len(_HARMONIC_ORDER_EDGES) - 1,
    2 * CARRIER_COUNT,
    len(_IMPACT_ORDER_EDGES) - 1,
    CARRIER_COUNT * ENVELOPE_ORDER_COUNT,
)
# The columns of each feature group.
NOISE_FLOOR, TONALITY, SHAFT_HARMONICS, IMPULSIVENESS, IMPACT_SHAPE, ENVELOPE_SPECTRA = (
    slice(*bounds) for bounds in pairwise(accumulate(_GROUP_SIZES, initial=0))
)

_PASSBAND_FRACTION = 0.45  # of the sample rate, where the anti-aliasing filter rolls off
_DEFAULT_RPM = 1500.0  # scales the order axes when the shaft speed is unknown
_WHITENING_BIN_COUNT = 33
_EPSILON = np.float32(1e-12)


def compute_spectral_features(frames: Floats, sample_rate_hz: float, rpm: float | None) -> Floats:
    """Map unit-RMS `frames` of shape (frames, samples) to shape (frames, features), in natural-log units.

    The slices from NOISE_FLOOR to ENVELOPE_SPECTRA index the feature groups.
    """
    frame_length = frames.shape[1]
    bins_per_order = (rpm or _DEFAULT_RPM) / 60 * frame_length / sample_rate_hz
    window, band_edges = _build_window_and_band_edges(frame_length)

    power = np.abs(fft.rfft(frames * window)) ** 2 + _EPSILON
    # The mean log power suppresses tones, which move with speed, and keeps the resonances that a fault excites.
    noise_floor = _average_bands(np.log(power), band_edges)
    tonality = np.log(_average_bands(power, band_edges) + _EPSILON) - noise_floor
    harmonic_power = _average_bands(power, bins_per_order * _HARMONIC_ORDER_EDGES)
    shaft_harmonics = np.log(harmonic_power + _EPSILON) - noise_floor[:, :6].mean(axis=1, keepdims=True)

    envelopes = _compute_whitened_envelopes(fft.rfft(frames), int(frame_length * _PASSBAND_FRACTION))
    squares = envelopes**2
    kurtosis = np.log((squares**2).mean(axis=-1) / (squares.mean(axis=-1) ** 2 + _EPSILON) + _EPSILON)
    sparsity = -5 * np.log(envelopes + np.float32(1e-6)).mean(axis=-1)
    envelope_bin_count = int(_IMPACT_ORDER_EDGES[-1] * bins_per_order) + 3
    envelope_power = np.abs(fft.rfft(envelopes - 1)[..., :envelope_bin_count]) ** 2 + _EPSILON
    background = np.exp(_average_bands(np.log(envelope_power), bins_per_order * _BACKGROUND_ORDER_EDGES))
    order_power = _average_bands(envelope_power, bins_per_order * ENVELOPE_ORDER_EDGES)
    envelope_spectra = np.log1p(order_power / (3 * background)).reshape(len(frames), -1)
    # The broad shape of the envelope spectrum is that of a single impact: a wider defect has a lower first null.
    impact_power = _average_bands(envelope_power, bins_per_order * _IMPACT_ORDER_EDGES)
    impact_shape = np.log1p(impact_power / (0.3 * background)).mean(axis=1)

    relative_floor = noise_floor - noise_floor.mean(axis=1, keepdims=True)
    return np.hstack([relative_floor, tonality, shaft_harmonics, kurtosis, sparsity, impact_shape, envelope_spectra])


@lru_cache(32)
def _build_window_and_band_edges(frame_length: int) -> tuple[Floats, Array]:
    """A Hann window, and band edges in bins. The highest band is ten times as wide as the lowest."""
    spacing = (10 ** np.linspace(0, 1, BAND_COUNT + 1) - 1) / 9
    return np.hanning(frame_length).astype(np.float32), 2 + (int(frame_length * _PASSBAND_FRACTION) - 2) * spacing


def _compute_whitened_envelopes(spectrum: Array, passband_bin_count: int) -> Floats:
    """Unit-mean envelopes of shape (frames, carriers, time). Whitening stops one resonance from dominating a band."""
    half_width = _WHITENING_BIN_COUNT // 2
    padded_power = np.pad(np.abs(spectrum) ** 2, ((0, 0), (half_width + 1, half_width)), "symmetric")
    cumulative_power = np.cumsum(padded_power, 1, np.float64)
    local_power = cumulative_power[:, _WHITENING_BIN_COUNT:] - cumulative_power[:, :-_WHITENING_BIN_COUNT]
    whitened = spectrum / np.sqrt(local_power.astype(np.float32) + _EPSILON)
    band_width = passband_bin_count // 4
    starts = [int(passband_bin_count * start) for start in _CARRIER_STARTS]
    bands = [slice(start, start + band_width) for start in starts]
    envelopes = demodulate_bands(whitened, bands, fft.next_fast_len(band_width)) + _EPSILON
    normalized: Floats = envelopes / envelopes.mean(axis=-1, keepdims=True)
    return normalized


def _average_bands(values: Array, edges: Array) -> Floats:
    """Means over the last axis between `edges`, which are fractional bin indices. Bands past the last bin are 0."""
    positions = np.minimum(edges + 0.5, values.shape[-1] - 1e-6)
    bins = positions.astype(int)
    cumulative_sums = np.cumsum(values[..., : bins[-1] + 1], axis=-1, dtype=np.float64)
    integrals = cumulative_sums[..., bins] - (bins + 1 - positions) * values[..., bins]
    means: Floats = (np.diff(integrals) / np.diff(edges)).astype(np.float32)
    return means
