"""The dependencies that a runtime injects into the HTTP services, ingest and the console."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from rotorwatch.config.fleet import Fleet
from rotorwatch.records import Capture, Command
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import Store


@dataclass(frozen=True)
class ServiceContext:
    settings: Settings
    # Returns the latest valid contents of the fleet file.
    get_fleet: Callable[[], Fleet]
    # Read-only. Its methods block, so call them in a thread. They raise TryLater while the store is unreachable.
    store: Store
    # Returns once the records are stored durably, or raises TryLater.
    publish: Callable[[Sequence[Capture | Command]], Awaitable[None]]
    # Stores a rejected MQTT payload. Its arguments are the payload, the reason and the MQTT topic.
    publish_dead_letter: Callable[[bytes, str, str], Awaitable[None]]
    # Returns the reason why the service is not ready, or None if it is ready.
    get_unready_reason: Callable[[], str | None]
