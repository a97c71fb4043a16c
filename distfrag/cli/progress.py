"""Progress with time left, on stderr: bars on a terminal, and occasional lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from distfrag.runtime.types import Progress

_SECONDS_BETWEEN_LINES = 10


class _Messages(logging.Handler):
    """Writes to whatever `sys.stderr` is now, which the bars replace to keep text above them."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """Show progress and the package's messages for as long as the block lasts."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
    )
    tasks: dict[str, bars.Task] = {}
    last_line = 0.0

    def report(title: str, done: int, total: int) -> None:
        nonlocal last_line
        is_new = title not in tasks
        if is_new:
            display.add_task(title, total=total)
            tasks[title] = display.tasks[-1]
        elif not done:  # another round under the same title
            display.reset(tasks[title].id)
        display.update(tasks[title].id, completed=done, total=total)
        is_due = is_new or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        if is_due and not console.is_terminal:
            line = f"{title}: {done:,} of {total:,}"
            if left := tasks[title].time_remaining:
                line += f", {timedelta(seconds=left)} left"
            print(line, file=sys.stderr)
            last_line = time.monotonic()

    logger = logging.getLogger("distfrag")
    messages = _Messages()
    logger.addHandler(messages)
    logger.setLevel(logging.INFO)
    for name in ("batched", "client"):  # a lost cluster is told in one line
        logging.getLogger(f"distributed.{name}").disabled = True
    try:
        with display:
            yield report
    except KeyboardInterrupt, SystemExit:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        raise
    finally:
        logger.removeHandler(messages)
