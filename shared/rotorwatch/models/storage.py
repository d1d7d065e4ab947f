"""The model directory: `card.json`, plus `encoder.onnx` and `classifier.onnx` if the model has those networks."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from rotorwatch.errors import BadInput

FORMAT_VERSION = 1
CARD_FILE_NAME = "card.json"
ARCHIVE_DIRECTORY_NAME = "previous"  # the subdirectory for replaced models
_NETWORK_NAMES = ("encoder", "classifier")
_LATENT_SPACE_FIELDS = ("arch", "rate", "frame", "hop", "settings")


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """A model's metadata. The field names are the keys of `card.json`."""

    format: int = FORMAT_VERSION
    arch: str  # the architecture's name
    rate: float | None = None  # the input sample rate in Hz; None accepts any rate without resampling
    frame: int = 0  # frame length, in samples
    hop: int = 0  # maximum hop length, in samples
    labels: tuple[str, ...] = ()
    healthy_mean: tuple[float, ...] = ()  # the mean healthy latent vector of the training set
    settings: dict[str, Any] = {}  # other parameters that affect the latents
    details: dict[str, Any] = {}  # metadata that does not, such as the training seed
    space: str = ""  # hash of what determines the latent space; baselines are valid while it is unchanged
    hash: str = ""  # hash of all fields and networks


class _FormatHeader(msgspec.Struct):
    format: int


def _compute_digest(fields: object, networks: Iterable[bytes]) -> str:
    chunks = [json.dumps(fields, sort_keys=True).encode(), *networks]
    return hashlib.sha256(b"".join(hashlib.sha256(chunk).digest() for chunk in chunks)).hexdigest()[:16]


def _compute_content_hash(fields: Mapping[str, Any], networks: Mapping[str, bytes]) -> str:
    # `fields` are those in the file, not those of Card, so adding a field in a later release changes no stored hash.
    return _compute_digest({**fields, "hash": ""}, [networks.get(name, b"") for name in _NETWORK_NAMES])


def read_model(directory: Path) -> tuple[Card, dict[str, bytes]]:
    """Read the card and the networks by name, and verify them against the card's content hash."""
    try:
        card_json = (directory / CARD_FILE_NAME).read_bytes()
        if (version := msgspec.json.decode(card_json, type=_FormatHeader).format) > FORMAT_VERSION:
            raise BadInput(
                f"{directory}: model format {version} is newer than the supported format {FORMAT_VERSION}. "
                "Upgrade Rotorwatch."
            )
        card = msgspec.json.decode(card_json, type=Card)
        networks = {name: path.read_bytes() for name in _NETWORK_NAMES if (path := directory / f"{name}.onnx").exists()}
    except OSError as error:
        raise BadInput(
            f"{directory}: not a model directory ({CARD_FILE_NAME}: {error.strerror}). "
            "Specify `general`, or a directory written by `rotorwatch train`."
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{directory}: {CARD_FILE_NAME} is corrupt ({error}). Copy or train the model again.") from error
    if _compute_content_hash(json.loads(card_json), networks) != card.hash:
        raise BadInput(
            f"{directory}: the files do not match the card's content hash {card.hash!r}. Copy or train the model again."
        )
    return card, networks


def validate_output_directory(directory: Path) -> None:
    """Raise BadInput if `save_model` would overwrite anything other than a model."""
    if (
        directory.exists()
        and not (directory / CARD_FILE_NAME).is_file()
        and (directory.is_file() or any(directory.iterdir()))
    ):
        raise BadInput(f"{directory}: exists and is not a model directory. Specify a new or empty directory.")


def save_model(
    directory: Path,
    card: Card,
    encoder: bytes | None = None,
    classifier: bytes | None = None,
    archive_existing: bool = True,
) -> Card:
    """Write a model, and return its card with `space` and `hash` set.

    If `archive_existing` is true, an existing model in `directory` is first copied to its subdirectory `previous/HASH`.
    """
    validate_output_directory(directory)
    networks = {name: data for name, data in zip(_NETWORK_NAMES, (encoder, classifier), strict=True) if data}
    fields = json.loads(msgspec.json.encode(card))
    fields["space"] = _compute_digest([fields[key] for key in _LATENT_SPACE_FIELDS], [encoder or b""])
    fields["hash"] = _compute_content_hash(fields, networks)

    directory.mkdir(parents=True, exist_ok=True)
    if archive_existing:
        _archive_existing_model(directory, fields["hash"])
    # The card is replaced last, because running services reload the model when it changes.
    contents = {f"{name}.onnx": networks.get(name) for name in _NETWORK_NAMES}
    contents[CARD_FILE_NAME] = (json.dumps(fields, indent=1) + "\n").encode()
    for file_name, data in contents.items():
        if data:
            (directory / f"{file_name}.part").write_bytes(data)
    for file_name, data in contents.items():
        if data:
            (directory / f"{file_name}.part").replace(directory / file_name)
        else:
            (directory / file_name).unlink(missing_ok=True)
    return msgspec.convert(fields, Card)


def _archive_existing_model(directory: Path, new_hash: str) -> None:
    if not (directory / CARD_FILE_NAME).exists():
        return
    try:
        existing_hash = read_model(directory)[0].hash
    except BadInput:
        # Archive it regardless: another release may be able to read it.
        existing_hash = _compute_digest(None, [(directory / CARD_FILE_NAME).read_bytes()])
    if existing_hash != new_hash:
        archive_directory = directory / ARCHIVE_DIRECTORY_NAME / existing_hash
        archive_directory.mkdir(parents=True, exist_ok=True)
        for path in (directory / CARD_FILE_NAME, *directory.glob("*.onnx")):
            shutil.copy2(path, archive_directory)
