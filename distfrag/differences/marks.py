"""The result of a comparison."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops
from scipy import sparse

from distfrag.differences.inspection import Inspection


@dataclass(frozen=True)
class Group:
    """Similar patches among an image's heaviest. The first is their representative."""

    locations: NDArray[np.float64]  # (patch, 2): x and y in the image's own pixels
    weights: NDArray[np.float32]  # Eq. 3
    look: NDArray[np.float32]  # the representative's brightness; NaN beyond the retina


@dataclass(frozen=True)
class Marks:
    """What sets one image apart from the other side."""

    side: int
    shape: tuple[int, ...]  # of the image as it was given
    small_map: NDArray[np.float32]  # in the image's own frame, at the working size
    groups: list[Group]  # the one with the heaviest patch first
    radius: float  # of a patch, in the image's own pixels
    residual: sparse.csr_array | None = None  # marks too fine for `small_map`, at their own size
    inspection: Inspection | None = None  # of one image against many, whose map this then is

    @cached_property
    def map(self) -> NDArray[np.float32]:
        """The difference at each pixel of the image, in `unit`."""
        if self.inspection:
            return self.inspection.map
        enlarged = np.array(_resized(self.small_map, self.shape))
        if self.residual is not None:
            marks = np.asarray(_resized(self.residual.toarray(), self.shape))
            np.maximum(enlarged, marks, out=enlarged)
        return enlarged

    def picture(self, white: float) -> Image.Image:
        """Draw `map` in 8 bits, with a difference of `white` grey levels as 255."""
        if self.inspection:
            return Image.fromarray(np.rint(self.map * (255 / white)).clip(max=255).astype(np.uint8))
        levels = np.rint(self.small_map * (255 / white)).clip(max=255).astype(np.uint8)
        if self.residual is None:
            return _resized(levels, self.shape)
        marks = _resized(self.residual.toarray(), self.shape).point(lambda v: v * 255 / white)
        return ImageChops.lighter(_resized(levels, self.shape), marks)

    @property
    def unit(self) -> str:
        """What the map is measured in."""
        return "standard deviations" if self.inspection else "grey levels"

    @property
    def strength(self) -> float:
        """The map's highest value."""
        if self.inspection:
            return self.inspection.score
        parts = [self.small_map] if self.residual is None else [self.small_map, self.residual]
        return max(float(part.max()) for part in parts)

    @property
    def peak(self) -> tuple[int, int] | None:
        """The `(x, y)` where the map is highest, or None if it is blank."""
        if not self.strength:
            return None
        if self.inspection:
            return self.inspection.peak
        found = self.small_map
        if self.residual is not None and self.residual.max() >= found.max():
            found = self.residual
        y, x = np.unravel_index(found.argmax(), found.shape)
        across, down = (np.array([x, y]) + 0.5) * self.shape[::-1] / found.shape[::-1]
        return int(across), int(down)


@dataclass(frozen=True)
class Differences:
    """The marks of each image: the first side's, then the second's."""

    images: list[Marks]
    different: bool  # beyond position, size, exposure, noise and what varies within a side
    sigma: float | None  # of the SVM; None if every image has a copy on the other side
    colour: bool  # whether colour was compared
    small_contrast: NDArray[np.float32] | None = None  # `contrast` at the working size
    p_value: float | None = None  # that the sides are of one kind; None with too few images
    #: Left, top, right and bottom of each defect of a single image A, the worst first.
    boxes: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 4), np.int64))

    @cached_property
    def contrast(self) -> NDArray[np.float32] | None:
        """One map for the two sides, in the first image's shape, or None with too few images.

        It is in standard errors, and 0 where the sides do not differ significantly.
        """
        if self.small_contrast is None:
            return None
        return np.array(_resized(self.small_contrast, self.images[0].shape))

    @property
    def maps(self) -> list[NDArray[np.float32]]:
        """One difference map an image, in that image's shape."""
        return [image.map for image in self.images]


def _resized(plane: NDArray[np.generic], shape: tuple[int, ...]) -> Image.Image:
    return Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
