"""Restyle pictures with a picture-to-picture model: what `ortc-style` does."""

from .folder import plan_folder
from .pipeline import Styler

__all__ = ["Styler", "plan_folder"]
