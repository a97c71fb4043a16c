"""Recognise a stream of image files, in order, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from distfrag.errors import InputError
from distfrag.images.entries import Entry, canonical
from distfrag.images.folders import images_under
from distfrag.images.manifest import read_manifest
from distfrag.model.recogniser import BATCH, Recogniser, Recognition
from distfrag.runtime.blas import at_most


@dataclass(frozen=True)
class Batch:
    """The outcome for some consecutive images."""

    paths: list[str]  # of those that could be read
    recognition: Recognition | None
    problems: list[str]


def entries_in(names: Iterable[str]) -> Iterator[Entry]:
    """List image files, the images under folders, and the rows of manifests."""
    for name in names:
        path = Path(name)
        if path.suffix.lower() in (".csv", ".tsv"):
            yield from read_manifest(path, labelled=False)
        elif path.is_dir():
            yield from (
                Entry("", canonical(str(file)), (), "", "", file) for file in images_under(path)
            )
        else:
            yield Entry("", canonical(name), (), "", "", path)


def predict(
    model: Recogniser, entries: Iterable[Entry], reject: float | None, workers: int
) -> Iterator[Batch]:
    """Decode and recognise batches on threads, a few ahead of the caller."""
    model.check_reject(reject)
    remaining = iter(entries)
    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers) as pool, at_most(1):
        while batch := list(islice(remaining, BATCH)):
            ahead.append(pool.submit(_recognise, model, batch, reject))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _recognise(model: Recogniser, entries: list[Entry], reject: float | None) -> Batch:
    paths, pictures, problems = [], [], []
    for entry in entries:
        try:
            pictures.append(model.framing.shrink(model.framing.cut(entry.file, entry.box).picture))
            paths.append(entry.path)
        except InputError as error:
            problems.append(f"{entry.path}: {error}")
    said = model.judge(model.framing.working(pictures), reject) if pictures else None
    return Batch(paths, said, problems)
