"""ortc"""

import argparse

from .. import __version__
from . import arguments, bench, compare, info, make_data, meta, providers, test
from .signals import stop_on_signals
from .terminal import execute

COMMANDS = {
    "info": info,
    "meta": meta,
    "providers": providers,
    "make-data": make_data,
    "test": test,
    "bench": bench,
    "compare": compare,
}
EXAMPLES = """examples:
  ortc info model.onnx
  ortc bench model.onnx -p cpu -p cuda
  ortc compare model.onnx model_int8.onnx --layers

To restyle pictures, see ortc-style --help."""


def parser() -> argparse.ArgumentParser:
    """Each module of COMMANDS gives its docstring, EXAMPLES, `add_arguments` and `run`."""
    parser = argparse.ArgumentParser(
        "ortc",
        description="Inspect, check and time ONNX models.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ortc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.register("action", None, arguments.Last)
        module.add_arguments(command)
        command.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            help="show the runtime's warnings, and tracebacks",
        )
        command.set_defaults(run=module.run, wrong_usage=command.error)
    return parser


def main() -> int:
    """Run the command line, and return the exit status."""
    args = parser().parse_args()
    if args.run in (make_data.run, meta.run):  # they write large files
        stop_on_signals()
    return execute(args.run, args, arguments.FLAGS)
