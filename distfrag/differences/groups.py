"""Group an image's heaviest patches by k-means, as the 2005 paper's Figs. 4 and 5 do."""

import warnings

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.vq import kmeans2  # slow to import, and a run's maps need no groups

from distfrag.differences.ranking import Rows

#: The paper found 6 and 9 groups.
MOST_GROUPS = 9
#: Groups are added until they account for this share of the patches' variance.
_EXPLAINED = 0.8


def group_patches(patches: Rows, random: np.random.Generator) -> list[NDArray[np.int64]]:
    """Split patches into the fewest groups that account for most of their variety.

    Each group lists its members, starting with its representative: the one nearest its mean.
    Groups come in the order of their earliest members.
    """
    if not len(patches):
        return []

    # The same distances in as many dimensions as there are patches, rather than fields.
    centred = (patches - patches.mean(axis=0)).astype(np.float64)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    points = vectors * np.sqrt(np.maximum(values, 0))
    labels, misfit = np.zeros(len(points), np.int32), np.square(points).sum(axis=1)
    enough = (1 - _EXPLAINED) * misfit.sum() + 1e-6
    for count in range(2, MOST_GROUPS + 1):
        if misfit.sum() <= enough:
            break
        with warnings.catch_warnings(action="ignore"):  # a group that falls empty is dropped
            means, labels = kmeans2(points, count, minit="++", rng=random)
        misfit = np.square(points - means[labels]).sum(axis=1)
    groups = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
    return [members[np.argsort(misfit[members], kind="stable")] for members in groups]
