"""A test for speed variation within a capture that is cheap enough to run on every capture."""

import numpy as np

from rotorwatch.arrays import Array

_BLOCK_BINS = 8  # over which the group delay of a sweeping order is nearly constant
_LAGS = (1, 2)  # a speed that swings passes each frequency twice, which can cancel at one lag but not at both
_MIN_BLOCK_COUNT = 4
_NOISE_COHERENCE = 0.75  # the mean, for random phases
_MIN_MAGNITUDE = np.float32(1e-20)


def score_speed_variation(spectra: Array) -> Array:
    """Return (capture, ...) scores of complex (capture, frame, ..., bin) `spectra`; about 0 ± 1 for stationary noise.

    The phase step between adjacent bins is the time at which that frequency occurs in the frame. It is random in noise,
    but consistent over a block of bins that an order sweeps through. The frames must have little or no taper.
    """
    block_count = (spectra.shape[-1] - max(_LAGS)) // _BLOCK_BINS
    scores: Array = np.zeros((len(spectra), *spectra.shape[2:-1]))
    if block_count < _MIN_BLOCK_COUNT:
        return scores
    bin_count, shape = block_count * _BLOCK_BINS, (*spectra.shape[:-1], block_count, _BLOCK_BINS)
    phasors = spectra * (1 / (np.abs(spectra) + _MIN_MAGNITUDE))
    for lag in _LAGS:
        steps = np.vecdot(phasors[..., :bin_count].reshape(shape), phasors[..., lag : lag + bin_count].reshape(shape))
        # A single impact has the same group delay at all frequencies. A positive real step is at the ends of the
        # frame, where a steady tone's leakage occurs.
        common = steps.mean(axis=-1, keepdims=True)
        np.minimum(common.real, 0, out=common.real)
        steps -= common
        np.minimum(steps.real, 0, out=steps.real)
        scores += np.vecdot(steps, steps).real.mean(axis=1) / bin_count - _NOISE_COHERENCE
    scores *= (spectra.shape[1] * block_count / len(_LAGS)) ** 0.5
    return scores
