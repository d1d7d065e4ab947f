import gzip
import io
from datetime import datetime, timedelta
from itertools import batched

import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import soundfile

from rotorwatch.errors import BadInput
from rotorwatch.io import limits, read_channels, split_into_captures
from rotorwatch.io.formats import arrays

SAMPLES = np.random.default_rng(0).uniform(-0.9, 0.9, 4000)
TIMES = np.arange(len(SAMPLES)) / 1000


def make_wav_writer(subtype, container="WAV"):
    return lambda file: soundfile.write(file, SAMPLES, 1000, subtype, format=container)


def make_mat_writer(content, **options):
    return lambda file: scipy.io.savemat(file, content, **options)


def write_mat73(file):
    with h5py.File(file, "w", userblock_size=512) as content:
        content["run/x"] = SAMPLES[None]
        content["run/sr"] = [[1000.0]]
        content["run/unit"] = np.array([[ord(letter)] for letter in "mg"], np.uint16)
        content["run/unit"].attrs["MATLAB_class"] = np.bytes_("char")
    file.seek(0)
    file.write(b"MATLAB 7.0 MAT-file".ljust(124) + b"\x00\x02IM")  # early v7.3 files have this header text


def write_mat73_cell(file):
    with h5py.File(file, "w") as content:
        content["#refs#/a"] = SAMPLES[None]
        content.create_dataset("runs", data=[[content["#refs#/a"].ref]], dtype=h5py.ref_dtype)
        content["runs"].attrs["MATLAB_class"] = np.bytes_("cell")


def make_hdf5_writer(values, **attributes):
    def write_file(file):
        with h5py.File(file, "w") as content:
            content.create_dataset("run", data=values).attrs.update(attributes)

    return write_file


def make_indexed_parquet_writer(index):
    return pd.DataFrame({"x": SAMPLES}, index=index).to_parquet


def make_tdms_writer(**properties):
    def write_file(file):
        with nptdms.TdmsWriter(file) as writer:
            for segment in np.split(SAMPLES, 4):
                writer.write_segment([nptdms.ChannelObject("rig", "x", segment, properties)])

    return write_file


def make_uff_writer(unit="g", quantity=12, axis="s", step=1e-3, double=False):
    ordinate_type, number_format, values_per_line = (4, "20.12e", 3) if double else (2, "13.5e", 6)

    def write_file(file):
        fields = [f"{sample:{number_format}}" for sample in SAMPLES]
        axes = [(17, axis), (quantity, unit), (0, "NONE"), (0, "NONE")]
        lines = [
            "    -1", "    58", "x", *["NONE"] * 4,
            f"{1:5}{0:10}{0:5}{0:10} {'NONE':10}{1:10}{1:4} {'NONE':10}{0:10}{0:4}",
            f"{ordinate_type:10}{len(SAMPLES):10}{1:10}{0:13.5e}{step:13.5e}{0:13.5e}",
            *(f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}" for kind, label in axes),
            *("".join(batch).ljust(80) for batch in batched(fields, values_per_line, strict=False)),
            "    -1\n",
        ]  # fmt: skip
        file.write("\n".join(lines).encode("latin-1"))

    return write_file


def make_parquet_writer(columns, **metadata):
    return lambda file: pq.write_table(pa.table(columns, metadata=metadata), file)


def make_xlsx_writer(**sheets):
    def write_file(file):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(file)

    return write_file


DATETIMES = [datetime(2024, 2, 1, 10) + timedelta(seconds=t) for t in TIMES]
VALID_FILES = {
    **{
        f"WAV {kind}": (make_wav_writer(kind), "1", 1000, "FS")
        for kind in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
    },
    **{
        container: (make_wav_writer("PCM_24", container), "1", 1000, "FS")
        for container in ("WAVEX", "RF64", "W64", "FLAC")
    },
    "npy": (lambda file: np.save(file, SAMPLES), "1", None, None),
    "npy with time": (lambda file: np.save(file, [TIMES, SAMPLES]), "1", 1000, None),
    "npy of records": (
        lambda file: np.save(file, np.rec.fromarrays([TIMES, SAMPLES], names="time,x")),
        "x",
        1000,
        None,
    ),
    "npz with scalars": (lambda file: np.savez(file, x=SAMPLES, fs=1000, unit="g", gain=[1, 2, 3]), "x", 1000, "g"),
    "npz with time": (lambda file: np.savez_compressed(file, x=SAMPLES, t=TIMES), "x", 1000, None),
    "npz with timestamps": (lambda file: np.savez(file, at=np.array(DATETIMES, "M8[us]"), x=SAMPLES), "x", 1000, None),
    "npz with durations": (
        lambda file: np.savez(file, t=np.arange(len(SAMPLES)).astype("m8[ms]"), x=SAMPLES),
        "x",
        1000,
        None,
    ),
    "npz with pickled notes": (lambda file: np.savez(file, x=SAMPLES, fs=1000, notes={"a": 1}), "x", 1000, None),
    "MAT with the time's unit": (make_mat_writer({"x": SAMPLES, "t": TIMES * 1000, "t_unit": "ms"}), "x", 1000, None),
    "MAT with a spectrum too": (
        make_mat_writer({"f": np.arange(99.0), "P": SAMPLES[:99], "x": SAMPLES, "Ts": 0.001}),
        "x",
        1000,
        None,
    ),
    "MAT with the shaft's rate": (make_mat_writer({"x": SAMPLES, "sr": 1000, "rate": 120}), "x", 1000, None),
    "MAT from Simulink": (
        make_mat_writer({"out": {"time": TIMES, "signals": {"values": SAMPLES}}}),
        "out.signals.values",
        1000,
        None,
    ),
    "HDF5 of records": (make_hdf5_writer(np.rec.fromarrays([TIMES, SAMPLES], names="time,x")), "run.x", 1000, None),
    "HDF5 with a scale": (
        make_hdf5_writer((SAMPLES * 1e6).astype(int), scale_factor=1e-6, units="g", fs=1000),
        "run",
        1000,
        "g",
    ),
    "TDMS with its own properties": (make_tdms_writer(SampleRate=1000.0, Unit="mg"), "x", 1000, "mg"),
    "Parquet with time as its index": (make_indexed_parquet_writer(TIMES), "x", 1000, None),
    "Parquet with a range of times": (
        make_indexed_parquet_writer(pd.RangeIndex(len(SAMPLES), name="time_ms")),
        "x",
        1000,
        None,
    ),
    "Parquet with a column of units": (
        make_parquet_writer({"x": SAMPLES, "unit": ["mg"] * len(SAMPLES)}),
        "x",
        None,
        "mg",
    ),
    "xlsx from pandas with no index": (make_xlsx_writer(a=[[0], *zip(SAMPLES)]), "column 1", None, None),
    "MAT 4": (make_mat_writer({"x": SAMPLES, "Fs": 1000.0}, format="4"), "x", 1000, None),
    "MAT with a step": (make_mat_writer({"DE_time": SAMPLES, "dt": 0.001}, do_compression=True), "DE_time", 1000, None),
    "MAT struct": (
        make_mat_writer({"bearing": {"gs": SAMPLES, "sr": 1000, "rate": 25, "load": "270"}}),
        "bearing.gs",
        1000,
        None,
    ),
    "MAT with a settings struct": (
        make_mat_writer({"x": SAMPLES, "info": {"SampleRate": 1000, "Units": "m/s^2"}}),
        "x",
        1000,
        "m/s²",
    ),
    "MAT 7.3": (write_mat73, "run.x", 1000, "mg"),
    "MAT 7.3 cell": (write_mat73_cell, "runs", None, None),
    "TDMS": (make_tdms_writer(wf_increment=0.001, unit_string="g"), "x", 1000, "g"),
    "TDMS with the default step": (make_tdms_writer(wf_increment=1.0), "x", None, None),
    "UFF": (make_uff_writer(), "x", 1000, "g"),
    "UFF of doubles in padded lines": (make_uff_writer(double=True), "x", 1000, "g"),
    "UFF in Latin-1": (make_uff_writer("m/s²"), "x", 1000, "m/s²"),
    "UFF in milliseconds": (make_uff_writer("NONE", axis="ms", step=1), "x", 1000, None),
    "Parquet with timestamps": (
        make_parquet_writer({"at": DATETIMES, "x [g]": SAMPLES, "site": ["a"] * len(SAMPLES)}),
        "x",
        1000,
        "g",
    ),
    "Parquet with timestamps as text": (
        make_parquet_writer({"at": list(map(str, DATETIMES)), "x": SAMPLES}),
        "x",
        1000,
        None,
    ),
    "Parquet with metadata": (
        make_parquet_writer({"x": SAMPLES, "__index_level_0__": range(len(SAMPLES))}, fs="1000"),
        "x",
        1000,
        None,
    ),
    "xlsx": (
        make_xlsx_writer(a=[["Pump 3"], [], ["Time [s]", "x [g]"], *zip(TIMES, SAMPLES, strict=True)]),
        "x",
        1000,
        "g",
    ),
    "xlsx with dates": (make_xlsx_writer(a=[["at", "x"], *zip(DATETIMES, SAMPLES, strict=True)]), "x", 1000, None),
    "xlsx with notes": (
        make_xlsx_writer(notes=[["Sample rate", 1000], ["Unit", "g"]], a=[["x"], *zip(SAMPLES)]),
        "x",
        1000,
        "g",
    ),
    "xlsx from pandas": (make_xlsx_writer(a=[[None, 0], *enumerate(SAMPLES)]), "column 2", None, None),
    "xlsx of text": (make_xlsx_writer(a=[["x"], *([str(x).replace(".", ",")] for x in SAMPLES)]), "x", None, None),
}


@pytest.fixture
def save_file(tmp_path):
    def save_file(write_file):
        with (tmp_path / "file").open("w+b") as file:
            write_file(file)
        return tmp_path / "file"

    return save_file


@pytest.mark.parametrize("case", VALID_FILES)
def test_format_is_detected_from_content_and_gives_expected_channel(save_file, case):
    write_file, *expected = VALID_FILES[case]
    [channel] = read_channels(save_file(write_file))
    assert [channel.name, channel.rate, channel.unit] == expected
    np.testing.assert_allclose(channel.samples, SAMPLES, atol=4e-5)


@pytest.mark.parametrize(
    "case",
    ["WAV PCM_24", "npy", "npz with time", "MAT struct", "MAT 7.3", "TDMS", "UFF", "Parquet with timestamps", "xlsx"],
)
def test_truncated_file_is_rejected_or_has_a_note(save_file, case):
    path = save_file(VALID_FILES[case][0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    try:
        [channel] = read_channels(path)
    except BadInput as error:
        assert "truncated" in str(error)
    else:
        assert "truncated" in channel.notes[0]
        np.testing.assert_allclose(channel.samples, SAMPLES[: len(channel.source)], atol=4e-5)


@pytest.mark.parametrize(
    ("write_file", "expected_error"),
    [
        (lambda file: np.save(file, np.array([{}, SAMPLES], object)), "pickled"),
        (lambda file: np.savez(file, x=np.fft.rfft(SAMPLES)), "spectrum"),
        (lambda file: np.save(file, SAMPLES.reshape(10, 20, 20)), "shape"),
        (make_mat_writer({"fs": 1000}), "no waveform"),
        (make_tdms_writer(wf_xname="Frequency", wf_increment=0.5), "spectrum"),
        (make_uff_writer(axis="Hz"), "spectrum"),
        (make_uff_writer("NONE", quantity=11), "velocity"),
        (make_parquet_writer({"x": [list(SAMPLES)]}), "lists"),
        (make_parquet_writer({"axis": ["x", "y"] * 2000, "value": SAMPLES}), "interleave 2 channels"),
        (
            make_parquet_writer({"sensor": ["de"] * 2000 + ["fe"] * 2000, "value": SAMPLES}),
            "contains both 'de' and 'fe'",
        ),
        (make_mat_writer({"x": np.column_stack([SAMPLES, SAMPLES]), "units": ["mm/s", "g"]}), "velocity"),
        (lambda file: file.write(gzip.compress(b"1\n2\n")), "Decompress it"),
    ],
)
def test_file_without_an_acceleration_waveform_is_rejected(save_file, write_file, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        read_channels(save_file(write_file))[0].require_acceleration()


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_wav_channels_equal_libsndfile_output(save_file, monkeypatch, container, subtype):
    monkeypatch.setattr("rotorwatch.io.formats.wav._BLOCK_SAMPLES", 999)
    path = save_file(lambda file: soundfile.write(file, SAMPLES[:3999].reshape(-1, 3), 1000, subtype, format=container))
    waveforms = [
        np.concatenate([segment for _, segment in channel.iter_segments(500)]) for channel in read_channels(path)
    ]
    np.testing.assert_array_equal(np.transpose(waveforms), soundfile.read(path, dtype="float32")[0])


def test_big_endian_wav_gives_expected_samples(save_file):
    [channel] = read_channels(save_file(lambda file: soundfile.write(file, SAMPLES, 1000, "PCM_24", "BIG", "WAV")))
    np.testing.assert_allclose(channel.samples, SAMPLES, atol=1e-6)


def test_wav_longer_than_its_header_declares_has_a_note(save_file):
    path = save_file(make_wav_writer("PCM_16"))
    path.write_bytes(path.read_bytes() + (SAMPLES * 32768).astype("<i2").tobytes())
    assert "last 8,000 bytes are not read" in read_channels(path)[0].notes[0]


def test_uff_with_bare_carriage_returns_is_not_read_as_a_table(save_file):
    path = save_file(make_uff_writer())
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    [channel] = read_channels(path)
    assert (channel.rate, len(channel.samples)) == (1000, len(SAMPLES))


def test_uff_with_truncated_last_dataset_has_a_note(save_file):
    path = save_file(make_uff_writer())
    path.write_bytes((path.read_bytes() * 2)[:-999])
    [channel] = read_channels(path)
    assert "1 of its datasets" in channel.notes[0]


def test_scalar_named_after_a_waveform_applies_only_to_it(save_file):
    path = save_file(make_mat_writer({"a": SAMPLES, "b": SAMPLES, "fs_a": 1000, "b_unit": "mm/s"}))
    assert [(channel.rate, channel.unit) for channel in read_channels(path)] == [(1000, None), (None, "mm/s")]


def test_each_struct_keeps_its_own_rate(save_file):
    path = save_file(
        make_mat_writer(
            {"a": {"x": SAMPLES, "info": {"fs": 1000}}, "b": {"x": SAMPLES, "fs": 2000}, "c": {"x": SAMPLES}}
        )
    )
    assert [(channel.name, channel.rate) for channel in read_channels(path)] == [
        ("a.x", 1000),
        ("b.x", 2000),
        ("c.x", None),
    ]


@pytest.mark.parametrize("case", ["npz with time", "MAT with a step", "MAT 7.3", "Parquet with timestamps"])
def test_file_over_the_size_limit_is_rejected(save_file, monkeypatch, case):
    monkeypatch.setattr(limits.check_size, "__defaults__", (SAMPLES.nbytes - 1,))
    with pytest.raises(BadInput, match="the limit is"):
        read_channels(save_file(VALID_FILES[case][0]))


def test_decompression_bomb_is_rejected(save_file):
    def write_file(file):
        with h5py.File(file, "w") as content:
            content.create_dataset("x", (10**10,), "f8", compression="gzip")

    with pytest.raises(BadInput, match="the limit is 1,024 MiB"):
        read_channels(save_file(write_file))


def test_sheet_over_the_cell_limit_is_rejected(save_file):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(buffer)
    with pytest.raises(BadInput, match="1,048,576 rows and 16,384 columns"):
        read_channels(save_file(lambda file: file.write(buffer.getvalue())))


def test_memory_mapped_npy_gives_expected_samples(save_file, monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_EAGER_LOAD_BYTES", 0)
    _, second = read_channels(save_file(lambda file: np.save(file, [-SAMPLES, SAMPLES])))
    np.testing.assert_allclose(
        np.concatenate([segment for _, segment in second.iter_segments(999)]), SAMPLES, atol=1e-7
    )


@pytest.mark.parametrize("selector", ["2", "Z", "z", "Z [g]"])
def test_channel_is_selected_by_name_or_position(save_file, selector):
    path = save_file(make_parquet_writer({"time": TIMES, "Y [g]": -SAMPLES, "Z [g]": SAMPLES}))
    assert [channel.name for channel in read_channels(path, selector)] == ["Z"]


@pytest.mark.parametrize("selector", ["0", "3", "time"])
def test_unknown_channel_is_rejected_with_the_available_names(save_file, selector):
    with pytest.raises(BadInput, match="It has 2: Y, Z"):
        read_channels(save_file(make_parquet_writer({"time": TIMES, "Y": -SAMPLES, "Z": SAMPLES})), selector)


def test_file_rate_and_unit_override_options_with_notes(save_file):
    [channel] = read_channels(save_file(make_uff_writer()), rate=8000, unit="mg")
    assert (channel.rate, channel.unit, len(channel.notes)) == (1000, "g", 2)


@pytest.mark.parametrize(("unit", "sensitivity"), [(None, "2 g/FS"), ("counts", "16384 counts/g")])
def test_integer_wav_is_scaled_by_its_sensitivity(save_file, unit, sensitivity):
    [channel] = read_channels(save_file(make_wav_writer("PCM_16")), unit=unit, sensitivity=sensitivity)
    [capture] = split_into_captures(channel, "m", "s", 0)
    np.testing.assert_allclose(capture.samples * capture.scale, 2 * SAMPLES, atol=1e-4)


def test_captures_keep_their_times_and_never_span_a_gap(save_file):
    [channel] = read_channels(save_file(lambda file: np.savez(file, x=SAMPLES, t=TIMES + 60 * (TIMES >= 1))))
    captures = split_into_captures(channel, "m", "s", 100, seconds=2)
    spans = [(capture.origin.time, len(capture.samples)) for capture in captures]
    assert spans == [(100, 1000), (pytest.approx(161), 1500), (pytest.approx(162.5), 1500)]


@pytest.mark.parametrize(
    ("name", "samples", "rate", "unit", "levels"),
    [
        ("cwru_105.mat", 121265, None, None, [0.29122, 0.24344, 0.09038]),
        ("2004.02.12.10.32.39", 20480, None, None, [0.07347, 0.09005, 0.10843, 0.05317]),
        ("femto_comma.csv", 2560, 25600, None, [0.56173, 0.43580]),
        ("digiducer.wav", 170325, 8000, "FS", [0.03217, 0.06323]),
        ("seven_channels.tdms", 2000, 50000, "V", [0.17795, *[None] * 6]),
        ("binary8byte.uff", 250, 100, "g", [0.70666]),
        ("short_last_line.uff", 13, 20000, "m/s²", [0.72495]),
        ("microphone.uff", 79292, 65536, "Pa", [None]),
    ],
)
def test_published_file_gives_reference_rate_unit_and_rms(data, name, samples, rate, unit, levels):
    for channel, rms in zip(read_channels(data / "formats" / name), levels, strict=True):
        assert (channel.count_and_rms[0], channel.rate, channel.unit) == (samples, rate, unit)
        assert rms is None or channel.count_and_rms[1] == pytest.approx(rms, abs=1e-5)


def test_published_spectrum_is_rejected(data):
    with pytest.raises(BadInput, match="spectrum"):
        read_channels(data / "formats" / "psd.uff")


def test_rms_of_a_multi_block_drifting_recording_excludes_nan(save_file):
    samples = np.tile(SAMPLES, 150) + np.linspace(1000, 1003, 150 * len(SAMPLES))
    samples[300000] = np.nan
    count, rms = read_channels(save_file(lambda file: np.save(file, samples)))[0].count_and_rms
    assert (count, rms) == (len(samples) - 1, pytest.approx(np.nanstd(samples)))


@pytest.mark.parametrize("error_cell", ["#DIV/0!", "#VALUE!"])
def test_spreadsheet_error_in_the_first_time_cell_keeps_the_row_and_the_header(tmp_path, error_cell):
    rows = [f"{time or error_cell},{sample}" for time, sample in zip(TIMES, SAMPLES, strict=True)]
    (tmp_path / "export.csv").write_text("\n".join(["Time [s],Drive end [g]", *rows, ""]))
    [channel] = read_channels(tmp_path / "export.csv")
    assert (channel.name, channel.unit, channel.rate) == ("Drive end", "g", 1000)
    assert channel.samples == pytest.approx(SAMPLES)
    assert channel.notes == (f"line 2: {error_cell!r} in column 1 is read as an empty cell",)
