"""The ranges of a model's input and output: as given, as declared, or else inferred."""

import logging
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ...errors import OrtError
from ...image import pixels, range_clues
from ...image.pixels import INPUT_RANGE_KEY, OUTPUT_RANGE_KEY, RANGES, Range
from ...image.range_clues import BYTES, UNIT
from ...model.graph import Graph
from ...model.info import ModelInfo
from ...model.source import Source
from ...types import ValueInfo
from ..options import StyleOptions
from .trials import Trials

log = logging.getLogger("ortc.style")


class Conventions(NamedTuple):
    """Logits go through a sigmoid. Depths have no scale, so each result's own span is taken."""

    input_range: Range
    output_range: Range | Literal["logits", "depths"]


class Evidence(NamedTuple):
    """All that tells of a model's ranges."""

    info: ModelInfo
    photo: ValueInfo
    result: ValueInfo
    graph: Graph | None
    trials: Trials
    is_mask: bool


def find_conventions(options: StyleOptions, evidence: Evidence) -> Conventions:
    """Logs a guess as a note. It makes only the trial runs that the graph leaves a need for."""
    known_in, known_out = _known_ranges(options, evidence)
    shown_in, shown_out = _shown_ranges(evidence)
    span_in, span_out = known_in or shown_in, known_out or shown_out
    try:
        found = _by_trial(evidence, span_in, span_out, is_final=bool(known_out))
        is_plain = found == (BYTES, BYTES) and (
            bool(span_in) or evidence.trials.any_scale_gives_the_same()
        )
    except OrtError as error:  # it may yet take the photo's size, and else fails with that too
        log.info("a trial run failed: %s", error)
        found, is_plain = Conventions(span_in or BYTES, span_out or span_in or BYTES), False

    reason = "from the graph" if shown_in else "from trial runs"
    if known_in:
        reason = "as given" if options.value_range else "from the model's metadata or description"
    log.info("range %g:%g, %s", *found.input_range, reason)
    log.info("output range %s", _spelled(found.output_range))

    guesses: dict[str, Range] = {} if known_in else {"value_range": found.input_range}
    usual_out = UNIT if evidence.is_mask else found.input_range
    if isinstance(found.output_range, tuple) and found.output_range not in (known_out, usual_out):
        guesses["output_range"] = found.output_range
    if guesses and not is_plain:
        log.warning("%s", _note(guesses, options.source if evidence.graph else None))
    return found


def _by_trial(
    evidence: Evidence, span_in: Range | None, span_out: Range | None, is_final: bool
) -> Conventions:
    """Finds what is still open. A trial may correct `span_out`, unless that `is_final`."""
    trials, graph, is_mask = evidence.trials, evidence.graph, evidence.is_mask
    is_unbounded = is_mask and not span_out
    output = evidence.result.name
    may_be_depths = is_unbounded and graph and range_clues.is_open_above(graph, output)
    if may_be_depths and trials.has_own_scale(span_in or UNIT):
        return Conventions(span_in or UNIT, "depths")
    span_in = span_in or trials.input_range(span_out, is_mask)
    if span_out and is_final:
        return Conventions(span_in, span_out)
    if is_unbounded and trials.gives_logits(span_in):
        return Conventions(span_in, "logits")
    return Conventions(span_in, trials.output_range(span_in, span_out, is_mask))


def _known_ranges(options: StyleOptions, evidence: Evidence) -> tuple[Range | None, Range | None]:
    """Those of the input and the output, as far as the user or the model says."""
    info = evidence.info
    declared_in = None if options.value_range else pixels.declared_range(info, evidence.photo)
    span_out = (
        options.output_range
        or pixels.range_in_metadata(info, OUTPUT_RANGE_KEY, "output_range")
        or (None if options.value_range else pixels.range_in_description(evidence.result))
        or (None if evidence.is_mask else declared_in)  # ONNX's one range holds for both pictures
    )
    return options.value_range or declared_in, span_out


def _shown_ranges(evidence: Evidence) -> tuple[Range | None, Range | None]:
    """Those of the input and the output, as far as their types and the graph show."""
    graph, photo, result = evidence.graph, evidence.photo, evidence.result
    span_in, span_out = _range_of_type(photo), _range_of_type(result)
    if not graph:
        return span_in, span_out
    span_in = span_in or range_clues.input_range(graph, photo.name)
    span_out = span_out or range_clues.output_range(graph, result.name)
    if evidence.is_mask:  # trials tell nothing of a mask
        span_in = span_in or range_clues.range_of_training(graph, photo.name)
    return span_in, span_out


def _range_of_type(value: ValueInfo) -> Range | None:
    return BYTES if value.dtype == np.uint8 else None


def _spelled(span: Range | str) -> str:
    return f"of {span}" if isinstance(span, str) else f"{span[0]:g}:{span[1]:g}"


def _note(guesses: dict[str, Range], source: Source | None) -> str:
    keywords = " ".join(f"`{keyword}={span}`" for keyword, span in guesses.items())
    note = f"guessing {keywords} for this model; give another range if that looks wrong"
    keys = {"value_range": INPUT_RANGE_KEY, "output_range": OUTPUT_RANGE_KEY}
    names = {span: name for name, span in RANGES.items()}
    if isinstance(source, Path) and all(span in names for span in guesses.values()):
        flags = " ".join(f"--set {keys[word]}={names[span]}" for word, span in guesses.items())
        note += f", or record it with `ortc meta {_typed(source)} {flags}`"
    return note


def _typed(path: Path) -> str:
    """The path as cmd, PowerShell and sh all take it, or a placeholder if there is no such way."""
    here = Path.cwd()
    text = (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()
    if not re.fullmatch(r"[\w./:][\w ./:+()-]*", text):
        return "MODEL"
    return text if re.fullmatch(r"[\w./:+-]+", text) else f'"{text}"'
