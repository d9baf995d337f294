"""The small jobs on which `ortc providers --check` compares a provider with the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..errors import OrtError
from ..model.graph import Graph
from ..runtime.providers.diagnose import reason_of
from ..runtime.session import Session
from ..runtime.values.device import Device
from ..runtime.values.value import Value
from ..style.demo import demo_model
from ..types import ElementType

# Relative to the largest right value. TF32, float16 and bfloat16 stay within it.
_TOLERANCE = 0.02
_SHAPE = 1, 32, 24, 24  # small, for a software GPU's sake


class _Layer(NamedTuple):
    """A convolution that keeps the number of channels."""

    operator: str = "Conv"
    kernel: int = 3
    stride: int = 1
    depthwise: bool = False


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
            yield name, Outcome("failed", note=reason_of(error))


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


def _reference(model: bytes, x: np.ndarray) -> np.ndarray:
    """Unoptimised, the CPU uses other kernels, so its own rows are a comparison too."""
    return _run(Session(model, optimization="none"), x)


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


def _network(layers: Sequence[_Layer]) -> bytes:
    graph, channels = Graph.new("convolutions"), _SHAPE[1]
    tensor = graph.add_input("x", ElementType.FLOAT32, _SHAPE)
    for operator, kernel, stride, depthwise in layers:
        group = channels if depthwise else 1
        weights = _noise(channels, channels // group, kernel, kernel)
        weights /= np.sqrt(weights[0].size)  # which keeps the values within float16's range
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        tensor = graph.op(operator, tensor, weights, group=group, **window)
    graph.add_output(tensor, ElementType.FLOAT32)
    return graph.serialize()


def _convolve(layers: Sequence[_Layer], provider: str) -> Outcome:
    x = _noise(*_SHAPE)
    model = _network(layers)
    session = Session(model, [provider])
    run = partial(_run, session, x)
    return _judge(session, run(), _reference(model, x), _fastest(run))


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
    inputs, device = _noise(2, *_SHAPE), _memory_of(provider)
    model = _network([_Layer()])
    expected = np.stack([_reference(model, each) for each in inputs])
    session = Session(model, [provider])
    x, y = Value(inputs[0], device), Value.zeros(expected[0].shape, np.float32, device)
    binding = session.bind({"x": x}, {session.outputs[0].name: y})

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
    painting, expected = _run(session, picture), _reference(demo_model(), picture)
    return _judge(session, painting, expected, _fastest(partial(_run, session, picture)), np.mean)


_LAYERS = {
    "3x3": _Layer(),
    "depthwise": _Layer(depthwise=True),
    "1x1": _Layer(kernel=1),
    "transposed": _Layer("ConvTranspose", stride=2),
    "5x5, strided": _Layer(kernel=5, stride=2),
}
CHECKS: dict[str, Check] = {
    **{f"convolution {name}": partial(_convolve, [layer]) for name, layer in _LAYERS.items()},
    "all five in a row": partial(_convolve, list(_LAYERS.values())),
    "copy 4 MB there and back": _copy,
    "bound run": _bound_run,
    "demo picture": _demo_picture,
}
