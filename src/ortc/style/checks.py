"""Signs that a model is no style network, or got the wrong values."""

import numpy as np

from ..errors import InvalidArgument
from ..image.pixels import ELEMENTS, Range, channel_axis
from ..model.info import ModelInfo
from ..types import TensorType, ValueInfo


def _could_be_picture(value: ValueInfo) -> bool:
    if not (isinstance(value.type, TensorType) and value.type.element in ELEMENTS):
        return False
    shape = value.shape
    if shape is None:
        return True
    if len(shape) != 4 or shape[2:] == (1, 1) or 0 in shape:  # class scores can be [1, N, 1, 1]
        return False
    return bool(channel_axis(shape)) or not all(isinstance(shape[axis], int) for axis in (1, 3))


def refuse_unless_picture_to_picture(info: ModelInfo, name: str) -> None:
    inputs, outputs = info.inputs, info.outputs
    if not (len(inputs) == len(outputs) == 1 and all(map(_could_be_picture, inputs + outputs))):
        raise InvalidArgument(
            f"{name} does not turn one picture (NCHW or NHWC) into another. "
            f"Inputs: {', '.join(map(str, inputs)) or 'none'}. "
            f"Outputs: {', '.join(map(str, outputs)) or 'none'}."
        )


def likelier_range(given: np.ndarray, result: np.ndarray, used: Range) -> str | None:
    """Ranges to try, if an ordinary picture came out nearly all black or saturated."""

    def sample(pixels: np.ndarray) -> np.ndarray:
        return pixels[:: 1 + len(pixels) // 32, :: 1 + pixels.shape[1] // 32, :3]

    def extreme(pixels: np.ndarray) -> float:
        return float(np.mean((sample(pixels) <= 3) | (sample(pixels) >= 252)))

    if extreme(result) < 0.95 or extreme(given) > 0.5:
        return None
    others = [r for r in [(0, 255), (0, 1), (-1, 1)] if r != used]
    return " or ".join(f"--range {low}:{high}" for low, high in others[:2])
