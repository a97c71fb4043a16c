"""Parts in a run's own training images, for the plate and the report to show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.images.sources.entries import TRAIN
from distfrag.model.part_matches import PartMatches, kept_apart, locate_parts
from distfrag.model.recogniser import Recogniser
from distfrag.store.reader import read_labels
from distfrag.store.run_store import RunStore

#: A class's parts are sought in about so many images, which the kernel takes at once.
_SOUGHT = 13


@dataclass(frozen=True)
class Examples(Columns):
    """One part in some of a run's images."""

    image: NDArray[np.int64]  # index into the run's images
    box: NDArray[np.int64]  # (image, 4): left, top, right, bottom in that working image
    turn: NDArray[np.int64]  # degrees by which that box is turned clockwise about its centre
    found: NDArray[np.bool_]


@dataclass(frozen=True)
class PartExamples:
    """Finds a model's parts in the training images of its run."""

    store: RunStore
    model: Recogniser

    def own(self, label: str) -> dict[int, Examples]:
        """Show each of a class's parts in its source, then in other images from the best match.

        Parameters
        ----------
        label
            A class.

        Returns
        -------
        dict
            By row of `model.parts`, in order of rank. It is empty if no part beats chance.
        """
        cut = self.where_cut(label)
        rows = np.array([*cut], np.intp)
        sources = np.array([each.image[0] for each in cut.values()], np.int64)
        images = np.union1d(self.images_of(label), sources)
        matches = locate_parts(self.model, rows, self._pixels(images))
        at = np.arange(len(rows)), np.searchsorted(images, sources)
        matches.box[at], matches.turn[at] = self.model.parts.box[rows], 0
        matches.found[at], matches.score[at] = True, np.inf
        return _ranked(rows, images, kept_apart(self.model, rows, matches))

    def where_cut(self, label: str) -> dict[int, Examples]:
        """Show each of a class's parts in its source alone, which takes no search."""
        parts = self.model.parts
        rows = parts.of(label)
        images, boxes = self.source_images[parts.source[rows]], parts.box[rows].astype(np.int64)
        cut = Examples(images, boxes, np.zeros(len(rows), np.int64), np.ones(len(rows), np.bool_))
        return {row: cut[at : at + 1] for at, row in enumerate(rows.tolist())}

    def in_rival(self, label: str, rival: str) -> dict[int, Examples]:
        """Show where a class's parts match best in another class's images, from the best match."""
        rows, images = self.model.parts.of(label), self.images_of(rival)
        return _ranked(rows, images, locate_parts(self.model, rows, self._pixels(images)))

    def rival(self, label: str) -> str:
        """Name the class that a class's images are most nearly taken for."""
        (images, scores), own = self._validation, np.searchsorted(self.model.classes, label)
        scores = scores[self._labels[images] == own]
        if not len(scores):  # none was held out, so the model's own scores serve
            scores = self.model.judge(self._pixels(self.images_of(label))).scores
        means = scores.mean(axis=0)
        means[own] = -np.inf
        return str(self.model.classes[means.argmax()])

    def images_of(self, label: str) -> NDArray[np.int64]:
        """Give a few evenly spaced training images of a class, without warped copies."""
        images = np.flatnonzero(self._labels == np.searchsorted(self.model.classes, label))
        return images[:: -(-len(images) // _SOUGHT)]

    @cached_property
    def source_images(self) -> NDArray[np.int64]:
        """The index among the run's images of each of the model's sources, or -1 if it has none."""
        images, sources = np.flatnonzero(self._labels >= 0), self.model.sources
        paths, boxes = (self.store.read(f"images/{name}")[images] for name in ("path", "box"))
        index = dict(zip(zip(paths, map(bytes, boxes), strict=True), images, strict=True))
        return np.array(
            [index.get(key, -1) for key in zip(sources.path, map(bytes, sources.box), strict=True)]
        )

    @cached_property
    def _labels(self) -> NDArray[np.int64]:
        """Each image's class, or -1 unless it is an original training image."""
        origin = self.store.read("images/origin")
        used = (self.store.read("images/split") == TRAIN) & (origin == np.arange(len(origin)))
        return np.where(used, read_labels(self.store, self.model.classes), -1)

    @cached_property
    def _validation(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        return self.store.read("validation/image"), self.store.read("validation/score")

    def _pixels(self, images: NDArray[np.int64]) -> NDArray[np.uint8]:
        return self.store.tiles("images/pixels").take(images)


def _ranked(
    rows: NDArray[np.intp], images: NDArray[np.int64], matches: PartMatches
) -> dict[int, Examples]:
    """Order each part's images from its best match."""
    return {
        row: Examples(images, box, turn, found)[np.argsort(-score, kind="stable")]
        for row, score, found, box, turn in zip(
            rows.tolist(), *matches.columns().values(), strict=True
        )
    }
