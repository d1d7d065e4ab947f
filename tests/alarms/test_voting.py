import pytest

from rotorwatch.alarms.voting import VoteWindow, add_vote, count_votes
from rotorwatch.records import Origin, Verdict

# A capital letter is a critical verdict, and an underscore a stopped machine.
CONDITIONS = {".": "healthy", "_": "healthy", "u": "unknown", "i": "inner_race", "o": "outer_race", "s": "sensor_fault"}


def cast_votes(letters, window=None):
    window = window or VoteWindow()
    for time, letter in enumerate(letters):
        severity = "critical" if letter.isupper() else "warning" if letter.isalpha() else "ok"
        phase = "stopped" if letter == "_" else "watching"
        origin = Origin("pump", "de", time, time, time)
        confirmation = add_vote(window, Verdict(origin, CONDITIONS[letter.lower()], severity, f"vote {time}", phase))
    return confirmation


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("..U..", None),
        ("..UU", None),
        ("U...U...U...U", None),
        ("UUU", ("unknown", "critical")),
        ("uu.u", ("unknown", "warning")),
        ("u.u.u.u.u.u", ("unknown", "warning")),
        ("u___u___u", ("unknown", "warning")),
        ("uuuUU", ("unknown", "warning")),
        ("uuuiii", ("inner_race", "warning")),
        ("iiiuuuuuuuuuuuu", ("inner_race", "warning")),
        ("ioioioio", ("unknown", "warning")),
        ("iiiooo", ("inner_race", "warning")),
        ("iiioooooo", ("outer_race", "warning")),
        ("IIIiiii", ("inner_race", "critical")),
        ("iii......", ("inner_race", "warning")),
        ("iii............", None),
        ("iii____________", ("inner_race", "warning")),
        ("ssu", None),
        ("sss", ("sensor_fault", "warning")),
        ("IIIsss", ("sensor_fault", "warning")),
        ("sssiii", ("inner_race", "warning")),
    ],
)
def test_votes_confirm_only_a_sustained_condition(letters, expected):
    confirmation = cast_votes(letters)
    assert (confirmation and (confirmation.condition, confirmation.severity)) == expected


def test_confirmation_has_its_first_vote_time_and_the_latest_evidence_of_its_condition():
    confirmation = cast_votes("..uiiiiu")
    assert (confirmation.since, confirmation.evidence) == (2, "vote 6")


def test_vote_counts_include_the_healthy_votes():
    cast_votes("....ii.u", window := VoteWindow())
    assert count_votes(window) == {"healthy": 5, "inner_race": 2, "unknown": 1}
