"""From the official package's options and providers to ortc's."""

import logging
import os
from functools import partial

from ..model.source import Source, is_ort_format
from ..raw import OrtSessionOptions, api, ffi, native_path
from ..runtime.core import Core
from ..runtime.options import EXTERNAL_FOLDER, Options
from ..runtime.probe import resolve
from ..runtime.process.logs import logger
from ..runtime.providers.choose import Chosen
from . import providers
from .enums import ExecutionMode, GraphOptimizationLevel
from .ep_devices import plugin_libraries
from .installing import is_installed
from .process import logging_level
from .providers import CPU, Preferences, as_text, is_in_table, load_preferred, runtime_name
from .session_options import SessionOptions
from .value import OrtValue


def load(
    source: Source, options: SessionOptions, wanted: Preferences, fallback: bool
) -> tuple[Core, dict[str, dict[str, str]]]:
    """A session, and the options of its providers, by the runtime's names for them."""
    if is_installed() and not logger.level:  # or a program that logs at INFO would be flooded
        logger.setLevel(logging.WARNING)
    wanted = wanted or options.added.providers

    def attempt(chosen: Preferences) -> Core:
        return Core(source, *translated(source, options, chosen), as_official=True)

    core, chosen = load_preferred(attempt, wanted, fallback)
    report = {runtime_name(name): as_text(settings) for name, settings in chosen.items()}
    for name in report.keys() & {"CUDAExecutionProvider", "TensorrtExecutionProvider"}:
        report[name].setdefault("device_id", "0")  # clients read it back
    report.pop("FastconvExecutionProvider", None)  # to a client, it is part of the CPU
    return core, report | {CPU: {}}


def _offers_fastconv(options: SessionOptions) -> bool | None:
    """Not with what `_configure` sets behind the back of `Core`, which rewrites the graph first."""
    added = options.added
    is_unoptimized = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
    has_other_weights = added.external_initializers or added.external_files
    if is_unoptimized or has_other_weights or options.optimized_model_filepath:
        return False
    return providers.use_fastconv or None


def translated(
    source: Source, options: SessionOptions, chosen: Preferences
) -> tuple[list[Chosen], Options]:
    """ortc's providers and options. A provider that ortc does not know is added with the latter."""
    others = {name: settings for name, settings in chosen.items() if not is_in_table(name)}
    known = [(str(plugin_libraries.get(n, n)), chosen[n]) for n in chosen if n not in others]
    added = options.added
    # Azure's provider, which every build lists, takes no node.
    offer = _offers_fastconv(options) if others.keys() <= {"AzureExecutionProvider"} else False
    # Two of the official package's defaults that are not ortc's.
    config = {"session.record_ep_graph_assignment_info": "0"}
    if isinstance(source, bytes):
        config[EXTERNAL_FOLDER] = os.getcwd()
    return resolve(known or "cpu", offer_fastconv=offer), Options(
        threads=options.intra_op_num_threads if options.intra_op_num_threads > 0 else None,
        config=config | added.config,
        custom_ops=added.libraries,
        initializers=_initializers(source, added.initializers),
        log_level=logging_level(options.log_severity_level),
        configure=partial(_configure, options, others),
    )


def _initializers(source: Source, values: dict[str, OrtValue]) -> dict[str, object]:
    """Those that this model has. Clients use one SessionOptions for several models."""
    if not values:
        return {}
    from ..model.skeleton import read_skeleton  # with protobuf, which a plain session does without

    given = {name: value.numpy() for name, value in values.items()}
    if is_ort_format(source):
        return given
    weights = {tensor.name for tensor in read_skeleton(source).graph.initializer}
    return {name: array for name, array in given.items() if name in weights}


def _configure(options: SessionOptions, others: Preferences, native: OrtSessionOptions) -> object:
    """Set what `Options` has no field for, and return what the session then borrows."""
    level = GraphOptimizationLevel(options.graph_optimization_level)
    api.SetSessionGraphOptimizationLevel(native, level)
    api.SetSessionExecutionMode(native, ExecutionMode(options.execution_mode))
    api.SetInterOpNumThreads(native, max(options.inter_op_num_threads, 0))
    api.SetSessionLogVerbosityLevel(native, options.log_verbosity_level)
    api.SetDeterministicCompute(native, bool(options.use_deterministic_compute))
    if not options.use_per_session_threads:
        api.SetIntraOpNumThreads(native, 0)
        api.DisablePerSessionThreads(native)
    if not options.enable_cpu_mem_arena:
        api.DisableCpuMemArena(native)
    if not options.enable_mem_pattern:
        api.DisableMemPattern(native)
    if options.enable_profiling:
        api.EnableProfiling(native, native_path(options.profile_file_prefix))
    if options.logid:
        api.SetSessionLogId(native, options.logid)
    if options.optimized_model_filepath:
        api.SetOptimizedModelFilePath(native, native_path(options.optimized_model_filepath))

    added = options.added
    for name, size in added.dimensions.items():  # here, an unknown name is no error
        api.AddFreeDimensionOverrideByName(native, name, size)
    for denotation, size in added.denotations.items():
        api.AddFreeDimensionOverride(native, denotation, size)
    for name, value in added.external_initializers.items():
        api.AddExternalInitializers(native, [name], [value.handle], 1)
    for name, contents in added.external_files.items():
        file = [name], [ffi.from_buffer(contents)], [len(contents)]
        api.AddExternalInitializersFromFilesInMemory(native, *file, 1)
    for name, settings in others.items():
        pairs = list(settings), list(as_text(settings).values()), len(settings)
        api.SessionOptionsAppendExecutionProvider(native, name, *pairs)
    return added
