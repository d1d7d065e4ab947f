"""`attention-ae`: an autoencoder with spatial attention on the STFT, and a convolutional LSTM on its latents."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from rotorwatch.models.preprocessing import STFT_BIN_COUNT, STFT_HOP_LENGTH, STFT_WINDOW_LENGTH
from rotorwatch.training.fitting import Architecture, Networks, TrainingRun, build_fixed_frame_card

TIME_STEP_COUNT = 10  # STFT columns per frame
FRAME_LENGTH = STFT_WINDOW_LENGTH + (TIME_STEP_COUNT - 1) * STFT_HOP_LENGTH
ENCODER_CHANNELS = (1, 32, 16, 8)
LATENT_CHANNELS = ENCODER_CHANNELS[-1]
LATENT_BIN_COUNT = STFT_BIN_COUNT // 8  # after three poolings by 2
LSTM_CHANNELS = 16
BATCH_SIZE = 32


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    """A convolution along frequency, padded to preserve the length."""
    if kernel_size % 2:
        return nn.Conv1d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    padding = nn.ZeroPad1d((kernel_size // 2 - 1, kernel_size // 2))
    return nn.Sequential(padding, nn.Conv1d(in_channels, out_channels, kernel_size))


class SpatialAttention(nn.Module):
    """Weights each frequency by a softmax over a 1×1 convolution of the channel-wise mean and maximum."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(2, 1, 1, bias=False)

    def forward(self, feature_maps: Tensor) -> Tensor:
        scores: Tensor = self.convolution(torch.stack([feature_maps.mean(dim=1), feature_maps.amax(dim=1)], dim=1))
        return feature_maps * (scores.softmax(dim=-1) * feature_maps.shape[-1])  # the weights have a mean of 1


class Encoder(nn.Module):
    def __init__(self, use_attention: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels, out_channels in pairwise(ENCODER_CHANNELS):
            if use_attention and in_channels > 1:
                self.layers.append(SpatialAttention())
            kernel_size = 6 if in_channels == 1 else 3
            self.layers.extend([_build_convolution(in_channels, out_channels, kernel_size), nn.MaxPool1d(2), nn.ELU()])

    def forward(self, spectrograms: Tensor) -> Tensor:
        feature_maps: Tensor = self.layers(spectrograms.reshape(-1, 1, STFT_BIN_COUNT))
        return feature_maps.reshape(-1, TIME_STEP_COUNT * LATENT_CHANNELS * LATENT_BIN_COUNT)


def _build_decoder() -> nn.Module:
    layers = nn.Sequential()
    for in_channels, out_channels in pairwise(reversed(ENCODER_CHANNELS)):
        layers.extend([nn.Upsample(scale_factor=2), _build_convolution(in_channels, out_channels, 3), nn.ELU()])
    return layers[:-1]


class ConvLSTM(nn.Module):
    """An LSTM over time whose gates are convolutions along frequency, followed by batch normalisation and dropout."""

    def __init__(self, in_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.input_convolution = _build_convolution(in_channels, 4 * LSTM_CHANNELS, kernel_size)
        self.hidden_convolution = _build_convolution(LSTM_CHANNELS, 4 * LSTM_CHANNELS, kernel_size)
        self.regularization = nn.Sequential(nn.BatchNorm1d(LSTM_CHANNELS), nn.Dropout1d(0.1))

    def forward(self, feature_maps: Tensor) -> Tensor:
        gate_inputs = self.input_convolution(feature_maps)
        time_steps = gate_inputs.reshape(-1, TIME_STEP_COUNT, 4 * LSTM_CHANNELS, LATENT_BIN_COUNT).unbind(dim=1)
        cell_state = torch.zeros_like(time_steps[0][:, :LSTM_CHANNELS])
        hidden_states: list[Tensor] = []
        for time_step in time_steps:
            gates = time_step + self.hidden_convolution(hidden_states[-1]) if hidden_states else time_step
            input_gate, forget_gate, output_gate, candidate = gates.chunk(4, dim=1)
            cell_state = forget_gate.sigmoid() * cell_state + input_gate.sigmoid() * candidate.tanh()
            hidden_states.append(output_gate.sigmoid() * cell_state.tanh())
        sequence = torch.stack(hidden_states, dim=1).reshape(-1, LSTM_CHANNELS, LATENT_BIN_COUNT)
        outputs: Tensor = self.regularization(sequence)
        return outputs


class Classifier(nn.Module):
    def __init__(self, label_count: int) -> None:
        super().__init__()
        self.recurrent = nn.Sequential(
            _build_convolution(LATENT_CHANNELS, 10, 3),
            nn.ELU(),
            _build_convolution(10, 10, 3),
            ConvLSTM(10, kernel_size=10),
            ConvLSTM(LSTM_CHANNELS, kernel_size=8),
        )
        self.dense = nn.Sequential(
            nn.Linear(LSTM_CHANNELS * LATENT_BIN_COUNT, 64),
            nn.ELU(),
            nn.Linear(64, 32),
            nn.ELU(),
            nn.Linear(32, label_count),
        )

    def forward(self, latents: Tensor) -> Tensor:
        hidden_states = self.recurrent(latents.reshape(-1, LATENT_CHANNELS, LATENT_BIN_COUNT))
        time_average = hidden_states.reshape(-1, TIME_STEP_COUNT, LSTM_CHANNELS * LATENT_BIN_COUNT).mean(dim=1)
        logits: Tensor = self.dense(time_average)
        return logits


def fit_networks(run: TrainingRun, use_attention: bool = True) -> Networks:
    """Train the autoencoder, then the classifier on the frozen encoder."""
    encoder, decoder, classifier = Encoder(use_attention), _build_decoder(), Classifier(len(run.card.labels))

    def compute_reconstruction_loss() -> Tensor:
        inputs, _ = run.sample_batch(BATCH_SIZE // 2)
        reconstruction = decoder(encoder(inputs).reshape(-1, LATENT_CHANNELS, LATENT_BIN_COUNT))
        return nn.functional.l1_loss(reconstruction.reshape(inputs.shape), inputs)

    def compute_classification_loss() -> Tensor:
        inputs, labels = run.sample_batch(BATCH_SIZE)
        with torch.no_grad():
            latents = encoder(inputs)
        return nn.functional.cross_entropy(classifier(latents), labels, label_smoothing=0.05)

    run.minimize_loss(
        compute_reconstruction_loss, [encoder, decoder], step_count=300, learning_rate=5e-3, progress_fraction=0.35
    )
    run.minimize_loss(
        compute_classification_loss, [classifier], step_count=300, learning_rate=3e-3, progress_fraction=0.65
    )
    return encoder, classifier


ARCHITECTURE = Architecture(partial(build_fixed_frame_card, "attention-ae", "spectrogram", FRAME_LENGTH), fit_networks)
