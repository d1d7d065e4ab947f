"""The `rotorwatch` command with failpoints, which files in CHAOS_FAILPOINT_DIRECTORY enable.

A file `PID.FAILPOINT` contains a signal number. That process sends itself the signal when it next reaches the
failpoint with captures in its batch. The files `acknowledge-first` and `no-deduplication` enable deliberate bugs in
the worker, to verify that the suite detects them.
"""

import os
import sys
from pathlib import Path

from rotorwatch.records import Tick
from rotorwatch_services.cli import main
from rotorwatch_services.store.transaction import Transaction

FAILPOINT_DIRECTORY = Path(os.environ["CHAOS_FAILPOINT_DIRECTORY"])


def check_failpoint(failpoint):
    path = FAILPOINT_DIRECTORY / f"{os.getpid()}.{failpoint}"
    if path.exists() and (signal_number := path.read_text()):
        path.unlink()
        os.kill(os.getpid(), int(signal_number))


def instrument_worker():
    from rotorwatch_services.runtime.worker import Worker

    deliver, write, admit = Worker._deliver_outputs, Worker._write_state, Worker._add_message

    def check_failpoint_if_captures(batch, failpoint):
        if any(not isinstance(item.record, Tick) for item in batch.items):
            check_failpoint(failpoint)

    async def instrumented_deliver(self, batch):
        if (FAILPOINT_DIRECTORY / "acknowledge-first").exists():
            await self.kafka_client.commit(
                {partition: checkpoint.offset for partition, checkpoint in batch.checkpoints.items()}
            )
        check_failpoint_if_captures(batch, "before-output")
        await deliver(self, batch)
        check_failpoint_if_captures(batch, "after-output")

    async def instrumented_write(self, batch):
        await write(self, batch)
        check_failpoint_if_captures(batch, "after-state")

    def instrumented_admit(self, batch, message):
        if (FAILPOINT_DIRECTORY / "no-deduplication").exists():
            batch.checkpoints[message.partition].watermark = -1
        admit(self, batch, message)

    Worker._deliver_outputs, Worker._write_state, Worker._add_message = (
        instrumented_deliver,
        instrumented_write,
        instrumented_admit,
    )


def instrument_embedded_runtime():
    commit = Transaction.commit

    def instrumented_commit(self):
        has_captures = self._changed.get("machines")
        if has_captures:
            check_failpoint("before-state")
        commit(self)
        if has_captures:
            check_failpoint("after-state")

    Transaction.commit = instrumented_commit


if __name__ == "__main__":
    (instrument_worker if sys.argv[1] == "service" else instrument_embedded_runtime)()
    main(prog_name="rotorwatch")
