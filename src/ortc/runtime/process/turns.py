"""Taking turns with the providers that fail when two calls into them overlap."""

import os
import threading
from collections import deque
from contextlib import AbstractContextManager, nullcontext

_lock = threading.RLock()
_waiting: deque[list[object]] = deque()


def turn(serial: bool) -> AbstractContextManager[object]:
    """The process's one lock for such providers, or no lock."""
    return _lock if serial else nullcontext()


def drop_waiting() -> None:
    """Free what waits for a turn, unless another thread has the turn."""
    if _waiting and _lock.acquire(blocking=False):
        try:
            while _waiting:
                _waiting.popleft().clear()
        finally:
            _lock.release()


class DroppedInTurn:
    """Holds an object whose release calls into such a provider.

    A finalizer never waits for the lock: it runs amid any code, which may hold other locks.
    """

    def __init__(self, owner: object) -> None:
        self._box = [owner]

    def __del__(self) -> None:
        _waiting.append(self._box)
        drop_waiting()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
