"""Time the paper preset beside its peers on 256 ORL faces, and check that all agree.

Usage: python -m jobs.benchmarks.speed FOLDER [PART...], where FOLDER has the ORL people's
sub-folders, and lfw25.csv lies beside it. The parts are `kernel`, `selection`, `command`, `growth`
and `score`.
"""

import csv
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import distfrag
from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.selection import rank, select
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE, best_detectors
from distfrag.job import resolve
from distfrag.stages.score import tile_shape
from jobs.benchmarks import matrix_peers as peers
from jobs.benchmarks.accuracy import LFW_CROP
from jobs.measuring import Report, describe_machine, distfrag_run, fastest

IMAGES = 256
PAPER = resolve(".", {"preset": "paper"}).settings
WINDOWS = centred_windows(PAPER.windows)
#: Height, width, candidates an image (None for all), and the ratio to reach.
KERNEL_CASES = [
    (36, 30, None, 5),
    (36, 30, 200, 2),
    (36, 30, 50, 1),
    (36, 30, 10, 1),
    (36, 30, 1, 1),
    (64, 48, None, 5),
    (64, 48, 200, 2),
    (112, 96, None, 5),
    (112, 96, 200, 2),
]
#: The SGEMM peer is timed on a sample of positions beyond this many candidates.
SGEMM_CANDIDATES = 600_000
OPENCV_CANDIDATES = 2000
#: The NumPy peer is timed on this many compact picks. Each of its picks costs the same.
NUMPY_PICKS = 40
REPEATS = 7


def write_manifest(folder, manifest):
    """Train on the first photographs of every person, 256 in all, and test on the rest."""
    files = sorted(folder.absolute().glob("*/*.pgm"), key=lambda file: (int(file.stem), file))
    with manifest.open("w", newline="") as stream:
        rows = [
            (file, file.parent.name, "train" if i < IMAGES else "test")
            for i, file in enumerate(files)
        ]
        csv.writer(stream).writerows([("path", "label", "split"), *rows])


def training_set(manifest, height=36, width=30):
    """Give the training pixels and class numbers."""
    images = distfrag.load_images(manifest, preset="paper", height=height, width=width)
    train = images.split == "train"
    return images.pixels[train], np.unique(images.label[train], return_inverse=True)[1]


def draw(pixels, count):
    """Draw candidates from every image."""
    return draw_candidates(
        np.arange(len(pixels)), boxes(pixels.shape[2:], PAPER.sizes), count, seed=0
    )


def score_in_tiles(pixels, candidates):
    """Do the score stage's arithmetic, preparation included, without storing it."""
    rows, _ = tile_shape(len(candidates), IMAGES, None)
    for start in range(0, len(candidates), rows):
        Matcher(pixels, candidates[start : start + rows], WINDOWS)(pixels)


def rate(cells, seconds):
    """Format a speed."""
    return f"{cells / seconds / 1e6:.3g} M cells/s"


def kernel(manifest, report):
    """Compare the kernel with SGEMM, on one core."""
    report.table(
        "Kernel: width x height, candidates an image", "distfrag", "SGEMM", "Ratio", "Target"
    )
    for height, width, each, target in KERNEL_CASES:
        pixels, _ = training_set(manifest, height, width)
        candidates = draw(pixels, each and each * IMAGES)
        every = 1 + len(candidates) // SGEMM_CANDIDATES
        ours, _ = fastest(score_in_tiles, pixels, candidates, repeats=3 if every == 1 else 1)
        runs = (peers.sgemm_matrix(pixels, candidates, PAPER.windows, every) for _ in range(2))
        rows, scores, theirs = min(runs, key=lambda run: run[2])
        np.testing.assert_allclose(
            Matcher(pixels, candidates[rows[::97]], WINDOWS)(pixels) / PERFECT_SCORE,
            scores[::97],
            atol=1e-3,
        )
        cells = len(candidates) * IMAGES
        report.ratio(
            f"{width} x {height}, {each or 'all'}",
            rate(cells, ours),
            rate(cells, theirs),
            theirs / ours,
            target,
        )


def opencv_seconds_per_cell(manifest):
    """Time OpenCV on one core, on a random sample of all candidates."""
    pixels, _ = training_set(manifest)
    candidates = draw(pixels, OPENCV_CANDIDATES)
    seconds, scores = fastest(
        peers.opencv_matrix, pixels, candidates, pixels, PAPER.windows, repeats=2
    )
    assert (
        np.quantile(
            abs(Matcher(pixels, candidates, WINDOWS)(pixels) / PERFECT_SCORE - scores), 0.99
        )
        < 1e-3
    )
    return seconds / (len(candidates) * IMAGES)


def thresholds_and_selection(manifest, report):
    """Compare steps T2 and T3 with NumPy, on one core and the preset's 50,000 candidates."""
    pixels, labels = training_set(manifest)
    candidates = draw(pixels, PAPER.candidates)
    levels, sources = Matcher(pixels, candidates, WINDOWS)(pixels), candidates.source
    report.table("Step", "distfrag", "NumPy", "Ratio", "Target")

    def compare(name, ours, theirs):
        report.ratio(name, f"{ours:.3g} s", f"{theirs:.3g} s", theirs / ours, 10)

    def in_cached_blocks():
        return np.concatenate(
            [
                peers.numpy_information(levels[i : i + 64], sources[i : i + 64], labels)
                for i in range(0, len(levels), 64)
            ]
        )

    ours, detectors = fastest(best_detectors, levels, sources, labels, repeats=REPEATS)
    theirs, information = fastest(in_cached_blocks)
    np.testing.assert_allclose(detectors.information, information, atol=1e-8)
    compare("threshold, both families", ours, theirs)

    def pool(family, rows):
        some = detectors.family(family)[rows]
        return some.detections[rank(some.information, some.margin, len(some))]

    classes = np.unique(labels)
    contests = [
        (pool(DISTINCTIVE, labels[sources] == c), (labels == c).astype(int), PAPER.distinctive)
        for c in classes
    ]
    ours, picks = fastest(
        lambda: [select(*contest).index.tolist() for contest in contests], repeats=REPEATS
    )
    theirs, expected = fastest(lambda: [peers.numpy_select(*contest) for contest in contests])
    assert picks == expected
    compare("select, distinctive", ours, theirs)

    everything, count = pool(COMPACT, slice(None)), PAPER.distinctive * len(classes)
    ours, picks = fastest(select, everything, labels, count)
    theirs, expected = fastest(peers.numpy_select, everything, labels, NUMPY_PICKS)
    assert picks.index[:NUMPY_PICKS].tolist() == expected
    compare("select, compact", ours, theirs * count / NUMPY_PICKS)


def threshold_growth(report):
    """Compare the cost of a score among 10,000 images with that among 1,000, ten a class."""
    random, seconds = np.random.default_rng(0), []
    for images in (1000, 10_000):
        shape = 2**23 // images, len(WINDOWS), images
        levels = (random.beta(4, 3, shape) * PERFECT_SCORE).astype(np.uint16)
        arguments = levels, random.integers(images, size=len(levels)), np.arange(images) // 10
        seconds.append(fastest(best_detectors, *arguments, repeats=REPEATS)[0] / levels.size)
    report.table("threshold, a score", "Among 10,000", "Among 1,000", "Ratio", "Target")
    few, many = seconds
    report.ratio("threshold's growth", f"{many * 1e9:.2f} ns", f"{few * 1e9:.2f} ns", few / many, 1)


def score_seconds(manifest, last, options, scheduler="threads"):
    """Time the score stage. Give its metrics, and its folder to pass as the next call's `last`.

    A virtual machine's first use of a page of file cache can triple the stage, at random. So the
    last run's matrix is deleted just before the stage begins, which frees pages that are in use.
    """
    out = Path(tempfile.mkdtemp(dir=last.parent))
    distfrag.run(manifest, out, **options, until="candidates")

    def make_room(title, done, total):
        if title == "check candidates":
            shutil.rmtree(last, ignore_errors=True)

    how = {"scheduler": scheduler, "until": "score", "progress": make_room}
    return distfrag.run(manifest, out, **options, **how), out


def score_stage(manifest, last, report):
    """Compare the score stage, writes included, with SGEMM on one core and all of lfw25."""
    options, runs = {"preset": "paper", "crop": LFW_CROP}, []
    for _ in range(REPEATS):
        metrics, last = score_seconds(manifest, last, options | {"candidates": "all", "workers": 1})
        runs.append(metrics["seconds"]["score"])
    shutil.rmtree(last)
    images = distfrag.load_images(manifest, **options)
    pixels = images.pixels[images.split == "train"]
    candidates = draw(pixels, None)
    cells = len(candidates) * len(pixels)
    assert cells == metrics["cells"]
    theirs = min(peers.sgemm_matrix(pixels, candidates, PAPER.windows)[2] for _ in range(2))
    report.table("score, writes included: lfw25", "distfrag", "SGEMM", "Ratio", "Target")
    for name, ours, target in (
        ("score, file cache in use (median)", statistics.median(runs[1:]), 5),
        ("score, first run", runs[0], None),
    ):
        report.ratio(name, rate(cells, ours), rate(cells, theirs), theirs / ours, target)


def scaling(manifest, scheduler):
    """Give the score stage's shortest seconds with one worker, and with two."""
    last, seconds = manifest.parent / "run", {1: [], 2: []}
    for workers in (1, 2) * REPEATS:
        options = {"preset": "paper", "height": 36, "candidates": "all", "workers": workers}
        metrics, last = score_seconds(manifest, last, options, scheduler)
        seconds[workers].append(metrics["seconds"]["score"])
    shutil.rmtree(last)
    return min(seconds[1]), min(seconds[2])


def command(manifest, report):
    """Compare the command with OpenCV, and one worker with two."""

    def run(*options):
        shutil.rmtree(manifest.parent / "run", ignore_errors=True)
        return distfrag_run(
            manifest, manifest.parent / "run", "--preset=paper", "--set=height=36", *options
        )

    opencv = opencv_seconds_per_cell(manifest)
    report.table("Command, all candidates", "distfrag", "Compared with", "Ratio", "Target")
    peaks = {}
    for scheduler in ("threads", "processes"):
        where = f"--scheduler={scheduler}"
        runs = [run("--candidates=all", where, "--workers=2") for _ in range(3)]
        alone = [run("--candidates=all", where, "--workers=1", "--until=score") for _ in range(3)]
        cells = runs[0].metrics["cells"]
        seconds = statistics.median(r.metrics["seconds"]["score"] for r in alone)
        report.ratio(
            f"score, one of {scheduler}",
            rate(cells, seconds),
            f"OpenCV: {rate(1, opencv)}",
            opencv * cells / seconds,
            300,
        )
        one, two = scaling(manifest, scheduler)
        report.ratio(f"score, two {scheduler}", f"{two:.2f} s", f"one: {one:.2f} s", one / two, 1.8)
        whole, matrix = statistics.median(r.seconds for r in runs), opencv * cells / 2
        report.ratio(
            f"whole, two {scheduler}",
            f"{whole:.1f} s",
            f"OpenCV's matrix, two cores: {matrix:.0f} s",
            matrix / whole,
            25,
        )
        peaks[f"all candidates, {scheduler}"] = runs[0]
    peaks["50,000 candidates"] = run("--workers=2")
    peaks["all candidates, tiles of 65,536"] = run(
        "--candidates=all", "--workers=2", "--set=tile=65536,256"
    )

    report.table("Two workers", "Matrix", "Peak memory of a process", "Target")
    for name, finished in peaks.items():
        matrix = finished.metrics["cells"] * len(WINDOWS) * 2
        report.row(
            name, f"{matrix / 1e6:.0f} MB", f"{finished.peak_bytes / 1e6:.0f} MB", "1,000 MB"
        )
        report.expect(f"memory, {name}", finished.peak_bytes < 1e9)


def main(folder, *names):
    """Run the named parts, or all."""
    report = Report()
    cv2.setNumThreads(1)
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        write_manifest(Path(folder), manifest := Path(scratch) / "orl.csv")
        lfw = Path(folder).absolute().parent / "lfw25.csv"
        parts = {
            "kernel": partial(kernel, manifest),
            "selection": partial(thresholds_and_selection, manifest),
            "command": partial(command, manifest),
            "growth": threshold_growth,
            "score": partial(score_stage, lfw, Path(scratch) / "run"),
        }
        for name in names or parts:
            parts[name](report)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
