"""Loading a network on its provider, and on the CPU for trial runs."""

import logging
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import EPFail, InvalidArgument
from ..model import tiny
from ..model.graph import Graph
from ..model.info import ModelInfo
from ..model.shapes.tensor import Dims
from ..model.source import Source
from ..raw import api
from ..rewrite.crop import slices_for_crops
from ..rewrite.free_size import fix_inputs
from ..runtime.core import core_of
from ..runtime.options import external_config
from ..runtime.probe import resolve
from ..runtime.process import logs
from ..runtime.providers.choose import Choice
from ..runtime.session import Session
from .options import StyleOptions

log = logging.getLogger("ortc.style")

_MOST_SHAPES = 2  # a folder's photos are upright or on their side
# From 8 megapixels on, the pages that the CPU's arena holds back cost more than it saves in time.
_HUGE_FEED = 3 * 8 * 10**6
# The runtime says this for every Resize of many TensorFlow exports, which no user can act on.
_NOISE = ("`tf_half_pixel_for_nn` is deprecated",)


class Sessions:
    """Runs one model: `graph`, or the file as it is where that is None.

    A provider that wants fixed shapes gets a session for each size, when that first comes.
    """

    def __init__(self, options: StyleOptions, graph: Graph | None) -> None:
        self._options, self._graph = options, graph
        self._lock, self._closed = threading.Lock(), False
        self._by_shapes: dict[tuple[Dims, ...], Session] = {}
        self._main: Session | None = None
        self._cpu: Session | None = None
        self._without_arena: Session | None = None
        first, *_ = chosen = resolve(options.providers)
        self._provider = first.provider.name
        # "auto" may have chosen fastconv.
        self._is_on_cpu = self._provider == "cpu" or first.optional
        if graph and first.provider.fixed_shapes:
            _load(tiny.relu(), options.providers).close()  # if it cannot load, say so now
        elif self._is_on_cpu:
            self._main = self._cpu = self._load_on_cpu(("cpu", chosen[-1].settings))
        else:
            self._main = self._load_on_provider()
            self._cpu = self._main if self._provider == "fastconv" else None
        log.info("provider %s", "cpu" if self._is_on_cpu else self._provider)
        if self._main and (taken := self._main.placement().get("fastconv")):
            log.info("rewrite: %d nodes are fastconv's", len(taken))

    def _load(self, providers: Sequence[Choice] | str, portable: bool = False) -> Session:
        graph = self._graph
        if graph is None:
            return _load(self._options.source, providers)
        if portable and graph.nodes("Crop"):  # OpenVINO fails on it, and WebGPU lacks it
            slices_for_crops(graph := Graph(graph.to_model(), graph.external))
        config = external_config(graph)
        return _load(graph.serialize(), providers, config)

    def _load_on_cpu(self, cpu: Choice) -> Session:
        if self._options.rewrite and self._graph:
            try:
                return self._load(["fastconv", cpu])
            except EPFail as error:
                log.info("going on without fastconv: %s", error)
        return self._load([cpu])

    def _load_on_provider(self) -> Session:
        portable = self._options.rewrite and self._provider != "fastconv"
        session = self._load(self._options.providers, portable)
        if not self._by_shapes and self._provider != "cpu" and set(session.placement()) == {"cpu"}:
            log.warning(
                "%s takes none of this model's nodes, so it runs on the CPU", self._provider
            )
        return session

    def _for_shapes(self, graph: Graph, feeds: Mapping[str, np.ndarray]) -> Session:
        key = tuple(feed.shape for feed in feeds.values())
        if not (session := self._by_shapes.get(key)):
            with fix_inputs(graph, dict(zip(feeds, key, strict=True))):
                session = self._by_shapes[key] = self._load_on_provider()
            if len(self._by_shapes) > _MOST_SHAPES:
                del self._by_shapes[next(iter(self._by_shapes))]  # a thread may still be running it
        return session

    def _session_for(self, feeds: Mapping[str, np.ndarray], trial: bool) -> Session:
        with self._lock:
            if self._closed:
                raise InvalidArgument("the model is closed")
            if trial:
                self._cpu = self._cpu or self._load(["cpu"])
                return self._cpu
            if self._is_on_cpu and max(feed.size for feed in feeds.values()) > _HUGE_FEED:
                if not self._without_arena:
                    self._without_arena = self._load_on_cpu(("cpu", {"use_arena": 0}))
                return self._without_arena
            if self._main:
                return self._main
            assert self._graph
            return self._for_shapes(self._graph, feeds)

    def run(self, feeds: Mapping[str, np.ndarray], output: str, trial: bool = False) -> np.ndarray:
        """One output. A trial runs on the CPU, where a failure or an odd size costs little."""
        result: np.ndarray = self._session_for(feeds, trial).run(feeds, [output])[output]
        return result

    def model_info(self) -> ModelInfo:
        """What the runtime tells of a model that has no graph to read."""
        assert self._main
        return core_of(self._main).model_info()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            sessions = self._main, self._cpu, self._without_arena, *self._by_shapes.values()
            for session in filter(None, sessions):
                session.close()


def _load(
    source: Source, providers: Sequence[Choice] | str, config: Mapping[str, object] | None = None
) -> Session:
    with logs.ignoring(_NOISE):
        return Session(
            source,
            providers,
            config=config,
            configure=api.DisableMemPattern,  # it adds half to the peak memory, and no speed
            log_level=logging.CRITICAL,  # trial runs fail by design, and a real failure is raised
        )
