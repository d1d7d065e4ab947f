import re

import pytest

from tests.monitor import Monitor, add_tone


@pytest.mark.parametrize("hz", [22, 47, 130, 900])
def test_explanation_gives_the_frequency_of_a_new_tone(hz):
    monitor = Monitor(learn=5, rpm=None)
    monitor.send_captures(6, seconds=1, unit=None)
    evidence = monitor.send_captures(1, seconds=1, unit=None, transform=add_tone(1500 / hz, hz)).evidence
    assert float(re.search(r"around ([\d.]+) Hz", evidence)[1]) == pytest.approx(hz, rel=0.06)


def test_explanation_gives_the_frequency_of_the_order_that_it_names():
    monitor = Monitor(learn=5)
    monitor.send_captures(6)
    evidence = monitor.send_captures(1, fault="misalignment", size=0.7).evidence
    assert float(re.search(r"2× shaft speed \(([\d.]+) Hz", evidence)[1]) == pytest.approx(2 * 1480 / 60, rel=0.02)
