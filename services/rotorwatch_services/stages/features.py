"""The features stage: captures to features, each with the sensor setup that it was extracted with."""

from functools import lru_cache

from msgspec.structs import replace

from rotorwatch.captures import parse_bearing_cached
from rotorwatch.models.inference import extract_features
from rotorwatch.records import Capture, Record, SensorSetup
from rotorwatch_services.stages.stage import Item, Stage, StageContext, convert_records


@lru_cache(maxsize=4096)
def _override_setup(setup: SensorSetup, bearing: str | None, learn: int | None) -> SensorSetup:
    bearings = (parse_bearing_cached(bearing),) if bearing else setup.bearings
    return replace(setup, bearings=bearings, learn=learn or setup.learn)


def process_batch(items: list[Item], context: StageContext) -> list[Item]:
    def get_setup(capture: Capture) -> SensorSetup:
        config = context.fleet.get_sensor(capture.origin.machine, capture.origin.sensor)
        return _override_setup(config.setup, capture.bearing, context.settings.learn)

    def convert_captures(captures: list[Capture]) -> list[Record]:
        return [*extract_features(captures, [get_setup(capture) for capture in captures])]

    return convert_records(items, Capture, convert_captures)


STAGE = Stage("features", process_batch)
