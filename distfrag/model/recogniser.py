"""A trained model: all that is needed to recognise new images, on any machine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os import PathLike
from typing import cast

import numpy as np
from numpy.typing import NDArray

from distfrag.errors import InputError
from distfrag.fragments.candidates import Columns
from distfrag.fragments.thresholds import COMPACT
from distfrag.images.channels import Shrunk
from distfrag.images.working import Framing, ImageLike, is_one_image
from distfrag.model.calibration import Calibration
from distfrag.model.graded import GradedVotes
from distfrag.model.sources import Sources
from distfrag.model.training import Finder, Fragments, Levels
from distfrag.model.votes import Votes

#: Images recognised at a time: enough to fill the kernel's lanes several times over.
BATCH = 64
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

    def predict(self, images: Iterable[ImageLike]) -> NDArray[np.str_]:
        """Label files, Pillow images or arrays, cropped and resized as the training images were."""
        return self.recognise(images).label

    def predict_proba(self, images: Iterable[ImageLike]) -> NDArray[np.float64]:
        """Give calibrated probabilities, with a column for each of `classes`."""
        return self.calibration.probabilities(self.recognise(images).scores)

    def recognise(self, images: Iterable[ImageLike], *, reject: float | None = None) -> Recognition:
        """Say all that the model can of each image.

        With `reject`, the label is "unknown" unless an image resembles a class so much that only
        that share of strangers would.
        """
        return Recognition.concatenate(
            [self.judge(pixels, reject) for pixels in self.working(images)]
        )

    def working(self, images: Iterable[ImageLike]) -> Iterator[NDArray[np.uint8]]:
        """Turn images into working images, a batch at a time."""

        def one(index: int, image: ImageLike) -> Shrunk:
            try:
                return self.framing.shrink(self.framing.cut(image).picture)
            except InputError as error:
                raise InputError(
                    f"{image if isinstance(image, str | PathLike) else f'Image {index}'}: {error}"
                ) from None

        numbered = enumerate([cast(ImageLike, images)] if is_one_image(images) else images)
        if not (batch := list(islice(numbered, BATCH))):
            raise InputError("There are no images to recognise.")
        while batch:
            yield self.framing.working([one(*item) for item in batch])
            batch = list(islice(numbered, BATCH))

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
