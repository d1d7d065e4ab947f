"""The life cycle of a service process: background tasks, logging, allocator tuning and stop signals."""

import asyncio
import ctypes
import logging
import platform
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

type Job = Coroutine[Any, Any, None]
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # parameters of mallopt, from <malloc.h>
_MMAP_THRESHOLD_BYTES = 16 << 20
_TRIM_THRESHOLD_BYTES = 64 << 20
_IS_SIGHUP_IGNORED = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN  # as under nohup
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, *([] if _IS_SIGHUP_IGNORED else [signal.SIGHUP]))


@asynccontextmanager
async def run_in_background(*jobs: Job) -> AsyncIterator[None]:
    """Run `jobs` for the duration of the block. If one raises, the block raises the same exception."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def wait_forever() -> None:
    await asyncio.Future()


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for package in ("rotorwatch", "rotorwatch_services"):
        logging.getLogger(package).setLevel(logging.INFO)


def configure_allocator() -> None:
    """Keep large buffers on the heap. glibc unmaps them by default, and the page faults double a capture's CPU time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        libc.mallopt(_M_ARENA_MAX, 1)


def run_until_stopped(main_job: Job) -> None:
    """Run `main_job` until it returns, or until the process receives one of STOP_SIGNALS."""
    configure_logging()
    configure_allocator()

    async def run_cancellable_job() -> None:
        task = asyncio.create_task(main_job)
        for signal_number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signal_number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(run_cancellable_job())
