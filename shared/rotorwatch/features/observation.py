"""A `Latents` record in the form that detection and diagnosis read."""

from dataclasses import dataclass

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.features.schema import FeatureVector
from rotorwatch.records import Latents, Measurements, Origin, SensorSetup, is_rest_speed


@dataclass(slots=True)
class Observation:
    origin: Origin
    setup: SensorSetup
    measurements: Measurements
    features: FeatureVector
    space: str = ""
    trained_latents: Floats | None = None  # (frame, latent) of a trained model; the default model has only `features`
    rpm: float | None = None  # the speed that baselines are kept by: as stated, else nominal, else estimated
    is_speed_stated: bool = False

    @property
    def is_speed_measured(self) -> bool:
        """Whether `rpm` follows the machine, which a nominal speed does not."""
        return self.is_speed_stated or (self.rpm is not None and self.setup.rpm is None)


def build_observation(latents: Latents) -> Observation:
    measurements = latents.measurements
    if measurements.speed_signature is None and measurements.has_stated_state:  # a format-1 record
        measurements.stated_rpm = measurements.rpm
    # The default model's latents are the order features themselves, so the record does not carry them twice.
    if measurements.order_features is None:
        order_features, trained_latents = latents.values, None
    else:
        order_features, trained_latents = measurements.order_features, latents.values
    features = FeatureVector(np.concatenate((measurements.profile, order_features[0])))
    stated_rpm, setup = measurements.stated_rpm, latents.setup
    is_speed_stated = stated_rpm is not None and not is_rest_speed(stated_rpm, setup)
    rpm = stated_rpm if is_speed_stated else setup.rpm or measurements.rpm
    return Observation(
        latents.origin, setup, measurements, features, latents.space, trained_latents, rpm, is_speed_stated
    )
