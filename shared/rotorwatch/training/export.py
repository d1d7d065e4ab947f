"""Export of torch networks to ONNX."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn


def export_onnx(network: nn.Module, example_batch: Tensor) -> bytes:
    """Serialize `network` with a dynamic batch size. `example_batch` needs two rows or more, or the size is fixed."""
    # The exporter logs and warns about its own internals and about optional packages.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            nn.Sequential(network).cpu().eval(),
            (example_batch.cpu(),),
            input_names=["rows"],
            dynamic_shapes=({0: "batch"},),
            opset_version=20,
            dynamo=True,
            verbose=False,
        )
    assert program
    model = program.model_proto
    # The metadata holds stack traces, which would put local paths in the model and its hash.
    graph = model.graph
    protos: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for proto in protos:
        proto.ClearField("metadata_props")
    return bytes(model.SerializeToString())
