"""Unbalanced classes, grey images, strangers and single images, on real data.

Usage: python -m jobs.benchmarks.robustness FOLDER [PART...], with the parts named in `PARTS`.
"""

import csv
import logging
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from distfrag import FragmentClassifier, InputError
from jobs.measuring import Report

LFW_CROP = (78, 70, 172, 195)
#: Few classes need few candidates, and many draws need short runs.
CANDIDATES_A_CLASS = 2000


@dataclass(frozen=True)
class Pictures:
    """Labelled pictures in memory."""

    images: np.ndarray  # of Pillow images
    labels: np.ndarray
    train: np.ndarray

    @classmethod
    def read(cls, files, labels, train, crop=None):
        """Decode files."""
        images = np.empty(len(files), object)
        for index, file in enumerate(files):
            with Image.open(file) as picture:
                images[index] = picture.crop(crop).copy()
        return cls(images, np.unique(labels, return_inverse=True)[1], np.array(train))

    def draw(self, count, seed):
        """Draw some classes, and say which pictures are of them."""
        classes = np.random.default_rng(seed).permutation(self.labels.max() + 1)[:count]
        return np.isin(self.labels, classes)

    def sized(self, sizes, seed):
        """Draw so many pictures of each of the first classes."""
        random, rows = np.random.default_rng(seed), np.zeros(len(self.labels), bool)
        for label, size in enumerate(sizes):
            rows[random.permutation(np.flatnonzero(self.labels == label))[:size]] = True
        return rows


@cache
def manifest(folder, name):
    """Read a manifest's pictures."""
    with (folder / f"{name}.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    files, labels = [folder / row["path"] for row in rows], [row["label"] for row in rows]
    train = [row["split"] == "train" for row in rows]
    return Pictures.read(files, labels, train, LFW_CROP if name.startswith("lfw") else None)


@cache
def folders(*classes):
    """Read a folder for each class, in the order given."""
    files = [(file, n) for n, own in enumerate(classes) for file in sorted(own.iterdir())]
    return Pictures.read(*zip(*files, strict=True), [False] * len(files))


def fit(images, labels):
    """Train the default recogniser."""
    candidates = max(10_000, CANDIDATES_A_CLASS * len(set(labels)))
    with warnings.catch_warnings(action="ignore"):  # of backdrops
        return FragmentClassifier(candidates=candidates).fit(list(images), labels)


def recalls(pictures, sizes, seed):
    """Train on classes of these sizes, and give each one's recall on its other pictures."""
    train = pictures.sized(sizes, seed)
    test = ~train & (pictures.labels < len(sizes))
    model, labels = fit(pictures.images[train], pictures.labels[train]), pictures.labels[test]
    return np.bincount(labels, model.predict(list(pictures.images[test])) == labels) / np.bincount(
        labels
    )


def unbalanced(folder, report, draws=5):
    """Give the recall of the large classes and of the small."""
    car, background = folder / "cars/train/car", folder / "cars/train/background"
    face, other = folder / "detection/face", folder / "detection/non-face"
    report.table("Training images", "Recall of large classes", "Of small ones", "Target")
    for name, pictures, sizes, target in (
        ("cars, backgrounds", folders(car, background), (300, 10), 0.95),
        ("backgrounds, cars", folders(background, car), (300, 10), 0.95),
        ("cars, backgrounds, faces", folders(car, background, face), (300, 10, 10), 0.95),
        ("non-faces, faces, cars", folders(other, face, car), (300, 10, 10), 0.95),
        ("cars, backgrounds", folders(car, background), (300, 2), 0),
        ("cars, backgrounds", folders(car, background), (300, 1), 0),
        ("lfw62", manifest(folder, "lfw62"), (16, 8, 4, 2) * 5, 0),
    ):
        found = np.mean([recalls(pictures, sizes, seed) for seed in range(draws)], axis=0)
        large = np.array(sizes) > np.mean(sizes)
        sides = found[large].mean(), found[~large].mean()
        name = f"{name}: {', '.join(map(str, sizes[:4]))}{', ...' * (len(sizes) > 4)}"
        report.row(name, *(f"{side:.1%}" for side in sides), f"{target:.0%}" if target else "")
        report.expect(name, min(sides) >= target)


def grey_accuracies(pictures, classes, seed):
    """Recognise grey pictures after training in grey, in colour, and on a mixture."""
    own = pictures.draw(classes, seed)
    train, test = own & pictures.train, own & ~pictures.train
    greys = np.empty(len(own), object)
    greys[own] = np.fromiter((image.convert("L") for image in pictures.images[own]), object)
    # Some classes are mostly grey and the others mostly in colour, which would mislead.
    mixed = np.random.default_rng(seed).random(len(own)) < np.where(pictures.labels % 2, 0.8, 0.2)
    return [
        fit(images[train], pictures.labels[train]).score(list(greys[test]), pictures.labels[test])
        for images in (greys, pictures.images, np.where(mixed, greys, pictures.images))
    ]


def grey(folder, report, draws=6):
    """Compare colour models with a grey one, on grey pictures."""
    report.table("Grey test images", "Trained in grey", "In colour", "On a mixture")
    for name, classes in (("lfw62", 3), ("lfw62", 10), ("pollen37", 3), ("pollen37", 10)):
        pictures = manifest(folder, name)
        found = np.mean([grey_accuracies(pictures, classes, seed) for seed in range(draws)], axis=0)
        report.row(f"{name}, {classes} classes", *(f"{share:.1%}" for share in found))
        report.expect(f"grey {name} {classes}", min(found[1:]) >= found[0] - 0.03)


def acceptances(pictures, classes, seed, rates):
    """Give the shares of strangers and of known pictures accepted at each rate, or NaN."""
    own = pictures.draw(classes, seed)
    model = fit(pictures.images[own & pictures.train], pictures.labels[own & pictures.train]).model_
    strangers = np.random.default_rng(seed).permutation(pictures.images[~own])[:400]
    pixels = np.concatenate(
        model.map(np.asarray, [*strangers, *pictures.images[own & ~pictures.train]])
    )
    shares = np.full((len(rates), 2), np.nan)
    for row, rate in zip(shares, rates, strict=True):
        try:
            familiar = model.judge(pixels, rate).familiar
        except InputError:
            continue
        row[:] = familiar[: len(strangers)].mean(), familiar[len(strangers) :].mean()
    return shares


def strangers(folder, report, rates=(0.1, 0.05, 0.01)):
    """Train on some classes, and show the others."""
    report.table("Strangers (known images) accepted", *(f"--reject {rate:g}" for rate in rates))
    for name, classes, draws in (
        ("lfw62", 3, 1),
        ("lfw62", 9, 12),
        ("lfw62", 16, 8),
        ("lfw62", 41, 3),
        ("orl", 9, 12),
        ("orl", 16, 12),
        ("yaleb", 16, 8),
        ("coil20", 9, 40),
        ("pollen37", 16, 8),
    ):
        pictures = manifest(folder, name)
        found = np.mean([acceptances(pictures, classes, seed, rates) for seed in range(draws)], 0)
        cells = ("refused" if np.isnan(own) else f"{own:.1%} ({known:.0%})" for own, known in found)
        report.row(f"{name}, {classes} classes", *cells)
        report.expect(f"{name} {classes}", not np.any(found[:, 0] > 1.5 * np.array(rates)))


def single_images(folder, report):
    """Train on one picture a class, and compare the probabilities with the accuracy."""
    counts = {2: 20, 5: 8, 20: 2}
    report.table("One image a class: probability (accuracy)", *(f"{n} classes" for n in counts))
    for name in ("lfw62", "pollen37", "yaleb", "orl"):
        pictures, cells = manifest(folder, name), []
        for classes, draws in counts.items():
            claimed, right = [], []
            for seed in range(draws):
                own = pictures.draw(classes, seed)
                train = own & pictures.sized([1] * (pictures.labels.max() + 1), seed)
                model = fit(pictures.images[train], pictures.labels[train])
                odds = model.predict_proba(list(pictures.images[own & ~train]))
                claimed += odds.max(axis=1).tolist()
                right += (
                    model.classes_[odds.argmax(axis=1)] == pictures.labels[own & ~train]
                ).tolist()
            cells.append(f"{np.mean(claimed):.0%} ({np.mean(right):.0%})")
            report.expect(f"one image, {name} {classes}", np.mean(claimed) <= np.mean(right) + 0.05)
        report.row(name, *cells)


PARTS = {part.__name__: part for part in (unbalanced, grey, strangers, single_images)}


def main(folder, *parts):
    """Run the named parts, or all."""
    logging.disable()
    report = Report()
    for name in parts or PARTS:
        PARTS[name](Path(folder), report)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
