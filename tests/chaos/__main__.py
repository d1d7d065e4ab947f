import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click

from tests.chaos import faults
from tests.chaos.deployment import Deployment
from tests.store_contents import read_store_contents

MAX_RECOVERY_SECONDS = 30
LOG_TAIL_CHARACTERS = 1500


def find_mismatched_alarms(deployment):
    """The ids that are in the `alarms` topic or in the store, but not in both."""
    cluster = deployment.cluster
    published_ids = {
        json.loads(message.value)["alarm"]
        for partition, offsets in cluster.fetch_offset_ranges("alarms", deployment.settings.partitions).items()
        for message in cluster.read("alarms", partition, offsets)
    }
    return published_ids ^ set(read_store_contents(deployment.store).alarms)


def inject_or_exit(deployment, kind, fault):
    description = f"{kind} {getattr(fault, 'args', '')}"
    try:
        result = deployment.inject_fault(fault)
        assert result.matches_reference and result.recovery_seconds <= MAX_RECOVERY_SECONDS, result
    except AssertionError as error:
        for log_path in sorted((deployment.directory / "run").glob("*.log")):
            print(f"--- {log_path.name}\n{log_path.read_text()[-LOG_TAIL_CHARACTERS:]}", file=sys.stderr)
        sys.exit(f"FAILED at {description}: {error}")
    print(f"{description}: {result.recovery_seconds:.1f} s", file=sys.stderr)
    return result


def print_results(results_by_kind):
    print("| Fault | Injected | Lost | Counted twice | Recovery, median | Worst |\n|---|---|---|---|---|---|")
    for kind in (*faults.DISTRIBUTED_FAULTS, *faults.EMBEDDED_FAULTS):
        if results := results_by_kind.get(kind):
            durations = [result.recovery_seconds for result in results]
            lost_count = sum(result.lost_count for result in results)
            duplicate_count = sum(result.duplicate_count for result in results)
            print(
                f"| {kind} | {len(results)} | {lost_count} | {duplicate_count} "
                f"| {statistics.median(durations):.1f} s | {max(durations):.1f} s |"
            )


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="The number of times to inject every fault.")
@click.option("--only", default="", help="Inject only the faults whose name contains this text.")
@click.option(
    "--sabotage", type=click.Choice(["acknowledge-first", "no-deduplication"]), help="Enable a deliberate worker bug."
)
def main(seed, rounds, only, sabotage):
    """Inject faults under load, and after each compare the store with a fault-free reference run."""
    start_time, results_by_kind, mismatched_alarms = time.monotonic(), defaultdict(list), set()
    for embedded, faults_by_kind, repetitions in (
        (False, faults.DISTRIBUTED_FAULTS, rounds),
        (True, faults.EMBEDDED_FAULTS, 2 * rounds),
    ):
        schedule = [(kind, fault) for kind in faults_by_kind if only in kind for fault in faults_by_kind[kind]]
        schedule *= repetitions
        random.Random(seed).shuffle(schedule)
        if not schedule:
            continue
        with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory), seed, embedded) as deployment:
            if sabotage:
                (deployment.failpoint_directory / sabotage).touch()
            for kind, fault in schedule:
                results_by_kind[kind].append(inject_or_exit(deployment, kind, fault))
            with deployment.load.send_lock:
                expected = deployment.load.compute_expected_contents()
                assert deployment.supervise_until(lambda: read_store_contents(deployment.store) == expected)  # noqa: B023
                if not embedded:
                    mismatched_alarms |= find_mismatched_alarms(deployment)
            print(f"{deployment.load.accepted_count:,} captures, {len(expected.alarms)} alarms", file=sys.stderr)
    print_results(results_by_kind)
    print(f"{sum(map(len, results_by_kind.values()))} faults in {(time.monotonic() - start_time) / 60:.1f} minutes")
    if mismatched_alarms:
        sys.exit(f"FAILED: the alarms topic and the store disagree on alarms {sorted(mismatched_alarms)}")


main()
