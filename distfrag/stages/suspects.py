"""The part of `evaluate` that looks for wrong labels. It reads the training stages alone."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.suspects import Margins, most_suspect, wrong_label_probability
from distfrag.images.channels import COLOUR
from distfrag.model.votes import LogScoreVotes
from distfrag.stages.context import Context
from distfrag.stages.features import stored_features
from distfrag.store.reader import read_training, saved_model
from distfrag.store.run_store import RunStore
from distfrag.training.types import spans

#: So many held-out images show how much the final model favours the labels that it has seen.
_ENOUGH_HELD_OUT = 100


@dataclass(frozen=True)
class Suspects:
    """Training images whose labels may be wrong, most suspect first."""

    judged: int  # how many training images were looked at
    image: list[int]  # among all of the run's images
    likelier: list[str]
    probability: list[float]  # that the label is wrong

    def table(self, store: RunStore) -> dict[str, NDArray[Any]]:
        """Give the columns of `suspects.csv`."""
        return {
            "path": store.read("images/path")[self.image],
            "label": store.read("images/label")[self.image],
            "likelier_label": np.array(self.likelier),
            "probability_wrong": np.array(self.probability),
        }


def find_suspects(context: Context) -> Suspects:
    """Judge each training image by the fold that held it out, or else by the final model."""
    store, training = context.store, read_training(context.store)
    judged = training.position(store.read("validation/image"))
    if not len(judged):
        return Suspects(0, [], [], [])
    margins = Margins.of(store.read("validation/score"), training.labels[judged])

    # A large set has too few folds to hold out every image.
    others = training.original & np.isin(training.labels, training.labels[judged])
    others[judged] = False
    is_ridge = isinstance(saved_model(store).votes, LogScoreVotes)
    if others.any() and is_ridge and len(judged) >= _ENOUGH_HELD_OUT:
        blocks = range(len(spans(stored_features(store).ncc, 2)))
        parts = context.scheduler.map("check labels", partial(_trained_margins, store), blocks)
        trained, rest = Margins.concatenate(parts), np.flatnonzero(others)
        estimated = trained[rest].as_if_held_out(trained[judged], margins)
        margins, judged = Margins.concatenate([margins, estimated]), np.append(judged, rest)

    inverse_temperature = float(store.read("validation/inverse_temperature")[0])
    probability = wrong_label_probability(margins, len(training.classes), inverse_temperature)
    rows = most_suspect(margins, probability)
    return Suspects(
        len(judged),
        training.index[judged[rows]].tolist(),
        training.classes[margins.rival[rows]].tolist(),
        probability[rows].round(4).tolist(),
    )


def _trained_margins(store: RunStore, block: int) -> Margins:
    """Apply the final model to a block of its stored features, a tile at a time."""
    training, model, features = read_training(store), saved_model(store), stored_features(store)
    votes, images = cast(LogScoreVotes, model.votes), spans(features.ncc, 2)[block]
    in_colour = model.fragments.cut_from([COLOUR], training.framing.channels)
    has_colour = features.has_colour(images) | (model.grey is None)
    scores = np.tile(votes.intercept, (len(has_colour), 1))
    for band, rows in enumerate(spans(features.ncc, 0)):
        own = replace(
            votes,
            mean=votes.mean[:, rows],
            deviation=votes.deviation[rows],
            leave_one_out=votes.leave_one_out[:, rows],
        )
        evidence = own.unseen_evidence(features.ncc.read(band, 0, block).swapaxes(0, 1))
        evidence[:, in_colour[rows]] *= has_colour
        scores += (evidence.swapaxes(1, 2) @ votes.weights[:, rows]).sum(axis=0)
    return Margins.of(scores, training.labels[images])
