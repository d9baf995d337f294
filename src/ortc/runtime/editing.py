"""From a model or a graph to what the runtime loads. Only here is it decided if fastconv applies.

Graphs need protobuf, which a plain session does without, so those imports come late.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InvalidArgument
from ..model.source import Source, is_ort_format
from ..raw import OrtValue
from ..types import ValueInfo
from .options import EXTERNAL_FOLDER, Options
from .providers.choose import Chosen

if TYPE_CHECKING:
    from ..model.graph import Graph


class Frozen(NamedTuple):
    """Weights that `graph` lists as inputs, and that fastconv has taken for constants."""

    weights: Mapping[str, ValueInfo]
    graph: Graph


class Edited(NamedTuple):
    source: Source
    config: Mapping[str, object] = {}
    shared: Mapping[str, OrtValue] = {}  # initializers in the caller's memory
    descriptions: Mapping[str, str] | None = None  # None if the model was not read
    has_fastconv: bool = False
    frozen: Frozen | None = None


def edit(model: Source | Graph, chosen: Sequence[Chosen], options: Options, freeze: bool) -> Edited:
    """A graph that is given stays as it is. `freeze` lets fastconv take any weight for constant."""
    must_serialize = bool(options.expose or options.initializers)
    tries_fastconv = _tries_fastconv(chosen[0], options)
    if not isinstance(model, Source):
        original, must_serialize = model, True
    elif must_serialize and is_ort_format(model):
        raise InvalidArgument("`expose` and `initializers` need an .onnx model, not an .ort one")
    elif must_serialize or (tries_fastconv and _may_convolve(model)):
        original = _read(model, options)
    else:
        return Edited(model)

    from ..model.contents import value_info
    from .rewriting import apply_options, with_fastconv

    graph = original.copy()
    shared = apply_options(graph, chosen, options)
    inputs, outputs = ([*map(value_info, side)] for side in (graph.proto.input, graph.proto.output))
    descriptions = {value.name: value.description for value in [*outputs, *inputs]}
    freeze = freeze and all(choice.provider.on_cpu for choice in chosen)
    rewritten = with_fastconv(graph, options.dimensions, freeze) if tries_fastconv else None
    if isinstance(model, Source) and not (rewritten or must_serialize):
        return Edited(model, descriptions=descriptions)

    graph = rewritten or graph
    still_inputs = {value_info(value).name for value in graph.proto.input}
    weights = {value.name: value for value in inputs if value.name not in still_inputs}
    config = {EXTERNAL_FOLDER: graph.external.folder} if graph.external else {}
    frozen = Frozen(weights, original) if weights else None
    return Edited(graph.serialize(), config, shared, descriptions, bool(rewritten), frozen)


def _tries_fastconv(first: Chosen, options: Options) -> bool:
    if first.provider.name != "fastconv":
        return False
    if first.optional:  # it gives way to what it would spoil
        return not (options.save_optimized or options.initializers)
    if options.save_optimized:
        raise InvalidArgument("fastconv's nodes cannot be saved: leave out `save_optimized`")
    return True


def _may_convolve(source: Source) -> bool:
    from ..rewrite.glance import may_convolve

    return not is_ort_format(source) and may_convolve(source)


def _read(source: Source, options: Options) -> Graph:
    from ..model.graph import Graph

    folder = options.config.get(EXTERNAL_FOLDER)
    return Graph.load(source, Path(str(folder)) if folder else None)
