"""`rotorwatch inspect`."""

import json
from pathlib import Path
from typing import Any

import click

from rotorwatch.io import Channel, read_channels
from rotorwatch.units import normalize_unit
from rotorwatch_services.cli import options
from rotorwatch_services.cli.terminal import print_message, print_table


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--rate", type=float, metavar="HZ", help="Sample rate, if the file does not specify one.")
@click.option("--channel", "channel_selector", help="Show only this channel: its name or 1-based index.")
@click.option("--unit", help="Unit, if the file does not specify one.")
@options.as_json
def command(file: Path, rate: float | None, channel_selector: str | None, unit: str | None, as_json: bool) -> None:
    """Show how FILE is parsed: each channel's duration, sample rate, unit and RMS about the mean."""
    summaries = [_summarize_channel(channel) for channel in read_channels(file, channel_selector, rate, unit)]
    if as_json:
        for summary in summaries:
            click.echo(json.dumps(summary))
    else:
        print_table(("Channel", "Samples", "Sample rate", "Duration", "RMS", "Unit"), list(map(_format_row, summaries)))
    for note in dict.fromkeys(note for summary in summaries for note in summary["notes"]):
        print_message("Note", note)


def _summarize_channel(channel: Channel) -> dict[str, Any]:
    """The channel's JSON record."""
    sample_count, rms = channel.count_and_rms
    notes = channel.collect_warnings()
    if channel.quantity:
        notes.append(f"channel {channel.name} measures {channel.quantity}, not acceleration, and is not diagnosed")
    elif channel.unit and not normalize_unit(channel.unit):
        notes.append(f"unit {channel.unit!r} is not known. To diagnose channel {channel.name}, pass --unit")
    if channel.rate is None:
        notes.append(f"the sample rate is unknown: {channel.unknown_rate_reason}. Pass --rate")
    if channel.rpm:
        notes.append(f"the file specifies a shaft speed of {channel.rpm:,.6g} rpm")
    summary = {
        "channel": channel.name,
        "samples": sample_count,
        "rate": channel.rate,
        "unit": channel.unit,
        "rms": rms,
        "seconds": sample_count / channel.rate if channel.rate else None,
        "rpm": channel.rpm,
        "notes": notes,
    }
    return summary | ({"gaps": [gap._asdict() for gap in channel.gaps]} if channel.gaps else {})


def _format_row(summary: dict[str, Any]) -> tuple[str, ...]:
    return (
        summary["channel"],
        f"{summary['samples']:,}",
        f"{summary['rate']:,.7g} Hz" if summary["rate"] else "unknown",
        f"{summary['seconds']:,.4g} s" if summary["rate"] else "unknown",
        "none" if summary["rms"] is None else f"{summary['rms']:.5g}",
        {"FS": "full scale", None: "unknown"}.get(summary["unit"], summary["unit"]),
    )
