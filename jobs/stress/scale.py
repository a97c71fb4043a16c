"""Stress tests on images with planted parts: `python -m jobs.stress.scale FOLDER [PART...]`.

The parts are `sweep`, `paper`, `default` and `growth`. FOLDER takes the images and one run at a
time, which for `paper` is 31 GB; where that much is not free, it has one window instead of three.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from distfrag.images.sources.survey import survey
from distfrag.job import resolve
from distfrag.pipeline.plan import Plan, plan_for
from distfrag.pipeline.preview import expected_framing
from jobs.measuring import Report, describe_machine, measured
from jobs.planted import Planted
from jobs.stress import timeline

PAPER = {"preset": "paper"}
#: One thing changes at a time from 100 classes of 10 training images.
SWEEP = [
    (Planted(100, 10), PAPER),
    (Planted(100, 3), PAPER),
    (Planted(100, 30), PAPER),
    (Planted(10, 100, test=20), PAPER),
    (Planted(100, 10), PAPER | {"candidates": 500_000}),
    (Planted(100, 10, side=256), PAPER | {"width": 60}),
    (Planted(100, 10), PAPER | {"workers": 1}),
    (Planted(100, 10), {}),
    (Planted(100, 3), {}),
    (Planted(100, 30), {}),
    (Planted(10, 100, test=20), {}),
    (Planted(300, 3), {}),
    (Planted(100, 10), {"candidates": 500_000}),
    (Planted(100, 10, side=256), {"width": 128}),
    (Planted(100, 10), {"workers": 1}),
]
LARGE, TENTH = Planted(1000, 10), Planted(100, 10)
#: For each preset's large job: its options, and the bytes that any one process may take.
GOALS = {"paper": (PAPER | {"candidates": 500_000}, 2e9), "default": ({"candidates": 100_000}, 2e9)}
#: Ten times the images may take so many times the memory and the time.
FEW, MANY, MEMORY_GROWTH, TIME_GROWTH = (
    Planted(10, 1000, test=20),
    Planted(10, 10_000, test=20),
    1.5,
    12,
)
#: The driver and the longest chain of tasks may take this share of a run on one worker.
SERIAL_SHARE = 0.03
#: Of the classes, so many must have their first fragment on their planted part.
FOUND = 0.9


@dataclass(frozen=True)
class Outcome:
    """A run, beside its plan."""

    plan: Plan
    metrics: dict
    timeline: timeline.Timeline
    peak: int

    @property
    def seconds(self):
        """Of the whole command."""
        return self.timeline.seconds


@dataclass(frozen=True)
class Bench:
    """Does runs in a folder, and gives each a row."""

    folder: Path
    report: Report

    def table(self):
        """Start a table of runs."""
        self.report.table(
            *("Classes x images", "Options", "Cells", "Seconds", "Peak GB", "Accuracy"),
            *("Parts found (chance)", "Plan: disk", "memory", "time"),
        )

    def run(self, planted, options):
        """Do a run, check what it found and what its plan said, and delete it."""
        source, out, log = planted.write(self.folder), self.folder / "run", self.folder / "log.json"
        job = resolve(source, options | {"out": out})
        surveyed = survey(job.source, job.settings)
        plan = plan_for(surveyed, job, expected_framing(surveyed, job.settings))
        shutil.rmtree(out, ignore_errors=True)
        arguments = json.dumps({"source": str(source), "out": str(out), **options})
        seconds, peak = measured("jobs.stress.timeline", log, arguments)
        metrics, (found, chance) = (
            json.loads((out / "metrics.json").read_text()),
            planted.found(out),
        )
        disk = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
        shutil.rmtree(out)

        size = f"{planted.classes:,} x {planted.train}"
        named = ", ".join(f"{name} {value}" for name, value in options.items()) or "none"
        # With processes, the plan is for them all and the peak is of one.
        memory = None if "scheduler" in options else plan.memory / peak
        self.report.row(
            *(size, named, f"{metrics['cells']:.1e}", f"{seconds:.1f}", f"{peak / 1e9:.2f}"),
            *(f"{metrics['accuracy']:.1%}", f"{found:.0%} ({chance:.0%})"),
            *(
                f"{r:.2f}" if r else ""
                for r in (plan.disk_kept / disk, memory, plan.seconds / seconds)
            ),
        )
        for name, met in {
            "parts": found >= FOUND,
            "disk": abs(plan.disk_kept / disk - 1) <= 0.1,
            "memory": 0.8 <= (memory or 1) <= 2,
            "time": 0.5 <= plan.seconds / seconds <= 2,
        }.items():
            self.report.expect(f"{name} at {size} with {named}", met)
        return Outcome(plan, metrics, timeline.Timeline.read(log, seconds), peak)


def large(bench, preset):
    """Run a preset's large job on threads and on processes, and a tenth of it."""
    report, (options, most_bytes) = bench.report, GOALS[preset]
    if preset == "paper" and shutil.disk_usage(bench.folder).free < 40e9:
        options = options | {"windows": 6}
    bench.table()
    tenth = bench.run(TENTH, options | {"candidates": options["candidates"] // 10})
    threads = bench.run(LARGE, options)
    one, two = (
        bench.run(LARGE, options | {"scheduler": "processes", "workers": n}) for n in (1, 2)
    )
    report.expect(f"{preset} memory", max(threads.peak, one.peak, two.peak) < most_bytes)

    growth = threads.metrics["cells"] / tenth.metrics["cells"]
    report.table("Stage", "A tenth", "Large", f"Growth (matrix {growth:.0f}x)", "One", "Two")
    for stage, small in tenth.metrics["seconds"].items():
        big, *apart = (run.metrics["seconds"][stage] for run in (threads, one, two))
        seconds = [f"{each:.2f}" for each in (small, big, *apart)]
        report.row(stage, *seconds[:2], f"{big / small:.0f}x", *seconds[2:])
        report.expect(
            f"{preset} {stage} growth", big / small <= growth * (1 + (stage == "score") / 4)
        )

    print(f"\nTwo processes against one: {one.seconds / two.seconds:.2f}x (target 1.8x).")
    driver, chain = one.timeline.driver / one.seconds, one.timeline.chain / one.seconds
    print(f"With one, the driver takes {driver:.1%}, and the longest chain of tasks {chain:.1%}.")
    report.expect(f"{preset} serial share", preset == "paper" or driver + chain < SERIAL_SHARE)
    report.expect(f"{preset} speed-up", one.seconds / two.seconds >= 1.8)
    project(report, one)
    print(f"\nTwo worker processes really took {two.seconds:.0f} s.")


def growth(bench):
    """Run ten times the images with the same candidates."""
    bench.table()
    few, many = (bench.run(planted, {}) for planted in (FEW, MANY))
    memory, time = many.peak / few.peak, many.seconds / few.seconds
    print(f"\nTen times the images take {memory:.2f}x the memory and {time:.1f}x the time.")
    bench.report.expect("growth", memory <= MEMORY_GROWTH and time <= TIME_GROWTH)


def project(report, run):
    """Print the projections from a run on one worker."""
    shape, a_task = run.plan.shape, timeline.scheduling_cost()
    print(f"A task costs a cluster {a_task * 1e3:.1f} ms.")
    report.table("Projection, not measured", "Seconds", "Limited by")
    for cores in (2, 100, 1000):
        stored = 2 * shape.windows * shape.cells, shape.columns * shape.image_bytes
        spent = run.timeline.projected(cores, a_task, *stored)
        limits = sorted(spent.items(), key=lambda item: -item[1])
        report.row(
            f"{cores:,} cores, {timeline.BANDWIDTH / 1e9:g} GB/s",
            f"{sum(spent.values()):.0f}",
            ", ".join(f"{name} {seconds:.0f} s" for name, seconds in limits),
        )


def main(folder, *parts):
    """Run the named parts, or all."""
    print(describe_machine())
    bench = Bench(Path(folder), Report())
    for part in parts or ("sweep", *GOALS, "growth"):
        if part == "sweep":
            bench.table()
            for planted, options in SWEEP:
                bench.run(planted, options)
        elif part == "growth":
            growth(bench)
        else:
            large(bench, part)
    bench.report.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
