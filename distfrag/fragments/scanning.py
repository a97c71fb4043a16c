"""Weigh and add fragments' log scores at every place in large images.

The images are cut into overlapping tiles, which fill the NCC kernel's lanes. A fragment is
correlated once with each place in a tile, and that serves all the windows that contain the place.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates
from distfrag.fragments.lanes import LANES, dot_row, maximum, store, vectors, zeros
from distfrag.fragments.ncc_kernel import (
    Shifts,
    Workspace,
    fill_lanes,
    measure_placements,
    normalise,
    workspace,
)
from distfrag.fragments.templates import PERFECT_SCORE, Templates, blocks, prepare, stride
from distfrag.host.compiled import inlined, kernel, step

Floats = NDArray[np.float32]

#: A fragment is sought so many pixels from its place in a window.
RADIUS = STEP
#: A tile holds this many windows each way. With one more on each side, a row fills the registers.
_SIDE = 15
_REACH = _SIDE // 2 + RADIUS // STEP
_SPAN, _SHIFTS = 2 * _REACH + 1, tuple(range(-_REACH, _REACH + 1))


class Scanner:
    """A linear classifier on log scores, prepared to slide over images.

    Parameters
    ----------
    pixels : (source, channel, y, x) uint8
        The images that `fragments` are cut from. Their shape is the window's, and is even.
    weights : (fragment,)
        Each multiplies `-log(ceiling - NCC)`, for the best NCC within `RADIUS` and the window.
    """

    def __init__(
        self, pixels: NDArray[np.uint8], fragments: Candidates, weights: Floats, ceiling: float
    ) -> None:
        self._window = np.array(pixels.shape[2:]) // STEP
        self._weights, self._ceiling = weights.astype(np.float32), np.float32(ceiling)
        # Whether each can move left, up, right and down without leaving the window.
        boxes = fragments.boxes()
        self._free = np.hstack([boxes[:, :2] > 0, boxes[:, 2:] < pixels.shape[:1:-1]])
        margin = _SIDE // 2 * STEP
        tiles = np.pad(pixels, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
        middle = replace(fragments, top=fragments.top + margin, left=fragments.left + margin)
        self._templates = prepare(tiles, middle, _REACH, may_share=False)

    def __call__(self, images: Sequence[NDArray[np.uint8]]) -> list[Floats]:
        """Score every window of each `image[channel, y, x]`.

        Entry `[y, x]` of an image's result is for the window with its top left at `STEP * (x, y)`.
        """
        places = [np.array(image.shape[1:]) // STEP - self._window + 1 for image in images]
        grids = [-(-each // _SIDE) for each in places]
        tiles = [
            tile
            for image, grid in zip(images, grids, strict=True)
            for row in self._tiles(image, grid)
            for tile in row
        ]
        work = workspace(self._templates, signed=True)
        work = work._replace(placements=vectors(2 * _SPAN * _SPAN, np.float32))
        sums = np.empty((-(-len(tiles) // LANES), LANES, _SIDE, _SIDE), np.float32)
        lanes = np.zeros((LANES, *tiles[0].shape), np.int32)
        total = vectors(_SIDE * _SPAN, np.float32)
        for index, out in enumerate(sums):
            some = tiles[index * LANES : (index + 1) * LANES]
            np.stack(some, out=lanes[: len(some)])
            total[:] = 0
            linear = self._weights, self._ceiling, total.reshape(-1)
            _scan(self._templates, lanes, self._free, _SHIFTS, work, *linear)
            out[:] = total.reshape(_SIDE, _SPAN, LANES)[:, :_SIDE].transpose(2, 0, 1)
        ends = np.cumsum([grid.prod() for grid in grids])
        parts = np.split(sums.reshape(-1, _SIDE, _SIDE), ends)
        return [
            part.reshape(*grid, _SIDE, _SIDE).swapaxes(1, 2).reshape(grid * _SIDE)[:rows, :columns]
            for part, grid, (rows, columns) in zip(parts, grids, places, strict=False)
        ]

    def _tiles(self, image: NDArray[np.uint8], grid: NDArray[np.int64]) -> NDArray[np.int32]:
        """Cut an image's blocks into tiles, as `(row, column, channel, y, x)`."""
        packed = blocks(image)
        padded = np.zeros((len(packed), *(grid * _SIDE + self._window - 1)), np.int32)
        padded[:, : packed.shape[1], : packed.shape[2]] = packed
        every = sliding_window_view(padded, (len(packed), *(self._window + _SIDE - 1)))
        return every[0, ::_SIDE, ::_SIDE]


@kernel
def _scan(
    templates: Templates,
    tiles: NDArray[np.int32],
    free: NDArray[np.bool_],
    shifts: Shifts,
    work: Workspace,
    weights: Floats,
    ceiling: np.float32,
    total: Floats,
) -> None:
    """Add each template's weighted log scores to `total[y, x, tile]`, which is flattened."""
    for channel in range(tiles.shape[1]):
        fill_lanes(work, tiles[:, channel])
        height = width = 0
        own = slice(templates.channel_starts[channel], templates.channel_starts[channel + 1])
        for index in templates.direct[own]:
            template = templates.each[index]
            if height != template.height or width != template.width:
                height, width = template.height, template.width
                measure_placements(work, 0, height, width, template.y, work.grid.rows)
            _correlate(template, templates.direct_blocks, free[index], shifts, work)
            scale = np.float32(template.scale / PERFECT_SCORE)
            scores = work.placements.reshape(-1)
            _accumulate(scores, free[index], scale, ceiling, weights[index], total)


@step
def _correlate(
    template: Any, own: NDArray[np.int32], free: NDArray[np.bool_], shifts: Shifts, work: Workspace
) -> None:
    """Score one template at every place, into `work.placements`."""
    for dy in range(1 - _REACH - free[1], _REACH + free[3]):
        cross, at = zeros(shifts), template.own_blocks
        for y in range(template.y, template.y + template.height):
            for x in range(template.x, template.x + template.width):
                block, at = own[np.uintp(at)], at + 1
                cross = dot_row(cross, work.blocks, (y + dy) * stride(work.grid) + x, block)
        scores = maximum(normalise(cross, template, dy, shifts, work), 0)
        store(work.placements, (dy + _REACH) * _SPAN, scores)


@step
def _accumulate(
    scores: Floats,
    free: NDArray[np.bool_],
    scale: np.float32,
    ceiling: np.float32,
    weight: np.float32,
    total: Floats,
) -> None:
    """Take the best of the neighbouring placements, and add its weighted log score."""
    row = _SPAN * LANES
    a, b, c = scores[(1 - free[1]) * row :], scores[row:], scores[(1 + free[3]) * row :]
    tallest = scores[_SPAN * row :]
    for i in range(_SIDE * row):
        tallest[i] = max(a[i], b[i], c[i])
    a, b, c = tallest[(1 - free[0]) * LANES :], tallest[LANES:], tallest[(1 + free[2]) * LANES :]
    for i in range(_SIDE * row - 2 * LANES):
        total[i] -= weight * _log(ceiling - scale * max(a[i], b[i], c[i]))


#: A cubic in a float's mantissa m gives log2(1 + m) - m, divided by m (1 - m), to within 0.0001.
_CUBIC = tuple(map(np.float32, (0.43807325, -0.23669342, 0.08030730)))
_LN2, _ONE, _ULP, _BIAS = map(np.float32, (np.log(2), 1, 2**-23, 127))


@inlined
def _log(value: np.float32) -> np.float32:
    """Take a logarithm in a way that vectorises, and gives the same bits on every processor."""
    bits = np.float32(value).view(np.int32)
    m = np.float32(np.int32(bits & 0x7FFFFF)) * _ULP
    bend = m * (_ONE - m) * (_CUBIC[0] + m * (_CUBIC[1] + m * _CUBIC[2]))
    return np.float32((np.float32(bits) * _ULP - _BIAS + bend) * _LN2)
