"""Envelope analysis: the spectrum of the amplitude modulation in each of several wide bands.

The impacts of a defect excite a resonance at an unknown frequency, so every band is demodulated. The method is the
high-frequency resonance technique on a prewhitened signal (Randall and Antoni, "Rolling element bearing diagnostics:
a tutorial", 2011).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.signal.bands import MAX_RESONANCE_HZ, get_envelope_bands, get_envelope_rate
from rotorwatch.signal.framing import find_next_fast_length
from rotorwatch.signal.spectrum import EPSILON, average_frames

_WHITENING_BLOCK_COUNT, _MIN_WHITENING_BINS = 96, 16
_MAX_TONE_RATIO = 4.0  # of the surrounding magnitude: two higher tones would beat like a fault
_WHITENING_RANGE = np.float32(5e-5)  # of the highest block: anything lower is rounding error, and is not amplified
_NOISE_FLOOR_HZ, _MIN_NOISE_FLOOR_BINS = 100.0, 32  # the width over which the envelope spectrum's floor is averaged
_SEGMENT_COUNT = 16  # per frame, for finding transients
_KURTOSIS_SEGMENT_FRACTION = 7 / 8  # a fault keeps striking, so the loudest segments are left out as stray impacts
_MIN_BAND_POWER = 1e-3  # of a whitened band's usual power; a band with less holds only leakage
_TRANSIENT_REFERENCE_RANK = 4  # the loudest segment is compared with the fourth loudest, as ringing spans several


@dataclass(frozen=True)
class EnvelopeSpectra:
    stft: Array  # (capture, frame, band, bin): complex
    levels: Floats  # (capture, band, bin): natural logarithm of the envelope's power
    prominences: Floats  # the same above the local noise floor
    kurtosis: Floats  # (capture, band): normalized to 1 for Gaussian noise
    transient_ratio: Floats  # (capture,): power of the loudest segment over that of the others


@lru_cache(maxsize=64)
def _get_layout(frame_length: int, rate: float, bandwidth_hz: float) -> tuple[list[slice], int, int]:
    """Return the bins of each band, the length of an envelope, and the bin count of a noise floor block."""
    bands = [
        slice(int(low * frame_length / rate) + 1, int(high * frame_length / rate))
        for low, high in get_envelope_bands(rate, bandwidth_hz)
    ]
    envelope_rate = get_envelope_rate(rate, bandwidth_hz)
    floor_hz = _NOISE_FLOOR_HZ * (envelope_rate / get_envelope_rate(rate))  # slip broadens a peak with its frequency
    min_length = int(envelope_rate * frame_length / rate)
    length = _SEGMENT_COUNT * find_next_fast_length(math.ceil(min_length / _SEGMENT_COUNT))
    return bands, length, min(length // 2, max(_MIN_NOISE_FLOOR_BINS, int(floor_hz * frame_length / rate)))


def _split_into_blocks(values: Floats, block_size: int) -> Floats:
    return values[..., : values.shape[-1] // block_size * block_size].reshape(*values.shape[:-1], -1, block_size)


def _compute_whitening_gains(magnitudes: Floats, rate: float) -> Floats:
    resonance_bins = int(magnitudes.shape[2] * min(1, 2 * MAX_RESONANCE_HZ / rate))
    block_size = max(_MIN_WHITENING_BINS, resonance_bins // _WHITENING_BLOCK_COUNT)
    blocks = _split_into_blocks(magnitudes, block_size)
    ceilings = np.einsum("cfbk->cfb", blocks) * np.float32(_MAX_TONE_RATIO / block_size)
    ceilings += ceilings.max(axis=2, keepdims=True) * _WHITENING_RANGE + np.float32(1e-15)
    gains = np.zeros_like(magnitudes)
    divisors = np.repeat(ceilings, block_size, axis=2)
    bin_count = divisors.shape[2]
    np.divide(1, np.maximum(divisors, magnitudes[..., :bin_count], out=divisors), out=gains[..., :bin_count])
    return gains


def demodulate_bands(spectra: Array, bands: Sequence[slice], length: int) -> Floats:
    """Return the (..., band, length) Hilbert envelopes of `bands` of one-sided (..., bin) complex spectra."""
    baseband: Array = np.zeros((*spectra.shape[:-1], len(bands), length), np.complex64)
    for index, band in enumerate(bands):
        bins = spectra[..., band]
        baseband[..., index, : bins.shape[-1]] = bins[..., :length]
        # Aliasing a band that is wider than `length` onto itself only decimates its envelope.
        for start in range(length, bins.shape[-1], length):
            baseband[..., index, : bins.shape[-1] - start] += bins[..., start : start + length]
    envelopes: Floats = np.abs(np.fft.ifft(baseband, norm="ortho", out=baseband))
    return envelopes


def _measure_impulsiveness(envelopes: Floats) -> tuple[Floats, Floats]:
    """Return the trimmed kurtosis and the transient ratio of (capture, frame, band, sample) envelopes."""
    squares = _split_into_blocks(envelopes * envelopes, envelopes.shape[3] // _SEGMENT_COUNT)
    shape = (len(envelopes), envelopes.shape[2], -1)
    energies = np.einsum("cfbmk->cbfm", squares).reshape(shape)
    sorted_energies = np.sort(energies)
    fourth_moments = np.sort(np.einsum("cfbmk,cfbmk->cbfm", squares, squares).reshape(shape))
    kept_count = int(energies.shape[2] * _KURTOSIS_SEGMENT_FRACTION)
    sample_count = kept_count * squares.shape[4]
    energy = np.einsum("cbm->cb", sorted_energies[..., :kept_count]) + np.float32(1e-12)
    kurtosis = np.einsum("cbm->cb", fourth_moments[..., :kept_count]) / energy * (sample_count / 2) / energy
    has_signal = energy > _MIN_BAND_POWER * sample_count / _MAX_TONE_RATIO**2
    # A noiseless tone leaks into the neighbouring band at both ends of the frame. A transient occurs only once.
    is_single_event = has_signal & (np.minimum(energies[..., 0], energies[..., -1]) < sorted_energies[..., -2])
    ratios = sorted_energies[..., -1] * is_single_event / (sorted_energies[..., -_TRANSIENT_REFERENCE_RANK] + EPSILON)
    return np.where(has_signal, kurtosis, 1), ratios.max(axis=1)


def compute_envelope_spectra(
    stft: Array, magnitudes: Floats, frame_length: int, rate: float, bandwidth_hz: float = 0.0
) -> EnvelopeSpectra:
    """Whiten a (capture, frame, bin) STFT and demodulate each band. The result has the STFT's bin spacing.

    `bandwidth_hz` widens the bands, and extends the result, to at least that frequency.
    """
    bands, length, floor_bin_count = _get_layout(frame_length, rate, bandwidth_hz)
    envelopes = demodulate_bands(stft * _compute_whitening_gains(magnitudes, rate), bands, length)
    kurtosis, transient_ratio = _measure_impulsiveness(envelopes)

    envelope_stft = np.fft.rfft(envelopes, norm="ortho")
    power: Array = np.abs(envelope_stft)
    power[..., 0] = power[..., 1]
    power *= power
    power = average_frames(power)
    # Smooth with (1, 2, 1): slip broadens a peak, and few peaks are centered on a bin.
    levels = np.empty_like(power[..., :-1])
    np.add(power[..., :-2], power[..., 2:], out=levels[..., 1:])
    levels[..., 0] = levels[..., 1]
    levels += power[..., :-1]
    levels += power[..., :-1]
    levels += EPSILON
    np.log(levels, out=levels)
    blocks = _split_into_blocks(levels, floor_bin_count)
    prominences = blocks - (np.einsum("cbnk->cbn", blocks) / np.float32(floor_bin_count))[..., None]
    prominences = np.maximum(prominences, 0, out=prominences).reshape(len(stft), len(bands), -1)
    prominences[..., :2] = prominences[..., -1] = 0  # lookups of unresolved or out-of-range frequencies land here
    return EnvelopeSpectra(envelope_stft, levels, prominences, kurtosis, transient_ratio)
