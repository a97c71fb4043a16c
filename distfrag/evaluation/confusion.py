"""Which classes are hardest to tell apart, and whether a class's map and fragments agree."""

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(
    scores: NDArray[np.floating], labels: NDArray[np.integer]
) -> NDArray[np.int32]:
    """Count images by their class, in rows, and by their highest of `scores[image, class]`.

    >>> confusion_matrix(np.array([[2.0, 1], [2, 1], [0, 1]]), np.array([0, 1, 1])).tolist()
    [[1, 0], [1, 1]]
    """
    counts = np.zeros((scores.shape[1], scores.shape[1]), np.int32)
    np.add.at(counts, (labels, scores.argmax(axis=1)), 1)
    return counts


def confused_pairs(
    scores: NDArray[np.floating], labels: NDArray[np.integer], count: int
) -> NDArray[np.int64]:
    """Rank pairs of classes by how hard they are to tell apart.

    The pairs with most mistakes between them come first. Among equals, and so among those with
    none, comes each class with the rival that it beats by least, narrowest first; then the rest.

    Parameters
    ----------
    scores : ndarray of shape (image, class)
        Of held-out images.
    labels : ndarray of shape (image,)
        Each image's class, as a column of `scores`.
    count
        The most pairs to give.

    Returns
    -------
    ndarray of shape (pair, 2)
        Classes. Each pair occurs once.

    Examples
    --------
    >>> confused_pairs(np.array([[9.0, 1, 2], [0, 9, 8], [3, 1, 9]]), np.arange(3), 3).tolist()
    [[1, 2], [2, 0], [0, 1]]
    """
    classes = scores.shape[1]
    leads = np.zeros((classes, classes))
    np.add.at(leads, labels, scores[np.arange(len(labels)), labels, np.newaxis] - scores)
    sizes = np.bincount(labels, minlength=classes)[:, np.newaxis]
    leads = np.where(sizes > 0, leads / np.maximum(sizes, 1), np.finfo(float).max)
    np.fill_diagonal(leads, np.inf)
    is_rival = (leads == leads.min(axis=1, keepdims=True)) & (sizes > 0)
    taken = confusion_matrix(scores, labels)
    order = np.lexsort((leads.ravel(), ~is_rival.ravel(), -(taken + taken.T).ravel()))
    pairs = np.column_stack(np.divmod(order, classes))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    _, firsts = np.unique(pairs.min(axis=1) * classes + pairs.max(axis=1), return_index=True)
    return np.asarray(pairs[np.sort(firsts)[:count]])


def agreement(
    difference_map: NDArray[np.floating], boxes: NDArray[np.integer]
) -> tuple[float, float]:
    """Give the share of a map's energy inside `(left, top, right, bottom)` boxes, and chance.

    Chance is the boxes' share of the area, which is what a shuffled map would give.

    >>> agreement(np.array([[3.0, 1], [0, 0]]), np.array([[0, 0, 1, 2]]))
    (0.9, 0.5)
    """
    inside = np.zeros(difference_map.shape, np.bool_)
    for left, top, right, bottom in boxes:
        inside[top:bottom, left:right] = True
    energy = np.square(difference_map, dtype=np.float64)
    share = float(energy[inside].sum() / energy.sum()) if energy.any() else np.nan
    return share, float(inside.mean())
