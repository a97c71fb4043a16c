"""The 2005 paper's SVM (2.2) and patch weights (2.3). Patches here are flat rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.differences.svm import fit_svm
from distfrag.host.compiled import kernel

Rows = NDArray[np.float32]  # (patch, value)

#: Unless it is set, sigma is this share of the median distance between two patches.
_SIGMA_SHARE = 0.5


@dataclass(frozen=True)
class Hyperplane:
    """An RBF support vector machine that tells the first side's patches from the second's."""

    support: Rows
    coefficients: NDArray[np.float32]  # alpha times the class, in Eq. 2
    intercept: float
    sigma: float

    def decision(self, patches: Rows) -> NDArray[np.float32]:
        """Give Eq. 2 for each patch. It is positive on the first side."""
        gram = _rbf(_squared_distances(patches, self.support), self.sigma)
        return np.asarray(gram @ self.coefficients + self.intercept)


def separate(
    first: Rows, second: Rows, sigma: float | None, penalty: float
) -> tuple[Hyperplane, NDArray[np.float32]]:
    """Train the SVM on two sides' patches.

    Parameters
    ----------
    first, second : (patch, value)
        For float32 to be enough, values should lie around zero.
    sigma
        The width of the RBF, or None to take it from the distances between the patches.
    penalty
        The SVM's C.

    Returns
    -------
    hyperplane
    decisions : (patch,)
        Eq. 2 for the patches of `first`, then those of `second`.
    """
    patches = np.concatenate([first, second])
    distances = _squared_distances(patches, patches)
    sigma = sigma or _SIGMA_SHARE * float(np.sqrt(np.median(distances[::7, 3::7]))) or 1.0
    gram = _rbf(distances, sigma)
    np.fill_diagonal(gram, 1)
    coefficients, intercept = fit_svm(gram, np.arange(len(patches)) < len(first), penalty)
    support = coefficients != 0
    hyperplane = Hyperplane(patches[support], coefficients[support], intercept, sigma)
    return hyperplane, gram @ coefficients + intercept


def patch_weights(decisions: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Give Eq. 3 for patches of side 0 or 1: their distance from the hyperplane, or 0 beyond it."""
    return np.maximum(-decisions if side else decisions, 0, dtype=np.float32)


def nearest(patches: Rows, others: Rows) -> NDArray[np.int64]:
    """Give, for each of `patches`, the index of the most similar of `others`."""
    closeness = patches @ others.T
    closeness -= np.einsum("ij,ij->i", others, others) / 2
    return np.asarray(closeness.argmax(axis=1))


def _squared_distances(some: Rows, others: Rows) -> NDArray[np.float32]:
    distances = some @ others.T
    _complete_squares(distances, *(np.einsum("ij,ij->i", rows, rows) for rows in (some, others)))
    return distances


@kernel
def _complete_squares(
    products: NDArray[np.float32], row_norms: NDArray[np.float32], column_norms: NDArray[np.float32]
) -> None:
    for i in range(len(row_norms)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            row[j] = max(norm + column_norms[j] - (row[j] + row[j]), np.float32(0))


def _rbf(distances: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    # Smaller exponents would give denormal numbers, which are slow and count for nothing.
    np.minimum(distances, 100 * sigma**2, out=distances)
    distances *= -1 / (2 * sigma**2)
    return np.asarray(np.exp(distances, out=distances))
