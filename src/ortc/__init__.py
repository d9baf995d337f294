"""ONNX Runtime's C API in Python.

The public names are those of `ortc`, `ortc.raw`, `ortc.style`, `ortc.tester` and `ortc.compat`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import (
    EngineError,
    EPFail,
    ErrorCode,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    OrtError,
    RuntimeException,
    Unimplemented,
)
from .types import (
    ElementType,
    MapType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueInfo,
)

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "Binding",
    "EPFail",
    "ElementType",
    "EngineError",
    "ErrorCode",
    "Fail",
    "ImageFormat",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "LogMessage",
    "MapType",
    "ModelInfo",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "Operator",
    "OptionalType",
    "OrtError",
    "Profile",
    "ProfileEvent",
    "RuntimeException",
    "SequenceType",
    "Session",
    "SparseTensorType",
    "TensorType",
    "Unimplemented",
    "Value",
    "ValueInfo",
    "check_providers",
    "chw_to_hwc",
    "compile_model",
    "hwc_to_chw",
    "operator",
    "set_log_callback",
]

# These load on first use, so that `import ortc` costs neither NumPy nor protobuf.
_LAZY = {
    "chw_to_hwc": "image.layout",
    "hwc_to_chw": "image.layout",
    "ImageFormat": "model.info",
    "ModelInfo": "model.info",
    "Adapter": "runtime.run_options",
    "compile_model": "runtime.compiling",
    "Operator": "runtime.operators",
    "operator": "runtime.operators",
    "Binding": "runtime.binding",
    "LogMessage": "runtime.process.logs",
    "set_log_callback": "runtime.process.logs",
    "check_providers": "runtime.probe",
    "Profile": "runtime.profiling",
    "ProfileEvent": "runtime.profiling",
    "Session": "runtime.session",
    "Value": "runtime.values.value",
}

if TYPE_CHECKING:
    from .image.layout import chw_to_hwc, hwc_to_chw
    from .model.info import ImageFormat, ModelInfo
    from .runtime.binding import Binding
    from .runtime.compiling import compile_model
    from .runtime.operators import Operator, operator
    from .runtime.probe import check_providers
    from .runtime.process.logs import LogMessage, set_log_callback
    from .runtime.profiling import Profile, ProfileEvent
    from .runtime.run_options import Adapter
    from .runtime.session import Session
    from .runtime.values.value import Value
else:

    def __getattr__(name):
        if name in ("compat", "raw", "style", "tester"):
            return import_module(f".{name}", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module 'ortc' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_LAZY[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return __all__
