"""Keeping exit and fork from cutting into a call that is inside the runtime."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ... import _run

_PATIENCE = 3  # seconds

_busy: dict[object, int] = {}  # the thread of each call that delays exit and fork
_forking: set[int] = set()  # threads
_exit_thread: int | None = None


@contextmanager
def delaying_exit() -> Iterator[None]:
    """Around a slow call other than a run, such as loading. A fork waits for it too."""
    call, thread = object(), threading.get_ident()
    try:
        while True:
            is_nested = thread in _busy.values()
            _busy[call] = thread
            if is_nested or _forking <= {thread}:
                break
            del _busy[call]
            time.sleep(0.001)
        if _exit_thread not in (None, thread):
            raise SystemExit  # ends a daemon thread quietly
        yield
    finally:
        _busy.pop(call, None)


def _others_are_busy() -> bool:
    return bool(set(_busy.values()) - {threading.get_ident()})


def _runs_delay_exit(deadline: float) -> bool:
    """An operator in Python may wait for ever, and so may runs that queue for its thread."""
    calls, in_python = _run.stop_all()
    return calls > in_python and (not in_python or time.monotonic() < deadline)


class _StopAtExit:
    """Stops all work after the last `atexit` hook, since any hook may still wait for a run.

    Python drops its hooks once it has called them all, which is just before it stops its threads.
    """

    is_exiting = False  # hooks are also dropped uncalled, in a child of `multiprocessing`

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        global _exit_thread
        if self.is_exiting:
            _exit_thread = threading.get_ident()
            deadline = time.monotonic() + _PATIENCE
            while _runs_delay_exit(deadline) or _others_are_busy():
                time.sleep(0.001)


def _before_fork() -> None:
    """Loading holds locks of the whole process, which a child would inherit held."""
    _forking.add(threading.get_ident())
    while _others_are_busy():
        time.sleep(0.001)


def _in_child() -> None:
    _forking.clear()
    _busy.clear()


atexit.register(_StopAtExit())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _forking.discard(threading.get_ident()),
        after_in_child=_in_child,
    )
