"""The fastconv provider: ortc's own convolution kernels, as custom operators."""

from ..errors import EPFail
from ..model.graph import Graph
from ..raw import OrtSessionOptions

OPERATORS: frozenset[str] = frozenset()


def register(options: OrtSessionOptions) -> None:
    raise EPFail("this build has no convolution kernels")


def rewrite(graph: Graph) -> bool:
    return False
