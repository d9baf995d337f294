"""The official package's inner modules, from which clients take its exceptions.

These files are also loaded as `onnxruntime.capi`. Their imports are absolute and they define
nothing, so that both names give the same objects.
"""

from ortc.compat.capi import (
    _pybind_state,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)
from ortc.compat.installing import WHEEL_FOLDERS

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]

# For the pure-Python modules there, such as build_and_package_info.
__path__ += [f"{folder}/capi" for folder in WHEEL_FOLDERS]
