"""Write a model and a data set in ONNX's standard test layout."""

import argparse

from . import arguments
from .terminal import print_json, printable

EXAMPLES = """examples:
  ortc make-data model.onnx case/ -s batch=1 -s sequence=16
  ortc make-data mnist.onnx case/ -i seven.png
  ortc make-data model.onnx case/ -i x=x.npy -o y=y.npy"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .ort file")
    add("folder", metavar="DIR", help="each call adds a data set for each sample")
    meaning = "an expected output (default: what the CPU gives); may be repeated"
    add("-o", "--output", metavar="[NAME=]FILE", action="append", default=[], help=meaning)
    add("--strict", action="store_true", help="write no set whose outputs prove little")
    arguments.add_json_flag(parser)
    arguments.add_input_flags(parser, default_seed="the data set's number")


def run(args: argparse.Namespace) -> int:
    from ..tester import make_data

    inputs, outputs = arguments.inputs(args), arguments.files(args.output)
    data_set = make_data(args.model, args.folder, inputs, outputs, strict=args.strict)
    if args.json:
        files = sorted(path.name for path in data_set.iterdir())
        print_json({"case": data_set.parent, "data_set": data_set, "files": files})
    else:
        print(printable(data_set))
    return 0
