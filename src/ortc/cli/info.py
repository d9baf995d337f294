"""Describe models without loading them, or .pb tensors."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidProtobuf, OrtError, Unimplemented
from .arguments import add_json_flag, add_size_flags, sizes_for
from .table import print_table
from .terminal import describe, note, print_json

if TYPE_CHECKING:
    from ..model.info import ModelInfo
    from ..model.work import Work

EXAMPLES = """examples:
  ortc info model.onnx
  ortc info model.onnx model_int8.onnx --json
  ortc info model.onnx --nodes -s sequence_length=128
  ortc info test_data_set_0/input_0.pb"""

_LONGEST_TEXT = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", type=Path, help="an .onnx, .ort or .pb file")
    add("--nodes", action="store_true", help="list each node with its shapes and its work")
    add_json_flag(parser)
    add_size_flags(parser)


def run(args: argparse.Namespace) -> int:
    if len(args.models) == 1:
        document = _show(args.models[0], args)
        if args.json:
            print_json(document)
        return 0

    documents: list[dict[str, Any]] = []
    for path in args.models:
        if documents and "error" not in documents[-1] and not args.json:
            print(flush=True)
        try:
            documents.append({"file": path, **_show(path, args)})
        except (OrtError, OSError) as error:
            documents.append({"file": path, "error": describe(error)})
            note(f"error: {describe(error)}")
    if args.json:
        print_json(documents)
    return int(any("error" in document for document in documents))


def _show(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Print the file's tables, or with --json return its document."""
    from .info_model import model_document, model_rows, print_nodes

    try:
        info, work = _read_model(path, args)
    except InvalidProtobuf:
        if path.suffix.lower() != ".pb":  # old models have that extension too
            raise
        from .info_tensor import tensor_document, tensor_rows

        document = tensor_document(path)
        if not args.json:
            _print_rows(path, tensor_rows(document))
        return document
    for guess in work.guesses if work and args.nodes else ():
        note(f"note: {guess}")
    if args.json:
        return model_document(info, work, args.nodes)
    _print_rows(path, model_rows(info, work, args.nodes))
    if work and args.nodes:
        print()
        print_nodes(work)
    return {}


def _read_model(path: Path, args: argparse.Namespace) -> tuple["ModelInfo", "Work | None"]:
    from ..model.info import info_of
    from ..model.skeleton import read_skeleton
    from ..model.source import as_source, is_ort_format
    from ..model.work import Work

    if is_ort_format(source := as_source(path)):
        if args.nodes:
            raise Unimplemented(f"{path} is an .ort file, whose nodes ortc cannot list")
        from ..tester.subject import Subject

        return Subject(path).info, None
    proto = read_skeleton(source)
    info = info_of(proto)
    return info, Work(proto, *sizes_for(path, info, args))


def _print_rows(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    print_table([("file", path), *((title, _short(text)) for title, text in rows)])


def _short(text: str) -> str:
    text = " ".join(filter(None, re.split("[ \r\n]", text)))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}... (see --json)"
