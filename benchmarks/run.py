"""Print the table of docs/performance.md: python benchmarks/run.py [GROUP ...]"""

import compileall
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import calls
import commands
import kernels
from harness import CANDY

import ortc

# pip compiled the peers when it installed them, and leaves an editable install as it is.
compileall.compile_dir(ortc.__path__[0], quiet=1)

NEED_CANDY = [calls.large, commands.style, commands.folder, commands.growth]
GROUPS = {
    group.__name__: group for group in [calls.small, *NEED_CANDY, commands.info, kernels.kernels]
}

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"unknown group {unknown.pop()}; there are {', '.join(GROUPS)}")
print("| work | ortc | peer | peer's | ratio | target |\n|---|--:|---|--:|--:|---|")
for name in sys.argv[1:] or GROUPS:
    if GROUPS[name] in NEED_CANDY and not CANDY.exists():
        print(f"{name} is left out: it needs {CANDY}; set ORTC_TEST_DATA", file=sys.stderr)
        continue
    for row in GROUPS[name]():
        print(row, flush=True)
