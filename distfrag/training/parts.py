"""Find every class's parts, in tasks that each read a sample of a few classes' matrix rows."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import centred_windows
from distfrag.fragments.places import Place
from distfrag.images.channels import COLOUR, SIZE
from distfrag.images.working import Framing
from distfrag.model.parts import Parts, tabulate
from distfrag.model.votes import log_scores
from distfrag.settings import NEAR, TURNED
from distfrag.training.class_parts import fit_parts, spaced
from distfrag.training.data import evenly
from distfrag.training.discriminant import Sample
from distfrag.training.folds import FOLDS
from distfrag.training.types import Data, Map

#: A class takes part with at most so many images, and so many candidates from so many sources.
_IMAGES, _CANDIDATES, _SOURCES = 40, 3000, 20
#: Under a wider search a part has one source, which must supply enough candidates on its own.
_WIDE_CANDIDATES = 8000
#: A class is set against about so many images of other classes.
_OTHER_IMAGES = 192
#: A task's classes lend each other fragments. It has about so many, and candidates, or more.
_TASK_CLASSES, _TASK_CANDIDATES = 8, 8000
#: A fold must leave a class two groups: one to cut a fragment from, and one to judge it in.
_FEWEST_GROUPS = 3


def find_parts(run: Map, data: Data, coloured: NDArray[np.bool_]) -> Parts:
    """Choose, rank and check each class's parts on the training images.

    Parameters
    ----------
    run, data
        The run's scheduler and inputs.
    coloured : (column,)
        The matrix's columns in which fragments in colour give evidence.

    Returns
    -------
    Parts
        Their sources are columns of the matrix.
    """
    classes = len(data.training.classes)
    candidates = min(data.matrix_shape[0], classes * _CANDIDATES)
    count = max(1, round(min(classes / _TASK_CLASSES, candidates / _TASK_CANDIDATES)))
    tasks = np.array_split(np.arange(classes), count)
    return Parts.concatenate(run("parts", partial(_find, data, coloured), tasks))


def _find(data: Data, coloured: NDArray[np.bool_], labels: NDArray[np.int64]) -> Parts:
    training, framing = data.training, data.training.framing
    column_labels, groups = training.labels[data.columns], training.group[data.columns]
    rows, candidates = _candidates(data, labels)
    sizes = np.bincount(column_labels)
    inside = evenly(column_labels, sizes.clip(max=_IMAGES))
    inside = inside[np.isin(column_labels[inside], labels)]
    others = evenly(column_labels, sizes.clip(max=math.ceil(_OTHER_IMAGES / (len(sizes) - 1))))
    others = spaced(others, _OTHER_IMAGES * len(sizes) // (len(sizes) - 1))
    columns = np.union1d(inside, others)

    scores = log_scores(data.matrix(rows, columns)[:, -1])  # in the widest window
    # A fragment matches its source's whole group too well, unless its class has no other group.
    label_of = np.unique(np.stack([column_labels, groups]), axis=1)[0]
    kin = np.where(np.bincount(label_of)[column_labels] > 1, groups, -1 - np.arange(len(groups)))
    scores[kin[candidates.source, np.newaxis] == kin[columns]] = np.nan
    scores[np.ix_(candidates.cut_from([COLOUR], framing.channels), ~coloured[columns])] = np.nan

    owners, tables = column_labels[candidates.source], []
    windows = centred_windows([data.reach]).repeat(len(rows), axis=0)
    contents: dict[Place, NDArray[np.intp]] = {}
    for label in labels:
        own, member = slice(*np.searchsorted(owners, [label, label + 1])), column_labels == label
        used = np.union1d(inside[member[inside]], others[~member[others]])
        fold, count = _folds(groups, member, used)
        unseen = np.arange(-1, count)[:, np.newaxis]
        sample = Sample(
            candidates,
            own,
            scores,
            np.searchsorted(columns, used),
            member[used],
            fold[used] != unseen,
            fold[candidates.source[own]] != unseen,
            contents,
        )
        aligned = framing.search == NEAR
        parts = fit_parts(sample, framing.shape, aligned=aligned) if own.start < own.stop else []
        tables.append(tabulate(training.classes[label], parts, candidates, windows, framing))
    return Parts.concatenate(tables)


def _candidates(data: Data, labels: NDArray[np.int64]) -> tuple[NDArray[np.intp], Candidates]:
    """Sample some classes' candidates, but not those of size, which lies in no one place."""
    every, framing = data.candidates(slice(None)), data.training.framing
    owners = data.training.labels[data.columns]
    edges = np.searchsorted(every.source, np.searchsorted(owners, [*labels, labels[-1] + 1]))
    sampled, most = [], _CANDIDATES if framing.search == NEAR else _WIDE_CANDIDATES
    for start, stop in pairwise(edges):
        own = every[start:stop]
        usable = ~own.cut_from([SIZE], framing.channels)
        if framing.search == TURNED:
            usable &= _stay_inside(own, framing)
        usable &= np.isin(own.source, spaced(np.unique(own.source), _SOURCES))
        sampled.append(start + spaced(np.flatnonzero(usable), most))
    rows = np.concatenate(sampled)
    return rows, every[rows]


def _stay_inside(candidates: Candidates, framing: Framing) -> NDArray[np.bool_]:
    """Say whose centres lie in the inscribed ellipse, and so stay in an image as it is turned."""
    boxes = candidates.boxes()
    across, down = ((boxes[:, :2] + boxes[:, 2:]) / (framing.width, framing.height) - 1).T
    return np.asarray(np.hypot(across, down) <= 1)


def _folds(
    groups: NDArray[np.int32], member: NDArray[np.bool_], sampled: NDArray[np.integer]
) -> tuple[NDArray[np.int64], int]:
    """Deal the groups of the sampled columns out to folds, a class's own first.

    Give each column's fold, and the number of folds. Those of any higher one are never held out.
    """
    own = np.unique(groups[sampled][member[sampled]])
    order = np.append(own, np.setdiff1d(groups[sampled], own))
    fold = np.full(groups.max() + 1, FOLDS)
    fold[order] = np.arange(len(order)) % min(len(own), FOLDS)
    rest = np.unique(groups[sampled][~member[sampled]])
    enough = min(len(own), len(rest)) >= _FEWEST_GROUPS
    return fold[groups], min(len(own), FOLDS) * enough
