"""Measure the default recogniser beside its peers, on given and on random splits.

Usage: python -m jobs.benchmarks.accuracy FOLDER, where FOLDER has the manifests named in `SETS`.
"""

import csv
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import distfrag
from distfrag.evaluation.accuracy import calibration_error
from jobs.benchmarks.recognition_peers import DESCRIPTORS, PEERS, best_accuracy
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
SPLITS = 5
#: The mean accuracy to reach over Omniglot's one-shot runs, and how many there are.
ONE_SHOT_TARGET, ONE_SHOT_RUNS = 0.88, 20
#: Runs that differ only from `select` on come together, so that they share a matrix.
VARIANTS = {
    "Default": {},
    "50 a class": {"distinctive": 12, "compact": 38},
    "10 a class": {"distinctive": 2, "compact": 8},
    "3 a class": {"distinctive": 1, "compact": 2},
    "200, distinctive only": {"distinctive": 200, "compact": 0},
    "200, compact only": {"distinctive": 0, "compact": 200},
    "Paper preset": {"preset": "paper"},
}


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


@cache
def described(describe, files, crop):
    """Compute a descriptor of each file, once for all splits."""
    pictures = []
    for file in files:
        with Image.open(file) as picture:
            pictures.append(picture.convert("RGB").crop(crop))
    return describe(pictures)


def descriptor_accuracies(rows, options):
    """Score the peers that describe whole pictures, on one split."""
    files, labels, splits = (tuple(row[key] for row in rows) for key in ("path", "label", "split"))
    labels, train, found = np.array(labels), np.array(splits) == "train", {}
    for name, (describe, classifier) in DESCRIPTORS.items():
        features = described(describe, files, options.get("crop"))
        classifier.fit(features[train], labels[train])
        found[name] = classifier.score(features[~train], labels[~train])
    return found


def accuracies(rows, options, scratch, variants):
    """Score some of our variants, and every peer, on one split."""
    manifest = write(rows, scratch / "split.csv")
    found = {
        name: distfrag.run(
            manifest, scratch / "run", **options, **VARIANTS[name], pairs=0, overwrite=True
        )["accuracy"]
        for name in variants
    }
    images = distfrag.load_images(manifest, **options, preset="paper")
    used = images.split != "duplicate"
    data = (
        images.detail[used],
        np.unique(images.label, return_inverse=True)[1][used],
        images.split[used] == "train",
    )
    found |= {name: best_accuracy(peer, *data) for name, peer in PEERS.items()}
    return found | descriptor_accuracies(rows, options)


def compare(folder, scratch, report):
    """Tabulate accuracy on the given splits, then its mean and deviation over random ones."""
    sets = [(rows_of(folder / f"{name}.csv"), options) for name, (options, _) in SETS.items()]
    default, *_, paper = VARIANTS
    given = [accuracies(rows, options, scratch, [default, paper]) for rows, options in sets]
    report.table("Given split", *SETS)
    report.row("Target", *(f"{target:.1%}" for _, target in SETS.values()))
    for name in given[0]:
        report.row(name, *(f"{found[name]:.1%}" for found in given))
    for (name, (_, target)), found in zip(SETS.items(), given, strict=True):
        report.expect(name, found[default] >= target)

    drawn = [
        [accuracies(reshuffled(rows, seed), options, scratch, VARIANTS) for seed in range(SPLITS)]
        for rows, options in sets
    ]
    report.table(f"{SPLITS} random splits, %", *SETS)
    for name in drawn[0][0]:
        columns = (100 * np.array([found[name] for found in splits]) for splits in drawn)
        report.row(name, *(f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in columns))


def one_shot(folder, scratch, report):
    """Tabulate the mean and deviation over Omniglot's runs, which have one image a class."""
    runs = []
    for number in range(1, ONE_SHOT_RUNS + 1):
        manifest = folder / f"omniglot/run{number:02}.csv"
        ours = distfrag.run(manifest, scratch / "run", pairs=0, overwrite=True)["accuracy"]
        runs.append({"Default": ours} | descriptor_accuracies(rows_of(manifest), {}))
    report.table(f"Omniglot, {ONE_SHOT_RUNS} runs", "%")
    for name in runs[0]:
        column = 100 * np.array([run[name] for run in runs])
        report.row(name, f"{column.mean():.1f} ± {column.std(ddof=1):.1f}")
    report.expect("omniglot", np.mean([run["Default"] for run in runs]) >= ONE_SHOT_TARGET)


def strangers(folder, scratch, report):
    """Leave a third of lfw62's people out of training, each third in turn, and show them."""
    rows, rates = rows_of(folder / "lfw62.csv"), (0.01, 0.05, 0.1)
    people, accepted, recognised, errors = sorted({row["label"] for row in rows}), [], [], []
    for third in range(3):
        known = [row for row in rows if row["label"] not in people[third::3]]
        distfrag.run(
            write(known, scratch / "known.csv"), scratch / "run", crop=LFW_CROP, overwrite=True
        )
        model = distfrag.load_model(scratch / "run")
        test = [row for row in known if row["split"] == "test"]
        files, labels = [row["path"] for row in test], np.array([row["label"] for row in test])
        others = [row["path"] for row in rows if row["label"] in people[third::3]]
        accepted.append([model.recognise(others, reject=rate).familiar.mean() for rate in rates])
        recognised.append(
            [np.mean(model.recognise(files, reject=rate).label == labels) for rate in rates]
        )
        errors.append(
            calibration_error(model.predict_proba(files), np.searchsorted(model.classes, labels))
        )
    report.table("lfw62, --reject", "Strangers accepted", "Known people accepted and named")
    for rate, *measured in zip(
        rates, np.mean(accepted, axis=0), np.mean(recognised, axis=0), strict=True
    ):
        report.row(f"{rate:g}", *(f"{share:.1%}" for share in measured))

    whole = distfrag.run(folder / "lfw62.csv", scratch / "run", crop=LFW_CROP, overwrite=True)[
        "calibration_error"
    ]
    report.table("lfw62", "Expected calibration error", "Target")
    for name, error in (("All people", whole), ("A third left out", np.mean(errors))):
        report.row(name, f"{error:.3f}", "0.05")
        report.expect(f"calibration, {name}", error <= 0.05)


def loose_objects(folder, scratch, report):
    """Scatter coil20's objects, at one to two times their size, over a larger backdrop."""
    random, rows = np.random.default_rng(0), rows_of(folder / "coil20.csv")
    for index, row in enumerate(rows):
        side, canvas = int(random.integers(64, 129)), Image.new("L", (240, 180))
        with Image.open(row["path"]) as picture:
            canvas.paste(
                picture.resize((side, side)),
                tuple(random.integers(np.subtract(canvas.size, side)).tolist()),
            )
        row["path"] = scratch / f"{index}.png"
        Image.fromarray(random.normal(np.asarray(canvas) * 0.85 + 25, 2).astype(np.uint8)).save(
            row["path"]
        )
    report.table("coil20, loosely framed", "Accuracy")
    for name, frame in (("Default", True), ("--set frame=false", False)):
        metrics = distfrag.run(
            write(rows, scratch / "loose.csv"), scratch / "run", frame=frame, overwrite=True
        )
        report.row(name, f"{metrics['accuracy']:.1%}")


def main(folder):
    """Run every comparison."""
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        for part in (strangers, loose_objects, one_shot, compare):
            part(Path(folder), Path(scratch), report)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
