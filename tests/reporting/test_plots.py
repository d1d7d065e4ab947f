from xml.etree import ElementTree

import numpy as np

from rotorwatch.reporting.plots import BLUE, Line, render_line_plot


def parse_subpaths(svg):
    [path] = [element.get("d") for element in ElementTree.fromstring(svg) if element.get("stroke") == BLUE]
    return [np.array([point.split(",") for point in subpath.split()], float) for subpath in path.split("M")[1:]]


def test_long_line_is_decimated_with_its_peak_preserved():
    y = np.zeros(10**6)
    y[123457] = 1
    [points] = parse_subpaths(render_line_plot([Line(np.arange(len(y)), y)], "x", "y"))
    assert len(points) < 2000
    assert np.ptp(points[:, 1]) > 100


def test_nan_splits_a_line_into_subpaths():
    assert len(parse_subpaths(render_line_plot([Line(np.arange(5), np.array([1, 1, np.nan, 1, 1]))], "x", "y"))) == 2


def test_labels_are_escaped_and_out_of_range_marks_are_omitted():
    svg = render_line_plot([Line(np.arange(3), np.ones(3), "<b>")], '"<x>', "<y>", {"<m>": 1, "outside": 9})
    texts = set(ElementTree.fromstring(svg).itertext())
    assert {'"<x>', "<y>", "<m>", "━ <b>"} <= texts
    assert "outside" not in texts
