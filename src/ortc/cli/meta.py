"""Show, set and remove a model's metadata."""

import argparse

from . import arguments
from .table import print_table
from .terminal import note, print_json

EXAMPLES = """examples:
  ortc meta model.onnx
  ortc meta model.onnx --set license=MIT --unset draft -o release.onnx
  ortc meta model.onnx --set Image.BitmapPixelFormat=Bgr8
  ortc meta model.onnx --set Image.Normalization=imagenet --set Image.Result=mask"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx file")
    meaning = "add a key or change its value; may be repeated"
    add("--set", metavar="KEY=VALUE", type=arguments.setting, action=arguments.ByName, help=meaning)
    meaning = "remove a key; may be repeated"
    add("--unset", metavar="KEY", action="append", default=[], help=meaning)
    add("-o", "--output", metavar="FILE", help="write this file, and leave MODEL as it is")
    arguments.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from ..recipe.metadata import edit_metadata

    metadata = edit_metadata(args.model, args.set, unset=args.unset, output=args.output)
    if args.json:
        print_json({"file": args.output or args.model, "metadata": metadata})
    elif metadata:
        print_table(list(metadata.items()))
    else:
        note("the model has no metadata")
    return 0
