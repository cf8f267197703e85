"""Export a network to ONNX, with its weights in float16, and check it against PyTorch."""

import contextlib
import copy
import io
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from csilink.codecs.network import OnnxNetwork
from csilink.errors import ModelError

# Of the output's largest value. Both sides have the same rounded weights.
TOLERANCE = 2e-3
_SMALLEST_HALVED = 1024


def export(network: nn.Module, example: Tensor) -> bytes:
    """`example` is a batch of real inputs, on which ONNX Runtime must agree with PyTorch."""
    network = copy.deepcopy(network).cpu().eval()
    for weights in network.parameters():
        if weights.numel() >= _SMALLEST_HALVED:
            weights.data = weights.data.half().float()
    model = _trace(network, example)
    _halve_weights(model.graph)
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output]
    for part in [*parts, *graph.value_info, *graph.initializer]:
        del part.metadata_props[:]
    content: bytes = model.SerializeToString()
    with torch.no_grad():
        expected = network(example).numpy()
    error = np.abs(OnnxNetwork(content)(example.numpy()) - expected).max()
    if not error <= TOLERANCE * np.abs(expected).max():
        raise RuntimeError(f"The ONNX export of {type(network).__name__} is off by {error:.2g}.")
    return content


def restore(network: nn.Module, content: bytes) -> None:
    """Load the weights of an export back into a network of the same sizes."""
    stored = {
        tensor.name.removesuffix(".half"): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(content).graph.initializer
    }
    counters = {name: value for name, value in network.state_dict().items() if not value.ndim}
    try:
        network.load_state_dict(
            {name: stored.get(name, counters.get(name)) for name in network.state_dict()}
        )
    except RuntimeError:
        raise ModelError(
            "The model's networks have other sizes than its training record says, so training "
            "cannot go on from it."
        ) from None


def _trace(network: nn.Module, example: Tensor) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # A batch of 1 would freeze the batch axis at 1.
    pair = example[:1].expand(2, *example.shape[1:]).contiguous()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            network,
            (pair,),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({0: torch.export.Dim("report")},),
            opset_version=18,
            external_data=False,
            # The weights keep their names, for `restore`. ONNX Runtime optimises as it loads.
            optimize=False,
        )
    assert program is not None
    return program.model_proto


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store large weights as float16 behind a cast, which the runtime folds as it loads."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= _SMALLEST_HALVED:
            name, half = tensor.name, f"{tensor.name}.half"
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), half))
            graph.node.insert(0, helper.make_node("Cast", [half], [name], to=TensorProto.FLOAT))
