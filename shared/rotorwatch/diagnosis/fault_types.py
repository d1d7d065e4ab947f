"""The table of fault types.

To add one, add its row to FAULT_TYPES: scoring, classification, explanations and alarms all read the table. The
default classifier learns the new label from the simulator's fault of the same name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rotorwatch.features.schema import Series, Tone
from rotorwatch.records import SensorSetup

type Family = Literal["bearing", "gear", "shaft"]


@dataclass(frozen=True)
class ImpactSource:
    """A component whose defect shows as a harmonic series in the envelope spectrum."""

    series: Series
    name: str
    # For each such component of a setup: the order of its impacts, and the order that modulates them.
    get_orders: Callable[[SensorSetup], list[tuple[float, float]]]
    sideband_series: Series | None = None
    modulator_name: str = ""


@dataclass(frozen=True)
class FaultType:
    condition: str
    family: Family  # as a fault spreads, its class moves within a family; that remains one alarm
    impact_sources: tuple[ImpactSource, ...] = ()
    tones: tuple[Tone, ...] = ()  # shaft tones, one of which must be raised
    max_tone_deficit_ln: float = 0.0  # how far that tone may lie below the highest shaft tone
    raises_mesh: bool = False


FAULT_TYPES = {
    fault_type.condition: fault_type
    for fault_type in (
        FaultType(
            "outer_race",
            "bearing",
            (ImpactSource(Series.OUTER_RACE, "the outer race", lambda s: [(b.bpfo, b.shaft) for b in s.bearings]),),
        ),
        FaultType(
            "inner_race",
            "bearing",
            (
                ImpactSource(
                    Series.INNER_RACE,
                    "the inner race",
                    lambda s: [(b.bpfi, b.shaft) for b in s.bearings],
                    Series.INNER_RACE_WITH_SIDEBANDS,
                    "shaft",
                ),
            ),
        ),
        FaultType(
            "rolling_element",
            "bearing",
            (
                ImpactSource(
                    Series.BALL,
                    "a rolling element",
                    lambda s: [(b.ball_defect, b.ftf) for b in s.bearings],
                    Series.BALL_WITH_SIDEBANDS,
                    "cage",
                ),
                ImpactSource(Series.CAGE, "the cage", lambda s: [(b.ftf, b.shaft) for b in s.bearings]),
            ),
        ),
        FaultType(
            "gear",
            "gear",
            (ImpactSource(Series.GEAR_TOOTH, "a gear tooth", lambda s: [(o, 0) for g in s.gears for o in g.impacts]),),
            raises_mesh=True,
        ),
        FaultType("unbalance", "shaft", tones=(Tone.ORDER_1,)),
        FaultType("misalignment", "shaft", tones=(Tone.ORDER_2,), max_tone_deficit_ln=2.5),
        FaultType("looseness", "shaft", tones=(Tone.ORDERS_4_TO_10, Tone.HALF_ORDERS), max_tone_deficit_ln=10.0),
    )
}


def get_family(condition: str) -> Family:
    """A trained model's own labels, such as `ball_007`, count as bearing faults."""
    return FAULT_TYPES[condition].family if condition in FAULT_TYPES else "bearing"


def list_conditions(*families: Family) -> list[str]:
    return [condition for condition, fault_type in FAULT_TYPES.items() if fault_type.family in families]
