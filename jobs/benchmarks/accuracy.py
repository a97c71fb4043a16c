"""Measure the default recogniser beside its peers, on given and on random splits.

`--sets` and `--parts` choose what is run, and `--no-peers` leaves out the other recognisers.
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import distfrag
from distfrag.evaluation.accuracy import calibration_error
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


#: The most that a run may take, as a multiple of a `near` one: if it chooses that, and `turned`.
CHOOSING_TARGET, TURNED_TARGET = 1.3, 3
#: The sets of upright things, the angles that they are turned by, and the share that may then be
#: confidently wrong.
UPRIGHT, TURNS, TURNED_WRONG_TARGET = ("orl", "lfw62", "yaleb"), (0, 20, 45, 90, 180), 0.01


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
    from jobs.benchmarks.recognition_peers import DESCRIPTORS

    files, labels, splits = (tuple(row[key] for row in rows) for key in ("path", "label", "split"))
    labels, train, found = np.array(labels), np.array(splits) == "train", {}
    for name, (describe, classifier) in DESCRIPTORS.items():
        features = described(describe, files, options.get("crop"))
        classifier.fit(features[train], labels[train])
        found[name] = classifier.score(features[~train], labels[~train])
    return found


def peer_accuracies(manifest, rows, options):
    """Score every peer on one split."""
    from jobs.benchmarks.recognition_peers import PEERS, best_accuracy

    images = distfrag.load_images(manifest, **options, preset="paper")
    used = images.split != "duplicate"
    data = (
        images.detail[used],
        np.unique(images.label, return_inverse=True)[1][used],
        images.split[used] == "train",
    )
    found = {name: best_accuracy(peer, *data) for name, peer in PEERS.items()}
    return found | descriptor_accuracies(rows, options)


def accuracies(study, rows, options):
    """Score the default recogniser, and any peers, on one split. Also give its search."""
    manifest = write(rows, study.scratch / "split.csv")
    metrics = study.run(manifest, **options)
    peers = peer_accuracies(manifest, rows, options) if study.peers else {}
    return {"Default": metrics["accuracy"]} | peers, metrics["choice"]["search"]


def spread(shares):
    """Give the mean and deviation, in percent."""
    return f"{100 * np.mean(shares):.1f} ± {100 * np.std(shares, ddof=1):.1f}"


def given(study):
    """Tabulate accuracy on the given splits."""
    report, results = study.report, {}
    for name, (rows, options) in study.tabled().items():
        results[name] = (*accuracies(study, rows, options), SETS[name][1])
    if OMNIGLOT in study.sets:
        results[OMNIGLOT] = (*one_shot(study), ONE_SHOT_TARGET)
    found, searches, targets = zip(*results.values(), strict=True)
    report.table("Given split, %", *results)
    report.row("Target", *(f"{100 * target:.1f}" for target in targets))
    for row in found[0]:
        report.row(row, *(f"{100 * each[row]:.1f}" if row in each else "" for each in found))
    report.row("Search", *searches)
    for name, each, target in zip(results, found, targets, strict=True):
        report.expect(name, round(each["Default"], 3) >= target)


def one_shot(study):
    """Give the mean accuracies over Omniglot's runs, which have one image a class."""
    runs, searches = [], set()
    for number in range(1, ONE_SHOT_RUNS + 1):
        metrics = study.run(manifest := study.folder / f"omniglot/run{number:02}.csv")
        peers = descriptor_accuracies(rows_of(manifest), {}) if study.peers else {}
        runs.append({"Default": metrics["accuracy"]} | peers)
        searches.add(metrics["choice"]["search"])
    return {row: np.mean([run[row] for run in runs]) for row in runs[0]}, ", ".join(
        sorted(searches)
    )


def random_splits(study):
    """Tabulate the mean and deviation of accuracy over random splits."""
    drawn = {
        name: [accuracies(study, reshuffled(rows, seed), options) for seed in range(study.splits)]
        for name, (rows, options) in study.tabled().items()
    }
    columns = [[found for found, _ in splits] for splits in drawn.values()]
    study.report.table(f"{study.splits} random splits, %", *drawn)
    for row in columns[0][0] if columns else ():
        study.report.row(row, *(spread([found[row] for found in each]) for each in columns))
    searches = (sorted({search for _, search in splits}) for splits in drawn.values())
    study.report.row("Search", *map(", ".join, searches))


def variants(study):
    """Tabulate smaller models, single families and the paper preset over random splits."""
    sets, found = study.tabled(), defaultdict(list)
    for (name, (rows, options)), seed in product(sets.items(), range(study.splits)):
        manifest = write(reshuffled(rows, seed), study.scratch / "split.csv")
        for variant, own in VARIANTS.items():
            found[variant, name].append(study.run(manifest, **options, **own)["accuracy"])
    study.report.table(f"{study.splits} random splits, %", *sets)
    for variant in VARIANTS:
        study.report.row(variant, *(spread(found[variant, name]) for name in sets))


def speed(study):
    """Compare the processor time of default runs with that of runs that choose nothing."""

    def seconds(name, **options):
        whole = SETS[name][0] | {"pairs": "auto", "until": "report", "scheduler": "threads"}
        with tempfile.TemporaryDirectory() as out:
            began = time.process_time()
            distfrag.run(study.folder / f"{name}.csv", out, **whole, **options)
            return time.process_time() - began

    study.report.table("Processor seconds", "Default", "near", "Ratio", "At most")
    for name, target in (("lfw62", CHOOSING_TARGET), ("pollen37", TURNED_TARGET)):
        fixed = {"search": "near", "evidence": "colour", "frame": False}
        near = min(seconds(name, **fixed) for _ in range(2))  # the first loads the kernels
        ours = seconds(name)
        study.report.row(name, f"{ours:.1f}", f"{near:.1f}", f"{ours / near:.2f}x", f"{target}x")
        study.report.expect(f"speed, {name}", ours <= target * near)


def strangers(study):
    """Leave a third of lfw62's people out of training, each third in turn, and show them."""
    folder, scratch, report = study.folder, study.scratch, study.report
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


def loose_objects(study):
    """Scatter coil20's objects, at one to two times their size, over a larger backdrop."""
    folder, scratch, report = study.folder, study.scratch, study.report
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


def turned_images(study):
    """Show models of upright things their test images, turned."""
    study.report.table("Wrong with a probability above 0.9, %", *(f"{by}°" for by in TURNS))
    for name in (name for name in UPRIGHT if name in study.sets):
        options, rows = SETS[name][0], rows_of(study.folder / f"{name}.csv")
        study.run(study.folder / f"{name}.csv", **options, until="fit")
        model = distfrag.load_model(study.scratch / "run")
        test = [row for row in rows if row["split"] == "test"]
        labels, shares = np.array([row["label"] for row in test]), []
        for degrees in TURNS:
            said = model.recognise([turned_picture(row["path"], degrees) for row in test])
            shares.append(np.mean((said.label != labels) & (said.probability > 0.9)))
        study.report.row(name, *(f"{100 * share:.1f}" for share in shares))
        study.report.expect(f"turned images, {name}", max(shares) <= TURNED_WRONG_TARGET)


def turned_picture(path, degrees):
    """Read a picture, and turn it within its frame."""
    with Image.open(path) as picture:
        return picture.rotate(degrees, Image.Resampling.BICUBIC)


PARTS = {
    "given": given,
    "splits": random_splits,
    "speed": speed,
    "turns": turned_images,
    "strangers": strangers,
    "loose": loose_objects,
    "variants": variants,
}


def main(arguments=None):
    """Run the chosen comparisons."""
    parser, sets = argparse.ArgumentParser(description=__doc__), [*SETS, OMNIGLOT]
    parser.add_argument("folder", type=Path, help="has a manifest for each set")
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--splits", type=int, choices=range(2, 21), default=5, metavar="N")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    asked, report = parser.parse_args(arguments), Report()
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(asked.folder, Path(scratch), report, asked.sets, asked.splits, asked.peers)
        for part in asked.parts:
            PARTS[part](study)
    report.close()


if __name__ == "__main__":
    main()
