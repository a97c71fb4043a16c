"""How large each part of a job is, as far as its images' headers tell."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import count_boxes
from distfrag.fragments.families import Quota
from distfrag.images.channels import COLOUR
from distfrag.images.decoding import colour_shape, detail_shape
from distfrag.images.photos import needs_finder
from distfrag.images.readable import in_grey
from distfrag.images.sources.entries import Entry
from distfrag.images.sources.framing import framing_for
from distfrag.images.sources.survey import Survey
from distfrag.images.working import COPIES, Framing
from distfrag.model.search import poses
from distfrag.settings import ANYWHERE, NEAR, Settings
from distfrag.stages.differences import pair_count
from distfrag.training.data import column_counts, source_counts
from distfrag.training.detectors import candidate_step
from distfrag.training.folds import FOLDS, fold_counts
from distfrag.training.recipes import recipe_for


def framed_already(found: Survey, settings: Settings) -> list[Entry]:
    """Give the training images whose boxes are known before any finder has run."""
    if not needs_finder(found.entries, settings):
        return found.training
    subjects = [entry for entry in found.training if entry.label != settings.background]
    return [entry for entry in subjects if entry.boxed] or subjects or found.training


class FoldShape(NamedTuple):
    """The sizes of one model's training."""

    candidates: int
    columns: int
    fragments: int
    images: int
    held_out: int
    classes: int
    priors: int  # the hyperparameters that it is fitted under


@dataclass(frozen=True)
class Shape:
    """A job's sizes. They are exact unless some images turn out to be identical."""

    settings: Settings
    class_sizes: NDArray[np.int64]  # training images
    test: int
    width: int  # of a working image
    aspect: float  # height over width
    channels: int
    coloured: bool
    search: str
    source_pixels: int  # of a typical image
    detail_pixels: int
    colour_bytes: int  # of an image's colour copy
    held_pixels: int  # while the largest image is decoded
    finds: bool  # whether it learns a finder
    unboxed: int  # the photos that the finder frames

    @classmethod
    def of(cls, found: Survey, settings: Settings, framing: Framing | None = None) -> Self:
        """Size a job from its survey. Without the pilot's `framing`, `auto` is taken for `near`."""
        framed, finds = framed_already(found, settings), needs_finder(found.entries, settings)
        search = framing.search if framing else settings.search
        framing = framing or framing_for(framed, settings)
        framing = framing if found.coloured else in_grey(framing)
        sizes = Counter(e.label for e in found.training if e.label != settings.background)
        return cls(
            settings,
            class_sizes=np.array([*sizes.values()]),
            test=len(found.entries) - len(found.training),
            width=framing.width,
            aspect=framing.height / framing.width,
            channels=len(framing.channels),
            coloured=COLOUR in framing.channels,
            search=NEAR if search == "auto" else search,
            source_pixels=round(statistics.mean(entry.area for entry in found.entries)),
            detail_pixels=math.prod(detail_shape(framed, framing)),
            colour_bytes=math.prod(colour_shape(found.entries, framing)),
            held_pixels=max(entry.held for entry in found.entries),
            finds=finds,
            unboxed=sum(not e.boxed for e in found.entries) * (finds and framed[0].boxed),
        )

    @property
    def classes(self) -> int:
        """How many there are."""
        return len(self.class_sizes)

    @property
    def training(self) -> int:
        """The training images."""
        return int(self.class_sizes.sum())

    @property
    def examples(self) -> int:
        """Those, and the copies made for classes with one image."""
        return int(self._with_copies.sum())

    @property
    def columns(self) -> int:
        """The images in the matrix."""
        return int(column_counts(self._with_copies, self.settings.most_images).sum())

    @property
    def sources(self) -> int:
        """The images that candidates are cut from."""
        counts = column_counts(self.class_sizes, self.settings.most_images)
        few = self.settings.most_images and self.settings.candidates != "all"
        return int((source_counts(counts) if few else counts).sum())

    @property
    def working(self) -> tuple[int, int]:
        """The working images' height and width."""
        return round(self.width * self.aspect), self.width

    @property
    def images(self) -> int:
        """All that are stored."""
        return self.examples + self.test

    @property
    def image_bytes(self) -> int:
        """Of one working image."""
        return self.channels * math.prod(self.working)

    @property
    def candidates(self) -> int:
        """The rows of the matrix."""
        possible = self.sources * self.channels * count_boxes(self.working, self.settings.sizes)
        return min(self.settings.candidate_count(self.search) or possible, possible)

    @property
    def cells(self) -> int:
        """Candidates times images."""
        return self.candidates * self.columns

    @property
    def windows(self) -> int:
        """The scores in a cell."""
        return len(self.settings.windows)

    @property
    def area(self) -> int:
        """A typical fragment's pixels."""
        return round(statistics.mean(self.settings.sizes) ** 2)

    @property
    def poses(self) -> float:
        """The near searches that make up one search. Half of a texture's are done twice."""
        return len(poses(self.search, self.working)) * (1.5 if self.search == ANYWHERE else 1)

    @property
    def views(self) -> int:
        """The image, and for the default recogniser its mirror image."""
        return recipe_for(self.settings).matching.views

    @property
    def heads(self) -> int:
        """The model's sets of weights: a colour model has another for grey images."""
        return 1 + self.coloured

    @property
    def fragments(self) -> int:
        """The most that will be selected, in both families."""
        quota = Quota.of(self.settings, self.classes, self.examples, self.search)
        return self._selected(quota, self.candidates)

    @property
    def final(self) -> FoldShape:
        """The fold that sees every image."""
        sizes = self.candidates, self.columns, self.fragments, self.examples
        return FoldShape(*sizes, held_out=0, classes=self.classes, priors=self.heads)

    @property
    def folds(self) -> list[FoldShape]:
        """The validation folds, of images and then of classes."""
        recipe, (of_images, of_classes) = recipe_for(self.settings), fold_counts(self.class_sizes)
        candidates, kept = self.candidates // candidate_step(self.candidates), 1 - 1 / FOLDS

        def fold(images: int, classes: int, priors: int) -> FoldShape:
            seen = round(kept * images)
            whole = Quota.of(self.settings, classes, seen, self.search)
            quota = recipe.fold_quota(whole, classes, self.search)
            fragments = self._selected(quota, round(kept * candidates))
            columns = round(kept * self.columns)
            return FoldShape(candidates, columns, fragments, seen, images - seen, classes, priors)

        of_images *= int(self.class_sizes.max()) > recipe.spare
        return of_images * [
            fold(self.examples, self.classes, len(recipe.grid) + self.heads - 1)
        ] + (of_classes * [fold(self.columns, round(kept * self.classes), self.heads)])

    @property
    def pairs(self) -> int:
        """The pairs of classes whose differences are mapped."""
        return pair_count(self.settings, self.classes, self.training)

    @property
    def _with_copies(self) -> NDArray[np.int64]:
        return np.where(self.class_sizes == 1, 1 + COPIES, self.class_sizes)

    def _selected(self, quota: Quota, candidates: int) -> int:
        return min(quota.distinctive * self.classes, candidates) + min(quota.compact, candidates)
