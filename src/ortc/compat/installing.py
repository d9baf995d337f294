"""Standing in for the `onnxruntime` package, and lending its pure-Python parts."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from .._library import library
from . import providers

# Now, before this package is put into sys.modules and hides the wheel.
library()
_wheel = PathFinder.find_spec("onnxruntime")
WHEEL_FOLDERS = list(_wheel.submodule_search_locations or []) if _wheel else []
WHEEL_PACKAGES = ["backend", "datasets", "quantization", "tools", "transformers"]


def install(*, fastconv: bool = False) -> None:
    """Make every later `import onnxruntime` in this process give `ortc.compat`.

    Modules that have imported the official package already keep it. With `fastconv`, sessions that
    would run on the CPU alone use ortc's convolution kernels.
    """
    if not is_installed():
        for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
            del sys.modules[name]
    sys.modules["onnxruntime"] = sys.modules["ortc.compat"]
    providers.use_fastconv = fastconv


def is_installed() -> bool:
    return sys.modules.get("onnxruntime") is sys.modules["ortc.compat"]


class CapiFinder:
    """Gives our `capi` for `onnxruntime.capi`, where the wheel's would load the official binding.

    The order of `__path__` cannot do it: clients look for the wheel's files in `__path__[0]`.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name == "onnxruntime.capi" and is_installed():
            return PathFinder.find_spec(name, [str(Path(__file__).parent)])
        return None
