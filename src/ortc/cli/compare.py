"""Say where two models, providers or levels of optimization give different results."""

import argparse

from . import arguments
from .terminal import print_json, progress

EXAMPLES = """examples:
  ortc compare model.onnx model_int8.onnx -s sequence_length=32
  ortc compare model.onnx model_int8.onnx -i photos/ --min-cosine 0.98 --min-agreement 0.95
  ortc compare model.onnx -p cpu -p cuda --layers
  ortc compare model.onnx --optimization none all"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the model that gives the expected values")
    add("b", metavar="B", nargs="?", help="the model to check (default: A again)")
    meaning = "cpu (default), fastconv, cuda, ...; give it twice for A's and B's"
    add("-p", "--provider", type=arguments.provider, action="append", default=[], help=meaning)
    add(
        "--optimization",
        metavar="LEVEL",
        choices=["none", "basic", "extended", "all"],
        nargs="+",
        action="extend",
        default=[],
        help="none, basic, extended or all (default); give two for A's and B's",
    )
    add("--layers", action="store_true", help="also compare inner tensors of the same name")
    add("--threads", type=arguments.number(int, 1, 1024), help="the runtime's threads")
    arguments.add_tolerance_flags(parser)
    meaning = "in place of the tolerances: the least cosine similarity of any sample"
    add("--min-cosine", metavar="C", type=arguments.number(float, -1, 1), help=meaning)
    meaning = "in place of the tolerances: the least share of equal top-1 answers, from 0 to 1"
    add("--min-agreement", metavar="SHARE", type=arguments.number(float, 0, 1), help=meaning)
    arguments.add_json_flag(parser)
    arguments.add_input_flags(parser, default_seed="0")


def run(args: argparse.Namespace) -> int:
    from ..tester import compare_models
    from .compare_report import comparison_document, print_comparison

    for flag, values in ("-p", args.provider), ("--optimization", args.optimization):
        if len(values) > 2:
            args.wrong_usage(f"a comparison has two sides, and {flag} gives {len(values)}")
    with progress(None) as show:
        comparison = compare_models(
            args.a,
            args.b,
            arguments.inputs(args),
            providers=args.provider,
            optimizations=args.optimization,
            layers=args.layers,
            threads=args.threads,
            atol=args.atol,
            rtol=args.rtol,
            min_cosine=args.min_cosine,
            min_agreement=args.min_agreement,
            progress=show,
        )
    if args.json:
        print_json(comparison_document(comparison))
    else:
        print_comparison(comparison, args.min_cosine is not None or args.min_agreement is not None)
    return int(comparison.status == "failed")
