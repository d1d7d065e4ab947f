"""The feature schema: the name, shape and unit of each value of a capture's feature vector.

The first part, the profile, needs no configuration. The second, the order features, needs the speed.
"""

import math
from enum import IntEnum
from typing import ClassVar

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.signal.bands import BAND_COUNT, ENVELOPE_BAND_COUNT

# Baselines store feature vectors. Increase this with any change of their layout or meaning, and migrate the
# baselines; a test compares the features of a fixed signal with those recorded for this version.
SCHEMA_VERSION = 1


class Series(IntEnum):
    """The harmonic series that are measured in the envelope spectra."""

    OUTER_RACE = 0
    INNER_RACE = 1
    BALL = 2
    CAGE = 3
    GEAR_TOOTH = 4
    SHAFT = 5
    INNER_RACE_WITH_SIDEBANDS = 6
    BALL_WITH_SIDEBANDS = 7
    BALL_BROADENED = 8  # broad humps in place of peaks
    SEARCH_MEAN = 9  # of the race and ball series over all candidate speeds
    SEARCH_MAX = 10


class Tone(IntEnum):
    """The tones that are measured in the velocity spectrum."""

    ORDER_1 = 0
    ORDER_2 = 1
    ORDER_3 = 2
    ORDERS_4_TO_10 = 3  # their mean
    HALF_ORDERS = 4
    SHAFT_NOISE_FLOOR = 5
    MESH = 6
    MESH_SIDEBANDS = 7
    MESH_NOISE_FLOOR = 8


RACES_AND_BALL = slice(Series.OUTER_RACE, Series.BALL + 1)
BEARING_SERIES = slice(Series.OUTER_RACE, Series.CAGE + 1)
FAULT_SERIES = slice(Series.OUTER_RACE, Series.GEAR_TOOTH + 1)
MODULATED_SERIES = slice(Series.INNER_RACE, Series.BALL + 1)
SIDEBAND_SERIES = slice(Series.INNER_RACE_WITH_SIDEBANDS, Series.BALL_WITH_SIDEBANDS + 1)
SHAFT_TONES = slice(Tone.ORDER_1, Tone.SHAFT_NOISE_FLOOR)


class _Field:
    """Assigns consecutive positions of the vector to attributes, in the order of their declaration."""

    def __init__(self, *shape: int) -> None:
        self._shape = shape

    def __set_name__(self, owner: type[FeatureVector], name: str) -> None:
        start = owner.SIZE
        owner.SIZE += math.prod(self._shape)
        self._start, self._index = start, (..., slice(start, owner.SIZE) if self._shape else start)
        owner.NAMES += [(name, position) for position in range(owner.SIZE - start)]


class _Scalar(_Field):
    def __get__(self, vector: FeatureVector, owner: type) -> float:
        return vector.values.item(self._start)

    def __set__(self, vector: FeatureVector, value: Array | float) -> None:
        vector.values[self._index] = value


class _Array(_Field):
    def __get__(self, vector: FeatureVector, owner: type) -> Floats:
        view = vector.values[self._index]
        return view if len(self._shape) == 1 else view.reshape(*view.shape[:-1], *self._shape)

    def __set__(self, vector: FeatureVector, value: Array | float) -> None:
        self.__get__(vector, FeatureVector)[...] = value


class FeatureVector:
    """Named views of a (..., SIZE) array: features, or their means, deltas or limits. Scalars are read only in 1-D."""

    __slots__ = ("values",)
    SIZE: ClassVar[int] = 0
    NAMES: ClassVar[list[tuple[str, int]]] = []  # for each position, its field and its index within that field

    # The profile, in dB. Levels are re 1 g, or 1 mm/s for velocity; or re one sample unit where that is unknown.
    band_levels = _Array(BAND_COUNT)
    overall_level = _Scalar()
    velocity_level = _Scalar()
    kurtosis = _Array(ENVELOPE_BAND_COUNT)  # re Gaussian noise
    envelope_peaks = _Array(ENVELOPE_BAND_COUNT)  # the highest peak of each envelope spectrum, re its noise floor

    # The order features, as natural logarithms of power.
    harmonic_levels = _Array(len(Series), ENVELOPE_BAND_COUNT)  # re the noise floor of the envelope spectrum
    tone_levels = _Array(len(Tone))  # re 1 (mm/s)²
    speed_ratio = _Scalar()  # the estimated speed over the stated speed; not a logarithm

    def __init__(self, values: Floats) -> None:
        self.values = values

    @classmethod
    def zeros(cls, *leading_shape: int) -> FeatureVector:
        return cls(np.zeros((*leading_shape, cls.SIZE), np.float32))

    @property
    def levels(self) -> Floats:
        """The band, overall and velocity levels, which move with the gain."""
        return self.values[..., :_LEVEL_COUNT]

    @property
    def profile(self) -> Floats:
        return self.values[..., :PROFILE_SIZE]

    @property
    def order_features(self) -> Floats:
        return self.values[..., PROFILE_SIZE : self.SIZE]


_LEVEL_COUNT = FeatureVector.NAMES.index(("kurtosis", 0))
PROFILE_SIZE = FeatureVector.NAMES.index(("harmonic_levels", 0))
