"""The official package's names, over ortc.

Write `import ortc.compat as onnxruntime`, or call `install()` to reach the libraries that you use.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from . import installing
from .adapter_format import AdapterFormat
from .binding import IOBinding
from .compiler import ModelCompiler, OrtExternalInitializerInfo
from .enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtCompileApiFlags,
    OrtDeviceMemoryType,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    OrtSparseFormat,
)
from .ep_devices import (
    OrtEpDevice,
    OrtHardwareDevice,
    get_ep_devices,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from .installing import install
from .lacking import Lacking
from .memory import (
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceVendorId,
    OrtMemoryInfo,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
from .metadata import ModelMetadata, NodeArg, OrtEpAssignedNode, OrtEpAssignedSubgraph
from .process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from .providers import get_all_providers, get_available_providers, get_device
from .run_options import LoraAdapter, RunOptions
from .session import InferenceSession
from .session_options import SessionOptions
from .sparse import SparseTensor
from .value import OrtValue, copy_tensors

__all__ = [
    "AdapterFormat",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpDevice",
    "OrtExternalInitializerInfo",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSparseFormat",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "install",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]

__version__ = get_version_string()
SessionIOBinding = IOBinding

# From here on, a submodule can also be one of the wheel's, so `capi` must be loaded before.
import_module(".capi", __name__)
__path__[:0] = installing.WHEEL_FOLDERS
sys.meta_path.insert(0, installing.CapiFinder())

if not TYPE_CHECKING:  # a checker must refuse the names that are not here

    def __getattr__(name):
        # `from onnxruntime import tools` would load a second copy, as ortc.compat.tools.
        if name in installing.WHEEL_PACKAGES and installing.is_installed():
            return import_module(f"onnxruntime.{name}")
        raise Lacking(name)
