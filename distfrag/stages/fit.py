"""Weigh the selected fragments as validation has chosen, and save the model."""

from dataclasses import replace
from typing import Any

import numpy as np

from distfrag.model.calibration import Calibration
from distfrag.model.extraction import Fragments
from distfrag.model.recogniser import Head, Recogniser
from distfrag.model.sources import Sources
from distfrag.model.votes import LogScoreVotes, Votes
from distfrag.settings import TURNED
from distfrag.stages.context import Context
from distfrag.stages.features import stored_features
from distfrag.stages.validate import read_choices
from distfrag.store.frames import read_finder
from distfrag.store.model_file import encode
from distfrag.store.reader import column_index, read_fragments
from distfrag.store.schema import MODEL
from distfrag.store.scratch import scratch
from distfrag.training.calibration import rarity
from distfrag.training.data import TrainingSet
from distfrag.training.features import Examples
from distfrag.training.folds import Fold
from distfrag.training.parts import find_parts
from distfrag.training.recipes import recipe_for
from distfrag.training.upright import fit_turn_detector
from distfrag.training.validation import HeadChoice


def run(context: Context) -> None:
    """Write the model file."""
    store, data, training = context.store, context.data, context.data.training
    recipe, choices, fragments = (
        recipe_for(context.settings),
        read_choices(store),
        read_fragments(store),
    )
    features = stored_features(store)
    if len(choices) == 1:  # without a head for grey images
        features = features.with_grey_as_colour()
    examples = Examples.of(data, Fold.whole(training), fragments, features)
    with scratch(store) as allocate:
        (prepared,) = recipe.prepare(context.scheduler.map, allocate, [examples])
        wanted = prepared, [choice.hyperparameters for choice in choices]
        (fitted,) = recipe.fit(context.scheduler.map, allocate, [wanted])
        heads = [
            _head(each.votes(), choice, training, choices[0].scaling.inverse_temperature)
            for each, choice in zip(fitted, choices, strict=True)
        ]
    if training.framing.search != TURNED:
        heads = _wary_of_turns(context, fragments, heads)
    own, *grey = heads

    parts = None
    if not recipe.own_fragments_only:  # the paper's parts are its fragments, in their own order
        parts = find_parts(context.scheduler.map, data, features.has_colour()[data.columns])

    used = np.union1d(
        fragments.source, fragments.source if parts is None else parts.pieces().source
    )
    images = column_index(store)[used]
    sources = Sources(
        store.tiles("images/pixels").take(images),
        np.array(store.read("images/path")[images].tolist()),
        training.labels[data.columns[used]].astype(np.int64),
        store.read("images/box")[images],
    )
    fragments = replace(fragments, source=np.searchsorted(used, fragments.source).astype(np.int32))
    model = Recogniser(
        training.classes,
        training.framing,
        sources,
        fragments,
        own.votes,
        own.calibration,
        grey=grey[0] if grey else None,
        finder=read_finder(store),
        stored_parts=None if parts is None else parts.among(used),
    )
    store.save(MODEL, encode(model))


def _wary_of_turns(context: Context, fragments: Fragments, heads: list[Head]) -> list[Head]:
    """Give each head the means to notice a turned image. The paper's recogniser has none."""
    votes, factor = heads[0].votes, heads[0].calibration.inverse_temperature
    if not isinstance(votes, LogScoreVotes):
        return heads
    run, data = context.scheduler.map, context.data
    weights, threshold = fit_turn_detector(run, data, fragments, votes, factor)
    fitted: Any = {"turn_weights": weights, "turn_threshold": threshold}
    return [replace(head, votes=replace(head.votes, **fitted)) for head in heads]


def _head(
    votes: Votes, choice: HeadChoice, training: TrainingSet, inverse_temperature: float
) -> Head:
    """Adjust the votes for rare classes, and scale them to the model's inverse temperature."""
    factor = np.float32(choice.scaling.inverse_temperature / inverse_temperature)
    intercept = votes.intercept + choice.scaling.adjustment * rarity(training.class_sizes)
    np.multiply(votes.weights, factor, out=votes.weights)
    return Head(
        replace(votes, intercept=factor * intercept),
        Calibration(inverse_temperature, factor * choice.impostor_scores),
    )
