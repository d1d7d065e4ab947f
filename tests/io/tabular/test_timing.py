import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.io.tabular.timing import Timing, estimate_timing

SAMPLE_RATES = st.sampled_from([800, 995, 1000, 1600, 3200, 6667, 12000, 20480, 25600, 26667, 51200])


@given(SAMPLE_RATES, st.integers(0, 9), st.sampled_from([0, 17.3, 1.7e9]))
def test_rounded_timestamps_give_the_rate_and_no_gap(rate, decimals, start):
    timing = estimate_timing((start + np.arange(4 * rate) / rate).round(decimals), 1)
    assert timing.rate == pytest.approx(rate, rel=1e-3)
    assert timing.gaps == ()


@given(SAMPLE_RATES, st.integers(3, 9), st.floats(0.01, 500), st.floats(0.01, 0.99))
def test_gap_is_located_and_does_not_bias_the_rate(rate, decimals, gap_seconds, gap_position):
    times, gap_index = np.arange(2 * rate) / rate, int(gap_position * 2 * rate)
    times[gap_index:] += gap_seconds
    timing = estimate_timing(times.round(decimals), 1)
    assert timing.rate == pytest.approx(rate, rel=1e-3)
    assert timing.gaps == ((gap_index, pytest.approx(gap_seconds, abs=2e-3)),)


@pytest.mark.parametrize("dropped_indices", [[5000], [1, 9998], [100, 103, 7000], list(range(500, 9000, 500))])
def test_single_dropped_samples_are_gaps(dropped_indices):
    timing = estimate_timing(np.delete(np.arange(10000) / 25600, dropped_indices).round(7), 1)
    assert timing.rate == 25600
    assert [gap.sample for gap in timing.gaps] == [
        index - earlier_count for earlier_count, index in enumerate(dropped_indices)
    ]


@pytest.mark.parametrize(
    "distort_times",
    [
        lambda times, rng: times + rng.normal(0, 0.15 / 3200, len(times)),
        lambda times, rng: np.maximum.accumulate(times + (rng.random(len(times)) < 0.002) * 3 / 3200),
        lambda times, rng: np.repeat(times[::32], 32),
        lambda times, rng: np.repeat(times[::32] + rng.normal(0, 1e-3, len(times) // 32), 32),
        lambda times, rng: np.repeat(times[::32], 32) + np.arange(len(times)) % 32 * 1e-5,
        lambda times, rng: np.where(np.arange(len(times)) % 128, np.nan, times),
        lambda times, rng: (times + 3000).astype(np.float32),
        lambda times, rng: np.array([float(f"{time:.4g}") for time in times]),
    ],
    ids=[
        "jitter",
        "late timestamps",
        "per block",
        "per late block",
        "drained buffer",
        "sparse timestamps",
        "float32",
        "4 digits",
    ],
)
def test_timestamp_jitter_and_quantization_are_not_gaps(distort_times):
    timing = estimate_timing(distort_times(np.arange(64000) / 3200, np.random.default_rng(1)), 1)
    assert timing.rate == pytest.approx(3200, rel=1e-3)
    assert timing.gaps == ()


@pytest.mark.parametrize(
    "times",
    [
        np.sort(np.random.default_rng(0).random(5000)),
        np.flatnonzero(np.random.default_rng(0).random(20000) > 0.05) / 1000,
        np.append(np.arange(5000) / 1000, 5 + np.arange(5000) / 1250),
        np.repeat(np.arange(10) * 600.0, 1024),
        np.zeros(1000),
    ],
    ids=["random", "lossy", "changing rate", "bursts", "constant"],
)
def test_non_uniform_timestamps_give_no_rate_and_a_reason(times):
    timing = estimate_timing(times, 1)
    assert timing.rate is None
    assert timing.unknown_rate_reason != Timing(None).unknown_rate_reason


def test_excel_serial_dates_give_the_rate():
    assert estimate_timing(45000.5 + np.arange(5000) / 1000 / 86400, None).rate == 1000
