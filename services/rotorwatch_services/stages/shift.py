"""The shift stage: latents to verdicts, against each sensor's healthy baseline, which it learns and stores."""

from functools import lru_cache

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from rotorwatch.captures import DEDUPLICATION_WINDOW
from rotorwatch.detection.operating_states import Baseline, list_learned_states
from rotorwatch.diagnosis.evaluation import evaluate_capture
from rotorwatch.diagnosis.feedback import apply_feedback, inherit_baseline
from rotorwatch.features.schema import SCHEMA_VERSION
from rotorwatch.records import Command, Latents, SensorSetup, Verdict
from rotorwatch_services import metrics
from rotorwatch_services.stages.stage import Item, Stage, StageContext
from rotorwatch_services.store.tables import BASELINES, TRACKS, SensorTrack, make_key
from rotorwatch_services.store.transaction import Transaction

MAX_BASELINE_COUNT = 8  # per sensor
_DIGEST_SIZE = 6


@lru_cache(maxsize=4096)
def _hash_configuration(space: str, setup: SensorSetup, is_calibrated: bool) -> str:
    """Identify what determines the features. Baselines are stored under it, so the hashed text must not change."""
    bearings = [[f"{order:.3f}" for order in (b.bpfo, b.bpfi, b.bsf, b.ftf, b.shaft)] for b in setup.bearings]
    gears = [[f"{order:.3f}" for order in (gear.mesh, *gear.impacts)] for gear in setup.gears]
    text = f"{space} {bearings} {gears} {setup.rate or 0:.0f} {is_calibrated}"
    return xxh3_64_hexdigest(text.encode(), seed=SCHEMA_VERSION - 1)


def _get_keys(latents: Latents) -> tuple[str, str]:
    """Return the sensor's key and the configuration hash."""
    configuration = _hash_configuration(latents.space, latents.setup, latents.measurements.is_calibrated)
    return make_key(latents.origin.machine, latents.origin.sensor), configuration


def _register_digest(track: SensorTrack, digest: int) -> bool:
    """Return False for a duplicate."""
    prefix = digest.to_bytes(8, "little")[:_DIGEST_SIZE]
    if prefix in track.digests:
        metrics.DUPLICATES.labels("shift").inc()
        return False
    track.digests = prefix + track.digests[: (DEDUPLICATION_WINDOW - 1) * _DIGEST_SIZE]
    return True


def _delete_oldest_baselines(transaction: Transaction, sensor_key: str, track: SensorTrack, kept_count: int) -> None:
    while len(track.configurations) > kept_count:
        transaction.put(BASELINES, make_key(sensor_key, track.configurations.pop(0)), None)


def _switch_configuration(
    transaction: Transaction, track: SensorTrack, latents: Latents, sensor_key: str, configuration: str
) -> None:
    """Return to the configuration's own baseline if that is complete, or else continue from the one in use."""
    key = make_key(sensor_key, configuration)
    own = transaction.find(BASELINES, key)
    source = (
        transaction.find(BASELINES, make_key(sensor_key, track.configurations[-1])) if track.configurations else None
    )
    if source and track.context.is_calibrated is None:  # format 1 has it only in the hash
        setup = replace(latents.setup, bearings=track.context.bearings, gears=track.context.gears)
        hashes = {_hash_configuration(latents.space, setup, flag): flag for flag in (False, True)}
        track.context.is_calibrated = hashes.get(track.configurations[-1], latents.measurements.is_calibrated)
    if source and not (own and list_learned_states(own.states)):
        transaction.put(BASELINES, key, inherit_baseline(source, track.context, latents))
    track.context.order_features = track.context.onset_level = None
    track.configurations = [*(other for other in track.configurations if other != configuration), configuration]
    _delete_oldest_baselines(transaction, sensor_key, track, MAX_BASELINE_COUNT)


def _evaluate_latents(
    transaction: Transaction, latents: Latents, sensor_key: str, configuration: str
) -> Verdict | None:
    track = transaction.get_or_create(TRACKS, sensor_key, SensorTrack)
    if not _register_digest(track, latents.origin.digest):
        return None
    if track.configurations[-1:] != [configuration]:
        _switch_configuration(transaction, track, latents, sensor_key, configuration)
    baseline = transaction.get_or_create(BASELINES, make_key(sensor_key, configuration), Baseline)
    return evaluate_capture(latents, baseline, track.context)


def _apply_command(transaction: Transaction, command: Command) -> None:
    for name in command.sensors:
        sensor_key = make_key(command.machine, name)
        track = transaction.find(TRACKS, sensor_key)
        if track is None or not _register_digest(track, xxh3_64_intdigest(command.id.encode())):
            continue
        if command.action == "retire":
            _delete_oldest_baselines(transaction, sensor_key, track, 0)
            transaction.put(TRACKS, sensor_key, None)
        elif track.configurations:
            if command.restarts_learning:
                _delete_oldest_baselines(transaction, sensor_key, track, 1)
            baseline = transaction.get_or_create(BASELINES, make_key(sensor_key, track.configurations[-1]), Baseline)
            apply_feedback(baseline, track.context, command)


def process_batch(items: list[Item], context: StageContext) -> list[Item]:
    transaction = context.transaction
    keys = [_get_keys(item.record) for item in items if isinstance(item.record, Latents)]
    transaction.prefetch((TRACKS, (sensor for sensor, _ in keys)), (BASELINES, (make_key(*parts) for parts in keys)))
    remaining_keys = iter(keys)
    outputs = []
    for partition, position, record in items:
        if isinstance(record, Command):
            _apply_command(transaction, record)
        result = (
            _evaluate_latents(transaction, record, *next(remaining_keys)) if isinstance(record, Latents) else record
        )
        if result is not None:
            outputs.append(Item(partition, position, result))
    return outputs


STAGE = Stage("shift", process_batch, stateful=True)
