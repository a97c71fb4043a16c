"""Fragments made ready for the NCC kernel: their sums, and the cheaper route for each.

Boxes and shifts fall on even pixels, so the kernel sees an image as a grid of 2 x 2 *blocks*,
each one int32. All lengths here are in blocks.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates
from distfrag.host.compiled import inlined, kernel

#: Subtracting this from pixels keeps the sums of a 32 x 32 fragment within float32's 24 bits.
MID_GREY = 128
#: Flipping these bits subtracts that from each pixel of a block.
CENTRING = MID_GREY * 0x01010101
#: The stored value of NCC = 1. The last 16-bit value is left to mean "not computed".
PERFECT_SCORE = 65534
#: The most templates that share one integral image; their running maxima then stay in cache.
LONGEST_RUN = 2048

# What the shared route costs, in units of one block of the direct route (measured).
_COST_OF_INTEGRAL_BLOCK = 5
_COST_OF_LOOK_UPS = 4

#: All that the kernel needs to know of one fragment. Offsets count vectors.
TEMPLATE = np.dtype(
    [
        *((name, np.int16) for name in ("y", "x", "height", "width")),
        ("own_blocks", np.int32),  # where its own begin in `Templates.direct_blocks`
        ("rows_below", np.int32),
        ("corner", np.int32),  # offset of the box in an integral image of products
        ("down", np.int32),  # from there to its bottom edge
        ("across", np.int32),  # and to its right edge
        ("placement", np.int32),  # offset of the unshifted row of placements
        ("bias", np.int32),  # what centring the target adds to the cross term
        ("minus_mean", np.float32),
        ("minus_mean_error", np.float32),  # what float32 drops from `minus_mean`
        ("scale", np.float32),  # pixels * PERFECT_SCORE / norm, or 0 if flat
    ]
)
#: Consecutive templates of one image and channel, the box around them, and their route.
RUN = np.dtype(
    [
        (name, np.int32)
        for name in (
            "start",
            "stop",
            "plane",
            "channel",
            "top",
            "left",
            "bottom",
            "right",
            "shared",
        )
    ]
)


class Grid(NamedTuple):
    """The sizes that fix where the kernel keeps what."""

    rows: int
    columns: int
    reach: int  # the largest shift
    shapes: int  # how many different (height, width) have their placements measured at once


@inlined
def stride(grid: Grid) -> int:
    """Give the length of a row with a margin on each side, so sideways shifts need no checks."""
    return grid.columns + 2 * grid.reach


class Templates(NamedTuple):
    """Fragments as the kernel reads them."""

    grid: Grid
    each: NDArray[Any]  # TEMPLATE
    runs: NDArray[Any]  # RUN: those that take the shared route
    direct: NDArray[np.int64]  # the templates outside shared runs, in the order to score them
    direct_blocks: NDArray[np.int32]  # their blocks, end to end, so that reading them never waits
    channel_starts: NDArray[np.int64]  # (channel + 1,): where each channel begins in `direct`
    shapes: NDArray[np.int64]  # (shape, 2): height and width
    planes: NDArray[np.int32]  # (plane, row, column): centred blocks that shared runs are cut from


def blocks(pixels: NDArray[np.uint8], *, centred: bool = False) -> NDArray[np.int32]:
    """Pack each 2 x 2 block into one number. No box or shift reaches an odd last row or column."""
    *outer, height, width = pixels.shape
    packed = np.empty((math.prod(outer), height // STEP, width // STEP), np.int32)
    planes = np.ascontiguousarray(pixels).reshape(-1, height, width)
    planes.flags.writeable = False  # whatever it was, so that one compiled form serves
    _pack(planes, packed, CENTRING * centred)
    return packed.reshape(*outer, *packed.shape[1:])


@kernel
def _pack(planes: NDArray[np.uint8], packed: NDArray[np.int32], flip: int) -> None:
    for plane in range(len(packed)):
        for y in range(packed.shape[1]):
            upper, lower = planes[plane, 2 * y], planes[plane, 2 * y + 1]
            for x in range(packed.shape[2]):
                left, right = np.uintp(2 * x), np.uintp(2 * x + 1)
                block = upper[left] | upper[right] << 8 | lower[left] << 16 | lower[right] << 24
                packed[plane, y, x] = block ^ flip


def prepare(
    pixels: NDArray[np.uint8], candidates: Candidates, reach: int, *, may_share: bool
) -> Templates:
    """Describe candidates cut from `pixels[source, channel, y, x]`, for shifts up to `reach`."""
    _, channels, height, width = pixels.shape
    place = candidates.source.astype(np.int64) * channels + candidates.channel
    cut_from = np.bincount(place) > 0
    planes = blocks(pixels[np.divmod(np.flatnonzero(cut_from), channels)], centred=True)
    boxes = np.stack([candidates.top, candidates.left, candidates.height, candidates.width]) // STEP
    in_use = np.zeros((boxes[2].max() + 1, boxes[3].max() + 1), np.bool_)
    in_use[boxes[2], boxes[3]] = True
    shapes = np.ascontiguousarray(np.argwhere(in_use))

    each, runs = np.empty(len(candidates), TEMPLATE), np.empty(len(candidates), RUN)
    plane, channel = (cut_from.cumsum() - 1)[place], candidates.channel.copy()
    shape = (in_use.cumsum() - 1).reshape(in_use.shape)[boxes[2], boxes[3]]
    each["y"], each["x"], each["height"], each["width"] = boxes
    runs = runs[: _group(each, runs, plane, channel, may_share)]
    # The direct route takes one shape at a time, whose placements then stay in the cache.
    grid = Grid(height // STEP, width // STEP, reach, len(shapes) if runs["shared"].any() else 1)
    _locate(each, grid, shape % grid.shapes)
    _measure(each, runs, planes, np.zeros((grid.rows + 1, grid.columns + 1, 2), np.int64))

    # Neighbours of one shape read the same placements, and their loops are equally long.
    direct = np.flatnonzero(np.repeat(runs["shared"] == 0, runs["stop"] - runs["start"]))
    keys = candidates.channel[direct], shape[direct], boxes[0, direct], boxes[1, direct]
    order = np.ravel_multi_index(keys, (channels, len(shapes), grid.rows, grid.columns))
    direct = direct[np.argsort(order)]
    starts = np.searchsorted(candidates.channel[direct], np.arange(channels + 1))
    own = np.empty(np.dot(boxes[2, direct].astype(int), boxes[3, direct]), np.int32)
    _line_up(each, direct, plane, planes, own)
    shared = runs[runs["shared"] == 1]
    planes, shared["plane"] = planes[shared["plane"]], np.arange(len(shared))
    return Templates(grid, each, shared, direct, own, starts, shapes, planes)


def moved(templates: Templates, y: int, x: int) -> Templates:
    """Put every template's top left at one place, or as near as fits. None may be shared."""
    each, grid = templates.each.copy(), templates.grid
    each["y"] = np.minimum(y, grid.rows - each["height"])
    each["x"] = np.minimum(x, grid.columns - each["width"])
    _locate(each, grid, np.zeros(len(each), np.int64))
    return templates._replace(each=each)


@kernel
def _line_up(
    each: NDArray[Any],
    direct: NDArray[np.int64],
    plane: NDArray[np.int64],
    planes: NDArray[np.int32],
    own: NDArray[np.int32],
) -> None:
    at = 0
    for index in direct:
        template = each[index]
        template.own_blocks = at
        for y in range(template.y, template.y + template.height):
            for x in range(template.x, template.x + template.width):
                own[at] = planes[plane[index], y, x]
                at += 1


@kernel
def _locate(each: NDArray[Any], grid: Grid, slot: NDArray[np.int64]) -> None:
    span = 2 * grid.reach + 1
    for index in range(len(each)):
        template = each[index]
        y, x, height, width = template.y, template.x, template.height, template.width
        template.rows_below = grid.rows - y - height
        template.corner = (y * (grid.columns + 1) + x) * span
        template.down = height * (grid.columns + 1) * span
        template.across = width * span
        template.placement = (y * grid.shapes + slot[index]) * stride(grid) + x


@kernel
def _group(
    each: NDArray[Any],
    runs: NDArray[Any],
    plane: NDArray[np.int64],
    channel: NDArray[np.int16],
    may_share: bool,
) -> int:
    """Split the templates into runs, choose each one's route, and say how many there are."""
    start = count = 0
    while start < len(plane):
        run, saving = runs[count], 0
        run.start, run.stop, run.plane, run.channel = start, start, plane[start], channel[start]
        run.top, run.left, run.bottom, run.right = each[start].y, each[start].x, 0, 0
        for index in range(start, min(start + LONGEST_RUN, len(plane))):
            if plane[index] != run.plane:
                break
            template = each[index]
            run.top, run.left = min(run.top, template.y), min(run.left, template.x)
            run.bottom = max(run.bottom, template.y + template.height)
            run.right = max(run.right, template.x + template.width)
            run.stop += 1
            saving += template.height * template.width - _COST_OF_LOOK_UPS
        area = (run.bottom - run.top) * (run.right - run.left)
        run.shared = may_share and saving > area * _COST_OF_INTEGRAL_BLOCK
        start, count = run.stop, count + 1
    return count


@kernel
def _measure(
    each: NDArray[Any], runs: NDArray[Any], planes: NDArray[np.int32], integral: NDArray[np.int64]
) -> None:
    """Find each template's mean and norm from integral images of its run's box."""
    for run in runs:
        for y in range(run.top, run.bottom):
            total = squares = 0
            for x in range(run.left, run.right + 1):
                integral[y + 1, x, 0] = integral[y, x, 0] + total
                integral[y + 1, x, 1] = integral[y, x, 1] + squares
                block = planes[run.plane, y, min(x, run.right - 1)]
                for byte in range(4):
                    pixel = (block >> 8 * byte & 0xFF ^ MID_GREY) - MID_GREY
                    total, squares = total + pixel, squares + pixel * pixel
        for index in range(run.start, run.stop):
            template = each[index]
            pixels = 4 * template.height * template.width
            total, squares = _box(integral, template, 0), _box(integral, template, 1)
            spread = pixels * squares - total * total
            template.bias = -MID_GREY * total
            template.minus_mean = -total / pixels
            template.minus_mean_error = -total / pixels - template.minus_mean
            template.scale = pixels * PERFECT_SCORE / np.sqrt(spread) if spread else 0.0


@inlined
def _box(integral: NDArray[np.int64], box: Any, power: int) -> Any:
    bottom, right = box.y + box.height, box.x + box.width
    above = integral[box.y, right, power] - integral[box.y, box.x, power]
    return integral[bottom, right, power] - integral[bottom, box.x, power] - above
