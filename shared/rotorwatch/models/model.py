"""A loaded model: its card and its ONNX networks."""

from functools import cached_property
from typing import Any

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.models.storage import Card

_MAX_BATCH_VALUES = 1 << 16  # input values per run of a network, which bounds its memory
_MIN_RATE_FRACTION = 0.9  # of the model's sample rate


class _Network:
    def __init__(self, onnx: bytes) -> None:
        self._onnx = onnx

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # parallelism is by process
        return onnxruntime.InferenceSession(self._onnx, options, providers=["CPUExecutionProvider"])

    @cached_property
    def _input_name(self) -> str:
        return str(self._session.get_inputs()[0].name)

    def __call__(self, rows: Array) -> Floats:
        rows = np.asarray(rows, np.float32)
        batch_size = max(1, _MAX_BATCH_VALUES // rows[0].size)
        batches = (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))
        return np.concatenate([self._session.run(None, {self._input_name: batch})[0] for batch in batches])


class Model:
    def __init__(self, card: Card, networks: dict[str, bytes]) -> None:
        self.card = card
        self.healthy_mean: Floats = np.array(card.healthy_mean, np.float32)
        self.has_encoder = "encoder" in networks
        self._networks = {name: _Network(onnx) for name, onnx in networks.items()}

    @property
    def min_seconds(self) -> float:
        """The shortest signal that fills a frame; 0 for a model that takes any rate."""
        return self.card.frame / self.card.rate if self.card.rate else 0.0

    def supports_sample_rate(self, rate: float) -> bool:
        """Whether a signal at `rate` Hz contains the band that the model reads. If not, its labels are meaningless."""
        return rate >= _MIN_RATE_FRACTION * (self.card.rate or 0.0)

    def preprocess_signal(self, samples: Array, rate: float, rpm: float | None = None) -> Floats:
        """Return a trained model's input, a row per frame. The unit and gain of `samples` do not matter."""
        from rotorwatch.models.preprocessing import compute_model_inputs

        return compute_model_inputs(self.card, samples, rate, rpm)

    def encode_inputs(self, inputs: Floats) -> Floats:
        """Return a latent vector for each row of `inputs`. A model without an encoder returns its inputs."""
        return self._networks["encoder"](inputs) if self.has_encoder and len(inputs) else inputs

    def predict_probabilities(self, latents: Floats) -> Floats:
        """Return probabilities over `card.labels`, a row per latent vector. The caller shifts the latents."""
        return self._networks["classifier"](latents)
