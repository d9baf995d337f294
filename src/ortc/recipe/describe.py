"""describe: from a model, and what its user says of it, to its recipe."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..errors import InvalidArgument, OrtError
from ..image.planes import HeightWidth
from ..model.graph import Graph, read_model
from ..model.info import ModelInfo
from ..model.source import Source, is_ort_format, label
from ..rewrite.free_size import declare_inputs, supersede
from ..runtime.core import Core
from ..runtime.options import Options
from ..runtime.probe import resolve
from ..types import ValueInfo
from . import clues, declared
from .feeds import Feeding, photo_feeding, with_feeds
from .geometry.survey import SAFE_SIDE, Freeing, Geometry, Survey
from .guess.evidence import Evidence, Guess
from .guess.maps import gives_a_map, guess_map
from .guess.pictures import guess_picture, hole_level
from .guess.training import scale_of_training
from .guess.trials import Trials
from .overrides import CHANNELS, Overrides, Take
from .ports import (
    gives_planes,
    listed,
    photo_input,
    picture_outputs,
    takes_picture,
    takes_picture_or_mask,
)
from .result import ResultForm
from .scales import BYTES, UNIT, Scale, range_scale

_TRIAL_SIDE = 64


class PictureModel(NamedTuple):
    """A model that has been read. Only the runtime can read an .ort file, which so has no graph."""

    source: Source
    info: ModelInfo
    graph: Graph | None

    @classmethod
    def read(cls, source: Source) -> Self:
        if is_ort_format(source):
            with closing(Core(source, resolve("cpu"), Options())) as core:
                return cls(source, core.model_info(), None)
        info, graph = read_model(source)
        graph.freeze_initializers()  # the runtime optimises nothing around an input
        return cls(source, info, graph)

    def for_output(self, name: str) -> Self:
        if not self.graph or len(self.graph.proto.output) == 1:
            return self
        (graph := self.graph.copy()).keep_outputs([name])
        return self._replace(graph=graph)

    def rewritten(self, output: str, feeding: Feeding, freeing: Freeing) -> Graph | Source:
        """What the runtime is to load: the graph of one output, for any size if that may be."""
        if not (graph := self.for_output(output).graph):
            return self.source
        if not freeing.obstacle:
            supersede(graph := graph.copy(), freeing.nodes)
            shapes: dict[str, list[int | str]] = {}
            for name, (rows, columns) in feeding.size_axes.items():
                shapes[name] = list(feeding.shapes((0, 0))[name])
                shapes[name][rows], shapes[name][columns] = "height", "width"
            declare_inputs(graph, shapes)
        return graph


class Recipe(NamedTuple):
    """All that running a picture model needs to know of it."""

    feeding: Feeding
    result: ResultForm
    geometry: Geometry
    freeing: Freeing
    hole: int | None  # the level of the mask where an inpainting model paints
    reasons: Mapping[str, str]  # each part's value, and where that came from
    doubts: Mapping[str, str]  # the guesses for which the evidence is weak, as keywords


def describe(model: PictureModel, overrides: Overrides, for_cutout: bool = False) -> Recipe:
    """Raises InvalidArgument for an unfit model, and names the keywords that it needs."""
    said, info = declared.with_metadata(overrides, model.info), model.info
    if not (any(map(takes_picture, info.inputs)) and picture_outputs(info.outputs)):
        raise InvalidArgument(
            f"{label(model.source)} does not turn one picture (NCHW or NHWC) into another. "
            f"Inputs: {listed(info.inputs)}. Outputs: {listed(info.outputs)}."
        )
    photo = _unfed_input(info, said)
    wants_one_plane = for_cutout or said.result in ("mask", "depth")
    output, taken, is_output_sure = _result_output(model, said, wants_one_plane)
    model = model.for_output(output.name)
    feeding, known = _known_of_input(model, photo, said, overrides)
    fed = {value: (said.feed or {})[value.name] for value in info.inputs if value is not photo}
    feeding = with_feeds(feeding, fed, model.graph)

    survey = Survey(model.graph, feeding, output.shape)
    load = partial(model.rewritten, output.name, feeding, survey.freeing)
    with closing(Trials(load, feeding, output.name, bool(survey.freeing.obstacle))) as trials:
        geometry = survey.geometry(trials.shape_at)
        run = partial(trials.run, _trial_size(geometry, _TRIAL_SIDE if model.graph else SAFE_SIDE))
        channels = survey.result_channels or len(run(known.scale if known else UNIT).result)
        evidence = Evidence(
            graph=model.graph,
            feeding=feeding,
            output=output,
            channels=channels,
            upscales=bool(geometry.rule and geometry.rule.upscales),
            run=run,
            known=known,
            output_scale=_said_output_scale(said, output),
            kind=said.result,
            taken=taken,
        )
        guess, result = (guess_map if gives_a_map(evidence) else guess_picture)(evidence)
        hole = hole_level(evidence, guess.scale, result)
    if hole is not None:
        result = result._replace(kind="painting")  # the photo's detail in a hole is what is to go

    def source_of(keyword: str, otherwise: str = "from the graph or trial runs") -> str:
        return _source_of(keyword, said, overrides) or otherwise

    form, is_described = feeding.format, declared.channel_order(said, photo)
    order = "gray" if form.channels == 1 else ("bgra" if form.bgr else "rgba")[: form.channels]
    reasons = {
        "input": f"{photo}, read as {'NHWC' if form.channels_last else 'NCHW'}",
        "channels": f"{order}, "
        + source_of("channels", "from the input's description" if is_described else "by default"),
        "range": f"{guess.scale}, {guess.reason}",
        "output": f"{output}, {source_of('take', 'from the graph')}",
        "result": f"{result.kind}, {source_of('result')}",
        "output range": f"{result.values}, {source_of('output_range')}",
        "size": f"fixed, by {survey.freeing.obstacle}" if survey.freeing.obstacle else "free",
    }
    if hole is not None:
        reasons["hole"] = f"where the mask is {'white' if hole else 'black'}, from a trial run"
    doubts = _doubts(evidence, guess, result) | ({} if is_output_sure else {"take": output.name})
    if form.channels == 4 != channels and not is_described:
        doubts["channels"] = order  # the fourth may be a mask or a level of noise
    feeding = feeding._replace(scale=guess.scale)
    return Recipe(feeding, result, geometry, survey.freeing, hole, reasons, doubts)


def _doubts(evidence: Evidence, guess: Guess, result: ResultForm) -> dict[str, str]:
    by_trial_alone = not (evidence.graph or evidence.known)
    doubts = {} if guess.is_sure and not by_trial_alone else guess.scale.keywords()
    assumes_background = result.kind == "mask" and result.channels > 2 and not result.taken
    if not evidence.kind and (assumes_background or by_trial_alone):
        doubts["result"] = result.kind
    return doubts


def describe_input(
    model: PictureModel, value: ValueInfo, overrides: Overrides
) -> tuple[Feeding, bool]:
    """How to feed a picture to an input of any model, and whether its scale is sure."""
    said = declared.with_metadata(overrides, model.info)
    feeding, known = _known_of_input(model, value, said, overrides)
    if not known:
        with suppress(OrtError):
            others = {other.name: 1 for other in model.info.inputs if other.name != value.name}
            recipe = describe(model, replace(said, feed=others | dict(said.feed or {})))
            scale = recipe.feeding.scale
            return feeding._replace(scale=scale), recipe.doubts.keys().isdisjoint(scale.keywords())
    usual = Guess(UNIT if picture_outputs(model.info.outputs) else BYTES, "by default", False)
    guess = known or scale_of_training(model.graph, feeding) or usual
    return feeding._replace(scale=guess.scale), guess.is_sure


def _source_of(keyword: str, said: Overrides, given: Overrides) -> str | None:
    if getattr(given, keyword) is not None:
        return "as given"
    return None if getattr(said, keyword) is None else "from the model's metadata"


def _unfed_input(info: ModelInfo, said: Overrides) -> ValueInfo:
    feed = said.feed or {}
    for name in feed.keys() - {value.name for value in info.inputs}:
        raise InvalidArgument(
            f"`feed` names {name!r}, which is no input of the model. It has {listed(info.inputs)}"
        )
    unfed = [value for value in info.inputs if value.name not in feed]
    photo = photo_input(unfed)
    if photo is None:
        raise InvalidArgument("`feed` leaves no input for the photo: leave that one out")
    if missing := [value for value in unfed if value is not photo]:
        advice = " ".join(f"`feed={{{value.name!r}: {_placeholder(value)}}}`" for value in missing)
        raise InvalidArgument(
            f"besides the photo in {photo.name!r}, the model needs {listed(missing)}: add {advice}"
        )
    return photo


def _placeholder(value: ValueInfo) -> str:
    if takes_picture_or_mask(value):
        return "PICTURE"
    is_vector = any(isinstance(side, int) and side > 1 for side in value.shape or ())
    return "NUMBERS" if is_vector else "NUMBER"


def _result_output(
    model: PictureModel, said: Overrides, wants_one_plane: bool
) -> tuple[ValueInfo, slice | None, bool]:
    """The output, the channels that are taken of it, and whether it is surely the one."""
    usable = {value.name: value for value in model.info.outputs if gives_planes(value)}
    likely = [value.name for value in picture_outputs(model.info.outputs)]
    if wants_one_plane:
        likely = [name for name in likely if gives_planes(usable[name], 1)] or likely
    name, channels = Take(said.take) if said.take in usable else Take.parse(said.take or "")
    is_sure = True
    if not name and likely[1:]:
        name, is_sure = clues.fused_output(model.graph, likely) if model.graph else ("", False)
        if not name:
            raise InvalidArgument(
                f"the model gives several pictures: {listed(usable[name] for name in likely)}. "
                "Choose one with `take`; `candidates` shows them all"
            )
    if name and name not in usable:
        raise InvalidArgument(
            f"`take` names {name!r}, which is no picture of the model's. "
            f"It gives {listed(usable.values())}"
        )
    return usable[name or likely[0]], channels, is_sure


def _known_of_input(
    model: PictureModel, value: ValueInfo, said: Overrides, given: Overrides
) -> tuple[Feeding, Guess | None]:
    """Its format, and its scale if that is said or certain."""
    feeding = photo_feeding(value, declared.channel_order(said, value))
    count = feeding.format.channels
    if count not in CHANNELS.values() or CHANNELS.get(given.channels or "", count) != count:
        wanted = given.channels or "a picture"
        raise InvalidArgument(f"the model's input is {value}, which is not {wanted}")
    if scale := declared.input_scale(said, value):
        if scale.is_normalized and value.dtype == np.uint8:
            raise InvalidArgument(f"{value} cannot hold what `normalize` makes of a picture")
        if {len(scale.mean), len(scale.std)} - {1, count}:
            raise InvalidArgument(
                f"`normalize` needs one number, or one for each channel of {value}"
            )
        source = _source_of("normalize", said, given) or _source_of("value_range", said, given)
        return feeding, Guess(scale, source or "from the input's description")
    if value.dtype == np.uint8:
        return feeding, Guess(BYTES, "from the input's type")
    shown = model.graph and clues.scale_of_input(model.graph, value.name)
    return feeding, Guess(shown, "from the graph") if shown else None


def _said_output_scale(said: Overrides, output: ValueInfo) -> Scale | None:
    span = said.output_range
    scale = declared.described_scale(output) if span is None else range_scale(span)
    return BYTES if scale and output.dtype == np.uint8 and not scale.is_wide else scale


def _trial_size(geometry: Geometry, least: int) -> HeightWidth:
    if not (rule := geometry.rule):
        return (max(SAFE_SIDE, geometry.shortest_side),) * 2
    side = least + max(0, *rule.trim)
    return rule.fit(side, 0), rule.fit(side, 1)
