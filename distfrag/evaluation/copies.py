"""Near-copies: one photograph saved twice or mirrored, or two shots of a burst."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.channels import resized

#: Pictures are compared at this size, blurred so much, less their mean over so wide a square,
#: and over shifts up to this.
_SIDE, _FINE, _COARSE, _REACH = 64, 1, 13, 2
#: Recompressed, resized and slightly moved copies correlate better; other photographs rarely do.
_ALIKE = 0.97


def near_copies(known: NDArray[np.uint8], asked: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Give each grey picture `asked` the index of its near-copy among those `known`, or -1."""
    span = range(2 * _REACH + 1)
    originals, patterns = _pattern(known), _pattern(asked)
    theirs = _unit(np.concatenate([originals, originals[..., ::-1]]), _REACH, _REACH)
    grid = np.array([[_unit(patterns, y, x) @ theirs.T for x in span] for y in span])
    likeness = grid.max(axis=(0, 1)) + _between_shifts(grid.max(0)) + _between_shifts(grid.max(1))
    return np.where(likeness.max(axis=1) >= _ALIKE, likeness.argmax(axis=1) % len(known), -1)


def copy_warning(found: Mapping[str, Any]) -> str:
    """Put the near-copies that a run found into words."""
    count, rest = len(found["images"]), found["accuracy_without"]
    others = "" if rest is None else f"; the accuracy on the others is {rest:.1%}"
    return (
        f"Training has near-copies of {count:,} of the test images{others}. "
        "Keep repeat shots on one side of the split, with --group-by or a manifest's group column."
    )


def _pattern(pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Drop noise and lighting."""
    from scipy.ndimage import gaussian_filter, uniform_filter

    small = np.array([resized(Image.fromarray(p), _SIDE, _SIDE) for p in pictures], np.float32)
    fine = gaussian_filter(small, _FINE, mode="nearest", axes=(1, 2))
    return np.asarray(fine - uniform_filter(small, _COARSE, mode="nearest", axes=(1, 2)))


def _unit(patterns: NDArray[np.float32], top: int, left: int) -> NDArray[np.float32]:
    """Sample every second pixel of a shifted window, as vectors of length 1."""
    size = _SIDE - 2 * _REACH
    rows = patterns[:, top : top + size : 2, left : left + size : 2].reshape(len(patterns), -1)
    return np.asarray(rows / (np.sqrt(np.vecdot(rows, rows))[:, np.newaxis] + 1))


def _between_shifts(profile: NDArray[np.float32]) -> NDArray[np.float32]:
    """Say how far a parabola through a peak along the first axis, and its neighbours, tops it."""
    peak = profile.argmax(axis=0)[np.newaxis]
    before, at, after = (
        np.take_along_axis(profile, np.clip(peak + step, 0, len(profile) - 1), axis=0)[0]
        for step in (-1, 0, 1)
    )
    inside = (peak[0] > 0) & (peak[0] < len(profile) - 1)
    return np.asarray(inside * (after - before) ** 2 / (8 * (2 * at - before - after) + 1e-9))
