"""Acceleration at one sensor of a simulated rotating machine, healthy or faulty.

Tones are functions of the shaft angle, so they follow the speed. Friction noise and impacts excite the structural
resonances, which are fixed in Hz. Every component is generated below the Nyquist frequency, so nothing aliases.

A seed must keep producing the same samples: do not reorder the random draws.
"""

from rotorwatch.simulator.duty_cycles import (
    EXCAVATOR_TRAVEL,
    VARIABLE_FREQUENCY_DRIVE,
    DutyCycle,
    OperatingPoint,
    generate_operating_points,
    sample_speed_profile,
)
from rotorwatch.simulator.machines import Machine, sample_travel_drive
from rotorwatch.simulator.synthesis import FAULTS, simulate

__all__ = [
    "EXCAVATOR_TRAVEL",
    "FAULTS",
    "VARIABLE_FREQUENCY_DRIVE",
    "DutyCycle",
    "Machine",
    "OperatingPoint",
    "generate_operating_points",
    "sample_speed_profile",
    "sample_travel_drive",
    "simulate",
]
