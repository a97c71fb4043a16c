"""What training one fold costs, in processor time and in bytes."""

import math
from dataclasses import dataclass

from distfrag.fragments.correlation import moved_windows
from distfrag.pipeline.shape import FoldShape, Shape
from distfrag.training.features import TILE_FRAGMENTS, TILE_IMAGES
from distfrag.training.recipes import recipe_for
from distfrag.training.ridge import RETARGETINGS

# Seconds on one AVX-512 core. `jobs/stress/scale.py` compares the projections with real runs.
_PER_SHARED_CELL, _PER_INTEGRAL_PIXEL = 5e-9, 4e-10
_PER_DIRECT_CELL, _PER_DIRECT_PIXEL = 5e-9, 8e-11
_PER_THRESHOLDED_SCORE = 3e-9
_PER_CLASS_AND_PICK, _PER_COLUMN_AND_PICK = 1e-6, 5e-8
_PER_FEATURE_PASS = 1.5e-9
_PER_MULTIPLY, _PER_BYTE_MULTIPLY = 1.1e-11, 3.3e-12


def per_direct_cell(job: Shape) -> float:
    """Give the seconds to match one fragment in one image on its own."""
    return _shifts(job) * (_PER_DIRECT_CELL + _PER_DIRECT_PIXEL * job.area)


def matrix_seconds(job: Shape) -> float:
    """Give the seconds for the matrix, by the cheaper of the kernel's routes."""
    integrals = job.sources * job.columns * job.image_bytes
    shared = _shifts(job) * (job.cells * _PER_SHARED_CELL + integrals * _PER_INTEGRAL_PIXEL)
    return min(shared, job.cells * per_direct_cell(job))


def shortlist_seconds(job: Shape) -> float:
    """Give the seconds to search the windows' positions."""
    windows = len(moved_windows(job.settings.windows))
    shortlist = min(job.settings.shortlist * job.fragments, 2 * job.candidates)
    return shortlist * job.columns * (per_direct_cell(job) + windows * _PER_THRESHOLDED_SCORE / 2)


def _shifts(job: Shape) -> float:
    return job.poses * (max(job.settings.windows) + 1) ** 2 / 49


@dataclass(frozen=True)
class FoldCost:
    """From the matrix to one fold's weights."""

    job: Shape
    fold: FoldShape

    @property
    def matching_seconds(self) -> float:
        """To compute its features."""
        return self._scores * per_direct_cell(self.job)

    @property
    def seconds(self) -> float:
        """Of all its other tasks."""
        job, fold = self.job, self.fold
        per_pick = fold.classes * _PER_CLASS_AND_PICK + fold.columns * _PER_COLUMN_AND_PICK
        selection = fold.candidates * fold.columns * job.windows * _PER_THRESHOLDED_SCORE
        selection += fold.fragments * per_pick
        if not (unknowns := self._unknowns):
            return selection
        solves = 1 + RETARGETINGS * (unknowns < fold.images)
        each_prior = unknowns**3 / 6 + solves * fold.classes * (unknowns**2 + 1.5 * self._scores)
        gram = unknowns * fold.fragments * fold.images * _PER_BYTE_MULTIPLY
        passes = self._scores * (2 + solves / 2) * _PER_FEATURE_PASS
        return selection + passes + gram + fold.priors * each_prior * _PER_MULTIPLY

    @property
    def feature_bytes(self) -> int:
        """Stored for its features."""
        return 2 * self._scores

    @property
    def weight_bytes(self) -> int:
        """Of one set of weights."""
        return 4 * self.job.views * self.fold.fragments * self.fold.classes

    @property
    def detector_bytes(self) -> int:
        """Stored for its thresholds."""
        return 2 * self.fold.candidates * (14 + math.ceil(self.fold.columns / 8))

    @property
    def solver_bytes(self) -> int:
        """Stored while it is fitted: design and Gram matrix, each prior's factor and weights."""
        fold, unknowns = self.fold, self._unknowns
        tiles = math.ceil(unknowns / self._tile)
        triangle = 2 * unknowns**2 * (tiles + 1) // max(tiles, 1)
        dual = unknowns == fold.images
        parts = 2 * self.job.heads if dual else 1
        solution = self.weight_bytes + 4 * fold.images * fold.classes * bool(unknowns)
        copies = 1 if dual or not unknowns else 2 * (1 + RETARGETINGS)
        design = 2 * fold.fragments * fold.images * bool(unknowns)
        return design + (parts + fold.priors) * triangle + fold.priors * copies * solution

    @property
    def task_bytes(self) -> int:
        """Held by its largest task: for features, a tile of the Gram matrix, or held-out images."""
        job, fold = self.job, self.fold
        images, fragments = min(fold.images, TILE_IMAGES), min(fold.fragments, 8 * TILE_FRAGMENTS)
        planes = min(fragments, job.sources * job.channels) * math.prod(job.working)
        features = images * job.image_bytes + 2 * planes + 2 * job.views * fragments * images
        gram = 4 * (2 * job.heads + 4) * min(self._unknowns, self._tile) ** 2
        judging = 10 * job.views * fold.fragments * min(fold.held_out, TILE_IMAGES)
        pool = 3 * self.detector_bytes // 2
        return max(features, gram, pool, judging + 2 * self.weight_bytes * bool(fold.held_out))

    @property
    def _tile(self) -> int:
        """The most unknowns in a tile of the ridge's system."""
        return TILE_IMAGES if self._unknowns == self.fold.images else 2 * TILE_FRAGMENTS

    @property
    def _scores(self) -> int:
        return self.job.views * self.fold.fragments * (self.fold.images + self.fold.held_out)

    @property
    def _unknowns(self) -> int:
        """Of the ridge's system. The paper's recipe has none."""
        if recipe_for(self.job.settings).own_fragments_only:
            return 0
        return min(self.fold.images, 2 * self.fold.fragments)
