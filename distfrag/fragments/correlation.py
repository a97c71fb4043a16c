"""Eq. 1: the best normalised cross-correlation of each fragment within windows of each image.

Scores are quantised to 16-bit integers from 0 to `PERFECT_SCORE`. A score depends only on its
fragment, window and image: not on the other fragments or images of a call, nor on the processor.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates
from distfrag.fragments.lanes import LANES
from distfrag.fragments.ncc_kernel import correlate, workspace
from distfrag.fragments.templates import blocks, moved, prepare

#: `(..., 4)`: the `(top, left, bottom, right)` shifts of a fragment in pixels, ends included.
Windows = NDArray[np.int8]


def centred_windows(radii: Sequence[int]) -> Windows:
    """Give the windows of these radii around a fragment's own position."""
    return np.outer(radii, [-1, -1, 1, 1]).astype(np.int8)


def moved_windows(radii: Sequence[int]) -> Windows:
    """Give every window of these radii that fits in the largest, the centred ones first.

    >>> len(moved_windows((2, 4, 6)))
    35
    """
    steps = range(-max(radii), max(radii) + 1, STEP)
    places = sorted(
        (y * y + x * x, radius, y, x)
        for radius in radii
        for y in steps
        for x in steps
        if max(abs(y), abs(x)) + radius <= max(radii)
    )
    return np.array([(y - r, x - r, y + r, x + r) for _, r, y, x in places], np.int8)


class Matcher:
    """Fragments prepared for matching against any number of images.

    Parameters
    ----------
    pixels : (source, channel, y, x) uint8
        The images that `fragments` are cut from.
    windows : (window, 4), or (fragment, window, 4) to give each fragment its own
    signed
        Score a negative correlation as 0, rather than by its magnitude as the paper does.
    reach
        The kernel is compiled for each largest shift. Give a larger one to use its compiled form.
    movable
        Whether they will be sought around other places than their own.

    Examples
    --------
    >>> from distfrag.fragments.candidates import boxes, draw_candidates
    >>> pixels = np.random.default_rng(0).integers(0, 256, (1, 1, 8, 8), np.uint8)
    >>> fragments = draw_candidates(np.arange(1), boxes((8, 8), [6]), None, seed=0)
    >>> Matcher(pixels, fragments, centred_windows([2]))(255 - pixels).ravel()
    array([65534, 65534, 65534, 65534], dtype=uint16)
    """

    def __init__(
        self,
        pixels: NDArray[np.uint8],
        fragments: Candidates,
        windows: Windows,
        *,
        signed: bool = False,
        reach: int = 0,
        movable: bool = False,
    ) -> None:
        _check_boxes(fragments, pixels.shape)
        self._shape, self._signed = pixels.shape[1:], signed
        self._windows = np.ascontiguousarray(windows.reshape(-1, *windows.shape[-2:]) // STEP)
        reach = max(int(np.abs(self._windows).max()), reach // STEP)
        self._shifts = tuple(range(-reach, reach + 1))
        radii = np.unique(windows[..., 2])
        nested = radii[0] > 0 and np.array_equal(windows, centred_windows(radii.tolist()))
        self._templates = prepare(pixels, fragments, reach, may_share=bool(nested) and not movable)

    def __call__(
        self,
        images: NDArray[np.uint8],
        out: NDArray[np.uint16] | None = None,
        *,
        around: tuple[int, int] | None = None,
    ) -> NDArray[np.uint16]:
        """Score `images[image, channel, y, x]`, giving `scores[fragment, window, image]`.

        Placements that leave the image do not count. A flat fragment or placement scores 0.
        Windows lie around each fragment's own top left, or else as near to `around` as it fits.
        """
        shape = len(self._templates.each), self._windows.shape[1], len(images)
        scores = np.empty(shape, np.uint16) if out is None else out
        if images.shape[1:] != self._shape or scores.shape != shape:
            raise ValueError(f"expected images of shape {self._shape}, and scores of {shape}")
        if len(images) < LANES or not scores.flags.c_contiguous:
            padded = np.resize(images, (max(len(images), LANES), *self._shape))
            scores[...] = self(padded, around=around)[..., : len(images)]
        else:
            templates = self._templates
            if around:
                if len(templates.runs):
                    raise ValueError("these fragments are not movable")
                templates = moved(templates, around[0] // STEP, around[1] // STEP)
            work = workspace(templates, signed=self._signed)
            correlate(templates, blocks(images), self._windows, self._shifts, work, scores)
        return scores


def _check_boxes(fragments: Candidates, shape: tuple[int, ...]) -> None:
    """Refuse what the kernel, which checks no bounds, would read outside its arrays."""
    f = fragments
    spans: Any = (f.source, 1), (f.channel, 1), (f.top, f.height), (f.left, f.width)
    for (start, size), limit in zip(spans, shape, strict=True):
        if start.min() < 0 or np.min(size) < 1 or np.max(start - limit + size) > 0:
            raise ValueError("a fragment lies outside its source image")
