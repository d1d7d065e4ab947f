"""Rotorwatch's stages on Quix Streams and its state store, one capture per message. The argument is the stage name."""

import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module

import numpy as np
from quixstreams import Application, State

from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization import messages
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, OUTPUT_TOPICS
from rotorwatch_services.runtime.tasks import configure_allocator
from rotorwatch_services.settings import read_settings
from rotorwatch_services.stages.stage import Item, StageContext
from rotorwatch_services.store import Rows
from rotorwatch_services.store.transaction import Transaction

STAGE = import_module(f"rotorwatch_services.stages.{sys.argv[1]}").STAGE
settings, fleet, capture_counter = read_settings(), Fleet(), np.memmap(os.environ["COUNTER"], np.int64)


class QuixStore:
    """Quix keeps changes in memory, and writes them to RocksDB and a changelog topic at each checkpoint."""

    def __init__(self, state: State) -> None:
        self.state = state

    def read(self, keys: Mapping[str, Sequence[str]]) -> Rows:
        return {
            name: {key: self.state.get_bytes(name + key) for key in table_keys} for name, table_keys in keys.items()
        }

    def write(self, rows: Rows, _: Rows) -> None:
        for name, table in rows.items():
            for key, value in table.items():
                self.state.delete(name + key) if value is None else self.state.set_bytes(name + key, value)


def process_message(value: bytes, state: State | None = None) -> list[bytes]:
    context = StageContext(settings, fleet, Transaction(QuixStore(state)))
    outputs = STAGE.process([Item(0, *entry) for entry in messages.decode_message(value)], context)
    context.transaction.commit()
    if STAGE.name == "voting":
        capture_counter[0] += 1
        return [item.record.format_summary().encode() for item in outputs]
    return [messages.encode_message([item.record], [0]) for item in outputs]


configure_allocator()
app = Application(
    settings.kafka,
    consumer_group=f"{settings.prefix}-{STAGE.name}",
    auto_offset_reset="earliest",
    state_dir=f"{os.environ['COUNTER']}-state",
    loglevel="WARNING",
)
source = app.topic(f"{settings.prefix}.{INPUT_TOPICS[STAGE.name]}", value_deserializer="bytes")
target = app.topic(f"{settings.prefix}.{OUTPUT_TOPICS[STAGE.name]}", value_serializer="bytes")
app.dataframe(source).apply(process_message, stateful=STAGE.stateful, expand=True).to_topic(target)
app.run()
