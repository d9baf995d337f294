"""Time a model on generated inputs."""

import argparse

from . import arguments
from .arguments import number
from .terminal import progress

EXAMPLES = """examples:
  ortc bench model.onnx -p cpu -p cuda
  ortc bench model.onnx -s batch=8 --duration 10 --threads 1 --callers 4
  ortc bench model.onnx --profile
  ortc bench model.onnx --threads 1,2,4 --json > before.json
  ortc bench model.onnx --threads 1,2,4 --baseline before.json --max-slowdown 10"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .ort file")
    arguments.add_run_flags(parser)
    add("-t", "--duration", type=number(float, 0.001), metavar="SECONDS", help="run for this long")
    add("-c", "--callers", type=number(int, 1, 1024), default=1, help="threads that run at once")
    add("--profile", action="store_true", help="add the time by operator")
    arguments.add_input_flags(parser, default_seed="0")


def run(args: argparse.Namespace) -> int:
    from ..tester import bench
    from .gate import Gate

    names = ["runs", "duration", "threads", "callers", "profile", "atol", "rtol", "strict"]
    options = {name: getattr(args, name) for name in names}
    providers, inputs = arguments.providers(args), arguments.inputs(args)
    gate = Gate(args, [args.model, *inputs.given.values()])
    with progress("runs") as show:
        results = bench(args.model, providers, inputs, progress=show, **options)
    return gate.judge(results)
