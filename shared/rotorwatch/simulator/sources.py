"""The sources of vibration: tones, friction noise and fault impacts."""

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.kinematics import Gear
from rotorwatch.simulator.context import CaptureContext
from rotorwatch.simulator.machines import PASSBAND_FRACTION, SHAFT_ORDERS, Stream, sample_log_uniform

_BEARING_FAULTS = ("inner_race", "outer_race", "rolling_element", "ball", "cage")
_MM_S2_PER_G = 9806.65


def generate_shaft_harmonics(context: CaptureContext, fault: str | None, size: float) -> Floats:
    machine_rng = context.create_machine_rng(Stream.SHAFT)
    shaft_hz = context.shaft_hz * context.grid_speeds
    # A speed change moves each order across the low-frequency resonances of the structure.
    log_gains = machine_rng.uniform(0, 0.5) * np.sin(
        machine_rng.uniform(3, 9) * np.log(SHAFT_ORDERS * shaft_hz) + machine_rng.uniform(0, 7)
    )
    signature = np.zeros(len(SHAFT_ORDERS))
    order_gains, shape = machine_rng.lognormal(0, 0.35, len(SHAFT_ORDERS)), machine_rng.random(4)
    match fault:
        case "unbalance":
            signature[[1, 3]] = 1, 0.06 * shape[0]
        case "misalignment":
            signature[[1, 3, 5, 7]] = 0.15 + 0.4 * shape[0], 0.9, 0.35 * shape[1], 0.2 * shape[2]
        case "looseness":
            decay = np.maximum(SHAFT_ORDERS, 1) ** -(0.5 + 0.5 * shape[0])
            signature = 0.5 * order_gains * decay / (1 + (SHAFT_ORDERS / 10) ** 4)
            signature[::2] *= 0.5 * shape[1] if shape[2] < 0.6 else 0
    nominal_velocities = np.hypot(context.properties.order_velocities_mm_s, signature * (11 + 7 * shape[3]) * size)
    velocities_mm_s = nominal_velocities * np.exp(log_gains) * context.relative_speed * context.grid_speeds
    amplitudes_g = velocities_mm_s * 2 * np.pi * SHAFT_ORDERS * shaft_hz / _MM_S2_PER_G
    return context.generate_harmonics(context.shaft_angles / 2, shaft_hz / 2, amplitudes_g, machine_rng)


def generate_gear_mesh(context: CaptureContext, fault: str | None, size: float) -> Floats:
    waveform = np.zeros(len(context.shaft_angles), np.float32)
    faulty_gear, fault_order = _select_faulty_gear(context) if fault == "gear" else (None, 0.0)
    for index, gear in enumerate(context.machine.gears):
        machine_rng = context.create_machine_rng(Stream.FIRST_GEAR_STAGE + index)
        mesh_amplitude = 60 * context.friction_density * sample_log_uniform(machine_rng, 0.3, 3)
        amplitudes = mesh_amplitude * machine_rng.lognormal(0, 0.6, 6) / np.arange(1, 7)
        # Runout modulates even a healthy mesh, and so do planets as they pass the sensor.
        depths = machine_rng.uniform(0.02, 0.25, len(gear.impacts))
        if len(depths) == 3:
            depths *= 0.3, 0.3, 3
        modulation = sum(
            depth * (context.generate_modulation(order) - 0.5)
            for depth, order in zip(depths.tolist(), gear.impacts, strict=True)
        )
        if gear is faulty_gear:
            # The modulation lasts only while the damaged tooth is in mesh, which produces wide sideband families.
            sharpness = (gear.mesh / fault_order) ** 2 / 12
            modulation = modulation + 6 * size * context.generate_modulation(fault_order, sharpness)
            amplitudes *= 1 + size * np.linspace(0.5, 2, 6)
        phase_cycles = context.shaft_angles * gear.mesh + 0.1 * modulation
        amplitudes = amplitudes * context.grid_speeds**context.properties.speed_exponent
        mesh_hz = gear.mesh * context.shaft_hz * context.grid_speeds
        mesh = context.generate_harmonics(phase_cycles, mesh_hz * 1.1, amplitudes, machine_rng)
        waveform += mesh * (1 + modulation) * (0.4 + 0.6 * context.load)
    return waveform


def _select_faulty_gear(context: CaptureContext) -> tuple[Gear, float]:
    """The stage that has the damaged tooth, and the tooth's impact order."""
    machine_rng = context.create_machine_rng(Stream.FAULTY_GEAR)
    gear = context.machine.gears[machine_rng.integers(len(context.machine.gears))]
    return gear, gear.impacts[machine_rng.integers(len(gear.impacts))]


def generate_interference(context: CaptureContext) -> Floats:
    """Supply harmonics, rotor bar pass, inverter switching and the tones of adjacent machines."""
    machine_rng, density = context.create_machine_rng(Stream.INTERFERENCE), context.properties.friction_density
    times = np.arange(len(context.shaft_angles)) / context.sample_rate_hz + context.rng.uniform(0, 100)
    has_inverter = machine_rng.random() < 0.4
    supply_hz: float | Array = context.properties.mains_hz * (context.relative_speed if has_inverter else 1)
    supply_cycles = times * supply_hz
    if has_inverter and context.variation is not None:
        supply_cycles = (times[0] + np.cumsum(context.variation.speeds) / context.sample_rate_hz) * supply_hz
        supply_hz *= context.grid_speeds
    amplitudes = density * sample_log_uniform(machine_rng, 0.3, 10) * machine_rng.lognormal(0, 0.8, 12)
    amplitudes = amplitudes * np.resize([0.25, 1], 12) / np.arange(1, 13) ** 0.7  # even harmonics dominate
    waveform = context.generate_harmonics(supply_cycles, supply_hz, amplitudes, machine_rng)
    rotor_bar_count = int(machine_rng.integers(26, 60))
    rotor_bar_hz = rotor_bar_count * context.shaft_hz * context.grid_speeds
    switching_hz = float(machine_rng.choice([2000, 2500, 4000, 5000, 8000]))
    for is_present, phase_cycles, carrier_hz in (
        (machine_rng.random() < 0.5, context.shaft_angles * rotor_bar_count, rotor_bar_hz),
        (has_inverter, times * switching_hz, switching_hz),
    ):
        amplitudes = density * sample_log_uniform(machine_rng, 2, 40) * np.array([1, 0.4])
        if is_present:
            modulation = np.cos(4 * np.pi * (supply_cycles % 1).astype(np.float32))  # at twice the supply frequency
            carrier = context.generate_harmonics(phase_cycles, carrier_hz + 2 * supply_hz, amplitudes, machine_rng)
            waveform += carrier * (1 + machine_rng.uniform(0.2, 0.9) * modulation)
    for tone_hz in sample_log_uniform(machine_rng, 12, 6000, int(machine_rng.integers(0, 4))):
        tone_amplitude = density * sample_log_uniform(machine_rng, 1, 15) * min(1, tone_hz / 100)
        amplitudes = tone_amplitude * machine_rng.random(3) ** [0, 2, 4]
        waveform += context.generate_harmonics(times * tone_hz, tone_hz, amplitudes, machine_rng)
    return waveform


def generate_pressure_ripple(context: CaptureContext) -> Floats:
    """Piston pass harmonics of a hydraulic motor, and of its pump, whose speed the engine's governor holds."""
    machine_rng, pistons = context.create_machine_rng(Stream.HYDRAULICS), context.machine.pistons
    pressure_gain = context.properties.friction_density * (0.3 + 0.7 * context.load)
    motor_amplitudes, pump_amplitudes = (
        pressure_gain * sample_log_uniform(machine_rng, low, high) * machine_rng.lognormal(0, 0.5, 6) / np.arange(1, 7)
        for low, high in ((10, 80), (3, 30))
    )
    motor_hz = pistons * context.shaft_hz * context.grid_speeds
    motor_amplitudes = motor_amplitudes * context.relative_speed * context.grid_speeds
    motor = context.generate_harmonics(context.shaft_angles * pistons, motor_hz, motor_amplitudes, machine_rng)
    pump_hz = machine_rng.uniform(225, 330) * (1 - 0.03 * context.load)  # nine pistons; the governor droops under load
    pump_cycles = np.arange(len(motor)) * pump_hz / context.sample_rate_hz + context.rng.random()
    return motor + context.generate_harmonics(pump_cycles, pump_hz, pump_amplitudes, machine_rng)


def generate_friction_noise(context: CaptureContext, fault: str | None, size: float) -> Floats:
    """White noise of unit density, modulated at the shaft, blade pass and mesh orders as on healthy machines."""
    machine_rng = context.create_machine_rng(Stream.FRICTION)
    envelope = np.ones(len(context.shaft_angles), np.float32)
    max_shaft_hz = context.shaft_hz * float(np.max(context.grid_speeds))
    for order in (
        1.0,
        context.machine.pistons or context.properties.blade_count,
        *(gear.mesh for gear in context.machine.gears),
    ):
        depth, sharpness = 0.9 * machine_rng.random() ** 2, sample_log_uniform(machine_rng, 1, 8)
        # The modulation has about `sharpness` harmonics, and all must lie in the passband.
        if order and (max_harmonic := PASSBAND_FRACTION * context.sample_rate_hz // (order * max_shaft_hz)):
            envelope += depth * context.generate_modulation(order, min(sharpness, max_harmonic))
    # Debris roughens the whole raceway as a spall grows.
    wear_gain = 1 + 2 * size**2 if fault in _BEARING_FAULTS else 1
    gain = np.sqrt(context.sample_rate_hz / 2) * wear_gain * context.rng.lognormal(0, 0.025) / envelope.mean()
    return context.rng.standard_normal(len(envelope), np.float32) * envelope * np.float32(gain)


def generate_fault_impacts(context: CaptureContext, fault: str | None, size: float) -> Floats | None:
    machine_rng = context.create_machine_rng(Stream.IMPACTS)
    bearing, slip = context.machine.bearing, context.properties.cage_slip
    relative_rms = (4 * size + 10 * size**2) * machine_rng.uniform(0.8, 1.5)
    jitter = sample_log_uniform(machine_rng, 0.001, 0.012)
    amplitude_sigma, modulation_depth = machine_rng.uniform(0.08, 0.4), machine_rng.uniform(0.5, 1)
    cage_order = bearing.ftf * (1 - slip)
    if fault == "rolling_element":
        fault = "cage" if machine_rng.random() < 0.2 else "ball"
    # A defect produces impacts at `impact_order`, and passes through the load zone at `modulation_order`.
    match fault:
        case "outer_race":
            impact_order, modulation_order = bearing.bpfo * (1 - slip), bearing.shaft
            modulation_depth = 0.4 * machine_rng.random() ** 2
        case "inner_race":
            impact_order, modulation_order = bearing.bpfi + bearing.bpfo * slip, bearing.shaft
        case "ball":
            impact_order, modulation_order = 2 * bearing.bsf * (1 - slip), cage_order
            amplitude_sigma += 0.2
        case "cage":
            impact_order, modulation_order, modulation_depth = cage_order, cage_order, 0
            amplitude_sigma += 0.1
        case "gear":
            gear, impact_order = _select_faulty_gear(context)
            modulation_order, jitter = impact_order, 0
            amplitude_sigma /= 2
            if len(gear.impacts) == 3 and impact_order != gear.impacts[2]:
                # The planet carrier's order, for a sun at order 1.
                modulation_order = gear.impacts[2] / (gear.impacts[0] + gear.impacts[2])
            modulation_depth *= 0.6 * (modulation_order != impact_order)
        case "looseness":
            impact_order, modulation_order, jitter = float(machine_rng.choice([1, 2])), 0.5, 0
            amplitude_sigma += 0.3
            relative_rms *= machine_rng.uniform(0, 0.4)
        case _:
            return None
    angles = context.sample_impact_angles(impact_order, jitter)
    if fault == "ball" and (tumbling_rng := context.create_machine_rng(Stream.BALL_TUMBLING)).random() < 0.5:
        angles = _apply_ball_tumbling(context, angles, impact_order, tumbling_rng.uniform(3, 12))
    load_zone = np.maximum(0, (np.cos(2 * np.pi * modulation_order * angles) + 0.6) / 1.6) ** 1.5
    modulation = 1 - modulation_depth + modulation_depth * load_zone
    weights = modulation * context.rng.lognormal(0, amplitude_sigma, len(angles))
    if fault == "ball":
        weights[::2] *= machine_rng.uniform(0.4, 1)  # the defect contacts the inner and outer race alternately
    return context.generate_impulse_train(angles, weights, impact_order, relative_rms)


def _apply_ball_tumbling(context: CaptureContext, angles: Array, order: float, burst_length: float) -> Array:
    """A tumbling ball's defect leaves the raceway after about `burst_length` impacts, and returns at a random phase."""
    rng = context.rng
    burst_ends = np.cumsum(rng.uniform(0.5, 1.5, len(angles)) * burst_length)
    burst_indices = burst_ends.searchsorted(np.arange(len(angles)) + rng.uniform(0, burst_length))
    shifted_angles = angles + rng.random(len(angles) + 1)[burst_indices] / order
    is_in_contact = (burst_indices + rng.integers(2)) % 2 == 0
    return shifted_angles.compress(is_in_contact & (shifted_angles < context.shaft_angles[-1]))
