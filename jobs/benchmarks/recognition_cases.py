"""The accuracy benchmark's other parts: strangers, loose objects and turned images."""

import numpy as np
from PIL import Image

import distfrag
from distfrag.evaluation.accuracy import calibration_error
from jobs.benchmarks.image_sets import LFW_CROP, SETS, rows_of, write

#: The sets of upright things, the angles that they are turned by, and the share that may then be
#: confidently wrong.
UPRIGHT, TURNS, TURNED_WRONG_TARGET = ("orl", "lfw62", "yaleb"), (0, 20, 45, 90, 180), 0.01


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
