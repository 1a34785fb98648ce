"""Ctrl-C and a scheduler's SIGTERM, which end a command in order wherever they find it.

Both raise `KeyboardInterrupt`, whose unwinding stops the engines and closes the MLflow run. It is raised in
whatever code happens to run, and a library may turn it into an error of its own or drop it, as Python does
in a finaliser. So the signal is remembered, and raised again until the command has ended.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_AGAIN_SECONDS = 0.5
_HOLD_SECONDS = 10
_received: list[int] = []
_holds: list[None] = []


def interrupted() -> bool:
    return bool(_received)


def _on_signal(number: int, _: object) -> None:
    wait = bool(_holds) and not _received
    _received.append(number)
    sys.unraisablehook = lambda _: None  # Objects that are left half built fail in their finalisers.
    signal.signal(signal.SIGALRM, _raise_again)
    _remind(_HOLD_SECONDS if wait else _AGAIN_SECONDS)
    if not wait:
        raise KeyboardInterrupt


def _remind(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)


def _raise_again(*_: object) -> None:
    if sys.exception() is None:  # Otherwise the command is cleaning up, and may take its time.
        raise KeyboardInterrupt


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For short work that must be whole: an engine's start or stop, if cut, leaves processes or crashes.

    A signal acts when the block ends, or after some seconds. A second one acts at once.
    """
    _holds.append(None)
    try:
        yield
    finally:
        _holds.pop()
        if _received:
            _remind(_AGAIN_SECONDS)
    if _received:
        _raise_again()


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """After a signal the process exits with the shell's status for it, however the block ends."""
    # A shell has the jobs that it starts in the background ignore Ctrl-C.
    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) != signal.SIG_IGN]
    try:
        for number in numbers:
            signal.signal(number, _on_signal)
        yield
    finally:
        _remind(0)
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if _received:
            sys.exit(128 + _received[0])
