"""Draw a box around each separate high place of a map."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from distfrag.differences.warping import Plane

#: A defect reaches as far as the map keeps this share of its peak or, if that would join it to
#: a higher one, the second share.
_EXTENTS = 0.5, 0.8
#: No more than this many peaks are examined in one image.
_MOST = 300


def find_defects(scores: Plane, threshold: float) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Find the peaks above a threshold that are not the shoulders of higher ones.

    Returns
    -------
    boxes : (defect, 4)
        Left, top, right and bottom in the map's cells, the highest defect first.
    peaks : (defect,)

    Examples
    --------
    >>> find_defects(np.array([[0, 9, 6, 7, 1, 5, 0, 2.0]]), 3)[0].tolist()
    [[1, 0, 4, 1], [5, 0, 6, 1]]
    """
    left, boxes, peaks = scores.copy(), [], []
    for _ in range(_MOST):
        if (peak := float(left.max())) <= threshold:
            break
        for share in _EXTENTS:
            regions, _ = ndimage.label(scores >= share * peak, np.ones((3, 3)))
            region = regions == regions.flat[left.argmax()]
            if left[region].min() >= 0:  # or it joins a higher one
                rows, columns = ndimage.find_objects(region.astype(np.int8))[0]
                boxes.append((columns.start, rows.start, columns.stop, rows.stop))
                peaks.append(peak)
                break
        left[region] = -1
    return np.array(boxes, np.int64).reshape(-1, 4), np.array(peaks, np.float32)
