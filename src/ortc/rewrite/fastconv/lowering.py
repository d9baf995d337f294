"""Turning a region's nodes into layers.

Most nodes compute nothing of their own. They fold into the layer that makes their input, or change
the view through which later layers read it. Only where neither works is the view written out.
"""

from operator import itemgetter

import numpy as np

from ...model.graph import Graph
from ...model.nodes import Node, make_node
from ...model.proto import text
from ...types import ElementType
from . import costs, operations
from .layers import MAX_SOURCES, MAX_STEPS, UNCHANGED, Layer, Map, Source, Step
from .parameters import as_constant, parameters_of, put_channels_last
from .regions import Region

View = list[Source]  # side by side, as channels


def lower(graph: Graph, region: Region) -> None:
    """Replace the region's nodes. Tensors that others read keep their names, types and layout."""
    lowering = _Lowering(graph, region)
    for name, (node, operation) in region.operations.items():
        lowering.take(name, node, operation)
    graph.replace([node for node, _ in region.operations.values()], lowering.finish())


class _Lowering:
    def __init__(self, graph: Graph, region: Region) -> None:
        self.graph, self.region = graph, region
        self.views: dict[str, View] = {}
        self.makers: dict[str, Layer] = {}  # of the tensors that are a layer's output as it is
        self.layers: list[Layer] = []
        self.nodes: list[Node] = []  # of the runtime's operators
        self.label = ""  # of the node in hand, for naming what it becomes

    def take(self, name: str, node: Node, operation: operations.Operation) -> None:
        self.label = text(node.name) or text(name)
        result = self._lower(node, operation)
        if isinstance(operation, operations.Convolve | operations.Pool | operations.Add):
            self.layers[-1].name = text(node.name) or self.layers[-1].name  # for profiles
        if isinstance(result, Layer):
            self.makers[name], result = result, [Source(result, result.channels)]
        self.views[name] = result
        if self.region.is_read_outside(self.graph, name):
            self._export(name)

    def finish(self) -> list[Node]:
        for layer in self.layers:
            constants = [as_constant(self.graph, parameter) for parameter in layer.parameters]
            self.nodes.append(layer.to_node(constants))
        return self.nodes

    def _lower(self, node: Node, operation: operations.Operation) -> Layer | View:
        source = operation.inputs[0]
        match operation:
            case operations.Convolve():
                return self._convolve(operation)
            case operations.Pool(padding=padding):
                layer = self._layer(operation.operator, self._moved(source, padding))
                layer.kernel, layer.stride = operation.kernel, operation.stride
                return layer
            case operations.Pointwise(map=mapping):
                return self._fold_map(source, mapping) or self._mapped(source, mapping)
            case operations.Move(step=step):
                return self._fold_crop(source, step) or self._moved(source, step)
            case operations.Normalize():
                return self._normalize(source, operation)
            case operations.DepthToSpace():
                return self._depth_to_space(source, operation)
            case operations.Concatenate():
                return self._side_by_side(list(map(self._view, operation.inputs)))
            case operations.Add(inputs=[_, other], subtracts=subtracts):
                second = self._mapped(other, Map(-np.ones(1))) if subtracts else self._view(other)
                terms = self._side_by_side([self._view(source), second])
                return self._layer("FastSum", terms, terms=2)
        return self._in_any_layout(node, operation)

    # Views

    def _view(self, name: str) -> View:
        if name not in self.views:
            tensor = name
            if self.region.element != ElementType.FLOAT32:
                tensor = self.graph.fresh_name(name)
                self.nodes.append(make_node("Cast", [name], tensor, to=ElementType.FLOAT32))
            self.views[name] = [Source(tensor, self.region.shapes[name].channels or 0, planar=True)]
        return self.views[name]

    def _layer(self, operator: str, view: View, terms: int = 1) -> Layer:
        channels = sum(source.channels for source in view) // terms
        name, output = self.graph.fresh_name(self.label), self.graph.fresh_name(self.label)
        self.layers.append(Layer(operator, name, output, view, channels, channels))
        return self.layers[-1]

    def _written(self, view: View) -> View:
        layer = self._layer("FastSum", view)
        return [Source(layer, layer.channels)]

    def _mapped(self, name: str, mapping: Map) -> View:
        view = self._view(name)
        if mapping is UNCHANGED:
            return view
        mapped, first = [], 0
        for source in view:
            own = slice(first, first + source.channels)
            both = source.map.then(mapping.rearranged(itemgetter(own)))
            if both is None or any(step.adds_zeros for step in source.steps):
                return [self._written(view)[0]._replace(map=mapping)]
            mapped.append(source._replace(map=both))
            first = own.stop
        return mapped

    def _moved(self, name: str, step: Step) -> View:
        view = self._view(name)
        if not any(step[1:]):
            return view
        if any(len(source.steps) == MAX_STEPS for source in view):
            view = self._written(view)
        return [source._replace(steps=(*source.steps, step)) for source in view]

    def _side_by_side(self, views: list[View]) -> View:
        if sum(map(len, views)) > MAX_SOURCES:
            views = [view if len(view) == 1 else self._written(view) for view in views]
        return [source for view in views for source in view]

    # Folding into a layer whose output nothing else reads

    def _sole_maker(self, name: str) -> Layer | None:
        return self.makers.get(name) if self.graph.sole_user(name) else None

    def _fold_map(self, name: str, mapping: Map) -> Layer | None:
        if not (layer := self._sole_maker(name)):
            return None
        phases = layer.upscale**2
        both = layer.map.then(mapping.rearranged(lambda values: np.tile(values, phases)))
        if both is None:
            return None
        layer.map = both
        return layer

    def _fold_crop(self, name: str, step: Step) -> Layer | None:
        if not (step.crops and (layer := self._sole_maker(name))):
            return None
        layer.crop = tuple(side - pad for side, pad in zip(layer.crop, step[1:], strict=True))
        return layer

    # The operations that need a layer

    def _convolve(self, conv: operations.Convolve) -> Layer:
        layer = self._layer("FastConv", self._moved(conv.inputs[0], conv.padding))
        layer.outputs, layer.kernel, layer.stride = conv.outputs, conv.kernel, conv.stride
        layer.upscale, layer.crop = conv.upscale, conv.crop
        _, layer.winograd, layer.nested = costs.best_method(conv)
        layer.parameters = parameters_of(self.graph, conv)
        return layer

    def _normalize(self, name: str, operation: operations.Normalize) -> View:
        layer = self.makers.get(name)
        if layer is None or (layer.statistics and layer.epsilon != operation.epsilon):
            layer = self._layer("FastSum", self._view(name))
        layer.statistics = layer.statistics or self.graph.fresh_name(self.label)
        layer.epsilon = operation.epsilon
        return [Source(layer, layer.channels, normalized=True, map=operation.map)]

    def _depth_to_space(self, name: str, operation: operations.DepthToSpace) -> Layer:
        layer = self._sole_maker(name)
        if not (layer and layer.parameters) or layer.nested or layer.upscale > 1 or any(layer.crop):
            # Only a convolution can reorder channels, so one that changes nothing else stands in.
            layer = self._layer(
                "FastConv" if operation.channels_first else "FastSum", self._view(name)
            )
            if operation.channels_first:
                layer.parameters = [np.eye(layer.inputs)[..., None, None], np.zeros(layer.inputs)]
        if operation.channels_first:
            put_channels_last(self.graph, layer, operation.factor)
        layer.upscale = operation.factor
        return layer

    def _in_any_layout(self, node: Node, operation: operations.Operation) -> View:
        inputs = []
        for name in operation.inputs:
            first, *others = view = self._view(name)
            if others or first.planar or first.steps or first.map is not UNCHANGED:
                first, *_ = self.views[name] = self._written(view)
            inputs += first.names()
        output = self.graph.fresh_name(self.label)
        self.nodes.append(make_node(node.op_type, inputs, output))
        self.nodes[-1].name = node.name
        self.nodes[-1].attribute.extend(node.attribute)
        return [Source(output, operation.shape.channels or 0)]

    def _export(self, name: str) -> None:
        layer = self.makers.get(name)
        if layer is None or any(map(self.region.holds, self.graph.users(name))):
            layer = self._layer("FastSum", self.views[name])
        layer.planar = True
        if self.region.element == ElementType.FLOAT32:
            layer.output = name
        else:
            self.nodes.append(make_node("Cast", [layer.output], name, to=self.region.element))
        self.region.shapes.declare(name, self.region.element)
