"""Folds: the training images that one model learns from, and those that it is judged on.

A fold redoes thresholds and selection. Leaving an image or a class out of the regression alone
would flatter, since it has supplied fragments and steered their selection.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distfrag.model.calibration import FEWEST_CLASSES
from distfrag.training.data import TrainingSet

FOLDS = 5
#: More folds add little once so many images, or so many classes, have been left out.
_ENOUGH_IMAGES, _ENOUGH_CLASSES = 1000, 36


@dataclass(frozen=True)
class Fold:
    """Positions in the training set, each ascending."""

    train: NDArray[np.int32]
    held_out: NDArray[np.int32]
    train_labels: NDArray[np.int32]  # among all the classes

    @classmethod
    def of(
        cls, training: TrainingSet, train: NDArray[np.bool_], held_out: NDArray[np.bool_]
    ) -> Fold:
        """Make a fold from masks. Warped copies are never judged."""
        positions = np.arange(len(train), dtype=np.int32)
        return cls(
            positions[train], positions[held_out & training.original], training.labels[train]
        )

    @classmethod
    def whole(cls, training: TrainingSet) -> Fold:
        """Make the fold that sees every image, and so trains the final model."""
        everything = np.ones(len(training.index), np.bool_)
        return cls.of(training, everything, ~everything)

    @cached_property
    def classes(self) -> NDArray[np.int32]:
        """The classes that it learns."""
        return np.unique(self.train_labels)

    @property
    def labels(self) -> NDArray[np.int32]:
        """The class of each image that it learns from, as an index into `classes`."""
        return np.searchsorted(self.classes, self.train_labels).astype(np.int32)


def fold_counts(class_sizes: NDArray[np.integer]) -> tuple[int, int]:
    """Say how many folds of images, and of classes, are worth running.

    Every class counts alike in validation, so images count as the classes' harmonic mean does.
    """
    classes = len(class_sizes)
    of_images = math.ceil(FOLDS * _ENOUGH_IMAGES * np.sum(1 / class_sizes) / classes**2)
    of_classes = math.ceil(FOLDS * _ENOUGH_CLASSES / classes) * (classes >= FEWEST_CLASSES)
    return min(of_images, FOLDS, int(class_sizes.max())), min(of_classes, FOLDS)


def image_folds(training: TrainingSet, columns: NDArray[np.integer], spare: int) -> list[Fold]:
    """Hold out a fifth of each class, in whole groups, but leave each class `spare` groups."""
    groups, first, group = np.unique(training.group, return_index=True, return_inverse=True)
    # A group that spans classes takes its turn in the first of them. Those with an image among the
    # matrix's columns go first, so that each fold also holds out a fifth of those.
    in_matrix = np.isin(np.arange(len(groups)), group[columns])
    order = np.lexsort((first, ~in_matrix, training.labels[first]))
    owners = training.labels[first[order]]
    turn = np.empty(len(groups), np.int64)
    turn[order] = (np.arange(len(groups)) - np.searchsorted(owners, owners)) % FOLDS

    label_of, group_of = np.unique(np.stack([training.labels, group]), axis=1)
    folds = []
    for index in range(fold_counts(training.class_sizes)[0]):
        out = turn == index
        left = np.bincount(label_of, ~out[group_of])
        out[group_of[left[label_of] < spare]] = False
        can_select = len(np.unique(training.labels[columns[~out[group[columns]]]])) > 1
        if out.any() and can_select:
            folds.append(Fold.of(training, ~out[group], out[group]))
    return folds


def class_folds(
    training: TrainingSet, columns: NDArray[np.integer], known: NDArray[np.integer]
) -> list[Fold]:
    """Hold out a fifth of the classes, to play strangers. Only the matrix's `columns` take part.

    Each fold is also judged on those of the further images `known` whose classes it learns.
    """
    used, extra = (np.isin(np.arange(len(training.index)), some) for some in (columns, known))
    count = fold_counts(training.class_sizes)[1]
    return [
        Fold.of(training, used & ~out, np.where(out, used, extra))
        for out in (training.labels % FOLDS == index for index in range(count))
    ]
