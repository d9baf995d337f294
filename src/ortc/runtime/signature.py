"""A session's inputs and outputs. csrc/run.c calls on this for all but plain arrays."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeGuard

from ..errors import InvalidArgument, blaming
from ..model.storage import is_plain
from ..raw import ffi
from ..types import OptionalType, TensorType, ValueInfo, ValueType
from . import convert, describe, elements
from .arrays import to_array
from .environment import address
from .strings import to_c
from .value import Value, read_device_tensor

if TYPE_CHECKING:
    from .._run import Port


def _listing(values: Iterable[ValueInfo]) -> str:
    return ", ".join(f"{value.name!r} ({value.type})" for value in values) or "none"


def is_plain_tensor(kind: ValueType) -> TypeGuard[TensorType]:
    return isinstance(kind, TensorType) and is_plain(kind.element)


def _port(value: ValueInfo, plain: bool, required: bool) -> "Port":
    tensor = value.type
    if not (plain and is_plain_tensor(tensor)):
        return value.name, to_c(value.name), None, 0, None, required
    sizes = [size if isinstance(size, int) else -1 for size in tensor.shape or ()]
    packed = None if tensor.shape is None else struct.pack(f"{len(sizes)}q", *sizes)
    element = elements.to_runtime(tensor.element)
    return value.name, to_c(value.name), value.dtype, element, packed, required


class Signature:
    def __init__(self, session: Any, providers: Sequence[str]) -> None:
        self.providers = providers
        self.inputs = describe.values(session, "Input")
        self.outputs = describe.values(session, "Output")
        self.initializers = describe.values(session, "OverridableInitializer")
        self.feedable = {value.name: value for value in self.inputs + self.initializers}
        self.required = {v.name for v in self.inputs if not isinstance(v.type, OptionalType)}
        self._output_index = {value.name: index for index, value in enumerate(self.outputs)}

    def ports(self) -> tuple["Port", ...]:
        # An output that is also an input shares its memory, so it goes to decode(), which copies.
        return (
            *(_port(value, True, name in self.required) for name, value in self.feedable.items()),
            *(_port(value, value.name not in self.feedable, False) for value in self.outputs),
        )

    def select(self, outputs: Iterable[str]) -> tuple[int, ...]:
        """Each output's index, once: a repeated output would share its buffer."""
        if isinstance(outputs, str):
            raise TypeError(f"outputs is a list of names, such as [{outputs!r}]")
        try:
            indices = tuple(sorted({self._output_index[name] for name in outputs}))
        except KeyError as error:
            raise InvalidArgument(
                f"unknown output {error}; the model's outputs are {_listing(self.outputs)}"
            ) from None
        if not indices:
            raise InvalidArgument("no output was asked for")
        return indices

    def check_names(self, feeds: Mapping[str, Any]) -> None:
        for name in feeds:
            if name not in self.feedable:
                raise InvalidArgument(
                    f"unknown input {name!r}; the model's inputs are {_listing(self.inputs)}"
                )
        if missing := [v for v in self.inputs if v.name in self.required and v.name not in feeds]:
            raise InvalidArgument(f"missing input {_listing(missing)}; got {list(feeds)}")

    # The rest is called from C.

    def as_dict(self, feeds: object) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"feeds is a dict of values by input name, not {type(feeds).__name__}")
        return dict(feeds)

    def convert(self, name: str, value: Any) -> Any:
        """An array that fits, None to leave the input out, or (address, its owner)."""
        declared = expected = self.feedable[name].type
        if isinstance(expected, OptionalType):
            if value is None:
                return None
            expected = expected.item
        with blaming(f"input {name!r}"):
            if isinstance(value, Value):
                handle = value._handle_for(expected, self.providers)
            elif is_plain_tensor(declared):
                return to_array(value, declared)
            else:
                handle = convert.encode(value, expected)
        return address(handle), handle

    def decode(self, name: str, value: int) -> Any:
        handle = ffi.cast("OrtValue*", value)
        with blaming(f"output {name!r}"):
            on_device = read_device_tensor(handle) if name in self.feedable else None
            return convert.decode(handle) if on_device is None else on_device

    def refuse_names(self, feeds: Mapping[str, Any]) -> NoReturn:
        self.check_names(feeds)
        raise InvalidArgument("the feeds changed during the call")

    def refuse_closed(self, _: None) -> NoReturn:
        raise InvalidArgument("the session is closed")
