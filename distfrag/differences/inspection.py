"""The result of inspecting one image."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy from skimage.transform import AffineTransform

from distfrag.differences.defects import find_defects
from distfrag.differences.warping import Affine, Plane, warp
from distfrag.images import geometry


class CloseUp(NamedTuple):
    """A square around a defect."""

    window: tuple[int, ...]  # left, top, right and bottom in the image
    seen: Image.Image
    good: Image.Image  # the same place in the good image that is most like it there


@dataclass(frozen=True)
class Inspection:
    """Whether an image passes, and where it differs from the good ones."""

    cells: Plane  # the map, reduced, in the good images' frame
    affine: Affine  # from those cells to the image's pixels
    shape: tuple[int, ...]  # of the image
    threshold: float  # the highest score that passes

    @property
    def score(self) -> float:
        """The map's peak: by how many standard deviations the worst place is unlike good ones."""
        return float(self.cells.max())

    @property
    def passed(self) -> bool:
        """Whether the score is within the threshold."""
        return self.score <= self.threshold

    @property
    def peak(self) -> tuple[int, int]:
        """The `(x, y)` in the image where the map is highest."""
        row, column = divmod(int(self.cells.argmax()), self.cells.shape[1])
        x, y = self.transform([(column + 0.5, row + 0.5)])[0].clip(
            0, np.subtract(self.shape, 1)[::-1]
        )
        return int(x), int(y)

    @cached_property
    def map(self) -> Plane:
        """The score at each pixel of the image. It is 0 outside the good images' frame."""
        return self.map_at(self.shape)

    def map_at(self, shape: tuple[int, ...]) -> Plane:
        """Give `map` at another height and width."""
        to_cells = np.linalg.solve(self.affine, np.diag([*np.divide(self.shape, shape)[::-1], 1]))
        return np.nan_to_num(warp(self.cells, to_cells.astype(float), shape), copy=False)

    @cached_property
    def transform(self) -> AffineTransform:
        """Takes `(x, y)` in `cells` to the image."""
        return geometry.affine(matrix=self.affine)

    @cached_property
    def boxes(self) -> NDArray[np.int64]:
        """Each defect's left, top, right and bottom in the image, the worst first."""
        if not len(cells := self._defects[0]):
            return cells
        outlines = self.transform(cells[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)).reshape(
            -1, 4, 2
        )
        last = np.array(self.shape[::-1])
        starts = np.floor(outlines.min(axis=1)).clip(0, last - 1)
        return np.hstack([starts, np.ceil(outlines.max(axis=1)).clip(starts + 1, last)]).astype(
            np.int64
        )

    @property
    def box_scores(self) -> NDArray[np.float32]:
        """The map's peak in each of `boxes`."""
        return self._defects[1]

    @cached_property
    def _defects(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        return find_defects(self.cells, self.threshold)
