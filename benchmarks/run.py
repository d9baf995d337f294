"""Print the tables of docs/performance.md: python benchmarks/run.py [GROUP ...]"""

import compileall
import os
import sys
from importlib import import_module
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ortc

# pip compiled the peers when it installed them, and leaves an editable install as it is.
compileall.compile_dir(ortc.__path__[0], quiet=1)

MODULES = [p.stem for p in Path(__file__).parent.glob("*.py") if "\nGROUPS = [" in p.read_text()]
GROUPS = {group.__name__: group for name in MODULES for group in import_module(name).GROUPS}

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"unknown group {unknown.pop()}; there are {', '.join(GROUPS)}")
print("| work | ortc | peer | peer's | ratio | target |\n|---|--:|---|--:|--:|---|")
for name in sys.argv[1:] or GROUPS:
    for row in GROUPS[name]():
        print(row, flush=True)
