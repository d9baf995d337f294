"""InferenceSession: the official package's session, on ortc's core."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from ..errors import EPFail, InvalidArgument
from ..model.source import Model, as_source
from ..raw import api, ffi, out
from ..runtime.pointers import allocated, keeping_alive
from ..runtime.process.logs import logger
from ..runtime.providers.choose import Choice
from ..runtime.values.arrays import is_plain_tensor
from . import loading, metadata
from .binding import IOBinding
from .ep_devices import OrtEpDevice
from .feeds import loosened
from .lacking import Partial
from .memory import OrtMemoryInfo
from .metadata import ModelMetadata, NodeArg, OrtEpAssignedSubgraph
from .providers import CPU, Preferences, is_known, parse
from .run_options import RunOptions
from .session_options import SessionOptions
from .value import OrtValue, copied

_ARRAYS = {np.ndarray}


class InferenceSession(Partial):
    """A model, from a path or bytes, that is ready to run.

    `providers` is an order of preference: one that fails with this model is left out, with a
    warning, unless `enable_fallback=False`. `disabled_optimizers` names graph optimisers to skip.
    Other keywords are ignored, as the official package ignores those that it does not know.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Choice] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **kwargs: Any,
    ) -> None:
        if sess_options and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options is a SessionOptions, not {sess_options!r}")
        self._source = as_source(path_or_bytes)
        # Clients read the attributes from here on, though they are private.
        self._model_path: str | None = None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        self._sess_options = copy(sess_options or SessionOptions())
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", True)))
        if disabled := kwargs.get("disabled_optimizers"):
            entry = "optimization.disable_specified_optimizers"
            self._sess_options.add_session_config_entry(entry, ";".join(disabled))
        try:
            wanted = parse(providers, provider_options)
        except InvalidArgument as error:
            if not self._enable_fallback:
                raise
            warnings.warn(f"{error}; the session runs on the CPU", stacklevel=2)
            wanted = {CPU: {}}
        self._load(wanted)

    def _load(self, wanted: Preferences) -> None:
        options, fallback = copy(self._sess_options), self._enable_fallback
        self.core, self._provider_options = loading.load(self._source, options, wanted, fallback)
        self._providers = list(self._provider_options)
        inputs, outputs = self.core.signature.inputs, self.core.signature.outputs
        self._inputs_meta = metadata.node_args(inputs)
        self._outputs_meta = metadata.node_args(outputs)
        self._output_names = [value.name for value in outputs]  # a model may list one twice
        self._takes_numbers = all(is_plain_tensor(value.type) for value in inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "core"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load(parse(list(self._provider_options.items())))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs in the order of their names, or all of them if there are no names.

        Raises InvalidArgument for feeds that do not fit the model.
        """
        core, names = self.core, _listed(output_names)
        try:
            if not (self._takes_numbers and {*map(type, input_feed.values())} == _ARRAYS):
                input_feed = loosened(input_feed, core.signature)
                if any(isinstance(feed, OrtValue) for feed in input_feed.values()):
                    return [*map(copied, self.run_with_ort_values(names, input_feed, run_options))]
            selection = core.signature.select(names) if names else None
            if run_options:
                results = core.run(input_feed, selection, run_options.for_core())
            else:
                results = (core.shortcut or core.run)(input_feed, selection)
        except EPFail as error:
            self._fall_back(error)
            return self.run(names, input_feed, run_options)
        return [results[name] for name in names or self._output_names]

    def _fall_back(self, error: EPFail) -> None:
        if not self._enable_fallback or self._providers == [CPU]:
            raise error
        warnings.warn(f"{self._providers[0]} failed, so the CPU takes over: {error}", stacklevel=3)
        self._load({CPU: {}})

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """`run`, with OrtValues in and out. The outputs are on the CPU."""
        names = _listed(output_names) or self._output_names
        binding = IOBinding(self)
        for name, value in input_dict_ort_values.items():
            if isinstance(value, OrtValue):
                binding.bind_ortvalue_input(name, value)
            else:
                binding.bind_cpu_input(name, value)
        for name in names:
            binding.bind_output(name)
        binding.run(self.core, run_options)
        results = dict(zip(dict.fromkeys(names), binding.get_outputs(), strict=True))
        return [results[name] for name in names]

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """`run` on another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is "" or a message. Missing and unknown inputs raise InvalidArgument at once.
        """
        from .._threads import submit  # a plain session needs no threads

        names, feeds = _listed(output_names), loosened(input_feed, self.core.signature)
        self.core.expect(feeds)
        self.core.signature.check_names(feeds)

        def job() -> None:
            try:
                outputs, message = self.run(names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                logger.exception("the callback of run_async raised")

        submit(job)

    def io_binding(self) -> IOBinding:
        """An empty binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Run on what is bound. Raises InvalidArgument for another session's binding."""
        iobinding.run(self.core, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that must be fed, unless they are optional."""
        return self._inputs_meta.copy()

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return self._outputs_meta.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the model."""
        return metadata.node_args(self.core.signature.initializers)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, version, descriptions and key-value entries."""
        with self.core.held() as handle:
            return metadata.model_metadata(handle)

    def get_session_options(self) -> SessionOptions:
        """The options with which the model was loaded."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers in use, in the order in which they chose nodes."""
        return self._providers.copy()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options that each provider in use was given, as text."""
        return self._provider_options

    def set_providers(
        self,
        providers: Sequence[Choice] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Load the model again for other providers. Raises RuntimeError for an unknown name."""
        wanted = parse(providers, provider_options)
        for name in wanted:
            if not is_known(name):
                raise RuntimeError(f"unknown provider {name!r}; see get_all_providers()")
        self._load(wanted)

    def enable_fallback(self) -> None:
        """From now on, go on without a provider that fails."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        """From now on, raise the error of a provider that fails."""
        self._enable_fallback = False

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        """Which provider got which nodes. Raises Fail unless an entry asked to record that."""
        with self.core.held() as handle:
            return metadata.assigned_subgraphs(handle)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """The memory in which each input is needed."""
        return self._memories(api.SessionGetMemoryInfoForInputs, len(self._inputs_meta))

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """The memory in which each output is computed."""
        return self._memories(api.SessionGetMemoryInfoForOutputs, len(self._outputs_meta))

    def _memories(self, query: Callable[..., None], count: int) -> list[OrtMemoryInfo]:
        with self.core.held() as handle:
            query(handle, memories := ffi.new("OrtMemoryInfo*[]", count), count)
            return [OrtMemoryInfo(keeping_alive(memory, self.core.hold())) for memory in memories]

    def get_input_epdevices(self) -> list[OrtEpDevice | None]:
        """The device that reads each input, where the runtime knows it."""
        devices = ffi.new("OrtEpDevice*[]", len(self._inputs_meta))
        with self.core.held() as handle:
            api.SessionGetEpDeviceForInputs(handle, devices, len(devices))
            return [OrtEpDevice(device) if device else None for device in devices]

    def end_profiling(self) -> str:
        """Write the profile and return its file's name, or "" without `enable_profiling`."""
        with self.core.held() as handle:
            return allocated(api.SessionEndProfiling, handle)

    def get_profiling_start_time_ns(self) -> int:
        """When profiling began, on the runtime's clock."""
        with self.core.held() as handle:
            return out(api.SessionGetProfilingStartTimeNs, handle)


def _listed(names: Iterable[str] | None) -> list[str]:
    """Once, since `names` may be a generator."""
    if isinstance(names, str) and names:
        raise TypeError(f"output_names is a list, such as [{names!r}]")
    return [] if names is None else [*names]
