"""A sensor's levels over its whole life in a bounded number of points, which thin out with age."""

import numpy as np
from msgspec import Struct, field

from rotorwatch.arrays import Array, Floats
from rotorwatch.records import Verdict

MAX_POINT_COUNT = 128
MIN_INTERVAL_SECONDS = 10.0


class Trend(Struct, array_like=True):
    times: Array = field(default_factory=lambda: np.empty(0))  # capture times, in order of arrival
    indices: Array = field(default_factory=lambda: np.empty(0, np.int32))  # of each point among all that were added
    levels: Floats = field(default_factory=lambda: np.empty((0, 3), np.float32))  # distance, rms, velocity or NaN


def append_trend_point(trend: Trend, verdict: Verdict) -> None:
    point_count = len(trend.times)
    new_index = trend.indices[-1] + 1 if point_count else 0
    columns = (trend.times, trend.indices, trend.levels)
    if point_count < MAX_POINT_COUNT:
        trend.times, trend.indices, trend.levels = (
            np.concatenate((column, np.empty((1, *column.shape[1:]), column.dtype))) for column in columns
        )
    else:
        # Drop the point that leaves the smallest gap for its age. Its successor keeps the maximum of both.
        indices = trend.indices
        dropped = 1 + int(np.argmin((indices[2:] - indices[:-2]) / (new_index + MAX_POINT_COUNT - indices[1:-1])))
        trend.levels[dropped + 1] = np.fmax(trend.levels[dropped], trend.levels[dropped + 1])
        for column in columns:
            column[dropped:-1] = column[dropped + 1 :]
    trend.times[-1], trend.indices[-1] = verdict.origin.plausible_time, new_index
    trend.levels[-1] = verdict.distance, verdict.rms, np.nan if verdict.velocity is None else verdict.velocity
