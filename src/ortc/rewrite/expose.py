"""The rule that makes inner tensors outputs."""

from collections.abc import Iterable

from ..errors import InvalidArgument
from ..model.graph import Graph
from ..model.proto import text


def expose(graph: Graph, names: Iterable[str]) -> None:
    """They follow the model's own outputs, in the order given."""
    inputs = {value.name for value in graph.proto.input}
    for name in names:
        if graph.producer(name) is None and graph.stored(name) is None and name not in inputs:
            from difflib import get_close_matches

            known = [text(output) for node in graph.nodes() for output in node.output]
            similar = ", ".join(map(repr, get_close_matches(name, known)))
            hint = f"; similar ones are {similar}" if similar else ""
            raise InvalidArgument(f"the model's main graph has no tensor {name!r} to expose{hint}")
        if not graph.is_output(name):
            graph.add_output(name)
