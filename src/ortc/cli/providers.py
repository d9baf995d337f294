"""Try each provider, and say why one cannot load."""

import argparse

from .arguments import add_json_flag
from .terminal import print_json, print_table, printable

EXAMPLES = """examples:
  ortc providers
  ORTC_LIBRARY=build/libonnxruntime.so ortc providers --json"""

add_arguments = add_json_flag


def run(args: argparse.Namespace) -> int:
    from .._library import library
    from ..runtime.probe import check_providers

    runtime = library()
    reasons = {
        name: reason and reason.removeprefix(f"the {name} provider cannot load: ")
        for name, reason in check_providers().items()
    }
    if args.json:
        entries = [{"name": n, "usable": not why, "reason": why} for n, why in reasons.items()]
        print_json({"library": str(runtime.path), "version": runtime.version, "providers": entries})
    else:
        print(printable(f"ONNX Runtime {runtime.version}, {runtime.path}"), end="\n\n")
        rows = [(name, "no" if why else "usable", why or "") for name, why in reasons.items()]
        print_table(sorted(rows, key=lambda row: row[1] == "no"))
    return 0
