"""The cache of loaded models, which follows changes to their directories."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

from rotorwatch.errors import BadInput
from rotorwatch.models.model import Model
from rotorwatch.models.storage import CARD_FILE_NAME, read_model
from rotorwatch.records import GENERAL

GENERAL_DIRECTORY = Path(__file__).parent / GENERAL
RECHECK_SECONDS = 1.0  # between checks of a directory for changes

log = logging.getLogger(__name__)


@dataclass
class _CacheEntry:
    model: Model
    file_signature: tuple[int, ...]
    checked_at: float


_entries: dict[str, _CacheEntry] = {}
_models_by_space: dict[tuple[str, str], Model] = {}


def load_model(name_or_path: str, space: str | None = None) -> Model:
    """Return the model that a directory holds now, or with `space`, the one that made a record. It is cached.

    A process keeps every latent space that it has loaded, so overwriting a directory loses no record in flight.
    """
    entry = _entries.get(name_or_path)
    has_space = space is None or (name_or_path, space) in _models_by_space
    if entry is None or not has_space or time.monotonic() - entry.checked_at >= RECHECK_SECONDS:
        entry = _refresh_entry(name_or_path, entry)
    if space is None:
        return entry.model
    if model := _models_by_space.get((name_or_path, space)):
        return model
    raise BadInput(
        f"{name_or_path}: no longer holds the model that this record was made for (space {space}). "
        "Restore that model, or send the capture again."
    )


def _refresh_entry(name_or_path: str, entry: _CacheEntry | None) -> _CacheEntry:
    directory = GENERAL_DIRECTORY if name_or_path == GENERAL else Path(name_or_path)
    try:
        status = (directory / CARD_FILE_NAME).stat()
        signature: tuple[int, ...] = (status.st_ino, status.st_ctime_ns, status.st_size)
    except OSError:
        signature = ()
    if entry is None or signature != entry.file_signature:
        try:
            model = Model(*read_model(directory))
        except BadInput as error:
            if entry is None:
                raise
            # The directory may be partly copied: keep the loaded model, and check again later.
            log.warning("Still using model %s. %s", entry.model.card.hash, error)
        else:
            _models_by_space[name_or_path, model.card.space] = model
            entry = _entries[name_or_path] = _CacheEntry(model, signature, 0.0)
    assert entry
    entry.checked_at = time.monotonic()
    return entry
