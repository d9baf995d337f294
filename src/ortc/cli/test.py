"""Check a model against its test data, and time it."""

import argparse

from . import arguments
from .terminal import progress

EXAMPLES = """examples:
  ortc test case/
  ortc test case/ -p cpu -p cuda -n 100
  ortc test all-cases/ --strict --junit report.xml"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "a model with test_data_set_N folders, or a folder of such cases"
    parser.add_argument("folders", metavar="DIR", nargs="+", help=meaning)
    arguments.add_run_flags(parser)


def run(args: argparse.Namespace) -> int:
    from ..tester import find_cases, run_case
    from .gate import Gate

    gate = Gate(args, [])
    cases = [case for folder in args.folders for case in find_cases(folder, strict=args.strict)]
    providers = arguments.providers(args)
    options = {"runs": args.runs or 10, "atol": args.atol, "rtol": args.rtol, "strict": args.strict}
    with progress("runs") as show:
        results = [
            run_case(case, provider, threads=threads, progress=show, **options)
            for case in cases
            for provider in providers
            for threads in args.threads or [None]
        ]
    return gate.judge(results)
