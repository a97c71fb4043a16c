"""Read many images, in parallel, and name all those that fail at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from distfrag.errors import InputError, listed
from distfrag.images.files.stored import BadImageError
from distfrag.images.sources.entries import Entry

#: Does as `map` does, wherever it likes.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

#: A batch has at most so many images, and ends once it has so many pixels.
_BATCH_IMAGES, _BATCH_PIXELS = 32, 2**23


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Group small images, whose arithmetic is quicker together. A large one stands alone."""
    batch: list[Entry] = []
    for entry in entries:
        batch.append(entry)
        if len(batch) == _BATCH_IMAGES or sum(each.pixels for each in batch) >= _BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def attempt[Item, Result](read: Callable[[Item], Result], item: Item) -> Result | InputError:
    """Give the result of reading an image, or the reason why there is none."""
    try:
        return read(item)
    except InputError as error:
        return error.with_traceback(None)


def sort_out[Result](
    entries: Sequence[Entry], outcomes: Iterable[Result | InputError], *, skip_bad: bool
) -> tuple[dict[int, Result], list[str]]:
    """Give the results by index, and the files that are skipped, each with its reason."""
    results = {}
    bad: list[str] = []
    unsuited: list[str] = []
    skipped = []  # these reach the report, so without the paths as typed
    for index, (entry, outcome) in enumerate(zip(entries, outcomes, strict=True)):
        if isinstance(outcome, InputError):
            faults = bad if isinstance(outcome, BadImageError) else unsuited
            faults.append(f"{entry.typed or entry.path}: {outcome}")
            skipped.append(f"{entry.path}: {outcome}")
        else:
            results[index] = outcome
    if bad and not skip_bad:
        heading = "These images cannot be read. Mend them, or go on with --skip-bad:"
        raise BadImageError(listed(heading, bad, limit=None))
    if unsuited:
        raise InputError(listed("The crop or the channel does not suit these images:", unsuited))
    return results, skipped
