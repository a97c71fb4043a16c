"""Teach a model of upright images to notice a turned one, whose label it cannot be sure of."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import log_softmax, stdtrit

from distfrag.images.channels import QUALITIES
from distfrag.images.views import turns
from distfrag.model.extraction import Extractor, Fragments, Scores
from distfrag.model.votes import LogScoreVotes
from distfrag.training.kernel_ridge import dual_ridge
from distfrag.training.types import Data, Map

#: So many training images and fragments are enough to learn it from.
_IMAGES, _FRAGMENTS = 84, 1500
_ANGLES = (90, 180, 270, 45, 135, 225, 315)
#: It learns from as many of their turned copies, but from at least so many.
_FEWEST_COPIES = 28
#: Where upright images score 0 and turned ones 1, doubt begins here, or above this share of new
#: upright ones. A model of round things, or of 6 and 9, thus doubts few images.
_LEAST_THRESHOLD, _UNDOUBTED = 0.35, 0.977


def fit_turn_detector(
    run: Map, data: Data, fragments: Fragments, votes: LogScoreVotes, inverse_temperature: float
) -> tuple[NDArray[np.float32], float]:
    """Regress whether an image is turned on its evidence.

    It learns from the copies that would do most harm, as a shirt on its side passes for a bag.

    Parameters
    ----------
    run, data
        The run's scheduler and inputs.
    fragments, votes, inverse_temperature
        Of a model that seeks its fragments upright. Their sources are columns of the matrix.

    Returns
    -------
    weights : (fragment,) float32
        On the evidence, averaged over the views.
    threshold : float
        The weighted sum above which an image seems turned.
    """
    weights = np.zeros(len(fragments), np.float32)
    rows = np.flatnonzero(~fragments.cut_from(QUALITIES, data.training.framing.channels))
    if not len(rows):
        return weights, _LEAST_THRESHOLD
    rows = rows[:: -(-len(rows) // _FRAGMENTS)]
    originals = data.columns[data.training.original[data.columns]]
    images = originals[:: math.ceil(len(originals) / _IMAGES)]
    scored = run("turned copies", partial(_scores, data, fragments[rows], images), (0, *_ANGLES))
    some = replace(
        votes,
        weights=votes.weights[:, rows] * np.float32(len(weights) / len(rows)),
        mean=votes.mean[:, rows],
        deviation=votes.deviation[rows],
        leave_one_out=votes.leave_one_out[:, rows],
        turn_weights=weights[rows],
    )
    evidence = some.unseen_evidence(np.dstack(scored))
    logits = inverse_temperature * some.scores(evidence)
    copies = len(images) + _most_misleading(logits, len(images))
    features = evidence.mean(axis=0)[:, np.append(np.arange(len(images)), copies)]

    is_turned, kernel = (
        np.arange(features.shape[1]) >= len(images),
        features.T @ features / len(rows),
    )
    duals, left_out = (each[:, 0] for each in dual_ridge(kernel, 1.0 * is_turned[:, np.newaxis]))
    weights[rows] = features @ duals / len(rows)
    intercept, unturned = np.mean(is_turned - kernel @ duals), left_out[~is_turned]
    # A prediction interval, since few images understate their own spread.
    deviations = stdtrit(len(images) - 1, _UNDOUBTED) * np.sqrt(1 + 1 / len(images))
    threshold = max(_LEAST_THRESHOLD, unturned.mean() + deviations * unturned.std(ddof=1))
    return weights, float(threshold - intercept)


def _scores(data: Data, fragments: Fragments, images: NDArray[np.int32], degrees: int) -> Scores:
    framing = data.training.framing
    (pixels,) = turns(data.pixels(images), framing.channels, data.memo, angles=[degrees])
    return Extractor(data.column_pixels, fragments, framing, LogScoreVotes.matching)(pixels)


def _most_misleading(logits: NDArray[np.floating], images: int) -> NDArray[np.intp]:
    """Pick the turned copies that are most surely given another class than their originals.

    `logits[image, class]` has the originals first, and then their copies at each angle.
    """
    labels = np.tile(logits[:images].argmax(axis=1), len(_ANGLES))
    wrong = log_softmax(logits[images:], axis=1)
    wrong[np.arange(len(labels)), labels] = -np.inf
    return np.argsort(-wrong.max(axis=1), kind="stable")[: max(images, _FEWEST_COPIES)]
