"""What `ortc info` says about a model."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ..model.info import ModelInfo
from ..model.shapes.multiply_adds import may_sum_products
from ..model.work import NodeWork, Work
from ..recipe.declared import summary
from ..types import (
    MapType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
    format_shape,
)
from .figures import bar, format_count, format_size, some
from .table import print_table
from .terminal import format_bytes

_MOST_ROWS = 12
_BAR = 10


def _licence(info: ModelInfo) -> str | None:
    keys = (key for key in info.metadata if re.fullmatch("(?i)(model.)?licen[sc]e", key))
    return next((info.metadata[key] for key in keys), None)


def _type_document(kind: ValueType) -> dict[str, Any] | None:
    match kind:
        case TensorType(element, shape) | SparseTensorType(element, shape):
            name = "tensor" if isinstance(kind, TensorType) else "sparse"
            return {"kind": name, "element": str(element), "shape": shape}
        case SequenceType(item) | OptionalType(item):
            name = "sequence" if isinstance(kind, SequenceType) else "optional"
            return {"kind": name, "item": _type_document(item)}
        case MapType(key, value):
            return {"kind": "map", "key": str(key), "value": _type_document(value)}
    return None


def model_document(info: ModelInfo, work: Work | None, by_node: bool) -> dict[str, Any]:
    """Everything, for JSON. An .ort file has no `work`."""
    document = info.as_dict()
    for name in "inputs", "outputs":
        document[name] = [{**vars(v), "type": _type_document(v.type)} for v in document[name]]
    if not info.operators and not info.ir_version:  # an .ort file: unknown, rather than 0
        document |= dict.fromkeys(["ir_version", "parameter_count", "weight_bytes"])
    document |= {"license": _licence(info), "image_format": asdict(info.image_format)}
    document["recipe"] = summary(info)
    return document | _work_document(work, by_node)


def _section(title: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    if len(lines) > _MOST_ROWS + 1:
        lines = [*lines[:_MOST_ROWS], f"and {len(lines) - _MOST_ROWS} more (see --json)"]
    for index, line in enumerate(filter(None, lines)):
        yield "" if index else title, line


def _value_line(value: ValueInfo) -> str:
    axes = ", ".join(denotation or "?" for denotation in value.dimension_denotations)
    denotation = f"{value.denotation} [{axes}]".lstrip() if axes else value.denotation
    return " - ".join(filter(None, [str(value), denotation, value.description]))


def model_rows(info: ModelInfo, work: Work | None, by_node: bool) -> Iterator[tuple[str, str]]:
    """A summary for a table, without the rows that would be empty."""
    has_products = any(map(may_sum_products, info.operators))
    opsets = ", ".join(f"{domain} {version}" for domain, version in info.opsets.items())
    weights = f"{info.parameter_count:,} parameters, {format_bytes(info.weight_bytes)}"
    sections = {
        "name": [info.name],
        "description": [info.description],
        "author": [f"{info.author} {info.producer_version}".strip()],
        "domain": [info.domain],
        "version": [str(info.version or "")],
        "licence": [_licence(info) or ""],
        "format": [f"IR {info.ir_version}; opsets: {opsets or 'none'}" if info.ir_version else ""],
        "weights": [weights if info.operators else ""],
        "multiply-adds": [_work_line(work, by_node) if work and has_products else ""],
        "external data": list(info.external_data),
        "inputs": list(map(_value_line, info.inputs)),
        "outputs": list(map(_value_line, info.outputs)),
        "image format": [", ".join(filter(None, vars(info.image_format).values()))],
        "recipe": [f"{part}: {value}" for part, value in (summary(info) or {}).items()],
        "operators": [", ".join(f"{name} {count}" for name, count in info.operators.items())],
        "metadata": [f"{key}: {value}" for key, value in info.metadata.items()],
    }
    for title, lines in sections.items():
        yield from _section(title, lines)


def _is_countable(work: Work, by_node: bool) -> bool:
    """A batch of 1 is a fair assumption. Other guesses are made only for the list of nodes."""
    return by_node or all(guess.is_batch for guess in work.guesses)


def _work_document(work: Work | None, by_node: bool) -> dict[str, Any]:
    if not (work and _is_countable(work, by_node)):
        return {"multiply_adds": None}
    nodes = {"nodes": list(map(vars, work.nodes))} if by_node else {}
    return {"multiply_adds": work.multiply_adds, "input_shapes": work.shapes, **nodes}


def _work_line(work: Work, by_node: bool) -> str:
    if not _is_countable(work, by_node):
        free = [guess for guess in work.guesses if not guess.is_batch]
        if all(isinstance(guess.value, int) for guess in free):
            return f"depend on {some([guess.name for guess in free])}; -s NAME=SIZE sets each"
        return "depend on the inputs' sizes; --shape sets them"
    guessed = [
        f"{name}={value}" if isinstance(value, int) else f"{name} {format_shape(value)}"
        for name, value, _ in work.guesses
    ]
    line = f"{format_count(work.counted)} a run" + (f", for {some(guessed)}" if guessed else "")
    if not work.uncounted:
        return line
    operators = some([f"{n} {name}" for name, n in Counter(work.uncounted).most_common()])
    return f"{f'at least {line}' if work.counted else 'unknown'}; not counted: {operators}"


def print_nodes(work: Work) -> None:
    """A row for each node. The bars are scaled to the largest share."""
    largest = max((node.share or 0 for node in work.nodes), default=0) or 1

    def row(node: NodeWork) -> list[str]:
        inputs, outputs = (
            some(list(map(format_size, side.values()))) for side in (node.inputs, node.outputs)
        )
        work = ["?" if node.multiply_adds is None else "", "", ""]
        if node.multiply_adds and node.share:
            share = f"{node.share:.1%}"
            work = [format_count(node.multiply_adds), share, bar(node.share / largest, _BAR)]
        parameters = f"{node.parameters:,}" if node.parameters else ""
        name = node.name or next(iter(node.outputs), "")
        settings = [f"{key}={_setting(value)}" for key, value in node.attributes.items()]
        return [node.operator, inputs, outputs, parameters, *work, "  ".join([name, *settings])]

    header = ["operator", "inputs", "outputs", "parameters", "multiply-adds", "share", ""]
    print_table(list(map(row, work.nodes)), [*header, "node and attributes"], range(3, 6))


def _setting(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_setting, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
