from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.errors import BadInput
from rotorwatch.io import read_channels

SAMPLE_COUNT = 600
SAMPLES = np.random.default_rng(0).normal(size=SAMPLE_COUNT).round(5)
START_TIME = datetime(2024, 2, 1, 23, 59, 59, 800000)  # the recording crosses midnight


def format_rows(template, rate=2000):
    """Format one line per sample. Fields: index i, time t, ms, at, milli and epoch, samples x and y, counts n."""
    return "".join(
        template.format(
            i=i, t=i / rate, ms=1000 * i / rate, x=x, y=-x, n=round(x * 1e5),
            at=(at := START_TIME + timedelta(seconds=i / rate)), milli=at.microsecond // 1000,
            epoch=1700000000 + (at - START_TIME.replace(microsecond=0)).seconds,
        )
        + "\n"
        for i, x in enumerate(SAMPLES)
    )  # fmt: skip


def use_decimal_commas(text):
    return text.replace(".", ",")


@pytest.fixture
def parse_text(tmp_path):
    def parse_text(text, encoding="utf-8", **options):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return read_channels(tmp_path / "file", **options)

    return parse_text


LABVIEW_HEADER = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2024/02/01\nTime\t10:00:00.123\n"
    "***End_of_Header***\t\n"
    "\t\nChannels\t1\t\nSamples\t600\t\nY_Unit_Label\tg\t\nX_Dimension\tTime\t\nX0\t0.0E+0\t\nDelta_X\t0.000500\t\n"
    "***End_of_Header***\t\t\nX_Value\tZ\tComment\n"
)
VALID_FILES = {
    "unit in the heading": ("Time [s],Z [g]\n" + format_rows("{t},{x}"), "Z", 2000, "g"),
    "unit as a suffix": ("time_ms,acc_z_mg\n" + format_rows("{ms},{x}"), "acc_z_mg", 2000, "mg"),
    "unit after a slash": ("t / s;a / m/s²\n" + format_rows("{t};{x}"), "a / m/s²", 2000, "m/s²"),
    "unit after a comma": ("Acceleration, g\n" + format_rows("{x}"), "Acceleration", None, "g"),
    "sensor position in parentheses": ("time,Motor (DE)\n" + format_rows("{t},{x}"), "Motor (DE)", 2000, None),
    "units row": ("Time,Z\nms,m/s^2\n" + format_rows("{ms},{x}"), "Z", 2000, "m/s²"),
    "units row in brackets": ("Time,Z\n\n(us),(mV)\n" + format_rows("{i}00,{x}"), "Z", 10000, "mV"),
    "units row below a time-of-day heading": (
        "Time,Z\nhh:mm:ss,g\n" + format_rows("{at:%H:%M:%S.%f},{x}"),
        "Z",
        2000,
        "g",
    ),
    "column named g": ("time,g\n" + format_rows("{t},{x}"), "g", 2000, None),
    "column of units": ("time,value,unit\n" + format_rows("{t},{x},mg"), "value", 2000, "mg"),
    "unit after each value": (format_rows("{x} g"), "column 1", None, "g"),
    "decimal commas": ("Zeit [s];Z [g];\n" + use_decimal_commas(format_rows("{t};{x};")), "Z", 2000, "g"),
    "quoted decimal commas": ("t,Z\n" + use_decimal_commas(format_rows('"{t}","{x}"')), "Z", 2000, None),
    "decimal commas in one column": ("Z [g]\n" + use_decimal_commas(format_rows("{x}")), "Z", None, "g"),
    "decimal commas with no header": (use_decimal_commas(format_rows("{x}")), "column 1", None, None),
    "decimal commas between spaces": (use_decimal_commas(format_rows("{t:.4f} {x}")), "column 2", 2000, None),
    "decimal marks that differ": (
        "t;Z\n" + format_rows("{t};{x}").replace(".", ",").replace("\n0,", "\n0.").replace(",", ".", 1),
        "Z",
        2000,
        None,
    ),
    "sep line": ("sep=;\nt;Z\n" + format_rows("{t};{x}"), "Z", 2000, None),
    "aligned columns": ("   Time [s]    Acc Z [g]\n" + format_rows("{t:12.5f} {x:12.5f}  "), "Acc Z", 2000, "g"),
    "header in a comment": ("# rig 4\n# time z\n" + format_rows("{t:.18e} {x:.18e}"), "z", 2000, None),
    "blank lines": ("\n\nt,Z\n\n" + format_rows("{t},{x}\n") + ",\n,\n\n", "Z", 2000, None),
    "footer": ("t,Z\n" + format_rows("{t},{x}") + "\nMax,3.1\nEnd of file\n", "Z", 2000, None),
    "totals row below timestamps": ("t,Z\n" + format_rows("{at},{x}") + "Total,31.4\n", "Z", 2000, None),
    "padding of a memory card": ("t,Z\n" + format_rows("{t},{x}") + "\0" * 300, "Z", 2000, None),
    "pandas index": (",Z\n" + format_rows("{i},{x}"), "Z", None, None),
    "pandas index and no names": (",0\n" + format_rows("{i},{x}"), "column 2", None, None),
    "pandas with no names": ("0\n" + format_rows("{x}"), "column 1", None, None),
    "pandas with no names below a comment": ("# fs=2000\n0,1\n" + format_rows("{t},{x}"), "column 2", 2000, None),
    "pandas with some of its columns": ("0,3\n" + format_rows("{t},{x}"), "column 2", 2000, None),
    "pandas with a row for a waveform": (
        "".join(f",{n}" for n in range(SAMPLE_COUNT)) + "\n0" + format_rows(",{x}").replace("\n", ""),
        "0",
        None,
        None,
    ),
    "time as pandas' index": ("index,Z\n" + format_rows("{t},{x}"), "Z", 2000, None),
    "header with another delimiter": ("# time_ms acc_g\n" + format_rows("{ms},{x}"), "acc_g", 2000, "g"),
    "unit as the time heading": ("ms,x\n" + format_rows("{ms},{x}"), "x", 2000, None),
    "unit inside the heading": ("t,Ch1 [mm/s] DE\n" + format_rows("{t},{x}"), "Ch1 [mm/s] DE", 2000, "mm/s"),
    "separate milliseconds column": ("time,ms,Z\n" + format_rows("{at:%H:%M:%S},{milli},{x}"), "Z", 2000, None),
    "microseconds first": ("us,time,Z\n" + format_rows("{at.microsecond},{at:%Y-%m-%d %H:%M:%S},{x}"), "Z", 2000, None),
    "separate nanoseconds column": ("secs,nsecs,Z\n" + format_rows("{epoch},{at.microsecond}000,{x}"), "Z", 2000, None),
    "separate microseconds column with no header": (
        format_rows("{epoch},{at.microsecond},{x}"),
        "column 3",
        2000,
        None,
    ),
    "time fields in columns": (
        "day,hour,minute,second,millisecond,Z\n" + format_rows("{at:%d,%H,%M,%S},{milli},{x}"),
        "Z",
        2000,
        None,
    ),
    "time fields in columns with no header": (format_rows("{at:%H,%M,%S},{milli},{x}", 1000), "column 5", 1000, None),
    "time fields in three columns": ("h,m,s,Z\n" + format_rows("{at:%H,%M,%S.%f},{x}"), "Z", 2000, None),
    "units of the axes": (
        "X-Axis Unit: ms\nY-Axis Unit: mg\n" + format_rows("{ms},{x}", 200000),
        "column 2",
        200000,
        "mg",
    ),
    "time in an unknown unit": ("Time [d],Z\n" + format_rows("{t},{x}"), "Z", None, None),
    "rate with thousands after a colon": ("Sample rate: 102,400 Hz\nZ,n\n" + format_rows("{x},{i}"), "Z", 102400, None),
    "rate that may have thousands": ("Abtastrate;25.600 Hz\nZ\n" + format_rows("{x}"), "Z", None, None),
    "unrelated rates": ("Max sample rate: 8 kHz\nGyro sample rate: 200 Hz\nZ\n" + format_rows("{x}"), "Z", None, None),
    "oscilloscope's settings": (
        format_rows(",,,{t},{x},").replace(",,,", "Vertical Units,V,,", 1).replace(",,,", "Horizontal Units,s,,", 1),
        "column 5",
        2000,
        "V",
    ),
    "sums beside the values": (
        "t,Z,,Mean,0.1\n" + format_rows("{t},{x}").replace("\n", ",,Max,3.1\n", 1),
        "Z",
        2000,
        None,
    ),
    "index and time": ("No.,Time (s),Z\n" + format_rows("{i},{t},{x}"), "Z", 2000, None),
    "R row names": ('"t" "Z"\n' + format_rows('"{i}" {t} {x}'), "Z", 2000, None),
    "time last": ("Z,t\n" + format_rows("{x},{t}"), "Z", 2000, None),
    "text beside the values": ("sensor,t,Z,remark\n" + format_rows('pump 3,{t},{x},"ok, fine"'), "Z", 2000, None),
    "ISO timestamps": ("stamp,Z\n" + format_rows("{at:%Y-%m-%dT%H:%M:%S.%f}+01:00,{x}"), "Z", 2000, None),
    "local timestamps": (
        "when;Z\n" + use_decimal_commas(format_rows("{at:%d/%m/%Y %H:%M:%S.%f};{x}")),
        "Z",
        2000,
        None,
    ),
    "twelve-hour timestamps": ("when,Z\n" + format_rows("{at:%m/%d/%Y %I:%M:%S.%f %p},{x}"), "Z", 2000, None),
    "minutes and seconds": ("when,Z\n" + format_rows("{at:%M:%S.%f},{x}"), "Z", 2000, None),
    "separate date and time columns": ("date time Z\n" + format_rows("{at:%Y-%m-%d %H:%M:%S.%f} {x}"), "Z", 2000, None),
    "Unix time in seconds": ("ts,Z\n" + format_rows("170000000{t:.6f},{x}"), "Z", 2000, None),
    "Unix time in milliseconds": ("timestamp,Z\n" + format_rows("1700000000{i:03},{x}"), "Z", 1000, None),
    "uptime in microseconds": ("timestamp,Z\n" + format_rows("1234{i:03}250,{x}"), "Z", None, None),
    "unitless integer times": ("time,Z\n" + format_rows("{i},{x}"), "Z", None, None),
    "unitless milliseconds": ("time,Z\n" + format_rows("{ms},{x}"), "Z", None, None),
    "rate above the header": (
        "Device,VB-7\nSample rate (Hz),25600\nUnit,g\n\nZ\n" + format_rows("{x}"),
        "Z",
        25600,
        "g",
    ),
    "rate with no header": ("Sampling frequency: 25.6 kHz\n" + format_rows("{x}"), "column 1", 25600, None),
    "rate with thousands": ('Sample rate,"25,600",Hz\nZ\n' + format_rows("{x}"), "Z", 25600, None),
    "rate with decimal comma": ("Abtastrate;25,6 kHz\nZ\n" + use_decimal_commas(format_rows("{x}")), "Z", 25600, None),
    "rate in a comment": ("# fs=12000 unit=mg\n" + format_rows("{x}"), "column 1", 12000, "mg"),
    "rate under its name": ("Serial,Sample Rate\n1234,8000\ni,Z\n" + format_rows("{i},{x}"), "Z", 8000, None),
    "rate in a column": ("Z,sample_rate\n" + format_rows("{x},3200"), "Z", 3200, None),
    "rate with no unit": ("Sample rate: 25.6\nZ\n" + format_rows("{x}"), "Z", None, None),
    "conflicting rates": ("Sample rate: 8000 Hz\nt,Z\n" + format_rows("{t},{x}"), "Z", None, None),
    "unrelated frequencies": ("Filter frequency: 1000 Hz\nBaud rate: 9600\nZ\n" + format_rows("{x}"), "Z", None, None),
    "direction in brackets": ("t,Motor (H)\n" + format_rows("{t},{x}"), "Motor (H)", 2000, None),
    "settings and no header": (
        "Sensor,PCB 352\nRange,50 g\nSamples,600\n" + format_rows("{t},{x}"),
        "column 2",
        2000,
        None,
    ),
    "labelled header": (";Headers, time,Ax\n" + format_rows("{t},{x}"), "Ax", 2000, None),
    "labelled rows": ("Channel;DE\nUnit;g\nSample rate;5000\n" + format_rows(";{x}"), "DE", 5000, "g"),
    "step beside the names": (
        "X,CH1,Start,Increment,\nSequence,Volt,-0.5,2e-4,\n" + format_rows("{i},{x},"),
        "CH1",
        5000,
        "V",
    ),
    "settings beside the values": (
        format_rows(",,,{t},{x}").replace(",,,", "Length,600,,", 1).replace(",,,", "Source,CH1,,", 1),
        "column 5",
        2000,
        None,
    ),
    "LabVIEW": (LABVIEW_HEADER + format_rows("\t{x}"), "Z", 2000, "g"),
    "one long line": (format_rows("{x}").replace("\n", ","), "line 1", None, None),
}


@pytest.mark.parametrize("case", VALID_FILES)
def test_valid_file_gives_expected_name_rate_unit_and_samples(parse_text, case):
    text, *expected = VALID_FILES[case]
    [channel] = parse_text(text)
    assert [channel.name, channel.rate, channel.unit] == expected
    np.testing.assert_allclose(channel.samples, SAMPLES, atol=1e-6)


INVALID_FILES = {
    "": "empty",
    "t,Z\n": "no table of numbers",
    '{"samples": [1, 2, 3]}': "format is not known",
    "\x1f\x08\x00\x00binary": "format is not known",
    "t,Z\n" + format_rows("{t},{x}").replace("0.1,", "0.1,oops", 1): "line 202: 'oops.*column 2 is not a number",
    "t,Z\n0,about 0.125\n" + format_rows("1{t},{x}"): "line 2: 'about",
    "t,Z\n" + format_rows("{t},{x}").replace("\n0.1,", ",0.1,", 1): "file: line 201: the row has 4 columns, expected 2",
    "t,Z\n" + use_decimal_commas(format_rows("{t:.4f},{x}")): "both decimal marks and delimiters",
    "12,345\n7,112\n31,9\n" * 9: "two columns or one decimal number",
    "a;b\n" + "1.234;987\n512;2.048\n" * 9: "thousands or decimals",
    "Frequency [Hz],Z [g]\n" + format_rows("{i},{x}"): "spectrum",
    "t,axis,value\n" + format_rows("{t},x,{x}\n{t},y,{y}"): "interleave 2 channels",
    "t,ch,value\n" + format_rows("{t},1,{x}\n{t},2,{y}"): "interleave 2 channels",
    "t,SensorID,Z\n" + format_rows("{t},17,{x}") + format_rows("{t},18,{x}"): "contains both '17' and '18'",
    "t,Y,Z\nabout 0,0.5,0.25\n" + format_rows("1{t},{x},{y}"): "line 2: 'about 0'",
    "sensor,Z\n" + format_rows("de,{x}") + format_rows("fe,{x}"): "contains both 'de' and 'fe'",
    "X Unit: Hz\n" + format_rows("{t},{x}"): "x axis is a frequency",
    ("Rate: 8 kHz\nZ\n" + format_rows("{x}") + "Rate: 4 kHz\nZ\n" + format_rows("{x}")): "line 603",
    "time,Z\n" + format_rows("-{t},{x}"): "descending order",
}


@pytest.mark.parametrize("text", INVALID_FILES, ids=INVALID_FILES.values())
def test_invalid_or_ambiguous_file_is_rejected_with_the_cause(parse_text, text):
    with pytest.raises(BadInput, match=INVALID_FILES[text]):
        parse_text(text)


def test_comma_separated_integers_are_read_as_columns(parse_text):
    first, second = parse_text("x,y\n" + "".join(f"{round(x * 1e5)},{round(2048 + 99 * x)}\n" for x in SAMPLES))
    assert first.name == "x" and second.name == "y"
    np.testing.assert_array_equal(first.samples, (SAMPLES * 1e5).round())


@pytest.mark.parametrize(
    ("text", "expected_sample"),
    [
        ("0\n" + format_rows("{n}"), round(SAMPLES[0] * 1e5)),
        ("1;2;3\n" + format_rows("{n};{n};{n}"), round(SAMPLES[0] * 1e5)),
        ("0\n" + "1\n0\n-2\n" * 99, 0),
        ("0\n" + "0.5\n1\n-0.25\n" * 99, 0),
        ("0;1\n1;7\n2;3\n3;-4\n4;1\n5;0\n", 1),
    ],
    ids=["header", "header from one", "counts near zero", "integers without decimals", "row counter"],
)
def test_leading_zero_is_a_sample_only_if_it_resembles_later_rows(parse_text, text, expected_sample):
    assert parse_text(text)[0].samples[0] == expected_sample


def test_gap_is_detected_with_a_separate_milliseconds_column(parse_text):
    lines = format_rows("{at:%H:%M:%S},{milli},{x}", 1000).splitlines(keepends=True)
    [channel] = parse_text("time,ms,Z\n" + "".join(lines[:300] + lines[350:]))
    assert (channel.rate, channel.gaps) == (1000, ((300, pytest.approx(0.05)),))


def test_constant_channel_next_to_integer_seconds_is_not_merged_as_subseconds(parse_text):
    assert [channel.name for channel in parse_text("time,Y,Z\n" + format_rows("{at:%H:%M:%S},0,{x}", 100))] == [
        "Y",
        "Z",
    ]


def test_preamble_units_apply_in_order_only_if_their_count_matches(parse_text):
    units = "Channel 1 unit: g\nChannel 2 unit: mm/s\n"
    assert [channel.unit for channel in parse_text(units + format_rows("{t},{x},{y}"))] == ["g", "mm/s"]
    with pytest.raises(BadInput, match="'g or mm/s' is not known"):
        parse_text(units + format_rows("{t},{x},{y},{x}"))[1].require_acceleration()


def test_contiguous_labview_segments_form_one_waveform(parse_text):
    lines = format_rows("{t:.6f}\t{x}").splitlines(keepends=True)
    second_header = LABVIEW_HEADER[LABVIEW_HEADER.index("\t\nChannels") :].replace("0.0E+0", "1.5E-1")
    [channel] = parse_text(LABVIEW_HEADER + "".join(lines[:300]) + second_header + "".join(lines[300:]))
    np.testing.assert_allclose(channel.samples, SAMPLES, atol=1e-6)


def test_rounded_step_is_overridden_by_time_column_or_rate_option(parse_text):
    header = LABVIEW_HEADER.replace("0.000500", "0.000020")
    assert parse_text(header + format_rows("{t:.6f}\t{x}", 51200))[0].rate == 51200
    assert "2.5% off" in parse_text(header + format_rows("\t{x}"))[0].collect_warnings()[0]
    [channel] = parse_text(header + format_rows("\t{x}"), rate=51200)
    assert (channel.rate, channel.collect_warnings()) == (51200, [])


def test_counter_reset_is_a_gap_but_wraparound_is_not(parse_text):
    assert [gap.sample for gap in parse_text(",Z\n" + format_rows("{i},{x}") * 2)[0].gaps] == [SAMPLE_COUNT]
    assert parse_text("seq,Z\n" + "".join(f"{n % 256},{x}\n" for n, x in enumerate(SAMPLES)))[0].gaps == ()


def test_first_row_with_no_sample_is_not_the_header(parse_text):
    [channel] = parse_text("time,sensor,Z [g]\n23:59:59.7995,de,NaN\n" + format_rows("{at:%H:%M:%S.%f},de,{x}"))
    assert (channel.name, channel.unit, len(channel.samples)) == ("Z", "g", SAMPLE_COUNT)


def test_comment_cell_after_the_head_rows_is_ignored(parse_text):
    [channel] = parse_text("Z,Comment\n" + format_rows("{x},") * 5 + "0.5,transient\n" + format_rows("{x},"))
    assert len(channel.samples) == 6 * SAMPLE_COUNT + 1


@pytest.mark.parametrize("packet_size", [200, 1000])
def test_packet_and_sample_counters_give_no_sample_rate(parse_text, packet_size):
    text = "".join(
        f"{index // packet_size},{index % packet_size},{SAMPLES[index % SAMPLE_COUNT]}\n" for index in range(3000)
    )
    assert parse_text("packet,n,Z\n" + text)[-1].rate is None


def test_grouped_thousands_are_read_where_another_column_shows_the_decimal_mark(parse_text):
    [channel] = parse_text("t;Z\n" + use_decimal_commas(format_rows("{t};{n:_}")).replace("_", "."))
    np.testing.assert_array_equal(channel.samples, (SAMPLES * 1e5).round())


def test_shaft_speed_in_preamble_is_read(parse_text):
    [channel] = parse_text("Speed,1480 rpm\nSampling rate [kHz],5\nZ\n" + format_rows("{x}"))
    assert (channel.rpm, channel.rate) == (1480, 5000)


def test_each_time_column_applies_to_the_columns_after_it(parse_text):
    channels = parse_text("time 1,a,time 2 [ms],b\n" + format_rows("{t},{x},{i},{y}"))
    assert [(channel.name, channel.rate) for channel in channels] == [("a", 2000), ("b", 1000)]


def test_shorter_column_has_no_gap(parse_text):
    longer, shorter = parse_text("a,b\n" + format_rows("{x},{y}") + format_rows("{x},"))
    assert (len(longer.samples), len(shorter.samples)) == (2 * SAMPLE_COUNT, SAMPLE_COUNT)


@pytest.mark.parametrize("null_cell", ["", "NaN", "#N/A", "inf", "-"])
def test_missing_sample_is_reported_and_not_spliced(parse_text, null_cell):
    [channel] = parse_text("t,Z\n" + format_rows("{t},{x}").replace(f"0.1,{SAMPLES[200]}", f"0.1,{null_cell}"))
    assert [(start, len(segment)) for start, segment in channel.iter_segments()] == [(0, 200), (201, 399)]
    assert "1 of its samples" in channel.collect_warnings()[0]
    with pytest.raises(BadInput, match="gaps"):
        channel.samples  # noqa: B018


def test_logger_restart_creates_a_gap(parse_text):
    for text in ("t,Z\n" + format_rows("{t},{x}"), "Z\n" + format_rows("{x}")):
        [channel] = parse_text(text * 2)
        assert [len(segment) for _, segment in channel.iter_segments()] == [SAMPLE_COUNT, SAMPLE_COUNT]


def test_skip_in_a_counter_is_a_gap(parse_text):
    lines = format_rows("{i},{x}").splitlines(keepends=True)
    [channel] = parse_text("sample,Z\n" + "".join(lines[:100] + lines[150:]))
    assert [gap.sample for gap in channel.gaps] == [100]


@pytest.mark.parametrize("tail", ["0.3,1.23", "0.3,", "0.", "0.3,1.2e-"])
def test_truncated_last_line_is_skipped_with_a_note(parse_text, tail):
    [channel] = parse_text("t,Z\n" + format_rows("{t},{x:.5e}") + tail)
    assert len(channel.samples) == SAMPLE_COUNT
    assert "truncated" in channel.notes[0]


def test_invalid_cell_in_a_later_block_is_reported_with_its_line_number(parse_text):
    with pytest.raises(BadInput, match="line 180002: 'x'"):
        parse_text("a,b\n" + format_rows("{x},{y}") * 300 + "1.5,x\n" + format_rows("{x},{y}") * 200)


@pytest.mark.parametrize("line", ["Unit: mm/s", "Vertical Units,CH1:mm/s", "Measurement type,Velocity"])
def test_velocity_metadata_sets_the_quantity(parse_text, line):
    assert parse_text(f"{line}\nt,Z\n" + format_rows("{t},{x}"))[0].quantity == "velocity"


@pytest.mark.parametrize(
    "heading", ["Z [mm/s]", "vel_mm_s", "Velocity", "Z (in/s)", "Mic [Pa]", "Sound pressure", "Z [mm/s pk]", "z_mmps"]
)
def test_velocity_or_sound_channel_is_rejected_despite_unit_option(parse_text, heading):
    [channel] = parse_text(f"t,{heading}\n" + format_rows("{t},{x}"), unit="g")
    with pytest.raises(BadInput, match="not acceleration"):
        channel.require_acceleration()


@given(
    delimiter=st.sampled_from([",", ";", "\t", " ", "   ", ", ", "|"]),
    decimal=st.sampled_from(".,"),
    number_format=st.sampled_from(["{:.6f}", "{:+.6e}", "{:.7g}", '"{:.6f}"']),
    header=st.booleans(),
    title=st.sampled_from(["", "Pump 3\n", "Site: Köln\nOperator;M\n\n", "# exported 2024-02-01 10:00:00\n"]),
    trailing_delimiter=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    rate=st.sampled_from([None, 1000, 3200, 12000, 25600]),
    channel_count=st.integers(1, 4),
    seed=st.integers(0, 99),
)
def test_every_dialect_gives_the_same_channels(
    tmp_path_factory,
    delimiter,
    decimal,
    number_format,
    header,
    title,
    trailing_delimiter,
    newline,
    encoding,
    rate,
    channel_count,
    seed,
):
    if "," in delimiter and '"' not in number_format:
        decimal = "."
    values = np.random.default_rng(seed).normal(size=(400, channel_count))
    table = np.column_stack([np.arange(400) / rate, values]) if rate else values
    lines = [[number_format.format(value).replace(".", decimal) for value in row] for row in table]
    if header:
        lines.insert(0, ["t[s]"] * bool(rate) + [f"a{n}[m/s²]" for n in range(channel_count)])
    text = title + "".join(delimiter.join(line) + delimiter * trailing_delimiter + "\n" for line in lines)
    path = tmp_path_factory.getbasetemp() / "dialect"
    path.write_bytes(text.replace("\n", newline).encode(encoding))

    channels = read_channels(path)

    np.testing.assert_allclose(np.transpose([channel.samples for channel in channels]), values, atol=2e-6)
    assert {(channel.rate, channel.unit) for channel in channels} == {(rate, "m/s²" if header else None)}


@given(
    st.lists(st.sampled_from([*'0123456789.,;\t \n\n"-e:#[]', "time", "g", "1.5,2\n", "nan", "12:00:01"]), max_size=80)
)
def test_arbitrary_text_is_read_or_rejected_without_an_internal_error(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_text("".join(tokens))
    try:
        assert all(len(channel.source) for channel in read_channels(path))
    except BadInput as error:
        assert "corrupt" not in str(error)


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", " "])
@pytest.mark.parametrize("cells", [["{x}"], ["{x}", "{y}"], ["{n}", "{n}", "{n}"]])
def test_serial_monitor_prefix_is_the_time_column_and_all_axes_are_read(parse_text, delimiter, cells):
    names = "xyz"[: len(cells)]
    header = "23:59:59.700 -> " + delimiter.join(names) + "\n"
    channels = parse_text(header + format_rows("{at:%H:%M:%S}.{milli:03} -> " + delimiter.join(cells)))
    assert [(channel.name, channel.rate) for channel in channels] == [(name, 2000) for name in names]
    assert channels[0].samples == pytest.approx(SAMPLES if cells[0] == "{x}" else SAMPLES * 1e5)
