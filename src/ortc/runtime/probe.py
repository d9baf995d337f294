"""Which providers work here. Only a run shows it: the runtime lists some that cannot load."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np

from .._ffi import lib
from ..errors import EPFail, OrtError
from .core import Core
from .options import Options
from .providers.choose import Choice, Chosen, choose, find, names, parse
from .providers.diagnose import failure


@cache
def _trial() -> tuple[bytes, np.ndarray, np.ndarray]:
    """A convolution, its input and its right result, in numbers that float16 holds exactly.

    A simpler node would not do: CUDA looks for cuDNN only when it meets a convolution.
    """
    from ..model import tiny

    x = (np.arange(8 * 8 * 8, dtype=np.float32) % 7 - 3).reshape(1, 8, 8, 8)
    weights = (np.arange(8 * 8 * 3 * 3, dtype=np.float32) % 5 - 2).reshape(8, 8, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    return tiny.convolution(weights, x.shape), x, np.einsum("nihwyx,oiyx->nohw", windows, weights)


@cache
def why_unusable(name: str) -> str | None:
    """None if the provider gets a convolution right, or else the reason, in one line."""
    model, x, expected = _trial()
    options = Options(threads=1, log_level=logging.CRITICAL)
    try:
        chosen = choose([name])
    except EPFail as error:
        return str(error)
    try:
        y = Core(model, chosen, options).run({"x": x})["y"]
    except OrtError as error:
        return str(failure(chosen[0].provider, error))
    if y.shape != expected.shape or not np.allclose(y, expected, rtol=0, atol=0.5):
        return f"the {name} provider loads, but gets a convolution wrong; try another driver"
    return None


def check_providers() -> dict[str, str | None]:
    """Try every provider, best first. Each name maps to None if it works, or else to the reason."""
    return {name: why_unusable(name) for name in names()}


def resolve(choices: str | Sequence[Choice], *, offer_fastconv: bool | None = None) -> list[Chosen]:
    """As `choose`, but "auto" is the best provider that works.

    Where that leaves the CPU alone, `offer_fastconv` lets fastconv take the nodes that it runs
    faster, if it can. By default, only "auto" offers.
    """
    parsed = parse(choices)
    if [(name.lower(), settings) for name, settings in parsed] == [("auto", {})]:
        # TensorRT needs CUDA, and takes minutes to build an engine.
        candidates = (name for name in names() if name not in ("tensorrt", "fastconv", "cpu"))
        parsed = parse(next((name for name in candidates if not why_unusable(name)), "cpu"))
        offer_fastconv = offer_fastconv is not False
    chosen = choose(parsed)
    if offer_fastconv and len(chosen) == 1 and lib.ortc_cpu_features():
        return [Chosen(find("fastconv"), {}, optional=True), *chosen]
    return chosen


def for_mixed_sizes(choices: str | Sequence[Choice]) -> str | Sequence[Choice]:
    """The same providers, with the options that suit inputs of many sizes. The user's own win."""
    chosen = resolve(choices, offer_fastconv=False)
    if not any(choice.provider.mixed_sizes for choice in chosen):
        return choices
    return [
        (str(provider.plugin or provider.name), dict(provider.mixed_sizes) | settings)
        for provider, settings, _ in chosen
    ]
