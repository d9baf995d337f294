"""SessionOptions: plain data, which is read when a model loads."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Self

from ..errors import InvalidArgument
from .enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from .ep_devices import OrtEpDevice, options_for
from .lacking import Settable
from .providers import Preferences
from .value import OrtValue


@dataclass
class Additions:
    """What the methods of a SessionOptions have collected."""

    config: dict[str, str] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)
    denotations: dict[str, int] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    initializers: dict[str, OrtValue] = field(default_factory=dict)
    external_initializers: dict[str, OrtValue] = field(default_factory=dict)
    external_files: dict[str, memoryview] = field(default_factory=dict)
    providers: Preferences = field(default_factory=dict)


class SessionOptions(Settable):
    """How a model is loaded and run. A session takes a copy, so later changes do not reach it."""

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
    use_per_session_threads = True
    # The C API lacks these two. They change no result.
    enable_mem_reuse = True
    execution_order = ExecutionOrder.DEFAULT

    added: Additions

    def __init__(self) -> None:
        vars(self)["added"] = Additions()

    def __copy__(self) -> Self:
        duplicate = type(self).__new__(type(self))
        added = Additions(**{name: copy(value) for name, value in vars(self.added).items()})
        vars(duplicate).update(vars(self), added=added)
        return duplicate

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Set one of the runtime's session entries."""
        self.added.config[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        """Raises RuntimeError if the entry is not set."""
        if key not in self.added.config:
            raise RuntimeError(f"SessionOptions has no entry {key!r}")
        return self.added.config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fix the dimensions that have this name."""
        self.added.dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fix the dimensions that have this denotation, such as DATA_BATCH."""
        self.added.denotations[denotation] = size

    def register_custom_ops_library(self, path: str, /) -> None:
        """Add the operators of a shared library."""
        self.added.libraries.append(path)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replace a weight of the model, without a copy, so that sessions share it."""
        self.added.initializers[name] = value

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """Give the weights that the model would read from other files."""
        self.added.external_initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[bytes], lengths: Sequence[int], /
    ) -> None:
        """Give the contents of those files. Raises InvalidArgument if a length is too great."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = memoryview(buffer).cast("B")
            if not 0 <= length <= len(contents):
                raise InvalidArgument(f"{name} has {len(contents)} bytes, not {length}")
            self.added.external_files[name] = contents[:length]

    def add_provider(self, name: str, options: Mapping[str, object], /) -> None:
        """Add a provider, for sessions that are given no `providers`."""
        self.added.providers[name] = dict(options)

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, object], /
    ) -> None:
        """Add the provider of the first of `devices`, which come from `get_ep_devices`, on it.

        Raises InvalidArgument if there are none.
        """
        if not devices:
            raise InvalidArgument("devices is empty")
        self.add_provider(devices[0].ep_name, {**options, **options_for(devices[0])})

    def has_providers(self) -> bool:
        """Whether a provider has been added."""
        return bool(self.added.providers)
