"""csrc/run from Python's side. Addresses are ints, and nothing here checks them."""

from collections.abc import Callable, Mapping
from typing import Any, NewType

import numpy as np

# Name, C name, dtype, the runtime's element number, packed int64 dimensions, required.
Port = tuple[str, bytes, np.dtype[Any] | None, int, bytes | None, bool]
# The index of an input or output, the address of its OrtValue, and what keeps that alive.
BoundPort = tuple[int, int, *tuple[object, ...]]
Sizes = tuple[int, ...]
BoundCall = NewType("BoundCall", object)

class Runner:
    """Takes the session over, and keeps `borrowed` alive until it has released it."""

    def __new__(
        cls,
        session: int,
        signature: object,
        ports: tuple[Port, ...],
        input_count: int,
        borrowed: object,
        denormals_as_zero: bool,
        survives_fork: bool,
        /,
    ) -> Runner: ...
    def run(
        self,
        feeds: Mapping[str, Any] | BoundCall,
        selection: tuple[int, ...] | None,
        timeout: float = ...,
        options: int = ...,
        kept: tuple[int | None, ...] | None = ...,
        /,
    ) -> dict[str, Any]:
        """It takes the last three together or not at all. `options` is 0 for none.

        `kept` has None for an output that is converted, 0 for one that is left on the host, and
        else the address of the OrtMemoryInfo to leave it in. A bound call gives None.
        """
    def bind(
        self, inputs: tuple[BoundPort, ...], outputs: tuple[BoundPort, ...], binding: int, /
    ) -> BoundCall:
        """`binding` is 0, or an OrtIoBinding that stands for the inputs and outputs."""
    def hold(self) -> object:
        """While the result lives, the session is not released."""
    def address(self) -> int:
        """Raises if the session is closed."""
    def close(self) -> None: ...

def connect(api: int, raise_status: Callable[[int, str], None], /) -> None: ...
def stop_all() -> tuple[int, int]:
    """Stop each run, and let only the main thread start more.

    Returns how many calls are inside the runtime, and how many of them are in a Python operator.
    """

def set_log_handler(handler: Callable[..., None], /) -> int:
    """Returns the OrtLoggingFunction."""

def deliver_logs() -> None: ...
def float_mode() -> int: ...
def set_float_mode(mode: int, /) -> None: ...
def connect_values(read_other: Callable[[int], object], /) -> None: ...
def own_value(value: int, /) -> object:
    """The result releases the OrtValue when it is dropped."""

def read_value(value: int, /) -> Any: ...
def fill_strings(tensor: int, strings: np.ndarray, /) -> None: ...
def make_sequence(arrays: tuple[object, ...], dtype: np.dtype[Any], element: int, /) -> int | None:
    """None unless all are contiguous arrays of that type."""

def new_operator(
    name: str, inputs: bytes, outputs: bytes, make_kernel: Callable[[int], Callable[[int], None]], /
) -> tuple[int, object]:
    """An OrtCustomOp, and its owner."""

def operator_exception(message: bytes, /) -> BaseException | None:
    """The exception that an error message stands for, if an operator raised one."""

def open_dlpack(
    capsule: object, /
) -> tuple[object, int, tuple[int, int], tuple[int, int, int], Sizes, Sizes | None, bool]:
    """Uses the capsule up. Gives the memory's owner, and then what `new_dlpack` takes.

    The type comes with its lanes, and the shape is followed by the strides, if there are any.
    """

def new_dlpack(
    owner: object,
    data: int,
    device: tuple[int, int],
    element: tuple[int, int],
    shape: Sizes,
    read_only: bool,
    copied: bool,
    versioned: bool,
    /,
) -> object:
    """A capsule for a contiguous tensor. `element` is a code and bits."""
