"""Session's keywords, checked and turned into an OrtSessionOptions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from .._cores import default_threads
from .._library import open_library, package_files
from ..errors import InvalidArgument, NoSuchFile
from ..model.source import Source, is_ort_format
from ..raw import OrtSessionOptions, api, lib, native_path
from .process import logs
from .providers.append import setting

if TYPE_CHECKING:
    from .operators import Operator

MAX_THREADS = 1024
EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
EXTENSION_DOMAINS = "com.microsoft.extensions", "ai.onnx.contrib"
OPTIMIZATIONS = {
    "none": lib.ORT_DISABLE_ALL,
    "basic": lib.ORT_ENABLE_BASIC,
    "extended": lib.ORT_ENABLE_EXTENDED,
    "all": lib.ORT_ENABLE_ALL,
}


@dataclass(frozen=True)
class Options:
    """Session's docstring explains each."""

    threads: int | None = None
    optimization: str = "all"
    dimensions: Mapping[str, int] = field(default_factory=dict)
    config: Mapping[str, object] = field(default_factory=dict)
    custom_ops: Sequence[str | os.PathLike[str]] = ()
    extensions: bool = False
    log_level: int | None = None
    on_log: logs.LogCallback | None = None
    configure: Callable[[OrtSessionOptions], object] | None = None
    initializers: Mapping[str, Any] = field(default_factory=dict)
    expose: Sequence[str] = ()
    operators: Sequence["Operator"] = ()
    save_optimized: Path | None = None

    def __post_init__(self) -> None:
        numbers = {"threads": self.threads, "log_level": self.log_level, **self.dimensions}
        for name, number in numbers.items():
            if not isinstance(number, SupportsIndex | None):
                raise TypeError(f"{name} is a whole number, not {number!r}")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise InvalidArgument(f"threads must be from 1 to {MAX_THREADS}, not {self.threads}")
        if self.optimization not in OPTIMIZATIONS:
            known = ", ".join(OPTIMIZATIONS)
            raise InvalidArgument(f"optimization is one of {known}, not {self.optimization!r}")
        for name, size in self.dimensions.items():
            if not 0 <= size < 2**63:
                raise InvalidArgument(f"the dimension {name!r} cannot be {size}")
        if self.on_log is not None and not callable(self.on_log):
            raise TypeError(f"on_log is a function, not {type(self.on_log).__name__}")

    def apply(self, options: OrtSessionOptions, config: Mapping[str, object]) -> list[object]:
        """`config` has defaults for the user's own. Returns what the session will borrow."""
        api.SetIntraOpNumThreads(options, self.threads or default_threads())
        api.SetSessionGraphOptimizationLevel(options, OPTIMIZATIONS[self.optimization])
        for name, size in self.dimensions.items():
            api.AddFreeDimensionOverrideByName(options, name, size)
        for key, value in {**config, **self.config}.items():
            api.AddSessionConfigEntry(options, key, setting(value))
        api.SetSessionLogSeverityLevel(options, logs.severity_for(self.log_level))
        for path in self._operator_libraries():
            open_library(path)  # names what is wrong with it, and keeps it loaded until exit
            api.RegisterCustomOpsLibrary_V2(options, native_path(path))
        borrowed = []
        if self.operators:
            from .operators import register

            borrowed += register(options, self.operators)
        return [*borrowed, self.configure(options) if self.configure else None]

    def _operator_libraries(self) -> list[Path]:
        """Each once: registering a library twice breaks the session."""
        paths = [*map(Path, self.custom_ops), *([_extensions()] if self.extensions else [])]
        for path in paths:
            if not path.is_file():
                raise NoSuchFile(f"there is no custom operator library {path}")
        return list(dict.fromkeys(path.resolve() for path in paths))


def default_config(source: Source) -> dict[str, object]:
    config: dict[str, object] = {
        "session.load_model_format": "ORT" if is_ort_format(source) else "ONNX",
        "session.record_ep_graph_assignment_info": 1,
        "session.force_spinning_stop": 1,  # or idle workers burn a core between runs
    }
    if isinstance(source, bytes):  # or whatever lies in the working directory becomes its weights
        config[EXTERNAL_FOLDER] = os.path.join(os.path.dirname(__file__), "no-external-data")
    return config


def needs_extensions(operators: Iterable[str]) -> bool:
    return any(name.rpartition(".")[0] in EXTENSION_DOMAINS for name in operators)


def _extensions() -> Path:
    """Found without importing the package, which would import onnxruntime."""
    for pattern in "_extensions_pydll*.so", "_extensions_pydll*.pyd":
        for path in package_files("onnxruntime_extensions", pattern):
            return path
    raise NoSuchFile(
        "onnxruntime-extensions is not installed: add ortc's `extensions` extra, "
        "or pip install onnxruntime-extensions"
    )
