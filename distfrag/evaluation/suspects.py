"""Training images whose labels are probably wrong, told by models that never saw them.

A misjudged image is not thereby mislabelled: it may only be hard. So each class is taken for a
mixture of its own images and a share of other classes'. Bayes' rule then says how probably each
image belongs elsewhere, averaged over the posterior of that share and of the softmax's temperature.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns

#: An image is worth a look if its label is wrong with at least this probability.
LEAST_PROBABILITY = 0.1
#: Further classes add next to nothing to a softmax.
_RIVALS = 16
#: The scale of a half-normal prior on the share of wrong labels. Without it, any share would fit
#: classes that cannot be told apart.
_PRIOR_SCALE = 0.03
#: The factors on the inverse temperature that are tried. Wrong labels have lowered it.
_FACTORS = np.geomspace(0.8, 4, 18)
#: The shares of wrong labels that are tried. With none, a lone mistake would pass for chance.
_SHARES = np.geomspace(0.005, 0.4, 20)


@dataclass(frozen=True)
class Margins(Columns):
    """How far each image's best other classes score above its label."""

    rival: NDArray[np.intp]  # (image,): the best other class
    lead: NDArray[np.float32]  # (image, rival), in no order

    @classmethod
    def of(cls, scores: NDArray[np.floating], labels: NDArray[np.integer]) -> Self:
        """Measure `scores[image, class]` against the images' labels."""
        own = np.arange(len(labels)), labels
        lead = np.asarray(scores - scores[own][:, np.newaxis], np.float32)
        lead[own] = -np.inf
        kept = min(_RIVALS, scores.shape[1] - 1)
        return cls(lead.argmax(axis=1), np.partition(lead, -kept, axis=1)[:, -kept:])

    def as_if_held_out(self, trained: Self, held_out: Self) -> Self:
        """Undo a model's bias towards the labels that it was trained on.

        A ridge's leave-one-out residual is a multiple of its training residual, so the margins
        are scaled and shifted alike. Some images are known both as `trained` on and as
        `held_out`, and the means and deviations of their margins are made to match.
        """
        before, after = trained.lead.max(axis=1), held_out.lead.max(axis=1)
        scale = after.std() / (before.std() or 1)
        return replace(self, lead=(self.lead - before.mean()) * scale + after.mean())


def wrong_label_probability(
    margins: Margins, classes: int, inverse_temperature: float
) -> NDArray[np.float64]:
    """Estimate how probably each image's label is wrong.

    Parameters
    ----------
    margins
        Of held-out images, under a model to which all classes are equally likely.
    classes
        How many the model has.
    inverse_temperature
        The softmax's factor, as fitted with every label taken to be right.

    Returns
    -------
    ndarray of shape (image,)
        From 0 to 1.

    Examples
    --------
    >>> scores = np.array([[1.0, 0, 0]] * 50)
    >>> margins = Margins.of(scores, np.array([0] * 49 + [2]))
    >>> np.flatnonzero(wrong_label_probability(margins, 3, 8.0) > 0.5)
    array([49])
    """
    evidence = -np.inf  # the log of the sum of the fits so far
    probability = np.zeros(len(margins))
    for factor in _FACTORS.tolist():
        logits = (factor * inverse_temperature * margins.lead).clip(-60, 60)
        own = 1 / (1 + np.exp(logits).sum(axis=1, dtype=np.float64))
        for share in _SHARES:
            wrong = share * (1 - own) / (classes - 1)
            likelihood = (1 - share) * own + wrong
            fit = np.log(likelihood).sum() - (share / _PRIOR_SCALE) ** 2 / 2
            evidence = np.logaddexp(evidence, fit)  # each fit weighs in a running mean
            probability += np.exp(fit - evidence) * (wrong / likelihood - probability)
    return probability


def most_suspect(margins: Margins, probability: NDArray[np.float64]) -> NDArray[np.intp]:
    """List the images that are worth a look and have a likelier class, most suspect first."""
    lead = margins.lead.max(axis=1)
    order = np.lexsort((-lead, -probability))
    listed = (probability >= LEAST_PROBABILITY) & (lead > 0)
    return np.asarray(order[listed[order]])
