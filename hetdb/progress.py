"""The `hetdb` logger, and progress reporting for long jobs."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("hetdb")

LOG_INTERVAL_SECONDS = 10


@contextmanager
def track_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds completed steps: to a bar on a terminal, otherwise to the log."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda steps: bar.advance(task, steps)
        return

    completed_steps, last_log_time = 0, time.monotonic()

    def advance_progress(steps: int) -> None:
        nonlocal completed_steps, last_log_time
        completed_steps += steps
        if time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            log.info(f"{description}: {completed_steps:,} of {total:,}")

    yield advance_progress
