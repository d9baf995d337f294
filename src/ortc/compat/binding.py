"""IOBinding: the C API's own binding, which mixes fixed buffers with outputs that it allocates."""

from collections.abc import Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InvalidArgument, OrtError, blaming
from ..raw import OrtIoBinding, api, ffi, out, own
from ..runtime.core import Core
from ..runtime.pointers import address, default_allocator
from ..runtime.process.turns import DroppedInTurn
from ..runtime.values import convert
from ..runtime.values.arrays import is_plain_tensor
from ..runtime.values.tensor import Tensor, wait_for
from ..types import OptionalType
from .lacking import Partial
from .memory import device_name, memory_of
from .run_options import RunOptions
from .value import OrtValue, copied, value_at

# For sessions that replay captured graphs: the addresses that each graph was captured with.
_captured: WeakKeyDictionary[Core, dict[str, object]] = WeakKeyDictionary()


class _Session(Protocol):
    core: Core


class IOBinding(Partial):
    """Values and devices for a session's inputs and outputs. `session.io_binding()` makes one."""

    def __init__(self, session: _Session) -> None:
        self._core = core = session.core
        core.expect(None)  # any input may be bound later
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None where the runtime allocates
        self._checked_devices = {"cpu"}
        self._allocates_on_device = False
        self._handed_out: WeakSet[Tensor] = WeakSet()  # of outputs that the next run overwrites
        with core.held() as handle:
            binding = own(out(api.CreateIoBinding, handle), core.hold())
        self._handle: OrtIoBinding = ffi.cast("OrtIoBinding*", binding)
        self._owner, self._call = DroppedInTurn(binding), core.adopt(binding)

    def _check_value(self, name: str, value: OrtValue) -> None:
        if not isinstance(value, OrtValue):
            raise TypeError(f"expected an OrtValue for {name!r}, got {type(value).__name__}")
        # The runtime would read garbage from a device that the session lacks, and report OK.
        if value.is_shared or value.device_name() not in self._checked_devices:
            with blaming(repr(name)):
                self._core.signature.check_device(value.tensor)
            self._checked_devices.add(value.device_name())

    def _check_input(self, name: str) -> None:
        if name not in self._core.signature.feedable:
            self._core.signature.check_names({name: None})

    def _check_output(self, name: str) -> None:
        if name not in self._core.signature.output_index:
            self._core.signature.select([name])

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feed a value. If the input is needed on another device, it is copied there now."""
        self._check_input(name)
        self._check_value(name, ortvalue)
        if ortvalue.is_shared:
            ortvalue.tensor.wait()
        with self._core.turn():
            api.BindInput(self._handle, name, ortvalue.handle)
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Feed an array, or anything else that `run` takes."""
        self._check_input(name)
        kind = self._core.signature.feedable[name].type
        if isinstance(arr_on_cpu, np.ndarray) and is_plain_tensor(kind):
            value = OrtValue.ortvalue_from_numpy(arr_on_cpu)  # the run checks its type and shape
        elif tensor := Tensor.on_cuda(arr_on_cpu):
            value = OrtValue.holding(tensor)
        else:
            kind = kind.item if isinstance(kind, OptionalType) else kind
            with blaming(f"input {name!r}"):
                value = OrtValue(convert.encode(arr_on_cpu, kind), declared=kind)
        self.bind_ortvalue_input(name, value)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Feed the tensor at an address, which must stay valid until the last run."""
        value = value_at(buffer_ptr, device_type, device_id, element_type, shape)
        self.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Have an output written into a tensor."""
        self._check_output(name)
        self._check_value(name, ortvalue)
        if name in self._core.signature.feedable:
            raise InvalidArgument(f"{name!r} is also an input, and the runtime would not write it")
        if not ortvalue.is_writable:
            raise InvalidArgument(f"the output {name!r} needs a writable OrtValue")
        with self._core.turn():
            api.BindOutput(self._handle, name, ortvalue.handle)
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Have an output written at an address, or with no address, allocated on the device.

        The runtime allocates once, and later runs write there again, until it is bound anew.
        """
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise InvalidArgument("buffer_ptr needs element_type and shape")
            value = value_at(buffer_ptr, device_type, device_id, element_type, shape)
            self.bind_ortvalue_output(name, value)
            return
        self._check_output(name)
        with self._core.turn():
            api.BindOutputToDevice(self._handle, name, memory_of(device_type, device_id))
        self._outputs[name] = None
        self._allocates_on_device |= device_name(device_type) != "cpu"

    def clear_binding_inputs(self) -> None:
        """Forget the inputs."""
        with self._core.turn():
            api.ClearBoundInputs(self._handle)
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forget the outputs."""
        with self._core.turn():
            api.ClearBoundOutputs(self._handle)
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Wait until the devices have finished writing the inputs."""
        with self._core.turn():
            api.SynchronizeBoundInputs(self._handle)

    def synchronize_outputs(self) -> None:
        """Wait until the devices have finished writing the outputs."""
        with self._core.turn():
            api.SynchronizeBoundOutputs(self._handle)

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were first bound, without a copy."""
        handles, signature, hold = ffi.new("OrtValue***"), self._core.signature, self._core.hold()
        out(api.GetBoundOutputValues, self._handle, default_allocator(), handles)
        uses_devices = self._allocates_on_device or self._checked_devices != {"cpu"}
        values = []
        for index, (name, bound) in enumerate(self._outputs.items()):
            kind = signature.outputs[signature.output_index[name]].type
            # These outputs can share an input's memory. Others must not hold the inputs, or
            # feeding them back would keep every step of a loop alive.
            shares = name in signature.feedable or not is_plain_tensor(kind)
            inputs = [*self._inputs.values()] if shares else None
            value = OrtValue(own(handles[0][index], hold, inputs), declared=kind)
            values.append(bound or (self._located(value) if uses_devices else value))
        api.AllocatorFree(default_allocator(), handles[0])
        return values

    def _located(self, value: OrtValue) -> OrtValue:
        """`value` with the device that the runtime names for it, rather than the CPU."""
        if not (tensor := Tensor.borrowing(value.handle)):
            return value
        self._handed_out.add(tensor)
        return OrtValue.holding(tensor)

    def copy_outputs_to_cpu(self) -> list[Any]:
        """The outputs as `run` would return them."""
        return [copied(value) for value in self.get_outputs()]

    def run(self, core: Core, options: RunOptions | None) -> None:
        """For `InferenceSession.run_with_iobinding`."""
        if core is not self._core:
            raise InvalidArgument("this IOBinding is for another session, or for other providers")
        if not core.signature.required <= self._inputs.keys():
            core.signature.check_names(self._inputs)
        if core.replays:
            self._check_replay(options.entries.get("gpu_graph_id", "0") if options else "0")
        if self._allocates_on_device or "cuda" in self._checked_devices:
            bound = [*self._inputs.values(), *filter(None, self._outputs.values())]
            wait_for([*self._handed_out, *(value.tensor for value in bound if value.is_shared)])
        try:
            if options:
                core.run(self._call, None, options.for_core())
            else:
                (core.shortcut or core.run)(self._call, None)
        except OrtError as error:
            inputs = [(name.encode(), address(v.handle)) for name, v in self._inputs.items()]
            core.signature.explain(error, inputs)
            raise

    def _check_replay(self, graph: str) -> None:
        """A replay uses the buffers of the first run, whatever is bound now, and reports OK."""
        if graph == "-1":  # the runtime's sign for a run that is neither captured nor replayed
            return
        values = [(name, v) for name, v in [*self._inputs.items(), *self._outputs.items()] if v]
        if any(value.device_name() == "cpu" for _, value in values):
            raise InvalidArgument("a captured graph works only on OrtValues in device memory")
        addresses = {name: value.data_ptr() for name, value in values}
        if addresses != _captured.setdefault(self._core, {}).setdefault(graph, addresses):
            raise InvalidArgument(
                "a captured graph stays with the OrtValues that were bound first: "
                "change their contents with update_inplace"
            )
