"""The one pool of threads, and the stages that run on it.

Its threads are daemons, unlike an executor's: exit stops a run rather than wait for it, and a
thread that is stuck on a pipe holds nothing up.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import cache, partial
from queue import SimpleQueue
from typing import Generic, TypeVar

from ._cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL_THREAD = "ortc-pool"
_BYTES_A_CORE = 128 * 2**20  # of a stage's items in flight
_PATIENCE = 2  # seconds to wait for an abandoned reader, before its file is closed under it


class _Pool:
    """Starts a thread whenever a task finds none idle, up to a few more than there are cores."""

    def __init__(self) -> None:
        self.cores = usable_cores()
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._unstarted = threading.Semaphore(self.cores + 4)

    def add(self, task: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            _start(self._work, _POOL_THREAD)
        self._tasks.put(task)

    def _work(self) -> None:
        while True:
            self._tasks.get()()
            self._idle.release()


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _start(function: Callable[[], None], name: str) -> None:
    try:
        threading.Thread(target=function, name=name, daemon=True).start()
    except RuntimeError as error:  # there is no room for its stack
        raise MemoryError from error


def _settle(future: Future[Result], function: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:  # a user's operator can raise anything
            future.set_exception(error)


def submit(function: Callable[..., Result], *arguments: object) -> Future[Result]:
    """Call a function on the pool."""
    future: Future[Result] = Future()
    _pool().add(partial(_settle, future, partial(function, *arguments)))
    return future


def abandon(future: Future[Result]) -> None:
    """Cancel a call whose result nobody needs, or give it a moment to end."""
    if not future.cancel():
        wait([future], _PATIENCE)


class Stage(Generic[Item, Result]):
    """Like `map`, with the next items under way on the pool. Use it in a `with` block.

    Results and errors come in the items' order. `weigh` gives the bytes that an item needs until
    its result has been used, and so bounds those in flight. A thread of its own draws the items,
    so that a result never waits for the item after it.
    """

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        weigh: Callable[[Item], int] = lambda item: 0,
    ) -> None:
        self._function, self._items, self._weigh = function, items, weigh
        self._in_flight: list[tuple[Future[Result], int]] = []
        self._drawing: Future[None] = Future()
        self._changed = threading.Condition()
        self._is_closed = False

    def __enter__(self) -> Iterator[Result]:
        if threading.current_thread().name == _POOL_THREAD:  # it must not wait for the pool
            return map(self._function, self._items)
        self._drawing.add_done_callback(lambda _: self._notify())
        _start(partial(_settle, self._drawing, self._draw), "ortc-stage")
        return self._results()

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for future, _weight in self._in_flight:
            future.cancel()
        abandon(self._drawing)

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _draw(self) -> None:
        for item in self._items:
            weight = self._weigh(item)
            with self._changed:
                while not (self._is_closed or self._has_room(weight)):
                    self._changed.wait()
                if self._is_closed:
                    return
                self._in_flight.append((submit(self._function, item), weight))
                self._changed.notify_all()
            del item  # or it would live until the next has been drawn

    def _has_room(self, weight: int) -> bool:
        """Two always fit, so that even the largest item is prepared while another is worked on."""
        count, cores = len(self._in_flight), _pool().cores
        total = weight + sum(held for _, held in self._in_flight)
        return count < 2 or (count <= cores and total <= cores * _BYTES_A_CORE)

    def _results(self) -> Iterator[Result]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._in_flight or self._drawing.done())
                if not self._in_flight:
                    return self._drawing.result()
            yield self._in_flight[0][0].result()
            with self._changed:
                del self._in_flight[0]
                self._changed.notify_all()
