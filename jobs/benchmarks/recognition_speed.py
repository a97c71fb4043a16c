"""Time the default recogniser's training and prediction on lfw62, beside their peers.

Usage: python -m jobs.benchmarks.recognition_speed FOLDER, where FOLDER has lfw62.csv.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import distfrag
from distfrag.fragments.lanes import LANES
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.host import machine
from distfrag.images.views import mirrored
from jobs.benchmarks.accuracy import LFW_CROP, rows_of
from jobs.benchmarks.matrix_peers import opencv_matrix
from jobs.benchmarks.recognition_peers import hog_svm_search, resized
from jobs.measuring import Report, describe_machine, distfrag_run, fastest

#: OpenCV is timed on this many of the model's fragments, evenly spaced.
OPENCV_FRAGMENTS = 500
#: Holds numba, OpenCV, NumPy and OpenBLAS to what a processor without AVX-512 has.
AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "OPENCV_IPP": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


def hog_training(rows):
    """Read the training images and search for the best HOG + SVM, on every core."""
    images = []
    for row in rows:
        with Image.open(row["path"]) as picture:
            images.append(picture.crop(LFW_CROP).convert("L"))
    return hog_svm_search(
        resized(np.stack(images), 64), [row["label"] for row in rows], machine.cores()
    )


def opencv_seconds(model, images):
    """Time the model's matching alone with `matchTemplate`, and check that the scores agree."""
    pixels = np.concatenate(model.map(np.asarray, images))
    views = np.concatenate([pixels, mirrored(pixels, model.framing.channels)])
    rows = np.linspace(0, len(model.fragments) - 1, OPENCV_FRAGMENTS).astype(int)
    radius = [int(model.fragments.window.max())]
    seconds, scores = fastest(
        opencv_matrix, model.sources.pixels, model.fragments[rows], views, radius, True
    )
    ours = np.concatenate(model.extract(pixels)[:, rows], axis=1) / PERFECT_SCORE
    assert np.quantile(abs(ours - scores[:, 0]), 0.95) < 1e-3
    return seconds * len(model.fragments) / len(rows)


def prediction_seconds(folder, run):
    """Time a batch and one image on one core: `(name, images, ours, OpenCV's, target)` for each."""
    model, rows = distfrag.load_model(run), []
    test = [row for row in rows_of(Path(folder) / "lfw62.csv") if row["split"] == "test"]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for name, count, target in (("Batch", 256, 100), ("One image", 1, 20)):
            images = [np.asarray(Image.open(row["path"]).copy()) for row in test[:count]]
            ours = fastest(partial(model.predict, workers=1), images, repeats=5)[0]
            rows.append((name, count, ours, opencv_seconds(model, images), target))
    return rows


def with_avx2_alone(folder, run):
    """Do `prediction_seconds` in a process where no library may use AVX-512."""
    program = (
        "import json, sys; from jobs.benchmarks.recognition_speed import prediction_seconds; "
        "print(json.dumps(prediction_seconds(*sys.argv[1:])))"
    )
    command = [sys.executable, "-c", program, folder, run]
    output = subprocess.check_output(command, env=os.environ | AVX2_ALONE)
    return [(f"{name} on AVX2", *rest) for name, *rest in json.loads(output.splitlines()[-1])]


def main(folder):
    """Run every comparison."""
    report, manifest = Report(), Path(folder) / "lfw62.csv"
    print(describe_machine())
    report.table("lfw62", "distfrag", "Peer", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as scratch:
        crop, runs = f"--crop={','.join(map(str, LFW_CROP))}", [Path(scratch) / n for n in "01"]
        ours = min(distfrag_run(manifest, run, crop, "--until=fit").seconds for run in runs)
        rows = prediction_seconds(folder, runs[0])
        rows += with_avx2_alone(folder, runs[0]) if LANES == 16 else []
    train = [row for row in rows_of(manifest) if row["split"] == "train"]
    theirs, _ = fastest(hog_training, train, repeats=2)
    each = f"{ours:.1f} s", f"HOG + SVM search: {theirs:.1f} s"
    report.ratio("Training, all cores", *each, theirs / ours, 1)
    for name, count, ours, theirs, target in rows:
        each = f"{ours / count * 1e3:.2f} ms an image", f"OpenCV: {theirs / count * 1e3:.0f} ms"
        report.ratio(f"{name}, one core", *each, theirs / ours, target)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
