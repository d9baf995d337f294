"""Which providers work here. Only a run shows it: the runtime lists some that cannot load."""

from functools import cache

import numpy as np

from ..errors import OrtError
from ..model import tiny
from . import providers


def try_provider(choice: providers.Choice) -> str | None:
    """None if it works, or else the reason."""
    from .session import Session

    try:
        with Session(tiny.relu(), [choice], threads=1, log_level=50) as session:
            session.run({"x": np.ones((1, 1, 2, 2), np.float32)})
    except OrtError as error:
        return str(error)
    return None


@cache
def why_unusable(name: str) -> str | None:
    return try_provider(name)


def check_providers() -> dict[str, str | None]:
    """Try every provider, best first. Each maps to None if it works, or else to the reason."""
    return {name: why_unusable(name) for name in providers.names()}


def best_provider() -> str:
    # TensorRT needs CUDA, and takes minutes to build an engine.
    candidates = (name for name in providers.names() if name not in ("tensorrt", "cpu"))
    return next((name for name in candidates if not why_unusable(name)), "cpu")
