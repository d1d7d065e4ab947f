"""The thresholds of anomaly detection.

Unless a field names a standard, its source is empirical: it was set on the simulated healthy fleet and the public
recordings of `benchmarks/diagnosis.py`, which measures the false-positive rate that results. A name ending in `_ln` is
a natural logarithm of power.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The anomaly threshold of a feature is its minimum plus a multiple of its standard deviation."""

    # Load and running-in move the low bands most; damage shows first in the high ones.
    low_band_db: float = 12.0
    high_band_db: float = 8.0
    band_transition_hz: tuple[float, float] = (1000.0, 2000.0)
    band_transition_rate_divisors: tuple[float, float] = (12.0, 6.0)  # where the sample rate is too low for those
    overall_db: float = 5.0
    velocity_db: float = 7.0
    kurtosis_db: float = 5.0
    envelope_peak_db: float = 6.0
    harmonic_ln: float = 0.4
    tone_ln: float = 1.3

    deviations: float = 1.5
    kurtosis_deviations: float = 2.0
    harmonic_deviations: float = 2.5
    min_total_deviations: float = 4.0

    # Standard deviations that estimation alone causes, however steady the machine.
    band_deviation_db: float = 4.3  # over the square root of bandwidth × duration
    band_deviation_range_db: tuple[float, float] = (0.1, 4.0)  # added, and the cap before that
    velocity_deviation_db: float = 0.4  # over the square root of the duration in seconds
    kurtosis_deviation_db: float = 0.2
    envelope_peak_deviation_db: float = 0.7
    tone_deviation_ln: float = 0.2
    harmonic_deviation_ln: float = 0.1  # over the capture count, on top of that of noise

    # Harmonics that a healthy machine has fluctuate by more than a few captures can show.
    healthy_harmonic_fraction: float = 0.55  # over the square root of the capture count
    max_healthy_harmonic_ln: float = 1.2

    # The spectral shape is the RMS of the band deltas, each over its own limit, after removing a common gain.
    shape_db: float = 2.7
    shape_deviations: float = 9.0
    max_shape_db: float = 7.0
    max_shape_deviations: float = 2.0
    shape_gain_range_db: tuple[float, float] = (-6.0, 3.5)  # attributed to the sensor or the load
    shape_decrease_weight: float = 0.56  # a band that falls is weaker evidence than one that rises
    max_shape_term: float = 6.0  # so that it takes three bands to exceed the threshold


@dataclass(frozen=True, slots=True)
class Compensation:
    """Adjustments for a capture that differs from the baseline in length or speed. Speed offsets are logarithms."""

    short_capture_fraction: float = 0.8
    min_frame_offset: float = 0.05
    leaking_band_count: int = 2  # the lowest bands, into which a shorter frame leaks more of a neighbouring tone
    min_speed_offset: float = 0.004
    saturation_speed_offset: float = 0.15  # at which 63% of the margins apply
    other_tag_margin_fraction: float = 0.5
    level_slope_db: float = 15.0  # per unit of speed offset
    tone_slope_ln: float = 3.5
    margin_db: float = 10.0
    low_band_margin_db: float = 16.0  # also for velocity
    low_band_count: int = 4
    kurtosis_margin_db: float = 3.0
    envelope_peak_margin_db: float = 6.0
    harmonic_margin_ln: float = 1.4
    tone_margin_ln: float = 3.0
    interpolation_margin_fraction: float = 0.6  # of those margins, between two learned speeds
    max_speed_correction: float = 0.04  # past it, shaft tones were learned at other frequencies


@dataclass(frozen=True, slots=True)
class Learning:
    # A default period needs one of these pairs of captures and seconds: a stream, sparse captures, a stopped clock.
    periods: tuple[tuple[int, float], ...] = ((100, 1800.0), (20, 7 * 86400.0), (3600, 0.0))
    timeout_periods: float = 3.0  # of the sensor, after which a rarely visited state stops learning
    max_step_seconds: float = 86400.0  # that one capture adds to the time spent learning
    max_progress: float = 0.99  # reported before learning has ended

    speed_tolerance: float = 0.04  # either side of a state's speed
    wide_speed_tolerance: float = 0.15  # once there are `narrow_state_count` states
    narrow_state_count: int = 10
    max_state_count: int = 16
    max_mode_count: int = 8  # per state
    max_stated_mode_count: int = 3  # per state whose captures give a speed or a tag
    max_accepted_mode_count: int = 3  # that earlier `new_state` outcomes added and that the next one keeps

    max_drift_db: float = 1.0  # learning continues while the level drifts by more
    drift_memory_captures: int = 8
    min_drift_weight: float = 0.02
    min_spectrum_weight: float = 1 / 16  # float16 cannot represent smaller updates
    established_count: int = 8  # captures that make a mode a reference
    min_late_mode_count: int = 3
    max_outlier_count: int = 2  # captures in a mode of outliers
    outlier_majority_ratio: int = 4  # times as many as the largest mode must have
    max_loud_outlier_fraction: float = 0.05  # of all captures, in a mode that is far louder than every other
    outlier_distance: float = 2.0
    refinement_count: int = 50  # normal captures from which a finished state learns what it lacks
    max_total_mode_count: int = 16  # with those of speeds that the signal showed after learning
    unresolved_critical_count: int = 3  # critical captures after which a new operating state is not learned
    review_rejection_count: int = 3

    # At a stated speed or load, only a fault makes a machine this much louder.
    rejection_overall_db: float = 3.0
    rejection_bands_db: float = 10.0
    rejection_distance: float = 2.0
    rejection_kurtosis_db: float = 2.5  # with no speed or load stated, a louder capture must also be more impulsive
    max_normal_distance: float = 0.99  # reported for a capture whose distance is not held against it
    max_neighbor_speed_ratio: float = 2.0
    review_neighbor_distance: float = 1.5

    # The median rise of the bands that a speed or a tag which has not been learned cannot explain.
    broadband_rise_db: float = 7.0
    broadband_slope_db: float = 12.0  # more, per natural logarithm of the ratio to the nearest learned speed
    other_tag_rise_db: float = 12.0
    extrapolation_slope_db: float = 20.0  # on top of the limits of single features, per the same logarithm
    tonal_rise_db: float = 6.0  # of velocity, past its limit and the broadband rise, while a state is learning
    accepted_velocity_ratio: float = (
        1.4  # of the velocity that `new_state` accepted, up to which no default limit applies
    )
    accepted_rise_db: float = 5.0  # over the overall and velocity levels that it accepted

    # Against the baseline from before a command.
    max_gain_spread_db: float = 2.0  # standard deviation of band deltas that a change of gain explains
    fault_similarity_fraction: float = 0.5  # of the distance from healthy, within which the old fault persists
    common_band_fraction: float = 0.35  # of the lower of two sample rates
    common_band_rise_db: float = 8.0


@dataclass(frozen=True, slots=True)
class Clocks:
    history_length: int = 4  # capture times that are kept
    max_late_count: int = 12  # late captures in a row, after which the clock is taken to have been set back
    # Captures in a row from before a command, after which the clock is taken to be slow.
    max_real_time_ignored_count: int = 12  # that arrive as fast as they are stamped, as a backlog does not
    max_uncertain_ignored_count: int = 24  # where the clock was already off
    max_ignored_count: int = 1000
    max_real_time_ratio: float = 2.0
    max_upload_delay_seconds: float = 7 * 86400.0  # a longer lag is the clock's error
    max_lead_seconds: float = 300.0


@dataclass(frozen=True, slots=True)
class Stops:
    level_drop_db: float = 12.0  # in every band, below the quietest mode
    certain_level_drop_db: float = 24.0
    speed_slope_db: float = 40.0  # per decade: a slower machine is quieter
    noise_floor_g: float = 0.006  # of a low-cost MEMS sensor
    certain_rest_g: float = 0.0005
    # White noise has a flat density, apart from the lowest and highest bands.
    flat_bands: tuple[int, int] = (3, -2)
    flatness_db: float = 5.0
    max_tone_db: float = 6.0
    max_start_kurtosis_db: float = 3.0  # a more impulsive rise is a fault, and not a start
    max_rest_noise_db: float = -36.0  # re 1 g: louder noise is a running machine's
    broadband_step_db: float = 6.0  # of the median band: a stop or a start changes more than a tone
    running_drop_db: float = 6.0  # within this of the quietest mode, the machine runs whatever speed is stated
    running_velocity_mm_s: float = 4.5  # the same with no baseline. ISO 20816-3: past zone B for most machines


@dataclass(frozen=True, slots=True)
class Criticality:
    """How far past its anomaly threshold a feature is critical. An unclassified anomaly must go further."""

    band_db: float = 8.0
    velocity_db: float = 8.0
    growth_db: float = 6.0  # of the overall level since the anomaly began
    unclassified_overall_db: float = 3.0  # 0 with new impacts
    unclassified_band_db: float = 6.0
    unclassified_band_overall_db: float = -1.5  # that the overall level must reach beside such a band
    unclassified_velocity_db: float = 12.0
    unclassified_growth_db: float = 7.5
    impact_envelope_peak_db: float = 3.0
    first_band: int = 2
    top_band_count: int = 2
    onset_weight: float = 0.1  # of each healthy capture in the level that growth is measured from


@dataclass(frozen=True, slots=True)
class Signals:
    rate_tolerance: float = 0.07  # a wireless sensor's clock may be 6% off
    transient_window: int = 8  # captures
    recurring_transient_count: int = 4  # in the window: so many are the machine's own
    consecutive_transient_count: int = 3
    impulsive_kurtosis_db: float = 6.0  # few healthy machines reach it
    max_velocity_mm_s: float = 11.0  # ISO 20816-3: zone D for every machine group
    # Where no ISO group is given: 1.5 times that, and the second step above it in the standard's series.
    default_velocity_limits_mm_s: tuple[float, float] = (16.5, 28.0)
    # Periodic impacts: both in one band. Healthy public recordings reach a kurtosis of 3.8 dB.
    impact_kurtosis_db: float = 5.0
    impact_envelope_peak_db: float = 17.0  # for frames of 1 s or more
    impact_envelope_peak_slope_db: float = 5.0  # less, per decade by which a frame is shorter

    min_unit_change_db: float = 15.0  # less than between any two common units, and more than a change of range
    max_unit_residual_db: float = 24.0
    # A slipped sensor keeps the low bands and loses the high ones.
    retained_band_hz: tuple[float, float] = (15.0, 150.0)
    retained_drop_db: float = 5.0
    lost_band_hz: float = 600.0
    lost_drop_db: float = 15.0
    lost_slope_db: float = 20.0  # more, per natural logarithm of a lower speed
    common_unit_gains_db: tuple[float, ...] = (0.0, 19.8, 60.0)  # of g, m/s² and mg
    unit_tolerance_db: float = 6.0
    # A gateway that resends one buffer under new times. Arrival time counts, so that a replayed test signal does not.
    min_repeat_count: int = 8
    min_repeat_seconds: float = 3600.0


THRESHOLDS, COMPENSATION, LEARNING = Thresholds(), Compensation(), Learning()
STOPS, CRITICALITY, SIGNALS = Stops(), Criticality(), Signals()
CLOCKS = Clocks()
