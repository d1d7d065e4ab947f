"""The load generator: eight-channel gateways that post 16-bit captures of simulated healthy machines."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import aiohttp
import msgspec
import numpy as np

from rotorwatch.simulator import Machine, simulate
from tests.simulated_captures import format_bearing_orders

SAMPLE_RATE_HZ = 25_600
SENSORS_PER_MACHINE = 4
CHANNELS_PER_REQUEST = 8
TEMPLATE_COUNT = 16  # distinct simulated machines, which the fleet repeats
_SIGNALS_PER_TEMPLATE = 24
_PEAK_COUNTS = 16_000
_CONNECTION_COUNT = 16


@dataclass(frozen=True)
class Workload:
    capture_seconds: float
    sensor_count: int


def generate_requests(workload: Workload, channels_per_request: int = CHANNELS_PER_REQUEST) -> Iterator[bytes]:
    """Yield request bodies indefinitely, round-robin over the gateways."""
    rng = np.random.default_rng(0)
    templates = []
    for _ in range(TEMPLATE_COUNT):
        machine = Machine.random(rng)
        signals = np.stack(
            [simulate(machine, workload.capture_seconds, SAMPLE_RATE_HZ, rng) for _ in range(_SIGNALS_PER_TEMPLATE)]
        )
        g_per_count = float(np.abs(signals).max()) / _PEAK_COUNTS
        fields = {"rate": SAMPLE_RATE_HZ, "unit": "counts", "sensitivity": f"{g_per_count} g/count", "dtype": "int16"}
        fields |= {"rpm": machine.rpm, "bearing": format_bearing_orders(machine.bearing)}
        templates.append((fields, [signal.tobytes() for signal in (signals / g_per_count).astype(np.int16)]))

    def build_capture(channel: int, capture_index: int) -> dict[str, object]:
        machine_index, sensor_index = divmod(channel, SENSORS_PER_MACHINE)
        fields, signals = templates[machine_index % TEMPLATE_COUNT]
        return fields | {
            "machine": f"machine-{machine_index}",
            "sensor": f"sensor-{sensor_index}",
            "time": start_time + capture_index * workload.capture_seconds,
            "samples": signals[(capture_index + channel) % _SIGNALS_PER_TEMPLATE],
        }

    start_time = time.time()
    for capture_index in itertools.count():
        for first_channel in range(0, workload.sensor_count, channels_per_request):
            channels = range(first_channel, first_channel + channels_per_request)
            yield msgspec.msgpack.encode([build_capture(channel, capture_index) for channel in channels])


async def post_requests(url: str, bodies: Iterator[bytes], request_count: int, may_send: Callable[[int], bool]) -> None:
    """Post `request_count` bodies concurrently, each as soon as `may_send(request_index)` is true."""
    request_indices = iter(range(request_count))

    async def run_connection(session: aiohttp.ClientSession) -> None:
        for request_index in request_indices:
            while not may_send(request_index):
                await asyncio.sleep(0.02)
            body = next(bodies)
            while True:
                async with session.post(f"{url}/v1/captures", data=body) as response:
                    if response.status == 202:
                        break
                    assert response.status in (429, 503), await response.text()
                await asyncio.sleep(0.2)

    async with aiohttp.ClientSession(headers={"Content-Type": "application/vnd.msgpack"}) as session:
        await asyncio.gather(*(run_connection(session) for _ in range(_CONNECTION_COUNT)))
