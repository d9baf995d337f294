"""The official package's names, over ortc: `import ortc.compat as onnxruntime`."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

from ._library import library
from .errors import InvalidArgument, Unimplemented
from .model.proto import pb
from .model.source import Model
from .raw import api, ffi, native_path, out, own
from .runtime import describe, probe
from .runtime.pointers import allocated, from_c
from .runtime.process import logs
from .runtime.providers.choose import Choice, find, parse
from .runtime.providers.table import short_name
from .runtime.run_options import RunOptions as _RunOptions
from .runtime.run_options import Stop
from .runtime.session import Session, core_of
from .types import (
    MapType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
)

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


# Now, before a client puts this module into sys.modules as onnxruntime and hides that package.
__version__ = library().version


class _Lacking(Unimplemented, AttributeError):
    """Also an AttributeError, so that `hasattr` says no."""

    def __init__(self, name: str) -> None:
        super().__init__(f"ortc.compat does not have {name}; see ortc.Session and ortc.raw")


def __getattr__(name: str) -> NoReturn:
    raise _Lacking(name)


class _Partial:
    def __getattr__(self, name: str) -> NoReturn:
        raise _Lacking(f"{type(self).__name__}.{name}")


class _Settings(_Partial):
    """Setting what the class lacks is an error too, rather than a setting that does nothing."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            getattr(self, name)
        super().__setattr__(name, value)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _level(severity: int) -> int | None:
    if not -1 <= severity < len(logs.LEVELS):
        raise InvalidArgument(f"a severity is from 0 (verbose) to 4 (fatal), not {severity}")
    return None if severity < 0 else logs.LEVELS[severity]


class SessionOptions(_Settings):
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    intra_op_num_threads = 0
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"
    use_deterministic_compute = False

    def __init__(self) -> None:
        self._config: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
        self._denotations: dict[str, int] = {}
        self._libraries: list[str] = []

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._config:
            raise RuntimeError(f"SessionOptions has no entry {key!r}")
        return self._config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._denotations[denotation] = size

    def register_custom_ops_library(self, path: str, /) -> None:
        self._libraries.append(path)

    def _configure(self, options: Any) -> None:
        """What Session has no keyword for."""
        level = GraphOptimizationLevel(self.graph_optimization_level)
        api.SetSessionGraphOptimizationLevel(options, level)
        api.SetSessionExecutionMode(options, ExecutionMode(self.execution_mode))
        api.SetInterOpNumThreads(options, self.inter_op_num_threads)
        api.SetSessionLogVerbosityLevel(options, self.log_verbosity_level)
        api.SetDeterministicCompute(options, self.use_deterministic_compute)
        for name, size in self._dimensions.items():  # here, an unknown name is no error
            api.AddFreeDimensionOverrideByName(options, name, size)
        for denotation, size in self._denotations.items():
            api.AddFreeDimensionOverride(options, denotation, size)
        if not self.enable_cpu_mem_arena:
            api.DisableCpuMemArena(options)
        if not self.enable_mem_pattern:
            api.DisableMemPattern(options)
        if self.enable_profiling:
            api.EnableProfiling(options, native_path(self.profile_file_prefix))
        if self.logid:
            api.SetSessionLogId(options, self.logid)
        if self.optimized_model_filepath:
            api.SetOptimizedModelFilePath(options, native_path(self.optimized_model_filepath))


class RunOptions(_Settings):
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    terminate = False

    def __init__(self) -> None:
        self._handle, self._stop = own(out(api.CreateRunOptions)), Stop()

    def __setattr__(self, name: str, value: Any) -> None:
        """At once, since another thread may set `terminate` during a run."""
        match name:
            case "terminate" if value:
                self._stop.set()
            case "terminate":
                self._stop.clear()
            case "log_severity_level":
                _level(value)
                api.RunOptionsSetRunLogSeverityLevel(self._handle, value)
            case "log_verbosity_level":
                api.RunOptionsSetRunLogVerbosityLevel(self._handle, value)
            case "logid":
                api.RunOptionsSetRunTag(self._handle, value)
        super().__setattr__(name, value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        api.AddRunConfigEntry(self._handle, key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        if not (value := api.GetRunConfigEntry(self._handle, key)):
            raise RuntimeError(f"RunOptions has no entry {key!r}")
        return from_c(value)


def _type_name(kind: ValueType) -> str:
    def name(element: int) -> str:
        return str(pb.TensorProto.DataType.DESCRIPTOR.values_by_number[element].name).lower()

    match kind:
        case TensorType(element):
            return f"tensor({name(element)})"
        case SparseTensorType(element):
            return f"sparse_tensor({name(element)})"
        case SequenceType(item):
            return f"seq({_type_name(item)})"
        case MapType(key, value):
            return f"map({name(key)},{_type_name(value)})"
        case OptionalType(item):
            return f"optional({_type_name(item)})"
    return "opaque"


def _node_args(values: Sequence[ValueInfo]) -> list[NodeArg]:
    def shape(kind: ValueType) -> list[int | str | None]:
        if isinstance(kind, OptionalType):
            return shape(kind.item)
        return list(kind.shape or ()) if isinstance(kind, TensorType | SparseTensorType) else []

    return [NodeArg(value.name, _type_name(value.type), shape(value.type)) for value in values]


def _preferred(
    providers: Sequence[Choice], options: Sequence[Mapping[str, object]] | None
) -> list[Choice]:
    """Those that load, down to the CPU."""
    choices = parse(providers)
    if options is not None:
        if len(options) != len(choices):
            raise InvalidArgument("providers and provider_options must have the same length")
        choices = parse([(n, o) for (n, _), o in zip(choices, options, strict=True)])
    usable: dict[str, Choice] = {}
    for name, settings in choices:
        if short_name(name) == "cpu":
            break
        if reason := probe.try_provider((name, settings)):
            warnings.warn(f"{name} is left out: {reason}", stacklevel=3)
        else:
            usable.setdefault(short_name(name), (name, settings))
    return [*usable.values(), "cpu"]


class InferenceSession(_Partial):
    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Choice] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **kwargs: object,
    ) -> None:
        for keyword in kwargs:
            raise _Lacking(f"InferenceSession's keyword {keyword}")
        options = deepcopy(sess_options or SessionOptions())
        self._session = Session(
            path_or_bytes,
            _preferred(providers or [], provider_options),
            threads=options.intra_op_num_threads or None,
            config=options._config,
            custom_ops=options._libraries,
            log_level=_level(options.log_severity_level),
            configure=options._configure,
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        names = output_names or None
        if run_options is None:
            results = self._session.run(input_feed, names)
        else:
            core = core_of(self._session)
            selection = core.signature.select(names) if names else None
            results = core.run(input_feed, selection, _RunOptions(stop=run_options._stop))
        return [results[name] for name in names or results]

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(core_of(self._session).signature.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(core_of(self._session).signature.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._session.overridable_initializers)

    def get_providers(self) -> list[str]:
        return [find(name).runtime_name for name in self._session.providers]

    def get_modelmeta(self) -> ModelMetadata:
        with core_of(self._session).held() as handle:
            header, meta = describe.header(handle), own(out(api.SessionGetModelMetadata, handle))
        return ModelMetadata(
            producer_name=header["author"],
            graph_name=header["name"],
            graph_description=allocated(api.ModelMetadataGetGraphDescription, meta),
            domain=header["domain"],
            description=header["description"],
            version=out(api.ModelMetadataGetVersion, meta),
            custom_metadata_map=header["metadata"],
        )

    def end_profiling(self) -> str:
        with core_of(self._session).held() as handle:
            return allocated(api.SessionEndProfiling, handle)


def _built_in() -> list[str]:
    names = ffi.new("char***")
    count = out(api.GetAvailableProviders, names)
    listed = [from_c(name) for name in names[0][0:count]]
    api.ReleaseAvailableProviders(names[0], count)
    return listed


def get_available_providers() -> list[str]:
    """Those of the runtime's own that really load."""
    return [name for name in _built_in() if not probe.why_unusable(short_name(name))]


def get_device() -> str:
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    logs.logger.setLevel(_level(severity) or 0)
