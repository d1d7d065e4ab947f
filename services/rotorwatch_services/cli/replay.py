"""`rotorwatch replay`."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import click
from rich.console import Console
from rich.progress import Progress

from rotorwatch import io
from rotorwatch.alarms.life_cycle import AlarmUpdate
from rotorwatch.config.fleet import Fleet, load_fleet
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch.records import Capture, Verdict, format_time
from rotorwatch.units import get_g_per_unit
from rotorwatch_services.cli import options
from rotorwatch_services.cli.terminal import escape_unprintable
from rotorwatch_services.settings import Settings, read_settings

_MAX_BATCH_BYTES = 4 << 20
_MAX_BATCH_CAPTURES = 128
_RETRY_TIMEOUT_SECONDS = 60


class _SourcedCapture(NamedTuple):
    """A capture, with what its manifest row and file state that a capture cannot hold."""

    capture: Capture
    unit: str | None
    rpm_range: tuple[float, float] | None


def _track_progress(rows: list[io.ManifestRow]) -> Iterator[io.ManifestRow]:
    stderr = Console(stderr=True)
    with Progress(
        console=stderr, transient=True, disable=not stderr.is_terminal, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        yield from progress.track(rows, description="Replaying")


def _read_captures(manifest: Path, fleet: Fleet, capture_seconds: float) -> Iterator[_SourcedCapture]:
    """Yield the captures in manifest order."""
    rows = io.read_manifest(manifest)
    channel_counts = Counter(path for path, _ in {(row.path, row.channel) for row in rows})
    # A row without a time starts where its sensor's previous row ended, or at the manifest's modification time.
    end_times: dict[tuple[str, str], float] = defaultdict(lambda: int(manifest.stat().st_mtime))
    for row in _track_progress(rows):
        machine = row.machine or manifest.stem
        sensor = row.sensor or (str(row.channel) if channel_counts[row.path] > 1 else "sensor")
        channel = io.load_channel(row)
        start_time = end_times[machine, sensor] if row.time is None else row.time
        try:
            for capture in io.split_into_captures(
                channel, machine, sensor, start_time, row.rpm, row.state, row.bearing, capture_seconds
            ):
                end_times[machine, sensor] = capture.origin.time + len(capture.samples) / capture.rate
                sensor_config = fleet.get_sensor(machine, sensor)
                capture.scale = capture.scale or get_g_per_unit(*sensor_config.resolve_units(channel.unit, None))
                yield _SourcedCapture(capture, channel.unit, row.rpm_range)
        except BadInput as error:
            raise BadInput(f"{row.location}: {error}") from error


def _batch_captures(captures: Iterable[Capture]) -> Iterator[list[Capture]]:
    batch: list[Capture] = []
    for capture in captures:
        batch.append(capture)
        if len(batch) == _MAX_BATCH_CAPTURES or len(batch) * capture.samples.nbytes >= _MAX_BATCH_BYTES:
            yield batch
            batch = []
    yield batch


def _replay_in_process(
    captures: Iterable[_SourcedCapture], settings: Settings, fleet: Fleet
) -> Iterator[tuple[Fleet, list[Verdict], list[AlarmUpdate]]]:
    """Yield each batch's fleet, which has the manifest's speed ranges, and its verdicts and alarm events."""
    from rotorwatch_services.runtime import pipeline
    from rotorwatch_services.runtime.dead_letters import DEAD_LETTERS
    from rotorwatch_services.store.sqlite import SqliteStore

    store = SqliteStore()
    for rpm_range, group in groupby(captures, attrgetter("rpm_range")):
        for batch in _batch_captures(map(attrgetter("capture"), group)):
            batch_fleet = fleet
            for machine, sensor in {(capture.origin.machine, capture.origin.sensor) for capture in batch if rpm_range}:
                batch_fleet = batch_fleet.override_speed(machine, sensor, rpm_range)
            yield batch_fleet, *pipeline.run_stages(batch, store, settings, batch_fleet)
    if dead_letters := list(DEAD_LETTERS.get_all(store).values()):
        raise BadInput(f"some captures could not be evaluated: {dead_letters[0].reason}")


def _send_captures(captures: Iterable[_SourcedCapture], ingest_url: str, settings: Settings) -> None:
    from rotorwatch_services.client import Client

    has_speed_range = False
    with Client(ingest_url, settings.ingest_token, patience=_RETRY_TIMEOUT_SECONDS) as client:
        for (unit, rpm_range), group in groupby(captures, attrgetter("unit", "rpm_range")):
            has_speed_range |= rpm_range is not None
            client.send_captures(map(attrgetter("capture"), group), unit)
    if has_speed_range:
        click.echo("A speed range in `rpm` is not sent: give it in the fleet file of `run` or `up`.", err=True)
    click.echo("Sent. The console shows the results.", err=True)


def _format_verdict(verdict: Verdict, fleet: Fleet, as_json: bool) -> str:
    origin = verdict.origin
    stated_rpm = fleet.get_sensor(origin.machine, origin.sensor).setup.rpm if verdict.rpm is None else verdict.rpm
    rpm = verdict.estimated_rpm or stated_rpm
    if not as_json:
        speed = "" if rpm is None else f", {rpm:,.0f} rpm"
        return escape_unprintable(
            f"{format_time(int(origin.time))}  {origin.machine} {origin.sensor}: {verdict.phase}, {verdict.condition}, "
            f"{verdict.severity}, distance {verdict.distance:.2f}{speed}"
        )
    return json.dumps(
        {
            "time": format_time(origin.time),
            "machine": origin.machine,
            "sensor": origin.sensor,
            "condition": verdict.condition,
            "severity": verdict.severity,
            "distance": verdict.distance,
            "rpm": rpm,
            "phase": verdict.phase,
        }
    )


def _format_alarm_update(update: AlarmUpdate, as_json: bool) -> str:
    if as_json:
        return json.dumps(update.to_dict())
    return f"{format_time(int(update.event.captured or 0))}  {update.format_summary()}"


@click.command()
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--to",
    "ingest_url",
    metavar="URL",
    help="Ingest's URL, such as http://127.0.0.1:8701. The token is read from ROTORWATCH_INGEST_TOKEN.",
)
@options.learn
@options.fleet
@click.option(
    "--seconds",
    "capture_seconds",
    type=click.FloatRange(0.1, 30),
    default=30,
    show_default=True,
    help="Split longer recordings into captures of this duration.",
)
@click.option("--verdicts", "print_verdicts", is_flag=True, help="Print each capture's verdict, not the alarm events.")
@options.as_json
def command(
    manifest: Path,
    ingest_url: str | None,
    capture_seconds: float,
    print_verdicts: bool,
    as_json: bool,
    **overrides: Any,
) -> None:
    """Replay a manifest's recordings through the pipeline, in manifest order.

    Without --to, the pipeline runs in process with empty state and stores nothing. A line is printed whenever an alarm
    opens, escalates or is reclassified.
    """
    if print_verdicts and ingest_url is not None:
        raise BadInput("--verdicts needs the pipeline to run in process. Omit --to")
    settings = read_settings(**overrides)
    fleet = load_fleet(settings.fleet, load_model) if settings.fleet else Fleet()
    captures = _read_captures(manifest, fleet, capture_seconds)
    if ingest_url:
        if overrides["learn"]:
            click.echo("--learn has no effect with --to: pass it to `run` or `up`.", err=True)
        _send_captures(captures, ingest_url, settings)
        return
    has_alarm = False
    for batch_fleet, verdicts, updates in _replay_in_process(captures, settings, fleet):
        has_alarm |= bool(updates)
        if print_verdicts:
            lines = [_format_verdict(verdict, batch_fleet, as_json) for verdict in verdicts]
        else:
            lines = [_format_alarm_update(update, as_json) for update in updates]
        for line in lines:
            print(line, flush=True)  # click.echo would bypass the progress bar's redirection of stdout
    if not has_alarm:
        click.echo("No alarm.", err=True)
