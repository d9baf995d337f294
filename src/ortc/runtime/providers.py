"""The table of execution providers, and how each is added to a session."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from .._library import library
from ..errors import EPFail, InvalidArgument, OrtError, plain_message
from ..raw import api, check, ffi, lib, out, own
from . import logs, nvidia, plugins
from .environment import environment
from .strings import c_array, to_c

Choice: TypeAlias = str | tuple[str, Mapping[str, object]]
Settings: TypeAlias = dict[str, str]


@dataclass(frozen=True)
class Provider:
    name: str
    runtime_name: str
    append: Callable[["Provider", Any, Settings], None]
    remedy: str = ""
    options: str | None = None  # the known keys; None where the provider itself refuses others
    gpu: bool = False
    serial: bool = False  # no two calls into it may overlap
    plugin: Path | None = None


def _pairs(settings: Settings) -> tuple[Any, Any, int]:
    return c_array(settings), c_array(settings.values()), len(settings)


def _flag(settings: Settings, key: str, default: str = "0") -> bool:
    if (value := settings.get(key, default)) not in ("0", "1"):
        raise InvalidArgument(f"{key} is 0 or 1, not {value!r}")
    return value == "1"


def _append_cpu(_: Provider, options: Any, settings: Settings) -> None:
    if not _flag(settings, "use_arena", "1"):
        api.DisableCpuMemArena(options)


def _append_by_name(provider: Provider, options: Any, settings: Settings) -> None:
    api.SessionOptionsAppendExecutionProvider(
        options, to_c(provider.runtime_name), *_pairs(settings)
    )


def _append_nvidia(kind: str, _: Provider, options: Any, settings: Settings) -> None:
    # Create and Update name the cause of a failure; Append alone would not.
    native = out(getattr(api, f"Create{kind}ProviderOptions"))
    nvidia.preload()
    update = getattr(api, f"Update{kind}ProviderOptions")
    update(native, *_pairs(settings))
    native = own(native)  # only now: releasing it needs the provider's library
    getattr(api, f"SessionOptionsAppendExecutionProvider_{kind}_V2")(options, native)


def _append_dml(provider: Provider, options: Any, settings: Settings) -> None:
    api.DisableMemPattern(options)
    _append_by_name(provider, options, settings)


_NNAPI_FLAGS = ["use_fp16", "use_nchw", "cpu_disabled", "cpu_only"]  # by bit


def _append_nnapi(_: Provider, options: Any, settings: Settings) -> None:
    name = "OrtSessionOptionsAppendExecutionProvider_Nnapi"
    function = lib.ortc_symbol(library().handle, name.encode())
    if not function:
        raise EPFail("NNAPI is not supported in this build")
    flags = sum(1 << bit for bit, flag in enumerate(_NNAPI_FLAGS) if _flag(settings, flag))
    check(ffi.cast("OrtStatus* (*)(OrtSessionOptions*, uint32_t)", function)(options, flags), name)


def _append_plugin(provider: Provider, options: Any, settings: Settings) -> None:
    device = _plugin_devices(provider)[:1]
    api.SessionOptionsAppendExecutionProvider_V2(
        options, environment(), device, 1, *_pairs(settings)
    )


def _swap(wheel: str, extras: str = "") -> str:
    """The wheels share their files, so both go before one comes."""
    return f"pip uninstall -y onnxruntime {wheel} && pip install '{wheel}{extras}'"


_GPU_WHEEL = _swap("onnxruntime-gpu", "[cuda,cudnn]")
_OWN_BUILD = "no wheel has it: point ORTC_LIBRARY at a build that does"

# In the order in which "auto" tries them.
_TABLE = [
    Provider(
        "cuda", "CUDAExecutionProvider", partial(_append_nvidia, "CUDA"), _GPU_WHEEL, gpu=True
    ),
    Provider(
        "tensorrt",
        "TensorrtExecutionProvider",
        partial(_append_nvidia, "TensorRT"),
        _GPU_WHEEL,
        gpu=True,
    ),
    Provider(
        "dml",
        "DmlExecutionProvider",
        _append_dml,
        "on Windows, " + _swap("onnxruntime-directml"),
        "device_id device_filter performance_preference disable_metacommands",
        gpu=True,
        serial=True,
    ),
    Provider(
        "coreml",
        "CoreMLExecutionProvider",
        _append_by_name,
        "it is in the onnxruntime wheel for macOS",
        """ModelFormat MLComputeUnits RequireStaticInputShapes EnableOnSubgraphs ProfileComputePlan
        SpecializationStrategy AllowLowPrecisionAccumulationOnGPU ModelCacheDirectory""",
    ),
    Provider(
        "qnn",
        "QNNExecutionProvider",
        _append_by_name,
        "on a Snapdragon, pip install onnxruntime-qnn",
        """backend_type backend_path profiling_level profiling_file_path rpc_control_latency vtcm_mb
        htp_performance_mode dump_qnn_ir_dlc dump_qnn_ir_dlc_dir qnn_ir_backend_path qnn_saver_path
        qnn_context_priority htp_graph_finalization_optimization_mode soc_model htp_arch device_id
        enable_htp_fp16_precision offload_graph_io_quantization enable_htp_spill_fill_buffer
        enable_htp_shared_memory_allocator dump_json_qnn_graph json_qnn_graph_dir op_packages
        skip_qnn_version_check""",
    ),
    Provider(
        "openvino", "OpenVINOExecutionProvider", _append_by_name, _swap("onnxruntime-openvino")
    ),
    Provider("nnapi", "NnapiExecutionProvider", _append_nnapi, _OWN_BUILD, " ".join(_NNAPI_FLAGS)),
    Provider(
        "webgpu",
        "WebGpuExecutionProvider",
        _append_by_name,
        "pip install onnxruntime-ep-webgpu",
        """preferredLayout enableGraphCapture sessionBufferPoolGenerations enableInt64 deviceId
        multiRotaryCacheConcatOffset kvCacheQuantizationBits forceCpuNodeNames enablePIXCapture
        validationMode enableRobustness preserveDevice maxStorageBufferBindingSize powerPreference
        maxNumPendingDispatches storageBufferCacheMode uniformBufferCacheMode dawnBackendType
        queryResolveBufferCacheMode defaultBufferCacheMode""",
        gpu=True,
        serial=True,
    ),
    Provider(
        "xnnpack", "XnnpackExecutionProvider", _append_by_name, _OWN_BUILD, "intra_op_num_threads"
    ),
    Provider("cpu", "CPUExecutionProvider", _append_cpu, options="use_arena"),
]
_BUILT_IN = {provider.name: provider for provider in _TABLE}

# The first pattern that a failure matches gives the remedy; the last is the provider's own.
_REMEDIES = {
    r"libcuda\.so|nvcuda|CUDA driver|no CUDA-capable": "the NVIDIA driver or GPU is missing",
    r"nvinfer|nvonnxparser": "install TensorRT, and put its libraries on the loader's path",
    r"libcu\w+\.so|libnv\w+\.so|cu\w+64_\d+\.dll": "pip install 'onnxruntime-gpu[cuda,cudnn]'",
}
_NOT_BUILT = r"not (enabled|supported) in this build|Failed to load (shared )?library"

_serial_lock = threading.RLock()


def names() -> list[str]:
    return [*(name for name in plugins.installed() if name not in _BUILT_IN), *_BUILT_IN]


def short_name(name: str) -> str:
    """The name that ortc uses, from any spelling: CUDAExecutionProvider is cuda."""
    return name.lower().removesuffix("executionprovider")


def find(name: str) -> Provider:
    """By short name, by the runtime's name, or by the path of a plugin library."""
    if name.endswith((".so", ".dll", ".dylib")):
        path = Path(name).absolute()  # the runtime takes no other
        key = re.sub("^(lib)?(onnxruntime_providers_)?", "", path.stem)
    else:
        key = short_name(name)
        if key != "cpu" and key in plugins.installed():
            path = plugins.package_library(key)
        elif key in _BUILT_IN:
            return _BUILT_IN[key]
        else:
            known = ", ".join([*names(), "auto"])
            raise InvalidArgument(f"unknown provider {name!r}; the known ones are {known}")
    template = _BUILT_IN.get(key, Provider(key, key, _append_plugin))
    return replace(template, append=_append_plugin, plugin=path, remedy="")


def parse(choices: str | Sequence[Choice]) -> list[tuple[str, Settings]]:
    if not isinstance(choices, Iterable):
        raise TypeError(f'providers is a list, such as ["cpu"], not {choices!r}')
    parsed: list[tuple[str, Settings]] = []
    for choice in [choices] if isinstance(choices, str) else choices:
        match choice:
            case str(name):
                parsed.append((name, {}))
            case [str(name), Mapping() as options]:
                parsed.append((name, {key: setting(value) for key, value in options.items()}))
            case _:
                raise TypeError(f"a provider is a name or (name, options), not {choice!r}")
    return parsed


def choose(
    choices: list[tuple[str, Settings]],
) -> list[tuple[Provider, Settings]]:
    from .probe import best_provider

    if not choices:
        raise InvalidArgument('providers is empty; the default is ["cpu"]')
    chosen: dict[str, tuple[Provider, Settings]] = {}
    for name, settings in choices:
        automatic = name.lower() == "auto"
        if automatic and (settings or len(choices) > 1):
            raise InvalidArgument('"auto" stands alone, and takes no options')
        provider = find(best_provider() if automatic else name)
        if provider.name in chosen or "cpu" in chosen:
            raise InvalidArgument(
                f"{provider.name} would get no node: list each once, and cpu last"
            )
        chosen[provider.name] = provider, settings
    chosen.setdefault("cpu", (find("cpu"), {}))
    return list(chosen.values())


def setting(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def is_setup_failure(error: OrtError) -> bool:
    """Some providers meet their driver only when the session is created."""
    return any(re.search(cause, str(error)) for cause in [*_REMEDIES, _NOT_BUILT])


def failure(provider: Provider, error: OrtError) -> EPFail:
    """The runtime's reason, and what to do about it."""
    reason = re.sub(r"^\w+: ", "", plain_message(error))
    remedies = {**_REMEDIES, _NOT_BUILT: provider.remedy}
    remedy = next((text for cause, text in remedies.items() if re.search(cause, reason)), "")
    message = f"the {provider.name} provider cannot load: {reason.rstrip('. ')}"
    return EPFail(f"{message}; {remedy}" if remedy else message)


def append(provider: Provider, options: Any, settings: Settings) -> None:
    if provider.options is not None:
        known = provider.options.split()
        for key in settings.keys() - known:
            raise InvalidArgument(
                f"{provider.name} has no option {key!r}; it has {', '.join(sorted(known))}"
            )
    environment()  # providers log while they load
    with logs.collecting_errors() as logged:
        try:
            provider.append(provider, options, settings)
        except OrtError as error:
            if logged and "Failed to load provider" in str(error):  # OpenVINO only logs its reason
                error.args = (logged[0],)
            raise failure(provider, error) from error


def lock_for(chosen: Iterable[Provider]) -> AbstractContextManager[Any]:
    return _serial_lock if any(provider.serial for provider in chosen) else nullcontext()


def _plugin_devices(provider: Provider) -> list[Any]:
    assert provider.plugin
    devices = plugins.register(provider.plugin)
    if not devices:
        raise EPFail("it finds no device; check the GPU's driver (on Linux, also libvulkan1)")
    return devices


def device_allocator(provider: Provider, device_id: int) -> Any:
    """The environment's allocator, unlike a session's, outlives every value."""
    if provider.name == "cuda" and not provider.plugin:
        append(provider, own(out(api.CreateSessionOptions)), {})  # for its error, if it can't load
        provider = replace(provider, plugin=nvidia.provider_library())
    if not provider.plugin:
        raise InvalidArgument(
            f"a Value can be on cpu, cuda or an installed plugin, not {provider.name}"
        )
    try:
        devices = _plugin_devices(provider)
    except OrtError as error:
        raise failure(provider, error) from error
    for device in devices:
        memory = api.EpDevice_MemoryInfo(device, lib.OrtDeviceMemoryType_DEFAULT)
        is_wanted = memory and out(api.MemoryInfoGetId, memory) == device_id
        if is_wanted and (allocator := out(api.GetSharedAllocator, environment(), memory)):
            return allocator
    raise EPFail(f"{provider.name} has no memory on a device {device_id}")
