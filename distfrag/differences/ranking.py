"""The 2005 paper's SVM (2.2) and patch weights (2.3). Patches here are flat rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.svm import SVC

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
        """Give Eq. 2, which is positive on the first side."""
        kernel = _kernel(squared_distances(patches, self.support), self.sigma)
        return np.asarray(kernel @ self.coefficients + self.intercept)


@dataclass(frozen=True)
class Verdicts:
    """What is known of some patches of one side."""

    weights: NDArray[np.float32]  # Eq. 3: distance from the hyperplane, or 0 on its wrong side
    nearest: Rows  # the most similar patch on the other side


def judge(hyperplane: Hyperplane, patches: Rows, side: int, opposite: Rows) -> Verdicts:
    """Weigh any patches of a side, and match them among the `opposite` side's."""
    nearest = opposite[squared_distances(patches, opposite).argmin(axis=1)]
    return Verdicts(_weights(hyperplane.decision(patches), side), nearest)


def _weights(decisions: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    return np.maximum(-decisions if side else decisions, 0, dtype=np.float32)


def separate(
    first: Rows, second: Rows, sigma: float | None, penalty: float
) -> tuple[Hyperplane, list[Verdicts]]:
    """Train the SVM, on a kernel matrix that BLAS computes, which also judges its own patches."""
    patches = np.concatenate([first, second])
    distances = squared_distances(patches, patches)
    across = distances[: len(first), len(first) :]
    nearest = (
        second[across.argmin(axis=1)],
        first[distances[len(first) :, : len(first)].argmin(axis=1)],
    )
    sigma = sigma or _SIGMA_SHARE * float(np.sqrt(np.median(distances[::7, 3::7]))) or 1.0
    sides = np.repeat([1, -1], [len(first), len(second)])
    kernel = _kernel(distances, sigma)
    with config_context(assume_finite=True):
        svm = SVC(C=penalty, kernel="precomputed", class_weight="balanced").fit(kernel, sides)
    coefficients, intercept = np.zeros(len(patches), np.float32), float(svm.intercept_[0])
    coefficients[svm.support_] = svm.dual_coef_[0]
    decisions = np.split(kernel @ coefficients + intercept, [len(first)])
    verdicts = [Verdicts(_weights(decisions[side], side), nearest[side]) for side in (0, 1)]
    return Hyperplane(patches[svm.support_], coefficients[svm.support_], intercept, sigma), verdicts


def squared_distances(some: Rows, others: Rows) -> NDArray[np.float32]:
    """Give all squared distances. For float32 to be enough, values should lie around zero."""
    distances = some @ others.T
    distances *= -2
    distances += np.einsum("ij,ij->i", some, some)[:, np.newaxis]
    distances += np.einsum("ij,ij->i", others, others)
    return np.asarray(np.maximum(distances, 0, out=distances))


def _kernel(distances: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    distances *= -1 / (2 * sigma**2)
    # Smaller exponents would give denormal numbers, which are slow and count for nothing.
    return np.asarray(np.exp(np.maximum(distances, -50, out=distances), out=distances))
