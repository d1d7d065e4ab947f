import asyncio
import base64
import json
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import replace

from rotorwatch.config.fleet import Fleet, load_fleet
from rotorwatch.errors import BadInput, TryLater
from rotorwatch.models.registry import load_model
from rotorwatch.records import Capture, Record, format_time, get_machine_name
from rotorwatch.serialization import messages
from rotorwatch.serialization.codec import pack_value
from rotorwatch_services.cli import options
from rotorwatch_services.cli.deployment import open_store, resolve_settings
from rotorwatch_services.ingest import mqtt
from rotorwatch_services.ingest.admission import Admission
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.partitions import get_partition
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.runtime.dead_letters import DEAD_LETTERS, DeadLetter
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import Store

_TOPIC = _GROUP = "dead-letters"
_INGEST_SERVICE = "ingest"  # its dead letters hold raw MQTT payloads, not encoded records


def _decode_records(dead_letter: DeadLetter) -> list[Record]:
    """Return the records in `dead_letter`, or an empty list if this release cannot decode it."""
    try:
        return [record for _, record in messages.decode_message(dead_letter.message, offset=0)]
    except BadInput:
        return []


def _read_pending_dead_letters(cluster: Cluster) -> Iterator[tuple[int, DeadLetter]]:
    """Yield (offset, dead letter) for each one that has not been resent."""
    partition_count = cluster.fetch_layout().partition_count
    for partition, offsets in cluster.fetch_uncommitted_ranges(_GROUP, _TOPIC, partition_count).items():
        for message in cluster.read(_TOPIC, partition, offsets):
            headers = {name: value.decode(errors="replace") for name, value in message.headers}
            service, reason, topic = (headers.get(name, "") for name in ("service", "reason", "topic"))
            timestamp = float(headers.get("time", 0))
            yield message.offset, DeadLetter(service, reason, timestamp, partition, message.value, topic)


def _print_dead_letter(dead_letter: DeadLetter, as_json: bool) -> None:
    machines = sorted({machine for record in _decode_records(dead_letter) if (machine := get_machine_name(record))})
    if as_json:
        row = {
            "time": format_time(dead_letter.time),
            "service": dead_letter.service,
            "machines": machines,
            "reason": dead_letter.reason,
            "topic": dead_letter.topic,
            "base64": base64.b64encode(dead_letter.message).decode(),
        }
        click.echo(json.dumps(row))
    else:
        text = f"{', '.join(machines) or dead_letter.topic or '-'}  {dead_letter.reason}"
        click.echo(
            f"{format_time(int(dead_letter.time))}  {dead_letter.service:<9} {''.join(filter(str.isprintable, text))}"
        )


def _retry_admission(admission: Admission, dead_letter: DeadLetter) -> list[Capture] | DeadLetter:
    """Parse a rejected MQTT payload again. Return its captures, or the dead letter with the new reason."""
    try:
        return asyncio.run(mqtt.admit_message(admission, dead_letter.topic, dead_letter.message, dead_letter.time))
    except TryLater:
        raise
    except Exception as error:  # as in ingest, one bad payload must not block the following ones
        return replace(dead_letter, reason=str(error))


def _resend_to_kafka(cluster: Cluster, admission: Admission) -> Iterator[bool]:
    """Yield, for each pending dead letter, whether it was resent."""
    partition_count = cluster.fetch_layout().partition_count
    with cluster.open_producer() as send_message:
        for offset, dead_letter in _read_pending_dead_letters(cluster):
            result = _retry_admission(admission, dead_letter) if dead_letter.service == _INGEST_SERVICE else None
            if result is None:
                # In `frames` the record gets a new position, and earlier stages pass it through unchanged.
                send_message("frames", dead_letter.partition, dead_letter.message)
            elif isinstance(result, DeadLetter):
                send_message(_TOPIC, dead_letter.partition, result.message, result.build_headers())
            else:
                for capture in result:
                    partition = get_partition(capture.origin.machine, partition_count)
                    send_message("frames", partition, messages.encode_message([capture]))
            cluster.commit_offsets(_GROUP, _TOPIC, {dead_letter.partition: offset + 1})
            yield not isinstance(result, DeadLetter)


def _resend_in_process(store: Store, settings: Settings, fleet: Fleet, admission: Admission) -> Iterator[bool]:
    """Yield, for each dead letter of the embedded runtime, whether it was resent."""
    for key, dead_letter in sorted(DEAD_LETTERS.get_all(store).items()):
        is_payload = dead_letter.service == _INGEST_SERVICE
        result = _retry_admission(admission, dead_letter) if is_payload else _decode_records(dead_letter) or dead_letter
        if not isinstance(result, DeadLetter):
            pipeline.process_records(result, store, settings, fleet)
        store.write({DEAD_LETTERS.name: {key: pack_value(result) if isinstance(result, DeadLetter) else None}}, {})
        yield not isinstance(result, DeadLetter)


@click.group()
def command() -> None:
    """List or resend rejected messages, in the data directory or on ROTORWATCH_KAFKA."""


@command.command("list")
@options.data
@options.as_json
def list_dead_letters(data: Path, as_json: bool) -> None:
    """Show each dead letter that has not been resent, with its reason."""
    settings = resolve_settings(data)
    if settings.kafka:
        for _, dead_letter in _read_pending_dead_letters(Cluster(settings)):
            _print_dead_letter(dead_letter, as_json)
    else:
        with open_store(data, writable=False) as store:
            for _, dead_letter in sorted(DEAD_LETTERS.get_all(store).items()):
                _print_dead_letter(dead_letter, as_json)


@command.command("resend")
@options.data
@options.fleet
def resend_dead_letters(data: Path, fleet: str | None) -> None:
    """Send the dead letters through the pipeline again. One that fails again becomes a new dead letter.

    Pass --fleet, unless `up` is running on the data directory or ROTORWATCH_FLEET is set. Stop `run` first.
    """
    settings = resolve_settings(data)
    loaded_fleet = load_fleet(path, load_model) if (path := fleet or settings.fleet) else Fleet()
    with open_store(data, writable=not settings.kafka) as store:
        admission = Admission(lambda: loaded_fleet, store, settings.max_sensors)
        asyncio.run(admission.sensor_registry.reload_sensors())
        if settings.kafka:
            results = list(_resend_to_kafka(Cluster(settings), admission))
        else:
            results = list(_resend_in_process(store, settings, loaded_fleet, admission))
    sent_count, rejected_count = results.count(True), results.count(False)
    click.echo(f"Sent {sent_count:,} again." + (f" Still rejected: {rejected_count:,}." if rejected_count else ""))
