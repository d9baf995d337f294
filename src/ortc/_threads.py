"""Work on other threads, which a failure or Ctrl-C on the caller's thread never has to wait for."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE = 2  # seconds to wait for an abandoned thread, which may be stuck on a pipe
_MOST_THREADS = 8


def in_background(function: Callable[..., Result], *arguments: object) -> Future[Result]:
    """Call a function on a new daemon thread, which unlike a pool's cannot hold up the exit."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError as error:  # there is no room for its stack
        raise MemoryError from error
    return future


def abandon(future: Future[Result]) -> None:
    """Give a call whose result nobody needs a moment to end, before its files are closed."""
    wait([future], _PATIENCE)


def map_in_order(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """Like `map`, with a few items under way on other cores."""
    if len(items) == 1:
        yield function(items[0])
        return
    under_way: deque[Future[Result]] = deque()
    for item in items:
        under_way.append(in_background(function, item))
        if len(under_way) > min(os.cpu_count() or 1, _MOST_THREADS):
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


class ReadAhead(Generic[Item]):
    """An iterator whose next item is made in the background, starting at once."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = iter(items)
        self._next: Future[Item | None] = in_background(next, self._items, None)

    def __iter__(self) -> Iterator[Item]:
        while (item := self._next.result()) is not None:
            self._next = in_background(next, self._items, None)
            yield item

    def close(self) -> None:
        """Stop reading."""
        abandon(self._next)


class WriteBehind(Generic[Item]):
    """Runs `write(items)` in the background, and hands it the items one at a time."""

    def __init__(self, write: Callable[[Iterator[Item]], None]) -> None:
        self._waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._room = threading.Semaphore()
        self._is_abandoned = False
        self._writing = in_background(write, self._items())
        self._writing.add_done_callback(lambda _: self._room.release())

    def _items(self) -> Iterator[Item]:
        while (item := self._waiting.get()) is not None:
            self._room.release()
            yield item
        if self._is_abandoned:
            raise CancelledError

    def put(self, item: Item) -> None:
        """Wait until the last item has been taken, and add one. Raises what the writing did."""
        self._room.acquire()
        if self._writing.done():
            self._writing.result()
        self._waiting.put(item)

    def end(self) -> None:
        """Say that no more items will come."""
        self._waiting.put(None)

    def wait(self) -> None:
        """Wait, after `end`, until all is written. Raises what the writing did."""
        self._writing.result()

    def close(self) -> None:
        """Stop the writing, if it has not ended, after the item that it has been given."""
        self._is_abandoned = True
        self.end()
        abandon(self._writing)
