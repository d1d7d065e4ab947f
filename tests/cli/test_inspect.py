import json

import numpy as np
import pytest
from click.testing import CliRunner

from rotorwatch_services.cli import main


def invoke_inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def test_json_has_one_record_per_channel_with_null_for_unknown_values(tmp_path):
    np.save(tmp_path / "a.npy", np.tile([[4, 0], [6, 4]], (50, 1)))
    records = [json.loads(line) for line in invoke_inspect(tmp_path / "a.npy", "--json").stdout.splitlines()]
    keys = ("channel", "samples", "rate", "unit", "rms")
    assert [[record[key] for key in keys] for record in records] == [
        ["1", 100, None, None, 1],
        ["2", 100, None, None, 2],
    ]


def test_gap_is_reported_with_its_index_and_duration(tmp_path):
    times = np.arange(2000) / 1000
    np.savez(tmp_path / "a.npz", t=times + 5 * (times >= 0.5), x=np.sin(99 * times))
    assert "a gap of 5 s after sample 500" in invoke_inspect(tmp_path / "a.npz").stderr
    assert json.loads(invoke_inspect(tmp_path / "a.npz", "--json").stdout)["gaps"] == [
        {"sample": 500, "seconds": pytest.approx(5)}
    ]


def test_control_characters_in_a_header_are_escaped(tmp_path):
    (tmp_path / "a.csv").write_text("\x1b]0;title\x07 [red]x,y\n" + "0.5,1.5\n1.5,0.5\n" * 9)
    assert "\\x1b]0;title\\x07 [red]x" in invoke_inspect(tmp_path / "a.csv").stdout


def test_missing_file_fails_with_its_name_and_the_cause(tmp_path):
    result = invoke_inspect(tmp_path / "missing.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "missing.csv: No such file" in result.stderr
