"""A process supervisor: starts child processes, restarts those that exit, and leaves no orphans."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

log = logging.getLogger(__name__)
_PR_SET_PDEATHSIG = 1
_MIN_RESTART_INTERVAL_SECONDS = 3.0
_STOP_TIMEOUT_SECONDS = 10.0  # from SIGTERM to SIGKILL


@dataclass(frozen=True)
class Process:
    name: str
    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)  # added to the supervisor's environment
    log_to_file: bool = True  # redirect its output to NAME.log
    cwd: Path | None = None


def _set_parent_death_signal() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Supervisor:
    """Use it from one thread that outlives the processes. It writes NAME.pid and NAME.log to `run_directory`."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory = run_directory
        self._groups: list[list[Process]] = []
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._start_times: dict[str, float] = {}
        run_directory.mkdir(parents=True, exist_ok=True)

    def _spawn_process(self, process: Process) -> None:
        with self.get_log_path(process.name).open("ab") if process.log_to_file else nullcontext() as output:
            child = subprocess.Popen(
                process.command,
                env={**os.environ, **process.env},
                cwd=process.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # only the supervisor receives Ctrl-C, and it stops the children in order
                preexec_fn=_set_parent_death_signal,
            )
        self._children[process.name], self._start_times[process.name] = child, time.monotonic()
        (self.run_directory / f"{process.name}.pid").write_text(f"{child.pid}\n")

    def get_log_path(self, name: str) -> Path:
        return self.run_directory / f"{name}.log"

    def start(self, *processes: Process) -> None:
        """Start `processes` as one group. Groups are stopped in reverse order."""
        self._groups.append([])
        for process in processes:
            self.get_log_path(process.name).unlink(missing_ok=True)
            self._spawn_process(process)
            self._groups[-1].append(process)

    def get_exited_processes(self) -> list[Process]:
        return [
            process for group in self._groups for process in group if self._children[process.name].poll() is not None
        ]

    def restart_exited_processes(self) -> None:
        for process in self.get_exited_processes():
            if time.monotonic() - self._start_times[process.name] > _MIN_RESTART_INTERVAL_SECONDS:
                log.warning(
                    "%s exited with status %s; restarting it", process.name, self._children[process.name].poll()
                )
                self._spawn_process(process)

    def stop(self) -> None:
        while self._groups:
            children = {process.name: self._children[process.name] for process in self._groups.pop()}
            for child in children.values():
                child.terminate()
            deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
            for name, child in children.items():
                try:
                    child.wait(max(0, deadline - time.monotonic()))
                except subprocess.TimeoutExpired:
                    child.kill()
                    child.wait()
                (self.run_directory / f"{name}.pid").unlink(missing_ok=True)
