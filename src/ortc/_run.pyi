"""csrc/module.h from Python's side. Addresses are ints, and nothing here checks them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# Name, C name, dtype, the runtime's element number, packed int64 dimensions, required.
Port = tuple[str, bytes, np.dtype[Any] | None, int, bytes | None, bool]

class Runner:
    def __new__(
        cls, session: int, signature: object, ports: tuple[Port, ...], input_count: int, /
    ) -> Runner: ...
    def run(
        self,
        feeds: Mapping[str, Any],
        selection: tuple[int, ...] | None,
        deadline: float,
        options: int | None,
        /,
    ) -> dict[str, Any]: ...
    def run_call(self, call: int, deadline: float, options: int | None, /) -> None: ...
    def __enter__(self) -> int:
        """Keep the session from being released, and give its address."""
    def __exit__(self, *exception: object) -> None: ...
    def close(self) -> None: ...
    def abandon(self) -> None:
        """Never release the session."""

def connect(
    api: int,
    main_thread: int,
    raise_status: Callable[[int, str], None],
    wake_watchdog: Callable[[], None],
    get_interrupt_handler: Callable[[], object],
    /,
) -> None: ...
def after_fork() -> None: ...
def stop_overdue(now: float, /) -> float: ...
def stop_all() -> bool: ...
def set_log_handler(handler: Callable[..., None] | None, /) -> int: ...
