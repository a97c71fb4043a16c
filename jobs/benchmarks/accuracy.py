"""Measure the default recogniser beside its peers, on given and on random splits.

`--sets` and `--parts` choose what is run, and `--no-peers` leaves out the other recognisers.
"""

import argparse
import tempfile
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import distfrag
from jobs.benchmarks.image_sets import LFW_CROP, OMNIGLOT, SETS, Study, reshuffled, rows_of, write
from jobs.benchmarks.recognition_cases import loose_objects, strangers, turned_images
from jobs.measuring import Report, distfrag_run

#: The mean accuracy to reach over Omniglot's one-shot runs, and how many there are.
ONE_SHOT_TARGET, ONE_SHOT_RUNS = 0.88, 20
#: The most that a run may take, as a multiple of a `near` one: if it chooses that, and `turned`.
CHOOSING_TARGET, TURNED_TARGET = 1.3, 3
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
    """Time whole commands on one core: the default, and one that is told to search `near`."""

    def seconds(manifest, *options):
        with tempfile.TemporaryDirectory() as out:
            return distfrag_run(manifest, out, *options).seconds

    crop = "--crop", ",".join(map(str, LFW_CROP))
    nothing_chosen = "--set", "evidence=colour", "--set", "frame=false"
    study.report.table("Seconds", "Default", "--search near", "Ratio", "At most")
    for name, options, near_options, target in (
        ("lfw62", crop, nothing_chosen, CHOOSING_TARGET),
        ("pollen37", (), (), TURNED_TARGET),
    ):
        manifest, common = study.folder / f"{name}.csv", (*options, "--workers", 1)
        # The first may have to compile kernels.
        near = min(seconds(manifest, *common, *near_options, "--search", "near") for _ in range(2))
        ours = seconds(manifest, *common)
        study.report.row(name, f"{ours:.1f}", f"{near:.1f}", f"{ours / near:.2f}x", f"{target}x")
        study.report.expect(f"speed, {name}", ours <= target * near)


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
