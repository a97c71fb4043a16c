"""Recipes: all that differs between the presets once the images are read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from distfrag.fragments.families import Quota
from distfrag.model.extraction import Matching
from distfrag.model.votes import DetectionVotes, LogScoreVotes, Votes
from distfrag.settings import ANYWHERE, TURNED, Settings
from distfrag.training import likelihood_ratios, ridge
from distfrag.training.features import Examples
from distfrag.training.gram import Hyperparameters
from distfrag.training.types import Map, Scratch

#: A validation fold has this share of the fragments, as it has about that of the candidates, but no
#: fewer than so many. Ridge scores hardly depend on how many fragments there are.
_FOLD_SHARE, _FOLD_FRAGMENTS = 1 / 4, 3000
#: A wider search costs a dozen times as much for each.
_WIDE_FOLD_FRAGMENTS = 1000


class Fitted(Protocol):
    """A small handle to stored weights."""

    def votes(self) -> Votes:
        """Read them."""


class Recipe(ABC):
    """How a preset matches fragments, validates and weighs them."""

    matching: ClassVar[Matching]
    #: What validation chooses among. The first is used where there is nothing to validate on.
    grid: ClassVar[Sequence[Hyperparameters]]
    #: The groups of each class that a fold must leave for training.
    spare: ClassVar[int]
    #: Whether a class is known by its own distinctive fragments alone, as in the paper.
    own_fragments_only: ClassVar[bool]

    @abstractmethod
    def fold_quota(self, quota: Quota, classes: int, search: str) -> Quota:
        """Say how many fragments a validation fold selects, given the final model's."""

    @abstractmethod
    def inverse_temperature(self, classes: int) -> float:
        """Give a cautious value, for classes that are too small for any image to be held out."""

    @abstractmethod
    def prepare(self, run: Map, scratch: Scratch, examples: Sequence[Examples]) -> Sequence[Any]:
        """Do the part of fitting that is the same under all hyperparameters."""

    @abstractmethod
    def fit(
        self, run: Map, scratch: Scratch, wanted: Sequence[tuple[Any, Sequence[Hyperparameters]]]
    ) -> Sequence[Sequence[Fitted]]:
        """Fit each prepared set of examples under each of its hyperparameters."""

    def describe(self, chosen: Hyperparameters) -> dict[str, float]:
        """Name what validation has chosen."""
        return {}


class DefaultRecipe(Recipe):
    """Log scores of both families, in an image and its mirror image, under ridge weights."""

    matching = LogScoreVotes.matching
    # A small weight on the views' difference gains what mirroring gains on faces, and still tells
    # left from right when nothing else does.
    grid = tuple(Hyperparameters(*p) for p in [(0.1, 0.15), (0.02, 0.15), (0.5, 0.15), (0.1, 1.0)])
    spare = 1
    own_fragments_only = False

    def fold_quota(self, quota: Quota, classes: int, search: str) -> Quota:
        """Give a share of both families."""
        least = _WIDE_FOLD_FRAGMENTS if search in (ANYWHERE, TURNED) else _FOLD_FRAGMENTS
        return quota.at_most(max(least, _FOLD_SHARE * quota.total(classes)), classes)

    def inverse_temperature(self, classes: int) -> float:
        """Give what suits faces under changing light. Few classes' scores lie further apart."""
        return 2.75 * math.log(classes / 1.25)

    def prepare(self, run: Map, scratch: Scratch, examples: Sequence[Examples]) -> Sequence[Any]:
        """Compute the Gram matrices."""
        return ridge.prepare(run, scratch, examples)

    def fit(
        self, run: Map, scratch: Scratch, wanted: Sequence[tuple[Any, Sequence[Hyperparameters]]]
    ) -> Sequence[Sequence[Fitted]]:
        """Solve the regressions."""
        return ridge.fit(run, scratch, wanted)

    def describe(self, chosen: Hyperparameters) -> dict[str, float]:
        """Name the ridge's prior."""
        return {"penalty": chosen.penalty, "handedness": chosen.handedness}


class PaperRecipe(Recipe):
    """The 2008 paper: each class sums the log-likelihood ratios of its detected fragments."""

    matching = DetectionVotes.matching
    grid = (Hyperparameters(0, 0),)  # it has nothing to tune
    spare = 2  # a class that is left with one image gets no fragment
    own_fragments_only = True

    def fold_quota(self, quota: Quota, classes: int, search: str) -> Quota:
        """Give all the distinctive fragments, since they decide and their sum grows with them."""
        return Quota(quota.distinctive, 0)

    def inverse_temperature(self, classes: int) -> float:
        """Give what suits one web photograph of each person."""
        return 0.05

    def prepare(self, run: Map, scratch: Scratch, examples: Sequence[Examples]) -> Sequence[Any]:
        """Weigh the fragments."""
        return likelihood_ratios.fit(run, scratch, examples)

    def fit(
        self, run: Map, scratch: Scratch, wanted: Sequence[tuple[Any, Sequence[Hyperparameters]]]
    ) -> Sequence[Sequence[Fitted]]:
        """Give the same weights under any hyperparameters."""
        return [[ratios] * len(grid) for ratios, grid in wanted]


def recipe_for(settings: Settings) -> Recipe:
    """Give the recipe of the settings' preset."""
    return {"default": DefaultRecipe, "paper": PaperRecipe}[settings.preset]()
