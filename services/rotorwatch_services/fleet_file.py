"""Reloading of the fleet file, so that an edit needs no restart.

The modification time is polled, because one `stat` covers what directory notifications miss: a symlink whose target
is replaced in another directory, a file that is bind-mounted into a container, and a network file system.
"""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from rotorwatch.config.fleet import Fleet, load_fleet
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch_services import metrics

log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 1.0
_ERROR_BACKOFF_SECONDS = 4.0


def watch_fleet_file(path: str | None) -> Callable[[], Fleet]:
    """Return a function that returns the current fleet, which is empty if `path` is None.

    An error in the first load is raised. A later one is logged and exported, and the last valid fleet stays in use.
    """
    if path is None:
        empty_fleet = Fleet()
        return lambda: empty_fleet
    file = Path(path)
    loaded_mtime, fleet = file.stat().st_mtime_ns, load_fleet(file, load_model)

    def poll_file() -> None:
        nonlocal loaded_mtime, fleet
        previous_mtime = loaded_mtime
        last_error: Exception | None = None
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            try:
                mtime = file.stat().st_mtime_ns
                # Load only a file that is unchanged since the previous poll: a partly written one may be valid YAML.
                # After an error, retry even without a change, because the cause may be in a model directory.
                if mtime == previous_mtime and (mtime != loaded_mtime or last_error is not None):
                    fleet, loaded_mtime, last_error = load_fleet(file, load_model), mtime, None
                    log.info("reloaded %s: %d machines", file, len(fleet.machines))
                previous_mtime = mtime
            except (BadInput, OSError) as error:
                if str(error) != str(last_error):
                    log.error("could not reload the fleet file; the last valid version stays in use. %s", error)
                last_error = error
                time.sleep(_ERROR_BACKOFF_SECONDS)
            metrics.FLEET_VALID.set(last_error is None)

    metrics.FLEET_MACHINES.set_function(lambda: len(fleet.machines))
    threading.Thread(target=poll_file, daemon=True).start()
    return lambda: fleet
