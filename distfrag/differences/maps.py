"""Turn an image's weighted patches into its map and its groups."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import gaussian_filter
lazy from skimage.transform import AffineTransform

from distfrag.differences.groups import group_patches
from distfrag.differences.marks import Group, Marks
from distfrag.differences.residuals import max_pooled
from distfrag.differences.retina import Centres, Patches, Retina
from distfrag.differences.warping import warp
from distfrag.settings import DiffSettings

#: A map is blurred by this many pixels at the paper's resolution, to bridge its centres.
_BLUR = 2
#: A map that stays under this many grey levels shows only rounding, and is left blank.
_FAINTEST = 0.5
#: Patches blur a mark of under so many working pixels, or lose all but this share of its strength.
_SMALL_MARK, _FADED = 400, 1 / 3


class Weighted(NamedTuple):
    """One image's patches, and how they stand against the other side."""

    centres: Centres  # in the first image's frame
    patches: Patches
    weights: NDArray[np.float32]  # Eq. 3
    nearest: Patches  # the most similar patch on the other side


class Source(NamedTuple):
    """The image that patches came from."""

    side: int
    shape: tuple[int, ...]  # as it was given
    transform: AffineTransform  # from the first image's frame to its own, at the working size
    residual: sparse.csr_array | None  # against its near-copies


@dataclass(frozen=True)
class Mapper:
    """What the images of one comparison share."""

    retina: Retina
    shape: tuple[int, ...]  # the working size
    scale: float  # of that, against the paper's
    settings: DiffSettings
    level: float  # the brightness that was taken off the patches
    random: np.random.Generator
    _covers: dict[bytes, Any] = field(default_factory=dict)  # sampling density, by set of centres

    def map(self, weighted: Weighted) -> NDArray[np.float32]:
        """Give an image's map in the common frame, in grey levels."""
        return np.asarray(self._map(_shares(weighted), weighted.centres))

    def marks(self, weighted: Weighted, source: Source) -> Marks:
        """Give an image's map and groups, in its own frame."""
        shares, weights = _shares(weighted), weighted.weights
        small_map = self._map(shares, weighted.centres)
        small_map = np.nan_to_num(warp(small_map, source.transform.inverse.params))
        places = source.transform(weighted.centres[:, ::-1] + 0.5)
        merit = shares.mean(axis=1)

        if (residual := _too_fine(source.residual, small_map)) is not None:
            pooled = max_pooled(residual, self.shape).astype(np.float32)
            small_map = np.maximum(small_map, gaussian_filter(pooled, _BLUR * self.scale))
            nearby = gaussian_filter(np.square(pooled), self.retina.reach / 4)
            merit += nearby[*(places[:, ::-1].astype(int).clip(0, np.subtract(self.shape, 1))).T]
        elif small_map.max() < _FAINTEST:
            return Marks(source.side, source.shape, np.zeros_like(small_map), [], 0)

        stretch = np.divide(source.shape, self.shape)[::-1]
        inside = np.all((places > 0) & (places < self.shape[::-1]), axis=1)
        merit = inside * (weights if self.settings.rank_by == "weight" else merit)
        top = np.argsort(-merit, kind="stable")[: min(self.settings.top, np.count_nonzero(merit))]
        groups = self._groups(weighted, top, places * stretch - 0.5)
        radius = self.retina.reach * float(stretch.mean())
        return Marks(source.side, source.shape, small_map, groups, radius, residual)

    def _groups(self, weighted: Weighted, top: NDArray[np.int64], locations: Any) -> list[Group]:
        patches = weighted.patches
        rows = patches.reshape(len(patches), -1)[top]
        return [
            Group(
                locations[group],
                weighted.weights[group],
                self.retina.draw(patches[group[0]].mean(axis=0) + self.level),
            )
            for group in (top[members] for members in group_patches(rows, self.random))
        ]

    def _map(self, shares: NDArray[np.float32], centres: Centres) -> Any:
        """Carry `(patch, field)` shares back to the pixels that the fields cover."""
        total = self.retina.spread(shares, centres, self.shape)
        if (key := centres.tobytes()) not in self._covers:
            cover = self.retina.spread(np.ones_like(shares), centres, self.shape)
            self._covers[key] = gaussian_filter(cover, _BLUR * self.scale) + 1e-6
        # Zeros beyond the edge fade it out: patches there are half made of repeated pixels.
        total = gaussian_filter(total, _BLUR * self.scale, mode="constant")
        return np.sqrt(total / self._covers[key])


def _shares(weighted: Weighted) -> NDArray[np.float32]:
    """Give each `(patch, field)` its part of the squared difference."""
    # A patch is 60 pixels wide, so its weight alone would place a mark only roughly. It is
    # shared among its fields by how far each is from the most similar patch on the other side.
    misfit, weights = weighted.patches - weighted.nearest, weighted.weights
    shares = np.einsum("pcf,pcf->pf", misfit, misfit)
    shares *= (weights / (weights.max() or 1) / misfit.shape[1])[:, np.newaxis]
    return np.asarray(shares)


def _too_fine(residual: sparse.csr_array | None, small_map: Any) -> sparse.csr_array | None:
    """Keep a residual that the patches cannot show. Otherwise it only adds the jitter of edges."""
    if residual is None or not residual.nnz:
        return None
    there = small_map[max_pooled(residual, small_map.shape) > 0]
    return residual if there.size < _SMALL_MARK or there.max() < _FADED * residual.max() else None
