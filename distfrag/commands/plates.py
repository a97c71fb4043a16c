"""Write each class's plate, and the table of the parts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.commands.originals import Originals
from distfrag.evaluation.roc import class_curves
from distfrag.images import geometry
from distfrag.images.files.signed import write_signed
from distfrag.model.parts import NO_PART
from distfrag.model.recogniser import Recogniser
from distfrag.report.plate import IMAGES, Row, View, draw_plate
from distfrag.store.part_examples import Examples, PartExamples

SIDES = ("left", "top", "right", "bottom")


def write_plate(examples: PartExamples, originals: Originals, label: str, file: Path) -> None:
    """Draw one class's plate, in the format that the file's extension names."""
    parts, rival = examples.model.parts, examples.rival(label)

    def views(seen: Examples) -> list[View]:
        """Only the first is enlarged, so only that needs its original."""
        pictures = [originals.framed(seen.image[0]), *map(originals.copy, seen.image[1:])]
        return [*map(View, pictures, geometry.corners(seen.box, seen.turn))]

    in_rival = examples.in_rival(label, rival)
    rows = [
        Row(
            f"Part {parts.rank[row]}. {parts.sentence(row)}",
            views(seen[seen.found][:IMAGES]),
            views(in_rival[row][:1])[0],
        )
        for row, seen in examples.own(label).items()
    ]
    if not rows:
        own = [View(originals.copy(image)) for image in examples.images_of(label)[:IMAGES]]
        rows = [Row(NO_PART, own, View(originals.copy(examples.images_of(rival)[0])))]
    file.parent.mkdir(parents=True, exist_ok=True)
    write_signed(draw_plate(label, rival, rows, examples.model.framing, file.suffix[1:]), file)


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
    """
    parts = model.parts
    sources, owners = parts.source, np.searchsorted(model.classes, parts.label)
    boxes = [*map(model.framing.locate, parts.box, model.sources.box[sources].tolist())]
    scores = np.concatenate([np.empty((0, len(parts))), *map(model.part_scorer(), test)])
    inside, found = labels[:, np.newaxis] == owners, scores >= parts.threshold
    checked, tested = parts.held_out > 0, inside.any(axis=0) & ~inside.all(axis=0)

    def rate(among: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.asarray((found & among).sum(axis=0) / among.sum(axis=0).clip(1))

    def blank(known: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[np.object_]:
        return np.where(known, values.round(6).astype(object), "")

    return {
        "plate": plates[owners],
        "class": parts.label,
        "rank": parts.rank,
        "source": model.sources.path[sources],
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
        both = scores[:, [part, part]]
        areas[part] = class_curves(both, np.where(inside[:, part], 0, 1)).area[0]
    return areas
