"""Reproduce the six tests of Akselrod-Ballin and Ullman 2008, section 3.3."""

import argparse
import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import distfrag
from distfrag.evaluation.detections import count_detections
from distfrag.evaluation.experiments import (
    FACE_REGIONS,
    FACE_ROWS,
    activation,
    fragment_ncc,
    occlude,
    paired_p_value,
    regions_of,
)
from distfrag.evaluation.roc import FALSE_ALARM_RATES, class_curves
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE
from distfrag.training.likelihood_ratios import log_likelihood_ratio
from jobs.measuring import Report
from jobs.paper.people import read_people

#: Fig. 5's curves: a family, and how many of its fragments vote for each person.
CURVES = {
    "distinctive 3": (DISTINCTIVE, 3),
    "distinctive 10": (DISTINCTIVE, 10),
    "distinctive 50": (DISTINCTIVE, 50),
    "compact 10": (COMPACT, 10),
    "compact 30": (COMPACT, 30),
    "compact 1,000": (COMPACT, 1000),
}
PEOPLE, SPLITS = 10, 5


def plot(curves, title, file):
    """Save mean ROC curves with their deviation."""
    axes = Figure(figsize=(5.5, 4.5), layout="constrained").subplots()
    for name, rates in curves.items():
        mean, spread = np.nanmean(rates, axis=0), np.nanstd(rates, axis=0)
        axes.plot(FALSE_ALARM_RATES, mean, label=name)
        axes.fill_between(FALSE_ALARM_RATES, mean - spread, mean + spread, alpha=0.1)
    axes.set(title=title, xlabel="false alarms", ylabel="hits", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower right")
    axes.figure.savefig(file)


def spread(values):
    """Format a mean and a deviation."""
    return f"{np.nanmean(values):.3f} ± {np.nanstd(values):.3f}"


def overlap(people, report):
    """Test 1."""
    model = people.model
    boxes, thresholds = model.fragments.boxes(), model.fragments.threshold / PERFECT_SCORE
    pieces = [
        model.sources.pixels[s, 0, top:bottom, left:right]
        for s, (left, top, right, bottom) in zip(model.fragments.source, boxes, strict=True)
    ]
    ours, theirs = people.best(DISTINCTIVE, 100), people.best(COMPACT, 100)
    ncc = np.array([[fragment_ncc(pieces[i], pieces[j]) for j in theirs] for i in ours])
    equivalent = ncc > np.maximum.outer(thresholds[ours], thresholds[theirs])
    near = np.abs(boxes[ours, None] - boxes[theirs]).max(axis=2) <= 6
    report.table("Test 1: distinctive fragments with a compact equivalent", "Share")
    report.row("Anywhere", f"{equivalent.any(axis=1).mean():.1%}")
    report.row("With every edge within 6 pixels", f"{(equivalent & near).any(axis=1).mean():.1%}")
    sizes = boxes[:, 2:] - boxes[:, :2]
    alike = near & (sizes[ours, None] == sizes[theirs]).all(axis=2)
    report.row("That, and of the same size", f"{(equivalent & alike).any(axis=1).mean():.1%}")


def recognition(people, pictures, labels, title, file, report):
    """Trace each person's ROC, for tests 2 and 5."""
    fired = people.fired(pictures)
    scores = {
        name: people.scores(fired, family, count)
        for name, (family, count) in CURVES.items()
        if name == "distinctive 10" or count <= people.ranked(family)[1].max() + 1
    }
    curves = {name: class_curves(own, labels) for name, own in scores.items()}
    report.table(title, "ROC area", "p against distinctive 10", "n-class accuracy")
    for name, curve in curves.items():
        p = paired_p_value(curve.area, curves["distinctive 10"].area)
        report.row(
            name,
            spread(curve.area),
            f"{p:.2g}",
            f"{np.mean(scores[name].argmax(axis=1) == labels):.1%}",
        )
    plot({name: curve.hit_rate for name, curve in curves.items()}, title, file)


def detection(people, folder, file, report):
    """Test 3, on a folder with the sub-folders `face` and `non-face`."""
    curves = {name: [] for name in ("distinctive", "compact", "trained for detection")}
    for seed in range(SPLITS):
        found = read_people(folder, split_seed=seed)
        train, is_face = found.train, found.labels == found.names.tolist().index("face")
        families = [(people, people.ranked(DISTINCTIVE)[0]), (people, people.ranked(COMPACT)[0])]
        own = found.ranked(DISTINCTIVE)[0]
        families.append((found, own[found.names[found.model.owners[own]] == "face"][:10]))
        for traced, (source, rows) in zip(curves.values(), families, strict=True):
            fired = source.fired(found.pictures)[rows]
            counts = count_detections(
                fired[:, train],
                is_face[train].astype(int),
                np.ones(len(rows), int),
                np.zeros(len(rows), bool),
            )
            best = np.argsort(-counts.information, kind="stable")[:10]
            weights = log_likelihood_ratio(
                counts.hits[best],
                is_face[train].sum(),
                counts.false_alarms[best],
                (~is_face[train]).sum(),
            )
            votes = fired[best][:, ~train].T @ weights
            traced.append(class_curves(np.c_[votes, -votes], np.where(is_face[~train], 0, 1)))
    report.table("Test 3: face detection by ten fragments", "ROC area", "Hits at 1% false alarms")
    for name, traced in curves.items():
        report.row(
            name,
            spread([curve.area[0] for curve in traced]),
            spread([curve.hit_rate[0, 2] for curve in traced]),
        )
    plot(
        {name: [curve.hit_rate[0] for curve in traced] for name, traced in curves.items()},
        "Test 3: face detection",
        file,
    )


def sparseness(people, report):
    """Test 4."""
    report.table(
        "Test 4: share of the top 60 that an image activates", "Test images", "Training images"
    )
    ours, theirs = people.best(DISTINCTIVE, 60), people.best(COMPACT, 60)
    sides = [
        (people.fired(people.some(side)), people.labels[side])
        for side in (~people.train, people.train)
    ]
    for name, rows, own in (
        ("distinctive", ours, False),
        ("compact", theirs, False),
        ("its own class's", ours, True),
    ):
        shares = (
            activation(fired[rows], people.model.owners[rows, None] == labels if own else None)
            for fired, labels in sides
        )
        report.row(name, *(f"{mean:.1%} ± {deviation:.1%}" for mean, deviation in shares))


def occlusion(people, file, report):
    """Test 5, with the default recogniser and the classical peers."""
    from jobs.benchmarks.recognition_peers import PEERS, best_accuracy  # they need the bench extra

    random, asked = np.random.default_rng(0), ~people.train & (people.labels < PEOPLE)
    clear, labels = people.some(asked), people.labels[asked]
    masked = [
        occlude(p, round(random.integers(7, 14) * p.shape[1] / people.model.framing.width), random)
        for p in clear
    ]
    recognition(people, masked, labels, "Test 5: occluded", file, report)

    def by_model(model):
        return lambda pictures: np.mean(model.recognise(pictures).scores.argmax(axis=1) == labels)

    def by_peer(peer):
        def accuracy(pictures):
            seen, size = people.some(people.train), clear[0].shape[1::-1]
            images = np.stack(
                [Image.fromarray(picture).convert("L").resize(size) for picture in seen + pictures]
            )
            return best_accuracy(
                peer,
                images,
                np.append(people.labels[people.train], labels),
                np.arange(len(images)) < len(seen),
            )

        return accuracy

    recognisers = {"Paper preset": by_model(people.model), "Default": by_model(people.fit())}
    report.table("Test 5: n-class accuracy", "Clear", "Occluded")
    for name, accuracy in (
        recognisers | {name: by_peer(peer) for name, peer in PEERS.items()}
    ).items():
        report.row(name, f"{accuracy(clear):.1%}", f"{accuracy(masked):.1%}")


def planted(people):
    """Give ten people a pattern of their own in two regions of every picture."""
    random = np.random.default_rng(0)
    pictures = [picture.copy() for picture in people.pictures]
    marked = {}
    ends = [0] + [end for end, _ in FACE_ROWS]
    centres = [
        ((ends[row] + end) / 2, (i + 0.5) / len(names))
        for row, (end, names) in enumerate(FACE_ROWS)
        for i in range(len(names))
    ]
    for label in range(min(PEOPLE, len(people.names))):
        marked[label] = np.isin(
            np.arange(len(centres)), random.choice(len(centres), 2, replace=False)
        )
        for centre in np.array(centres)[marked[label]]:
            pattern = Image.fromarray((255 * (random.random((3, 3)) < 0.5)).astype(np.uint8))
            for picture in (pictures[i] for i in np.flatnonzero(people.labels == label)):
                side = min(picture.shape[:2]) // 6
                top, left = np.rint(centre * picture.shape[:2] - side / 2).astype(int)
                np.atleast_3d(picture)[top : top + side, left : left + side] = np.asarray(
                    pattern.resize((side, side), Image.Resampling.NEAREST)
                )[..., None]
    return replace(people, pictures=pictures), marked


def read_regions(file, people):
    """Read a table with the columns `label` and `region`: a row for each region that was drawn."""
    marked = {}
    with file.open(encoding="utf-8-sig", newline="") as stream:
        for row in csv.DictReader(stream):
            if row.get("label") not in people.names or row.get("region") not in FACE_REGIONS:
                raise distfrag.InputError(
                    f"{file}: {row} needs a known label, and a region among {FACE_REGIONS}."
                )
            label = people.names.tolist().index(row["label"])
            marked.setdefault(label, np.zeros(len(FACE_REGIONS), bool))[
                FACE_REGIONS.index(row["region"])
            ] = True
    if len(marked) < 2:
        raise distfrag.InputError(f"{file} must list regions for at least two classes.")
    return marked


def regions(people, marked, title, report):
    """Test 6. Chance is the agreement with the other people's regions."""
    fired, drawn = people.fired(people.some(people.train)), np.array(list(marked.values()))
    report.table(title, "Agreement", "Chance")
    for name, family in (("distinctive", DISTINCTIVE), ("compact", COMPACT)):
        rows, held = people.ranked(family)[0], []
        for label in marked:
            if family == DISTINCTIVE:
                best = rows[people.model.owners[rows] == label][:10]
            else:  # those that tell most about this person
                counts = count_detections(
                    fired[rows],
                    people.labels[people.train],
                    np.full(len(rows), label),
                    np.zeros(len(rows), bool),
                )
                best = rows[np.argsort(-counts.information, kind="stable")[:10]]
            held.append(
                regions_of(people.model.fragments[best].boxes(), people.model.framing.shape[1:])
            )
        agreement = (np.array(held)[:, None] == drawn).mean(axis=2)
        report.row(
            name,
            spread(agreement.diagonal()),
            f"{agreement[~np.eye(len(drawn), dtype=bool)].mean():.3f}",
        )


def main():
    """Run the tests that the arguments allow, printing tables and saving Figs. 5 to 7."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of classes, a manifest or a job file")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the figures")
    parser.add_argument("--crop", help="LEFT,TOP,RIGHT,BOTTOM")
    parser.add_argument(
        "--detection", type=Path, help="for test 3: a folder with face/ and non-face/"
    )
    parser.add_argument("--regions", type=Path, help="for test 6: a CSV file of label,region")
    given, report = parser.parse_args(), Report()
    people = read_people(given.source, **({"crop": given.crop} if given.crop else {}))
    marked = given.regions and read_regions(given.regions, people)
    given.out.mkdir(parents=True, exist_ok=True)

    overlap(people, report)
    recognition(
        people,
        people.some(~people.train),
        people.labels[~people.train],
        "Test 2: recognition",
        given.out / "fig5.png",
        report,
    )
    if given.detection:
        detection(people, given.detection, given.out / "fig6.png", report)
    sparseness(people, report)
    occlusion(people, given.out / "fig7.png", report)
    if marked:
        regions(people, marked, "Test 6: the regions supplied", report)
    else:
        regions(*planted(people), "Test 6: planted marks, for want of drawings", report)


if __name__ == "__main__":
    try:
        main()
    except distfrag.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
