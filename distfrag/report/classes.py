"""The report's classes: how each fared, and the parts that tell it from the others."""

from functools import partial
from typing import Any

import numpy as np

from distfrag.report.album import Album
from distfrag.report.content import Findings, curve_points
from distfrag.store.part_examples import PartExamples
from distfrag.store.reader import saved_model
from distfrag.store.run_store import RunStore
from distfrag.training.types import Map

#: A part is shown on at most so many photos, the one that it is cut from first.
_PHOTOS = 4
#: With more classes it is shown on that one alone, which takes no search and far fewer pictures.
_MOST_SOUGHT = 200
_PER_TASK = 32


def describe_classes(found: Findings, album: Album, run: Map) -> list[dict[str, Any]]:
    """Give each class's record, ROC and parts, and the image that stands for it."""
    store, names, curves = found.store, found.model.classes.tolist(), found.curves
    counts = found.counts
    if len(names) > _MOST_SOUGHT:
        parts = _where_cut(store)
    else:
        batches = [names[at : at + _PER_TASK] for at in range(0, len(names), _PER_TASK)]
        parts = [own for some in run("report", partial(_sought, store), batches) for own in some]
    return [
        {
            "name": name,
            "images": int(counts.images[label]),
            "right": int(counts.correct[label]),
            "area": None if np.isnan(area := curves.area[label]) else area,
            "roc": None if np.isnan(area) else curve_points(curves.hit_rate[label]),
            "image": own[0]["marks"][0]["image"] if own else int(album.trained(label, 1)[0]),
            "parts": own,
        }
        for label, (name, own) in enumerate(zip(names, parts, strict=True))
    ]


def _where_cut(store: RunStore) -> list[list[dict[str, Any]]]:
    """Mark every class's parts on the photos that they are cut from."""
    model = saved_model(store)
    parts, images = model.parts, PartExamples(store, model).source_images[model.parts.source]
    return [
        [
            {
                "says": parts.sentence(row),
                "marks": [{"image": int(images[row]), "box": parts.box[row].tolist()}],
            }
            for row in parts.of(name).tolist()
        ]
        for name in model.classes
    ]


def _sought(store: RunStore, names: list[str]) -> list[list[dict[str, Any]]]:
    """Mark some classes' parts there, and on other photos of the class in which they are found."""
    examples = PartExamples(store, saved_model(store))
    return [_marked(examples, name) for name in names]


def _marked(examples: PartExamples, name: str) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = []
    for row, seen in examples.own(name).items():
        seen = seen[seen.found]
        # The first part's photo stands for the class, so it shows the other parts too if it can.
        cover = described[0]["marks"][0]["image"] if described else -1
        first = (seen.image == seen.image[0]) | (seen.image == cover)
        seen = seen[np.argsort(~first, kind="stable")[:_PHOTOS]]
        marks = zip(seen.image.tolist(), seen.box.tolist(), seen.turn.tolist(), strict=True)
        described.append(
            {
                "says": examples.model.parts.sentence(row),
                "marks": [{"image": image, "box": box, "turn": turn} for image, box, turn in marks],
            }
        )
    return described
