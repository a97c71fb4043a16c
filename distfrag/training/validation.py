"""Cross-validation within the training images: it chooses hyperparameters and calibrates scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import accuracy
from distfrag.fragments.families import Quota
from distfrag.images.channels import COLOUR
from distfrag.model.extraction import coloured
from distfrag.settings import Settings
from distfrag.training import calibration
from distfrag.training.calibration import Scaling
from distfrag.training.data import TrainingSet
from distfrag.training.detectors import scratch_tables, threshold
from distfrag.training.features import Examples, Features
from distfrag.training.fold_features import extract_folds
from distfrag.training.folds import Fold, class_folds, image_folds
from distfrag.training.gram import Hyperparameters
from distfrag.training.recipes import Fitted, Recipe, recipe_for
from distfrag.training.selection import Selector, select
from distfrag.training.types import Data, Map, Scratch, call, spans

#: At most so many images of known classes compare the scale of two folds' open-set scores.
_KNOWN_IMAGES = 500
#: A class is hard to tell if its F-score on held-out images is under this.
_LEAST_F_SCORE = 0.75
#: The prior variance under which colour outweighs all patterns together.
_DOMINANT_COLOUR = 32
#: A task looks for colour in so many images.
_IMAGES_PER_TASK = 1024


@dataclass(frozen=True)
class HeadChoice:
    """What cross-validation settles for one of the model's heads."""

    hyperparameters: Hyperparameters
    scaling: Scaling
    impostor_scores: NDArray[np.float32]


@dataclass(frozen=True)
class CrossValidation:
    """Its choices, and what the folds say of the images that they hold out."""

    heads: list[HeadChoice]  # the model's own, and for a colour model the one for grey images
    held_out: NDArray[np.int32]  # positions in the training set, ascending
    scores: NDArray[np.float32]  # (held-out image, class)


@dataclass(frozen=True)
class _ScoredFold:
    """A fold's fragments, scored in the images that it learns from and in those held out."""

    fold: Fold
    examples: Examples
    held_out: Features
    prepared: Any = None  # by the recipe, to be fitted under any hyperparameters

    @property
    def in_colour(self) -> NDArray[np.bool_]:
        return self.examples.fragments.cut_from([COLOUR], self.examples.channels)

    def with_grey_as_colour(self) -> _ScoredFold:
        examples = replace(self.examples, features=self.examples.features.with_grey_as_colour())
        return _ScoredFold(self.fold, examples, self.held_out.with_grey_as_colour())


@dataclass(frozen=True)
class _Choice:
    """The best of some hyperparameters, and what the folds of images gave under them."""

    prior: Hyperparameters
    scaling: Scaling
    fitted: list[Fitted]  # of each fold
    scores: NDArray[np.float32]  # (held-out image, class)


def cross_validate(run: Map, scratch: Scratch, data: Data, settings: Settings) -> CrossValidation:
    """Hold out images to choose and calibrate by, and classes to learn how strangers score."""
    training, recipe = data.training, recipe_for(settings)
    image = image_folds(training, data.columns, recipe.spare)
    known = _beyond_matrix(image[0].held_out, data.columns) if image else data.columns[:0]
    folds = [*image, *class_folds(training, data.columns, known)]
    extracted = _extract(run, scratch, data, settings, folds) if folds else []
    validator = _Validator(run, scratch, recipe, training)
    has_colour = COLOUR in training.framing.channels
    if grey_is_colour := has_colour and _told_by_being_grey(validator, data, extracted):
        extracted = [each.with_grey_as_colour() for each in extracted]
    of_images, of_classes = validator.by_kind(validator.prepare(extracted))
    held_out = _held_out(of_images)

    choices = [own := validator.best(of_images, recipe.grid)]
    if grey_is_colour and training.untested(held_out).any() and len(held_out):
        # A class of one outline would be learnt by that outline, and no fold can show the harm.
        # So colour prevails, unless that costs the classes that can be tested.
        by_colour = validator.best(of_images, [own.prior._replace(colour=_DOMINANT_COLOUR)])
        labels = training.labels[held_out]
        choices = [own := max(by_colour, own, key=lambda c: accuracy(c.scores, labels).balanced)]
    elif has_colour and not grey_is_colour:
        choices.append(grey := validator.best(of_images, [own.prior._replace(colour=0)]))
        in_colour = [each.held_out.has_colour() for each in of_images]
        rows = ~np.concatenate([np.empty(0, np.bool_), *in_colour])
        factor = grey.scaling.inverse_temperature / own.scaling.inverse_temperature
        own.scores[rows] = factor * grey.scores[rows]

    impostors = validator.impostor_scores(of_classes, of_images, choices, known)
    heads = [
        HeadChoice(choice.prior, choice.scaling, quantiles)
        for choice, quantiles in zip(choices, impostors, strict=True)
    ]
    order = np.argsort(held_out)
    return CrossValidation(heads, held_out[order], own.scores[order])


def _told_by_being_grey(validator: _Validator, data: Data, folds: Sequence[_ScoredFold]) -> bool:
    """Say whether some class is always grey, unlike others, and is not well told by its patterns.

    Such a class is a grey thing among coloured ones, rather than a thing photographed in grey.
    """
    training, (of_images, _) = data.training, validator.by_kind(folds)
    count, held_out = partial(np.bincount, minlength=len(training.classes)), _held_out(of_images)
    batches = np.array_split(data.columns, math.ceil(len(data.columns) / _IMAGES_PER_TASK))
    in_colour = np.concatenate(validator.run("colour", partial(_coloured, data), batches))
    grey = count(training.labels[data.columns[in_colour]]) == 0
    if grey.all() or not grey.any():
        return False
    # Shots so alike that they make one group cannot be held out, and may well be a plain thing's.
    if training.untested(held_out)[grey].any():
        return True
    by_patterns = [validator.recipe.grid[0]._replace(colour=0)]
    said = validator.best(validator.prepare(of_images), by_patterns).scores.argmax(axis=1)
    labels = training.labels[held_out]
    hard = 2 * count(labels[said == labels]) < _LEAST_F_SCORE * (count(labels) + count(said))
    return bool(hard[grey].any())


def _coloured(data: Data, images: NDArray[np.int32]) -> NDArray[np.bool_]:
    return coloured(data.pixels(images), data.training.framing.channels)


def _beyond_matrix(images: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.int32]:
    """Take an even sample of those images that are not among the matrix's columns."""
    outside = np.setdiff1d(images, columns)
    return outside[:: 1 + len(outside) // _KNOWN_IMAGES]


def _held_out(folds: Sequence[_ScoredFold]) -> NDArray[np.int32]:
    return np.concatenate([np.empty(0, np.int32), *(each.fold.held_out for each in folds)])


def _extract(
    run: Map,
    scratch: Scratch,
    data: Data,
    settings: Settings,
    folds: Sequence[Fold],
) -> list[_ScoredFold]:
    """Take folds through the final model's own steps, but with centred windows."""
    recipe, centred = recipe_for(settings), settings.model_copy(update={"shortlist": 0})
    threshold(run, data, tables := scratch_tables(scratch, data, folds))

    def quota(fold: Fold) -> Quota:
        classes, search = len(fold.classes), data.training.framing.search
        whole = Quota.of(settings, classes, len(fold.train), search)
        return recipe.fold_quota(whole, classes, search)

    selectors = [Selector(data, t, quota(t.fold), centred, recipe.matching.signed) for t in tables]
    selected = zip(folds, select(run, selectors), strict=True)
    usable = [(fold, fragments) for fold, fragments in selected if fragments is not None]
    features = extract_folds(run, scratch, data, recipe.matching, usable)
    return [
        _ScoredFold(fold, Examples.of(data, fold, fragments, own.train), own.held_out)
        for (fold, fragments), own in zip(usable, features, strict=True)
    ]


@dataclass(frozen=True)
class _Validator:
    """Fits folds, and judges the images that they hold out."""

    run: Map
    scratch: Scratch
    recipe: Recipe
    training: TrainingSet

    def prepare(self, folds: Sequence[_ScoredFold]) -> list[_ScoredFold]:
        """Prepare folds for fitting."""
        prepared = self.recipe.prepare(self.run, self.scratch, [each.examples for each in folds])
        return [replace(each, prepared=own) for each, own in zip(folds, prepared, strict=True)]

    def by_kind(self, folds: Sequence[_ScoredFold]) -> tuple[list[_ScoredFold], list[_ScoredFold]]:
        """Give the folds of images, and those of classes."""
        classes = len(self.training.classes)
        of_images = [each for each in folds if len(each.fold.classes) == classes]
        return of_images, [each for each in folds if len(each.fold.classes) < classes]

    def best(self, folds: Sequence[_ScoredFold], grid: Sequence[Hyperparameters]) -> _Choice:
        """Choose what makes the held-out images' labels likeliest."""
        sizes, labels = self.training.class_sizes, self.training.labels[_held_out(folds)]
        tried = [0.0] if self.recipe.own_fragments_only else calibration.adjustments(sizes, labels)
        if not folds:
            scaling = Scaling(self.recipe.inverse_temperature(len(sizes)), tried[0])
            return _Choice(grid[0], scaling, [], np.empty((0, len(sizes)), np.float32))
        fitted, rarities = self._fit(folds, grid), calibration.fold_rarity(sizes)
        scores = self._predict(folds, fitted, [0.0] * len(grid), open_set=False)
        fit = partial(calibration.fit_scaling, labels=labels, rarities=rarities, tried=tried)
        scalings = self.run("calibrate", fit, list(scores))
        best = int(np.argmin([round(scaling.loss, 4) for scaling in scalings]))
        adjusted = scores[best] + scalings[best].adjustment * rarities
        return _Choice(grid[best], scalings[best], [own[best] for own in fitted], adjusted)

    def impostor_scores(
        self,
        of_classes: Sequence[_ScoredFold],
        of_images: Sequence[_ScoredFold],
        choices: Sequence[_Choice],
        known: NDArray[np.int32],
    ) -> list[NDArray[np.float32]]:
        """Predict the quantiles of strangers' open-set scores under each choice.

        The folds of classes learn from the matrix's images alone, and more images raise every
        score. So theirs are scaled up as far as a fold of all images raises the `known` ones'.
        """
        if not of_classes:
            return [np.empty(0, np.float32)] * len(choices)
        adjustments = [choice.scaling.adjustment for choice in choices]
        fitted = self._fit(of_classes, [choice.prior for choice in choices])
        scores = self._predict(of_classes, fitted, adjustments, open_set=True)
        held_out = _held_out(of_classes)
        strange = ~np.isin(held_out, known)
        if len(known) and of_images:
            first = [[choice.fitted[0] for choice in choices]]
            higher = self._predict(of_images[:1], first, adjustments, open_set=True)
            higher = higher[:, np.isin(of_images[0].fold.held_out, known)]
            scores *= calibration.growth(scores[:, ~strange], higher)[:, np.newaxis]
        labels = self.training.labels[held_out[strange]]
        return [calibration.impostor_quantiles(own, labels) for own in scores[:, strange]]

    def _fit(
        self, folds: Sequence[_ScoredFold], grid: Sequence[Hyperparameters]
    ) -> Sequence[Sequence[Fitted]]:
        return self.recipe.fit(self.run, self.scratch, [(each.prepared, grid) for each in folds])

    def _predict(
        self,
        folds: Sequence[_ScoredFold],
        fitted: Sequence[Sequence[Fitted]],
        adjustments: Sequence[float],
        *,
        open_set: bool,
    ) -> NDArray[np.float32]:
        """Judge the folds' held-out images, giving `(set of weights, image, ...)`."""
        tasks = []
        for each, own in zip(folds, fitted, strict=True):
            rarities = calibration.rarity(self.training.class_sizes[each.fold.classes])
            offsets = np.outer(adjustments, rarities).astype(np.float32)
            judge = partial(_judge, own, offsets, each.held_out, each.in_colour, open_set)
            tasks += [partial(judge, block) for block in range(len(spans(each.held_out.ncc, 2)))]
        return np.concatenate(self.run("validate", call, tasks), axis=1)


def _judge(
    fitted: Sequence[Fitted],
    offsets: NDArray[np.float32],
    features: Features,
    in_colour: NDArray[np.bool_],
    open_set: bool,
    block: int,
) -> NDArray[np.float32]:
    """Give a block's class scores, or its open-set scores, under each set of weights."""
    bands = range(len(spans(features.ncc, 0)))
    ncc = np.concatenate([features.ncc.read(band, 0, block) for band in bands]).swapaxes(0, 1)
    evidence, results = None, []
    for each, offset in zip(fitted, offsets, strict=True):
        votes = each.votes()
        if evidence is None:  # it is alike under all hyperparameters
            evidence = votes.evidence(ncc)
            evidence[:, in_colour] *= features.has_colour(spans(features.ncc, 2)[block])
        scores = votes.scores(evidence) + offset
        results.append(votes.open_set_score(evidence, scores) if open_set else scores)
    return np.array(results, np.float32)
