"""The measures of the 2008 paper's section 3.3, which compare the two families."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
lazy from scipy.stats import wilcoxon

#: Test 6's regions of a cropped face, row by row: where each row ends as a share of the height,
#: and its regions from left to right, which share its width.
FACE_ROWS = (
    (0.25, ("forehead",)),
    (0.48, ("left eye", "right eye")),
    (0.66, ("left cheek", "nose", "right cheek")),
    (0.82, ("mouth",)),
    (1.0, ("chin",)),
)
FACE_REGIONS = tuple(name for _, names in FACE_ROWS for name in names)


def fragment_ncc(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> float:
    """Test 1: the largest |NCC| of two fragments, over the placements that overlap most.

    >>> noise = np.random.default_rng(0).integers(0, 256, (6, 6), np.uint8)
    >>> round(fragment_ncc(noise[:, 1:4], noise[2:5, :]), 6)
    1.0
    """
    shape = tuple(np.minimum(one.shape, other.shape))
    units = []
    for fragment in (one, other):
        windows = sliding_window_view(fragment, shape)
        parts = windows.reshape(-1, shape[0] * shape[1]).astype(np.float64)
        parts -= parts.mean(axis=1, keepdims=True)
        units.append(parts / np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1e-9))
    return float(np.abs(units[0] @ units[1].T).max())


def paired_p_value(one: NDArray[np.floating], other: NDArray[np.floating]) -> float:
    """Compare by Wilcoxon's two-sided signed-rank test, paired by class (tests 2 and 5)."""
    differences = (one - other)[np.isfinite(one - other)]
    return float(wilcoxon(differences).pvalue) if differences.any() else 1.0


def activation(
    fired: NDArray[np.bool_], among: NDArray[np.bool_] | None = None
) -> tuple[float, float]:
    """Test 4: the mean and deviation, over images, of the share of fragments that fire.

    `among[fragment, image]` limits each image to some fragments.

    >>> activation(np.array([[True, False], [True, True]]))
    (0.75, 0.25)
    """
    among = np.ones_like(fired) if among is None else among
    counted = among.any(axis=0)
    shares = (fired & among).sum(axis=0)[counted] / among.sum(axis=0)[counted]
    return float(shares.mean()), float(shares.std())


def occlude(image: NDArray[np.uint8], side: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Test 5: black out a square at a random place inside an image."""
    top, left = random.integers(np.maximum(np.subtract(image.shape[:2], side), 0) + 1)
    masked = image.copy()
    masked[top : top + side, left : left + side] = 0
    return masked


def regions_of(boxes: NDArray[np.integer], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Test 6: say which of `FACE_REGIONS` hold the centre of a `(left, top, right, bottom)` box.

    >>> boxes = np.array([[40, 50, 60, 60], [0, 30, 20, 40]])
    >>> np.array(FACE_REGIONS)[regions_of(boxes, (100, 100))].tolist()
    ['left eye', 'nose']
    """
    held = np.zeros(len(FACE_REGIONS), np.bool_)
    for x, y in (boxes[:, :2] + boxes[:, 2:]) / 2 / shape[::-1]:
        names = next(names for end, names in FACE_ROWS if y < end)
        held[FACE_REGIONS.index(names[int(x * len(names))])] = True
    return held
