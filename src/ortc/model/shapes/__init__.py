"""The shape of each tensor in a run, worked out without running it.

ONNX's own inference takes too long to load, stops at the runtime's operators and at shapes that a
model computes, and believes the shapes that a model declares. These rules use neither NumPy nor the
runtime. `infer` is the one walk over a graph, and a `Step` the one reader of a node's settings.
"""

from .free import Free, typical
from .inference import Inference, infer
from .known import NO_ANSWER, Dims, Known
from .step import Step

__all__ = ["NO_ANSWER", "Dims", "Free", "Inference", "Known", "Step", "infer", "typical"]
