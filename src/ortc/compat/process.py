"""The switches and queries that concern the whole process."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from .._library import library, open_library
from ..errors import InvalidArgument, OrtError
from ..raw import api, ffi, out, own
from ..runtime.pointers import from_c
from ..runtime.process import logs
from ..runtime.process.environment import environment


def logging_level(severity: int) -> int | None:
    """The level of `logging` for the runtime's severity, where -1 leaves the default."""
    if not -1 <= severity < len(logs.LEVELS):
        raise InvalidArgument(f"a severity is from 0 (verbose) to 4 (fatal), not {severity}")
    return None if severity < 0 else logs.LEVELS[severity]


def set_default_logger_severity(severity: int, /) -> None:
    """Set the level of the logger "ortc", from 0 (verbose) to 4 (fatal)."""
    logs.logger.setLevel(logging_level(severity) or 0)


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Does nothing. Only debug builds of the runtime have messages that a verbosity selects."""


def set_seed(seed: int, /) -> None:
    """Warns that it has no effect, because the C API has no such function."""
    warnings.warn(
        "ortc.compat cannot seed the runtime: give the model's random nodes a `seed` attribute",
        stacklevel=2,
    )


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Make the pools for sessions without `use_per_session_threads`. Call it before any session."""
    threading = own(out(api.CreateThreadingOptions))
    api.SetGlobalIntraOpNumThreads(threading, intra_op_num_threads)
    api.SetGlobalInterOpNumThreads(threading, inter_op_num_threads)
    logger = logs.FUNCTION, ffi.NULL, logs.severity_for(), "ortc"
    out(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, *logger, threading)


def enable_telemetry_events() -> None:
    """Let the runtime report. It still does not while ORT_DISABLE_TELEMETRY is 1."""
    if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        api.EnableTelemetryEvents(environment())


def disable_telemetry_events() -> None:
    """Stop the runtime's reports, which ortc does by default."""
    api.DisableTelemetryEvents(environment())


def preload_dlls(
    cuda: bool = True,
    cudnn: bool = True,
    msvc: bool = True,
    directory: str | os.PathLike[str] | None = None,
) -> None:
    """Load NVIDIA's libraries from `directory`. Those of the nvidia-* wheels need no call."""
    if directory and (cuda or cudnn):
        for path in sorted(Path(directory).glob("*")):
            if re.match(r"(lib)?(cu|nv)[\w-]+\.(dll|so)", path.name):
                with suppress(OrtError):  # if the provider needs this one, its own error says so
                    open_library(path)


def get_version_string() -> str:
    """The version of the runtime that is loaded."""
    return library().version


def get_build_info() -> str:
    """The runtime's commit and build type."""
    return from_c(api.GetBuildInfoString())
