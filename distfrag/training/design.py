"""The ridge's design matrix: standardised log scores, worked out a tile at a time.

A fragment gives two features: the mean of its two views, and half their difference. The mean is
the same for an image and its mirror image, and the difference changes sign. A face's identity
lies almost wholly in the mean, and an arrow's in the difference.

Every class weighs alike, however many images it has. A fragment's perfect match with its own
source is replaced by a leave-one-out value, and colour is no evidence in an image that has none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.host.compiled import kernel
from distfrag.images.channels import COLOUR
from distfrag.model.extraction import Fragments
from distfrag.model.votes import LEAST_DEVIATION, log_scores
from distfrag.training.features import Examples
from distfrag.training.types import Map, Tiled, call, spans

_LOG_SCORES = log_scores(np.arange(2**16).astype(np.uint16))

#: Sums over the images other than a fragment's source. Pairs are for the two views.
_SUMS = np.dtype(
    [
        ("weight", "f8"),
        ("values", "f8", 2),
        ("squares", "f8"),  # of the views' mean
        ("own_images", "f8"),  # those of the source's class
        ("own_values", "f8", 2),
        ("highest", "f8", 2),
    ]
)


@dataclass(frozen=True)
class Scaler(Columns):
    """What standardises each fragment's log scores."""

    mean: NDArray[np.float32]  # (fragment, view)
    deviation: NDArray[np.float32]  # (fragment,)
    leave_one_out: NDArray[np.float32]  # (fragment, view)
    source: NDArray[np.int32]
    in_colour: NDArray[np.bool_]


@dataclass(frozen=True)
class Design:
    """Features by images, as a grid of bands of fragments and blocks of images."""

    ncc: Tiled
    scaler: Scaler
    labels: NDArray[np.int32]
    #: `(2, image)`: the root of each image's weight, for other fragments and for those in colour.
    root_weights: NDArray[np.float32]

    @property
    def bands(self) -> list[slice]:
        """The fragments of each band."""
        return spans(self.ncc, 0)

    @property
    def blocks(self) -> list[slice]:
        """The images of each block."""
        return spans(self.ncc, 2)

    @property
    def classes(self) -> int:
        """How many there are."""
        return int(self.labels[-1]) + 1

    def targets(self, block: int) -> NDArray[np.float32]:
        """Give `(image, class)`: 1 for an image's class, centred, and times its root weight."""
        labels = self.labels[images := self.blocks[block]]
        targets = np.full((len(labels), self.classes), -1 / self.classes, np.float32)
        targets[np.arange(len(labels)), labels] += 1
        return targets * self.root_weights[0, images, np.newaxis]

    def times(self, band: int, right: Callable[[int], NDArray[np.float32]]) -> NDArray[np.float32]:
        """Multiply a band's rows by a matrix of which `right` gives each block's rows."""
        products = (self.flat_tile(band, b) @ right(b) for b in range(len(self.blocks)))
        return np.asarray(reduce(iadd, products))

    def transposed_times(
        self, block: int, right: Callable[[int], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """Multiply a block's columns by a matrix of which `right` gives each band's rows."""
        products = (self.flat_tile(b, block).T @ right(b) for b in range(len(self.bands)))
        return np.asarray(reduce(iadd, products))

    def flat_tile(self, band: int, block: int) -> NDArray[np.float32]:
        """Give a tile as `(feature, image)`."""
        tile = self.tile(band, block)
        return tile.reshape(-1, tile.shape[2])

    def order(self, band: int) -> tuple[NDArray[np.intp], int]:
        """Give a band's fragments as its tiles have them, and where those in colour begin."""
        in_colour = self.scaler.in_colour[self.bands[band]]
        return np.argsort(in_colour, kind="stable"), int(np.sum(~in_colour))

    def tile(self, band: int, block: int) -> NDArray[np.float32]:
        """Give `(mean or difference, fragment, image)`, each image times its root weight."""
        ncc, images = self.ncc.read(band, 0, block), self.blocks[block]
        scaler, (order, split) = self.scaler[self.bands[band]], self.order(band)
        tile = np.empty((2, len(ncc), ncc.shape[2]), np.float32)
        moments = scaler.mean, scaler.deviation, scaler.leave_one_out
        source, common = scaler.source - images.start, np.empty(ncc.shape[2], np.float32)
        for kind, (start, stop) in enumerate([(0, split), (split, len(order))]):
            roots = np.ascontiguousarray(self.root_weights[kind, images])
            _fill(
                _read_only(ncc),
                _LOG_SCORES,
                order,
                (start, stop),
                source,
                moments,
                roots,
                common,
                tile,
            )
        return tile


def standardise(run: Map, examples: Sequence[Examples]) -> list[Design]:
    """Measure each set's log scores, a band of fragments a task."""
    weights = list(map(_image_weights, examples))
    tasks = [
        [
            partial(
                _scaler,
                each.features.ncc,
                band,
                each.fragments[rows],
                each.channels,
                each.labels,
                own,
            )
            for band, rows in enumerate(spans(each.features.ncc, 0))
        ]
        for each, own in zip(examples, weights, strict=True)
    ]
    parts = iter(run("standardise", call, [task for own in tasks for task in own]))
    return [
        Design(
            each.features.ncc,
            Scaler.concatenate([*islice(parts, len(own))]),
            each.labels,
            np.sqrt(w),
        )
        for each, own, w in zip(examples, tasks, weights, strict=True)
    ]


def _image_weights(examples: Examples) -> NDArray[np.float32]:
    """Weigh the images as scikit-learn's "balanced" does, for other fragments and for colour."""
    sizes = np.bincount(examples.labels)
    balanced = (sizes.mean() / sizes)[examples.labels]
    return np.array([balanced, balanced * examples.features.has_colour()], np.float32)


def _scaler(
    ncc: Tiled,
    band: int,
    fragments: Fragments,
    channels: Sequence[str],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
) -> Scaler:
    """Compute the weighted mean and deviation of each fragment's log scores.

    The source's own score is replaced by the mean of its class's other images. Where there is
    none, as in a fold of a small class, the best score elsewhere serves.
    """
    in_colour = fragments.cut_from([COLOUR], channels)
    sums, kind = np.zeros(len(fragments), _SUMS), in_colour.astype(np.int32)
    own = labels[fragments.source]
    places = np.stack([fragments.source, *np.searchsorted(labels, [own, own + 1])], 1, dtype=int)
    for block, images in enumerate(spans(ncc, 2)):
        tile, part = _read_only(ncc.read(band, 0, block)), np.ascontiguousarray(weights[:, images])
        _add_up(tile, _LOG_SCORES, places - images.start, kind, part, sums)

    others = sums["own_images"][:, np.newaxis]
    leave_one_out = np.where(others, sums["own_values"] / others.clip(1), sums["highest"])
    own_weight = weights[kind, fragments.source].astype(np.float64)
    total = (sums["weight"] + own_weight).clip(1e-9)
    mean = (sums["values"] + own_weight[:, np.newaxis] * leave_one_out) / total[:, np.newaxis]
    squares = (sums["squares"] + own_weight * leave_one_out.mean(axis=1) ** 2) / total
    deviation = np.sqrt((squares - mean.mean(axis=1) ** 2).clip(0)) + LEAST_DEVIATION
    return Scaler(
        mean=mean.astype(np.float32),
        deviation=deviation.astype(np.float32),
        leave_one_out=leave_one_out.astype(np.float32),
        source=fragments.source,
        in_colour=in_colour,
    )


def _read_only(tile: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Give every tile one layout, so that one compiled form serves."""
    tile = np.ascontiguousarray(tile).view()
    tile.flags.writeable = False
    return tile


@kernel
def _add_up(
    ncc: NDArray[np.uint16],
    table: NDArray[np.float32],
    places: NDArray[np.int64],  # (fragment, 3): its source, and where its class begins and ends
    kinds: NDArray[np.int32],
    weights: NDArray[np.float32],
    sums: NDArray[Any],
) -> None:
    for row in range(len(ncc)):
        out, source, weight = sums[row], places[row, 0], weights[kinds[row]]
        total = plain = mirror = squares = 0.0
        highest = np.uint16(0), np.uint16(0)
        for image in range(len(weight)):
            if image != source:
                u, v, w = ncc[row, 0, image], ncc[row, 1, image], weight[image]
                a, b = table[u], table[v]
                total, plain, mirror = total + w, plain + w * a, mirror + w * b
                squares += w * (a + b) * (a + b)
                highest = max(highest[0], u), max(highest[1], v)
        out.weight, out.squares = out.weight + total, out.squares + squares / 4
        out["values"][0], out["values"][1] = out["values"][0] + plain, out["values"][1] + mirror
        for view in range(2):
            out.highest[view] = max(out.highest[view], table[highest[view]])
        for image in range(max(places[row, 1], 0), min(places[row, 2], len(weight))):
            if image != source and weight[image]:
                out.own_images += 1
                for view in range(2):
                    out.own_values[view] += table[ncc[row, view, image]]


@kernel
def _fill(
    ncc: NDArray[np.uint16],
    table: NDArray[np.float32],
    order: NDArray[np.intp],
    rows: tuple[int, int],
    sources: NDArray[np.int32],
    moments: tuple[NDArray[np.float32], ...],
    roots: NDArray[np.float32],
    common: NDArray[np.float32],
    tile: NDArray[np.float32],
) -> None:
    """Fill some rows of a tile, and take off what their means have in common in each image.

    How well an image matches everything says whether it is sharp or noisy, not what it shows.
    """
    mean, deviation, leave_one_out = moments
    common[:] = 0
    for row in range(*rows):
        fragment, first, second = order[row], tile[0, row], tile[1, row]
        for view in range(2):
            values, scores = tile[view, row], ncc[fragment, view]
            for image in range(len(roots)):
                values[image] = table[scores[image]]
            if 0 <= sources[fragment] < len(roots):
                values[sources[fragment]] = leave_one_out[fragment, view]
        plain, mirror = mean[fragment, 0], mean[fragment, 1]
        half = np.float32(0.5) / deviation[fragment]
        for image in range(len(roots)):
            a, b, scale = first[image] - plain, second[image] - mirror, half * roots[image]
            first[image], second[image] = (a + b) * scale, (a - b) * scale
            common[image] += (a + b) * scale
    share = np.float32(1 / max(rows[1] - rows[0], 1))
    for row in range(*rows):
        for image in range(len(roots)):
            tile[0, row, image] -= common[image] * share
