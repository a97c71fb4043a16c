"""How alike two pictures are, apart from exposure, noise, mirroring and a small movement."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

lazy from distfrag.images.copies.exposure import same_exposure  # numba is slow to import

#: Pictures are compared as square thumbnails of this side, over shifts up to this.
SIDE, _REACH = 32, 3
#: Blurs, in thumbnail pixels. The first drops noise, and subtracting the second drops shading.
_FINE, _COARSE = 0.7, 3.0
#: A spectrum is of the detail between two finer blurs, divided by its contrast within a third.
#: This share of the mean contrast is added to that, so that noise is not stretched.
_FINEST, _DETAIL, _LOCAL, _NOISE = 0.5, 1.2, 1.5, 0.3
#: A spectrum has the frequencies under so many cycles a side, and this length before rounding.
_CYCLES, _LENGTH = 12, 1000
SPECTRUM = 2 * _CYCLES**2
#: Pairs that are compared at once. Fewer would keep threads waiting for the GIL.
_BATCH = 128

Thumbnails = NDArray[np.uint8]  # (image, SIDE, SIDE)


def thumbnails(pictures: NDArray[np.uint8]) -> Thumbnails:
    """Resize grey pictures `(image, y, x)` to the size at which they are compared."""
    rows, columns = (_averaging(side) for side in pictures.shape[1:])
    return np.asarray(np.rint(rows @ pictures.astype(np.float32) @ columns.T.copy()), np.uint8)


def spectra(small: Thumbnails) -> NDArray[np.uint8]:
    """Describe thumbnails by the sizes of their frequencies, which a shift hardly changes.

    Returns
    -------
    ndarray of shape (image, SPECTRUM)
        Vectors of about one length, which a picture shares with its mirror image.
    """
    edge = np.minimum(np.arange(1, SIDE + 1), np.arange(SIDE, 0, -1)) / (SIDE / 4)
    taper = np.sin(np.pi / 2 * np.minimum(edge, 1), dtype=np.float32) ** 2
    values = small.astype(np.float32)
    detail = _blurred(values, _FINEST) - _blurred(values, _DETAIL)
    contrast = _blurred(np.abs(detail), _LOCAL)  # which exposure changes from place to place
    contrast += _NOISE * contrast.mean(axis=(1, 2), keepdims=True) + 1e-3
    sizes = np.abs(np.fft.rfft2(detail / contrast * np.outer(taper, taper)))
    # A mirror swaps each frequency that slopes up with the one that slopes down.
    up, down = (sizes[:, sign * np.arange(_CYCLES), :_CYCLES] for sign in (1, -1))
    roots = np.sqrt(np.hstack([np.maximum(up, down), np.minimum(up, down)])).reshape(-1, SPECTRUM)
    lengths = np.linalg.norm(roots, axis=1, keepdims=True) + 1e-9
    return np.asarray(np.rint(_LENGTH * roots / lengths).clip(0, 255), np.uint8)


def distances(first: Thumbnails, second: Thumbnails) -> NDArray[np.float32]:
    """Say how far each thumbnail is from being a copy of its partner.

    Parameters
    ----------
    first, second : ndarray of shape (pair, SIDE, SIDE)

    Returns
    -------
    ndarray of shape (pair,)
        The share of the first's detail that the second leaves unexplained, at its best exposure,
        mirroring and movement: 0 for a copy, and nearly 1 for an unrelated or blank picture.
    """
    found = np.empty(len(first), np.float32)
    for at in (slice(start, start + _BATCH) for start in range(0, len(first), _BATCH)):
        pairs = np.stack([first[at], second[at]], axis=1)
        patterns = _band_pass(same_exposure(pairs.reshape(len(pairs), 2, -1)).reshape(pairs.shape))
        found[at] = _misfit(patterns[:, 0], patterns[:, 1])
    return found


def _band_pass(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return _blurred(values, _FINE) - _blurred(values, _COARSE)


def _blurred(values: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    matrix = _blurring(sigma)
    return np.asarray(matrix @ values @ matrix.T.copy())


def _misfit(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    """Give the share of each first pattern's energy that the second, moved, leaves unexplained."""
    count, span, inner = len(first), 2 * _REACH + 1, slice(_REACH, SIDE - _REACH)
    # With a blank margin, a shift is an offset into the flattened pattern.
    middle = np.zeros_like(first)
    middle[:, inner, inner] = first[:, inner, inner]
    margin = _REACH * (SIDE + 1)
    flat = middle.reshape(count, 1, 1, 1, -1)[..., margin:-margin]
    ways = np.stack([second, second[..., ::-1]], axis=1)
    windows = sliding_window_view(ways.reshape(count, 2, -1), flat.shape[-1], axis=2)
    shifted = sliding_window_view(windows, span, axis=2)[:, :, ::SIDE].swapaxes(3, 4)
    best = np.vecdot(flat, shifted).reshape(count, -1).argmax(axis=1)
    way, top, left = np.unravel_index(best, (2, span, span))
    side, padded = SIDE - 2 * _REACH + 2, np.pad(ways, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    moved = sliding_window_view(padded, (side, side), axis=(2, 3))[np.arange(count), way, top, left]

    # What is left of the movement is small, so nearly linear (Lucas and Kanade, 1981): a blend
    # of neighbouring pixels, a turn and a zoom.
    up, down = moved[:, :-2, 1:-1], moved[:, 2:, 1:-1]
    before, at, after = moved[:, 1:-1, :-2], moved[:, 1:-1, 1:-1], moved[:, 1:-1, 2:]
    (y, x), dy, dx = _places(side - 2), down - up, after - before
    terms = [first[:, inner, inner], at, up, down, before, after, x * dy - y * dx, y * dy + x * dx]
    rows = np.stack(terms, axis=1).reshape(count, len(terms), -1)
    # The identity keeps anything from explaining a blank pattern.
    gram = np.vecdot(rows[:, np.newaxis], rows[:, :, np.newaxis]) + np.eye(len(terms))
    return np.asarray(1 / (np.linalg.inv(gram)[:, 0, 0] * gram[:, 0, 0]))


@cache
def _places(side: int) -> Any:
    return np.indices((side, side), np.float32) * (2 / (side - 1)) - 1


@cache
def _blurring(sigma: float) -> Any:
    """Give the matrix of a Gaussian blur along one axis."""
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / sigma) ** 2)
    weights[weights < 1e-4] = 0  # subnormal numbers are slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _averaging(length: int) -> Any:
    """Give the matrix that resizes one axis to `SIDE`, with a triangular filter."""
    centres = (np.arange(SIDE) + 0.5) * length / SIDE - 0.5
    offsets = np.subtract.outer(centres, np.arange(length)) / max(1, length / SIDE)
    weights = np.maximum(1 - np.abs(offsets), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
