"""Failures that are told to the user in words, without a traceback."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager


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


@contextmanager
def about(name: object) -> Iterator[None]:
    """Put a name before the message of any mistake in a block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def check_names(given: Iterable[str], known: Collection[str], kind: str = "setting") -> None:
    """Refuse a name that is not known, and suggest the nearest that is."""
    if unknown := set(given) - set(known):
        name = min(unknown)
        close = difflib.get_close_matches(name, known, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."
        raise InputError(f"There is no {kind} {name!r}. {advice}")


def needs_extra(feature: str, extra: str) -> InputError:
    """Say how to install what a feature lacks."""
    return InputError(
        f"{feature} needs more packages. In distfrag's clone, run: pip install '.[{extra}]'"
    )
