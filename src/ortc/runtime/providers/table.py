"""The facts about each execution provider."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Provider:
    name: str
    runtime_name: str
    remedy: str = ""  # when this build of the runtime lacks it
    options: str | None = None  # the known keys; None where the provider itself refuses others
    gpu: bool = False
    serial: bool = False  # no two calls into it may overlap
    fixed_shapes: bool = False  # it refuses free dimensions, or is slow with them
    replay_option: str | None = None  # makes later runs replay the first, in its buffers
    plugin: Path | None = None


def _swap(wheel: str, extras: str = "") -> str:
    """The wheels share their files, so both go before one comes."""
    return f"pip uninstall -y onnxruntime {wheel} && pip install '{wheel}{extras}'"


_GPU_WHEEL = _swap("onnxruntime-gpu", "[cuda,cudnn]")
_OWN_BUILD = "no wheel has it: point ORTC_LIBRARY at a build that does"
NNAPI_FLAGS = ["use_fp16", "use_nchw", "cpu_disabled", "cpu_only"]  # by bit

# In the order in which "auto" tries them.
_TABLE = [
    Provider(
        "cuda", "CUDAExecutionProvider", _GPU_WHEEL, gpu=True, replay_option="enable_cuda_graph"
    ),
    Provider(
        "tensorrt",
        "TensorrtExecutionProvider",
        _GPU_WHEEL,
        gpu=True,
        fixed_shapes=True,
        replay_option="trt_cuda_graph_enable",
    ),
    Provider(
        "dml",
        "DmlExecutionProvider",
        "on Windows, " + _swap("onnxruntime-directml"),
        "device_id device_filter performance_preference disable_metacommands",
        gpu=True,
        serial=True,
        fixed_shapes=True,
    ),
    Provider(
        "coreml",
        "CoreMLExecutionProvider",
        "it is in the onnxruntime wheel for macOS",
        """ModelFormat MLComputeUnits RequireStaticInputShapes EnableOnSubgraphs ProfileComputePlan
        SpecializationStrategy AllowLowPrecisionAccumulationOnGPU ModelCacheDirectory""",
    ),
    Provider(
        "qnn",
        "QNNExecutionProvider",
        "on a Snapdragon, pip install onnxruntime-qnn",
        fixed_shapes=True,
    ),
    Provider("openvino", "OpenVINOExecutionProvider", _swap("onnxruntime-openvino")),
    Provider("nnapi", "NnapiExecutionProvider", _OWN_BUILD, " ".join(NNAPI_FLAGS)),
    Provider(
        "webgpu",
        "WebGpuExecutionProvider",
        "pip install onnxruntime-ep-webgpu",
        """preferredLayout enableGraphCapture sessionBufferPoolGenerations enableInt64 deviceId
        multiRotaryCacheConcatOffset kvCacheQuantizationBits forceCpuNodeNames enablePIXCapture
        validationMode enableRobustness preserveDevice maxStorageBufferBindingSize powerPreference
        maxNumPendingDispatches storageBufferCacheMode uniformBufferCacheMode dawnBackendType
        queryResolveBufferCacheMode defaultBufferCacheMode""",
        gpu=True,
        serial=True,
        replay_option="enableGraphCapture",
    ),
    Provider("xnnpack", "XnnpackExecutionProvider", _OWN_BUILD, "intra_op_num_threads"),
    Provider("fastconv", "FastconvExecutionProvider", options=""),
    Provider("cpu", "CPUExecutionProvider", options="use_arena"),
]
BUILT_IN = {provider.name: provider for provider in _TABLE}


def short_name(name: str) -> str:
    """The name that ortc uses, from any spelling: CUDAExecutionProvider is cuda."""
    return name.lower().removesuffix("executionprovider")
