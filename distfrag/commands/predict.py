"""Recognise a stream of image files, in order, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from distfrag.errors import InputError
from distfrag.images.batches import attempt
from distfrag.images.sources.entries import MANIFEST_SUFFIXES, Entry, canonical
from distfrag.images.sources.folders import images_under
from distfrag.images.sources.manifest import read_manifest
from distfrag.model.recogniser import Recogniser
from distfrag.model.recognition import Recognition
from distfrag.model.stream import stream
from distfrag.model.subjects import Read


@dataclass(frozen=True)
class Batch:
    """The outcome for some consecutive images."""

    paths: list[str]  # of those that could be read
    files: list[Path]
    recognition: Recognition | None
    problems: list[str]


def entries_in(names: Iterable[str]) -> Iterator[Entry]:
    """List image files, the images under folders, and the rows of manifests."""
    for name in names:
        path = Path(name)
        if path.suffix.lower() in MANIFEST_SUFFIXES:
            yield from read_manifest(path, labelled=False)
        elif path.is_dir():
            yield from (
                Entry("", canonical(str(file)), (), "", "", file) for file in images_under(path)
            )
        else:
            yield Entry("", canonical(name), (), "", "", path)


def predict(
    model: Recogniser, entries: Iterable[Entry], reject: float | None, workers: int | None
) -> Iterator[Batch]:
    """Decode and recognise images, a little ahead of the caller.

    Parameters
    ----------
    model
        A trained model.
    entries
        The files, such as `entries_in` lists. They may come without end.
    reject
        The false-accept rate for images of no trained class, or None to label every image.
    workers
        Threads; by default one a core.

    Returns
    -------
    Iterator of Batch
        In the order given. A file that cannot be used is among its batch's problems.
    """
    model.check_reject(reject)

    def read(entry: Entry) -> Read:
        return model.read(entry.file, entry.box)

    def recognise(outcomes: list[tuple[Entry, Read | InputError]]) -> Batch:
        good, pictures, problems = [], [], []
        for entry, outcome in outcomes:
            if isinstance(outcome, InputError):
                problems.append(f"{entry.path}: {outcome}")
            else:
                good.append(entry)
                pictures.append(outcome)
        said = model.recognise_read(pictures, reject) if pictures else None
        return Batch([e.path for e in good], [e.file for e in good], said, problems)

    return stream(entries, lambda entry: (entry, attempt(read, entry)), recognise, workers)
