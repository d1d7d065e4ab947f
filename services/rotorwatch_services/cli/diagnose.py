"""`rotorwatch diagnose`."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from rotorwatch.bearings import parse_bearing
from rotorwatch.config.speed import parse_speed
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch.records import SensorSetup, Verdict
from rotorwatch.reporting.survey import ChannelResult, Survey
from rotorwatch.units import get_g_per_unit
from rotorwatch_services.cli import options
from rotorwatch_services.cli.terminal import escape_unprintable, print_message, print_table

# Files to skip in a directory. This is a deny list because a recording can have any extension, or none.
_IGNORED_FILE_PATTERN = re.compile(
    r"(?i)(\.|~\$|readme|licen[cs]e|manifest\.).*|.*\.(md|html?|pdf|docx?|png|jpe?g|svg|ya?ml|toml|ini|db|py|m|tdms_index)"
)
_MAX_LISTED_NAMES = 12  # in an error message
_PATH_TYPE = click.Path(path_type=Path)


@click.command()
@click.argument("files", nargs=-1, required=True, type=_PATH_TYPE)
@click.option("--healthy", multiple=True, type=_PATH_TYPE, help="Baseline file or directory from the same sensor.")
@click.option("--model", metavar="DIR", help="Directory of a trained model.  [default: general]")
@click.option("--rate", type=float, metavar="HZ", help="Sample rate of files that do not specify one.")
@click.option("--healthy-rate", type=float, metavar="HZ", help="Overrides --rate for the --healthy files.")
@click.option("--rpm", metavar="N", help="Shaft speed, or the range that it lies in, such as 900-1480.")
@click.option("--tachometer", metavar="CHANNEL", help="Channel of pulses or of speeds.  [default: a channel in rpm]")
@click.option(
    "--pulses-per-revolution",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Of --tachometer.  [default: 1]",
)
@click.option("--bearing", multiple=True, help='Catalogue name, or "bpfo=3.58 bpfi=5.42 bsf=2.36 ftf=0.4".')
@click.option("--channel", help="Evaluate only this channel: its name or 1-based index.")
@click.option("--unit", help="Unit of files that do not specify one: g, mg, m/s2, V, mV, counts or FS.")
@click.option("--sensitivity", help='Sensor sensitivity for V, mV, counts and FS, such as "100 mV/g" or "50 g/FS".')
@options.fleet
@click.option("--machine", help="Machine in the fleet file that provides gears, ISO zones and option defaults.")
@click.option("--sensor", help="Sensor of that machine.")
@click.option(
    "--report", "report_path", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report with plots."
)
@options.as_json
def command(files: Sequence[Path], report_path: Path | None, as_json: bool, **survey_options: Any) -> None:
    """Diagnose recordings. FILES are files or directories.

    The exit status is 1 if a file could not be evaluated, and otherwise 0 regardless of the verdicts.
    """
    if report_path and (report_path.suffix.lower() not in (".html", ".htm") or not report_path.parent.is_dir()):
        raise BadInput(f"--report {report_path}: specify a file name ending in .html, in an existing directory")
    survey = _build_survey(**survey_options)
    paths = _expand_directories(files)
    results: list[ChannelResult] = []
    is_progress_visible = sys.stderr.isatty() and not (as_json and sys.stdout.isatty())
    with _show_file_progress(len(paths), is_progress_visible) as update_progress:
        for index, path in enumerate(paths):
            for result in survey.evaluate_file(path, bool(report_path), partial(update_progress, path, index)):
                results.append(result)
                if as_json and result.verdict:
                    click.echo(json.dumps(_build_json_record(result, result.verdict)))
    if not as_json:
        _print_verdicts(results)
    notes = [*survey.notes, *(f"{result.path}: {note}" for result in results for note in result.notes)]
    for note in dict.fromkeys(notes):
        print_message("Note", note)
    errors = dict.fromkeys(result.error for result in results if result.error is not None)
    for error in errors:
        print_message("Error", error)
    if report_path:
        from rotorwatch.reporting.report import render_diagnosis_report

        report_path.write_text(render_diagnosis_report(results, survey), encoding="utf-8", errors="replace")
        print_message("Report", str(report_path))
    sys.exit(bool(errors))


def _build_survey(
    healthy: Sequence[Path],
    model: str | None,
    rate: float | None,
    healthy_rate: float | None,
    rpm: str | None,
    tachometer: str | None,
    pulses_per_revolution: float | None,
    bearing: Sequence[str],
    channel: str | None,
    unit: str | None,
    sensitivity: str | None,
    fleet: str | None,
    machine: str | None,
    sensor: str | None,
) -> Survey:
    """Merge the command's options with the fleet file's defaults, validate them, and read the healthy files."""
    setup, default_unit, default_sensitivity = _load_fleet_defaults(fleet, machine, sensor)
    if rate == 0:
        raise BadInput("--rate: expected a positive sample rate in Hz, got 0")
    if pulses_per_revolution and tachometer is None:
        raise BadInput("--pulses-per-revolution describes a channel of pulses. Select it with --tachometer")
    try:
        speed = None if rpm is None else parse_speed(rpm)
    except BadInput as error:
        raise BadInput(f"--rpm: {error}") from error
    rate, unit, sensitivity = rate or setup.rate, unit or default_unit, sensitivity or default_sensitivity
    get_g_per_unit(unit, sensitivity if unit else None)
    bearings = tuple(map(parse_bearing, bearing)) or setup.bearings
    setup = replace(setup, model=model or setup.model, bearings=bearings, rate=None, learn=None)
    load_model(setup.model)
    survey = Survey(setup, channel, rate, unit, sensitivity, speed, tachometer, pulses_per_revolution)
    for path in _expand_directories(healthy):
        survey.add_healthy_file(path, healthy_rate or rate)
    return survey


def _load_fleet_defaults(
    fleet_path: str | None, machine: str | None, sensor: str | None
) -> tuple[SensorSetup, str | None, str | None]:
    """The sensor's setup, unit and sensitivity. `machine` and `sensor` are optional if they are unambiguous."""
    if fleet_path is None:
        if machine or sensor:
            raise BadInput("--machine and --sensor refer to an entry in a fleet file. Pass --fleet")
        return SensorSetup(), None, None
    from rotorwatch.config.fleet import load_fleet

    fleet = load_fleet(fleet_path, load_model)
    if machine is None and len(fleet.machines) <= 1:
        machine = next(iter(fleet.machines), "")
    elif machine not in fleet.machines:
        names = ", ".join(list(fleet.machines)[:_MAX_LISTED_NAMES])
        raise BadInput(f"--machine must be one of the machines in {fleet_path}: {names}")
    sensors = fleet.get_machine(machine).sensors
    if sensor is None and len(set(sensors.values())) <= 1:
        sensor = next(iter(sensors), "")
    elif sensor is None or (sensors and sensor not in sensors):
        names = ", ".join(list(sensors)[:_MAX_LISTED_NAMES])
        raise BadInput(f"--sensor must be one of the sensors of {machine} in {fleet_path}: {names}")
    entry = fleet.get_sensor(machine, sensor)
    return entry.setup, entry.unit, entry.sensitivity


def _expand_directories(paths: Sequence[Path]) -> list[Path]:
    """Replace each directory with the recordings under it, in natural sort order, and drop duplicates."""
    file_paths = []
    for path in paths:
        recordings = [
            candidate
            for candidate in path.rglob("*")
            if candidate.is_file()
            and not _IGNORED_FILE_PATTERN.fullmatch(candidate.name)
            and not any(name.startswith(".") for name in candidate.relative_to(path).parts)
        ]
        if path.is_dir() and not recordings:
            raise BadInput(f"{path}: the directory contains no recordings")
        file_paths += sorted(recordings, key=_build_natural_sort_key) or [path]
    return list(dict.fromkeys(file_paths))


def _build_natural_sort_key(path: Path) -> str:
    """Zero-pad the numbers, so that 2.csv sorts before 10.csv."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), str(path))


@contextmanager
def _show_file_progress(file_count: int, is_visible: bool) -> Iterator[Callable[[Path, int, float], None]]:
    """Yield a function that takes the current file's path, its index and its completed fraction."""
    if not is_visible:
        yield lambda path, index, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task_id = progress.add_task("", total=file_count)
        yield lambda path, index, fraction: progress.update(
            task_id, completed=index + fraction, description=escape_unprintable(path.name)
        )


def _build_json_record(result: ChannelResult, verdict: Verdict) -> dict[str, Any]:
    fault_start, fault_end = result.fault_interval or (None, None)
    return {
        "file": str(result.path),
        "channel": result.channel_name,
        "condition": result.condition,
        "severity": verdict.severity,
        "evidence": verdict.evidence,
        "rms": verdict.rms,
        "velocity": verdict.velocity,
        "rate": result.sample_rate_hz,
        "unit": result.unit,
        "seconds": result.duration_seconds,
        "rpm": result.rpm or verdict.estimated_rpm,
        "rpm_range": result.rpm_range,
        "estimated_rpm": verdict.estimated_rpm,
        "rpm_uncertainty": verdict.rpm_uncertainty,
        "fault_start": fault_start,
        "fault_end": fault_end,
        "compared": result.has_baseline,
        "notes": result.notes,
    }


def _format_evidence(result: ChannelResult, verdict: Verdict) -> str:
    speed = result.format_estimated_speed()
    return f"{verdict.evidence} The estimated speed is {speed}." if speed else verdict.evidence


def _print_verdicts(results: Sequence[ChannelResult]) -> None:
    rows = [
        (str(result.path), result.channel_name, result.condition, result.status, _format_evidence(result, verdict))
        for result in results
        if (verdict := result.verdict)
    ]
    if rows:
        print_table(("File", "Channel", "Condition", "Severity", "Evidence"), rows)
