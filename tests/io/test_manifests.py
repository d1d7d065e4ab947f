from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.errors import BadInput
from rotorwatch.io import load_channel, read_manifest

CANONICAL_MANIFEST = "path,rate,unit,rpm,bearing,label,machine,time\n"
CANONICAL_MANIFEST += "runs/a.npy,25600,m/s²,1797.5,6205,healthy,Kühler,2024-02-13T10:30:00Z\n"


@pytest.fixture
def parse_manifest(tmp_path):
    def parse_manifest(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "manifest.csv")

    return parse_manifest


def test_columns_are_typed_and_the_path_is_resolved(parse_manifest, tmp_path):
    [row] = parse_manifest(CANONICAL_MANIFEST)
    assert (row.path, row.rate, row.rpm, row.time, row.line) == (tmp_path / "runs/a.npy", 25600, 1797.5, 1707820200, 2)
    assert (row.unit, row.bearing, row.machine, row.state) == ("m/s²", "6205", "Kühler", None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_MANIFEST.replace("\n", ",,\r\n") + ",,,,\r\n",
        "sep=;\n"
        + CANONICAL_MANIFEST.replace(",", ";")
        .replace("7.5", "7,5")
        .replace("2024-02-13T10:30:00Z", "13.02.2024 10:30"),
        "Recordings\n\n"
        + CANONICAL_MANIFEST.replace(",", "\t")
        .replace("/a", "\\a")
        .replace("2024-02-13T10:30:00Z", "2/13/2024 10:30 AM"),
        CANONICAL_MANIFEST.replace("path,rate", "Path , Rate (Hz)")
        .replace("healthy", " Healthy ")
        .replace("6205", "6205.0"),
        CANONICAL_MANIFEST.replace("25600", '"25,600"')
        .replace("1797.5", '"1,797.50"')
        .replace("2024-02-13T10:30:00Z", "45335.4375"),
        CANONICAL_MANIFEST.replace("time\n", "time,remark\n").replace(
            "2024-02-13T10:30:00Z", '1707820200,"loud, ""very"""'
        ),
    ],
)
def test_spreadsheet_export_equals_the_canonical_manifest(parse_manifest, text, encoding):
    assert [replace(row, line=2) for row in parse_manifest(text, encoding)] == parse_manifest(CANONICAL_MANIFEST)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("file\na.npy\n", "`path` column"),
        ("path\n", "no recordings"),
        ("path,lable\na,b\n", "Is it `label`"),
        ("path,rate,rate\na,1,2\n", "twice"),
        ("path,rate\na,1\n,1\n", "line 3: `path` is empty"),
        ("path,rate\na,fast\n", "line 2: `rate` 'fast'"),
        ("path,rate\na,-1\n", "positive"),
        ("path;rate\na;25.600\n", "thousands or decimals"),
        ("path,rpm\na,1797,5\n", "line 2 has 3 columns, expected 2"),
        ("path,rpm\na,1480-900\n", "line 2: `rpm`: .*lowest speed first"),
        ("path,rpm\na,0-900\n", "line 2: `rpm`: .*above 0"),
        ("path,unit\na,mm/s\n", "line 2.*velocity"),
        ("path,time\na,01/02/2024 10:00\n", "day or the month"),
        ("path,time\na,10:30\n", "not a date and time"),
    ],
)
def test_invalid_manifest_is_rejected_with_line_and_cause(parse_manifest, text, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        parse_manifest(text)


@pytest.mark.parametrize("text", ["path,rpm\na,900.5-1480\n", "path;rpm\na;900,5 to 1480 rpm\n"])
def test_speed_range_replaces_the_single_speed(parse_manifest, text):
    [row] = parse_manifest(text)
    assert (row.rpm, row.rpm_range) == (None, (900.5, 1480))


def test_one_unambiguous_date_sets_the_day_month_order_of_the_column(parse_manifest):
    first, second = parse_manifest("path,time\na,01/02/2024\nb,13/02/2024\n")
    assert second.time - first.time == 12 * 86400


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [("two.npz,,1000", "2 channels"), ("two.npz,b,", "rate is unknown"), ("none,,", "No such file")],
)
def test_row_with_missing_channel_rate_or_file_is_rejected(parse_manifest, tmp_path, row, expected_error):
    np.savez(tmp_path / "two.npz", a=np.zeros(99), b=np.ones(99))
    valid_row, invalid_row = parse_manifest(f"path,channel,rate\ntwo.npz,b,1000\n{row}\n")
    assert load_channel(valid_row).samples.sum() == 99
    with pytest.raises(BadInput, match=f"line 3: .*{expected_error}"):
        load_channel(invalid_row)
