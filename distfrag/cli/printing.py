"""Results as plain text on stdout."""

import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from distfrag.errors import listed
from distfrag.settings import Job

if TYPE_CHECKING:
    from distfrag.pipeline.plan import Plan
    from distfrag.pipeline.status import StageStatus

_IMAGES = "{:,} training, {:,} test, {:,} classes"


def print_result(metrics: Mapping[str, Any], job: Job) -> None:
    """Print a run's headline figures, after the images that it left out."""
    repeats = [f"{item['path']} (same as {item['same_as']})" for item in metrics["duplicates"]]
    for heading, items in (
        ("Identical to a training image, so left out of training and of the metrics:", repeats),
        ("Skipped, because they cannot be read:", metrics["skipped"]),
    ):
        if items:
            print(listed(heading, items), file=sys.stderr)

    counts = (metrics[name] for name in ("training_images", "test_images", "classes"))
    rows = {"Images": _IMAGES.format(*counts)}
    if metrics["cells"]:
        rows["Matrix"] = f"{metrics['cells']:,} cells"
    if metrics["fragments"]:
        rows["Fragments"] = ", ".join(
            f"{count:,} {family}" for family, count in metrics["fragments"].items()
        )
    if metrics["accuracy"] is not None:
        rows["Accuracy"] = (
            f"{metrics['accuracy']:.1%} (balanced {metrics['balanced_accuracy']:.1%})"
        )
    elif "evaluate" in metrics["seconds"]:
        rows["Accuracy"] = "not measured: there are no test images"
    if metrics["mean_roc_area"] is not None:
        rows["ROC area"] = f"{metrics['mean_roc_area']:.4f}, the mean over classes"
    rows["Seconds"] = ", ".join(
        f"{stage} {seconds:.2f}" for stage, seconds in metrics["seconds"].items()
    )
    _print_rows(rows | {"Run": str(job.out)})


def print_plan(plan: "Plan") -> None:
    """Print what a job would take."""
    _print_rows(
        {
            "Images": _IMAGES.format(plan.training, plan.test, plan.classes),
            "Working size": f"{plan.shape[1]} wide, {plan.shape[0]} high",
            "Matrix": f"{plan.candidates:,} candidates x {plan.columns:,} images",
            "Cells": f"{plan.cells:,}",
            "Tile": f"{plan.tile[0]:,} candidates x {plan.tile[1]:,} images",
            "Fragments": f"up to {plan.fragments:,}",
            "Disk": decimal(plan.disk),
            "Memory": f"{decimal(plan.driver_memory)}, and {decimal(plan.worker_memory)} a worker",
            "Time": f"about {timedelta(seconds=round(plan.seconds))} with {plan.workers} workers",
        }
    )


def print_status(stages: Sequence["StageStatus"]) -> None:
    """Print each stage's state."""
    rows = {}
    for stage in stages:
        rows[stage.name] = stage.state
        if stage.state == "done":
            rows[stage.name] += f" in {stage.seconds:.2f} s"
        elif stage.chunks:
            rows[stage.name] += f": {stage.written:,} of {stage.chunks:,} chunks"
    _print_rows(rows)


def _print_rows(rows: Mapping[str, str]) -> None:
    width = max(map(len, rows))
    print(*(f"{name:{width}}  {value}" for name, value in rows.items()), sep="\n")
