"""The ranges of a model's input and output: as given, as declared, or else inferred."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import OrtError
from ...image import pixels, range_clues
from ...image.pixels import INPUT_RANGE_KEY, OUTPUT_RANGE_KEY, RANGES, Range
from ...image.range_clues import BYTES
from ...model.graph import Graph
from ...model.info import ModelInfo
from ...model.source import Source
from ...types import ValueInfo
from ..options import StyleOptions
from .trials import Trials

log = logging.getLogger("ortc.style")


class Conventions(NamedTuple):
    input_range: Range
    output_range: Range | None  # None is a mask of logits, which have no bounds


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
    shown_in, shown_out = known_in or shown_in, known_out or shown_out
    trials, is_mask = evidence.trials, evidence.is_mask
    try:
        span_in = shown_in or trials.input_range(shown_out, is_mask)
        found = Conventions(span_in, known_out or trials.output_range(span_in, shown_out, is_mask))
        is_plain = found == (BYTES, BYTES) and bool(shown_in or trials.any_scale_gives_the_same())
    except OrtError as error:  # it may yet take the photo's size, and else fails with that too
        log.info("a trial run failed: %s", error)
        found, is_plain = Conventions(shown_in or BYTES, shown_out or shown_in or BYTES), False
    reason = "from the graph" if shown_in else "from trial runs"
    if known_in:
        reason = "as given" if options.value_range else "from the model's metadata or description"
    log.info("range %g:%g, %s", *found.input_range, reason)
    log.info("output range %s", "{:g}:{:g}".format(*found[1]) if found[1] else "of logits")
    is_as_told = known_in and (known_out or found.output_range in (known_in, None))
    if not (is_plain or is_as_told):
        log.warning("%s", _note(found, bool(known_in), options.source if evidence.graph else None))
    return found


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
    if evidence.is_mask and not span_in and range_clues.has_weights_for_bytes(graph, photo.name):
        return BYTES, span_out
    return span_in, span_out


def _range_of_type(value: ValueInfo) -> Range | None:
    return BYTES if value.dtype == np.uint8 else None


def _note(found: Conventions, input_is_known: bool, source: Source | None) -> str:
    span_in, span_out = found
    keywords = [] if input_is_known else [f"`value_range={span_in}`"]
    settings = {INPUT_RANGE_KEY: span_in}
    if span_out and span_out != span_in:
        keywords.append(f"`output_range={span_out}`")
        settings[OUTPUT_RANGE_KEY] = span_out
    note = f"guessing {' '.join(keywords)} for this model; give another range if that looks wrong"
    names = {span: name for name, span in RANGES.items()}
    if isinstance(source, Path) and all(span in names for span in settings.values()):
        flags = " ".join(f"--set {key}={names[span]}" for key, span in settings.items())
        note += f", or record it with `ortc meta {_typed(source)} {flags}`"
    return note


def _typed(path: Path) -> str:
    """The path as cmd, PowerShell and sh all take it, or a placeholder if there is no such way."""
    here = Path.cwd()
    text = (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()
    if not re.fullmatch(r"[\w./:][\w ./:+()-]*", text):
        return "MODEL"
    return text if re.fullmatch(r"[\w./:+-]+", text) else f'"{text}"'
