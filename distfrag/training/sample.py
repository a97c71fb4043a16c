"""The training images that a pilot study looks at."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from skimage.transform import downscale_local_mean

from distfrag.images.channels import GREY
from distfrag.images.decoding import Bands
from distfrag.images.readable import TrainingImages
from distfrag.images.views import turns
from distfrag.images.working import Framing
from distfrag.training.data import evenly

#: A sample has at most so many images, bytes of one channel, and classes.
_IMAGES, _BYTES, _CLASSES = 192, 192 * 64 * 64, 32
#: So many of them are enough to see whether images line up, and fewer than so many are too few.
ENOUGH_TO_LINE_UP, FEWEST_TO_LINE_UP = 24, 8
#: So many pairs of classes that may be each other, turned, are put into the sample.
_TWINS = 2
#: They are sought in thumbnails with about this many pixels a side, so many at a time.
_THUMBNAIL, _AT_ONCE = 16, 256
#: Added to the distance 1 - NCC, so that a ratio of two tiny ones means nothing.
_NOISE = 0.01


class Sample(NamedTuple):
    """Some training images."""

    rows: NDArray[np.int64]  # ascending
    labels: NDArray[np.int64]  # numbered anew from 0
    few: NDArray[np.int64]  # the positions of those that show whether images line up


def draw_sample(
    images: TrainingImages, framing: Framing, twins: NDArray[np.int64] | None = None
) -> Sample:
    """Take a few images of a few classes, and only one of any group such as near-copies.

    Parameters
    ----------
    images, framing
        The larger the working images, the fewer are taken.
    twins
        Classes that must be among them, from `likeliest_twins`.
    """
    labels, twins = images.labels, np.empty(0, np.int64) if twins is None else twins
    most = max(min(_IMAGES, _BYTES // (framing.height * framing.width)), FEWEST_TO_LINE_UP)
    rows = np.sort(np.unique(np.stack([labels, images.groups]), axis=1, return_index=True)[1])
    sizes = np.bincount(labels[rows])
    # Then come the classes that can spare an image, in an order that owes nothing to their names.
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    order = np.lexsort((sizes[shuffled] < 2, ~np.isin(shuffled, twins)))
    classes = shuffled[order][: min(_CLASSES, most // 2)]
    counts = np.zeros_like(sizes)
    counts[classes] = np.minimum(sizes[classes], most // len(classes))
    rows = rows[evenly(labels[rows], counts)]

    spaced = np.arange(0, len(rows), -(-len(rows) // ENOUGH_TO_LINE_UP))
    few = np.union1d(spaced, np.searchsorted(labels[rows], np.intersect1d(twins, classes)))
    return Sample(rows, np.unique(labels[rows], return_inverse=True)[1], few)


def likeliest_twins(images: TrainingImages, framing: Framing) -> NDArray[np.int64]:
    """Name the classes whose first images are most nearly another's, turned, as 6 and 9 are."""
    firsts = np.flatnonzero(np.diff(images.labels, prepend=-1))
    grey = images.pixels(replace(framing, channels=(GREY,)), firsts)
    (twins,) = images.run(_twins, [grey])
    return np.asarray(twins)


def _twins(grey: Bands) -> NDArray[np.int64]:
    """Rank pairs of images by their distance after the best turn, over that without one."""
    pixels = grey.take(slice(None))
    factor = max(1, min(pixels.shape[2:]) // _THUMBNAIL)
    small = np.rint(downscale_local_mean(pixels, (1, 1, factor, factor))).astype(np.uint8)
    offsets = np.indices(small.shape[2:]).T - (np.array(small.shape[2:]) - 1) / 2
    disc = min(small.shape[2:]) / 2 > np.linalg.norm(offsets, axis=2).T
    views = np.array([view[:, 0, disc] for view in turns(small, [GREY])], np.float32)
    views -= views.mean(axis=2, keepdims=True)
    views /= np.linalg.norm(views, axis=2, keepdims=True) + 1e-6

    ratios, partners = np.empty(len(small)), np.empty(len(small), np.int64)
    for start in range(0, len(small), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        upright, *turned = 1 + _NOISE - views[0, some] @ views.swapaxes(1, 2)
        ratio = np.min(turned, axis=0) / upright
        ratios[some], partners[some] = ratio.min(axis=1), ratio.argmin(axis=1)
    best = np.argsort(ratios, kind="stable")[: 2 * _TWINS]  # each pair is found from both sides
    return np.union1d(best, partners[best])
