"""Conversion of samples to a trained model's inputs, for training and inference. Invariant to unit and gain."""

import math

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from rotorwatch.arrays import Array, Floats
from rotorwatch.errors import BadInput
from rotorwatch.models.storage import Card

STFT_WINDOW_LENGTH, STFT_HOP_LENGTH = 512, 384
STFT_BIN_COUNT = 232  # up to 0.45 of the sample rate, where the anti-aliasing filter rolls off
_CHUNK_SAMPLE_COUNT = 1 << 17  # bounds memory use, and fits in the CPU cache
_EPSILON = np.float32(1e-30)


def resample_signal(samples: Array, source_rate_hz: float, target_rate_hz: float) -> Floats:
    """Convert a 1-D signal to `target_rate_hz` with libsoxr. The mean is removed unless the rates are equal."""
    samples = np.asarray(samples, np.float32)
    if source_rate_hz == target_rate_hz:
        return samples
    # A DC offset would make the filter ring at both ends of the signal.
    resampled: Floats = soxr.resample(samples - samples.mean(), source_rate_hz, target_rate_hz)
    return resampled


def compute_frame_starts(sample_count: int, frame_length: int, max_hop_length: int) -> Array:
    """Start indices of evenly spaced frames, at most `max_hop_length` apart, that cover all `sample_count` samples."""
    last_start = sample_count - frame_length
    return np.linspace(0, last_start, math.ceil(last_start / max_hop_length) + 1).round().astype(int)


def compute_model_inputs(card: Card, samples: Array, sample_rate_hz: float, rpm: float | None = None) -> Floats:
    """Resample a 1-D signal, frame it and apply the card's front end. Returns shape (frames, features)."""
    assert card.rate
    resampled = resample_signal(samples, sample_rate_hz, card.rate)
    if len(resampled) < card.frame:
        raise BadInput(
            f"samples: {len(samples) / sample_rate_hz:.3f} s is too short for this model. "
            f"At {sample_rate_hz:g} Hz it needs at least {math.ceil(card.frame * sample_rate_hz / card.rate)} samples."
        )
    windows = sliding_window_view(resampled, card.frame)
    starts = compute_frame_starts(len(resampled), card.frame, card.hop)
    chunk_size = max(1, _CHUNK_SAMPLE_COUNT // card.frame)
    chunks = (windows[starts[index : index + chunk_size]] for index in range(0, len(starts), chunk_size))
    return np.concatenate([apply_front_end(card, frames, rpm) for frames in chunks])


def apply_front_end(card: Card, frames: Floats, rpm: float | None = None) -> Floats:
    """Map `frames` of shape (frames, card.frame), at the card's sample rate, to shape (frames, features)."""
    frames = frames.copy()
    frames -= frames.mean(axis=1, keepdims=True)
    frames /= np.abs(frames).max(axis=1, keepdims=True) + _EPSILON  # prevents overflow in the squares
    frames /= np.sqrt(np.einsum("ij,ij->i", frames, frames) / card.frame)[:, None] + _EPSILON
    match card.settings.get("front_end"):
        case "waveform":
            return frames
        case "spectrogram":
            return _compute_log_spectrogram(frames)
        case "spectra":
            from rotorwatch.models.spectra import compute_spectral_features

            # A model trained without a shaft speed ignores `rpm`. For the others it defaults to the training speed.
            training_rpm = card.settings["rpm"]
            return compute_spectral_features(frames, card.rate or 0.0, training_rpm and (rpm or training_rpm))
        case front_end:
            raise BadInput(f"model {card.arch}: this release has no front end {front_end!r}. Upgrade Rotorwatch.")


def _compute_log_spectrogram(frames: Floats) -> Floats:
    """The log STFT magnitude of each frame, flattened from (time steps, STFT_BIN_COUNT)."""
    from scipy import fft

    segments = sliding_window_view(frames, STFT_WINDOW_LENGTH, axis=1)[:, ::STFT_HOP_LENGTH]
    window = np.hanning(STFT_WINDOW_LENGTH).astype(np.float32)
    magnitude = np.abs(fft.rfft(segments * window)[..., :STFT_BIN_COUNT]) / np.linalg.norm(window)
    log_magnitude: Floats = np.log(magnitude + np.float32(1e-3)).reshape(len(frames), -1)
    return log_magnitude
