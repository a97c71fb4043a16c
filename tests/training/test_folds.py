import numpy as np
import pytest

from distfrag.training.data import TrainingSet, column_counts, evenly
from distfrag.training.folds import class_folds, fold_counts, image_folds


def training_set(labels, group, original=None):
    labels = np.asarray(labels, np.int32)
    original = np.ones(len(labels), bool) if original is None else original
    return TrainingSet(np.arange(len(labels)), labels, np.unique(labels), original, group, None)


def test_each_group_is_held_out_once_and_never_a_whole_class():
    labels = np.repeat([0, 1, 2, 3], [7, 2, 5, 6])  # class 2 is one image and its copies
    group = np.array([*range(9), *[9] * 5, 14, 15, 14, 15, 15, 19])
    original = ~np.isin(np.arange(20), range(10, 14))
    folds = image_folds(training_set(labels, group, original), np.arange(20), spare=1)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == [*range(9), *range(14, 20)]


@pytest.mark.parametrize("seed", range(30))
def test_no_fold_separates_a_group_even_across_classes(seed):
    random, spare = np.random.default_rng(seed), 1 + seed % 2
    labels, group = np.repeat(np.arange(4), random.integers(1, 12, 4)), random.integers(15, size=44)
    group = group[: len(labels)]
    for fold in image_folds(training_set(labels, group), np.arange(len(labels)), spare):
        assert not set(group[fold.train]) & set(group[fold.held_out])
        assert len(fold.train) + len(fold.held_out) == len(labels)
        for label in range(4):
            left = set(group[fold.train][labels[fold.train] == label])
            assert len(left) >= min(spare, len(set(group[labels == label])))


@pytest.mark.parametrize("step", [2, 5, 10])
def test_each_fold_leaves_four_fifths_of_the_matrixs_columns_to_select_on(step):
    training = training_set(np.repeat([0, 1], 100), np.arange(200))
    columns = np.arange(0, 200, step)
    folds = image_folds(training, columns, spare=1)
    assert [np.isin(columns, fold.train).mean() for fold in folds] == [0.8] * 5
    assert [len(fold.held_out) for fold in folds] == [40] * 5


def test_one_small_class_keeps_every_fold_of_a_large_set():
    assert fold_counts(np.array([6000] * 10)) == (1, 5)
    assert fold_counts(np.array([6000, 10])) == (5, 0)


def test_class_folds_leave_each_class_out_once_and_keep_to_the_matrix():
    labels, columns = np.repeat(np.arange(12), 4), np.arange(0, 48, 2)
    folds = class_folds(training_set(labels, np.arange(48)), columns, known=columns[:0])
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == columns.tolist()
    for fold in folds:
        assert set(fold.train) | set(fold.held_out) == set(columns)
        assert not set(labels[fold.train]) & set(labels[fold.held_out])


@pytest.mark.parametrize("seed", range(20))
def test_the_matrix_takes_as_many_columns_as_allowed_from_the_largest_classes(seed):
    random = np.random.default_rng(seed)
    sizes, most = random.integers(1, 200, 6), int(random.integers(30, 700))
    cap = max(c for c in range(1, 201) if np.minimum(sizes, c).sum() <= most)
    counts, labels = column_counts(sizes, most), np.repeat(np.arange(6), sizes)
    assert counts.tolist() == np.minimum(sizes, cap).tolist()
    assert np.bincount(labels[np.unique(evenly(labels, counts))]).tolist() == counts.tolist()


def test_class_folds_are_also_judged_on_further_images_of_the_classes_that_they_learn():
    training, known = training_set(np.repeat(np.arange(10), 2), np.arange(20)), np.array([1, 3])
    first, second, *others = class_folds(training, np.arange(0, 20, 2), known)
    assert (first.held_out.tolist(), second.held_out.tolist()) == ([0, 3, 10], [1, 2, 12])
    assert all({1, 3} <= set(fold.held_out) - set(fold.train) for fold in others)
