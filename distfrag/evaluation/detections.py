"""What fragments' detections say about the class, on any set of images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.information import k_log_k, to_bits


@dataclass(frozen=True)
class DetectionCounts(Columns):
    """Counts and information for each fragment."""

    hits: NDArray[np.int64]  # detections in its own class
    false_alarms: NDArray[np.int64]  # and outside it
    information: NDArray[np.float64]  # I(C; F) in bits
    entropy: NDArray[np.float64]  # H(C), the most that it could be


def count_detections(
    fired: NDArray[np.bool_],
    labels: NDArray[np.integer],
    owners: NDArray[np.integer],
    jointly: NDArray[np.bool_],
) -> DetectionCounts:
    """Count each fragment's detections, and measure their information about the class.

    Parameters
    ----------
    fired : ndarray of shape (fragment, image)
        Whether the fragment is detected.
    labels : ndarray of shape (image,)
        Each image's class.
    owners : ndarray of shape (fragment,)
        The class that the fragment is cut from.
    jointly : ndarray of shape (fragment,)
        True where C is the image's class; False where it is whether that is the owner.

    Returns
    -------
    DetectionCounts
        With a row for each fragment.
    """
    classes = max(labels.max(), owners.max()) + 1
    table = k_log_k(len(labels))
    sizes = np.bincount(labels, minlength=classes)
    counts = np.stack([np.bincount(labels[row], minlength=classes) for row in fired])
    hits = counts[np.arange(len(fired)), owners]
    total = counts.sum(axis=1)
    inside = sizes[owners]

    def split(count: NDArray[np.integer], size: NDArray[np.integer] | int) -> NDArray[np.int64]:
        """Give `size` times the entropy of `count` in `size`, in the table's units."""
        return np.asarray(table[size] - table[count] - table[size - count])

    within = np.where(
        jointly,
        split(counts, sizes).sum(axis=1),
        split(hits, inside) + split(total - hits, len(labels) - inside),
    )
    entropy = np.where(jointly, table[-1] - table[sizes].sum(), split(inside, len(labels)))
    return DetectionCounts(
        hits,
        total - hits,
        to_bits(split(total, len(labels)) - within, len(labels)),
        to_bits(entropy, len(labels)),
    )
