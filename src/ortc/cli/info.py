"""Describe a model without loading it, or a .pb tensor."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidProtobuf, blaming
from ..types import (
    MapType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
)
from .arguments import add_json_flag
from .terminal import format_bytes, print_json, print_table

if TYPE_CHECKING:
    from ..model.info import ModelInfo

EXAMPLES = """examples:
  ortc info model.onnx
  ortc info model.onnx --json
  ortc info test_data_set_0/input_0.pb"""

_LONGEST_TEXT = 300
_MOST_ROWS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="an .onnx, .ort or .pb file")
    add_json_flag(parser)


def _licence(info: "ModelInfo") -> str | None:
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


def _document(info: "ModelInfo") -> dict[str, Any]:
    document = {name: value for name, value in vars(info).items() if not name.startswith("_")}
    for name in "metadata", "opsets", "operators":
        document[name] = dict(document[name])
    for name in "inputs", "outputs":
        document[name] = [{**vars(v), "type": _type_document(v.type)} for v in document[name]]
    if not info.operators and not info.ir_version:  # an .ort file: unknown, rather than 0
        document |= dict.fromkeys(["ir_version", "parameter_count", "weight_bytes"])
    return {**document, "license": _licence(info), "image_format": asdict(info.image_format)}


def _short(text: str) -> str:
    text = " ".join(filter(None, re.split("[ \r\n]", text)))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}... (see --json)"


def _section(title: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    if len(lines) > _MOST_ROWS + 1:
        lines = [*lines[:_MOST_ROWS], f"and {len(lines) - _MOST_ROWS} more (see --json)"]
    for index, line in enumerate(filter(None, lines)):
        yield "" if index else title, _short(line)


def _value_line(value: ValueInfo) -> str:
    return " - ".join(filter(None, [str(value), value.denotation, value.description]))


def _rows(info: "ModelInfo") -> Iterator[tuple[str, str]]:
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
        "external data": list(info.external_data),
        "inputs": list(map(_value_line, info.inputs)),
        "outputs": list(map(_value_line, info.outputs)),
        "image format": [", ".join(filter(None, vars(info.image_format).values()))],
        "operators": [", ".join(f"{name} {count}" for name, count in info.operators.items())],
        "metadata": [f"{key}: {value}" for key, value in info.metadata.items()],
    }
    for title, lines in sections.items():
        yield from _section(title, lines)


def _tensor_summary(path: Path) -> dict[str, Any]:
    import numpy as np
    from google.protobuf.message import DecodeError

    from ..model.proto import pb, text
    from ..model.tensors import from_proto
    from ..types import ElementType

    with blaming(path):
        try:
            tensor = pb.TensorProto.FromString(path.read_bytes())
        except DecodeError:
            raise InvalidProtobuf("it is cut off, or neither a tensor nor a model") from None
        array = from_proto(tensor)
    summary: dict[str, Any] = {
        "name": text(tensor.name),
        "type": str(ElementType(tensor.data_type)),
        "shape": list(array.shape),
    }
    if array.dtype.kind not in "Oc":
        values = array if array.dtype.kind in "iuf" else array.astype(np.float32)
        finite = values[np.isfinite(values)]
        if finite.size:
            summary |= {"min": finite.min().item(), "max": finite.max().item()}
            summary |= {
                "mean": finite.mean(dtype=float).item(),
                "std": finite.std(dtype=float).item(),
            }
        summary["not_finite"] = values.size - finite.size
    return {**summary, "first": array.ravel()[:8].tolist()}


def _cell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def run(args: argparse.Namespace) -> int:
    from ..model.info import ModelInfo
    from ..model.source import as_source, is_ort_format

    if is_ort_format(as_source(args.model)):
        from ..tester.subject import Subject

        info = Subject(args.model).info
    else:
        try:
            info = ModelInfo.load(args.model)
        except InvalidProtobuf:
            if args.model.suffix.lower() != ".pb":  # old models have that extension too
                raise
            return _show_tensor(args)
    if args.json:
        print_json(_document(info))
    else:
        print_table([("file", str(args.model)), *_rows(info)])
    return 0


def _show_tensor(args: argparse.Namespace) -> int:
    summary = _tensor_summary(args.model)
    if args.json:
        print_json(summary)
    else:
        print_table([(key.replace("_", " "), _short(_cell(v))) for key, v in summary.items()])
    return 0
