"""Find every subject in a stream of photos, and draw them."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from distfrag.errors import InputError
from distfrag.host.blas import at_most
from distfrag.host.threads import in_order
from distfrag.host.workers import threads_for
from distfrag.images.batches import attempt
from distfrag.images.files.decode import decode
from distfrag.images.files.signed import save_signed
from distfrag.images.sources.entries import Entry
from distfrag.model.recogniser import Recogniser
from distfrag.model.subjects import Subject
from distfrag.store.folder import require_empty
lazy from distfrag.report.subjects import draw  # Matplotlib is slow to import

#: A large photo is drawn reduced, to at least this side.
_SIDE = 1000
#: A picture's name has at most so many bytes of its photo's.
_NAME_BYTES = 200


class Found(NamedTuple):
    """The outcome for one photo."""

    path: str
    subjects: list[Subject] | InputError


def find(
    model: Recogniser,
    entries: Iterable[Entry],
    top: int | None = None,
    out: Path | None = None,
    workers: int | None = None,
) -> Iterator[Found]:
    """Find and recognise the subjects of photos, a little ahead of the caller.

    Parameters
    ----------
    model
        A model with a finder.
    entries
        The files. One that is listed several times is searched once.
    top
        Give each photo's best so many, whatever they score.
    out
        A new or empty folder, for a picture of each photo with its subjects.
    workers
        Threads; by default one a core.

    Returns
    -------
    Iterator of Found
        In the order given.
    """
    model.require_finder()
    if out:
        require_empty(out)
        out.mkdir(parents=True, exist_ok=True)

    def subjects_in(file: Path, name: str) -> list[Subject]:
        subjects = model.subjects(file, top)
        if out:
            picture, box = decode(file, (), _SIDE, channel=model.framing.channel)
            save_signed(draw(picture, box[2], subjects), out / name)
        return subjects

    def search(named: tuple[Entry, str]) -> Found:
        entry, name = named
        return Found(entry.path, attempt(partial(subjects_in, entry.file), name))

    def outcomes() -> Iterator[Found]:
        with at_most(1):
            yield from in_order(search, _named(entries), threads_for(workers))

    return outcomes()


def _named(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    """Yield each photo once, with a name for its picture that no file system takes for another."""
    seen: set[Path] = set()
    taken: dict[str, int] = {}
    for entry in entries:
        if entry.file not in seen:
            seen.add(entry.file)
            stem = PurePosixPath(entry.path.replace("\\", "/")).stem
            stem = stem.encode()[:_NAME_BYTES].decode(errors="ignore")
            name = stem
            while name.casefold() in taken:
                taken[stem.casefold()] += 1
                name = f"{stem}-{taken[stem.casefold()]}"
            taken[name.casefold()] = 1
            yield entry, f"{name}.png"
