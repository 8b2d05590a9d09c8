"""A progress bar that appears only on a terminal, and only once a run proves long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a callback that takes (rounds done, rounds in all), or None without a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar: Progress | None = None
    started = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total)
        elif done < total and time.monotonic() - started >= QUIET_SECONDS:
            bar = _start(title, done, total)

    try:
        yield update
    finally:
        if bar is not None:
            bar.stop()


def _start(title: str, done: int, total: int) -> Progress:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("rounds"),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,  # drawing takes the interpreter lock from the parties
    )
    bar.add_task(title, completed=done, total=total)
    bar.start()
    return bar
