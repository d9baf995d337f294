"""The official package's second name for its binding."""

from ortc.compat.capi.onnxruntime_pybind11_state import *  # noqa: F403
