"""The public sets that accuracy is measured on, and their splits."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import distfrag
from jobs.measuring import Report

LFW_CROP = (78, 70, 172, 195)
#: Each set's options, and the accuracy to reach on its own split.
SETS = {
    "pollen37": ({}, 0.955),
    "steel": ({}, 0.975),
    "leaves": ({}, 0.96),
    "coil20": ({}, 0.986),
    "orl": ({}, 0.995),
    "lfw62": ({"crop": LFW_CROP}, 0.95),
    "yaleb": ({}, 0.993),
}
OMNIGLOT = "omniglot"


@dataclass(frozen=True)
class Study:
    """What is measured, and where."""

    folder: Path
    scratch: Path
    report: Report
    sets: list
    splits: int
    peers: bool

    def run(self, manifest, **options):
        """Train and test without difference maps or a report, and give the metrics."""
        quick = {"pairs": 0, "until": "evaluate", "overwrite": True}
        return distfrag.run(manifest, self.scratch / "run", **quick | options)

    def tabled(self):
        """Give the rows and options of each chosen set that has one manifest."""
        names = [name for name in self.sets if name in SETS]
        return {name: (rows_of(self.folder / f"{name}.csv"), SETS[name][0]) for name in names}


def rows_of(manifest):
    """Read a manifest, with absolute paths."""
    with manifest.open(newline="") as stream:
        return [
            row | {"path": manifest.absolute().parent / row["path"]}
            for row in csv.DictReader(stream)
        ]


def write(rows, manifest):
    """Write a manifest."""
    with manifest.open("w", newline="") as stream:
        table = csv.DictWriter(stream, rows[0])
        table.writeheader()
        table.writerows(rows)
    return manifest


def reshuffled(rows, seed):
    """Deal each class's training and test places out afresh."""
    random, labels = np.random.default_rng(seed), np.array([row["label"] for row in rows])
    splits = np.array([row["split"] for row in rows])
    for label in np.unique(labels):
        splits[labels == label] = random.permutation(splits[labels == label])
    return [row | {"split": split} for row, split in zip(rows, splits, strict=True)]
