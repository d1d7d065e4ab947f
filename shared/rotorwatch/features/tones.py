"""Velocity levels of shaft orders and gear meshes, as natural logarithms of (mm/s)².

`power` is (capture, bin), in g². `revolutions` is (capture,): shaft revolutions per frame, which is also the shaft
frequency in bins.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.kinematics import Gear
from rotorwatch.records import SensorSetup
from rotorwatch.signal.spectrum import EPSILON, MM_S2_PER_G

SPEED_TOLERANCE = 0.075  # 6% error in the stated speed or sample rate, plus slip

_HIGH_ORDERS, _HALF_ORDERS, _NOISE_ORDERS = np.arange(4, 11), np.arange(0.5, 4), np.arange(0.75, 10, 0.5)
HIGH_ORDER_COUNT = len(_HIGH_ORDERS)
_ORDERS = np.concatenate((_HIGH_ORDERS, _HALF_ORDERS, _NOISE_ORDERS), dtype=np.float32)
_ORDER_GROUP_ENDS = np.cumsum([len(_HIGH_ORDERS), len(_HALF_ORDERS)])
_LOW_ORDERS = np.arange(1, 4, dtype=np.float32)[:, None]
_PEAK_SEARCH_FRACTION = np.float32(0.002)  # of a peak's frequency; at least one bin above the next limit
_MIN_PEAK_SEARCH_BIN = 12
_HANN_PEAK_CORRECTION = 1.6  # a Hann window leaves about two thirds of a tone's power in its highest bin

_MESH_HARMONICS = (1, 2)
_MAX_MESH_FRACTION = 0.9  # of the Nyquist frequency, below the anti-aliasing filter
_SIDEBAND_NUMBERS = [-3, -2, -1, 1, 2, 3]
_MESH_NOISE_OFFSETS = np.arange(-5.5, 6)  # in sideband spacings
_FIRST_SIDEBAND_ROW = 1 + len(_MESH_NOISE_OFFSETS)
_NEIGHBOR_BINS = np.array([-0.75, 0, 0.75], np.float32)[:, None, None]


def get_flat_indices(bins: Floats, bin_count: int) -> Array:
    """Return the flat indices of fractional (..., capture) `bins` in a (capture, bin_count) array."""
    indices: Array = np.minimum(bins + np.float32(0.5), np.float32(bin_count - 1)).astype(np.intp)
    indices += np.arange(0, bins.shape[-1] * bin_count, bin_count)
    return indices


def average_rows(rows: Floats) -> Floats:
    # Sequentially: np.mean sums a single column in another order than many, so results would depend on the batch.
    mean: Floats = np.add.accumulate(rows, axis=0)[-1] / np.float32(len(rows))
    return mean


def _convert_to_velocity_level(power: Floats, bins: Floats, frame_seconds: float) -> Floats:
    gain = np.float32(_HANN_PEAK_CORRECTION * (MM_S2_PER_G * frame_seconds / (2 * np.pi)) ** 2)
    levels: Floats = np.log(power * gain / (bins**2 + 1) + EPSILON)
    return levels


def measure_shaft_tones(power: Floats, harmonic_levels: Floats, revolutions: Floats, frame_seconds: float) -> Floats:
    """Return (tone, capture) levels up to Tone.SHAFT_NOISE_FLOOR.

    `harmonic_levels` is the (harmonic, candidate speed, capture) logarithm of power. Orders 1 to 3 take their maximum
    over the candidates, so that they do not depend on the speed estimate.
    """
    low_power = np.exp(harmonic_levels[: len(_LOW_ORDERS)].max(axis=1))
    low_levels = _convert_to_velocity_level(low_power, _LOW_ORDERS * revolutions, frame_seconds)
    centers = _ORDERS[:, None] * revolutions
    radii = np.maximum(centers * _PEAK_SEARCH_FRACTION, centers > _MIN_PEAK_SEARCH_BIN)
    indices = get_flat_indices(np.array([centers - radii, centers, centers + radii]), power.shape[1])
    levels = _convert_to_velocity_level(power.take(indices).max(axis=0), centers, frame_seconds)
    return np.array([*low_levels, *map(average_rows, np.split(levels, _ORDER_GROUP_ENDS))])


def measure_mesh_tones(
    power: Floats, setups: Sequence[SensorSetup], revolutions: Floats, frame_seconds: float
) -> Floats:
    """Return (3, capture) levels of the mesh, of its highest sideband family, and of the noise between sidebands."""
    totals, counts = np.zeros((3, len(revolutions)), np.float32), np.zeros(len(revolutions), np.float32)
    for gears in zip(*(setup.gears for setup in setups), strict=True):
        offsets = np.array([_get_mesh_offsets(gear) for gear in gears]).T
        for harmonic in _MESH_HARMONICS:
            orders = np.array([harmonic * gear.mesh for gear in gears], np.float32)
            # At so high an order, only the mesh peak itself gives the speed accurately enough.
            nominal_bins = np.minimum(orders * revolutions, 1e9)
            low, high = np.outer([1 - SPEED_TOLERANCE, 1 + SPEED_TOLERANCE], nominal_bins).astype(np.intp)
            in_range = (low > 1) & (high < _MAX_MESH_FRACTION * power.shape[1])
            windows = zip(power, (low * in_range).tolist(), (high * in_range + 2).tolist(), strict=True)
            centers = np.array([start + row[start:stop].argmax() for row, start, stop in windows], np.float32)
            bins = np.maximum(centers * (1 + offsets / orders) + _NEIGHBOR_BINS, 0)
            peaks = power.take(get_flat_indices(bins, power.shape[1])).max(axis=0)
            levels = _convert_to_velocity_level(peaks, centers, frame_seconds)
            families = levels[_FIRST_SIDEBAND_ROW:].reshape(-1, len(_SIDEBAND_NUMBERS), len(revolutions))
            sidebands = average_rows(families.swapaxes(0, 1)).max(axis=0)
            totals += np.array([levels[0], sidebands, average_rows(levels[1:_FIRST_SIDEBAND_ROW])]) * in_range
            counts += in_range
    totals /= np.maximum(counts, 1)
    return totals


@lru_cache(maxsize=4096)
def _get_mesh_offsets(gear: Gear) -> Floats:
    """Return the offsets from the mesh, in orders: 0, the noise positions, then each member's sidebands."""
    spacings = gear.impacts or (1.0,)
    sidebands = np.outer(spacings, _SIDEBAND_NUMBERS).ravel()
    offsets: Floats = np.r_[0, spacings[0] * _MESH_NOISE_OFFSETS, sidebands].astype(np.float32)
    return offsets
