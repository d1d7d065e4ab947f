import numpy as np

from rotorwatch.alarms import trends
from rotorwatch.records import Origin, Verdict

START = 1.7e9


def test_long_trend_keeps_its_first_point_its_latest_points_and_its_peak():
    trend = trends.Trend()
    for index in range(5000):
        origin = Origin("pump", "de", START + index, START + 5000, 0)
        trends.append_trend_point(trend, Verdict(origin, "healthy", "ok", distance=9 if index == 777 else 0))
    assert len(trend.times) == trends.MAX_POINT_COUNT
    assert (trend.times[0], *trend.times[-2:]) == (START, START + 4998, START + 4999)
    assert np.diff(trend.times).max() < 400
    assert trend.levels[:, 0].max() == 9


def test_point_with_an_implausible_capture_time_has_its_arrival_time():
    trend = trends.Trend()
    trends.append_trend_point(trend, Verdict(Origin("pump", "de", 5.0, START, 0), "healthy", "ok"))
    assert trend.times.tolist() == [START]
