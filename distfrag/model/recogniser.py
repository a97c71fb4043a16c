"""A trained model: all that is needed to recognise new images, on any machine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import starmap
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError, about
from distfrag.fragments.candidates import Columns
from distfrag.fragments.thresholds import COMPACT
from distfrag.images.channels import Shrunk
from distfrag.images.files.decode import from_memory
from distfrag.images.working import Framing, ImageLike, is_one_image
from distfrag.model.calibration import Calibration
from distfrag.model.graded import GradedVotes
from distfrag.model.sources import Sources
from distfrag.model.stream import Result, stream
from distfrag.model.training import Finder, Fragments, Levels
from distfrag.model.votes import Votes

#: The label of an image that is rejected.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Recognition(Columns):
    """What a model says of some images."""

    label: NDArray[np.str_]
    probability: NDArray[np.float64]  # of the best class, if the image is of a trained class
    runner_up: NDArray[np.str_]
    runner_up_probability: NDArray[np.float64]
    familiar: NDArray[np.bool_]  # whether it resembles a trained class more than strangers do
    scores: NDArray[np.float32]  # (image, class)


@dataclass(frozen=True)
class Recogniser:
    """A trained model. It holds pieces of its training images."""

    classes: NDArray[np.str_]
    framing: Framing
    sources: Sources
    fragments: Fragments
    votes: Votes
    calibration: Calibration

    def predict(
        self, images: Iterable[ImageLike], *, workers: int | None = None
    ) -> NDArray[np.str_]:
        """Label files, Pillow images or arrays, cropped and resized as the training images were."""
        return self.recognise(images, workers=workers).label

    def predict_proba(
        self, images: Iterable[ImageLike], *, workers: int | None = None
    ) -> NDArray[np.float64]:
        """Give calibrated probabilities, with a column for each of `classes`."""
        return self.calibration.probabilities(self.recognise(images, workers=workers).scores)

    def recognise(
        self,
        images: Iterable[ImageLike],
        *,
        reject: float | None = None,
        workers: int | None = None,
    ) -> Recognition:
        """Say all that the model can of each image, on `workers` threads or else one a core.

        With `reject`, the label is "unknown" unless an image resembles a class so much that only
        that share of strangers would.
        """
        return Recognition.concatenate(
            self.map(partial(self.judge, reject=reject), images, workers)
        )

    def map(
        self,
        use: Callable[[NDArray[np.uint8]], Result],
        images: Iterable[ImageLike],
        workers: int | None = None,
    ) -> list[Result]:
        """Turn images into working images, and call `use` on each batch of them."""

        def shrunk(named: tuple[str, ImageLike]) -> Shrunk:
            with about(named[0]):
                return self.framing.shrink(self.framing.cut(named[1]).picture)

        given = starmap(_held, enumerate([images] if is_one_image(images) else images))
        results = list(stream(given, shrunk, lambda some: use(self.framing.working(some)), workers))
        if not results:
            raise InputError("There are no images to recognise.")
        return results

    def judge(self, pixels: NDArray[np.uint8], reject: float | None = None) -> Recognition:
        """Recognise working images."""
        return self.decide(self.find(pixels), reject)

    def decide(self, levels: Levels, reject: float | None = None) -> Recognition:
        """Recognise images by their fragments' scores. A tie goes to the earlier class."""
        self.check_reject(reject)
        evidence = self.votes.evidence(levels)
        scores = self.votes.scores(evidence)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :2]
        probabilities = np.take_along_axis(self.calibration.probabilities(scores), best, axis=1)
        familiar = self.calibration.accepts(self.votes.resemblance(evidence, scores), reject)
        label, runner_up = self.classes[best.T]
        if reject is not None:
            label = np.where(familiar, label, UNKNOWN)
        return Recognition(
            label, probabilities[:, 0], runner_up, probabilities[:, 1], familiar, scores
        )

    def check_reject(self, rate: float | None) -> None:
        """Refuse a false-accept rate that this model cannot honour."""
        self.calibration.accepts(np.empty(0), rate)
        if rate is not None and UNKNOWN in self.classes:
            raise InputError(
                f"A class is called {UNKNOWN!r}, so rejected images would pass for it. "
                "Rename it and train again."
            )

    @property
    def owners(self) -> NDArray[np.int64]:
        """The class that each fragment is cut from."""
        return self.sources.label[self.fragments.source]

    @property
    def places(self) -> NDArray[np.int64]:
        """Each fragment's place from 0: among its class's distinctive ones, or all compact ones."""
        contest = np.where(self.fragments.family == COMPACT, len(self.classes), self.owners)
        return np.arange(len(contest)) - np.searchsorted(contest, contest)

    @property
    def graded(self) -> bool:
        """Whether this is the default recogniser rather than the paper's."""
        return isinstance(self.votes, GradedVotes)

    @cached_property
    def find(self) -> Finder:
        """Scores the fragments in working images."""
        return Finder(self.sources.pixels, self.fragments, self.framing, graded=self.graded)


def _held(index: int, image: Any) -> tuple[str, ImageLike]:
    """Name an image, and copy one in memory: a video's reader fills one buffer with every frame."""
    if isinstance(image, str | PathLike):
        return str(image), image
    with about(name := f"Image {index}"):
        return name, from_memory(image, ())[0]
