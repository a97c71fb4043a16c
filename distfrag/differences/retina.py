"""The 2005 paper's retina (2.1): rings of overlapping circular receptive fields.

A *patch* is the mean of the image over each field, around one centre. Centres are whole pixels,
so one sparse matrix takes any centre's surroundings to its patch.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from distfrag.host.compiled import kernel

Planes = NDArray[np.float32]  # (channel, y, x)
Centres = NDArray[np.int64]  # (patch, 2): row and column
Patches = NDArray[np.float32]  # (patch, channel, field)

#: Points that stand for a field's disc, for each pixel of its area, and at least.
_POINTS_PER_PIXEL, _FEWEST_POINTS = 24, 16
#: The side of a drawn patch, in pixels.
_DRAWN = 120
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Retina:
    """The defaults are the paper's: 23 x 35 fields that overlap by 10%."""

    rings: int = 23
    fields_per_ring: int = 35  # N_a
    radial_overlap: float = 1.1  # O_r
    angular_overlap: float = 1.1  # O_a
    innermost: float = 0.5  # rho_0, in pixels

    @cached_property
    def fields(self) -> NDArray[np.float64]:
        """Each field's `(y, x, radius)` about the centre, ring by ring."""
        k0 = math.pi * self.angular_overlap / self.fields_per_ring
        k1 = (self.radial_overlap + k0) / (self.radial_overlap - k0)
        rho, theta = np.meshgrid(
            self.innermost * k1 ** np.arange(self.rings),
            np.arange(self.fields_per_ring) * math.tau / self.fields_per_ring,
            indexing="ij",
        )
        return np.stack([rho * np.sin(theta), rho * np.cos(theta), k0 * rho], axis=-1).reshape(
            -1, 3
        )

    @cached_property
    def reach(self) -> int:
        """The farthest pixel that a patch reads."""
        return math.floor(np.max(self.fields[:, 1] + self.fields[:, 2])) + 1

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """`(field, pixel)` weights: the mean of the interpolated image over each disc."""
        counts = np.maximum(
            np.ceil(_POINTS_PER_PIXEL * np.pi * self.fields[:, 2] ** 2 / 2), _FEWEST_POINTS / 2
        ).astype(int)
        field = np.repeat(np.arange(len(counts)), counts)
        # A sunflower spiral covers a disc evenly; with each point's opposite, it is centred too.
        step = np.arange(len(field)) - np.repeat(counts.cumsum() - counts, counts)
        spiral = np.sqrt((step + 0.5) / counts[field]) * np.exp(1j * _GOLDEN_ANGLE * step / 2)
        field, spiral = np.tile(field, 2), np.concatenate([spiral, -spiral])
        y, x, radius = self.fields[field].T
        y, x = y + radius * spiral.imag + self.reach, x + radius * spiral.real + self.reach
        side, weights, pixels = 2 * self.reach + 1, [], []
        for row, column in (
            (np.floor(y) + down, np.floor(x) + right) for down, right in np.ndindex(2, 2)
        ):
            weights.append((1 - abs(row - y)) * (1 - abs(column - x)) / (2 * counts[field]))
            pixels.append((row * side + column).astype(int))
        entries = np.concatenate(weights), (np.tile(field, 4), np.concatenate(pixels))
        return sparse.csr_array(entries, shape=(len(counts), side * side)).astype(np.float32)

    def sample(self, planes: Planes, centres: Centres) -> Patches:
        """Take a patch of `planes[channel, y, x]` around each of `centres`.

        Beyond its edges, an image goes on as its edge pixels do.
        """
        padded = np.pad(planes, ((0, 0), (self.reach,) * 2, (self.reach,) * 2), mode="edge")
        patches = np.empty((len(centres), len(planes), len(self.fields)), np.float32)
        for channel, plane in enumerate(padded):
            for rows in _batches(len(centres)):
                corners = centres[rows, 0] * plane.shape[1] + centres[rows, 1]
                around = np.empty((self.matrix.shape[1], len(corners)), np.float32)
                _gather(plane.ravel(), self._offsets(plane), corners, around)
                patches[rows, channel] = (self.matrix @ around).T
        return patches

    def spread(
        self, values: NDArray[np.float32], centres: Centres, shape: tuple[int, ...]
    ) -> NDArray[np.float32]:
        """Carry `(patch, field)` values back to pixels: the transpose of sampling one plane."""
        plane = np.zeros((shape[0] + 2 * self.reach, shape[1] + 2 * self.reach), np.float32)
        for rows in _batches(len(centres)):
            corners = centres[rows, 0] * plane.shape[1] + centres[rows, 1]
            _scatter(plane.ravel(), self._offsets(plane), corners, self._transpose @ values[rows].T)
        return plane[self.reach : -self.reach, self.reach : -self.reach]

    def compress(self, patches: Patches) -> NDArray[np.float32]:
        """Give patches as shorter rows, with the same distances between them.

        The inner rings have far more fields than the pixels under them, so their values lie in a
        small subspace. Nothing is lost by giving them in its orthonormal basis.
        """
        inner = len(self._inner_basis)
        fields = patches.reshape(-1, len(self.fields))
        parts = fields[:, :inner] @ self._inner_basis, fields[:, inner:]
        return np.concatenate(parts, axis=1).reshape(len(patches), -1)

    @cached_property
    def _inner_basis(self) -> NDArray[np.float32]:
        """`(field, dimension)`, for as many inner fields as saves most dimensions."""
        ends = range(self.fields_per_ring, len(self.fields) + 1, self.fields_per_ring)
        pixels = {end: np.unique(self.matrix.indices[: self.matrix.indptr[end]]) for end in ends}
        inner = max(ends, key=lambda end: end - len(pixels[end]))
        return np.asarray(np.linalg.qr(self.matrix[:inner][:, pixels[inner]].toarray())[0])

    @cached_property
    def _transpose(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    def _offsets(self, padded: NDArray[np.float32]) -> NDArray[np.int64]:
        """Say how far each pixel of a centre's surroundings lies from the first, in memory."""
        steps = np.arange(2 * self.reach + 1)
        return np.ravel(steps[:, np.newaxis] * padded.shape[1] + steps)

    def draw(self, patch: NDArray[np.float32]) -> NDArray[np.float32]:
        """Show one plane of a patch as the retina sees it. Beyond the last ring it is NaN."""
        return np.append(patch, np.float32(np.nan))[self._nearest_fields]

    @cached_property
    def _nearest_fields(self) -> NDArray[np.int64]:
        y, x = np.mgrid[-1 : 1 : _DRAWN * 1j, -1 : 1 : _DRAWN * 1j] * self.reach
        _, rho, radius = self.fields[:: self.fields_per_ring].T
        ring = np.searchsorted(rho + radius / self.radial_overlap, np.hypot(y, x))
        around = (
            np.rint(np.arctan2(y, x) / math.tau * self.fields_per_ring).astype(int)
            % self.fields_per_ring
        )
        return np.asarray(np.minimum(ring * self.fields_per_ring + around, len(self.fields)))


def _batches(count: int) -> list[slice]:
    """Take centres a few at a time, so that their surroundings stay within the cache."""
    return [slice(start, start + 64) for start in range(0, count, 64)]


@kernel
def _gather(
    plane: NDArray[np.float32],
    offsets: NDArray[np.int64],
    corners: NDArray[np.int64],
    around: NDArray[np.float32],
) -> None:
    for pixel in range(len(offsets)):
        for patch in range(len(corners)):
            around[pixel, patch] = plane[np.uintp(corners[patch] + offsets[pixel])]


@kernel
def _scatter(
    plane: NDArray[np.float32],
    offsets: NDArray[np.int64],
    corners: NDArray[np.int64],
    around: NDArray[np.float32],
) -> None:
    for pixel in range(len(offsets)):
        for patch in range(len(corners)):
            plane[np.uintp(corners[patch] + offsets[pixel])] += around[pixel, patch]


def scattered_centres(shape: tuple[int, ...], count: int, random: np.random.Generator) -> Centres:
    """Draw centres at random but evenly, so that no small mark falls in a gap between them."""
    # The additive recurrence on the plastic number fills a square with few gaps.
    steps = np.arange(count)[:, np.newaxis] * np.array([0.7548776662466927, 0.5698402909980532])
    return np.asarray((random.random(2) + steps) % 1 * shape, np.int64)
