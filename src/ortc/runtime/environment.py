"""The process's one OrtEnv, and what the runtime needs at fork and exit."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from signal import SIGINT
from typing import Any
from weakref import WeakSet

from .. import _run
from .._library import library
from ..raw import api, check, ffi, lib, out
from . import background, logs

_loading: set[int] = set()  # threads
_exiting = False
_inheritable: WeakSet[Any] = WeakSet()


def address(pointer: Any) -> int:
    return int(ffi.cast("intptr_t", pointer))


def _raise_status(status: int, function: str) -> None:
    check(ffi.cast("OrtStatus*", status), function)


@cache
def environment() -> Any:
    """Never released: a run after that would crash."""
    main_thread = threading.main_thread().ident or 0
    get_handler = partial(import_module("_signal").getsignal, SIGINT)  # signal's own is slow
    callbacks = _raise_status, background.wake_watchdog, get_handler
    _run.connect(address(library().api), main_thread, *callbacks)
    env = out(api.CreateEnvWithCustomLogger, logs.FUNCTION, ffi.NULL, logs.severity_for(), b"ortc")
    if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
        api.DisableTelemetryEvents(env)  # for Windows builds older than the variable
    return env


@cache
def cpu_memory() -> Any:
    return out(api.CreateCpuMemoryInfo, lib.OrtDeviceAllocator, lib.OrtMemTypeDefault)


@contextmanager
def delaying_exit() -> Iterator[None]:
    """Around a slow call that would crash if the process exited under it."""
    _loading.add(threading.get_ident())
    try:
        if _exiting and threading.current_thread() is not threading.main_thread():
            raise SystemExit
        yield
    finally:
        _loading.discard(threading.get_ident())


def abandon_in_children(session: Any) -> None:
    """Releasing a session joins its threads, and a forked child does not have them."""
    _inheritable.add(session)


@atexit.register
def _stop_everything() -> None:
    global _exiting
    _exiting = True
    _run.set_log_handler(None)
    while _run.stop_all() or _loading:
        time.sleep(0.001)


def _after_fork() -> None:
    _run.after_fork()
    _loading.clear()
    for session in _inheritable:
        session._runner.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
