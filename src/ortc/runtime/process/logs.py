"""The runtime's messages, into `logging` and callbacks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from ... import _run
from ...raw import ffi

logger = logging.getLogger("ortc")

# By OrtLoggingLevel.
LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL]


@dataclass(frozen=True)
class LogMessage:
    """One of the runtime's messages. `severity` is a level of `logging`."""

    severity: int
    category: str
    logger_id: str
    location: str
    message: str


LogCallback = Callable[[LogMessage], object]


class Listener:
    """A session's callback. The runtime holds only its key, so a late message finds no one."""

    def __init__(self, callback: LogCallback) -> None:
        self.callback, number = callback, next(_numbers)
        self.key = ffi.cast("void*", number)
        _listeners[number] = self


_numbers = count(1)
_listeners: WeakValueDictionary[int, Listener] = WeakValueDictionary()
_process_callback: LogCallback | None = None
_collected: ContextVar[list[str]] = ContextVar("collected")
_expected: ContextVar[tuple[str, ...]] = ContextVar("expected", default=())
# A timeout, Ctrl-C or an operator's exception reaches the caller, and is nothing to report.
_NOISE = "due to terminate flag", "Python exception #"


def set_log_callback(callback: LogCallback | None) -> None:
    """Have `callback` called with each of the runtime's messages. None removes it."""
    global _process_callback
    if callback is not None and not callable(callback):
        raise TypeError(f"a log callback is a function or None, not {type(callback).__name__}")
    _process_callback = callback


def severity_for(level: int | None = None) -> int:
    """The OrtLoggingLevel for a `logging` level; by default, for that of the `ortc` logger."""
    wanted = logger.getEffectiveLevel() if level is None else level
    return sum(known < wanted for known in LEVELS[:-1])


@contextmanager
def collecting_errors() -> Iterator[list[str]]:
    """The errors that the runtime logs on this thread."""
    token = _collected.set(errors := list[str]())
    try:
        yield errors
    finally:
        _collected.reset(token)


@contextmanager
def ignoring(openings: tuple[str, ...]) -> Iterator[None]:
    """Drop this thread's messages that begin in one of these ways."""
    token = _expected.set(_expected.get() + openings)
    try:
        yield
    finally:
        _expected.reset(token)


def _dispatch(key: int, severity: int, *fields: bytes) -> None:
    """csrc/run/log.c calls this, once no lock of the runtime is held."""
    entry = LogMessage(LEVELS[severity], *(field.decode(errors="replace") for field in fields))
    if any(words in entry.message for words in _NOISE):
        return
    if entry.message.startswith(_expected.get()):
        return
    if entry.severity >= logging.ERROR:
        _collected.get([]).append(entry.message)
    logger.log(entry.severity, "%s", entry.message, extra={"ort": entry})
    listener = _listeners.get(key)
    for callback in _process_callback, listener.callback if listener else None:
        try:
            if callback:
                callback(entry)
        except Exception:
            logger.exception("a log callback raised")


FUNCTION: Any = ffi.cast("OrtLoggingFunction", _run.set_log_handler(_dispatch))
