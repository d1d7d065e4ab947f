"""The thresholds of fault classification.

Their source is empirical: they were set on the simulator and the public recordings of `benchmarks/diagnosis.py`. A name
ending in `_ln` is a natural logarithm of power, and one ending in `_bins` is in bins of the spectrum.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Scoring:
    """A fault score is a harmonic level over the threshold that these give."""

    cage_sideband_revolutions: float = 7.0  # in fewer, cage sidebands merge with their carrier
    hump_weight: float = 3.0
    hump_deviations: float = 3.0
    # Shaft and blade harmonics beat like impacts, in bands that start below this order.
    tonal_band_order: float = 12.0
    tonal_band_factor: float = 1.5

    # With no baseline. Healthy bearings show their orders too, the more clearly the longer the frame.
    absolute_ln: float = 3.6
    absolute_slope: float = 0.55  # per natural logarithm of the time-bandwidth product over its reference
    reference_time_bandwidth: float = 6000.0
    min_bandwidth_hz: float = 3000.0
    kurtosis_credit_ln: float = 0.5  # per dB of kurtosis over the next value: a damaged bearing is also impulsive
    min_credited_kurtosis_db: float = 0.5
    lowest_band_credit_fraction: float = 0.4  # that band also swells as rolling elements pass through the load zone
    min_absolute_ln: float = 0.35
    min_absolute_ln_per_second: float = 0.25  # of frame length, up to one second
    min_absolute_deviations: float = 3.0
    cage_and_gear_factor: float = 1.4  # healthy machines, and gears most, are modulated once per revolution
    review_score: float = 0.8

    # With a baseline.
    certain_distance: float = 1.2  # past it, harmonics only have to identify the component
    certain_threshold_fraction: float = 0.7
    first_impact_band: int = 3
    new_power_exponent: int = 4  # faint harmonics cannot explain a band that has become much louder
    explaining_kurtosis_db: float = 3.0  # unless its kurtosis has risen by this much
    min_search_max_fraction: float = 0.4  # or else old peaks merely seem new, as another speed was estimated
    averaging_weight: float = 2 / 3  # of earlier captures in the order features
    max_averaging_ln: float = 0.3  # so that one capture's peaks cannot last for several votes

    min_tone_prominence_ln: float = 2.0
    tracked_skirt_ln: float = 9.0  # a noise floor this far below an order-tracked tone may be its skirt
    shaft_power_ratio: float = 2.0  # over healthy; a small tone can rise by much and mean nothing
    anomalous_shaft_power_ratio: float = 1.1
    max_shaft_velocity_deficit_db: float = 5.0
    broadband_order: float = 25.0  # a shaft tone must rise by more than the bands above this order
    broadband_margin_db: float = 2.0
    high_order_credit_db: float = 6.0
    mesh_load_margin_ln: float = 0.7  # load alone makes a healthy mesh louder
    mesh_band_margin_db: float = -3.0


@dataclass(frozen=True, slots=True)
class Classification:
    min_probability: float = 0.8  # a wrong class sends a crew to the wrong job
    max_runner_up_fraction: float = 0.6  # of the leading bearing series
    min_search_max_fraction: float = 0.7  # a much higher series at another speed is an undescribed component's
    min_tone_prominence_ln: float = 1.0
    min_tone_delta_ln: float = 0.7
    min_sideband_ln: float = 1.0  # that an explanation mentions
    max_broadened_delta_ln: float = 0.8  # below it, a ball's evidence is its broadened peaks


@dataclass(frozen=True, slots=True)
class Interference:
    twice_line_hz: tuple[float, float] = (100.0, 120.0)  # magnetic forces peak twice per cycle of the mains
    resolution_bins: float = 1.5
    refined_search_fraction: float = 0.02
    sideband_search_fraction: float = 0.005
    search_step_count: int = 161
    noise_deviations: float = 2.0
    max_slip: float = 0.05  # of a lightly loaded bearing that skids

    competing_level_fraction: float = 0.8
    carrier_level_ratio: float = 1.2
    min_carrier_order: float = 1.5
    related_rate_tolerance: float = 0.04
    max_competing_harmonic: int = 64
    max_residual_fraction: float = 0.5  # of the peaks that a competing series leaves unexplained
    harmonic_tolerance: float = 0.003

    max_mains_hz: float = 1000.0  # higher rates lie near some multiple of the mains by chance
    mains_sideband_fraction: float = 0.5
    mains_tolerance: tuple[float, float] = (0.2, 0.0015)  # bins, plus a fraction of the rate
    shaft_sideband_fraction: float = 0.4
    shaft_sideband_noise_fraction: float = 0.8
    shaft_tolerance: tuple[float, float] = (0.3, 0.003)
    max_tolerance_fraction: float = 0.01  # a rate that is known less well is synchronous with nothing
    hum_tolerance_bins: float = 0.7


SCORING, CLASSIFICATION, INTERFERENCE = Scoring(), Classification(), Interference()
