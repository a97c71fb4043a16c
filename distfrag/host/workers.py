"""How many threads a command or function uses."""

from distfrag.errors import InputError
from distfrag.host import machine


def threads_for(workers: int | None) -> int:
    """Give the threads that were asked for, or else one a core."""
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    return workers or machine.cores()
