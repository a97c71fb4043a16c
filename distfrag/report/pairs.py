"""The report's pairs of classes: those that the `differences` stage mapped."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.evaluation.confusion import confusion_matrix
from distfrag.report.album import Album, averaged
from distfrag.report.content import Findings
from distfrag.report.pictures import data_urls, tinted
from distfrag.settings import NEAR
from distfrag.store.run_store import RunStore
from distfrag.training.types import Map

#: The most pairs that are shown, and the bytes for their maps.
_MOST_PAIRS, _BUDGET = 200, 1_000_000
#: A map lies on the mean of at most so many of a class's training images.
_AVERAGED = 40


def describe_pairs(found: Findings, album: Album, run: Map) -> list[dict[str, Any]]:
    """List the pairs with a mistake or a difference to show, most confused first."""
    store = found.store
    names = np.array(store.read("differences/label").tolist(), str).reshape(-1, 2)
    classes = np.searchsorted(found.model.classes, names)
    p_values = store.read("differences/p_value")

    def between(images: NDArray[np.int32], scores: NDArray[np.floating]) -> NDArray[np.int32]:
        taken = confusion_matrix(scores, found.labels[images])
        return np.asarray((taken + taken.T)[*classes.T])

    validated = between(store.read("validation/image"), store.read("validation/score"))
    tested = between(store.read("evaluation/image"), store.read("evaluation/score")[0])
    # Subjects that lie anywhere have no useful mean. A map's frame is then its first image's.
    sides, most = (2, _AVERAGED) if found.model.framing.search == NEAR else (1, 1)
    described, overlays = [], []
    for row in np.argsort(-(validated + tested), kind="stable")[:_MOST_PAIRS].tolist():
        if untested := np.isnan(p_values[row]):  # too few images leave only each side's own map
            maps = store.tiles("differences/map").band(row)[0]
        else:
            maps = store.tiles("differences/contrast").band(row).repeat(2, axis=0)
        if maps.any() or validated[row] or tested[row]:
            overlays += [(album.trained(classes[row, s], most), maps[s]) for s in range(sides)]
            described.append(
                {
                    "classes": classes[row].tolist(),
                    "validated": int(validated[row]),
                    "tested": int(tested[row]),
                    "p_value": None if untested else p_values[row],
                    "marked": bool(maps.any()),
                }
            )
    urls = data_urls(partial(_on_averages, store), overlays, _BUDGET, run)
    return [
        pair | {"maps": urls[sides * at : sides * (at + 1)]} for at, pair in enumerate(described)
    ]


def _on_averages(
    store: RunStore, overlays: list[tuple[NDArray[np.intp], NDArray[np.float32]]]
) -> list[Image.Image]:
    return [tinted(averaged(store, images), field) for images, field in overlays]
