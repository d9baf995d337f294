"""IOBinding: the C API's own binding, which mixes fixed buffers with outputs that it allocates."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from numpy.typing import DTypeLike

from ..errors import InvalidArgument, blaming
from ..raw import OrtIoBinding, OrtRunOptions, api, ffi, out, own
from ..runtime.core import Core
from ..runtime.pointers import default_allocator, from_c
from ..runtime.process.lifetime import delaying_exit
from ..runtime.process.turns import DroppedInTurn
from ..runtime.values import convert
from ..runtime.values.arrays import is_plain_tensor
from ..runtime.values.value import Value
from ..types import ElementType, OptionalType, TensorType
from .lacking import Partial
from .memory import memory_of
from .run_options import RunOptions
from .value import OrtValue, element_of, tensor_at

if TYPE_CHECKING:
    from .session import InferenceSession

# For sessions that replay captured graphs: the addresses that each graph was captured with.
_captured: WeakKeyDictionary[Core, dict[str, object]] = WeakKeyDictionary()


class IOBinding(Partial):
    """Values and devices for a session's inputs and outputs. `session.io_binding()` makes one."""

    def __init__(self, session: "InferenceSession") -> None:
        self._core = core = session.core
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None where the runtime allocates
        with core.held() as handle:
            binding = own(out(api.CreateIoBinding, handle), core.hold())
        self._handle: OrtIoBinding = ffi.cast("OrtIoBinding*", binding)
        self._owner = DroppedInTurn(binding)

    def _check_device(self, value: OrtValue) -> None:
        """The runtime would read garbage from a device that the session lacks, and report OK."""
        if value.device_name() != "cpu":
            tensor = Value.from_handle(value.handle)
            self._core.signature.accept(tensor, TensorType(ElementType(value.element_type()), None))

    def _check_input(self, name: str) -> None:
        if name not in self._core.signature.feedable:
            self._core.signature.check_names({name: None})

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feed a value. If the input is needed on another device, it is copied there now."""
        self._check_input(name)
        if not isinstance(ortvalue, OrtValue):
            raise TypeError(f"expected an OrtValue for {name!r}, got {type(ortvalue).__name__}")
        self._check_device(ortvalue)
        with self._core.turn():
            api.BindInput(self._handle, name, ortvalue.handle)
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Feed an array, or anything else that `run` takes."""
        self._check_input(name)
        kind = self._core.signature.feedable[name].type
        kind = kind.item if isinstance(kind, OptionalType) else kind
        with blaming(f"input {name!r}"):
            handle = convert.encode(arr_on_cpu, kind)
        self.bind_ortvalue_input(name, OrtValue(handle, kind))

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
        memory, element = memory_of(device_type, device_id), element_of(element_type)
        self.bind_ortvalue_input(name, OrtValue(tensor_at(buffer_ptr, memory, element, shape, ())))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Have an output written into a tensor."""
        self._core.signature.select([name])
        if name in self._core.signature.feedable:
            raise InvalidArgument(f"{name!r} is also an input, and the runtime would not write it")
        if not (isinstance(ortvalue, OrtValue) and ortvalue.is_writable):
            raise InvalidArgument(f"the output {name!r} needs a writable OrtValue")
        self._check_device(ortvalue)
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
        memory = memory_of(device_type, device_id)
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise InvalidArgument("buffer_ptr needs element_type and shape")
            handle = tensor_at(buffer_ptr, memory, element_of(element_type), shape, ())
            self.bind_ortvalue_output(name, OrtValue(handle))
            return
        self._core.signature.select([name])
        with self._core.turn():
            api.BindOutputToDevice(self._handle, name, memory)
        self._outputs[name] = None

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

    def run_on(self, core: Core, run_options: RunOptions | None) -> None:
        """The work of `InferenceSession.run_with_iobinding`."""
        if core is not self._core:
            raise InvalidArgument("this IOBinding is for another session, or for other providers")
        core.signature.check_names(self._inputs)
        wanted = run_options.for_core() if run_options else None
        options = wanted.build() if wanted else ffi.NULL
        watching = wanted.stop.watching(options) if wanted and wanted.stop else nullcontext()
        if core.replays:
            self._check_replay(options)
        with core.held() as session, watching, core.turn(), delaying_exit():
            api.RunWithBinding(session, options, self._handle)

    def _check_replay(self, options: OrtRunOptions) -> None:
        """A replay uses the buffers of the first run, whatever is bound now, and reports OK."""
        entry = options and api.GetRunConfigEntry(options, "gpu_graph_id")
        graph = from_c(entry) if entry else "0"
        if graph == "-1":  # the runtime's sign for a run that is neither captured nor replayed
            return
        values = [(name, v) for name, v in [*self._inputs.items(), *self._outputs.items()] if v]
        addresses = {name: value.data_ptr() for name, value in values}
        if any(value.device_name() == "cpu" for _, value in values):
            raise InvalidArgument("a captured graph works only on OrtValues in device memory")
        captured = _captured.setdefault(self._core, {}).setdefault(graph, addresses)
        if addresses != captured:
            raise InvalidArgument(
                "a captured graph stays with the OrtValues that were bound first: "
                "change their contents with update_inplace"
            )

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were first bound, without a copy."""
        handles, signature = ffi.new("OrtValue***"), self._core.signature
        out(api.GetBoundOutputValues, self._handle, default_allocator(), handles)
        values = []
        for index, (name, bound) in enumerate(self._outputs.items()):
            kind = signature.outputs[signature.output_index[name]].type
            # These outputs can share an input's memory. Others must not hold the inputs, or
            # feeding them back would keep every step of a loop alive.
            shares = name in signature.feedable or not is_plain_tensor(kind)
            parents = self._core.hold(), [*self._inputs.values()] if shares else ()
            handle = own(handles[0][index], *parents)
            values.append(bound or OrtValue(handle, kind))
        api.AllocatorFree(default_allocator(), handles[0])
        return values

    def copy_outputs_to_cpu(self) -> list[Any]:
        """The outputs as `run` would return them."""
        return [value.copied() for value in self.get_outputs()]
