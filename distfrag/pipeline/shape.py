"""How large each part of a job is, as far as its images' headers tell."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Self

from distfrag.fragments.candidates import count_boxes
from distfrag.fragments.families import places
from distfrag.images.decoding import detail_shape
from distfrag.images.sources.survey import Survey, framing_for
from distfrag.images.working import COPIES
from distfrag.model.validation import fold_counts
from distfrag.settings import Settings
from distfrag.stages.differences import pair_count
from distfrag.stages.fit import fold_rows


@dataclass(frozen=True)
class Shape:
    """A job's sizes. They are exact unless some images turn out to be identical."""

    settings: Settings
    classes: int
    training: int  # images that candidates are cut from
    columns: int  # those, and the copies made for classes with one image
    test: int
    aspect: float  # height over width
    channels: int
    source_pixels: int  # of a typical image
    detail_pixels: int
    held_pixels: int  # while the largest image is decoded

    @classmethod
    def of(cls, found: Survey, settings: Settings) -> Self:
        """Size a job from its survey."""
        framing = framing_for(found.training, settings)
        sizes = Counter(entry.label for entry in found.training)
        return cls(
            settings,
            classes=len(sizes),
            training=len(found.training),
            columns=len(found.training) + COPIES * sum(size == 1 for size in sizes.values()),
            test=len(found.entries) - len(found.training),
            aspect=framing.height / framing.width,
            channels=max(1, len(framing.channels) - (not found.coloured)),
            source_pixels=round(statistics.mean(entry.area for entry in found.entries)),
            detail_pixels=math.prod(detail_shape(found.training, framing)),
            held_pixels=max(entry.held for entry in found.entries),
        )

    @property
    def working(self) -> tuple[int, int]:
        """The working images' height and width."""
        return round(self.settings.width * self.aspect), self.settings.width

    @property
    def images(self) -> int:
        """All that are stored."""
        return self.columns + self.test

    @property
    def image_bytes(self) -> int:
        """Of one working image."""
        return self.channels * math.prod(self.working)

    @property
    def candidates(self) -> int:
        """The rows of the matrix."""
        possible = self.training * self.channels * count_boxes(self.working, self.settings.sizes)
        wanted = self.settings.candidates
        return possible if wanted == "all" else min(wanted, possible)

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
    def views(self) -> int:
        """The image, and for the default recogniser its mirror image."""
        return 1 + self.settings.graded

    @property
    def fragments(self) -> int:
        """The most that will be selected, in both families."""
        return self._selected(self.candidates, compact=True)

    @property
    def folds(self) -> int:
        """Of images and of classes."""
        return sum(fold_counts(self.columns, self.classes))

    @property
    def fold_rows(self) -> int:
        """The candidates that a fold selects from."""
        return fold_rows(self.candidates, self.windows, self.columns)

    @property
    def fold_fragments(self) -> int:
        """The most that a fold selects."""
        return self._selected(self.fold_rows, compact=self.settings.graded)

    @property
    def pairs(self) -> int:
        """The pairs of classes whose differences are mapped."""
        return pair_count(self.settings, self.classes, self.training)

    def _selected(self, candidates: int, *, compact: bool) -> int:
        each, joint = places(self.settings, self.classes)
        return min(each * self.classes, candidates) + compact * min(joint, candidates)
