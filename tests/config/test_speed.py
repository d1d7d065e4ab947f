import pytest

from rotorwatch.config.speed import parse_speed
from rotorwatch.errors import BadInput


@pytest.mark.parametrize(
    "value", ["900-1480", "900 - 1480", "900\N{EN DASH}1480", "900 to 1480", "900..1480", [900, "1480"]]
)
def test_range_is_parsed_in_each_notation(value):
    assert parse_speed(value) == (900, 1480)


@pytest.mark.parametrize("value", ["1480", 1480.0, "14800e-1", "1480-1480"])
def test_single_speed_is_not_a_range(value):
    assert parse_speed(value) == 1480


@pytest.mark.parametrize("value", ["", "900-", "-900", "0", "0-900", "nan", "900-inf", "1-2-3", "1480-900", []])
def test_invalid_speed_is_rejected(value):
    with pytest.raises(BadInput, match="speed"):
        parse_speed(value)
