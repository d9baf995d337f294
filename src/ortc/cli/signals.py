"""Stopping a command that writes files, so that it can remove those that are unfinished."""

import signal

_STOPPING = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
_received: list[int] = []


class Stopped(KeyboardInterrupt):
    """Ctrl-C, or another signal that asks for the same. Its argument is the signal's number."""


def stop_on_signals() -> None:
    """Raise Stopped at the first of them. One that is ignored, as under nohup, stays so."""
    _received.clear()

    def stop(number: int, _frame: object) -> None:
        # A closing terminal sends two, and the second must not cut the cleaning up short.
        if not _received:
            _received.append(number)
            raise Stopped(number)

    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)


def raise_if_stopped() -> None:
    """For long work to call now and then, since PyAV can swallow an exception from a handler."""
    if _received:
        raise Stopped(_received[0])
