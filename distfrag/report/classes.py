"""The report's classes: how each fared, and the parts that tell it from the others."""

from functools import partial

import numpy as np

from distfrag.report.album import Album
from distfrag.report.content import curve_points
from distfrag.report.findings import Findings
from distfrag.report.tasks import Item, Task, in_tasks
from distfrag.store.part_examples import Examples, PartExamples
from distfrag.store.reader import saved_model
from distfrag.store.run_store import RunStore

#: A part is shown on at most so many photos, the one that it is cut from first.
_PHOTOS = 4
#: With more classes it is shown on that one alone, which takes no search and far fewer pictures.
_MOST_SOUGHT = 200
#: Classes in a task, with a search and without.
_PER_SEARCH, _PER_TASK = 16, 256


def class_tasks(found: Findings, album: Album) -> list[Task]:
    """Plan each class's record, ROC and parts, and the image that stands for it."""
    curves, counts = found.curves, found.counts
    traced = ~np.isnan(curves.area)
    firsts = album.first_trained()
    records = [
        {
            "name": name,
            "images": int(counts.images[label]),
            "right": int(counts.correct[label]),
            "area": curves.area[label] if traced[label] else None,
            "roc": curve_points(curves.hit_rate[label]) if traced[label] else None,
            "image": int(firsts[label]),
        }
        for label, name in enumerate(found.model.classes.tolist())
    ]
    seek = len(records) <= _MOST_SOUGHT
    describe = partial(_with_parts, found.store, seek)
    return in_tasks(describe, records, _PER_SEARCH if seek else _PER_TASK)


def _with_parts(store: RunStore, seek: bool, records: list[Item]) -> list[Item]:
    """Mark classes' parts where they were cut and, if they are sought, where they are found."""
    examples = PartExamples(store, saved_model(store))
    described = []
    for record in records:
        own = examples.own(record["name"]) if seek else examples.where_cut(record["name"])
        # The first part's photo stands for the class, so it shows the other parts too if it can.
        cover = next((int(seen.image[0]) for seen in own.values()), record["image"])
        parts = [
            {"says": examples.model.parts.sentence(row), "marks": _marks(seen, cover)}
            for row, seen in own.items()
        ]
        described.append(record | {"image": cover, "parts": parts})
    return described


def _marks(seen: Examples, cover: int) -> list[Item]:
    seen = seen[seen.found]
    first = (seen.image == seen.image[0]) | (seen.image == cover)
    seen = seen[np.argsort(~first, kind="stable")[:_PHOTOS]]
    marks = zip(seen.image.tolist(), seen.box.tolist(), seen.turn.tolist(), strict=True)
    return [{"image": image, "box": box, "turn": turn} for image, box, turn in marks]
