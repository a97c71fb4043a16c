"""Join near-copies into groups, without letting different photographs chain into one."""

from collections import Counter, defaultdict
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.hierarchy import DisjointSet

from distfrag.images.copies.search import CERTAIN

#: A group may hold so many images, or so many if it leaves out half of its class.
_BURST, _LARGEST = 12, 256
#: A part of a longer chain is a group if the rest is this many times as far as its own links.
_GAP = 1.5


def copy_groups(
    pairs: NDArray[np.void], labels: NDArray[Any], rows: NDArray[np.int64]
) -> list[list[int]]:
    """Cluster images by single linkage.

    The frames of a turntable, or parts under a fixed camera, link up into most of their class,
    which could then not be split. Of such a chain, only the parts that stand apart are kept.
    A whole class is a group only if it is small, and certain copies join all of it.

    Parameters
    ----------
    pairs
        From `near_copies`, the nearest first.
    labels
        The class of each row.
    rows
        The images to group. Pairs with any other are ignored.

    Returns
    -------
    list of list of int
        The rows in each group of two or more.
    """
    pairs = pairs[np.isin(pairs["image"], rows) & np.isin(pairs["like"], rows)]
    sizes = Counter(labels[rows].tolist())
    bursts = _whole_bursts(pairs, labels, sizes)
    links = pairs[pairs["distinct"] & ~np.isin(pairs["image"], list(chain.from_iterable(bursts)))]
    clusters = DisjointSet(np.union1d(links["image"], links["like"]).tolist())
    longest: dict[int, float] = {}  # by root: the last link that joined it
    kept: dict[int, list[list[int]]] = defaultdict(list)  # by root: its parts that stand apart

    def parts(root: int, distance: float) -> list[list[int]]:
        size, inner = sizes[labels[root]], kept.pop(root, [])
        small = (
            1 < clusters.subset_size(root) <= max(min(size // 2, _LARGEST), min(size - 1, _BURST))
        )
        apart = distance >= _GAP * longest.pop(root, 0)
        return [sorted(clusters.subset(root))] if small and apart else inner

    for image, like, distance, _ in links.tolist():
        if not clusters.connected(image, like):
            fewer, more = sorted((parts(clusters[end], distance) for end in (image, like)), key=len)
            more += fewer
            clusters.merge(image, like)
            longest[clusters[image]], kept[clusters[image]] = distance, more
    return sorted(bursts + [group for root in list(longest) for group in parts(root, np.inf)])


def _whole_bursts(
    pairs: NDArray[np.void], labels: NDArray[Any], sizes: Counter[Any]
) -> list[list[int]]:
    """Find the classes that are one burst, which has no other photograph to be distinct from."""
    small = [label for label, size in sizes.items() if size <= _BURST]
    links = pairs[(pairs["distance"] <= CERTAIN) & np.isin(labels[pairs["image"]], small)]
    clusters = DisjointSet(np.union1d(links["image"], links["like"]).tolist())
    for image, like in links[["image", "like"]].tolist():
        clusters.merge(image, like)
    return [sorted(rows) for rows in clusters.subsets() if len(rows) == sizes[labels[min(rows)]]]
