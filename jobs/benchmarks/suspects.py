"""How many swapped training labels `suspects.csv` finds, and how short it is for right ones.

Usage: python -m jobs.benchmarks.suspects FOLDER [MANIFEST...], by default for lfw62.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

import distfrag
from jobs.benchmarks.robustness import LFW_CROP
from jobs.measuring import Report

SWAPPED, DRAWS = 0.03, 3
#: On lfw62, this share of the swapped labels must lie in a list so many times as long.
TARGET, LENGTH = 0.9, 1.5


def suspects(files, labels, crop):
    """Train on files under these labels. Give each suspect's position and its likelier label."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "images.csv")
        with manifest.open("w", newline="") as stream:
            rows = [(file, label, "train") for file, label in zip(files, labels, strict=True)]
            csv.writer(stream).writerows([("path", "label", "split"), *rows])
        metrics = distfrag.run(manifest, Path(folder, "run"), crop=crop, pairs=0, until="evaluate")
    return [
        (
            next(index for index, file in enumerate(files) if file.match(row["path"])),
            row["likelier_label"],
        )
        for row in metrics["suspects"]["images"]
    ]


def swap(labels, seed):
    """Give some images another class's label, at random."""
    random, swapped = np.random.default_rng(seed), labels.copy()
    for index in random.choice(len(labels), round(SWAPPED * len(labels)), replace=False):
        swapped[index] = random.choice(np.setdiff1d(labels, labels[index]))
    return swapped


def measure(manifest, report):
    """Add a row for one set of images, summed over the draws."""
    with manifest.open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["split"] == "train"]
    files = [manifest.parent / row["path"] for row in rows]
    labels = np.array([row["label"] for row in rows])
    crop = LFW_CROP if manifest.stem.startswith("lfw") else None
    wrong = listed = found = mended = 0
    for seed in range(DRAWS):
        given = swap(labels, seed)
        named, count = suspects(files, given, crop), int(np.sum(given != labels))
        hits = [(at, said) for at, said in named[: int(LENGTH * count)] if given[at] != labels[at]]
        wrong, listed, found = wrong + count, listed + len(named), found + len(hits)
        mended += sum(said == labels[at] for at, said in hits)
    clean = f"{len(suspects(files, labels, crop))} of {len(files)}"
    report.row(
        manifest.stem,
        *map(str, (wrong, listed)),
        f"{found} ({found / wrong:.0%})",
        str(mended),
        clean,
    )
    report.expect(manifest.stem, manifest.stem != "lfw62" or found >= TARGET * wrong)


def main(folder, *names):
    """Print the table."""
    report = Report()
    report.table("Set", "Swapped", "Listed", "Found", "With the true label", "Listed, none swapped")
    for name in names or ["lfw62"]:
        measure(Path(folder, f"{name}.csv").resolve(), report)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
