from collections import Counter

import pytest

from rotorwatch.diagnosis.consensus import elect_condition


@pytest.mark.parametrize(
    ("counts", "options", "expected_condition"),
    [
        ({"gear": 2, "cage": 1}, {}, "gear"),
        ({"gear": 3, "cage": 2}, {}, "unknown"),
        ({"gear": 1, "unknown": 2}, {}, "gear"),
        ({"gear": 1, "unknown": 3}, {}, "unknown"),
        ({"gear": 2}, {"min_class_votes": 3}, "unknown"),
        ({"gear": 3, "cage": 2}, {"incumbent": "cage"}, "cage"),
        ({"gear": 4, "cage": 2}, {"incumbent": "cage"}, "gear"),
        ({"overall_level": 1, "unknown": 1}, {}, "overall_level"),
        ({"overall_level": 1}, {"min_level_votes": 2}, "unknown"),
        ({}, {}, "unknown"),
    ],
)
def test_class_is_elected_only_by_a_clear_majority(counts, options, expected_condition):
    assert elect_condition(Counter(counts).elements(), **options) == expected_condition
