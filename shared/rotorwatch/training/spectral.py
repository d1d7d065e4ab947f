"""`spectral`: a linear encoder on log spectra, trained with simulated changes of operating state.

A transfer path multiplies the spectrum, so it adds to the log spectrum. A linear encoder maps that to a translation
of the latent space, which the latent shift cancels. The shift cannot cancel an effect of speed or load that applies to
a fault and not to healthy signal. Training augments the inputs with such effects, and shifts them as inference does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import prev_fast_len
from torch import Tensor, nn

from rotorwatch.models.preprocessing import apply_front_end
from rotorwatch.models.spectra import (
    BAND_COUNT,
    CARRIER_COUNT,
    ENVELOPE_ORDER_COUNT,
    ENVELOPE_SPECTRA,
    IMPACT_SHAPE,
    IMPULSIVENESS,
    NOISE_FLOOR,
    SHAFT_HARMONICS,
    TONALITY,
)
from rotorwatch.models.storage import Card
from rotorwatch.training.corpus import Recording, build_baseline_lookup, estimate_max_frame_length
from rotorwatch.training.fitting import Architecture, Networks, TrainingRun

FRAME_SECONDS = 4096 / 12000
MIN_REVOLUTIONS_PER_FRAME = 9  # fewer cannot resolve the fault orders, so the frame length is doubled
MIN_FRAME_LENGTH = 1024
LATENT_SIZE, BATCH_SIZE, STEP_COUNT = 32, 128, 700


class _NoiseLevel(NamedTuple):
    relative_rms: float  # of the added white noise, as a multiple of the signal's RMS
    frames_per_label: int
    training_fraction: float


_NOISE_LEVELS = (_NoiseLevel(0.0, 128, 0.95), _NoiseLevel(0.3, 32, 0.02), _NoiseLevel(1.0, 32, 0.03))
_UNSHIFTED_PROBABILITY = 0.25  # simulates a diagnosis without a baseline
_MASKING_PROBABILITY = 0.2  # simulates remounting: a strong fault must then be classified from its envelope alone
# A fault's strength is the RMS deviation of its noise floor from the baseline, in natural-log power.
_MIN_MASKED_STRENGTH, _MAX_STRENGTH = 0.5, 1.3
_FEATURE_WEIGHTS = (
    (NOISE_FLOOR, 2.0),
    (TONALITY, 0.5),
    (SHAFT_HARMONICS, 0.6),
    (IMPULSIVENESS, 0.5),
    (IMPACT_SHAPE, 4.0),
    (ENVELOPE_SPECTRA, 0.6),
)
_SPECTRUM_FEATURES, _ENVELOPE_FEATURES = slice(IMPULSIVENESS.start), slice(IMPULSIVENESS.start, None)


def build_card(recordings: Sequence[Recording]) -> Card:
    sample_rate_hz = recordings[0].rate
    speeds_rpm = [recording.row.rpm for recording in recordings if recording.row.rpm]
    frame_length, max_length = round(FRAME_SECONDS * sample_rate_hz), estimate_max_frame_length(recordings)
    is_slow_shaft = bool(speeds_rpm) and min(speeds_rpm) / 60 * FRAME_SECONDS < MIN_REVOLUTIONS_PER_FRAME
    if is_slow_shaft and max_length >= 2 * frame_length:
        frame_length *= 2
    frame_length = prev_fast_len(max(MIN_FRAME_LENGTH, min(frame_length, max_length)), real=True)
    settings = {"front_end": "spectra", "rpm": float(np.median(speeds_rpm)) if speeds_rpm else None}
    return Card(arch="spectral", rate=sample_rate_hz, frame=frame_length, hop=frame_length, settings=settings)


class Encoder(nn.Module):
    input_mean: Tensor
    feature_weights: Tensor

    def __init__(self, input_mean: Tensor) -> None:
        super().__init__()
        weights = [torch.full_like(input_mean[features], weight) for features, weight in _FEATURE_WEIGHTS]
        self.register_buffer("input_mean", input_mean)
        self.register_buffer("feature_weights", torch.cat(weights))
        self.linear = nn.Linear(len(input_mean), LATENT_SIZE)

    def forward(self, inputs: Tensor) -> Tensor:
        latents: Tensor = self.linear((inputs - self.input_mean) * self.feature_weights)
        return latents


class _Examples(NamedTuple):
    """One row per frame."""

    inputs: Tensor
    recording_means: Tensor  # the mean input of the frame's recording
    baselines: Tensor  # the mean healthy input of its sensor and operating state
    labels: Tensor
    sampling_weights: Tensor  # they have the same sum for every label


def _build_examples(run: TrainingRun, noise_level: _NoiseLevel) -> _Examples:
    inputs = {}
    for recordings in run.recordings_by_label:
        for recording in recordings:
            frames = run.sample_frames(recording, max(2, noise_level.frames_per_label // len(recordings)))
            if noise_level.relative_rms:
                frames += noise_level.relative_rms * frames.std() * run.rng.standard_normal(frames.shape, np.float32)
            inputs[recording] = torch.from_numpy(apply_front_end(run.card, frames, recording.row.rpm))
    get_baseline = build_baseline_lookup(
        run.recordings, lambda references: torch.cat([inputs[reference] for reference in references]).mean(dim=0)
    )
    labels = torch.tensor([run.card.labels.index(recording.label) for recording, rows in inputs.items() for _ in rows])
    return _Examples(
        torch.cat(list(inputs.values())),
        torch.cat([rows.mean(dim=0).expand_as(rows) for rows in inputs.values()]),
        torch.cat([get_baseline(recording).expand_as(rows) for recording, rows in inputs.items()]),
        labels,
        noise_level.training_fraction / labels.bincount()[labels],
    )


def _sample_normal(*shape: int) -> Tensor:
    return torch.randn(BATCH_SIZE, *shape)


def _build_cosine_basis() -> Tensor:
    """Cosines over the bands. Their sum with standard normal weights is a smooth curve of unit variance."""
    wavenumbers = torch.arange(1.0, 25)[:, None]
    basis = torch.cos(torch.pi * wavenumbers * (torch.arange(BAND_COUNT) + 0.5) / BAND_COUNT) / wavenumbers**0.7
    return basis / basis.square().sum(dim=0).mean().sqrt()


_COSINE_BASIS = _build_cosine_basis()
# The low bands are narrower than the spacing of shaft harmonics, so their noise floor also varies with speed.
_LOW_BAND_GAIN = 1 + 2 * torch.exp(-torch.arange(BAND_COUNT) / 12)
_IMPACT_TILT = torch.linspace(-1, 1, IMPACT_SHAPE.stop - IMPACT_SHAPE.start)


def _sample_state_changes() -> Tensor:
    """Random offsets that simulate another operating state. Harmonics vary most, and the noise floor least."""
    smooth_curve = 0.3 * _sample_normal(len(_COSINE_BASIS)) @ _COSINE_BASIS
    noise_floor = (smooth_curve + 0.15 * _sample_normal(BAND_COUNT)) * _LOW_BAND_GAIN
    tonality = 1.5 * _sample_normal(BAND_COUNT)
    shaft_harmonics = 2.5 * _sample_normal(SHAFT_HARMONICS.stop - SHAFT_HARMONICS.start)
    impulsiveness = 0.6 * (_sample_normal(1) + _sample_normal(IMPULSIVENESS.stop - IMPULSIVENESS.start))
    impact_trend = 0.7 * (_sample_normal(1) + _sample_normal(1) * _IMPACT_TILT)
    impact_shape = impact_trend + 0.05 * _sample_normal(len(_IMPACT_TILT))
    envelope_spectra = 0.25 * _sample_normal(ENVELOPE_ORDER_COUNT).repeat(1, CARRIER_COUNT)
    offsets = torch.cat([noise_floor, tonality, shaft_harmonics, impulsiveness, impact_shape, envelope_spectra], dim=1)
    return 2 * torch.rand(BATCH_SIZE, 1) * offsets


def _warp_envelope_spectra(features: Tensor) -> Tensor:
    """Simulate a shaft speed error of about 2%, and scale the peaks by a random gain."""
    spectra = features.reshape(BATCH_SIZE, CARRIER_COUNT, ENVELOPE_ORDER_COUNT)
    positions = torch.arange(ENVELOPE_ORDER_COUNT) + 0.4 * _sample_normal(1, 1)
    positions = positions.clamp(0, ENVELOPE_ORDER_COUNT - 1.001).expand_as(spectra)
    spectra = torch.lerp(spectra.gather(2, positions.long()), spectra.gather(2, positions.long() + 1), positions.frac())
    return (spectra * torch.exp(0.2 * (_sample_normal(1, 1) + _sample_normal(CARRIER_COUNT, 1)))).flatten(1)


def fit_networks(run: TrainingRun) -> Networks:
    example_sets = [_build_examples(run, noise_level) for noise_level in _NOISE_LEVELS]
    clean = example_sets[0]
    inputs, recording_means, baselines, labels, sampling_weights = map(torch.cat, zip(*example_sets, strict=True))
    healthy_mean, faulty_mean = clean.inputs[clean.labels == 0].mean(dim=0), clean.inputs[clean.labels > 0].mean(dim=0)
    residuals, deviations = inputs - recording_means, recording_means - baselines
    residual_std = (clean.inputs - clean.recording_means).std(dim=0)
    # With a weak fault the healthy background dominates, and the shift cancels its changes. A strong fault masks it.
    strengths = deviations[:, NOISE_FLOOR].square().mean(dim=1, keepdim=True).sqrt().clamp(max=_MAX_STRENGTH)
    median_strength = strengths[labels > 0].median()

    def sample_augmented_batch() -> tuple[Tensor, Tensor]:
        indices, donor_indices = torch.multinomial(sampling_weights, 2 * BATCH_SIZE, replacement=True).chunk(2)
        batch, strength = inputs[indices], strengths[indices] * (labels[indices, None] > 0)
        scaled_features = slice(ENVELOPE_SPECTRA.start)
        batch[:, scaled_features] += deviations[indices, scaled_features] * torch.expm1(0.3 * _sample_normal(1))
        batch[:, ENVELOPE_SPECTRA] = _warp_envelope_spectra(batch[:, ENVELOPE_SPECTRA])
        # A stationary defect can be intermittent in another operating state: add other frames' residuals.
        batch[:, _ENVELOPE_FEATURES] += 4.5 * strength * residuals[donor_indices, _ENVELOPE_FEATURES]
        is_shifted = torch.rand(BATCH_SIZE, 1) > _UNSHIFTED_PROBABILITY
        batch += _sample_state_changes() * torch.where(is_shifted, strength, strength.maximum(median_strength))
        batch += is_shifted * (healthy_mean - baselines[indices])
        batch += residual_std * torch.randn_like(batch)  # a few seconds of signal under-sample the variance
        is_masked = (torch.rand(BATCH_SIZE, 1) < _MASKING_PROBABILITY) & (strength > _MIN_MASKED_STRENGTH)
        batch[:, _SPECTRUM_FEATURES] = torch.where(
            is_masked, faulty_mean[_SPECTRUM_FEATURES], batch[:, _SPECTRUM_FEATURES]
        )
        return batch.to(run.device), labels[indices].to(run.device)

    encoder = Encoder(clean.inputs.mean(dim=0))
    classifier = nn.Sequential(nn.Linear(LATENT_SIZE, 64), nn.GELU(), nn.Linear(64, len(run.card.labels)))
    return run.fit_supervised(
        encoder, classifier, STEP_COUNT, learning_rate=3e-3, sample_batch=sample_augmented_batch, label_smoothing=0.1
    )


ARCHITECTURE = Architecture(build_card, fit_networks, thread_count=1)
