"""Find what tells one set of images from another: ranked patches, their groups, and maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from distfrag.differences.groups import group_patches
from distfrag.differences.ranking import Rows, Verdicts, judge, separate
from distfrag.differences.registration import Affine, Aligned, align, warp
from distfrag.differences.retina import Centres, Planes, Retina, scattered_centres
from distfrag.errors import InputError
from distfrag.settings import PAPER_PIXELS, DiffSettings

#: The SVM learns from at most so many images' worth of patches a side, and a patch's nearest
#: neighbour is sought among so many. Larger sides give a share from every image.
_SVM_IMAGES, _NEIGHBOUR_IMAGES = 2, 24
_FARTHEST_REACH = 128
#: A map is blurred by this many pixels at the paper's resolution, to bridge its centres.
_BLUR = 2
#: Images are the same if, once aligned and blurred, they nowhere differ by more than this many
#: deviations of their noise, kept within these bounds in grey levels.
_NOISE_DEVIATIONS, _SAME_WITHIN = 6, (2.5, 8)
#: On top of that, edges may be out of place by this many pixels.
_MISALIGNMENT = 0.5
#: A map that stays under this many grey levels shows only rounding, and is left blank.
_FAINTEST = 0.5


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

    @cached_property
    def map(self) -> NDArray[np.float32]:
        """The difference at each pixel, in grey levels, weighted by its patches' Eq. 3."""
        return np.array(
            Image.fromarray(self.small_map).resize(
                (self.shape[1], self.shape[0]), Image.Resampling.BILINEAR
            )
        )

    @property
    def peak(self) -> tuple[int, int] | None:
        """The `(x, y)` where the map is highest, or None if it is blank."""
        y, x = np.unravel_index(self.small_map.argmax(), self.small_map.shape)
        across, down = (np.array([x, y]) + 0.5) * self.shape[::-1] / self.small_map.shape[::-1]
        return (int(across), int(down)) if self.small_map.any() else None


@dataclass(frozen=True)
class Differences:
    """The marks of each image: the first side's, then the second's."""

    images: list[Marks]
    sigma: float | None  # None if there is no difference
    colour: bool  # whether colour was compared

    @property
    def different(self) -> bool:
        """Whether anything differs beyond position, size, exposure and noise."""
        return self.sigma is not None

    @property
    def maps(self) -> list[NDArray[np.float32]]:
        """One difference map an image, in that image's shape."""
        return [image.map for image in self.images]


def compare(
    images: Sequence[Planes],
    sides: Sequence[int],
    shapes: Sequence[tuple[int, ...]],
    settings: DiffSettings,
) -> Differences:
    """Compare side 0 with side 1.

    `images` have one size, and one or three planes of levels from 0 to 255. `shapes`
    are their original sizes, in which the results are given.
    """
    shape, random = images[0].shape[1:], np.random.default_rng(settings.seed)
    scale = min(1, math.sqrt(math.prod(shape) / PAPER_PIXELS))
    retina, colour = _retina(settings, scale), len(images[0]) > 1
    aligned = [
        align(images[0], image) if settings.align and index else Aligned(image, np.eye(3))
        for index, image in enumerate(images)
    ]
    if _all_repeated([image.planes for image in aligned], sides):
        blank = np.zeros(shape, np.float32)
        marks = [Marks(side, own, blank, [], 0) for side, own in zip(sides, shapes, strict=True)]
        return Differences(marks, None, colour)

    shared = scattered_centres(shape, settings.patches, random)
    centres = [
        shared if settings.shared_centres else random.integers(shape, size=shared.shape)
        for _ in images
    ]
    level = float(aligned[0].planes.mean())

    @lru_cache(maxsize=2 * _NEIGHBOUR_IMAGES)
    def patches(index: int) -> Rows:
        sampled = retina.sample(aligned[index].planes - level, centres[index])
        return sampled.reshape(settings.patches, -1)

    def pooled(side: int, most: int) -> Rows:
        """Gather `most` images' worth of patches, each image giving other centres."""
        members = np.flatnonzero(np.equal(sides, side)).tolist()
        each = math.ceil(settings.patches * min(1, most / len(members)))
        turns = np.arange(len(members) * each).reshape(-1, each) % settings.patches
        return np.concatenate([patches(i)[rows] for i, rows in zip(members, turns, strict=True)])

    taught = pooled(0, _SVM_IMAGES), pooled(1, _SVM_IMAGES)
    hyperplane, verdicts = separate(*taught, settings.sigma, settings.penalty)
    opposite = [pooled(side, _NEIGHBOUR_IMAGES) for side in (1, 0)]
    reader, marks = _Reader(retina, shape, scale, settings, level, random), []
    for index, (side, own) in enumerate(zip(sides, shapes, strict=True)):
        if len(images) == 2:  # the SVM has seen every patch
            verdict = verdicts[side]
        else:
            verdict = judge(hyperplane, patches(index), side, opposite[side])
        read = reader.read(patches(index), verdict, centres[index], aligned[index].affine, own)
        marks.append(Marks(side, own, *read))
    return Differences(marks, hyperplane.sigma, colour)


@lru_cache(maxsize=8)
def _retina(settings: DiffSettings, scale: float) -> Retina:
    overlaps = settings.radial_overlap, settings.angular_overlap
    retina = Retina(settings.rings, settings.fields_per_ring, *overlaps, settings.innermost * scale)
    if retina.reach > _FARTHEST_REACH:
        raise InputError(
            f"This retina would reach {retina.reach:,} pixels; "
            f"the limit is {_FARTHEST_REACH}. Use fewer rings."
        )
    return retina


def _all_repeated(images: Sequence[Planes], sides: Sequence[int]) -> bool:
    """Say whether every image is the same as one on the other side."""
    sided = list(zip(images, sides, strict=True))
    return all(
        any(_same(one, other) for other, theirs in sided if theirs != ours) for one, ours in sided
    )


def _same(one: Planes, other: Planes) -> bool:
    pair = gaussian_filter(np.stack([one, other]), (0, 0, _BLUR, _BLUR), truncate=3)
    difference = pair[0] - pair[1]
    # Blurring divides white noise by 2 sqrt(pi) times its radius.
    noise = (
        1.5
        * np.median(np.abs(one - other - difference)[0, ::2, ::2])
        / (2 * math.sqrt(math.pi) * _BLUR)
    )
    slope = np.hypot(*np.gradient(pair, axis=(2, 3))).min(axis=0)
    excess = (
        np.abs(difference)
        - _MISALIGNMENT * slope
        - np.clip(_NOISE_DEVIATIONS * noise, *_SAME_WITHIN)
    )
    return bool(excess[:, _BLUR:-_BLUR, _BLUR:-_BLUR].max() <= 0)


@dataclass(frozen=True)
class _Reader:
    """Turns one image's patches into its marks."""

    retina: Retina
    shape: tuple[int, ...]
    scale: float  # of the working images, against the paper's
    settings: DiffSettings
    level: float  # the brightness that was taken off the patches
    random: np.random.Generator
    covers: dict[bytes, Any] = field(default_factory=dict)  # sampling density, by set of centres

    def read(
        self,
        patches: Rows,
        verdicts: Verdicts,
        centres: Centres,
        affine: Affine,
        shape: tuple[int, ...],
    ) -> tuple[NDArray[np.float32], list[Group], float]:
        """Give an image's map, its groups and its patches' radius, in its own frame."""
        # A patch is 60 pixels wide, so its weight alone would place a mark only roughly. It is
        # shared among its fields by how far each is from the most similar patch on the other side.
        weights, misfit = verdicts.weights, np.square(patches - verdicts.nearest)
        shares = misfit.reshape(len(patches), -1, len(self.retina.fields)).mean(axis=1)
        shares *= (weights / (weights.max() or 1))[:, np.newaxis]
        small_map = np.nan_to_num(
            warp(self._map(shares, centres), np.linalg.inv(affine).astype(float))
        )
        if small_map.max() < _FAINTEST:
            return np.zeros_like(small_map), [], 0

        stretch = np.divide(shape, self.shape)[::-1]
        locations = (
            np.column_stack([centres[:, ::-1] + 0.5, np.ones(len(centres))]) @ affine[:2].T
        ) * stretch - 0.5
        inside = np.all((locations > -0.5) & (locations < np.subtract(shape[::-1], 0.5)), axis=1)
        merit = inside * (weights if self.settings.rank_by == "weight" else shares.sum(axis=1))
        top = np.argsort(-merit, kind="stable")[: min(self.settings.top, np.count_nonzero(merit))]
        groups = [top[members] for members in group_patches(patches[top], self.random)]
        looks = (
            self.retina.draw(
                patches[group[0]].reshape(-1, len(self.retina.fields)).mean(axis=0) + self.level
            )
            for group in groups
        )
        found = [
            Group(locations[group], weights[group], look)
            for group, look in zip(groups, looks, strict=True)
        ]
        return small_map, found, self.retina.reach * float(stretch.mean())

    def _map(self, shares: NDArray[np.float32], centres: Centres) -> Any:
        """Carry `(patch, field)` shares back to the pixels that the fields cover."""
        total = self.retina.spread(shares, centres, self.shape)
        if (key := centres.tobytes()) not in self.covers:
            cover = self.retina.spread(np.ones_like(shares), centres, self.shape)
            self.covers[key] = gaussian_filter(cover, _BLUR * self.scale) + 1e-6
        # Zeros beyond the edge fade it out: patches there are half made of repeated pixels.
        total = gaussian_filter(total, _BLUR * self.scale, mode="constant")
        return np.sqrt(total / self.covers[key])
