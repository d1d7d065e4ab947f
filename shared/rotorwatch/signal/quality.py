"""Signal defects that come from the sensor or its cable, and not from the machine."""

from typing import NamedTuple

import numpy as np

from rotorwatch.arrays import Array

MIN_CLIPPED_FRACTION, _MIN_CLIPPED_COUNT = 0.03, 8
_CLIPPING_COUNT_RATIO = 4  # samples on an extreme value over those on the next value
_MIN_DROPOUT_FRACTION = 0.05
_MAX_COARSE_VALUE_COUNT = 8  # a signal with so few distinct values repeats them without any dropout
_SCREENING_SAMPLE_COUNT = 512  # enough to clear a capture that has no defect
_MAX_SCREENED_EXTREMES = 3


class SignalDefect(NamedTuple):
    description: str = ""  # empty for a signal with no defect
    is_clipped: bool = False


def find_signal_defects(samples: Array) -> list[SignalDefect]:
    """Check each (capture, sample) row."""
    decimated = np.ascontiguousarray(samples[:, :: max(1, samples.shape[1] // _SCREENING_SAMPLE_COUNT) | 1])
    extremes = (decimated == decimated.max(axis=1, keepdims=True)) | (decimated == decimated.min(axis=1, keepdims=True))
    has_run = (np.packbits(decimated[:, 1:] == decimated[:, :-1], axis=1) == 0xFF).any(axis=1)  # nine equal values
    defects = [SignalDefect()] * len(samples)
    for index in np.flatnonzero((np.count_nonzero(extremes, axis=1) > _MAX_SCREENED_EXTREMES) | has_run).tolist():
        defects[index] = _find_defect(samples[index])
    return defects


def _find_defect(samples: Array) -> SignalDefect:
    values, counts = np.unique(samples, return_counts=True)
    if len(values) == 1:
        return SignalDefect(f"The signal is flat: every sample is {values[0]:g}.")
    if len(values) == 2:
        return SignalDefect(f"The signal takes only two values, {values[0]:g} and {values[1]:g}.")
    # Clipping accumulates samples on the extreme value. A pure tone or coarse quantization repeats the next as often.
    clipped_count = sum(
        int(counts[end]) for end, inner in ((0, 1), (-1, -2)) if counts[end] >= _CLIPPING_COUNT_RATIO * counts[inner]
    )
    if clipped_count >= max(_MIN_CLIPPED_COUNT, MIN_CLIPPED_FRACTION * len(samples)):
        fraction = clipped_count / len(samples)
        return SignalDefect(f"The signal is clipped: {fraction:.0%} of its samples are at the end of its range.", True)
    longest_run = np.diff(np.flatnonzero(np.r_[True, samples[1:] != samples[:-1], True])).max() / len(samples)
    if longest_run >= _MIN_DROPOUT_FRACTION and len(values) > _MAX_COARSE_VALUE_COUNT:
        return SignalDefect(f"The signal drops out: it is flat for {longest_run:.0%} of the capture.")
    return SignalDefect()
