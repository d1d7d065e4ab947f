"""Diagnostic accuracy of the `general` model, on public recordings and on simulated machines.

python benchmarks/diagnosis.py [SECTION]... [--data DIR]

recordings      public recordings as published (default)
fleet           false positives on simulated healthy machines (default)
robustness      public recordings with altered gain, speed, sample rate or duration
simulated       simulated faults
strangers       simulated faults of components that the setup does not describe
variable-speed  varying, unknown and misstated speeds
speed           CPU time

DIR contains adi/, cwru/, hit/, uestc/, gearbox/, ims/ and femto/, each with its manifest.
"""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from accuracy import cpu_time, public_data, simulated, variable_speed, variable_speed_fleet
from accuracy.scoring import Row

from rotorwatch_services.runtime.tasks import configure_allocator

SECTIONS = ("recordings", "fleet", "robustness", "simulated", "strangers", "variable-speed", "speed")
VARIABLE_SPEED_TESTS = ("warp", "range", "misstated", "between", "drives", "steady")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, default=["recordings", "fleet"], metavar="SECTION")
    parser.add_argument("--data", type=Path, default=os.environ.get("ROTORWATCH_TEST_DATA"), metavar="DIR")
    parser.add_argument("--captures", type=int, default=100_000, help="total for `fleet`, 1,000 per machine")
    group = parser.add_argument_group("variable-speed")
    group.add_argument("--tests", nargs="+", choices=VARIABLE_SPEED_TESTS, default=VARIABLE_SPEED_TESTS)
    group.add_argument("--rigs", nargs="+", choices=variable_speed.RIGS, default=variable_speed.RIGS)
    group.add_argument("--stride", type=int, default=1, help="use one recorded fault in this many")
    group.add_argument("--machines", type=int, default=200, help="simulated machines, half of them excavators")
    group.add_argument("--machine-captures", type=int, default=1000, help="healthy captures per simulated machine")
    group.add_argument("--jobs", type=int, default=1, help="processes for the simulated machines")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument("--reference", type=Path, metavar="CHECKOUT", help="the release that `steady` compares with")
    options = parser.parse_args()
    if not options.data and {"recordings", "robustness", "variable-speed"} & set(options.sections):
        parser.error("specify the directory of recordings with --data or ROTORWATCH_TEST_DATA")
    return options


def print_table(header: str, rows: Iterable[Row]) -> None:
    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def generate_variable_speed_rows(options: argparse.Namespace) -> Iterator[Row]:
    protocol = variable_speed.Protocol(options.data, tuple(options.rigs), options.stride, options.seed)
    row_generators = {
        "warp": variable_speed.generate_warp_rows(protocol),
        "range": variable_speed.generate_range_rows(protocol),
        "misstated": variable_speed.generate_misstated_speed_rows(protocol),
        "between": variable_speed.generate_interpolation_rows(protocol),
        "drives": variable_speed_fleet.generate_fleet_rows(
            options.machines, options.machine_captures, options.seed, options.jobs
        ),
        "steady": variable_speed.generate_steady_speed_rows(protocol, options.reference),
    }
    for test in options.tests:
        yield from row_generators[test]


def main() -> None:
    options = parse_options()
    configure_allocator()  # as the services do
    if "recordings" in options.sections:
        print_table("Recordings | Result", public_data.generate_recording_rows(options.data))
    if "fleet" in options.sections:
        alarms = simulated.count_fleet_alarms(options.captures)
        row = (options.captures, alarms["critical"], alarms["warning"])
        print_table("Simulated healthy captures | Critical | Warning", [row])
    if "robustness" in options.sections:
        header = "Change | CWRU | HIT | Both, no baseline | Healthy flagged"
        print_table(header, public_data.generate_robustness_rows(options.data))
    if "simulated" in options.sections:
        header = "Simulated fault | 1 s at 25.6 kHz | 0.1 s at 25.6 kHz | 1 s at 3.2 kHz"
        print_table(header, simulated.generate_simulated_rows())
    if "strangers" in options.sections:
        print_table("Not described | Result", simulated.generate_undescribed_rows())
    if "variable-speed" in options.sections:
        print_table("Variable speed | Result | Target", generate_variable_speed_rows(options))
    if "speed" in options.sections:
        header = "Capture | CPU time | FFTs, one by one | FFTs, stacked | State per sensor"
        print_table(header, cpu_time.generate_cpu_time_rows())


if __name__ == "__main__":
    main()
