"""Failures that are told to the user in words, without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """The images, settings or output folder cannot be used as given."""


class RunError(RuntimeError):
    """Something outside the job failed: stored data, a worker or the cluster."""


def listed(heading: str, items: Sequence[str], limit: int | None = 20) -> str:
    """Set out items under a heading, one a line."""
    shown = list(items[:limit])
    if len(shown) < len(items):
        shown.append(f"and {len(items) - len(shown):,} more")
    return "\n  ".join([heading, *shown])
