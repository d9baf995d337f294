"""The options of single runs, and the LoRA adapters that they switch on."""

import os

from ..errors import InvalidArgument
from ..raw import OrtRunOptions, api
from ..runtime import run_options
from ..runtime.run_options import Adapter, Stop
from .lacking import Partial, Settable
from .process import logging_level


class LoraAdapter(Partial):
    """Weights from an `.onnx_adapter` file, for `RunOptions.add_active_adapter`."""

    def __init__(self) -> None:
        self.adapter: Adapter | None = None

    def Load(self, path: str | os.PathLike[str], /) -> None:
        """Read the file. Raises NoSuchFile if it is missing, or InvalidProtobuf if no adapter."""
        self.adapter = Adapter(path)


class RunOptions(Settable):
    """Options that any number of runs may share."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False  # the C API lacks it; it changes no result
    entries: dict[str, str]

    def __init__(self) -> None:
        self._stop = Stop()
        vars(self)["entries"] = {}
        self._adapters: list[Adapter] = []

    @property
    def terminate(self) -> bool:
        """Set it, from any thread, to stop the runs that have these options."""
        return self._stop.is_set()

    @terminate.setter
    def terminate(self, wanted: bool) -> None:
        if wanted:
            self._stop.set()
        else:
            self._stop.clear()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Set one of the runtime's run entries."""
        self.entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        """Raises RuntimeError if the entry is not set."""
        if key not in self.entries:
            raise RuntimeError(f"RunOptions has no entry {key!r}")
        return self.entries[key]

    def add_active_adapter(self, adapter: LoraAdapter, /) -> None:
        """Feed the adapter's weights in these runs. Raises InvalidArgument if it is not loaded."""
        if not adapter.adapter:
            raise InvalidArgument("the adapter is empty: call its Load(path) first")
        self._adapters.append(adapter.adapter)

    def _configure(self, options: OrtRunOptions) -> None:
        if logging_level(self.log_severity_level) is not None:
            api.RunOptionsSetRunLogSeverityLevel(options, self.log_severity_level)
        api.RunOptionsSetRunLogVerbosityLevel(options, self.log_verbosity_level)
        if self.logid:
            api.RunOptionsSetRunTag(options, self.logid)
        for key, value in self.entries.items():
            api.AddRunConfigEntry(options, key, value)

    def for_core(self) -> run_options.RunOptions:
        """The same options, as ortc's own sessions take them."""
        return run_options.RunOptions(
            adapters=self._adapters, stop=self._stop, configure=self._configure
        )
