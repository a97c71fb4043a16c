"""How well and how fast subjects are found in whole photos, beside a HOG sliding window.

Usage: python -m jobs.benchmarks.finding DATA [rooms] [cars] [pasted] [speed]
"""

import csv
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import distfrag
from distfrag.host.blas import at_most
from distfrag.images.boxes import centres, sides
from distfrag.images.pyramid import Photo
from jobs.benchmarks.finding_peers import HogFinder, opencv_scores
from jobs.benchmarks.robustness import LFW_CROP
from jobs.measuring import Report, describe_machine, fastest

SIDES = ("left", "top", "right", "bottom")
DRAWS, FEW_BOXES, CARS, TOP = 5, 5, 20, 8


def read(manifest):
    """Give a manifest's rows, each with an absolute path and a `box`, which may be empty."""
    with manifest.open(newline="") as stream:
        return [
            row
            | {
                "path": manifest.parent / row["path"],
                "box": [int(row[s]) for s in SIDES if row.get(s)],
            }
            for row in csv.DictReader(stream)
        ]


def run(rows, folder, **options):
    """Train on rows. Give the accuracy in percent, and the model."""
    out = Path(tempfile.mkdtemp(dir=folder))
    with (manifest := out.with_suffix(".csv")).open("w", newline="") as stream:
        cells = ([r["path"], r["label"], r["split"], *(r["box"] or [""] * 4)] for r in rows)
        csv.writer(stream).writerows([("path", "label", "split", *SIDES), *cells])
    metrics = distfrag.run(manifest, out, pairs=0, until="evaluate", **options)
    return 100 * (metrics["accuracy"] or 0), distfrag.load_model(out)


def grey(file):
    """Read a picture for the peer."""
    return Image.open(file).convert("L")


def framed_by_hog(rows, folder):
    """Give the accuracy of our recogniser on the boxes that the peer finds."""
    hog = HogFinder([(grey(row["path"]), [row["box"]]) for row in rows if row["box"]])

    def box(row):
        picture = grey(row["path"])
        return next((each.box for each in hog.detect(picture, 1)), (0, 0, *picture.size))

    return run([row | {"box": row["box"] or box(row)} for row in rows], folder, frame=False)[0]


def accuracy_row(report, name, ours, peer, target):
    """Add the means of some draws."""
    spread = f" ({min(ours):.1f} to {max(ours):.1f})" * (len(ours) > 1)
    report.row(name, f"{np.mean(ours):.1f}{spread}", f"{np.mean(peer):.1f}", f"{target:.1f}")
    report.expect(name, np.mean(ours) >= target)


def rooms(data, folder, report):
    """Recognise people in rooms, from all training boxes and from a few."""
    rows = read(data / "rooms.csv")
    accuracy_row(report, "rooms", [run(rows, folder)[0]], framed_by_hog(rows, folder), 97.5)
    boxed, ours, peer = [index for index, row in enumerate(rows) if row["box"]], [], []
    for seed in range(DRAWS):
        kept = np.random.default_rng(seed).choice(boxed, FEW_BOXES, replace=False)
        few = [row if index in kept else row | {"box": []} for index, row in enumerate(rows)]
        ours.append(run(few, folder)[0])
        peer.append(framed_by_hog(few, folder))
    accuracy_row(report, f"rooms, {FEW_BOXES} boxes", ours, peer, 96)


def train_on_cars(data, folder, seed):
    """Give our model and the peer, from a draw of the cars and all the backgrounds."""
    cars, backgrounds = (sorted((data / "cars/train" / n).iterdir()) for n in ("car", "background"))
    files = [*np.random.default_rng(seed).choice(cars, CARS, replace=False), *backgrounds]
    rows = [{"path": f, "label": f.parent.name, "split": "train", "box": []} for f in files]
    photos = [(picture := grey(f), [(0, 0, *picture.size)] * (f in cars)) for f in files]
    return run(rows, folder, background="background")[1], HogFinder(photos)


def equal_error_recall(detect, manifest):
    """Give the recall where it equals precision, by the data set's own rule for a hit."""
    truth, outcomes = defaultdict(list), []
    for row in (rows := read(manifest)):
        truth[row["path"]].append(np.array(row["box"], float))
    for path, unfound in truth.items():
        for found in detect(path):
            box, hit = np.array(found.box, float), False
            for index, car in enumerate(unfound):
                errors = np.append(centres(box) - centres(car), sides(box - car)[0]) / sides(car)[0]
                if hit := np.sum((errors / (0.25, 0.1, 0.25)) ** 2) <= 1:
                    del unfound[index]
                    break
            outcomes.append((-found.score, hit))
    return 100 * sum(hit for _, hit in sorted(outcomes)[: len(rows)]) / len(rows)


def cars(data, folder, report):
    """Find cars in scenes, from a few crops."""
    trained = [train_on_cars(data, folder, seed) for seed in range(DRAWS)]
    for name, target in ("one-scale", 99.5), ("many-scales", 98.6):
        scenes = data / f"cars/{name}.csv"
        ours = [equal_error_recall(lambda f, m=m: m.locate(f, top=TOP), scenes) for m, _ in trained]
        peer = [
            equal_error_recall(lambda f, h=h: h.detect(grey(f), TOP), scenes) for _, h in trained
        ]
        accuracy_row(report, f"cars, {name}", ours, peer, target)


def pasted(data, folder, report):
    """Recognise heads that are blended into clutter at random places, sizes and tilts."""
    random, rows = np.random.default_rng(0), []
    clutter = sorted((data / "cars/train/background").iterdir())
    face = np.array(LFW_CROP, float)
    y, x = np.ogrid[:250, :250]
    outside = np.hypot(
        *((p - c) / s for p, c, s in zip((x, y), centres(face), sides(face), strict=True))
    )
    mask = Image.fromarray(np.uint8(255 * (6 * (0.85 - outside)).clip(0, 1)))
    for index, row in enumerate(read(data / "lfw25.csv")):
        tiles = [[grey(file) for file in random.choice(clutter, 2)] for _ in range(4)]
        photo = (
            Image.fromarray(np.vstack([*map(np.hstack, tiles)])).resize((400, 320)).convert("RGB")
        )
        scale, tilt = random.uniform(0.6, 1.5), random.uniform(-10, 10)
        head, alpha = (
            each.rotate(tilt, Image.Resampling.BICUBIC, center=tuple(centres(face))).resize(
                (round(250 * scale),) * 2
            )
            for each in (Image.open(row["path"]).convert("RGB"), mask)
        )
        shift = random.uniform(0, photo.size - scale * sides(face)) - scale * face[:2]
        photo.paste(head, tuple(shift.round().astype(int)), alpha)
        photo.save(path := folder / f"pasted-{index}.jpg", quality=92)
        box = (scale * face + np.tile(shift, 2)).round().astype(int).tolist()
        rows.append(row | {"path": path, "box": box})
    true = run(rows, folder, frame=False)[0]
    rows = [row if row["split"] == "train" else row | {"box": []} for row in rows]
    name = f"pasted faces (true boxes: {true:.1f})"
    accuracy_row(report, name, [run(rows, folder)[0]], framed_by_hog(rows, folder), true - 2)


def speed(data, folder, report):
    """Time scanning on one core."""
    cv2.setNumThreads(1)
    model, hog = train_on_cars(data, folder, 0)
    finder, files = model.finder, sorted((data / "cars/many-scales").iterdir())[::8]
    window, classifier = finder.window, finder.classifier
    photos = [Photo.read(file, window.most_pixels) for file in files]

    def scan(score):
        most = (window.largest_scale(photo, window.most_pixels) for photo in photos)
        return np.concatenate(
            [score(window.pyramid(p, 0, m)) for p, m in zip(photos, most, strict=True)]
        )

    def row(name, ours, theirs, target, count=1):
        times = (f"{1000 * seconds / count:,.1f} ms" for seconds in (ours, theirs))
        report.ratio(name, *times, theirs / ours, target)

    report.table("One core", "distfrag", "Peer", "Ratio", "Target")
    ours, scores = fastest(scan, classifier.scores)
    theirs, expected = fastest(scan, lambda pyramid: opencv_scores(classifier, pyramid), repeats=1)
    assert np.quantile(np.abs(scores - expected), 0.99) < 0.02
    row("Scan a scene; the same model by `matchTemplate`", ours, theirs, 20, len(files))
    ours = fastest(lambda: [finder.detect(photo) for photo in photos])[0]
    theirs = fastest(lambda: [hog.detect(photo.picture, TOP) for photo in photos])[0]
    row("Find its cars; HOG", ours, theirs, None, len(files))

    rows = read(data / "rooms.csv")
    began, (_, model) = time.perf_counter(), run(rows, folder)
    print(f"\nThe run on rooms takes {time.perf_counter() - began:.1f} s.", file=sys.stderr)
    enlarged = np.asarray(
        Image.open(rows[3]["path"]).resize((4256, 2820), Image.Resampling.BICUBIC)
    )
    grain = np.random.default_rng(0).normal(0, 3, enlarged.shape)  # as a camera's sensor adds
    Image.fromarray(np.uint8((enlarged + grain).clip(0, 255))).save(
        file := folder / "12.jpg", quality=92
    )
    decoding = fastest(lambda: Image.open(file).load(), repeats=5)[0]
    with at_most(1):
        for name, call in ("`locate`", model.locate), ("`predict`", model.predict):
            row(
                f"{name} on 12 megapixels; full decoding",
                fastest(call, file, repeats=5)[0],
                decoding,
                0.5,
            )
    tracemalloc.start()
    assert model.locate(file)[0].label == rows[3]["label"]
    print(f"\nIts arrays peak at {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB.")


def main(data, *names):
    """Run the named parts, or all."""
    print(describe_machine())
    report = Report()
    report.table("% right", "distfrag", "HOG + SVM", "Target")
    with tempfile.TemporaryDirectory() as folder:
        for part in rooms, cars, pasted, speed:
            if part.__name__ in names or not names:
                part(Path(data).absolute(), Path(folder), report)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
