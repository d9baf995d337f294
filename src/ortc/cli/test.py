"""Check a model against its test data, and time it."""

import argparse

from . import arguments
from .report import report
from .terminal import progress

EXAMPLES = """examples:
  ortc test case/
  ortc test case/ -p cpu -p cuda -n 100
  ortc test all-cases/ --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "a model with test_data_set_N folders, or a folder of such cases"
    parser.add_argument("folders", metavar="DIR", nargs="+", help=meaning)
    arguments.add_run_flags(parser)


def run(args: argparse.Namespace) -> int:
    from ..tester import find_cases, run_case

    cases = [case for folder in args.folders for case in find_cases(folder)]
    providers = arguments.providers(args)
    options = {"threads": args.threads, "atol": args.atol, "rtol": args.rtol}
    with progress("runs") as show:
        results = [
            run_case(case, provider, runs=args.runs or 10, progress=show, **options)
            for case in cases
            for provider in providers
        ]
    return report(results, args.json)
