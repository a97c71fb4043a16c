"""The table of a model's parts, with how they hold on the test images."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.roc import class_curves
from distfrag.images.sources.rows import SIDES
from distfrag.model.recogniser import Recogniser


def parts_table(
    model: Recogniser,
    plates: NDArray[np.str_],
    test: Iterable[NDArray[np.uint8]],
    labels: NDArray[np.int64],
) -> dict[str, NDArray[Any]]:
    """List the parts, with how they hold on held-out training images and on the test images.

    Parameters
    ----------
    model
        A trained model.
    plates
        Each class's file.
    test, labels
        Batches of working images, and the class of each image as an index.

    Returns
    -------
    dict
        The columns of `parts.csv`. A figure that was not measured is empty.
    """
    parts = model.parts
    sources = model.sources[parts.source]
    owners = np.searchsorted(model.classes, parts.label)
    boxes = list(map(model.framing.locate, parts.box, sources.box.tolist(), strict=True))
    scores = np.concatenate([np.empty((0, len(parts))), *map(model.part_scorer(), test)])
    inside = labels[:, np.newaxis] == owners  # (image, part)
    found = scores >= parts.threshold
    checked = parts.held_out > 0
    tested = inside.any(axis=0) & ~inside.all(axis=0)

    def rate(among: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.asarray((found & among).sum(axis=0) / among.sum(axis=0).clip(1))

    def blank(known: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[np.object_]:
        return np.where(known, values.round(6).astype(object), "")

    return {
        "plate": plates[owners],
        "class": parts.label,
        "rank": parts.rank,
        "source": sources.path,
        **dict(zip(SIDES, np.reshape(boxes, (-1, 4)).clip(0).T, strict=True)),
        "area": parts.area,
        "held_out": parts.held_out,
        "beats_chance": np.where(checked, np.where(parts.shown, "yes", "no"), ""),
        "hit_rate": blank(checked, parts.hit_rate),
        "false_alarm_rate": blank(checked, parts.false_alarm_rate),
        "test_hit_rate": blank(tested, rate(inside)),
        "test_false_alarm_rate": blank(tested, rate(~inside)),
        "test_roc_area": blank(tested, roc_areas(scores, inside)),
    }


def roc_areas(scores: NDArray[np.floating], inside: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Give each part's ROC area, from its scores and which images are its class's, by image."""
    areas = np.full(scores.shape[1], np.nan)
    for part in np.flatnonzero(inside.any(axis=0)):
        both = scores[:, [part, part]]  # as two classes: the part's own, and the rest
        areas[part] = class_curves(both, np.where(inside[:, part], 0, 1)).area[0]
    return areas
