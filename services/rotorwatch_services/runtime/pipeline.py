"""All four stages in sequence, in one process. A batch is committed in one write, so there are no replays."""

from collections.abc import Sequence

from rotorwatch.alarms.life_cycle import AlarmUpdate
from rotorwatch.config.fleet import Fleet
from rotorwatch.records import Record, Verdict
from rotorwatch_services.runtime.dead_letters import convert_rejections, store_dead_letters
from rotorwatch_services.settings import Settings
from rotorwatch_services.stages import encoder, features, shift, voting
from rotorwatch_services.stages.stage import Item, StageContext, record_batch_metrics, run_stage
from rotorwatch_services.store import Store
from rotorwatch_services.store.transaction import Transaction

STAGES = (features.STAGE, encoder.STAGE, shift.STAGE, voting.STAGE)


def process_records(records: Sequence[Record], store: Store, settings: Settings, fleet: Fleet) -> list[AlarmUpdate]:
    """Run `records` through every stage, commit the state to `store`, and return the resulting alarm events."""
    return run_stages(records, store, settings, fleet)[1]


def run_stages(
    records: Sequence[Record], store: Store, settings: Settings, fleet: Fleet
) -> tuple[list[Verdict], list[AlarmUpdate]]:
    """Like `process_records`, but return the verdicts too. A duplicate or rejected capture has none."""
    transaction = Transaction(store)
    context = StageContext(settings, fleet, transaction)
    items = [Item(0, position, record) for position, record in enumerate(records)]
    batches = []
    for stage in STAGES:
        outputs, rejections = run_stage(stage, items, context)
        if rejections:
            store_dead_letters(transaction, convert_rejections(stage.name, rejections))
            transaction.create_savepoint()
        batches.append((stage, items, rejections))
        items = outputs
    transaction.commit()
    for batch in batches:
        record_batch_metrics(*batch)
    _, voting_inputs, _ = batches[-1]
    verdicts = [item.record for item in voting_inputs if isinstance(item.record, Verdict)]
    return verdicts, [item.record for item in items if isinstance(item.record, AlarmUpdate)]
