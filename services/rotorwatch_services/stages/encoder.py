"""The encoder stage: features to latent vectors, batched across machines. The default model's pass unchanged."""

from rotorwatch.models.inference import encode_features
from rotorwatch.records import Features
from rotorwatch_services.stages.stage import Item, Stage, StageContext, convert_records


def process_batch(items: list[Item], context: StageContext) -> list[Item]:
    return convert_records(items, Features, lambda batch: [*encode_features(batch)])


STAGE = Stage("encoder", process_batch)
