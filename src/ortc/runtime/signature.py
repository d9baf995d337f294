"""A session's inputs and outputs. csrc/run/ports.c calls on this for all but plain arrays."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from ..errors import EPFail, InvalidArgument, OrtError, RuntimeException, blaming, plain_message
from ..raw import OrtSession, OrtValue, api, ffi
from ..types import OptionalType, TensorType, ValueInfo, ValueType
from . import describe
from .pointers import address
from .providers import diagnose, nvidia
from .providers.choose import Chosen
from .values import convert, elements
from .values.arrays import is_plain_tensor, to_array
from .values.device import HOST, Device
from .values.tensor import Tensor
from .values.value import Value

if TYPE_CHECKING:
    from .._run import Port, Runner

Selection = tuple[int, ...] | None  # indices of outputs; None is all
Keep = bool | Collection[str]


class _Place(NamedTuple):
    device: Device
    memory: int  # the address of its OrtMemoryInfo, or 0 for the host


_ON_HOST = _Place(HOST, 0)


def _listing(values: Iterable[ValueInfo]) -> str:
    return ", ".join(f"{value.name!r} ({value.type})" for value in values) or "none"


def _some(names: Sequence[str]) -> str:
    """A language model has dozens of inputs that share a dimension."""
    shown = " and ".join(map(repr, names[:3]))
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown


def _port(value: ValueInfo, plain: bool, required: bool) -> "Port":
    tensor, c_name = value.type, value.name.encode(errors="surrogateescape")
    if not (plain and is_plain_tensor(tensor)):
        return value.name, c_name, None, 0, None, required
    sizes = [size if isinstance(size, int) else -1 for size in tensor.shape or ()]
    packed = None if tensor.shape is None else struct.pack(f"{len(sizes)}q", *sizes)
    return value.name, c_name, value.dtype, elements.to_runtime(tensor.element), packed, required


def _device_places(
    query: Callable[..., None], session: OrtSession, values: Sequence[ValueInfo]
) -> dict[str, _Place]:
    memories = ffi.new("OrtMemoryInfo*[]", len(values))
    query(session, memories, len(memories))
    return {
        value.name: _Place(device, address(memory))
        for value, memory in zip(values, memories, strict=True)
        if memory and (device := Device.of(memory)) != HOST
    }


class Signature:
    """What a session takes and gives, and the checks and conversions that follow from it."""

    def __init__(
        self,
        session: OrtSession,
        chosen: Sequence[Chosen],
        descriptions: Mapping[str, str],
        frozen: Iterable[ValueInfo],
        as_official: bool,
    ) -> None:
        """`frozen` are initializers that the model lists, and that this C session does not.

        With `as_official`, a scalar input takes any shape, and errors keep the runtime's classes.
        """
        self.inputs = describe.values(session, "Input", descriptions)
        self.outputs = describe.values(session, "Output", descriptions)
        initializers = describe.values(session, "OverridableInitializer", {})
        self.initializers = (*initializers, *(ValueInfo(v.name, v.type) for v in frozen))
        self.feedable = {value.name: value for value in self.inputs + initializers}
        for value in self.inputs if as_official else ():
            if isinstance(value.type, TensorType) and value.shape == ():
                self.feedable[value.name] = replace(
                    value, type=TensorType(value.type.element, None)
                )
        self.required = {v.name for v in self.inputs if not isinstance(v.type, OptionalType)}
        self.input_index = {name: index for index, name in enumerate(self.feedable)}
        self.output_index: dict[str, int] = {}
        for index, value in enumerate(self.outputs):  # a model may list one twice
            self.output_index.setdefault(value.name, index)
        self._keepable = {v.name: v.type.element for v in self.outputs if is_plain_tensor(v.type)}

        self._input_places: dict[str, _Place] = {}
        self._output_places: dict[str, _Place] = {}
        if not all(choice.provider.on_cpu for choice in chosen):
            read = _device_places(api.SessionGetMemoryInfoForInputs, session, self.inputs)
            written = _device_places(api.SessionGetMemoryInfoForOutputs, session, self.outputs)
            self._input_places = read
            self._output_places = {name: written[name] for name in written.keys() - self.feedable}
        self._memory_to_keep_in = {
            self.output_index[name]: self._place(name).memory for name in self._keepable
        }
        self._devices = {choice.provider.memory or choice.provider.name for choice in chosen}
        self._devices |= {place.device.provider.name for place in self._output_places.values()}
        self._gpu = next((choice.provider for choice in chosen if choice.provider.gpu), None)
        self._as_official = as_official
        cuda = next((choice.settings for choice in chosen if choice.provider.on_cuda), {})
        self._cuda_id, self._stream = int(str(cuda.get("device_id", 0))), nvidia.user_stream(cuda)

    @property
    def survives_fork(self) -> bool:
        return "cuda" not in self._devices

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

    def keeping(self, selection: Selection, keep: Keep) -> tuple[Selection, tuple[int | None, ...]]:
        """The selection with the kept outputs added, and where Runner.run is to leave each."""
        # Each once, even of all: a run that keeps outputs on a device gives one for each name.
        selection = selection or tuple(self.output_index.values())
        if isinstance(keep, bool):
            return selection, tuple(map(self._memory_to_keep_in.get, selection))
        kept = {index: self._memory_to_keep_in.get(index) for index in self.select(keep)}
        for index, memory in kept.items():
            if memory is None:
                name, kind = self.outputs[index].name, self.outputs[index].type
                raise InvalidArgument(f"output {name!r} is {kind}, which a Value cannot hold")
        selection = tuple(sorted({*selection, *kept}))
        return selection, tuple(map(kept.get, selection))

    def _place(self, output: str) -> _Place:
        return self._output_places.get(output, _ON_HOST)

    def device_of(self, name: str) -> Device:
        """Where the nodes read this input, or write this output."""
        return (self._input_places.get(name) or self._place(name)).device

    def check_names(self, feeds: Mapping[str, Any]) -> None:
        for name in feeds:
            if name not in self.feedable:
                raise InvalidArgument(
                    f"unknown input {name!r}; the model's inputs are {_listing(self.inputs)}"
                )
        if missing := [v for v in self.inputs if v.name in self.required and v.name not in feeds]:
            raise InvalidArgument(f"missing input {_listing(missing)}; got {list(feeds)}")

    def check_device(self, tensor: Tensor) -> None:
        """The runtime would read garbage from a device that the session lacks, and report OK."""
        name = tensor.device.provider.name
        if name not in self._devices:
            raise InvalidArgument(
                f"it is on {name}, which the session does not have: copy it to the CPU first"
            )
        if tensor.is_shared and tensor.device.id != self._cuda_id:
            raise InvalidArgument(
                f"it is on {tensor.device}, and the session on device {self._cuda_id}: move it"
            )

    def accept(self, value: object, expected: ValueType) -> Tensor | None:
        """The tensor in a Value or a CUDA tensor, which must fit. None for anything else."""
        tensor: Tensor | None
        if isinstance(value, Value):
            tensor = value.tensor
        elif not (tensor := Tensor.on_cuda(value, self._stream or nvidia.DEFAULT_STREAM)):
            return None
        tensor.check_fits(expected)
        self.check_device(tensor)
        return tensor

    def _disagreements(self, inputs: Mapping[str, OrtValue]) -> Iterator[str]:
        """All of them, since some may do no harm, as when a size of 1 is broadcast."""
        sizes: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, handle in inputs.items():
            declared = self.feedable[name].type
            declared = declared.item if isinstance(declared, OptionalType) else declared
            if isinstance(declared, TensorType) and convert.is_tensor(handle):
                shape = convert.layout(handle)[1]
                for dimension, size in zip(declared.shape or (), shape, strict=False):
                    if isinstance(dimension, str):
                        sizes[dimension][size].append(name)
        for dimension, inputs_by_size in sizes.items():
            if len(inputs_by_size) > 1:
                uses = (f"{size} in {_some(names)}" for size, names in inputs_by_size.items())
                yield f"the dimension {dimension!r} is {', but '.join(uses)}"

    # The rest is called from C.

    def as_dict(self, feeds: object) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"feeds is a dict of values by input name, not {type(feeds).__name__}")
        return dict(feeds)

    def convert(self, name: str, value: Any) -> object:
        """An array that fits, None to leave the input out, or (address, its owner)."""
        declared = expected = self.feedable[name].type
        if isinstance(expected, OptionalType):
            if value is None:
                return None
            expected = expected.item
        with blaming(f"input {name!r}"):
            if tensor := self.accept(value, expected):
                # A lender has just made the user's stream wait, and on that the nodes run.
                is_in_order = self._stream and self.device_of(name) == tensor.device
                if isinstance(value, Value) or not is_in_order:
                    tensor.wait()
                return tensor.address, tensor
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
            return Value.holding(passed.copy(passed.device))
        device = self._place(name).device
        if not device.is_host:
            # Device memory must be freed before its session is, and a tuple drops its last first.
            owner = by.hold(), owner
        return Value.holding(Tensor(owner, at, self._keepable[name], shape, device))

    def explain(self, error: BaseException, inputs: Iterable[tuple[bytes, int]]) -> None:
        """After a failed run, with its inputs' names and addresses. Raises any clearer error."""
        if not isinstance(error, OrtError) or "terminate flag" in str(error):
            return
        if not str(error).startswith("Run: "):  # it is an operator's, or is explained already
            return
        if self._gpu:
            diagnose.explain(self._gpu, error)
        handles = {
            n.decode(errors="surrogateescape"): ffi.cast("OrtValue*", at) for n, at in inputs
        }
        if cause := "; ".join(self._disagreements(handles)):
            kind = type(error) if self._as_official else InvalidArgument
            raise kind(f"{cause} ({plain_message(error)})") from None

    def refuse_names(self, feeds: Mapping[str, Any]) -> NoReturn:
        self.check_names(feeds)
        raise InvalidArgument("the feeds changed during the call")

    def refuse_closed(self, _: None) -> NoReturn:
        raise InvalidArgument("the session is closed")

    def refuse_forked(self, _: None) -> NoReturn:
        if not self.survives_fork:
            raise EPFail(nvidia.FORKED)
        raise RuntimeException(
            "this process was forked while another thread ran the session, so the session's locks "
            "may be stuck: make a new Session here, or start processes with `spawn`"
        )
