"""Session: a loaded model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .. import _run
from ..errors import OrtError
from ..model.source import Model, as_source, label
from ..raw import api, ffi, lib, out, own
from ..types import ValueInfo
from . import background, describe, loading, logs
from . import providers as table
from .binding import Binding, Buffer
from .environment import abandon_in_children, address
from .options import Options
from .signature import Signature

if TYPE_CHECKING:
    from ..model.info import ModelInfo
    from .profiling import Profile, ProfileEvent

T = TypeVar("T")


class Session:
    """A model, from a path or bytes, ready to run. Threads may share it.

    Each of `providers` is a name or (name, options). One that cannot load is an error;
    only "auto" falls back. The CPU takes the nodes that the others leave.
    `dimensions` fixes named dimensions, `config` holds the runtime's session entries,
    and `configure` is called with the `OrtSessionOptions*`, for anything else in ortc.raw.
    """

    def __init__(
        self,
        model: Model,
        providers: str | Sequence[table.Choice] = ("cpu",),
        *,
        threads: int | None = None,
        optimization: str = "all",
        dimensions: Mapping[str, int] | None = None,
        config: Mapping[str, object] | None = None,
        custom_ops: Sequence[str | os.PathLike[str]] = (),
        extensions: bool = False,
        log_level: int | None = None,
        on_log: logs.LogCallback | None = None,
        configure: Callable[[Any], object] | None = None,
    ) -> None:
        if isinstance(custom_ops, str | os.PathLike):
            raise TypeError("custom_ops is a list of paths")
        self._source = as_source(model)
        self._label = label(self._source)
        self._choices = table.parse(providers)
        self._options = Options(
            threads=threads,
            optimization=optimization,
            dimensions=dict(dimensions or {}),
            config=dict(config or {}),
            custom_ops=[Path(path).absolute() for path in custom_ops],
            extensions=extensions,
            log_level=log_level,
            on_log=on_log,
            configure=configure,
        )
        chosen = table.choose(self._choices)
        self._lock = table.lock_for(provider for provider, _ in chosen)
        self._profiles: tuple[Profile, ...] = ()
        self._serial = self._guarded = not isinstance(self._lock, nullcontext)
        self._listener = logs.Listener(on_log) if on_log else None
        self._closed = False

        with self._lock:
            handle = own(loading.load(self._source, chosen, self._options, self._listener))
        self._signature = Signature(handle, tuple(provider.name for provider, _ in chosen))
        ports, input_count = self._signature.ports(), len(self._signature.feedable)
        self._runner = _run.Runner(address(handle), self._signature, ports, input_count)
        ffi.gc(handle, None)  # the runner owns it now
        abandon_in_children(self)

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        """The runtime drops them, so they come from the file, when first asked for."""
        from ..model.info import ModelInfo

        with suppress(OrtError, OSError):  # an .ort file has none
            info = ModelInfo.load(self._source)
            return {value.name: value.description for value in info.outputs + info.inputs}
        return {}

    def _described(self, values: Iterable[ValueInfo]) -> tuple[ValueInfo, ...]:
        return tuple(replace(v, description=self._descriptions.get(v.name, "")) for v in values)

    @cached_property
    def inputs(self) -> tuple[ValueInfo, ...]:
        return self._described(self._signature.inputs)

    @cached_property
    def outputs(self) -> tuple[ValueInfo, ...]:
        return self._described(self._signature.outputs)

    @property
    def overridable_initializers(self) -> tuple[ValueInfo, ...]:
        """Inputs that have a default in the model."""
        return self._signature.initializers

    @property
    def providers(self) -> tuple[str, ...]:
        """In the order in which they chose nodes, so the last is "cpu"."""
        return tuple(self._signature.providers)

    @property
    def handle(self) -> Any:
        """The `OrtSession*`, for ortc.raw. It is valid until `close()`."""
        with self._held() as handle:
            return ffi.gc(handle, lambda _, owner=self: None)

    @contextmanager
    def _held(self) -> Iterator[Any]:
        """The handle, safe from another thread's `close()`."""
        with self._runner as session:
            yield ffi.cast("OrtSession*", session)

    def _model_info(self) -> ModelInfo:
        """As much as the runtime tells, for a model that ModelInfo cannot read."""
        from ..model.info import ModelInfo

        with self._held() as handle:
            return ModelInfo(**describe.header(handle), inputs=self.inputs, outputs=self.outputs)

    def placement(self) -> dict[str, list[tuple[str, str]]]:
        """The (name, operator) of the nodes that each provider got."""
        with self._held() as handle:
            nodes = describe.placement(handle)
        return {table.short_name(name): assigned for name, assigned in nodes.items()}

    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Run on values by input name, and return `outputs`, or all, in the model's order.

        Ctrl-C, and `timeout` seconds with a TimeoutError, stop the run at the next node.
        """
        selection = None if outputs is None else self._signature.select(outputs)
        deadline = inf if timeout is None else background.deadline_in(timeout)
        if self._guarded:
            return self._guard(self._runner.run, feeds, selection, deadline)
        return self._runner.run(feeds, selection, deadline, None)

    async def run_async(
        self,
        feeds: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """`run` on another thread. Cancelling it stops the run at the next node."""
        options = own(out(api.CreateRunOptions))
        run = partial(self._run_with, options, self._signature.as_dict(feeds), outputs, timeout)
        return await background.in_thread(
            run, on_cancel=partial(api.RunOptionsSetTerminate, options)
        )

    def _run_with(
        self,
        options: Any,
        feeds: Mapping[str, Any],
        outputs: Iterable[str] | None,
        timeout: float | None,
    ) -> dict[str, Any]:
        selection = None if outputs is None else self._signature.select(outputs)
        deadline = background.deadline_in(timeout)
        return self._guard(self._runner.run, feeds, selection, deadline, options=options)

    def _guard(self, run: Callable[..., T], *args: Any, options: Any = None) -> T:
        """The slower way into the runner, with a provider's lock and an active profile."""
        recording: AbstractContextManager[None] = nullcontext()
        if profiles := self._profiles:
            from .profiling import record

            options = options or own(out(api.CreateRunOptions))
            recording = record(options, profiles)
        with recording, self._lock:
            return run(*args, address(options) if options else None)

    def bind(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> Binding:
        """Fix the arrays or Values that `Binding.run` reads and writes."""
        with self._runner:
            return Binding(self, inputs, outputs)

    @contextmanager
    def profile(
        self, on_event: Callable[[ProfileEvent], object] | None = None
    ) -> Iterator[Profile]:
        """Time the nodes of each run in the block. `on_event` is called before the run returns."""
        from .profiling import Profile

        profile = Profile(on_event)
        self._profiles += (profile,)
        self._guarded = True
        try:
            yield profile
        finally:
            self._profiles = tuple(other for other in self._profiles if other is not profile)
            self._guarded = self._serial or bool(self._profiles)

    def close(self) -> None:
        """Release the model and its memory. Runs in flight finish first; outputs stay valid."""
        if self._closed:
            return
        self._closed = True
        with self._lock:
            self._runner.close()
        if isinstance(self._source, bytes):
            self._source = b""
        lib.ortc_trim_heap()

    def __del__(self) -> None:
        if getattr(self, "_serial", False) and hasattr(self, "_runner"):
            self.close()  # under the provider's lock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._runner:
            return partial(type(self), **vars(self._options)), (self._source, self._choices)

    def __repr__(self) -> str:
        inputs = ", ".join(map(str, self._signature.inputs))
        outputs = ", ".join(map(str, self._signature.outputs))
        state = "closed" if self._closed else "on " + ", ".join(self.providers)
        return f"<ortc.Session of {self._label}, {state}: ({inputs}) -> ({outputs})>"
