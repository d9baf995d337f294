"""Old names, which go once nothing imports them."""

from collections.abc import Mapping

from ..graph import Graph
from .inference import Inference, infer
from .known import Dims

Trace = Inference


def dry_run(graph: Graph, inputs: Mapping[str, Dims]) -> Trace | None:
    found = infer(graph, inputs)
    return found if found.runs else None
