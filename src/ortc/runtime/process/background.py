"""The threads behind `run_async`. They are daemons: exit stops a run rather than wait for it."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from typing import TypeVar

from .cores import usable_cores

T = TypeVar("T")


@cache
def _jobs() -> SimpleQueue[Callable[[], None]]:
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def work() -> None:
        while True:
            jobs.get()()

    for _ in range(min(32, usable_cores() + 4)):  # as many as asyncio's own executor has
        threading.Thread(target=work, name="ortc-async", daemon=True).start()
    return jobs


def submit(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:  # a user's operator can raise anything
                future.set_exception(error)

    _jobs().put(job)
    return future


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_jobs.cache_clear)
