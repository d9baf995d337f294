"""The rule that hands runs of operators to ortc's convolution kernels.

`windows`, `moves` and `pointwise` read nodes as `operations`. `regions` chooses among them by
`costs`, and `lowering` turns each region into `layers`. docs/fastconv.md describes the result.
"""

from ...errors import InvalidGraph
from ...model.contents import bodies
from ...model.graph import Graph
from ...model.nodes import subgraphs
from .layers import DOMAIN, OPERATORS
from .lowering import lower
from .regions import find_regions

__all__ = ["DOMAIN", "OPERATORS", "rewrite"]

_OLDEST_OPSET = 7  # before it, Add and PRelu broadcast by other rules


def rewrite(graph: Graph, *, everything: bool = False) -> bool:
    """Replace the parts of `graph` that the kernels run faster, and say whether there were any.

    With `everything`, parts that gain nothing are replaced too, which tests need on small tensors.
    Raises InvalidGraph for a model that has the kernels' operators already.
    """
    nodes = graph.nodes()
    inner = [*bodies(graph.model), *(body for node in nodes for body in subgraphs(node))]
    if any(node.domain == DOMAIN for node in [*nodes, *(n for body in inner for n in body.node)]):
        raise InvalidGraph(
            f"the operators of {DOMAIN} are private to ortc: load the original model"
        )
    if graph.opset < _OLDEST_OPSET:
        return False
    regions = [region for region in find_regions(graph, nodes) if everything or region.wins(graph)]
    for region in regions:
        lower(graph, region)
    if regions and all(entry.domain != DOMAIN for entry in graph.model.opset_import):
        graph.model.opset_import.add(domain=DOMAIN, version=1)
    return bool(regions)
