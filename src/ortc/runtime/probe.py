"""Which providers work here. Only a run shows it: the runtime lists some that cannot load."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np

from ..errors import OrtError
from .core import Core
from .options import Options
from .providers.choose import Choice, Chosen, choose, names, parse


def try_provider(choice: Choice) -> str | None:
    """None if it works, or else the reason."""
    from ..model import tiny

    try:
        core = Core(tiny.relu(), choose([choice]), Options(threads=1, log_level=logging.CRITICAL))
        core.run({"x": np.ones((1, 1, 2, 2), np.float32)})
    except OrtError as error:
        return str(error)
    return None


@cache
def why_unusable(name: str) -> str | None:
    return try_provider(name)


def check_providers() -> dict[str, str | None]:
    """Try every provider, best first. Each name maps to None if it works, or else to the reason."""
    return {name: why_unusable(name) for name in names()}


def resolve(choices: str | Sequence[Choice]) -> list[Chosen]:
    """As `choose`, but "auto" is the best provider that works."""
    parsed = parse(choices)
    if [(name.lower(), settings) for name, settings in parsed] != [("auto", {})]:
        return choose(parsed)
    # TensorRT needs CUDA, and takes minutes to build an engine.
    candidates = (name for name in names() if name not in ("tensorrt", "cpu"))
    best = next((name for name in candidates if not why_unusable(name)), "cpu")
    return [Chosen(c.provider, c.settings, c.provider.name == "fastconv") for c in choose(best)]
