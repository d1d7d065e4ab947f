"""The dead-letter circuit breaker."""

import pytest
from msgspec.structs import replace

from rotorwatch.errors import Fatal
from rotorwatch_services.runtime.dead_letters import DeadLetterCircuitBreaker, create_dead_letter
from rotorwatch_services.stages.stage import Item, Rejection
from tests.simulated_captures import simulate_captures

WINDOW_SOURCE_COUNT = DeadLetterCircuitBreaker.WINDOW_SOURCE_COUNT


def create_items(machine_numbers):
    [capture] = simulate_captures("pump", 1, healthy=1)
    origins = [replace(capture.origin, machine=str(number)) for number in machine_numbers]
    return [Item(0, 0, replace(capture, origin=origin)) for origin in origins]


def reject_items(items, reason):
    return [Rejection(item, reason) for item in items]


def test_breaker_trips_when_most_machines_fail_but_not_on_a_flood_from_one_machine():
    breaker = DeadLetterCircuitBreaker()
    flood = create_items([0] * 1000)
    breaker.record_batch(flood + create_items(range(WINDOW_SOURCE_COUNT)), reject_items(flood, "bad"), [])
    small_fleet = create_items(index % 10 for index in range(2000))
    with pytest.raises(Fatal, match=r"10 of the last 10 .* no model"):
        breaker.record_batch(small_fleet, reject_items(small_fleet, "no model"), [])


def test_breaker_trips_when_most_messages_are_undecodable():
    undecodable = [create_dead_letter("shift", "format 2", b"")] * WINDOW_SOURCE_COUNT
    with pytest.raises(Fatal, match="format 2"):
        DeadLetterCircuitBreaker().record_batch(create_items(range(10)), [], undecodable)
