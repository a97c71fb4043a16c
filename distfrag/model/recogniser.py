"""A trained model: all that is needed to recognise new images, on any machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError, about
from distfrag.fragments.candidates import Candidates
from distfrag.fragments.thresholds import COMPACT
from distfrag.images.files.depth import Pixels
from distfrag.images.sources.entries import Box
from distfrag.images.working import Cut, Framing, ImageLike, is_one_image
from distfrag.model.calibration import Calibration
from distfrag.model.extraction import Extractor, Fragments, Scores, coloured
from distfrag.model.finder import Finder
from distfrag.model.parts import Parts, PartScorer
from distfrag.model.recognition import UNKNOWN, Recognition
from distfrag.model.sources import Sources
from distfrag.model.stream import stream
from distfrag.model.subjects import Read, Subject, cut_all, cut_main, held
from distfrag.model.unchecked_parts import unchecked_parts
from distfrag.model.votes import Votes


@dataclass(frozen=True)
class Head:
    """A classifier on the fragments' scores, and its calibration."""

    votes: Votes
    calibration: Calibration


@dataclass(frozen=True)
class Recogniser:
    """A trained model. It holds pieces of its training images."""

    classes: NDArray[np.str_]
    framing: Framing
    sources: Sources
    fragments: Fragments
    votes: Votes
    calibration: Calibration
    #: A colour model's head for images without colour. It gives colour no weight, and its scores
    #: are scaled to the same inverse temperature.
    grey: Head | None = None
    #: None for the paper preset, and for a model of an earlier release.
    stored_parts: Parts | None = None
    finder: Finder | None = None  # if it was trained with boxes, or with a background class

    def predict(
        self, images: Iterable[ImageLike], *, workers: int | None = None
    ) -> NDArray[np.str_]:
        """Give each image's most likely class. The parameters are those of `recognise`."""
        return self.recognise(images, workers=workers).label

    def predict_proba(
        self, images: Iterable[ImageLike], *, workers: int | None = None
    ) -> NDArray[np.float64]:
        """Give calibrated probabilities as `(image, class)`, in the order of `classes`."""
        return self.calibration.probabilities(self.recognise(images, workers=workers).scores)

    def recognise(
        self,
        images: Iterable[ImageLike],
        *,
        reject: float | None = None,
        workers: int | None = None,
    ) -> Recognition:
        """Say all that the model can of each image.

        Parameters
        ----------
        images
            A file, Pillow image or array of shape (y, x) or (y, x, 3), or any iterable of those.
            Each is cropped and resized as the training images were. A model with a finder first
            finds its subject; a photo without one is "unknown", or of the background class.
        reject
            A false-accept rate. The label is then "unknown" unless an image resembles a class so
            much that only this share of strangers would.
        workers
            Threads; by default one a core. The result does not depend on them.

        Returns
        -------
        Recognition
            Arrays with a row for each image.

        Raises
        ------
        InputError
            If an image cannot be used, or the model had too few classes to hold `reject`.
        """
        self.check_reject(reject)
        return Recognition.concatenate(
            self._stream(partial(self.recognise_read, reject=reject), images, workers)
        )

    def locate(self, image: ImageLike, *, top: int | None = None) -> list[Subject]:
        """Find and recognise every subject in a photo.

        Parameters
        ----------
        image
            A file, Pillow image or array of shape (y, x) or (y, x, 3).
        top
            Give the best so many, rather than those that pass the finder's threshold.

        Returns
        -------
        list of Subject
            Each has a `box`, `score`, `label` and `probability`. The best is first.

        Raises
        ------
        InputError
            If the image cannot be read, or the model has no finder.
        """
        if top is not None and top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        name, pixels = held(0, image)
        self.require_finder()
        with about(name):
            return self.subjects(pixels, top)

    def subjects(self, image: ImageLike | Pixels, top: int | None) -> list[Subject]:
        """Do as `locate`, without checking the arguments."""
        finder = self.require_finder()
        if not (found := cut_all(image, top, self.framing, finder)):
            return []
        working = self.framing.working([self.framing.shrink(cut) for _, cut in found])
        probabilities = self.calibration.probabilities(self.judge(working).scores)
        best = np.where(self.classes == finder.background, -1, probabilities).argmax(axis=1)
        return [
            Subject(*detection, str(self.classes[label]), float(own[label]))
            for (detection, _), label, own in zip(found, best, probabilities, strict=True)
        ]

    def require_finder(self) -> Finder:
        """Give the finder, or say how to train one."""
        if self.finder is None:
            raise InputError(
                "This model cannot find subjects in photos. Train it with boxes on some training "
                "rows of a manifest, or with a class of images without the subject as --background."
            )
        return self.finder

    def part_scores(
        self, images: Iterable[ImageLike], *, workers: int | None = None
    ) -> NDArray[np.float32]:
        """Say how strongly each image shows each of `parts`.

        Parameters
        ----------
        images, workers
            As for `recognise`.

        Returns
        -------
        ndarray of shape (image, part)
            A part counts as found from its `parts.threshold` up.
        """
        return np.concatenate(self.map(self.part_scorer(), images, workers))

    def part_scorer(self, rows: NDArray[np.integer] | None = None) -> PartScorer:
        """Prepare to score all parts, or some in ascending order, in working images."""
        terms = self.parts.fragments
        return PartScorer(
            self.sources.pixels,
            terms if rows is None else terms[np.isin(terms.part, rows)],
            self.framing,
            signed=self.votes.matching.signed,
            grey_is_colour=self.grey is None,
            reach=self.reach,
        )

    def map[Result](
        self,
        use: Callable[[NDArray[np.uint8]], Result],
        images: Iterable[ImageLike],
        workers: int | None = None,
    ) -> list[Result]:
        """Turn images into working images, and call `use` on each batch of them."""
        return self._stream(lambda some: use(self._working(some)), images, workers)

    def _stream[Result](
        self, use: Callable[[list[Read]], Result], images: Iterable[ImageLike], workers: int | None
    ) -> list[Result]:
        def read(named: tuple[str, ImageLike | Pixels]) -> Read:
            with about(named[0]):
                return self.read(named[1])

        given = starmap(held, enumerate([images] if is_one_image(images) else images))
        if not (results := list(stream(given, read, use, workers))):
            raise InputError("There are no images to recognise.")
        return results

    def cut(self, image: ImageLike | Pixels, box: Box = ()) -> Cut:
        """Take the part of an image that is recognised. Its box is empty if none is found."""
        return cut_main(image, box, self.framing, self.finder)

    def read(self, image: ImageLike | Pixels, box: Box = ()) -> Read:
        """Cut an image, and resize it."""
        cut = self.cut(image, box)
        return Read(self.framing.shrink(cut), cut.box)

    def _working(self, some: Sequence[Read]) -> NDArray[np.uint8]:
        return self.framing.working([each.small for each in some])

    def recognise_read(self, some: Sequence[Read], reject: float | None = None) -> Recognition:
        """Recognise images that are read. One without a subject gets no class's probability."""
        boxes = np.array([each.box or (0, 0, 0, 0) for each in some], np.int64)
        said = replace(self.judge(self._working(some), reject), box=boxes)
        return said.blanked(self.classes, self.finder.background) if self.finder else said

    def judge(self, pixels: NDArray[np.uint8], reject: float | None = None) -> Recognition:
        """Recognise working images."""
        parts, rows = [], []
        for head, own, ncc in self.by_head(pixels):
            parts.append(self.decide(head, ncc, reject))
            rows.append(own)
        return Recognition.concatenate(parts)[np.argsort(np.concatenate(rows))]

    def transform(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Describe working images as `(image, fragment)`, for another classifier."""
        features = np.empty((len(pixels), len(self.fragments)), np.float32)
        for head, rows, ncc in self.by_head(pixels):
            features[rows] = head.votes.features(ncc)
        return features

    def family_scores(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Give `scores[family, image, class]` for working images. The first family decides."""
        scores = np.empty((len(self.votes.families), len(pixels), len(self.classes)), np.float32)
        for head, rows, ncc in self.by_head(pixels):
            evidence = head.votes.evidence(ncc)
            scores[:, rows] = [head.votes.scores(evidence, family) for family in range(len(scores))]
        return scores

    def by_head(self, pixels: NDArray[np.uint8]) -> Iterator[tuple[Head, NDArray[np.intp], Scores]]:
        """Score working images. Give each head that some need, with their rows and scores."""
        ncc, head = self.extract(pixels), Head(self.votes, self.calibration)
        if self.grey is None or (in_colour := coloured(pixels, self.framing.channels)).all():
            yield head, np.arange(len(pixels)), ncc
            return
        if in_colour.any():
            yield head, np.flatnonzero(in_colour), ncc[..., in_colour]
        yield self.grey, np.flatnonzero(~in_colour), ncc[..., ~in_colour]

    def decide(self, head: Head, ncc: Scores, reject: float | None = None) -> Recognition:
        """Recognise images by their fragments' scores. A tie goes to the earlier class."""
        evidence = head.votes.evidence(ncc)
        scores = head.votes.scores(evidence)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :2]
        first, second = np.take_along_axis(head.calibration.probabilities(scores), best, axis=1).T
        familiar = head.calibration.accepts(head.votes.open_set_score(evidence, scores), reject)
        guess, runner_up = self.classes[best.T]
        label = guess if reject is None else np.where(familiar, guess, UNKNOWN)
        whole = np.tile([0, 0, self.framing.width, self.framing.height], (len(label), 1))
        return Recognition(label, first, runner_up, second, familiar, guess, scores, whole)

    def check_reject(self, rate: float | None) -> None:
        """Refuse a false-accept rate that this model cannot honour."""
        if rate is None:
            return
        self.calibration.check_rate(rate)
        if UNKNOWN in self.classes:
            raise InputError(
                f"A class is called {UNKNOWN!r}, so rejected images would pass for it. "
                "Rename it and train again."
            )

    def source_boxes(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        """Give some fragments' `(left, top, right, bottom)` in the files that they are cut from."""
        fragments = self.fragments[rows]
        boxes = fragments.boxes()
        for source in np.unique(fragments.source):
            own = fragments.source == source
            boxes[own] = self.framing.locate(boxes[own], self.sources.box[source].tolist())
        return boxes

    @property
    def reach(self) -> int:
        """The largest shift in any fragment's window, for which the kernel is compiled."""
        return int(np.abs(self.fragments.window).max())

    @property
    def owners(self) -> NDArray[np.int64]:
        """The class that each fragment is cut from."""
        return self.sources.label[self.fragments.source]

    @property
    def ranks(self) -> NDArray[np.int64]:
        """Each fragment's rank from 0: among its class's distinctive ones, or all compact ones."""
        ranking = np.where(self.fragments.family == COMPACT, len(self.classes), self.owners)
        return np.arange(len(ranking)) - np.searchsorted(ranking, ranking)

    @property
    def pieces(self) -> Candidates:
        """The boxes of its sources whose pixels it keeps."""
        more = [] if self.stored_parts is None else [self.stored_parts.pieces()]
        return Candidates.concatenate([self.fragments, *more])

    @cached_property
    def parts(self) -> Parts:
        """The few small boxes that tell each class from the rest, and how well they hold."""
        if self.stored_parts is not None:
            return self.stored_parts
        return unchecked_parts(self.classes, self.fragments, self.owners, self.votes, self.framing)

    @cached_property
    def extract(self) -> Extractor:
        """Scores the fragments in working images."""
        return Extractor(self.sources.pixels, self.fragments, self.framing, self.votes.matching)
