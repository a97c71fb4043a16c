"""Standardise fragments' log scores, a tile at a time.

A fragment gives two features: the mean of its two views, and half their difference. The mean is
the same for an image and its mirror image, and the difference changes sign. A face's identity
lies almost wholly in the mean, and an arrow's in the difference.

A fragment's perfect match with its own source is replaced by a leave-one-out value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.host.compiled import kernel
from distfrag.images.channels import COLOUR
from distfrag.model.extraction import Fragments
from distfrag.model.votes import LEAST_DEVIATION, log_scores
from distfrag.training.relevance import Variances
from distfrag.training.types import Tiled, spans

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
    relevance: NDArray[np.float32]  # (fragment,)
    source: NDArray[np.int32]
    in_colour: NDArray[np.bool_]

    def order(self) -> tuple[NDArray[np.intp], int]:
        """Give the fragments as `transform` has them, and where those in colour begin."""
        return np.argsort(self.in_colour, kind="stable"), int(np.sum(~self.in_colour))

    def transform(
        self, ncc: NDArray[np.uint16], first: int, weights: NDArray[np.float32], *, centred: bool
    ) -> NDArray[np.float32]:
        """Standardise a tile of scores.

        Parameters
        ----------
        ncc : (fragment, view, image)
            The scores in consecutive images, from number `first` on.
        weights : (2, image)
            Those images' weights, for other fragments and for those in colour.
        centred
            Whether to take off what the views' means have in common in each image.

        Returns
        -------
        ndarray of shape (feature, image)
            The views' means and then their differences, each image times its weight's root, and
            each fragment times its relevance.
        """
        (order, split), images = self.order(), ncc.shape[2]
        tile, common = np.empty((2, len(ncc), images), np.float32), np.empty(images, np.float32)
        scores, moments = _read_only(ncc), (self.mean, self.deviation, self.leave_one_out)
        sources = self.source - first
        for rows, roots in zip([(0, split), (split, len(order))], np.sqrt(weights), strict=True):
            share = np.float32(centred / max(rows[1] - rows[0], 1))
            _fill(scores, _LOG_SCORES, order, rows, sources, moments, roots, common, share, tile)
        tile *= self.relevance[order, np.newaxis]
        return tile.reshape(-1, images)


def fit_scaler(
    ncc: Tiled,
    band: int,
    fragments: Fragments,
    channels: Sequence[str],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
    *,
    by_relevance: bool,
) -> Scaler:
    """Compute the weighted mean, deviation and relevance of each fragment's log scores in a band.

    The source's own score is replaced by the mean of its class's other images. Where there is
    none, as in a fold of a small class, the best score elsewhere serves. Unless
    `by_relevance`, all fragments have the relevance 1.
    """
    in_colour = fragments.cut_from([COLOUR], channels)
    sums, kind = np.zeros(len(fragments), _SUMS), in_colour.astype(np.int32)
    own = labels[fragments.source]
    places = np.stack([fragments.source, *np.searchsorted(labels, [own, own + 1])], 1, dtype=int)
    variances = Variances(labels, fragments.source, kind)
    for block, images in enumerate(spans(ncc, 2)):
        tile, part = _read_only(ncc.read(band, 0, block)), np.ascontiguousarray(weights[:, images])
        _add_up(tile, _LOG_SCORES, places - images.start, kind, part, sums)
        if by_relevance:
            variances.add(tile, _LOG_SCORES, images, part)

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
        relevance=variances.relevance() if by_relevance else np.ones(len(mean), np.float32),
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
    share: np.float32,  # of the sum over these rows that is taken off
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
    for row in range(*rows):
        for image in range(len(roots)):
            tile[0, row, image] -= common[image] * share
