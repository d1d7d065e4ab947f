"""The set of enrolled sensors, and the limits on its size."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import BadInput, TryLater
from rotorwatch.records import Capture
from rotorwatch_services.store import Store, tables

MAX_SENSORS_PER_MACHINE = 1_000
REFRESH_INTERVAL_SECONDS = 60.0
_INITIAL_LOAD_RETRY_SECONDS = 5.0
_INITIAL_LOAD_TIMEOUT_SECONDS = 2.0  # after this, ingest starts without the registry


class SensorRegistry:
    """Hashes of the enrolled sensors. They are cached, so that ingest works while the store is unavailable."""

    def __init__(self, store: Store, max_sensors: int) -> None:
        self._store, self._max_sensors = store, max_sensors
        self._stored_sensors: set[int] = set()
        self._pending_sensors: dict[int, int] = {}  # sensor hash to machine hash; enrolled here, not yet in the store
        self._sensor_counts = Counter[int]()  # by machine hash
        self._is_loaded = self._needs_refresh = False

    def enroll_sensors(self, captures: Iterable[Capture], fleet: Fleet) -> None:
        """Enroll the sensors of all `captures`, or none. The limits do not apply to a sensor in the fleet file."""
        new_sensors: dict[int, int] = {}
        new_counts = Counter[int]()
        for capture in captures:
            machine, sensor = capture.origin.machine, capture.origin.sensor
            sensor_hash = hash(tables.make_key(machine, sensor))
            if (
                sensor_hash in self._stored_sensors
                or sensor_hash in self._pending_sensors
                or sensor_hash in new_sensors
            ):
                continue
            self._needs_refresh = True
            machine_hash = hash(machine)
            if sensor not in fleet.get_machine(machine).sensors:
                if len(self._stored_sensors) + len(self._pending_sensors) + len(new_sensors) >= self._max_sensors:
                    self._reject_sensor(
                        sensor, f"{self._max_sensors:,} sensors. Retire some or raise ROTORWATCH_MAX_SENSORS."
                    )
                if self._sensor_counts[machine_hash] + new_counts[machine_hash] >= MAX_SENSORS_PER_MACHINE:
                    self._reject_sensor(
                        sensor,
                        f"{MAX_SENSORS_PER_MACHINE:,} sensors on {machine}. Check that the sensor names are stable.",
                    )
            new_sensors[sensor_hash] = machine_hash
            new_counts[machine_hash] += 1
        if new_sensors:
            self._pending_sensors |= new_sensors
            self._sensor_counts.update(new_counts)

    def _reject_sensor(self, sensor: str, limit_description: str) -> NoReturn:
        if not self._is_loaded:  # the sensor may be enrolled already
            raise TryLater("the list of enrolled sensors cannot be read from the store. Retry later.")
        raise BadInput(f"sensor: enrolling {sensor!r} would exceed the limit of {limit_description}")

    def _read_stored_sensors(self) -> tuple[set[int], Counter[int]]:
        keys = self._store.keys(tables.TRACKS.name)
        return set(map(hash, keys)), Counter(hash(key.partition("\n")[0]) for key in keys)

    async def reload_sensors(self) -> None:
        """Reload from the store, which includes enrollments by other replicas and excludes retired sensors."""
        with suppress(TryLater):
            self._stored_sensors, self._sensor_counts = await asyncio.to_thread(self._read_stored_sensors)
            self._pending_sensors = {
                sensor_hash: machine_hash
                for sensor_hash, machine_hash in self._pending_sensors.items()
                if sensor_hash not in self._stored_sensors
            }
            self._sensor_counts.update(self._pending_sensors.values())
            self._is_loaded, self._needs_refresh = True, bool(self._pending_sensors)

    @asynccontextmanager
    async def sync_with_store(self) -> AsyncIterator[None]:
        """Load the registry, then refresh it in the background whenever an unknown sensor has been seen."""
        load_attempted = asyncio.Event()

        async def refresh_periodically() -> None:
            while True:
                if self._needs_refresh or not self._is_loaded:
                    await self.reload_sensors()
                load_attempted.set()
                await asyncio.sleep(REFRESH_INTERVAL_SECONDS if self._is_loaded else _INITIAL_LOAD_RETRY_SECONDS)

        task = asyncio.create_task(refresh_periodically())
        with suppress(TimeoutError):
            await asyncio.wait_for(load_attempted.wait(), _INITIAL_LOAD_TIMEOUT_SECONDS)
        try:
            yield
        finally:
            task.cancel()
