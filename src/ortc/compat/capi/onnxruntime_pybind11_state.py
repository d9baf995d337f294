"""The names of the official binding. Its exceptions are ortc's own, so they catch ortc's errors."""

# ruff: noqa: F401, F403

from ortc.compat import *
from ortc.compat.enums import OrtCompiledModelCompatibility
from ortc.compat.ep_devices import get_model_compatibility_for_ep_devices
from ortc.compat.quantizers import (
    quantize_matmul_2bits,
    quantize_matmul_4bits,
    quantize_matmul_8bits,
    quantize_matmul_bnb4,
    quantize_qdq_matmul_4bits,
)
from ortc.errors import (
    EngineError,
    EPFail,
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
    RuntimeException,
)
from ortc.errors import Unimplemented as NotImplemented

OrtValueVector = list
get_default_session_options = SessionOptions  # noqa: F405
