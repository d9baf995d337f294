"""Binding: the same run again and again, in the caller's buffers."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from ..errors import InvalidArgument, blaming
from ..model.storage import stored_size
from ..types import ValueInfo, ValueType
from .core import Core
from .run_options import RunOptions, deadline_in
from .values import dlpack
from .values.arrays import is_plain_tensor, reading, to_array
from .values.tensor import Tensor, wait_for
from .values.value import Value

Buffer: TypeAlias = np.ndarray | Value | Any  # or another library's tensor


class _Bound(NamedTuple):
    tensor: Tensor
    span: tuple[int, int]  # of addresses


class Binding:
    """A run whose buffers are fixed beforehand, which makes it the cheapest way to repeat one.

    `Session.bind` makes it. Each run reads the inputs as they are then, and writes the outputs.
    """

    def __init__(
        self,
        core: Core,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        in_place: bool = False,
    ) -> None:
        self._core, self._in_place = core, in_place
        self._editing = threading.Lock()
        inputs, outputs = map(core.signature.as_dict, (inputs, outputs))
        core.expect(inputs)
        core.signature.check_names(inputs)
        core.signature.select(outputs)
        read = {name: self._bind_input(name, buffer) for name, buffer in inputs.items()}
        written = {name: self._bind_output(name, buffer) for name, buffer in outputs.items()}
        _refuse_overlap(read, written, in_place)
        self._prepare(read, written)

    def run(self, *, timeout: float | None = None) -> None:
        """Run once. Ctrl-C and `timeout` stop it as they stop `Session.run`."""
        call, on_cuda, passed_through = self._state
        if on_cuda:
            wait_for(on_cuda)
        core = self._core
        if timeout is None:
            (core.shortcut or core.run)(call, None)
        else:
            core.run(call, None, RunOptions(deadline_in(timeout)))
        if passed_through:
            for source, target in passed_through:
                target.fill(source)

    def set(self, name: str, buffer: Buffer) -> None:
        """Use another array or Value for one input or output, from the next run on.

        Its shape may differ where the model's is free. Raises InvalidArgument as `bind` does.
        """
        with self._editing:
            inputs, outputs = self._inputs, self._outputs
            self._core.expect([name])
            if name in self._core.signature.feedable:
                new = self._bind_input(name, buffer)
                inputs = {**inputs, name: new}
            elif name in self._core.signature.output_index:
                new = self._bind_output(name, buffer)
                outputs = {**outputs, name: new}
            else:
                bound = ", ".join(map(repr, [*inputs, *outputs]))
                raise InvalidArgument(f"the model has no input or output {name!r}; bound: {bound}")
            # The whole check is slow, and an input that touches no output does not need it.
            start, end = new.span
            if any(other.span[0] < end and start < other.span[1] for other in outputs.values()):
                _refuse_overlap(inputs, outputs, self._in_place)
            self._prepare(inputs, outputs)

    def _bind_input(self, name: str, buffer: Buffer) -> _Bound:
        with blaming(f"input {name!r}"):
            return self._bind(self._core.signature.feedable[name], buffer)

    def _bind_output(self, name: str, buffer: Buffer) -> _Bound:
        index = self._core.signature.output_index[name]
        with blaming(f"output {name!r}"):
            bound = self._bind(self._core.signature.outputs[index], buffer)
            if not bound.tensor.is_writable:
                raise InvalidArgument("the array is read-only")
        return bound

    def _bind(self, declared: ValueInfo, buffer: Buffer) -> _Bound:
        tensor = self._core.signature.accept(buffer, declared.type) or _over(buffer, declared.type)
        if self._core.replays and tensor.device.is_host:
            raise InvalidArgument("a captured graph works only on Values in device memory")
        if tensor.device.provider.name not in ("cpu", "cuda"):
            # Its addresses are opaque, so it gets one byte that no other tensor or array has.
            return _Bound(tensor, (-tensor.address, 1 - tensor.address))
        # CUDA's addresses lie in one space with the host's.
        start = buffer.ctypes.data if isinstance(buffer, np.ndarray) else tensor.data
        return _Bound(tensor, (start, start + stored_size(tensor.element, tensor.shape)))

    def _prepare(self, inputs: dict[str, _Bound], outputs: dict[str, _Bound]) -> None:
        """A run that is under way keeps the old state, and with it the old buffers."""
        # The runtime leaves an output unwritten when it is one of the inputs.
        passed = [(inputs[name].tensor, outputs[name].tensor) for name in outputs.keys() & inputs]
        if any(source.shape != target.shape for source, target in passed):
            raise InvalidArgument("an output that is also an input needs that input's shape")
        read = {name: bound.tensor for name, bound in inputs.items()}
        written = {name: bound.tensor for name, bound in outputs.items()}
        if self._core.replays:
            self._claim_replay(read | written)
        on_cuda = [t for t in [*read.values(), *written.values()] if t.device.provider.on_cuda]
        # Plain Run, not IoBinding: that copies host inputs to a device once, when they are bound.
        self._state = self._core.bind(read, written), on_cuda, passed
        self._inputs, self._outputs = inputs, outputs

    def _claim_replay(self, buffers: dict[str, Tensor]) -> None:
        """A replay leaves out the copies between devices, so no buffer may need one."""
        for name, tensor in buffers.items():
            device = self._core.signature.device_of(name)
            if device.is_host:
                raise InvalidArgument(
                    f"a captured graph cannot have {name!r}, which no node uses on the device: "
                    "take it out of the model, or make it a constant"
                )
            if str(device) != str(tensor.device):
                raise InvalidArgument(
                    f"a captured graph needs {name!r} on {device}, not on {tensor.device}"
                )
        if self._core.replayed_buffers not in (None, buffers):
            raise InvalidArgument(
                "a captured graph stays with the Values that were bound first: "
                "change their contents with copy_from"
            )
        self._core.replayed_buffers = buffers

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Binding does not pickle or copy: call session.bind() again")


def _over(buffer: Buffer, expected: ValueType) -> Tensor:
    """On the buffer's own memory, on the host."""
    if not is_plain_tensor(expected):
        raise InvalidArgument(f"only numeric tensors can be bound, not {expected}")
    if not hasattr(buffer, "__dlpack__"):
        raise InvalidArgument(f"bind an array or a Value, not {type(buffer).__name__}")
    if not isinstance(array := buffer, np.ndarray):
        with reading(buffer):
            array = dlpack.borrow(buffer).array()
    if not np.may_share_memory(to_array(array, expected), array) and array.size:
        raise InvalidArgument("a bound array must be C-contiguous, in native byte order")
    return Tensor.over(array, expected.element)


def _refuse_overlap(inputs: dict[str, _Bound], outputs: dict[str, _Bound], in_place: bool) -> None:
    """By one sweep in the order of addresses, rather than pair by pair."""

    def refuse(output: str, other: str, hint: str = "") -> NoReturn:
        raise InvalidArgument(f"output {output!r} shares its memory with {other!r}{hint}")

    written = {bound.span: name for name, bound in outputs.items()}
    read = {bound.span: name for name, bound in inputs.items()}
    for name, bound in outputs.items():
        if written[bound.span] != name and bound.span[0] < bound.span[1]:
            refuse(name, written[bound.span])
    furthest = last_written = (-(2**64), -(2**64))
    for span in sorted(span for span in {*written, *read} if span[0] < span[1]):
        if span[0] < last_written[1]:
            refuse(written[last_written], read.get(span) or written[span])
        if span in written:
            if span[0] < furthest[1]:
                refuse(written[span], read[furthest])
            if span in read and not in_place:
                refuse(written[span], read[span], ": pass in_place=True if the model expects that")
            last_written = span
        furthest = max(furthest, span, key=lambda each: each[1])
