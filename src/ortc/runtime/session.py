"""Session: a loaded model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..model.source import Model, as_source
from ..raw import OrtSession, OrtSessionOptions
from ..types import ValueInfo
from .binding import Binding, Buffer
from .core import Core
from .options import Options
from .pointers import keeping_alive
from .probe import resolve
from .process.logs import LogCallback
from .providers.choose import Choice, parse
from .run_options import Adapter, RunOptions, Stop, deadline_in
from .signature import Keep

if TYPE_CHECKING:
    from .operators import Operator
    from .profiling import Profile, ProfileEvent


class Session:
    """A model, from a path or bytes, that is ready to run. Threads may share it.

    Each of `providers` is a name or (name, options), and the CPU takes the nodes that they leave.
    One that cannot load raises EPFail; only "auto" falls back. The keywords are:

    threads: how many threads one run may use; by default, one for each core.
    optimization: "none", "basic", "extended" or "all".
    dimensions: sizes for the model's named dimensions.
    initializers: arrays that replace weights of the model. On the CPU they are not copied.
    expose: names of inner tensors, which become further outputs.
    operators: custom operators that were made by `ortc.operator`.
    custom_ops: paths of libraries of custom operators.
    extensions: whether to add the operators of onnxruntime-extensions.
    save_optimized: an .onnx or .ort file to write the optimised model to.
    config: the runtime's session entries.
    log_level, on_log: this session's level of `logging`, and a function for its messages.
    configure: a function that gets the `OrtSessionOptions*`, for anything else in `ortc.raw`.
        What it returns lives as long as the session.
    """

    __module__ = "ortc"  # for pickles

    def __init__(
        self,
        model: Model,
        providers: str | Sequence[Choice] = ("cpu",),
        *,
        threads: int | None = None,
        optimization: str = "all",
        dimensions: Mapping[str, int] | None = None,
        config: Mapping[str, object] | None = None,
        custom_ops: Sequence[str | os.PathLike[str]] = (),
        extensions: bool = False,
        log_level: int | None = None,
        on_log: LogCallback | None = None,
        configure: Callable[[OrtSessionOptions], object] | None = None,
        initializers: Mapping[str, Any] | None = None,
        expose: Iterable[str] = (),
        operators: Iterable[Operator] = (),
        save_optimized: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(custom_ops, str | os.PathLike):
            raise TypeError("custom_ops is a list of paths")
        if isinstance(expose, str):
            raise TypeError(f"expose is a list of names, such as [{expose!r}]")
        self._model = as_source(model)
        self._choices = parse(providers)
        options = Options(
            threads=threads,
            optimization=optimization,
            dimensions=dict(dimensions or {}),
            config=dict(config or {}),
            custom_ops=[Path(path).absolute() for path in custom_ops],
            extensions=extensions,
            log_level=log_level,
            on_log=on_log,
            configure=configure,
            initializers=dict(initializers or {}),
            expose=tuple(expose),
            operators=tuple(operators),
            save_optimized=None if save_optimized is None else Path(save_optimized),
        )
        self.core = Core(self._model, resolve(self._choices), options)

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        """The name, type and description of each input."""
        return self.core.signature.inputs

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        """The name, type and description of each output."""
        return self.core.signature.outputs

    @property
    def overridable_initializers(self) -> tuple[ValueInfo, ...]:
        """Inputs that have a default in the model, and so need not be fed."""
        return self.core.signature.initializers

    @property
    def providers(self) -> tuple[str, ...]:
        """The providers' names, in the order in which they chose nodes. The last is "cpu"."""
        return self.core.providers

    @property
    def handle(self) -> OrtSession:
        """The `OrtSession*`, for `ortc.raw`. Do not release it. It is valid until `close()`."""
        with self.core.held() as handle:
            return keeping_alive(handle, self)

    def placement(self) -> dict[str, list[tuple[str, str]]]:
        """The (name, operator) of the nodes that each provider got."""
        return self.core.placement()

    def run(
        self,
        feeds: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        keep: Keep = False,
        adapters: Sequence[Adapter] = (),
    ) -> dict[str, Any]:
        """Run on values by input name, and return `outputs`, or all, in the model's order.

        The outputs named in `keep`, or with True all tensors of numbers, come as Values on the
        device that computed them. `adapters` are LoRA weights for this run. Ctrl-C stops the run
        at the next node, and so do `timeout` seconds, with a TimeoutError. Raises InvalidArgument
        for feeds that do not fit the model.
        """
        core = self.core
        selection = None if outputs is None else core.signature.select(outputs)
        if timeout is None and not keep and not adapters:
            return (core.shortcut or core.run)(feeds, selection)
        return core.run(feeds, selection, RunOptions(deadline_in(timeout), keep, adapters))

    async def run_async(
        self,
        feeds: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        keep: Keep = False,
        adapters: Sequence[Adapter] = (),
    ) -> dict[str, Any]:
        """`run` on another thread. Cancelling it stops the run at the next node.

        `timeout` counts from this call, so it includes any wait for a free thread.
        """
        import asyncio

        from .._threads import submit

        core, stop = self.core, Stop()
        options = RunOptions(deadline_in(timeout), keep, adapters, stop)
        selection = None if outputs is None else core.signature.select(outputs)
        feeds = core.signature.as_dict(feeds)

        def run() -> dict[str, Any]:
            try:
                return core.run(feeds, selection, options)
            except StopIteration as error:  # an operator's, which no future of asyncio can carry
                raise RuntimeError("an operator raised StopIteration") from error

        job = submit(run)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(job), timeout)
        except TimeoutError as error:
            error.args = error.args or ("the run was stopped at its timeout",)
            raise
        finally:
            stop.set()

    def bind(
        self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer], *, in_place: bool = False
    ) -> Binding:
        """Fix the arrays or Values that `Binding.run` reads and writes.

        With `in_place`, an output may have the very buffer of an input, as a key-value cache does.
        Raises InvalidArgument for any other overlap, and for a buffer that does not fit.
        """
        return Binding(self.core, inputs, outputs, in_place)

    @contextmanager
    def profile(
        self, on_event: Callable[[ProfileEvent], object] | None = None
    ) -> Iterator[Profile]:
        """Time the nodes of each run in the block. `on_event` is called before the run returns."""
        from .profiling import Profile, Recorder

        profile = Profile()
        with self.core.recording(Recorder(profile, on_event, self.core.provider_of)):
            yield profile

    def close(self) -> None:
        """Release the model and its memory. Runs in flight finish first; outputs stay valid."""
        self.core.close()
        self._model = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self.core.ensure_open()
        paths = [str(path) for path in self.core.options.custom_ops]
        # A copy writes no file.
        options: Any = vars(self.core.options) | {"custom_ops": paths, "save_optimized": None}
        model = str(self._model) if isinstance(self._model, Path) else self._model
        return partial(type(self), **options), (model, self._choices)

    def __repr__(self) -> str:
        core = self.core
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        state = "closed" if core.closed else "on " + ", ".join(core.providers)
        return f"<ortc.Session of {core.label}, {state}: ({inputs}) -> ({outputs})>"
