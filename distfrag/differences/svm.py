"""Solve a two-class SVM on a kernel matrix by sequential minimal optimisation.

This is LIBSVM's algorithm (Fan, Chen and Lin 2005). It reads the float32 matrix in place, and
spares each worker the import of scikit-learn, which takes longer than comparing ten pairs.
"""

import numpy as np
from numpy.typing import NDArray

from distfrag.host.compiled import inlined, kernel

#: LIBSVM's defaults: the gap in the optimality conditions at which to stop, and the most steps.
_TOLERANCE, _MOST_STEPS = 1e-3, 10**7
#: Takes the place of a curvature of zero, which two identical rows have.
_LEAST_CURVATURE = np.float32(1e-12)


def fit_svm(
    gram: NDArray[np.float32], positive: NDArray[np.bool_], penalty: float
) -> tuple[NDArray[np.float32], float]:
    """Fit as scikit-learn's ``SVC(kernel="precomputed", class_weight="balanced")`` does.

    Parameters
    ----------
    gram : (row, row)
        A kernel matrix with ones on its diagonal, as an RBF's has.
    positive : (row,)
        Each row's class.
    penalty
        The SVM's C.

    Returns
    -------
    coefficients : (row,)
        Alpha times the class; 0 except for support vectors.
    intercept
        Completes the decision values, ``gram @ coefficients + intercept``.
    """
    labels = np.where(positive, 1.0, -1.0)
    bounds = labels * penalty * len(labels) / (2 * np.bincount(positive)[positive.astype(int)])
    lower, upper = np.minimum(bounds, 0), np.maximum(bounds, 0)
    coefficients, residuals = np.zeros(len(labels)), labels.copy()
    _optimise(gram, lower, upper, coefficients, residuals, np.empty((3, len(labels)), np.float32))
    rounding = 1e-9 * np.abs(coefficients).max()
    can_rise, can_fall = coefficients < upper - rounding, coefficients > lower + rounding
    if (free := can_rise & can_fall).any():
        intercept = residuals[free].mean()
    else:
        intercept = (residuals[can_rise].max() + residuals[can_fall].min()) / 2
    return coefficients.astype(np.float32), float(intercept)


@kernel
def _optimise(
    gram: NDArray[np.float32],
    lower: NDArray[np.float64],
    upper: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    residuals: NDArray[np.float64],
    scratch: NDArray[np.float32],
) -> None:
    """Move weight from one coefficient to another, keeping `residuals = labels - gram @ them`."""
    # Adding these to a residual rules out a coefficient that is at its bound, without a branch.
    cannot_rise, cannot_fall, merits = scratch[0], scratch[1], scratch[2]
    for k in range(len(residuals)):
        cannot_rise[k] = 0 if upper[k] > 0 else -np.inf
        cannot_fall[k] = 0 if lower[k] < 0 else np.inf
    for _ in range(_MOST_STEPS):
        for k in range(len(residuals)):
            merits[k] = np.float32(residuals[k]) + cannot_rise[k]
        rising = _argmax(merits)
        row, highest, violations = gram[rising], residuals[rising], np.int64(0)
        for k in range(len(residuals)):
            gap = max(np.float32(highest - residuals[k]) - cannot_fall[k], np.float32(0))
            merits[k] = gap * gap / max(np.float32(1) - row[k], _LEAST_CURVATURE)
            violations += gap >= _TOLERANCE
        if not violations:
            return
        falling = _argmax(merits)
        headroom = upper[rising] - coefficients[rising]
        surplus = coefficients[falling] - lower[falling]
        curvature = 2 * max(np.float32(1) - row[falling], _LEAST_CURVATURE)
        step = min((highest - residuals[falling]) / curvature, headroom, surplus)
        coefficients[rising] = upper[rising] if step == headroom else coefficients[rising] + step
        coefficients[falling] = lower[falling] if step == surplus else coefficients[falling] - step
        for k in (rising, falling):
            cannot_rise[k] = 0 if coefficients[k] < upper[k] else -np.inf
            cannot_fall[k] = 0 if coefficients[k] > lower[k] else np.inf
        other = gram[falling]
        for k in range(len(residuals)):
            residuals[k] -= step * (np.float64(row[k]) - other[k])


@inlined
def _argmax(values: NDArray[np.float32]) -> int:
    """Find the first maximum by comparing bits as integers, which unlike floats runs in vectors."""
    best = np.int64(-(2**63))
    for k in range(len(values)):
        bits = np.int64(np.float32(values[k]).view(np.int32))
        ordered = bits ^ (bits >> 31 & 0x7FFFFFFF)  # negative floats count downwards
        best = max(best, (ordered << 32) - k)
    return int(-best & 0xFFFFFFFF)
