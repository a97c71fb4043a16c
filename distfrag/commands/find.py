"""Find every subject in a stream of photos, and draw them."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from distfrag.errors import InputError
from distfrag.host import machine
from distfrag.host.blas import at_most
from distfrag.host.threads import in_order
from distfrag.images.batches import attempt
from distfrag.images.files.decode import decode
from distfrag.images.files.signed import write_signed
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

    def search(named: tuple[Entry, str]) -> list[Subject]:
        subjects = model.subjects(named[0].file, top)
        if out:
            _draw(model, named[0].file, subjects, out / named[1])
        return subjects

    def outcomes() -> Iterator[Found]:
        with at_most(1):
            yield from in_order(
                lambda named: Found(named[0].path, attempt(search, named)),
                _named(entries),
                workers or machine.cores(),
            )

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


def _draw(model: Recogniser, file: Path, subjects: list[Subject], out: Path) -> None:

    picture, box = decode(file, (), _SIDE, channel=model.framing.channel)
    draw(picture, box[2], subjects).save(drawing := io.BytesIO(), "PNG", compress_level=1)
    write_signed(drawing.getvalue(), out)
