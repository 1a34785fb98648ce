"""What a command shows while it works: bars on a terminal, plain lines in a log.

Progress goes to standard error, so that standard output holds only a command's result.
"""

import atexit
import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from giant_dist.errors import GiantError
from giant_dist.interrupts import ending_on_signals

if TYPE_CHECKING:
    import typer

LOG_EVERY_SECONDS = 15
_CONTROL_CHARACTERS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n")}, " ")


def printable(text: str) -> str:
    """Blank the control characters with which a review or an id could drive the terminal."""
    return text.translate(_CONTROL_CHARACTERS)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


class Stage:
    """A running piece of work. Its last `note` ends up in the closing line."""

    def __init__(self, show: Callable[[float, float, str], None]) -> None:
        self._show = show
        self.note = ""

    def update(self, done: float, total: float, note: str | None = None) -> None:
        if note is not None:
            self.note = note
        self._show(done, total, self.note)


@contextmanager
def stage(name: str) -> Iterator[Stage]:
    """Show progress until the block ends, then leave one line with the time that it took."""
    started = time.monotonic()
    with _bar(name) if sys.stderr.isatty() else _log_lines(name) as running:
        yield running
    note = f": {running.note}" if running.note else ""
    say(f"{name}{note} ({time.monotonic() - started:.1f} s)")


@contextmanager
def _bar(name: str) -> Iterator[Stage]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(printable(name), total=None, note="")
        yield Stage(lambda done, total, note: bar.update(task, completed=done, total=total, note=note))


@contextmanager
def _log_lines(name: str) -> Iterator[Stage]:
    last_line = time.monotonic()

    def show(done: float, total: float, note: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            say(f"{name}: {done / max(total, 1):.0%} {note}".rstrip())

    yield Stage(show)


def new_app() -> "typer.Typer":
    import typer

    return typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def run_app(app: "typer.Typer") -> None:
    """Run a command line. Faults of the input or the machine end it with a short message."""
    atexit.register(gc.freeze)  # Python's last collections take up to a second after torch and Ray.
    try:
        with ending_on_signals():
            app()
    except (GiantError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)


def run_command(command: Callable[..., object]) -> None:
    """Run one function as a whole program, as `spark-submit` and `ray job submit` do."""
    app = new_app()
    app.command()(command)
    run_app(app)
