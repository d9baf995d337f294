"""The changes that a session's options and providers make to a graph."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidArgument, OrtError, blaming
from ..model.graph import Graph
from ..raw import OrtValue
from ..rewrite.crop import slices_for_crops
from ..rewrite.expose import expose
from ..types import ElementType, TensorType
from .options import Options
from .providers.choose import Chosen
from .values import convert
from .values.arrays import to_array

log = logging.getLogger("ortc.rewrite")


def apply_options(graph: Graph, chosen: Sequence[Chosen], options: Options) -> dict[str, OrtValue]:
    """Returns the initializers that stay in the caller's memory."""
    expose(graph, options.expose)
    if not all(choice.provider.on_cpu for choice in chosen):
        slices_for_crops(graph)  # OpenVINO fails on Crop, and WebGPU lacks it
    is_cpu_alone = sum(not choice.optional for choice in chosen) == 1
    return _replace_weights(graph, options.initializers, share=is_cpu_alone)


def with_fastconv(graph: Graph, dimensions: Mapping[str, int], freeze: bool) -> Graph | None:
    """A copy, or None if fastconv takes no node. `freeze` makes constants of all weights."""
    from ..rewrite import fastconv

    graph = graph.copy()
    if freeze:
        graph.freeze_initializers()
    for value in graph.proto.input:  # sizes decide its methods
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in dimensions:
                dim.dim_value = dimensions[dim.dim_param]
    try:
        return graph if fastconv.rewrite(graph) else None
    except (OrtError, OSError, MemoryError):
        raise  # the model or the machine is at fault
    except Exception as error:
        log.warning("fastconv is left out, as it failed on this model: %r", error)
        return None


def _replace_weights(graph: Graph, weights: Mapping[str, Any], share: bool) -> dict[str, OrtValue]:
    """The runtime's AddInitializer is not enough by itself.

    The optimisers fold and fuse the model's own values, unless the weight is declared overridable.
    Other providers than the CPU ignore it, and need a copy anyway: theirs go into the graph.
    """
    shared = {}
    for name, value in weights.items():
        with blaming(f"initializer {name!r}"):
            if (old := graph.initializer(name)) is None:
                raise InvalidArgument("the model's main graph has no weight of this name")
            kind = TensorType(ElementType(old.data_type), tuple(old.dims))
            array = to_array(value, kind)
            if share and kind.element is not ElementType.STRING:
                graph.make_overridable(name)
                shared[name] = convert.wrap(array, kind.element)
            else:
                graph.set_initializer(name, array)
    return shared
