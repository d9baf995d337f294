"""Turning pictures into layers.

Most compute nothing of their own. They fold into the layer that makes their input, or change the
views through which later layers read it. Only where neither works is a picture written out.
"""

from collections import Counter
from itertools import groupby

import numpy as np

from ...model.graph import Graph
from ...model.nodes import Node
from ...model.shapes import typical
from ...types import ElementType
from . import costs, pictures
from .layers import Layer, Map, Program, Stored, View, name_of
from .limits import MAX_MOVES, MAX_STATISTICS, MAX_VIEWS
from .pictures import Applied, Move, Picture
from .programs import (
    Users,
    chain_from,
    find_expressions,
    is_alike,
    is_numerator,
    program_for,
    steps_left,
)

_FEW_VIEWS = 4  # more pieces of one tensor are slower than picking its channels one by one


class Lowering:
    """Gives the graph new nodes for the pictures that `users` has. It removes none."""

    def __init__(self, graph: Graph, users: Users) -> None:
        self._graph, self._users = graph, users
        self._views: dict[Picture, list[View]] = {}  # side by side, as channels
        self._makers: dict[Picture, Layer] = {}  # of those that are a layer's output as it is
        self._layers: list[Layer] = []
        self._shared: set[Stored] = set()  # what nodes of the runtime's read, by its name
        self._label = ""  # of the picture in hand, for naming what it becomes
        ordered = sorted(users, key=lambda picture: picture.serial)
        expressions = find_expressions(ordered, users)
        for picture in ordered:
            self._label = picture.label
            if not isinstance(picture, Applied):
                self._note(picture, self._lower(picture))
            elif picture in expressions:
                self._note(picture, self._evaluate(expressions[picture]))

    def shared(self, picture: Picture) -> str:
        """The name of a tensor that holds the picture as NHWC."""
        self._shared.add(tensor := self._stored(picture))
        return name_of(tensor)

    def export(self, picture: Picture, name: str, planar: bool) -> None:
        """Makes a tensor of this name."""
        layer, self._label = self._makers.get(picture), picture.label
        needs_nhwc = len(self._users[picture]) > 1 or (layer and layer.residual)
        if not layer or layer in self._shared or (planar and needs_nhwc):
            layer = self._layer(self._views[picture])
        layer.output, layer.planar = name, planar
        self._shared.add(layer)

    def finish(self) -> None:
        readers = Counter(tensor for layer in self._layers for tensor in layer.tensors_read())
        readers.update(self._shared)
        copies = Counter(layer.weights for layer in self._layers if isinstance(layer.weights, str))
        for layer in self._layers:
            if layer.method == "direct" and not layer.keeps_zeros:
                count = copies[layer.weights] if isinstance(layer.weights, str) else 1
                layer.method, layer.square = costs.best_method(layer, count)
            view, *others = layer.views
            if others or not view.is_as_stored or not isinstance(inner := view.tensor, Layer):
                continue
            is_private = readers[inner] == 1 and not (inner.statistics or inner.residual)
            if is_private and inner.keeps_places and costs.goes_inside(inner, layer):
                layer.inner, layer.views = inner, []
        inside = {layer.inner for layer in self._layers}
        for layer in self._layers:
            if layer not in inside:
                self._graph.add_node(layer.to_node(self._graph))

    def _note(self, picture: Picture, result: Layer | list[View]) -> None:
        if isinstance(result, Layer):
            self._makers[picture], result = result, [View(result, result.channels)]
        self._views[picture] = result

    def _lower(self, picture: Picture) -> Layer | list[View]:
        match picture:
            case pictures.Imported():
                return [self._import(picture)]
            case pictures.Convolved():
                return self._convolve(picture)
            case pictures.Pooled(inputs=[source]):
                layer = self._layer(self._views[source])
                layer.method, layer.window = picture.method, picture.window
                return layer
            case pictures.Moved(inputs=[source], move=move):
                return self._fold_crop(source, move) or self._moved(source, move)
            case pictures.Selected(inputs=[source], picks=picks):
                return self._fold_picks(source, picks) or self._selected(source, picks)
            case pictures.Upscaled(inputs=[source]):
                layer = self._rearrangeable(source) or self._layer(self._views[source])
                layer.upscale = picture.factor
                return layer
            case pictures.Statistic():
                return [View(self._statistic(picture), picture.channels)]
            case pictures.Delegated(inputs=[source], node=given):
                inputs, output = [self.shared(source), *given.input], self._graph.fresh_name()
                node = Node(op_type=given.op_type, input=inputs, output=[output])
                node.attribute.extend(given.attribute)
                self._graph.add_node(node)
                return [View(output, picture.channels)]
            case pictures.Joined(inputs=parts):
                views = [view for part in parts for view in self._views[part]]
                return views if len(views) <= MAX_VIEWS else [*map(self._single, parts)]
        raise TypeError(f"{picture} is no kind of picture")

    # Writing pictures out

    def _layer(self, views: list[View]) -> Layer:
        name, output = self._graph.fresh_name(self._label), self._graph.fresh_name(self._label)
        self._layers.append(Layer(name, output, views))
        return self._layers[-1]

    def _written(self, picture: Picture) -> View:
        first, *others = views = self._views[picture]
        if others or not first.is_as_stored:
            self._note(picture, self._layer(views))
        return self._views[picture][0]

    def _stored(self, picture: Picture) -> Stored:
        return self._written(picture).tensor

    def _single(self, picture: Picture) -> View:
        first, *others = self._views[picture]
        return self._written(picture) if others else first

    def _import(self, picture: pictures.Imported) -> View:
        name = picture.name
        if picture.element != ElementType.FLOAT32:
            name = self._graph.op("Cast", name, to=ElementType.FLOAT32)
        if picture.reshape:
            name = self._graph.op("Reshape", name, picture.reshape)
        return View(name, picture.channels, planar=picture.planar)

    def _convolve(self, picture: pictures.Convolved) -> Layer:
        layer = self._layer(self._views[picture.inputs[0]])
        layer.name = picture.label or layer.name  # for profiles
        layer.window, layer.groups, layer.upscale = picture.window, picture.groups, picture.upscale
        layer.weights, layer.outputs = picture.weights, picture.channels * picture.upscale**2
        _, height, width = (typical(side) // picture.upscale for side in picture.extent)
        layer.cells, layer.keeps_zeros = (height, width), is_numerator(picture, self._users)
        is_depthwise = layer.groups == layer.inputs == layer.outputs > 1
        layer.method = "depthwise" if is_depthwise else "direct"
        # A transposed convolution's empty taps are skipped only where a phase fills a panel.
        if picture.upscale > 1 and picture.channels >= 16:
            layer.share_of_taps = np.asarray(picture.weights)[:: picture.channels].any(1).mean()
        return layer

    def _statistic(self, picture: pictures.Statistic) -> str:
        (source,), name = picture.inputs, self._graph.fresh_name(self._label)
        layer = self._makers.get(source)
        if not layer or len(layer.statistics) == MAX_STATISTICS:
            self._note(source, layer := self._layer(self._views[source]))
        layer.statistics[name] = picture
        return name

    # Views

    def _moved(self, source: Picture, move: Move) -> list[View]:
        views = self._views[source]
        if not move.resizes and move.before == move.after == (0, 0):
            return views
        if move.sizes and isinstance(move.sizes, str):
            sizes = self._graph.op("Cast", move.sizes, to=ElementType.FLOAT32)
            move = move._replace(sizes=self._graph.op("Reshape", sizes, [1, 1, 1, -1]))
        is_full = any(len(view.moves) == MAX_MOVES for view in views)
        is_scattered = move.resizes and any(view.is_scattered for view in views)
        is_changed = move.kind == "linear" and not all(view.is_as_stored for view in views)
        if is_full or is_scattered or is_changed:
            views = [self._written(source)]
        return [view._replace(moves=(*view.moves, move)) for view in views]

    def _selected(self, source: Picture, picks: list[int]) -> list[View]:
        views = self._views[source]
        places = [(index, own) for index, view in enumerate(views) for own in range(view.channels)]
        pieces = [
            (views[index], [own for _, own in run])
            for index, run in groupby((places[pick] for pick in picks), lambda place: place[0])
        ]
        are_few = len(pieces) <= min(_FEW_VIEWS + len(views), MAX_VIEWS)
        if not (are_few and all(view.can_pick(own) for view, own in pieces)):
            pieces = [(self._written(source), picks)]
        return [view.picked(own) for view, own in pieces]

    # Folding into a layer whose output nothing else reads

    def _rearrangeable(self, picture: Picture, upscaled: bool = False) -> Layer | None:
        """A convolution that can still be given another order of its outputs, or a crop."""
        layer = self._makers.get(picture)
        if not (layer and len(self._users[picture]) == 1 and layer.weights is not None):
            return None
        is_simple = layer.groups == 1 and not (layer.program or layer.residual)
        return layer if is_simple and (upscaled or layer.keeps_places) else None

    def _fold_crop(self, source: Picture, move: Move) -> Layer | None:
        if move.may_be_empty or not (
            move.crops and (layer := self._rearrangeable(source, upscaled=True))
        ):
            return None
        (top, left), (bottom, right) = layer.crop_before, layer.crop_after
        layer.crop_before = top - move.before[0], left - move.before[1]
        layer.crop_after = bottom - move.after[0], right - move.after[1]
        return layer

    def _fold_picks(self, source: Picture, picks: list[int]) -> Layer | None:
        if len(picks) > source.channels or not (layer := self._rearrangeable(source)):
            return None
        weights = layer.weights
        weights = self._graph.constant(weights) if isinstance(weights, str) else weights
        layer.weights, layer.outputs = np.asarray(weights)[picks], len(picks)
        layer.map = layer.map.picked(picks)
        return layer

    # Arithmetic

    def _evaluate(self, steps: list[Applied]) -> Layer | list[View]:
        """In the layer that makes an input of the expression, as a map, or else in a new layer."""
        end = steps[-1]
        inputs = [x for step in steps for x in step.inputs if x not in steps]
        inputs = [x for x in dict.fromkeys(inputs) if x.channels == end.channels]
        folded = [self._fold_maps(x, steps) for x in inputs if self._can_extend(x, steps)]
        if folded:
            result = max(folded, key=lambda picture: picture.serial)
            layer = self._makers[result]
            result = self._fold_residual(result, steps)
        else:
            result = max(inputs, key=lambda x: (is_alike(x, end), len([*chain_from(x, steps)])))
            views = self._views[result]
            for step in chain_from(result, steps):
                if not (mapped := self._mapped(views, result, step)):
                    break
                views, result = mapped, step
            if result is end:
                return views
            layer = self._layer(views)
        if result is not end:
            rest = steps_left(steps, [result, *folded])
            layer.program = program_for(rest, result, self._users, self._single)
        return layer

    def _fold_maps(self, picture: Picture, steps: list[Applied]) -> Picture:
        """Gives the picture's layer the first steps, and returns what that then makes."""
        layer = self._makers[picture]
        for step in chain_from(picture, steps):
            if not (both := _then_on_output(layer, step)):
                break
            layer.map, picture = both, step
        self._note(picture, layer)
        return picture

    def _fold_residual(self, picture: Picture, steps: list[Applied]) -> Picture:
        """A product of single pixels is so short that a pass for the sum would add much to it."""
        layer, step = self._makers[picture], next(chain_from(picture, steps), None)
        is_product = layer.method == "direct" and layer.window.kernel == (1, 1)
        if not (is_product and layer.keeps_places and layer.map.is_linear and not layer.residual):
            return picture
        if not (step and step.opcode == "add" and len(step.inputs) == 2):
            return picture
        (other,) = (x for x in step.inputs if x is not picture)
        views = self._views.get(other, [])
        if not (len(views) == 1 and views[0].is_as_stored and is_alike(other, picture)):
            return picture
        layer.residual, self._makers[step] = views[0].tensor, layer
        return self._fold_maps(step, steps)

    def _can_extend(self, picture: Picture, steps: list[Applied]) -> bool:
        layer = self._makers.get(picture)
        is_private = all(user in steps for user in self._users[picture])
        return bool(layer and not layer.program and is_private and is_alike(picture, steps[-1]))

    def _mapped(self, views: list[View], source: Picture, step: Applied) -> list[View] | None:
        """The views of `source`, with one more instruction in their maps."""
        if not is_alike(source, step) or any(m.adds_zeros for view in views for m in view.moves):
            return None
        others = [x for x in step.inputs if x is not source]
        if others and not (others[0] in self._views and others[0].is_pixel and not source.is_pixel):
            return None
        mapped: list[View] = []
        for view in views:
            first = sum(earlier.channels for earlier in mapped)
            own = list(range(first, first + view.channels))
            if others:
                result = self._with_vector(view, step, others[0], own)
            elif step.constant is None or (view.offset and step.opcode == "multiply"):
                return None
            else:
                constant = step.constant[own] if len(step.constant) > 1 else step.constant
                both = view.map.then(step.opcode, constant)
                result = both and view._replace(map=both)
            if not result:
                return None
            mapped.append(result)
        return mapped

    def _with_vector(
        self, view: View, step: Applied, vector: Picture, own: list[int]
    ) -> View | None:
        if vector.channels != step.channels:
            return None
        if step.opcode == "subtract" and vector is step.inputs[1] and not view.is_mapped:
            return view._replace(mean=self._part_of(vector, own))
        if step.opcode == "add" and view.map.is_linear and not view.offset:
            return view._replace(offset=self._part_of(vector, own))
        if step.opcode != "multiply" or not view.map.only_scales or view.offset:
            return None
        if not view.gain:
            return view._replace(gain=self._part_of(vector, own))
        product, factor = self._layer([View(view.gain, len(own))]), self._part_of(vector, own)
        product.program = Program(["multiply operand 0"], [View(factor, len(own))], [])
        return view._replace(gain=product)

    def _part_of(self, vector: Picture, own: list[int]) -> Stored:
        if len(own) == vector.channels:
            return self._stored(vector)
        return self._layer(self._selected(vector, own))


def _then_on_output(layer: Layer, step: Applied) -> Map | None:
    """A convolution's map, with one more instruction."""
    if layer.weights is None or step.constant is None:
        return None
    if layer.residual and step.opcode in ("add", "multiply"):
        return None
    has_phases = layer.upscale > 1 and len(step.constant) > 1
    constant = np.tile(step.constant, layer.upscale**2) if has_phases else step.constant
    return layer.map.then(step.opcode, constant)
