"""Ridge regression of the classes on a design matrix, under several priors at once, in tasks.

With X the design matrix (features by images), T the targets and V the prior variances:

    dual      W = V X (X'VX + penalty)^-1 T      for few images
    primal    W = (XX' + penalty / V)^-1 X T     for many

Many images cannot all be fitted exactly, and least squares then wastes weights on those that are
already beyond their targets. So the primal moves such targets to the scores, and solves again with
the same factor. That converges on the squared hinge loss of a linear SVM.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from distfrag.model.votes import LogScoreVotes
from distfrag.training.cholesky import Matrix, System, factorise
from distfrag.training.design import Design, standardise
from distfrag.training.features import Examples
from distfrag.training.gram import Gram, Hyperparameters, PrimalGram
from distfrag.training.types import Map, Scratch, Tiled, call, even_chunk, spans

#: The classes that one task solves for.
_CLASSES_PER_TASK = 128
#: How often the primal moves its targets, and how far beyond the scores, to converge sooner.
RETARGETINGS, _OVER_RELAXATION = 9, 1.6

Task = Callable[[], None]


def prepare(run: Map, scratch: Scratch, examples: Sequence[Examples]) -> list[Gram]:
    """Standardise each set of examples, and compute its Gram matrix."""
    grams = [Gram.of(design, scratch) for design in standardise(run, scratch, examples)]
    tiles = [
        partial(gram.compute, i, j)
        for gram in grams
        for j, i in combinations_with_replacement(range(len(gram.blocks)), 2)
    ]
    run("Gram matrix", call, tiles)
    return grams


@dataclass(frozen=True)
class Solution:
    """Stored weights for one prior."""

    gram: Gram
    prior: Hyperparameters
    weights: Tiled  # (feature, class), in the order of the design matrix's tiles
    sums: Tiled | None = None  # (block of images, class): of the weighted targets, once moved

    def votes(self) -> LogScoreVotes:
        """Read the weights, and carry them from the views' mean and difference to the views."""
        design, scaler = self.gram.design, self.gram.design.scaler
        weights = np.empty((2, len(scaler), self.weights.shape[1]), np.float32)
        for band, (rows, features) in enumerate(
            zip(design.bands, spans(self.weights, 0), strict=True)
        ):
            halves = self.weights.take(features).reshape(2, -1, weights.shape[2]) / np.float32(2)
            order, split = design.order(band)
            own = rows.start + order
            halves *= scaler.relevance[own, np.newaxis]
            if design.centred:  # weights that sum to 0 centre new images too
                for kind in filter(len, np.split(halves[0], [split])):
                    kind -= kind.mean(axis=0)
            weights[0, own], weights[1, own] = halves[0] + halves[1], halves[0] - halves[1]
        if not self.prior.colour:
            weights[:, scaler.in_colour] = 0
        intercept = self.intercept()
        return LogScoreVotes(
            weights,
            intercept - intercept.mean(),
            np.ascontiguousarray(scaler.mean.T),
            scaler.deviation,
            np.ascontiguousarray(scaler.leave_one_out.T),
            self.prior.handedness,
            turn_weights=np.zeros(len(scaler), np.float32),
        )

    def intercept(self) -> NDArray[np.float32]:
        """Give the targets' weighted mean, since the features have none."""
        if self.sums is None:
            return np.zeros(self.weights.shape[1], np.float32)
        return np.asarray(self.sums.take(slice(None)).sum(axis=0) / len(self.gram.design.labels))


def fit(
    run: Map, scratch: Scratch, wanted: Sequence[tuple[Gram, Sequence[Hyperparameters]]]
) -> list[list[Solution]]:
    """Solve each Gram matrix's regression under each of its priors."""
    regressions = [_Regression(scratch, gram, priors) for gram, priors in wanted]
    factorise(run, [system for each in regressions for system in each.systems])
    # They go through their steps side by side.
    steps = [
        each.primal() if isinstance(each.gram, PrimalGram) else each.dual() for each in regressions
    ]
    while tasks := [task for own in steps for task in next(own, ())]:
        run("regress", call, tasks)
    return [each.solutions for each in regressions]


class _Regression:
    """Plans one regression, as steps of independent tasks.

    Each list of arrays has one for each prior, so that a pass over the features serves them all.
    """

    def __init__(self, scratch: Scratch, gram: Gram, priors: Sequence[Hyperparameters]) -> None:
        self._scratch, self.gram, self._priors = scratch, gram, priors
        square = gram.tiles.shape[:2], gram.tiles.chunks[:2]
        self.systems = [
            System(partial(gram.penalised, prior), scratch(*square, np.float32)) for prior in priors
        ]
        self.solutions: list[Solution] = []

    def dual(self) -> Iterator[list[Task]]:
        duals, weights = self._by_image(), self._by_feature()
        yield self._solving(None, duals)
        yield self._by_band(partial(_weights_from_duals, self.gram, self._priors, duals, weights))
        self.solutions = list(map(partial(Solution, self.gram), self._priors, weights, strict=True))

    def primal(self) -> Iterator[list[Task]]:
        blocks = range(len(self.gram.design.blocks))
        targets: list[Tiled] = []
        sums: Sequence[Tiled | None] = [None] * len(self._priors)
        for step in range(1 + RETARGETINGS):
            if step:
                earlier, targets = targets, self._by_image()
                sums = moved_sums = self._by_class(len(blocks), 1)
                move = partial(_retarget, self.solutions, earlier, targets, moved_sums)
                yield [partial(move, block) for block in blocks]
            moments, weights = self._by_feature(), self._by_feature()
            yield self._by_band(partial(_moments, self.gram.design, targets, moments))
            yield self._solving(moments, weights)
            self.solutions = list(
                map(partial(Solution, self.gram), self._priors, weights, sums, strict=True)
            )

    def _solving(self, rights: Sequence[Tiled] | None, outs: Sequence[Tiled]) -> list[Task]:
        return [
            partial(
                _solve, self.gram.design, system, rights[index] if rights else None, out, column
            )
            for index, (system, out) in enumerate(zip(self.systems, outs, strict=True))
            for column in range(len(spans(out, 1)))
        ]

    def _by_band(self, function: Callable[[int], None]) -> list[Task]:
        return [partial(function, band) for band in range(len(self.gram.design.bands))]

    def _by_feature(self) -> list[Tiled]:
        ncc = self.gram.design.ncc
        return self._by_class(2 * ncc.shape[0], 2 * ncc.chunks[0])

    def _by_image(self) -> list[Tiled]:
        ncc = self.gram.design.ncc
        return self._by_class(ncc.shape[2], ncc.chunks[2])

    def _by_class(self, rows: int, chunk: int) -> list[Tiled]:
        classes = self.gram.design.classes
        chunks = chunk, even_chunk(classes, _CLASSES_PER_TASK)
        return [self._scratch((rows, classes), chunks, np.float32) for _ in self._priors]


def _solve(design: Design, system: System, right: Tiled | None, out: Tiled, column: int) -> None:
    """Solve for some classes' columns of `right`, or else of the targets."""
    classes, blocks = spans(out, 1)[column], range(len(system.blocks))
    parts = [right.read(i, column) if right else design.targets(i)[:, classes] for i in blocks]
    solved = system.solve(np.concatenate(parts))
    for row, unknowns in enumerate(system.blocks):
        out.write(solved[unknowns], row, column)


def _weights_from_duals(
    gram: Gram,
    priors: Sequence[Hyperparameters],
    duals: Sequence[Tiled],
    outs: Sequence[Tiled],
    band: int,
) -> None:
    products = np.hsplit(gram.design.times(band, partial(_side_by_side, duals)), len(outs))
    for prior, values, out in zip(priors, products, outs, strict=True):
        _write_row(out, gram.band_variances(prior, band)[:, np.newaxis] * values, band)


def _moments(design: Design, targets: Sequence[Tiled], outs: Sequence[Tiled], band: int) -> None:
    """Store a band of X T, for each prior's moved targets or else for the first ones."""
    if targets:
        products = np.hsplit(design.times(band, partial(_side_by_side, targets)), len(outs))
    else:
        products = [design.times(band, design.targets)] * len(outs)
    for values, out in zip(products, outs, strict=True):
        _write_row(out, values, band)


def _retarget(
    solutions: Sequence[Solution],
    earlier: Sequence[Tiled],
    outs: Sequence[Tiled],
    sums: Sequence[Tiled],
    block: int,
) -> None:
    """Move a block's targets to its scores, wherever those lie further from the boundary."""
    design, weights = solutions[0].gram.design, [solution.weights for solution in solutions]
    targets, roots = design.targets(block), design.root_weights[design.blocks[block], np.newaxis]
    products = design.transposed_times(block, partial(_side_by_side, weights))
    for index, product in enumerate(np.hsplit(products, len(solutions))):
        before = earlier[index].take(design.blocks[block]) if earlier else targets
        scores = product + roots * solutions[index].intercept()
        beyond = before + np.float32(_OVER_RELAXATION) * (scores - before)
        moved = np.where(targets > 0, np.maximum(beyond, targets), np.minimum(beyond, targets))
        _write_row(outs[index], moved, block)
        _write_row(sums[index], (roots * moved).sum(axis=0, keepdims=True), block)


def _side_by_side(arrays: Sequence[Tiled], row: int) -> Matrix:
    return np.hstack([each.read(row, j) for each in arrays for j in range(len(spans(each, 1)))])


def _write_row(out: Tiled, values: Matrix, row: int) -> None:
    for column, classes in enumerate(spans(out, 1)):
        out.write(values[:, classes], row, column)
