"""Time models on generated inputs."""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

from ..errors import OrtError
from . import arguments
from .arguments import ByName, number, setting
from .terminal import describe, progress

EXAMPLES = """examples:
  ortc bench model.onnx -p cpu -p cuda
  ortc bench model.onnx model_int8.onnx -s sequence_length=16,64,128
  ortc bench model.onnx --config session.intra_op.allow_spinning=0
  ortc bench model.onnx -s batch=8 --duration 10 --threads 1 --callers 4
  ortc bench model.onnx --profile
  ortc bench model.onnx --threads 1,2,4 --json > before.json
  ortc bench model.onnx --threads 1,2,4 --baseline before.json --max-slowdown 10"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help="an .onnx or .ort file")
    arguments.add_run_flags(parser)
    add("-t", "--duration", type=number(float, 0.001), metavar="SECONDS", help="run for this long")
    add("-c", "--callers", type=number(int, 1, 1024), default=1, help="threads that run at once")
    add("--profile", action="store_true", help="add the time by operator")
    meaning = "an entry of the session; may be repeated"
    add("--config", metavar="KEY=VALUE", type=setting, action=ByName, help=meaning)
    arguments.add_input_flags(parser, default_seed="0", rows=True)


def run(args: argparse.Namespace) -> int:
    from ..tester import Result, bench
    from ..tester.subject import Subject
    from .gate import Gate

    names = "runs duration threads callers profile config atol rtol strict".split()
    options = {name: getattr(args, name) for name in names}
    providers, inputs = arguments.providers(args), arguments.inputs(args)
    gate = Gate(args, [*args.models, *inputs.given.values()])
    models = {model: Subject(model).info for model in args.models}
    have_own_names = len({Path(model).name for model in models}) == len(models)
    rows = []
    for model, info in models.items():
        sizes, shapes = arguments.sizes_for(model, info, args)
        for chosen in product(*sizes.values()):
            own = replace(inputs, dimensions=dict(zip(sizes, chosen, strict=True)), shapes=shapes)
            rows.append((model, own))
    results = []
    with progress("runs") as show:
        for model, own in rows:
            try:
                found = bench(model, providers, own, progress=show, **options)
            except OrtError as error:  # one size too many does not cost the other rows
                if len(rows) == 1:
                    raise
                failed = Result(name="", provider="", status="failed", error=describe(error))
                found = [replace(failed, dimensions=dict(own.dimensions))]
            name = Path(model).name if have_own_names else model
            results += [replace(result, name=name) for result in found]
    return gate.judge(results)
