"""Print the figures for the manual, with their targets: python benchmarks/run.py [GROUP ...]

A run of all the groups also draws the README's chart.
"""

import compileall
import os
import sys
from importlib import import_module

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import chart
from harness import DATA

import ortc

# pip compiled the peers when it installed them, and leaves an editable install as it is.
compileall.compile_dir(ortc.__path__[0], quiet=1)

MODULES = (
    "commands",
    "stages",
    "video",
    "tiles",
    "networks",
    "calls",
    "decoding",
    "tester",
    "kernels",
    "cuda",
)
GROUPS = {group.__name__: group for name in MODULES for group in import_module(name).GROUPS}

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"unknown group {unknown.pop()}; there are {', '.join(GROUPS)}")
if not sys.argv[1:] and not DATA.is_dir():
    sys.exit(f"most groups need real models in {DATA}: set ORTC_TEST_DATA, or name other groups")
print("| work | ortc | peer | peer's | ratio | target |\n|---|--:|---|--:|--:|---|")
rows = []
for name in sys.argv[1:] or GROUPS:
    for row in GROUPS[name]():
        print(row, flush=True)
        rows.append(row)
if not sys.argv[1:]:
    chart.draw(rows)
