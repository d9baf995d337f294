"""The facts about each execution provider."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Provider:
    """One row of the table, or a plugin that the table does not know."""

    name: str
    runtime_name: str
    remedy: str = ""  # when this build of the runtime lacks it
    options: str | None = None  # its keys, if it ignores other keys in silence
    gpu: bool = False
    memory: str | None = None  # the provider whose Values it takes, if that is another
    serial: bool = False  # no two calls into it may overlap
    fixed_shapes: bool = False  # it refuses free dimensions, or is slow with them
    mixed_sizes: tuple[tuple[str, str], ...] = ()  # options that make each new shape cheap
    booleans: tuple[str, str] | None = ("0", "1")  # how it spells False and True, if that is known
    replay_option: str | None = None  # makes later runs replay the first, in its buffers
    replay_entry: str | None = None  # does the same from the session's config
    plugin: Path | None = None

    @property
    def on_cpu(self) -> bool:
        """Whether it is part of the CPU provider, to the runtime."""
        return "cpu" in (self.name, self.memory)

    @property
    def on_cuda(self) -> bool:
        return "cuda" in (self.name, self.memory)


def _swap(requirement: str) -> str:
    """The wheels share their files, so the one that is there goes first, whichever it is.

    cmd, PowerShell 5 and sh have no way in common to join two commands, and only double quotes.
    """
    wheels = "onnxruntime onnxruntime-gpu onnxruntime-directml onnxruntime-openvino"
    return f"run `pip uninstall -y {wheels}` and then `pip install {requirement}`"


_GPU_WHEEL = _swap('"onnxruntime-gpu[cuda,cudnn]"')
_OWN_BUILD = "no wheel has it: point ORTC_LIBRARY at a build that does"
NNAPI_FLAGS = ["use_fp16", "use_nchw", "cpu_disabled", "cpu_only"]  # by bit

# In the order in which "auto" tries them.
_TABLE = [
    Provider(
        "cuda",
        "CUDAExecutionProvider",
        _GPU_WHEEL,
        gpu=True,
        mixed_sizes=(("cudnn_conv_algo_search", "HEURISTIC"),),
        replay_option="enable_cuda_graph",
    ),
    Provider(
        "tensorrt",
        "TensorrtExecutionProvider",
        _GPU_WHEEL,
        gpu=True,
        memory="cuda",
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
        booleans=("false", "true"),
        replay_entry="ep.dml.enable_graph_capture",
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
        "on a Snapdragon, run `pip install onnxruntime-qnn`",
        fixed_shapes=True,
    ),
    Provider(
        "openvino",
        "OpenVINOExecutionProvider",
        _swap("onnxruntime-openvino"),
        booleans=("false", "true"),
    ),
    Provider("nnapi", "NnapiExecutionProvider", _OWN_BUILD, " ".join(NNAPI_FLAGS)),
    Provider(
        "webgpu",
        "WebGpuExecutionProvider",
        "run `pip install onnxruntime-ep-webgpu`",
        """preferredLayout enableGraphCapture sessionBufferPoolGenerations enableInt64 deviceId
        multiRotaryCacheConcatOffset kvCacheQuantizationBits forceCpuNodeNames enablePIXCapture
        validationMode enableRobustness preserveDevice maxStorageBufferBindingSize powerPreference
        maxNumPendingDispatches storageBufferCacheMode uniformBufferCacheMode dawnBackendType
        queryResolveBufferCacheMode defaultBufferCacheMode""",
        gpu=True,
        serial=True,
        replay_option="enableGraphCapture",
        replay_entry="ep.webgpuexecutionprovider.enableGraphCapture",
    ),
    Provider("xnnpack", "XnnpackExecutionProvider", _OWN_BUILD, "intra_op_num_threads"),
    Provider("fastconv", "FastconvExecutionProvider", options="", memory="cpu"),
    Provider("cpu", "CPUExecutionProvider", options="use_arena"),
]
BUILT_IN = {provider.name: provider for provider in _TABLE}


def short_name(name: str) -> str:
    """The name that ortc uses, from any spelling: CUDAExecutionProvider is cuda."""
    return name.lower().removesuffix("executionprovider")
