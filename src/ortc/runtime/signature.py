"""A session's inputs and outputs. csrc/run/ports.c calls on this for all but plain arrays."""

import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import InvalidArgument, RuntimeException, blaming
from ..raw import OrtSession, api, ffi
from ..types import OptionalType, TensorType, ValueInfo, ValueType
from . import describe
from .pointers import address
from .values import convert, elements
from .values.arrays import is_plain_tensor, to_array
from .values.device import HOST, Device
from .values.tensor import Tensor
from .values.value import Value, tensor_of, value_of

if TYPE_CHECKING:
    from .._run import Port, Runner

Selection = tuple[int, ...] | None  # indices of outputs; None is all
Keep = bool | Collection[str]


def _listing(values: Iterable[ValueInfo]) -> str:
    return ", ".join(f"{value.name!r} ({value.type})" for value in values) or "none"


def _port(value: ValueInfo, plain: bool, required: bool) -> "Port":
    tensor, c_name = value.type, value.name.encode(errors="surrogateescape")
    if not (plain and is_plain_tensor(tensor)):
        return value.name, c_name, None, 0, None, required
    sizes = [size if isinstance(size, int) else -1 for size in tensor.shape or ()]
    packed = None if tensor.shape is None else struct.pack(f"{len(sizes)}q", *sizes)
    return value.name, c_name, value.dtype, elements.to_runtime(tensor.element), packed, required


def _places(
    query: Callable[..., None], session: OrtSession, values: Sequence[ValueInfo]
) -> dict[str, tuple[Device, int]]:
    memories = ffi.new("OrtMemoryInfo*[]", len(values))
    query(session, memories, len(memories))
    return {
        value.name: (device, address(memory))
        for value, memory in zip(values, memories, strict=True)
        if memory and (device := Device.of(memory)) != HOST
    }


class Signature:
    """What a session takes and gives, and the checks and conversions that follow from it."""

    def __init__(
        self,
        session: OrtSession,
        providers: Sequence[str],
        descriptions: Mapping[str, str],
        frozen: Iterable[ValueInfo],
        loose_scalars: bool,
    ) -> None:
        """`frozen` are initializers that the model lists, and that this C session does not.

        With `loose_scalars`, a scalar input takes any shape, as in the official package.
        """
        self.inputs = describe.values(session, "Input", descriptions)
        self.outputs = describe.values(session, "Output", descriptions)
        initializers = describe.values(session, "OverridableInitializer", {})
        self.initializers = (*initializers, *(ValueInfo(v.name, v.type) for v in frozen))
        self.feedable = {value.name: value for value in self.inputs + initializers}
        for value in self.inputs if loose_scalars else ():
            if isinstance(value.type, TensorType) and value.shape == ():
                self.feedable[value.name] = replace(
                    value, type=TensorType(value.type.element, None)
                )
        self.required = {v.name for v in self.inputs if not isinstance(v.type, OptionalType)}
        self.input_index = {name: index for index, name in enumerate(self.feedable)}
        self.output_index = {value.name: index for index, value in enumerate(self.outputs)}
        self._keepable = {v.name: v.type.element for v in self.outputs if is_plain_tensor(v.type)}

        # For what is read or computed outside host memory: the device, and its OrtMemoryInfo.
        self._places: dict[str, tuple[Device, int]] = {}
        self._input_places: dict[str, tuple[Device, int]] = {}
        if set(providers) - {"cpu", "fastconv"}:
            self._input_places = _places(api.SessionGetMemoryInfoForInputs, session, self.inputs)
            places = _places(api.SessionGetMemoryInfoForOutputs, session, self.outputs)
            self._places = {name: places[name] for name in places.keys() - self.feedable}
        self._devices = {*providers, *(device.provider.name for device, _ in self._places.values())}
        if "tensorrt" in providers:
            self._devices.add("cuda")

    def ports(self) -> tuple["Port", ...]:
        # An output that is also an input shares its memory, so it goes to decode(), which copies.
        return (
            *(_port(value, True, name in self.required) for name, value in self.feedable.items()),
            *(_port(value, value.name not in self.feedable, False) for value in self.outputs),
        )

    def select(self, outputs: Iterable[str]) -> tuple[int, ...]:
        """Each output's index, once: a repeated output would share its buffer."""
        if isinstance(outputs, str):
            raise TypeError(f"expected a list of output names, such as [{outputs!r}]")
        try:
            indices = tuple(sorted({self.output_index[name] for name in outputs}))
        except KeyError as error:
            raise InvalidArgument(
                f"unknown output {error}; the model's outputs are {_listing(self.outputs)}"
            ) from None
        if not indices:
            raise InvalidArgument("no output was asked for")
        return indices

    def places(self, selection: Selection, keep: Keep) -> tuple[Selection, tuple[int | None, ...]]:
        """The selection with the kept outputs added, and where Runner.run is to leave each."""
        kept: Collection[str] = self._keepable
        if not isinstance(keep, bool):
            indices = self.select(keep)
            kept = {self.outputs[index].name for index in indices}
            for name in kept - self._keepable.keys():
                kind = self.outputs[self.output_index[name]].type
                raise InvalidArgument(f"output {name!r} is {kind}, which a Value cannot hold")
            selection = selection and tuple(sorted({*selection, *indices}))
        chosen = self.outputs if selection is None else [self.outputs[i] for i in selection]
        return selection, tuple(self._place(v.name)[1] if v.name in kept else None for v in chosen)

    def _place(self, output: str) -> tuple[Device, int]:
        return self._places.get(output, (HOST, 0))

    def device_of(self, name: str) -> Device:
        """Where the nodes read this input, or write this output."""
        return (self._input_places.get(name) or self._place(name))[0]

    def check_names(self, feeds: Mapping[str, Any]) -> None:
        for name in feeds:
            if name not in self.feedable:
                raise InvalidArgument(
                    f"unknown input {name!r}; the model's inputs are {_listing(self.inputs)}"
                )
        if missing := [v for v in self.inputs if v.name in self.required and v.name not in feeds]:
            raise InvalidArgument(f"missing input {_listing(missing)}; got {list(feeds)}")

    def accept(self, value: Value, expected: ValueType) -> Tensor:
        """The Value's tensor, if this session can use it as `expected`."""
        tensor = tensor_of(value)
        tensor.check_fits(expected)
        if value.device not in self._devices:  # the runtime would read garbage and report OK
            raise InvalidArgument(
                f"this Value is on {value.device}, which the session does not have: feed .numpy()"
            )
        return tensor

    # The rest is called from C.

    def as_dict(self, feeds: object) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"feeds is a dict of values by input name, not {type(feeds).__name__}")
        return dict(feeds)

    def convert(self, name: str, value: Any) -> object:
        """An array that fits, None to leave the input out, or (address, its owner, ...)."""
        declared = expected = self.feedable[name].type
        if isinstance(expected, OptionalType):
            if value is None:
                return None
            expected = expected.item
        with blaming(f"input {name!r}"):
            if isinstance(value, Value):
                return self.accept(value, expected)
            if is_plain_tensor(declared):
                return to_array(value, declared)
            handle = convert.encode(value, expected)
        return address(handle), handle

    def decode(self, name: str, at: int) -> Any:
        handle = ffi.cast("OrtValue*", at)
        with blaming(f"output {name!r}"):
            # Only a fed Value that passes through can come back on a device.
            tensor = Tensor.borrowing(handle) if name in self.feedable else None
            return tensor.to_host().copy() if tensor else convert.decode(handle)

    def keep(
        self, name: str, at: int, shape: tuple[int, ...], owner: object, by: "Runner"
    ) -> Value:
        if name in self.feedable:
            passed = Tensor.borrowing(ffi.cast("OrtValue*", at))
            assert passed
            return Value(passed.to_host(), passed.device.provider.name, passed.device.id)
        device, _ = self._place(name)
        if not device.is_host:
            # Device memory must be freed before its session is, and a tuple drops its last first.
            owner = by.hold(), owner
        return value_of(Tensor.owned_by(owner, at, self._keepable[name], shape, device))

    def refuse_names(self, feeds: Mapping[str, Any]) -> NoReturn:
        self.check_names(feeds)
        raise InvalidArgument("the feeds changed during the call")

    def refuse_closed(self, _: None) -> NoReturn:
        raise InvalidArgument("the session is closed")

    def refuse_forked(self, _: None) -> NoReturn:
        raise RuntimeException(
            "this process was forked while another thread ran the session, so the session's locks "
            "may be stuck: make a new Session here, or start processes with `spawn`"
        )
