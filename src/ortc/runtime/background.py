"""ortc's own threads. They are daemons: exit stops a run, and must not wait for it first."""

import math
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import TypeVar

from .. import _run
from ..errors import InvalidArgument
from .cores import usable_cores

T = TypeVar("T")


@cache
def _watchdog() -> threading.Event:
    wake = threading.Event()

    def watch() -> None:
        while True:
            wake.clear()
            now = time.monotonic()
            wake.wait(min(_run.stop_overdue(now) - now, threading.TIMEOUT_MAX))

    threading.Thread(target=watch, name="ortc-watchdog", daemon=True).start()
    return wake


def wake_watchdog() -> None:
    """Called when a run's deadline is earlier than the watchdog's next look."""
    _watchdog().set()


def deadline_in(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise InvalidArgument(f"timeout must be a number of seconds, not {timeout!r}")
    return time.monotonic() + timeout


@cache
def _jobs() -> SimpleQueue[Callable[[], None]]:
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def work() -> None:
        while True:
            jobs.get()()

    for _ in range(min(32, usable_cores() + 4)):  # as many as asyncio's own executor has
        threading.Thread(target=work, name="ortc-async", daemon=True).start()
    return jobs


async def in_thread(function: Callable[[], T], on_cancel: Callable[[], None]) -> T:
    import asyncio
    from concurrent.futures import Future

    future: Future[T] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    _jobs().put(job)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        on_cancel()
        raise


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchdog.cache_clear)
    os.register_at_fork(after_in_child=_jobs.cache_clear)
