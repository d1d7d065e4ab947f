"""A short run of the fault injection suite, and proof that it detects bugs."""

import math
from functools import partial

import pytest

from tests.chaos import faults
from tests.chaos.deployment import Deployment


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, servers):
    with Deployment(tmp_path_factory.mktemp("chaos"), seed=1) as deployment:
        yield deployment


def assert_recovered(result):
    assert (result.lost_count, result.duplicate_count, result.matches_reference) == (0, 0, True)
    assert math.isfinite(result.recovery_seconds)


@pytest.mark.parametrize(
    "fault",
    [
        partial(faults.crash_at_failpoint, "shift", "after-output"),
        faults.roll_back_redis,
        faults.exhaust_redis_memory,
        partial(faults.send_malformed_messages, "latents"),
        faults.send_invalid_captures,
    ],
    ids=["crash", "redis rollback", "redis out of memory", "malformed messages", "invalid captures"],
)
def test_store_matches_the_reference_run_after_a_fault(deployment, fault):
    assert_recovered(deployment.inject_fault(fault))


@pytest.mark.parametrize(
    ("bug", "stage", "failpoint", "error_field"),
    [
        ("no-deduplication", "shift", "after-output", "duplicate_count"),
        ("acknowledge-first", "features", "before-output", "lost_count"),
    ],
)
def test_deliberate_worker_bug_is_detected(deployment, bug, stage, failpoint, error_field):
    (deployment.failpoint_directory / bug).touch()
    try:
        result = deployment.inject_fault(partial(faults.crash_at_failpoint, stage, failpoint))
    finally:
        (deployment.failpoint_directory / bug).unlink()
    assert getattr(result, error_field) > 0 and not result.matches_reference


def test_embedded_runtime_killed_around_its_write_counts_each_capture_once(tmp_path):
    with Deployment(tmp_path, seed=2, embedded=True) as deployment:
        for failpoint in ("before-state", "after-state"):
            assert_recovered(deployment.inject_fault(partial(faults.crash_at_failpoint, "embedded", failpoint)))
