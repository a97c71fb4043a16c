"""The `distfrag` command: parse, call, print."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import threading
import warnings

from distfrag.cli import compare, export, find, inspect, predict
from distfrag.cli.commands import app
from distfrag.errors import InputError, RunError
from distfrag.host import memory

#: Seconds for tasks to end after SIGTERM, even if their storage has stalled. SLURM allows 30.
_TO_STOP = 20

app.add_typer(predict.app)
app.add_typer(export.app)
app.add_typer(find.app)
app.add_typer(inspect.app)
app.add_typer(compare.app)


def main() -> None:
    """Run a command. A user's mistake exits with status 2 and a failure with 1, in plain words."""
    warnings.filterwarnings("ignore", module="PIL")  # of odd metadata; damage gets our own message
    # Tables are UTF-8 whatever PYTHONIOENCODING says, and a piped list may begin with a BOM.
    for stream, encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="surrogateescape")
    signal.signal(signal.SIGTERM, _stop)
    memory.tune()
    atexit.register(gc.freeze)  # the last garbage collection takes a tenth of a short command
    try:
        app(prog_name="distfrag")
    except (InputError, RunError, OSError) as error:
        message = f"Error: {error}"
        if _disk_full(error):
            message += ". Make room and run the same command again; finished work is kept."
        print(message, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | PermissionError | NotADirectoryError) else 1)


def _stop(number: int, _frame: object) -> None:
    """Leave through every `finally`, which cancels workers' jobs and frees the run."""
    signal.signal(number, signal.SIG_IGN)  # batch systems may send it more than once
    deadline = threading.Timer(_TO_STOP, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    sys.exit(128 + number)


def _disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
