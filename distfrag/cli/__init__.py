"""The `distfrag` command: parse, call, print."""

import errno
import signal
import sys
import warnings

from distfrag.cli import using
from distfrag.cli.commands import app
from distfrag.errors import InputError, RunError

app.add_typer(using.app)


def main() -> None:
    """Run a command. A user's mistake exits with status 2 and a failure with 1, in plain words."""
    warnings.filterwarnings("ignore", module="PIL")  # of odd metadata; damage gets our own message
    signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="distfrag")
    except (InputError, RunError, OSError) as error:
        advice = ". Make room and run the same command again; finished work is kept."
        print(f"Error: {error}{advice if _disk_full(error) else ''}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | PermissionError | NotADirectoryError) else 1)


def _stop(number: int, _frame: object) -> None:
    """Leave through every `finally`, which cancels workers' jobs and frees the run."""
    signal.signal(number, signal.SIG_IGN)  # batch systems may send it more than once
    sys.exit(128 + number)


def _disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
