"""Spectra for display: one byte per point in records, and decibels with fault frequencies in a snapshot."""

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.records import SpectrumSnapshot
from rotorwatch.signal.bands import POINT_COUNT, get_envelope_rate, get_point_frequencies
from rotorwatch.signal.spectrum import DB_PER_LN, get_point_start_bins

STEPS_PER_DB = 2
_SPECTRUM_FLOOR_DB = -120  # byte 0, in dB per Hz re the capture's mean square


def quantize_levels(levels_db: Floats) -> Array:
    steps: Array = np.clip(levels_db * STEPS_PER_DB + 0.5, 0, 255).astype(np.uint8)
    return steps


def pack_spectra(density_db: Floats, envelope_prominences: Floats, frame_length: int, rate: float) -> Array:
    """Return (capture, 2, point) bytes of the density re the mean square, and of the maximum envelope spectrum."""
    levels = np.empty((len(density_db), 2, POINT_COUNT), np.float32)
    levels[:, 0] = density_db - _SPECTRUM_FLOOR_DB
    starts = get_point_start_bins(envelope_prominences.shape[2], rate / frame_length, get_envelope_rate(rate) / 2)
    levels[:, 1] = np.maximum.reduceat(envelope_prominences.max(axis=1), starts, axis=1) * DB_PER_LN
    return quantize_levels(levels)


def unpack_spectra(packed_spectra: Array, overall_level_db: float) -> Array:
    """Return (2, point) dB: the spectrum re 1 g²/Hz or its own unit, and the envelope spectrum re its noise floor."""
    levels = packed_spectra * np.float32(1 / STEPS_PER_DB)
    levels[0] += overall_level_db + _SPECTRUM_FLOOR_DB
    return levels.astype(np.float16)


def _list_fault_orders(bearings: tuple[Bearing, ...], gears: tuple[Gear, ...]) -> dict[str, float]:
    orders = {"shaft": 1.0}
    for number, bearing in enumerate(bearings, 1):
        suffix = f" {number}" if len(bearings) > 1 else ""
        orders[f"outer race{suffix}"], orders[f"inner race{suffix}"] = bearing.bpfo, bearing.bpfi
        orders[f"rolling element{suffix}"], orders[f"cage{suffix}"] = bearing.ball_defect, bearing.ftf
    for number, gear in enumerate(gears, 1):
        suffix = f" {number}" if len(gears) > 1 else ""
        members = ("sun", "planet", "ring") if len(gear.impacts) > 2 else ("input", "output")
        orders[f"gear mesh{suffix}"] = gear.mesh
        orders |= {f"{member} tooth{suffix}": order for member, order in zip(members, gear.impacts, strict=False)}
    return orders


def build_snapshot(
    spectra: Array,
    baseline_spectra: Array | None,
    rate: float,
    shaft_hz: float,
    bearings: tuple[Bearing, ...],
    gears: tuple[Gear, ...],
) -> SpectrumSnapshot:
    spectrum_baseline, envelope_baseline = (None, None) if baseline_spectra is None else baseline_spectra
    orders = _list_fault_orders(bearings, gears) if shaft_hz else {}
    return SpectrumSnapshot(
        spectrum_hz=get_point_frequencies(rate / 2).astype(np.float32),
        spectrum=spectra[0],
        spectrum_baseline=spectrum_baseline,
        envelope_hz=get_point_frequencies(get_envelope_rate(rate) / 2).astype(np.float32),
        envelope=spectra[1],
        envelope_baseline=envelope_baseline,
        marks={name: order * shaft_hz for name, order in orders.items()},
    )
