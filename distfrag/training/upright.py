"""Teach a model of upright images to notice a turned one, whose label it cannot be sure of."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import log_softmax, stdtrit

from distfrag.images.channels import QUALITIES
from distfrag.images.views import Pixels, turns
from distfrag.model.extraction import Extractor
from distfrag.model.recogniser import Recogniser
from distfrag.model.votes import LogScoreVotes
from distfrag.training.kernel_ridge import dual_ridge

#: So many training images and fragments are enough to learn it from.
IMAGES, _FRAGMENTS = 84, 1500
_ANGLES = (90, 180, 270, 45, 135, 225, 315)
#: It learns from as many of their turned copies, but from at least so many.
_FEWEST_COPIES = 28
#: Where upright images score 0 and turned ones 1, doubt begins here, or above this share of new
#: upright ones. A model of round things, or of 6 and 9, thus doubts few images.
_LEAST_THRESHOLD, _UNDOUBTED = 0.35, 0.977


def fit_turn_detector(
    model: Recogniser, votes: LogScoreVotes, pixels: Pixels
) -> tuple[NDArray[np.float32], float]:
    """Regress whether an image is turned on its evidence.

    It learns from the copies that would do most harm, as a shirt on its side passes for a bag.

    Parameters
    ----------
    model, votes
        A model that seeks its fragments upright, and its classifier.
    pixels : (image, channel, y, x) uint8
        Some of its training images.

    Returns
    -------
    weights : (fragment,) float32
        On the evidence, averaged over the views.
    threshold : float
        The weighted sum above which an image seems turned.
    """
    names, weights = model.framing.channels, np.zeros(len(model.fragments), np.float32)
    rows = np.flatnonzero(~model.fragments.cut_from(QUALITIES, names))
    if not len(rows):
        return weights, _LEAST_THRESHOLD
    rows = rows[:: -(-len(rows) // _FRAGMENTS)]
    extract = Extractor(model.sources.pixels, model.fragments[rows], model.framing, votes.matching)
    some = replace(
        votes,
        weights=votes.weights[:, rows] * np.float32(len(weights) / len(rows)),
        mean=votes.mean[:, rows],
        deviation=votes.deviation[rows],
        leave_one_out=votes.leave_one_out[:, rows],
        turn_weights=weights[rows],
    )
    views = [pixels, *turns(pixels, names, angles=_ANGLES)]
    evidence = some.unseen_evidence(extract(np.concatenate(views)))
    logits = model.calibration.inverse_temperature * some.scores(evidence)
    copies = len(pixels) + _most_misleading(logits, len(pixels))
    features = evidence.mean(axis=0)[:, np.append(np.arange(len(pixels)), copies)]

    is_turned, kernel = (
        np.arange(features.shape[1]) >= len(pixels),
        features.T @ features / len(rows),
    )
    duals, left_out = (each[:, 0] for each in dual_ridge(kernel, 1.0 * is_turned[:, np.newaxis]))
    weights[rows] = features @ duals / len(rows)
    intercept, unturned = np.mean(is_turned - kernel @ duals), left_out[~is_turned]
    # A prediction interval, since few images understate their own spread.
    deviations = stdtrit(len(pixels) - 1, _UNDOUBTED) * np.sqrt(1 + 1 / len(pixels))
    threshold = max(_LEAST_THRESHOLD, unturned.mean() + deviations * unturned.std(ddof=1))
    return weights, float(threshold - intercept)


def _most_misleading(logits: NDArray[np.floating], images: int) -> NDArray[np.intp]:
    """Pick the turned copies that are most surely given another class than their originals.

    `logits[image, class]` has the originals first, and then their copies at each angle.
    """
    labels = np.tile(logits[:images].argmax(axis=1), len(_ANGLES))
    wrong = log_softmax(logits[images:], axis=1)
    wrong[np.arange(len(labels)), labels] = -np.inf
    return np.argsort(-wrong.max(axis=1), kind="stable")[: max(images, _FEWEST_COPIES)]
