"""A picture model, loaded on its provider."""

import logging
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from .._old_pickles import NetworkSpec as NetworkSpec
from ..errors import OrtError
from ..model.graph import Graph
from ..model.source import Source
from ..raw import api
from ..recipe.guess.trials import RUNTIME_NOISE
from ..rewrite.free_size import declare_inputs
from ..runtime.core import Core
from ..runtime.options import Options
from ..runtime.probe import resolve
from ..runtime.process import logs
from ..runtime.providers.choose import Choice, Chosen
from ..runtime.providers.diagnose import is_out_of_memory

log = logging.getLogger("ortc.style")

_MOST_CORES = 2  # a folder's photos are upright or on their side
# From 8 megapixels on, the pages that the CPU's arena holds back cost more than it saves in time.
_HUGE_FEED = 3 * 8 * 10**6
_OPTIONS = Options(
    configure=api.DisableMemPattern,  # it adds half to the peak memory, and no speed
    log_level=logging.CRITICAL,  # a failure is raised
)


class Network:
    """Threads may share one, and take turns: each run has all the cores, or the whole card."""

    def __init__(
        self, model: Graph | Source, providers: str | Sequence[Choice], offer_fastconv: bool
    ) -> None:
        self._model, self._chosen = model, resolve(providers, offer_fastconv=offer_fastconv)
        self._turn = threading.Lock()
        self._cores: dict[object, Core] = {}
        provider = self._chosen[0].provider
        log.info("provider %s", "cpu" if self._chosen[0].optional else provider.name)
        # Such a provider gets a session for each size, when that first comes.
        self._fixes_shapes = provider.fixed_shapes and isinstance(model, Graph)
        if self._fixes_shapes:
            from ..model import tiny

            Core(tiny.relu(), self._chosen, _OPTIONS).close()  # if it cannot load, say so now
        else:
            self._cores["usual"] = self._load(model, self._chosen)

    def run(self, feeds: Mapping[str, np.ndarray], output: str) -> np.ndarray:
        with self._turn:
            core = self._core_for(feeds)
            try:
                return np.asarray(core.run(feeds, core.signature.select([output]))[output])
            except OrtError as error:
                if is_out_of_memory(error):
                    advice = "give a smaller `size`, or a small `tile`"
                    raise type(error)(f"the network ran out of memory: {advice}") from error
                raise

    def _core_for(self, feeds: Mapping[str, np.ndarray]) -> Core:
        model, chosen = self._model, self._chosen
        shapes = {name: feed.shape for name, feed in feeds.items()}
        is_huge = chosen[0].provider.on_cpu and max(f.size for f in feeds.values()) > _HUGE_FEED
        key = tuple(shapes.values()) if self._fixes_shapes else "huge" if is_huge else "usual"
        if key not in self._cores:
            if self._fixes_shapes and isinstance(model, Graph):
                log.info("loading for the shapes %s", shapes)
                declare_inputs(model := model.copy(), shapes)
            if is_huge:
                *others, cpu = chosen
                chosen = [*others, cpu._replace(settings=cpu.settings | {"use_arena": 0})]
            self._cores[key] = self._load(model, chosen)
            if len(self._cores) > _MOST_CORES:
                self._cores.pop(next(iter(self._cores))).close()
        return self._cores[key]

    def _load(self, model: Graph | Source, chosen: Sequence[Chosen]) -> Core:
        with logs.ignoring(RUNTIME_NOISE):
            core = Core(model, chosen, _OPTIONS)
        first = chosen[0]
        if first.provider.name != "cpu" and not self._cores:
            nodes = core.placement()
            if set(nodes) == {"cpu"} and not first.optional:
                log.warning(
                    "%s takes none of this model's nodes, so it runs on the CPU",
                    first.provider.name,
                )
            elif "fastconv" in nodes:
                log.info("rewrite: %d nodes are fastconv's", len(nodes["fastconv"]))
        return core
