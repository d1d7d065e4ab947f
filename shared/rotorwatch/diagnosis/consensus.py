"""The election of one condition from the votes of several captures or segments."""

from collections import Counter
from collections.abc import Iterable

from rotorwatch.records import OVERALL_LEVEL, UNKNOWN

_CLASS_MAJORITY = 2  # times the votes for all other classes
_MIN_CLASS_SHARE = 1 / 3  # of all votes


def elect_condition(
    votes: Iterable[str], min_class_votes: int = 1, min_level_votes: int = 1, incumbent: str = UNKNOWN
) -> str:
    """Return the fault class that has a clear majority of `votes`, the conditions of abnormal verdicts.

    With no such class, a previously elected `incumbent` stays. Otherwise the result is `overall_level` or `unknown`.
    """
    counts = Counter(votes)
    vote_count, unknown_count, level_count = counts.total(), counts.pop(UNKNOWN, 0), counts.pop(OVERALL_LEVEL, 0)
    for condition, count in counts.most_common(1):
        if count >= max(min_class_votes, _CLASS_MAJORITY * (counts.total() - count), _MIN_CLASS_SHARE * vote_count):
            return condition
    if incumbent != UNKNOWN:
        return incumbent
    return OVERALL_LEVEL if level_count >= max(min_level_votes, unknown_count) else UNKNOWN
