"""Restyle pictures with a picture-to-picture model: what `ortc-style` does."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Styler", "plan_folder"]

# These load on first use, so that the command line can read `options` without NumPy.
_LAZY = {"Styler": "pipeline", "plan_folder": "folder"}

if TYPE_CHECKING:
    from .folder import plan_folder
    from .pipeline import Styler
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'ortc.style' has no attribute {name!r}")
        return getattr(import_module(f".{_LAZY[name]}", __name__), name)

    def __dir__():
        return __all__
