"""Measure how well parts hold on test images, how they repeat, and whether they find marks.

Usage: python -m jobs.benchmarks.parts FOLDER, where FOLDER has the manifests named in `SETS`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import distfrag
from distfrag.commands.parts_table import roc_areas
from distfrag.fragments.places import LARGEST_AREA, SAME_PLACE, Place
from distfrag.fragments.thresholds import DISTINCTIVE
from jobs.benchmarks.accuracy import SETS, rows_of, write
from jobs.measuring import Report
from jobs.planted import Planted

#: The mean test ROC area that lfw62's parts must reach.
AREA_TARGET = 0.89
#: The share of classes whose first part must lie on the mark: with half its box or more.
MARK_TARGET, ON_MARK = 0.98, 0.5
PLANTED, WIDTHS = Planted(classes=50, train=8, test=1, side=128), (32, 48, 64, 96, 128)
#: With the second, each class has as few candidates as it would among a thousand classes.
CANDIDATES = (50_000, 5000)


def trained(source, scratch, **options):
    """Train a model."""
    distfrag.run(source, scratch / "run", **options, until="fit", overwrite=True)
    return distfrag.load_model(scratch / "run")


def first_fragments_area(model, files, labels):
    """Give the mean ROC area of each class's first three distinctive fragments, each alone."""
    rows = np.flatnonzero((model.fragments.family == DISTINCTIVE) & (model.ranks < 3))
    scores = np.concatenate(model.map(lambda pixels: model.extract(pixels)[0, rows].T, files))
    inside = labels[:, np.newaxis] == model.classes[model.owners[rows]]
    return np.nanmean(roc_areas(scores.astype(float), inside))


def repeated(one, other):
    """Give the share of first parts at the place of any of another model's for the class.

    Also give that share against the parts of other classes, which is what chance gives.
    """
    first = np.flatnonzero(one.rank == 1)
    places, others = ([Place(tuple(box), None) for box in p.box.tolist()] for p in (one, other))
    same = np.array([[places[a].shared(b) > SAME_PLACE for b in others] for a in first])
    met = np.stack([same[:, other.label == label].any(axis=1) for label in one.label[first]])
    return np.diag(met).mean(), met[~np.eye(len(met), dtype=bool)].mean()


def repeatability(name, rows, model, scratch):
    """Train again on as many of each class's test images, where a box is a place in all images."""
    if model.framing.search != "near":
        return "no common place"
    labels = np.array([row["label"] for row in rows])
    train = np.array([row["split"] == "train" for row in rows])
    swapped = [
        rows[index] | {"split": "train"}
        for label in model.classes
        for index in np.flatnonzero((labels == label) & ~train)[: np.sum(train & (labels == label))]
    ]
    framing = {"crop": model.framing.crop or None, "frame": False, "search": "near"}
    again = trained(write(swapped, scratch / f"{name}.csv"), scratch, **SETS[name][0] | framing)
    return "{:.0%} ({:.0%})".format(*repeated(model.parts, again.parts))


def measure_set(report, folder, name, scratch):
    """Add one set's row."""
    rows = rows_of(folder / f"{name}.csv")
    model = trained(folder / f"{name}.csv", scratch, **SETS[name][0])
    files = [row["path"] for row in rows if row["split"] == "test"]
    labels = np.array([row["label"] for row in rows if row["split"] == "test"])
    parts, scores = model.parts, model.part_scores(files)
    inside, found = labels[:, np.newaxis] == parts.label, scores >= parts.threshold
    area, checked = np.nanmean(roc_areas(scores, inside)), parts.held_out > 0
    checked &= inside.any(axis=0)
    hits, alarms = (
        found[:, checked].mean(axis=0, where=side[:, checked]).mean() for side in (inside, ~inside)
    )
    report.row(
        name,
        model.framing.search,
        f"{parts.area.mean():.1%}",
        f"{area:.3f}",
        f"{first_fragments_area(model, files, labels):.3f}",
        f"{parts.hit_rate[checked].mean():.0%}, {parts.false_alarm_rate[checked].mean():.0%}",
        f"{hits:.0%}, {alarms:.0%}",
        f"{len(set(parts.label[parts.shown]))} of {len(model.classes)}",
        repeatability(name, rows, model, scratch),
    )
    report.expect(f"{name}'s boxes", parts.area.mean() <= LARGEST_AREA)
    report.expect(f"{name}'s ROC area", name != "lfw62" or area >= AREA_TARGET)


def shares_on_marks(planted, model):
    """Give the share of each class's first part that lies on its mark, or 0 if none is shown."""
    shares = np.zeros(planted.classes)
    for label, mark in enumerate(planted.boxes * model.framing.width):
        for box in model.parts.box[model.parts.of(model.classes[label])[:1]]:
            shares[label] = Place(tuple(mark), None).shared(Place(tuple(box), None))
    return shares


def measure_marks(report, scratch):
    """Add the table of planted marks."""
    report.table("First part on the mark, at width", *map(str, WIDTHS))
    source = PLANTED.write(scratch)
    for count in CANDIDATES:
        options = {"candidates": count, "search": "near", "distinctive": 3, "compact": 3}
        models = (trained(source, scratch, width=width, **options) for width in WIDTHS)
        shares = [np.mean(shares_on_marks(PLANTED, model) >= ON_MARK) for model in models]
        report.row(
            f"{count // PLANTED.classes:,} candidates a class", *map("{:.0%}".format, shares)
        )
        report.expect("planted marks", count != CANDIDATES[0] or min(shares) >= MARK_TARGET)


def main(folder):
    """Print both tables."""
    report = Report()
    report.table(
        "Set",
        "Search",
        "Box",
        "ROC area of parts",
        "Of first fragments",
        "Hits, false alarms: said",
        "On test images",
        "Classes with a part",
        "Place repeats (by chance)",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in SETS:
            measure_set(report, folder, name, Path(scratch))
        measure_marks(report, Path(scratch))
    report.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
