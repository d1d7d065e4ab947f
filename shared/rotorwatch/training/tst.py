"""`tst`: the Time Series Transformer, on raw samples."""

from functools import partial

import torch
from torch import Tensor, nn

from rotorwatch.training.fitting import Architecture, Networks, TrainingRun, build_fixed_frame_card

FRAME_LENGTH, SUBSEQUENCE_LENGTH = 2048, 64
TOKEN_COUNT = FRAME_LENGTH // SUBSEQUENCE_LENGTH
EMBEDDING_SIZE, HEAD_COUNT, LAYER_COUNT = 64, 4, 3


class Transformer(nn.Module):
    """Encodes a frame as the last layer's output for the class token."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(SUBSEQUENCE_LENGTH, EMBEDDING_SIZE, bias=False)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, EMBEDDING_SIZE))
        self.position_encoding = nn.Parameter(0.02 * torch.randn(1, TOKEN_COUNT + 1, EMBEDDING_SIZE))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    EMBEDDING_SIZE, HEAD_COUNT, 2 * EMBEDDING_SIZE, 0.0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(LAYER_COUNT)
            )
        )
        self.norm = nn.LayerNorm(EMBEDDING_SIZE)

    def forward(self, frames: Tensor) -> Tensor:
        tokens = self.embedding(frames.reshape(-1, TOKEN_COUNT, SUBSEQUENCE_LENGTH))
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1) + self.position_encoding
        latents: Tensor = self.norm(self.layers(tokens)[:, 0])
        return latents


def fit_networks(run: TrainingRun) -> Networks:
    encoder, classifier = Transformer(), nn.Linear(EMBEDDING_SIZE, len(run.card.labels))
    return run.fit_supervised(encoder, classifier, step_count=1200, learning_rate=3e-3)


ARCHITECTURE = Architecture(partial(build_fixed_frame_card, "tst", "waveform", FRAME_LENGTH), fit_networks)
