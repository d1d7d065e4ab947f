import json
import re
import tracemalloc

import numpy as np
import pytest
import scipy.io
import soundfile
from click.testing import CliRunner
from msgspec import structs

from rotorwatch.diagnosis import segments
from rotorwatch.models.preprocessing import resample_signal
from rotorwatch.simulator import Machine, simulate
from rotorwatch_services.cli import main
from tests.simulated_captures import format_bearing_orders

SAMPLE_RATE_HZ = 25600
MACHINE = Machine.random(np.random.default_rng(3))
MACHINE_OPTIONS = ["--rpm", MACHINE.rpm, "--bearing", format_bearing_orders(MACHINE.bearing)]


def simulate_samples(fault=None, sample_rate_hz=SAMPLE_RATE_HZ, seconds=4, seed=0):
    return simulate(
        MACHINE, seconds, sample_rate_hz, np.random.default_rng(seed), fault=fault, size=0.8 if fault else 0
    )


def invoke_diagnose(*arguments):
    return CliRunner().invoke(main, ["diagnose", *map(str, arguments)], catch_exceptions=False)


def diagnose_as_json(*arguments):
    result = invoke_diagnose(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(autouse=True)
def recording_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("healthy.npz", x=simulate_samples(), fs=SAMPLE_RATE_HZ)
    np.savez("faulty.npz", x=simulate_samples("outer_race"), fs=SAMPLE_RATE_HZ)


def test_table_shows_condition_severity_and_evidence():
    result = invoke_diagnose("healthy.npz", "faulty.npz", *MACHINE_OPTIONS)
    assert result.exit_code == 0
    assert re.search(r"healthy.npz +x +healthy +ok", result.stdout)
    assert re.search(r"faulty.npz +x +outer_race +(warning|critical) +\w+", result.stdout)


def test_invalid_files_in_a_directory_do_not_stop_the_others(tmp_path):
    (tmp_path / "incomplete.npz").write_bytes((tmp_path / "faulty.npz").read_bytes()[:5000])
    (tmp_path / "README.md").write_text("Recordings of the pump")
    np.save("no-rate.npy", simulate_samples())
    result = invoke_diagnose(".", *MACHINE_OPTIONS, "--json")
    assert [json.loads(line)["file"] for line in result.stdout.splitlines()] == ["faulty.npz", "healthy.npz"]
    assert re.findall(r"Error: (\S+):", result.stderr) == ["incomplete.npz", "no-rate.npy"]
    assert "Pass --rate" in result.stderr
    assert result.exit_code == 1


@pytest.mark.parametrize("sample_rate_hz", [2 * SAMPLE_RATE_HZ, SAMPLE_RATE_HZ // 2])
def test_healthy_file_at_another_sample_rate_causes_no_false_positive(sample_rate_hz):
    np.savez(
        "reference.npz", x=resample_signal(simulate_samples(seed=1), SAMPLE_RATE_HZ, sample_rate_hz), fs=sample_rate_hz
    )
    healthy, faulty = diagnose_as_json(
        "healthy.npz", "faulty.npz", "--healthy", "reference.npz", "--rate", SAMPLE_RATE_HZ, *MACHINE_OPTIONS
    )
    assert (healthy["condition"], healthy["compared"], faulty["condition"]) == ("healthy", True, "outer_race")


def test_healthy_file_in_another_unit_causes_no_false_positive():
    np.savez("current.npz", x=simulate_samples(), fs=SAMPLE_RATE_HZ, unit="g")
    np.savez("reference.npz", x=1000 * simulate_samples(seed=1), fs=SAMPLE_RATE_HZ, unit="mg")
    assert diagnose_as_json("current.npz", "--healthy", "reference.npz", *MACHINE_OPTIONS)[0]["condition"] == "healthy"


def test_each_channel_is_compared_with_its_matching_healthy_channel():
    scipy.io.savemat(
        "current.mat",
        {
            "X105_DE": simulate_samples(),
            "X105_FE": 30 * simulate_samples(),
            "X105_BA": simulate_samples(),
            "rpm": np.ones(9),
        },
    )
    scipy.io.savemat("reference.mat", {"X097_FE": 30 * simulate_samples(seed=1), "X097_DE": simulate_samples(seed=1)})
    records = diagnose_as_json("current.mat", "--healthy", "reference.mat", "--rate", SAMPLE_RATE_HZ, *MACHINE_OPTIONS)
    assert [(record["channel"], record["condition"], record["compared"]) for record in records] == [
        ("X105_DE", "healthy", True),
        ("X105_FE", "healthy", True),
        ("X105_BA", "healthy", False),
    ]


def test_fleet_file_provides_sample_rate_sensitivity_and_iso_zones(tmp_path):
    # 0.5 g at 50 Hz is 11 mm/s RMS.
    np.save(
        "volts.npy",
        0.05 * np.sin(2 * np.pi * 50 * np.arange(2 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ)
        + 0.001 * simulate_samples(seconds=2),
    )
    entry = f"rate: {SAMPLE_RATE_HZ}, unit: V, sensitivity: 100 mV/g, group: 2, support: rigid"
    (tmp_path / "fleet.yaml").write_text(f"machines: [pump, {{name: fan, {entry}}}]")
    [record] = diagnose_as_json("volts.npy", "--fleet", "fleet.yaml", "--machine", "fan")
    assert (record["severity"], record["velocity"]) == ("critical", pytest.approx(11, rel=0.03))
    assert "pump, fan" in invoke_diagnose("volts.npy", "--fleet", "fleet.yaml", "--machine", "fna").stderr


@pytest.mark.parametrize(
    ("option", "value", "expected_message"),
    [
        ("--unit", "gee", "not known"),
        ("--unit", "mm/s", "velocity"),
        ("--sensitivity", "100", "needs the unit"),
        ("--bearing", "none", "bearing"),
        ("--channel", "z", "It has 1: x"),
        ("--rate", "0", "positive"),
        ("--rpm", "1480-900", "--rpm: the range starts at 1480"),
        ("--rpm", "fast", "--rpm: expected a speed"),
        ("--tachometer", "z", "no channel 'z'"),
        ("--pulses-per-revolution", "2", "--tachometer"),
        ("--healthy", "missing.wav", "missing.wav"),
        ("--report", "faulty.npz", ".html"),
    ],
)
def test_invalid_option_is_rejected_with_the_cause(option, value, expected_message):
    result = invoke_diagnose("healthy.npz", option, value)
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected_message in result.stderr


def test_report_has_plots_is_self_contained_and_escapes_names(tmp_path):
    np.savez("<img src=x>.npz", **{"<script>": simulate_samples("outer_race"), "fs": SAMPLE_RATE_HZ})
    invoke_diagnose(
        "<img src=x>.npz", "healthy.npz", "--healthy", "healthy.npz", *MACHINE_OPTIONS, "--report", "report.html"
    )
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h3>(.*)</h3>", html)[:4] == ["Waveform", "Waveform detail", "Spectrum", "Envelope spectrum"]
    assert ">outer race</text>" in html
    assert "&lt;script&gt;" in html
    assert not re.search(r"<img|<script|<link|https?:|url\(", html)


def test_start_of_a_late_fault_is_in_the_table_the_json_and_the_report(tmp_path):
    samples = np.concatenate([simulate_samples(seconds=27), simulate_samples("outer_race", seconds=3)])
    np.savez("late.npz", x=samples, fs=SAMPLE_RATE_HZ)
    [record] = diagnose_as_json("late.npz", *MACHINE_OPTIONS)
    assert (record["condition"], record["fault_start"], record["fault_end"]) == ("outer_race", 27, 30)
    assert "starts at 27 s" in invoke_diagnose("late.npz", *MACHINE_OPTIONS, "--report", "report.html").stdout
    assert "<dt>Fault starts at<dd>27 s" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "expected_options"),
    [([], "--rpm and --bearing"), (MACHINE_OPTIONS[:2], "--bearing"), (MACHINE_OPTIONS[2:], "--rpm")],
)
def test_unchecked_recording_is_inconclusive_and_names_the_missing_options(tmp_path, options, expected_options):
    [record] = diagnose_as_json("healthy.npz", *options)
    assert record["condition"] == "inconclusive"
    assert record["evidence"].endswith(f"--healthy with a healthy recording, or {expected_options}.")
    assert re.search("inconclusive +unchecked", invoke_diagnose("healthy.npz", *options, "--report", "r.html").stdout)
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<h2>Inconclusive</h2>" in html
    assert not re.search(r'class="(badge )?ok"', html)


@pytest.mark.parametrize("options", [[], ["--unit", "mg"], ["--rpm", 2000, "--bearing", "6205"]])
def test_ims_rig_is_not_healthy_before_its_failure_and_is_stopped_after_it(data, options):
    paths = [data / f"ims/{index}.npz" for index in (975, 982, 983)]
    failing, *stopped = diagnose_as_json(*paths, "--rate", 20000, *options)
    assert [record["condition"] for record in stopped] == ["stopped", "stopped"]
    assert failing["condition"] not in ("healthy", "stopped")


def test_speed_range_overrides_the_speed_in_the_file(tmp_path):
    np.savez("stated.npz", x=simulate_samples(), fs=SAMPLE_RATE_HZ, rpm=77)
    [record] = diagnose_as_json("stated.npz", "--rpm", "900-1480", "--report", "report.html")
    assert (record["rpm_range"], record["rpm"]) == ([900, 1480], record["estimated_rpm"])
    assert "900 to 1,480 rpm" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_estimated_speed_is_in_the_table_the_json_and_the_report(tmp_path, monkeypatch):
    evaluate = segments.evaluate_isolated_capture
    monkeypatch.setattr(
        segments,
        "evaluate_isolated_capture",
        lambda *arguments: structs.replace(evaluate(*arguments), estimated_rpm=1234.4, rpm_uncertainty=2.46),
    )
    [record] = diagnose_as_json("healthy.npz")
    assert (record["estimated_rpm"], record["rpm_uncertainty"]) == (1234.4, 2.46)
    assert "1,234 ± 2.5 rpm" in " ".join(invoke_diagnose("healthy.npz", "--report", "report.html").stdout.split())
    assert "1,234 ± 2.5 rpm" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_tachometer_channel_gives_the_speed_and_is_not_diagnosed():
    revolutions = MACHINE.rpm / 60 * np.arange(4 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    np.savez("pulses.npz", x=simulate_samples("outer_race"), aux=5.0 * (2 * revolutions % 1 < 0.2), fs=SAMPLE_RATE_HZ)
    options = ["--tachometer", "aux", "--pulses-per-revolution", 2, "--healthy", "healthy.npz", *MACHINE_OPTIONS[2:]]
    [record] = diagnose_as_json("pulses.npz", *options)
    assert (record["condition"], record["compared"]) == ("outer_race", True)
    assert record["rpm"] == pytest.approx(MACHINE.rpm, rel=1e-3)


def test_memory_does_not_grow_with_wav_duration():
    peak_bytes = []
    for minutes in (1, 3, 12):
        soundfile.write("long.wav", np.tile(simulate_samples(sample_rate_hz=4000, seconds=60) / 99, minutes), 4000)
        tracemalloc.start()
        assert diagnose_as_json("long.wav")[0]["seconds"] == 60 * minutes
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] < peak_bytes[1] + 2e6  # nine more minutes of float32 samples would take 8.6 MB


def test_cwru_inner_race_fault_is_classified(data):
    [record] = diagnose_as_json(data / "cwru/105.mat", "--rate", 12000, "--rpm", 1797, "--bearing", "6205")
    assert record["condition"] == "inner_race"
