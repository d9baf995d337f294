"""Binding: the same run again and again, in the caller's buffers."""

import math
from collections.abc import Mapping
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..errors import InvalidArgument, blaming
from ..raw import ffi
from ..types import ValueInfo
from . import convert
from .arrays import to_array
from .background import deadline_in
from .environment import address
from .signature import is_plain_tensor
from .strings import c_array
from .value import Value

if TYPE_CHECKING:
    from .session import Session

Buffer = np.ndarray | Value


class Binding:
    """Made by `Session.bind`. Each run reads the inputs as they are then."""

    def __init__(
        self, session: "Session", inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> None:
        signature = session._signature
        inputs, outputs = signature.as_dict(inputs), signature.as_dict(outputs)
        signature.check_names(inputs)
        declared = [signature.outputs[index] for index in signature.select(outputs)]
        self._session = session
        ins = {name: self._bind("input", signature.feedable[name], inputs) for name in inputs}
        outs = {value.name: self._bind("output", value, outputs) for value in declared}
        _refuse_overlap(inputs, outputs)

        # The runtime leaves an output unwritten when it is one of the inputs.
        self._passed_through = [(inputs[name], outputs[name]) for name in outs if name in ins]
        for name in outs.keys() & ins.keys():
            if inputs[name].shape != outputs[name].shape:
                raise InvalidArgument(f"output {name!r} is also an input, so it needs its shape")

        # Plain Run, not IoBinding: that copies host inputs to a device once, when they are bound.
        fields = [
            field
            for side in (ins, outs)
            for field in (c_array(side), ffi.new("OrtValue*[]", list(side.values())), len(side))
        ]
        self._call = ffi.new("ortc_call*", fields)
        self._address = address(self._call)
        self._owners = fields, ins, outs

    def _bind(self, role: str, declared: ValueInfo, buffers: Mapping[str, Buffer]) -> Any:
        buffer, expected = buffers[declared.name], declared.type
        with blaming(f"{role} {declared.name!r}"):
            if isinstance(buffer, Value):
                return buffer._handle_for(expected, self._session.providers)
            if not is_plain_tensor(expected):
                raise InvalidArgument(f"only numeric tensors can be bound, not {expected}")
            if not isinstance(buffer, np.ndarray):
                raise InvalidArgument(f"bind an array or a Value, not {type(buffer).__name__}")
            if to_array(buffer, expected).ctypes.data != buffer.ctypes.data:
                raise InvalidArgument("a bound array must be C-contiguous, in native byte order")
            if role == "output" and not buffer.flags.writeable:
                raise InvalidArgument("the array is read-only")
            return convert.wrap(buffer, expected.element)

    def run(self, *, timeout: float | None = None) -> None:
        session = self._session
        deadline = math.inf if timeout is None else deadline_in(timeout)
        if session._guarded:
            session._guard(session._runner.run_call, self._address, deadline)
        else:
            session._runner.run_call(self._address, deadline, None)
        for source, target in self._passed_through:
            _copy(source, target)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Binding does not pickle or copy: call session.bind() again")


def _copy(source: Buffer, target: Buffer) -> None:
    array = source.numpy() if isinstance(source, Value) else source
    if isinstance(target, Value):
        target.copy_from(array)
    else:
        target[...] = array


def _refuse_overlap(inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
    pairs = [*product(outputs.items(), inputs.items()), *combinations(outputs.items(), 2)]
    for (name, a), (other, b) in pairs:
        arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
        if np.may_share_memory(a, b) if arrays else a is b:
            raise InvalidArgument(f"output {name!r} shares its memory with {other!r}")
