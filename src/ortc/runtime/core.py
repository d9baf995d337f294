"""Core: the inside of a session, which Session, Binding and the tools share."""

import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from .. import _run
from .._ffi import lib
from ..errors import InvalidArgument
from ..model.source import Source, label
from ..raw import OrtIoBinding, OrtSession, disown, ffi
from . import describe, loading
from .options import Options
from .pointers import address
from .process import logs
from .process.turns import DroppedInTurn, drop_waiting, turn
from .providers.choose import Chosen
from .providers.table import short_name
from .run_options import RunOptions
from .signature import Selection, Signature
from .values import convert
from .values.tensor import Tensor

if TYPE_CHECKING:
    from .._run import BoundCall
    from ..model.graph import Graph
    from ..model.info import ModelInfo
    from .profiling import Recorder

_NO_OPTIONS = RunOptions()


class Core:
    """The C session, its signature, and its runs.

    A graph that it is given stays as it is. `probe.resolve` gives `chosen`.
    """

    def __init__(
        self,
        model: "Source | Graph",
        chosen: Sequence[Chosen],
        options: Options,
        as_official: bool = False,
    ) -> None:
        convert.connect()
        self.label = label(model if isinstance(model, Source) else b"")
        self.options, self.closed = options, False
        self.replayed_buffers: object = None  # set by the first Binding
        self._chosen, self._as_official = chosen, as_official
        self._serial = any(choice.provider.serial for choice in chosen)
        self._listener = logs.Listener(options.on_log) if options.on_log else None
        self._recorders: list[Recorder] = []
        self._runners: list[_run.Runner] = []  # bindings and handles may point into an earlier one
        self._thawing = threading.Lock()
        self._load(model, freeze=True)
        self._last_hold = self.hold() if self._serial else None
        if self._serial:  # or the runner could go last, and release the session out of turn
            weakref.finalize(self, self._runner.close).atexit = False

    def _load(self, model: "Source | Graph", freeze: bool) -> None:
        with self.turn():
            loaded = loading.load(model, self._chosen, self.options, self._listener, freeze)
        self.providers, self.replays = loaded.providers, loaded.replays
        frozen = loaded.frozen.weights.values() if loaded.frozen else ()
        self.signature = Signature(
            loaded.handle, self._chosen, loaded.descriptions, frozen, self._as_official
        )
        self._runner = _run.Runner(
            address(disown(loaded.handle)),
            self.signature,
            self.signature.ports(),
            len(self.signature.feedable),
            loaded.borrowed,
            loaded.denormals_as_zero,
            self.signature.survives_fork,
        )
        self._runners.append(self._runner)
        self._frozen = loaded.frozen
        self._update_shortcut()

    def _update_shortcut(self) -> None:
        """Without options, `shortcut` is `run` less one Python call. None if a run needs more."""
        needs_more = self._serial or self.replays or self._recorders or self._frozen
        self.shortcut = None if needs_more else self._runner.run

    def expect(self, names: Iterable[str] | None) -> None:
        """Before these inputs are fed, or with None, any.

        fastconv takes weights that are also inputs for constants. Once one is fed, the model is
        loaded again with all of them open.
        """
        frozen = self._frozen
        if frozen and (names is None or not frozen.weights.keys().isdisjoint(names)):
            with self._thawing:
                self.ensure_open()
                if self._frozen:
                    self._load(frozen.graph, freeze=False)

    def run(
        self,
        feeds: "Mapping[str, Any] | BoundCall",
        selection: Selection = None,
        options: RunOptions = _NO_OPTIONS,
    ) -> dict[str, Any]:
        """The outputs by name. A call from `bind` writes them in place, and gives nothing."""
        if self._frozen and isinstance(feeds, Mapping):
            self.expect(None if options.adapters else feeds)
        kept = None
        if options.keep:
            selection, kept = self.signature.keeping(selection, options.keep)
        if self.shortcut and not options.needs_handle:
            return self._runner.run(feeds, selection, options.deadline - monotonic(), 0, kept)
        if self.replays and isinstance(feeds, Mapping):
            raise InvalidArgument(
                "this session replays a captured graph, which ignores feeds: "
                "use session.bind with Values on the device"
            )
        handle = options.build()
        with ExitStack() as stack:
            stack.callback(drop_waiting)
            if options.stop:
                stack.enter_context(options.stop.watching(handle))
            if self._recorders:
                from .profiling import record

                stack.enter_context(record(handle, self._recorders.copy()))
            with self.turn():
                timeout = options.deadline - monotonic()
                return self._runner.run(feeds, selection, timeout, address(handle), kept)

    def bind(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> "BoundCall":
        self.ensure_open()
        signature = self.signature
        return self._runner.bind(
            tuple((signature.input_index[name], t.address, t) for name, t in inputs.items()),
            tuple((signature.output_index[name], t.address, t) for name, t in outputs.items()),
            0,
        )

    def adopt(self, binding: OrtIoBinding) -> "BoundCall":
        """A call that runs the runtime's own kind of binding, which the caller keeps alive."""
        return self._runner.bind((), (), address(binding))

    def turn(self) -> AbstractContextManager[object]:
        """Around a call that reaches the providers."""
        return turn(self._serial)

    def ensure_open(self) -> None:
        self._runner.address()

    def hold(self) -> object:
        """While the result lives, the C session is not released, even after `close`."""
        return DroppedInTurn(self._runner.hold()) if self._serial else self._runner.hold()

    @contextmanager
    def held(self) -> Iterator[OrtSession]:
        """The handle, safe from another thread's `close`."""
        hold = self.hold()
        try:
            yield ffi.cast("OrtSession*", self._runner.address())
        finally:
            del hold

    @contextmanager
    def recording(self, recorder: "Recorder") -> Iterator[None]:
        """Profile each run in the block."""
        self._recorders.append(recorder)
        self._update_shortcut()
        try:
            yield
        finally:
            self._recorders.remove(recorder)
            self._update_shortcut()

    def placement(self) -> dict[str, list[tuple[str, str]]]:
        nodes: dict[str, list[tuple[str, str]]] = {}
        with self.held() as handle:
            for runtime_name, part in describe.assigned_parts(handle):
                for name, _, operator in part:
                    provider = self.provider_of(runtime_name, operator)
                    nodes.setdefault(provider, []).append((name, operator))
        return nodes

    def provider_of(self, runtime_name: str, operator: str) -> str:
        """To the runtime, fastconv's nodes are custom operators on the CPU."""
        if "fastconv" in self.providers:
            from .fastconv import OPERATORS

            if operator in OPERATORS:
                return "fastconv"
        return short_name(runtime_name)

    def model_info(self) -> "ModelInfo":
        """As much as the runtime tells, for a model that ModelInfo cannot read."""
        from ..model.info import ModelInfo

        with self.held() as handle:
            header = describe.header(handle)
        return ModelInfo(**header, inputs=self.signature.inputs, outputs=self.signature.outputs)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            for runner in self._runners:
                runner.close()
            self._frozen = None
            self._last_hold = None
            lib.ortc_trim_heap()
            _run.deliver_logs()
