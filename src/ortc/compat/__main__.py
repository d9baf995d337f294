"""Run a Python program unchanged, with ortc in place of the onnxruntime package."""

import argparse
import runpy
import sys
from pathlib import Path

from .installing import install


def main() -> None:
    parser = argparse.ArgumentParser("python -m ortc.compat", description=__doc__)
    parser.add_argument(
        "--fastconv", action="store_true", help="use ortc's convolution kernels on the CPU"
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="PROGRAM is a module, as in python -m"
    )
    # As one argument, or argparse would take a `--` away from the program.
    parser.add_argument(
        "command", nargs=argparse.PARSER, metavar="PROGRAM", help="a script, and its own arguments"
    )
    options = parser.parse_args()
    program = options.command[0]
    if not (options.is_module or Path(program).exists()):
        parser.error(f"there is no script {program}")

    install(fastconv=options.fastconv)
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    # As Python does for a script: its neighbours can be imported, and `__file__` is absolute.
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(str(Path(program).absolute()), run_name="__main__")


if __name__ == "__main__":
    main()
