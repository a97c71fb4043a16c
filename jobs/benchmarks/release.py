"""Time whole default runs beside the last release, which is taken from this repository's history.

Usage: python -m jobs.benchmarks.release DATA FOLDER [JOB...], where DATA has lfw62.csv and FOLDER
takes the other images and one run at a time. The release needs 13 GB of memory for Fashion-MNIST.
"""

import compileall
import io
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from jobs.fashion import write_fashion
from jobs.measuring import Report, describe_machine, distfrag_run, planned
from jobs.planted import Planted

RELEASE = "adbf312"  # 0.2.0
ROOT = Path(__file__).parents[2]
MOST_BYTES = 2e9


@dataclass(frozen=True)
class Job:
    """A command, and its targets."""

    source: object  # a function of DATA and FOLDER
    speed_up: float
    accuracy: float
    options: tuple = ()
    repeats: int = 1


JOBS = {
    "lfw62": Job(lambda data, _: data / "lfw62.csv", 2, 0.94, ("--crop=78,70,172,195",), 3),
    "fashion": Job(lambda _, folder: write_fashion(folder), 3, 0.93),
    "planted": Job(lambda _, folder: Planted(1000, 10).write(folder), 2, 0.995),
}


def unpack_release(folder):
    """Give a folder in which `python -m distfrag` is the release."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "distfrag"])
    if not (folder / RELEASE).exists():
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / RELEASE, filter="data")
    return folder / RELEASE


def timed(tree, source, out, *options):
    """Run one version's command afresh."""
    try:
        return distfrag_run(source, out, *options, cwd=tree)
    finally:
        shutil.rmtree(out, ignore_errors=True)


def score_rate(run):
    """Give the matrix's cells a second."""
    return run.metrics["cells"] / run.metrics["seconds"]["score"]


def main(data, folder, *names):
    """Run the named jobs, or all."""
    data, folder, report = Path(data).absolute(), Path(folder).absolute(), Report()
    trees, out, runs = (ROOT, unpack_release(folder)), folder / "run", {}
    print(describe_machine())
    for tree in trees:  # so that both have their bytecode, as pip leaves it, and their kernels
        compileall.compile_dir(tree / "distfrag", quiet=1)
        timed(tree, Planted(10, 4).write(folder), out)

    report.table("Job", "Seconds", "Speed-up", "Peak GB", "Accuracy", "Plan: memory", "time")
    for name in names or JOBS:
        job, source = JOBS[name], JOBS[name].source(data, folder)
        pairs = [
            [timed(tree, source, out, *job.options) for tree in trees] for _ in range(job.repeats)
        ]
        ours, theirs = (min(own, key=lambda run: run.seconds) for own in zip(*pairs, strict=True))
        plan, runs[name] = planned(source, out, *job.options), ours
        memory, time = plan["memory_bytes"] / ours.peak_bytes, plan["seconds"] / ours.seconds
        report.row(
            name,
            f"{ours.seconds:.1f} ({theirs.seconds:.1f})",
            f"{theirs.seconds / ours.seconds:.2f}x",
            f"{ours.peak_bytes / 1e9:.2f} ({theirs.peak_bytes / 1e9:.2f})",
            f"{ours.metrics['accuracy']:.2%} ({theirs.metrics['accuracy']:.2%})",
            *(f"{ratio:.2f}" for ratio in (memory, time)),
        )
        for target, met in {
            "speed": theirs.seconds / ours.seconds >= job.speed_up,
            "memory": ours.peak_bytes < MOST_BYTES,
            "accuracy": ours.metrics["accuracy"] >= job.accuracy,
            "plan": memory >= 0.8 and 0.5 <= time <= 2,
        }.items():
            report.expect(f"{name} {target}", met)

    report.table("Seconds", *ours.metrics["seconds"])
    for name, run in runs.items():
        report.row(name, *(f"{seconds:.1f}" for seconds in run.metrics["seconds"].values()))
    if "fashion" in runs:
        small = timed(ROOT, write_fashion(folder), out, "--max-per-class=60", "--until=score")
        large, small = score_rate(runs["fashion"]), score_rate(small)
        report.table("Million cells a second", "60,000 images", "600", "Ratio", "Target")
        report.ratio("score", f"{large / 1e6:.0f}", f"{small / 1e6:.0f}", large / small, 0.8)
    report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
