"""Group commit: batches the records of concurrent callers into few durable writes, and publishes periodic ticks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from rotorwatch.errors import TryLater
from rotorwatch.records import Record, Tick

TICK_SECONDS = 2.0
_PUBLISH_TIMEOUT_SECONDS = 10.0


class Publisher:
    """One write is in flight at a time, and records published meanwhile form the next. Call order is preserved."""

    def __init__(self, write_records: Callable[[list[Record]], Awaitable[None]]) -> None:
        self._write_records = write_records
        self._pending: dict[asyncio.Future[None], Sequence[Record]] = {}
        self._has_pending = asyncio.Event()

    async def publish(self, records: Sequence[Record]) -> None:
        """Return once `records` are stored durably, or raise TryLater."""
        future = asyncio.get_running_loop().create_future()
        self._pending[future] = records
        self._has_pending.set()
        try:
            async with asyncio.timeout(_PUBLISH_TIMEOUT_SECONDS):
                await future
        except TimeoutError:
            # The write may still succeed. The sender's retry is then dropped as a duplicate.
            raise TryLater(f"storing the records timed out after {_PUBLISH_TIMEOUT_SECONDS:.0f} s. Retry.") from None
        finally:
            self._pending.pop(future, None)

    async def run(self) -> None:
        while True:
            await self._has_pending.wait()
            self._has_pending.clear()
            batch, self._pending = self._pending, {}
            write_error = None
            try:
                await self._write_records([record for records in batch.values() for record in records])
            except TryLater as error:
                write_error = error
            for future in batch:
                if future.done():
                    continue
                if write_error is None:
                    future.set_result(None)
                else:
                    future.set_exception(write_error)
            del batch  # release the samples while idle

    async def publish_ticks(self, partition_count: int = 1) -> None:
        while True:
            with suppress(TryLater):
                await self.publish([Tick(time.time(), partition_count)])
            await asyncio.sleep(TICK_SECONDS)
