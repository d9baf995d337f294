"""Convolutions' weights and biases, as the float32 constants that the kernels take."""

import numpy as np

from ...model.graph import Graph
from ...types import ElementType
from .layers import Layer
from .operations import Convolve


def parameters_of(graph: Graph, conv: Convolve) -> list[np.ndarray | str]:
    bias = conv.bias or np.zeros(conv.outputs // conv.upscale**2, np.float32)
    if not conv.transposed:
        return [conv.weights, bias]
    return [
        _as_phases(_values(graph, conv.weights), conv),
        np.tile(_values(graph, bias), conv.upscale**2),
    ]


def put_channels_last(graph: Graph, layer: Layer, factor: int) -> None:
    """Reorder a layer's outputs from [channel][row][column] to [row][column][channel]."""
    order = np.arange(layer.outputs).reshape(-1, factor**2).T.ravel()
    layer.parameters = [_values(graph, parameter)[order] for parameter in layer.parameters]
    layer.map = layer.map.rearranged(lambda values: values[order])


def as_constant(graph: Graph, parameter: np.ndarray | str) -> str:
    """An initializer of float32 stays where it is, which may be another file."""
    if isinstance(parameter, str) and graph.producer(parameter) is None:
        stored = graph.stored(parameter)
        if stored and stored.data_type == ElementType.FLOAT32:
            return parameter
    return graph.add_constant(_values(graph, parameter))


def _values(graph: Graph, parameter: np.ndarray | str) -> np.ndarray:
    return np.asarray(graph.constant(parameter) if isinstance(parameter, str) else parameter, "f4")


def _as_phases(weights: np.ndarray, conv: Convolve) -> np.ndarray:
    """Output `stride * i + phase` takes input `i - t` through tap `stride * t + phase`."""
    inputs, outputs, height, width = weights.shape
    (rows, columns), stride = conv.kernel, conv.upscale
    padded = np.zeros((inputs, outputs, rows * stride, columns * stride), np.float32)
    padded[:, :, :height, :width] = weights
    taps = padded.reshape(inputs, outputs, rows, stride, columns, stride)[:, :, ::-1, :, ::-1]
    return taps.transpose(3, 5, 1, 0, 2, 4).reshape(conv.outputs, inputs, rows, columns)
