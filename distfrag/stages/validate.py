"""Choose hyperparameters and calibrate, on folds of the training images."""

import logging

import numpy as np

from distfrag.errors import listed
from distfrag.evaluation.accuracy import accuracy
from distfrag.stages.context import Context
from distfrag.store.run_store import RunStore
from distfrag.store.scratch import scratch
from distfrag.training.calibration import Scaling
from distfrag.training.gram import Hyperparameters
from distfrag.training.recipes import recipe_for
from distfrag.training.validation import HeadChoice, cross_validate

log = logging.getLogger(__name__)


def run(context: Context) -> None:
    """Write the `validation` group."""
    store, data, training = context.store, context.data, context.data.training
    with scratch(store) as allocate:
        result = cross_validate(context.scheduler.map, allocate, data, context.settings)
    labels, heads = training.labels[result.held_out], result.heads
    if not len(labels):
        log.warning("Too few images or groups to hold any out, so probabilities are cautious.")
    elif (untested := training.untested(result.held_out)).any():
        heading = (
            "Validation's accuracy leaves out these classes, whose images are too few or too alike "
            "to hold any out. Add other photographs of them:"
        )
        log.warning(listed(heading, list(map(repr, training.classes[untested].tolist()))))

    right = result.scores.argmax(axis=1) == labels
    summary = {
        "images": len(right),
        "accuracy": float(right.mean()) if len(right) else None,
        "balanced_accuracy": accuracy(result.scores, labels).balanced if len(right) else None,
        "sharpness": round(heads[0].scaling.inverse_temperature, 3),
        **recipe_for(context.settings).describe(heads[0].hyperparameters),
    }
    store.create("validation", summary)
    store.write(
        "validation",
        {
            "image": training.index[result.held_out],
            "score": result.scores,
            "hyperparameters": np.array([head.hyperparameters for head in heads]),
            "inverse_temperature": np.array([head.scaling.inverse_temperature for head in heads]),
            "adjustment": np.array([head.scaling.adjustment for head in heads]),
            "impostor_score": np.array([head.impostor_scores for head in heads]),
        },
    )


def read_choices(store: RunStore) -> list[HeadChoice]:
    """Read what this stage has settled for each of the model's heads."""
    names = "hyperparameters", "inverse_temperature", "adjustment", "impostor_score"
    priors, factors, adjustments, impostors = (store.read(f"validation/{name}") for name in names)
    return [
        HeadChoice(
            Hyperparameters(*prior),
            Scaling(float(factors[head]), float(adjustments[head])),
            impostors[head],
        )
        for head, prior in enumerate(priors.tolist())
    ]
