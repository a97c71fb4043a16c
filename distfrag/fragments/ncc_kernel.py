"""The inner loops of Eq. 1, on `LANES` target images at a time.

Each operation handles a *row* of placements: every sideways shift of one fragment at one
vertical shift. The tuple `shifts` lists the sideways shifts. Its length is part of its type, so
the compiler keeps a row in registers. Lengths are in blocks, as in `templates`.

There are two routes to a placement's cross term. `_direct` multiplies it out. `_shared` sums
the product of a source and a target into an integral image, from which any candidate of that
source needs four look-ups. Both hand the same exact integer to `normalise`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.lanes import (
    LANES,
    OPERAND,
    dot4,
    dot_row,
    fma,
    inverse_root,
    keep_bits,
    load,
    load_row,
    maximum,
    pick,
    store,
    store_operand,
    store_uint16,
    to_float,
    vectors,
    zeros,
)
from distfrag.fragments.templates import CENTRING, MID_GREY, Grid, Templates, stride
from distfrag.host.compiled import inlined, kernel, step

Shifts = tuple[int, ...]
Vectors = NDArray[Any]
Row = Any  # a `Lanes` value, which exists only in compiled code


class Workspace(NamedTuple):
    """What the kernel knows of the images in the lanes, and its scratch memory."""

    grid: Grid
    bits: int  # those of a score that count: all, or all but the sign
    line: Vectors  # (column,): one row of blocks, on its way in
    blocks: Vectors  # (row, column, OPERAND)
    moments: Vectors  # (row + 1, column + 1, 2): integral images of pixels and of their squares
    sums: Vectors  # (row, shape, column): sum of the placement there
    inverse_norms: Vectors  # likewise; 0 for a placement that is flat or leaves the image
    raised: Vectors  # (row + 1, column + 1, shift): integral images of source x raised target
    lowered: Vectors  # likewise, for the opposite vertical shift
    best: Vectors  # (template, radius): a run's best scores so far
    placements: Vectors  # (shift, shift): one template's scores


def workspace(templates: Templates, *, signed: bool) -> Workspace:
    """Allocate the memory for one call of `correlate`."""
    grid, runs = templates.grid, templates.runs
    span = 2 * grid.reach + 1
    padded, corners = grid.rows * (grid.columns + span - 1), (grid.rows + 1) * (grid.columns + 1)
    longest = int((runs["stop"] - runs["start"]).max(initial=0))
    products = corners * span if len(runs) else 1  # only the shared route integrates them
    return Workspace(
        grid,
        bits=-1 if signed else 2**31 - 1,
        line=vectors(grid.columns, np.int32),
        blocks=vectors(padded * OPERAND, np.int32),
        moments=vectors(2 * corners, np.int32),
        sums=vectors(padded * grid.shapes, np.float32),
        inverse_norms=vectors(padded * grid.shapes, np.float32),
        raised=vectors(products, np.int32),
        lowered=vectors(products, np.int32),
        best=vectors(longest * grid.reach, np.float32),
        placements=vectors(span * span, np.float32),
    )


@kernel
def correlate(
    templates: Templates,
    images: NDArray[np.int32],
    windows: NDArray[np.int8],
    shifts: Shifts,
    work: Workspace,
    out: NDArray[np.uint16],
) -> None:
    """Fill `out[template, window, image]` with the best score in each window.

    `windows[template, window]` holds the `(top, left, bottom, right)` shifts; if it has one
    row, all templates share it. `images[image, channel]` must fill the lanes at least once.
    """
    top, bottom = work.grid.rows, 0
    for template in templates.each:
        top, bottom = min(top, template.y), max(bottom, template.y)
    for lane in range(0, len(images), LANES):
        first = min(lane, len(images) - LANES)  # the last lanes overlap rather than overrun
        for channel in range(images.shape[1]):
            fill_lanes(work, images[first:, channel])
            if len(templates.runs):
                for shape in range(len(templates.shapes)):
                    height, width = templates.shapes[shape, 0], templates.shapes[shape, 1]
                    measure_placements(work, shape, height, width, top, bottom)
            for run in templates.runs:
                if run.channel == channel:
                    source = templates.planes[run.plane]
                    rows = slice(run.start, run.stop)
                    _shared(
                        templates.each[rows],
                        run,
                        source,
                        windows[0],
                        shifts,
                        work,
                        out[rows, :, first:],
                    )
            _direct(templates, channel, bottom, windows, shifts, work, out[:, :, first:])


@step
def fill_lanes(work: Workspace, images: NDArray[np.int32]) -> None:
    """Put images in the lanes, and integrate their centred pixels and the squares of those."""
    grid = work.grid
    down = 2 * (grid.columns + 1)
    for y in range(grid.rows):
        for x in range(grid.columns):
            for lane in range(LANES):
                work.line[x, lane] = images[lane, y, x]
        total = squares = zeros((0,))
        for x in range(grid.columns):
            block = load(work.line, x)
            store_operand(work.blocks, y * stride(grid) + grid.reach + x, block)
            centred = dot4(zeros((0,)), block, 0x01010101) - 4 * MID_GREY
            total = total + centred
            squares = dot4(squares, block, block ^ CENTRING) - centred * MID_GREY
            above = y * down + 2 * (x + 1)
            store(work.moments, above + down, load(work.moments, above) + total)
            store(work.moments, above + down + 1, load(work.moments, above + 1) + squares)


@inlined
def _box(integral: Vectors, corner: int, down: int, across: int, like: Shifts) -> Row:
    """Sum a box from the four corners of an integral image. Overflow on the way cancels."""
    above = load_row(integral, corner + across, like) - load_row(integral, corner, like)
    below = load_row(integral, corner + down + across, like) - load_row(
        integral, corner + down, like
    )
    return below - above


@step
def measure_placements(
    work: Workspace, slot: int, height: int, width: int, top: int, bottom: int
) -> None:
    """Find the sum and norm of every placement of a shape in reach of rows `top` to `bottom`."""
    grid = work.grid
    down = 2 * (grid.columns + 1)
    for y in range(max(top - grid.reach, 0), min(bottom + grid.reach, grid.rows - height) + 1):
        at = (y * grid.shapes + slot) * stride(grid) + grid.reach
        for x in range(grid.columns - width + 1):
            box = to_float(_box(work.moments, y * down + 2 * x, height * down, 2 * width, (0, 1)))
            total, squares = pick(box, 0), pick(box, 1)
            # pixels * squares - total**2, with the rounding of total**2 taken back.
            rounded = total * total * -1
            spread = fma(squares, 4 * height * width, rounded) - fma(total, total, rounded)
            store(work.sums, at + x, total)
            store(work.inverse_norms, at + x, inverse_root(spread))
        for x in range(grid.columns - width + 1, grid.columns):  # a narrower shape's, if any
            store(work.inverse_norms, at + x, to_float(zeros((0,))))


@inlined
def normalise(cross: Row, template: Any, dy: int, shifts: Shifts, work: Workspace) -> Row:
    """Turn a row's cross terms into Eq. 1, short of the factor `template.scale`.

    On bright, flat images the covariance is a tiny difference of two huge terms. Both are
    exact here and `fma` rounds only their difference, so float32 loses nothing to it.
    """
    at = template.placement + dy * work.grid.shapes * stride(work.grid)
    total = load_row(work.sums, at, shifts)
    covariance = fma(total, template.minus_mean, to_float(cross + template.bias))
    covariance = fma(total, template.minus_mean_error, covariance)
    return keep_bits(covariance * load_row(work.inverse_norms, at, shifts), zeros((0,)) + work.bits)


@inlined
def _write(out: NDArray[np.uint16], index: int, window: int, best: Row, template: Any) -> None:
    score = fma(maximum(best, 0), template.scale, 0.5)
    store_uint16(out, index * out.strides[0] + window * out.strides[1], score)


@step
def _direct(
    templates: Templates,
    channel: int,
    lowest: int,  # the last row in which a template begins
    windows: NDArray[np.int8],
    shifts: Shifts,
    work: Workspace,
    out: NDArray[np.uint16],
) -> None:
    """Score a channel's templates by dot products, in windows of any size and position."""
    reach, span = len(shifts) // 2, len(shifts)
    height = width = 0
    for index in templates.direct[
        templates.channel_starts[channel] : templates.channel_starts[channel + 1]
    ]:
        template, own = templates.each[index], windows[min(index, len(windows) - 1)]
        if not len(templates.runs) and (height != template.height or width != template.width):
            height, width = template.height, template.width
            measure_placements(work, 0, height, width, template.y, lowest)
        top, bottom = reach, -reach
        for window in range(len(own)):
            top, bottom = min(top, own[window, 0]), max(bottom, own[window, 2])
        top, bottom = max(top, -template.y), min(bottom, template.rows_below)
        tallest = to_float(zeros(shifts))
        for dy in range(top, bottom + 1):
            cross, at = zeros(shifts), template.own_blocks
            for y in range(template.y, template.y + template.height):
                for x in range(template.x, template.x + template.width):
                    block, at = templates.direct_blocks[np.uintp(at)], at + 1
                    cross = dot_row(cross, work.blocks, (y + dy) * stride(work.grid) + x, block)
            scores = normalise(cross, template, dy, shifts, work)
            tallest = maximum(tallest, scores)
            if len(own) > 1:
                store(work.placements, (dy + reach) * span, scores)
        for window in range(len(own)):
            by_column, best = tallest, to_float(zeros((0,)))
            if len(own) > 1:
                by_column = to_float(zeros(shifts))
                for dy in range(max(own[window, 0], top), min(own[window, 2], bottom) + 1):
                    row = load_row(work.placements, (dy + reach) * span, shifts)
                    by_column = maximum(by_column, row)
            for column in range(span):
                if own[window, 1] <= column - reach <= own[window, 3]:
                    best = maximum(best, pick(by_column, column))
            _write(out, index, window, best, template)


@inlined
def _shared(
    templates: NDArray[Any],
    run: Any,
    source: NDArray[np.int32],
    windows: NDArray[np.int8],
    shifts: Shifts,
    work: Workspace,
    out: NDArray[np.uint16],
) -> None:
    """Score a run of templates by look-ups, in centred windows, from the middle row outwards."""
    for away in range(work.grid.reach + 1):
        _integrate(run, source, -away, shifts, work, work.raised)
        if away:
            _integrate(run, source, away, shifts, work, work.lowered)
        finished = -1
        for window in range(len(windows)):
            if windows[window, 2] == away:
                finished = window
        _widen(templates, away, finished, shifts, work, out)


@step
def _integrate(
    run: Any, source: NDArray[np.int32], dy: int, shifts: Shifts, work: Workspace, products: Vectors
) -> None:
    """Integrate source x shifted target over a run's box."""
    span = len(shifts)
    down = (work.grid.columns + 1) * span
    for y in range(max(run.top, -dy), min(run.bottom, work.grid.rows - dy)):
        # The top and left edges need no clearing: what an earlier run left there cancels in `_box`.
        edge = y * down + run.left * span
        store(products, edge + down, load_row(products, edge, shifts))
        total = zeros(shifts)
        for x in range(run.left, run.right):
            at = (y + dy) * stride(work.grid) + x
            total = dot_row(total, work.blocks, at, source[np.uintp(y), np.uintp(x)])
            above = y * down + (x + 1) * span
            store(products, above + down, load_row(products, above, shifts) + total)


@step
def _widen(
    templates: NDArray[Any],
    away: int,
    finished: int,
    shifts: Shifts,
    work: Workspace,
    out: NDArray[np.uint16],
) -> None:
    """Add the rows `away` above and below to each window, and write the one that they finish.

    Writing here, not in a pass of its own, hides the cache misses on `out` behind arithmetic.
    """
    reach = len(shifts) // 2
    for index in range(len(templates)):
        template = templates[index]
        scores = to_float(zeros(shifts))
        if template.y >= away:
            cross = _box(work.raised, template.corner, template.down, template.across, shifts)
            scores = normalise(cross, template, -away, shifts, work)
        if 0 < away <= template.rows_below:
            cross = _box(work.lowered, template.corner, template.down, template.across, shifts)
            scores = maximum(scores, normalise(cross, template, away, shifts, work))
        in_rows = pick(scores, reach)
        for radius in range(1, reach + 1):
            in_rows = maximum(
                in_rows, maximum(pick(scores, reach - radius), pick(scores, reach + radius))
            )
            if radius >= away:
                at = index * reach + radius - 1
                best = maximum(in_rows, load(work.best, at)) if away else in_rows
                if radius > away:
                    store(work.best, at, best)
                elif finished >= 0:
                    _write(out, index, finished, best, template)
