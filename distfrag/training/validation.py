"""Cross-validation within the training images: it chooses hyperparameters and calibrates scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.families import Quota
from distfrag.images.channels import COLOUR
from distfrag.settings import Settings
from distfrag.training import calibration
from distfrag.training.calibration import Scaling
from distfrag.training.detectors import scratch_tables, threshold
from distfrag.training.features import Examples, Extraction, Features, extract
from distfrag.training.folds import Fold, class_folds, image_folds
from distfrag.training.gram import Hyperparameters
from distfrag.training.recipes import Fitted, Recipe, recipe_for
from distfrag.training.selection import Selector, select
from distfrag.training.types import Data, Map, Scratch, call, spans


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
class _PreparedFold:
    """A fold that is ready to be fitted under any hyperparameters."""

    fold: Fold
    prepared: Any  # by the recipe
    held_out: Features
    in_colour: NDArray[np.bool_]  # (fragment,)


def cross_validate(run: Map, scratch: Scratch, data: Data, settings: Settings) -> CrossValidation:
    """Hold out images to choose and calibrate by, and classes to learn how strangers score."""
    training, recipe = data.training, recipe_for(settings)
    folds = [*image_folds(training, recipe.spare), *class_folds(training, data.columns)]
    prepared = _prepare(run, scratch, data, settings, folds) if folds else []
    of_images = [each for each in prepared if len(each.fold.classes) == len(training.classes)]
    of_classes = [each for each in prepared if len(each.fold.classes) < len(training.classes)]
    held_out, strangers = (_held_out(some) for some in (of_images, of_classes))
    validator = _Validator(run, scratch, recipe, training.class_sizes)

    chosen, scaling, scores = validator.best(of_images, training.labels[held_out], recipe.grid)
    choices = [(chosen, scaling)]
    if COLOUR in training.framing.channels:
        grid = [chosen._replace(colour=False)]
        grey, its_scaling, its_scores = validator.best(of_images, training.labels[held_out], grid)
        choices.append((grey, its_scaling))
        coloured = [each.held_out.coloured.take(slice(None)) for each in of_images]
        rows = ~np.concatenate([np.empty(0, np.bool_), *coloured])
        scores[rows] = (
            its_scores[rows] * its_scaling.inverse_temperature / scaling.inverse_temperature
        )

    impostors = validator.impostor_scores(of_classes, choices)
    heads = [
        HeadChoice(*choice, calibration.impostor_quantiles(own, training.labels[strangers]))
        for choice, own in zip(choices, impostors, strict=True)
    ]
    order = np.argsort(held_out)
    return CrossValidation(heads, held_out[order], scores[order])


def _held_out(folds: Sequence[_PreparedFold]) -> NDArray[np.int32]:
    return np.concatenate([np.empty(0, np.int32), *(each.fold.held_out for each in folds)])


def _prepare(
    run: Map,
    scratch: Scratch,
    data: Data,
    settings: Settings,
    folds: Sequence[Fold],
) -> list[_PreparedFold]:
    """Take folds through the final model's own steps, but with centred windows."""
    recipe, centred = recipe_for(settings), settings.model_copy(update={"shortlist": 0})
    threshold(run, data, tables := scratch_tables(scratch, data, folds))

    def quota(fold: Fold) -> Quota:
        classes, search = len(fold.classes), data.training.framing.search
        whole = Quota.of(settings, classes, len(fold.train))
        return recipe.fold_quota(whole, classes, search)

    selectors = [Selector(data, t, quota(t.fold), centred, recipe.matching.signed) for t in tables]
    examples, unprepared, extractions = [], [], []
    for fold, fragments in zip(folds, select(run, selectors), strict=True):
        if fragments is not None:
            train, held_out = (
                Extraction(
                    fragments,
                    images,
                    Features.in_scratch(
                        scratch, len(fragments), recipe.matching.views, len(images)
                    ),
                )
                for images in (fold.train, fold.held_out)
            )
            extractions += [train, held_out]
            examples.append(Examples.of(data, fold, fragments, train.out))
            in_colour = fragments.cut_from([COLOUR], data.training.framing.channels)
            unprepared.append(_PreparedFold(fold, None, held_out.out, in_colour))
    extract(run, data, recipe.matching, extractions)
    prepared = recipe.prepare(run, scratch, examples)
    return [replace(each, prepared=own) for each, own in zip(unprepared, prepared, strict=True)]


@dataclass(frozen=True)
class _Validator:
    """Fits prepared folds, and judges the images that they hold out."""

    run: Map
    scratch: Scratch
    recipe: Recipe
    class_sizes: NDArray[np.int64]

    def best(
        self,
        folds: Sequence[_PreparedFold],
        labels: NDArray[np.int32],
        grid: Sequence[Hyperparameters],
    ) -> tuple[Hyperparameters, Scaling, NDArray[np.float32]]:
        """Choose what makes the held-out `labels` likeliest, and give their scores under it."""
        classes, rarities = len(self.class_sizes), calibration.fold_rarity(self.class_sizes)
        as_they_are = self.recipe.own_fragments_only
        tried = [0.0] if as_they_are else calibration.adjustments(self.class_sizes, labels)
        if not folds:
            scaling = Scaling(self.recipe.inverse_temperature(classes), tried[0])
            return grid[0], scaling, np.empty((0, classes), np.float32)
        scores = np.concatenate(
            self._predict(folds, grid, [0.0] * len(grid), open_set=False), axis=1
        )
        fit = partial(calibration.fit_scaling, labels=labels, rarities=rarities, tried=tried)
        scalings = self.run("calibrate", fit, list(scores))
        best = int(np.argmin([round(scaling.loss, 4) for scaling in scalings]))
        return grid[best], scalings[best], scores[best] + scalings[best].adjustment * rarities

    def impostor_scores(
        self, folds: Sequence[_PreparedFold], choices: Sequence[tuple[Hyperparameters, Scaling]]
    ) -> NDArray[np.float32]:
        """Give the open-set scores of the classes left out, as `(choice, image)`."""
        grid, adjustments = zip(
            *((each, scaling.adjustment) for each, scaling in choices), strict=True
        )
        parts = self._predict(folds, grid, adjustments, open_set=True)
        return np.concatenate([np.empty((len(grid), 0), np.float32), *parts], axis=1)

    def _predict(
        self,
        folds: Sequence[_PreparedFold],
        grid: Sequence[Hyperparameters],
        adjustments: Sequence[float],
        *,
        open_set: bool,
    ) -> list[NDArray[np.float32]]:
        fitted = self.recipe.fit(self.run, self.scratch, [(each.prepared, grid) for each in folds])
        tasks = []
        for each, own in zip(folds, fitted, strict=True):
            offsets = np.outer(adjustments, calibration.rarity(self.class_sizes[each.fold.classes]))
            judge = partial(
                _judge, own, offsets.astype(np.float32), each.held_out, each.in_colour, open_set
            )
            tasks += [partial(judge, block) for block in range(len(spans(each.held_out.ncc, 2)))]
        return self.run("validate", call, tasks)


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
            evidence[:, in_colour] *= features.coloured.read(block)
        scores = votes.scores(evidence) + offset
        results.append(votes.open_set_score(evidence, scores) if open_set else scores)
    return np.array(results, np.float32)
