"""Stopping a command that writes files, so that it can remove those that are unfinished."""

import signal

_STOPPING = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Stopped(KeyboardInterrupt):
    """Ctrl-C, or another signal that asks for the same. Its argument is the signal's number."""


def stop_on_signals() -> None:
    """Raise Stopped at the first of them. One that is ignored, as under nohup, stays so."""
    is_stopping = False

    def stop(number: int, _frame: object) -> None:
        nonlocal is_stopping
        # A closing terminal sends two, and the second must not cut the cleaning up short.
        if not is_stopping:
            is_stopping = True
            raise Stopped(number)

    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)
