"""The changes that a session's options and providers make to a graph before it is loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InvalidArgument, blaming
from ..model.graph import Graph
from ..model.source import Source, is_ort_format
from ..raw import OrtValue
from ..rewrite.expose import expose
from ..rewrite.rules import try_rule
from ..types import ElementType, TensorType
from .options import EXTERNAL_FOLDER, Options, external_config
from .providers.choose import Chosen
from .values import convert
from .values.arrays import to_array


class Edited(NamedTuple):
    source: Source
    chosen: Sequence[Chosen]
    config: Mapping[str, object]
    shared: Mapping[str, OrtValue]  # initializers in the caller's memory


def edit(source: Source, chosen: Sequence[Chosen], options: Options) -> Edited:
    needed = [choice for choice in chosen if not choice.optional]
    is_asked_for = bool(options.expose or options.initializers)
    if options.save_optimized and chosen[0].provider.name == "fastconv":
        if not chosen[0].optional:
            raise InvalidArgument("fastconv's nodes cannot be saved: leave out `save_optimized`")
        chosen = needed
    if is_ort_format(source):
        if is_asked_for:
            raise InvalidArgument(
                "`expose` and `initializers` need an .onnx model, not an .ort one"
            )
        return Edited(source, needed, {}, {})

    folder = options.config.get(EXTERNAL_FOLDER)
    graph = Graph.load(source, Path(str(folder)) if folder else None)
    expose(graph, options.expose)
    shared = _replace_weights(graph, options.initializers, share=len(chosen) == 1)
    if not (chosen[0].provider.name == "fastconv" and _use_fastconv(graph, options.dimensions)):
        chosen = needed
        if not is_asked_for:
            return Edited(source, chosen, {}, {})
    config = external_config(graph)
    return Edited(graph.serialize(), chosen, config, shared)


def _use_fastconv(graph: Graph, dimensions: Mapping[str, int]) -> bool:
    from . import fastconv

    for value in graph.proto.input:  # sizes decide where it wins
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in dimensions:
                dim.dim_value = dimensions[dim.dim_param]
    return try_rule(graph, "fastconv", fastconv.rewrite)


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
