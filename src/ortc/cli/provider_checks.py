"""The small jobs on which `ortc providers --check` compares a provider with the CPU."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from time import perf_counter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..errors import OrtError
from ..model import tiny
from ..model.nodes import AttributeValue
from ..runtime.session import Session
from ..runtime.values.device import Device
from ..runtime.values.value import Value
from ..style.demo import demo_model
from .terminal import describe

# Relative to the largest right value. TF32, float16 and bfloat16 stay within it.
_TOLERANCE = 0.02
_SIDE = 24  # of a convolution's input. All is small, since a software GPU is 10,000 times slower.


class Outcome(NamedTuple):
    """How one check went."""

    status: Literal["passed", "failed", "skipped"]
    difference: float | None = None  # from the CPU's result, relative to its largest value
    seconds: float | None = None  # of the fastest run
    note: str = ""


Check: TypeAlias = Callable[[str], Outcome]


def run_checks(provider: str) -> Iterator[tuple[str, Outcome]]:
    """Each check's name and outcome. An error fails that check alone."""
    for name, check in CHECKS.items():
        try:
            yield name, check(provider)
        except OrtError as error:
            yield name, Outcome("failed", note=describe(error))


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _fastest(run: Callable[[], object]) -> float:
    """Of up to 10 runs, or as many as start within a tenth of a second."""
    times: list[float] = []
    while len(times) < 10 and sum(times) < 0.1:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return min(times)


def _run(session: Session, x: np.ndarray) -> np.ndarray:
    (y,) = session.run({session.inputs[0].name: x}).values()
    return np.asarray(y)


@cache
def _reference(model: bytes) -> Session:
    """Unoptimised, the CPU uses other kernels, so its own row is a comparison too."""
    return Session(model, optimization="none")


def _judge(
    session: Session,
    results: np.ndarray,
    expected: np.ndarray,
    seconds: float,
    summary: Callable[[np.ndarray], np.floating] = np.max,
) -> Outcome:
    if results.shape != expected.shape:
        return Outcome("failed", note=f"it gives the shape {results.shape}, not {expected.shape}")
    difference = float(summary(abs(results - expected)) / abs(expected).max())
    counts = {name: len(nodes) for name, nodes in session.placement().items()}
    provider, note = session.providers[0], ""
    if provider != "cpu" and "cpu" in counts:
        note = f"the CPU ran {counts['cpu']} of {sum(counts.values())} nodes"
    if not difference <= _TOLERANCE:  # or is NaN
        return Outcome("failed", difference, seconds, note)
    if note and len(counts) == 1:
        return Outcome("skipped", note="it leaves every node to the CPU")
    return Outcome("passed", difference, seconds, note)


def _convolution(
    weights: tuple[int, ...], provider: str, operator: str = "Conv", **attributes: AttributeValue
) -> Outcome:
    x = _noise(1, 32, _SIDE, _SIDE)
    model = tiny.convolution(_noise(*weights), x.shape, operator, **attributes)
    session = Session(model, [provider])
    y = _run(session, x)
    return _judge(session, y, _run(_reference(model), x), _fastest(partial(_run, session, x)))


def _memory_of(provider: str) -> str:
    """The device for this provider's Values."""
    device = Device.named(provider)
    return device.provider.name if device.has_memory else "cpu"


def _copy(provider: str) -> Outcome:
    if (device := _memory_of(provider)) == "cpu":
        return Outcome("skipped", note="it takes no Values in device memory")
    x = _noise(2**20)
    value = Value(x, device)
    if not np.array_equal(value.numpy(), x):
        return Outcome("failed", note="other numbers came back")
    return Outcome("passed", 0.0, _fastest(lambda: Value(x, device).numpy()))


def _bound_run(provider: str) -> Outcome:
    """With new contents each time, which shows a provider that keeps to the first."""
    inputs, device = _noise(2, 1, 32, _SIDE, _SIDE), _memory_of(provider)
    model = tiny.convolution(_noise(32, 32, 3, 3), inputs[0].shape)
    expected = np.stack([_run(_reference(model), each) for each in inputs])
    session = Session(model, [provider])
    x, y = Value(inputs[0], device), Value.zeros(expected[0].shape, np.float32, device)
    binding = session.bind({"x": x}, {"y": y})

    def step(contents: np.ndarray) -> np.ndarray:
        x.copy_from(contents)
        binding.run()
        return y.numpy()

    results = np.stack(list(map(step, inputs)))
    return _judge(session, results, expected, _fastest(partial(step, inputs[0])))


def _demo_picture(provider: str) -> Outcome:
    """Judged by the mean: at low precision, single strokes of the brush turn another way."""
    rows, columns = np.mgrid[:24, :32]
    squares = (rows // 8 + columns // 8) % 2
    picture = np.array([[8 * columns, 10 * rows, 40 + 180 * squares]], np.float32)
    session = Session(demo_model(), [provider], dimensions={"height": 24, "width": 32})
    painting, expected = _run(session, picture), _run(_reference(demo_model()), picture)
    return _judge(session, painting, expected, _fastest(partial(_run, session, picture)), np.mean)


CHECKS: dict[str, Check] = {
    "convolution 3x3": partial(_convolution, (32, 32, 3, 3), pads=[1] * 4),
    "convolution 1x1": partial(_convolution, (64, 32, 1, 1)),
    "convolution 5x5, strided": partial(_convolution, (32, 32, 5, 5), strides=[2, 2]),
    "convolution, depthwise": partial(_convolution, (32, 1, 3, 3), group=32),
    "convolution, transposed": partial(
        _convolution, (32, 32, 3, 3), operator="ConvTranspose", strides=[2, 2]
    ),
    "copy 4 MB there and back": _copy,
    "bound run": _bound_run,
    "demo picture": _demo_picture,
}
