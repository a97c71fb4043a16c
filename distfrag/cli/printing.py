"""Results as plain text on stdout."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from rich.filesize import decimal

from distfrag.errors import listed
from distfrag.evaluation.borders import border_warning
from distfrag.evaluation.leaks import copy_warning
from distfrag.job import Job, inside
from distfrag.store.tables import csv_text
lazy from distfrag.commands.predict import Batch
lazy from distfrag.model.explanation import Explanation
lazy from distfrag.pipeline.status import StageStatus

_PREDICTION_COLUMNS = (
    "path",
    "label",
    "probability",
    "runner_up",
    "runner_up_probability",
    "familiar",
    "best_guess",
)
_SIDES = "left", "top", "right", "bottom"
_IMAGES = "{training_images:,} training, {test_images:,} test, {classes:,} classes"
_NOT_FOUND = "No subject is found in these. Training leaves them out, and in a test they are wrong:"
_PLAN = {
    "Images": _IMAGES,
    "Working size": "{width} wide, {height} high",
    "Search": "{search}",
    "Matrix": "{candidates:,} candidates x {columns:,} images",
    "Cells": "{cells:,}",
    "Tile": "{tile[0]:,} candidates x {tile[1]:,} images",
    "Fragments": "up to {fragments:,}",
    "Pairs": "{pairs:,}",
    "Disk": "{disk_bytes} at most; {disk_kept_bytes} at the end",
    "Memory": "{memory_bytes} here; {worker_memory_bytes} a worker process",
    "Time": "about {time} with {workers} workers",
}


def print_result(metrics: Mapping[str, Any], job: Job) -> None:
    """Print a run's headline figures, after the images that it left out."""
    repeats = [f"{item['path']} (same as {item['same_as']})" for item in metrics["duplicates"]]
    for heading, items in (
        ("Identical to a training image, so left out of training and of the metrics:", repeats),
        ("Skipped, because they cannot be read:", metrics["skipped"]),
        (_NOT_FOUND, (metrics["finder"] or {}).get("not_found")),
    ):
        if items:
            print(listed(heading, items), file=sys.stderr)
    if (copies := metrics["near_copies"]) and copies["images"]:
        alike = [f"{item['path']} (like {item['like']})" for item in copies["images"]]
        print(listed(copy_warning(copies), alike, 5), file=sys.stderr)

    rows = {"Images": _IMAGES.format_map(metrics)}
    if finder := metrics["finder"]:
        rows["Finder"] = _finder(finder, job)
    if metrics["choice"]["reason"]:
        rows["Chosen"] = metrics["choice"]["reason"]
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
        if (estimate := metrics["validation"]["accuracy"]) is not None:
            balanced = metrics["validation"]["balanced_accuracy"]
            rows["Estimate"] = f"{estimate:.1%} (balanced {balanced:.1%}), from training folds"
    if metrics["mean_roc_area"] is not None:
        # Rounded down, and never perfect beside a mistake.
        area = min(math.floor(1e4 * metrics["mean_roc_area"]), 10_000 - (metrics["accuracy"] < 1))
        rows["ROC area"] = f"{area / 1e4:.4f}{' or more' * (area == 9999)}, the mean over classes"
    if (mapped := metrics["differences"]) and mapped["maps"]:
        rows["Differences"] = (
            f"{len(mapped['maps'])} maps; {mapped['agreement']:.0%} of a map lies in its class's "
            f"top fragments (chance {mapped['chance']:.0%})"
        )
    if borders := metrics["borders"]:
        rows["Borders"] = f"alone give {borders['accuracy']:.1%}, guessing {borders['chance']:.1%}"
    if (suspects := metrics["suspects"]) and suspects["judged"]:
        rows["Labels"] = _suspects(suspects, job)
    rows["Seconds"] = ", ".join(
        f"{stage} {seconds:.2f}" for stage, seconds in metrics["seconds"].items()
    )
    rows["Run"] = str(job.out)
    if job.out and "report" in metrics["seconds"]:
        rows["Report"] = str(inside(job.out, "report.html"))
    _print_rows(rows)
    if metrics["split_drawn"] and metrics["accuracy"] is not None:
        print(
            f"\nThe model has not learnt from the {metrics['test_images']:,} test images. For one "
            "that learns from every image, run again with --train-per-class all and another --out."
        )
    if borders and borders["predicts_class"]:
        print(f"\nWARNING: {border_warning(borders)}")


def _finder(finder: Mapping[str, Any], job: Job) -> str:
    text = f"learnt from {finder['boxes']:,} examples{', at any angle' * finder['turned']}"
    if photos := finder["photos"]:
        text += f"; found the subject in {photos - len(finder['not_found']):,} of {photos:,} photos"
        text += f": see {inside(job.out, 'boxes.csv')}" if job.out else ""
    return text


def _suspects(suspects: Mapping[str, Any], job: Job) -> str:
    judged = f"of {suspects['judged']:,} training labels"
    if not suspects["images"]:
        return f"none {judged} seems wrong"
    where = f": see {inside(job.out, 'suspects.csv')}" if job.out else ""
    return f"{len(suspects['images']):,} {judged} may be wrong{where}"


def print_predictions(batches: Iterable[Batch], *, boxes: bool = False) -> int:
    """Print CSV rows as they come, and images that failed on stderr. Say how many failed."""
    failures = 0
    for index, batch in enumerate(batches):
        rows: list[Iterable[object]] = [] if index else [_PREDICTION_COLUMNS + _SIDES * boxes]
        if said := batch.recognition:
            probability, second = (
                [p if math.isfinite(p) else "" for p in each.round(4).tolist()]
                for each in (said.probability, said.runner_up_probability)
            )
            familiar = [{True: "true", False: "false"}.get(v, "") for v in said.familiar.tolist()]
            columns = said.label, probability, said.runner_up, second, familiar, said.best_guess
            sides = np.where(said.found, said.box.T.astype(str), "") if boxes else ()
            rows += zip(batch.paths, *columns, *sides, strict=True)
            for path in compress(batch.paths, ~said.found):
                print(
                    f"{path}: no subject is found. If it is cropped, give --crop none.",
                    file=sys.stderr,
                )
        print(csv_text(rows), end="", flush=True)
        for problem in batch.problems:
            print(problem, file=sys.stderr)
        failures += len(batch.problems)
    return failures


def print_explanation(explanation: Explanation, picture: Path, text: Path) -> None:
    """Print a decision, and where its explanation is."""
    said = explanation.recognition
    _print_rows(
        {
            "Label": f"{said.label[0]} ({said.probability[0]:.1%})",
            "Runner-up": f"{said.runner_up[0]} ({said.runner_up_probability[0]:.1%})",
            "Familiar": {True: "yes", False: "no"}.get(
                said.familiar.tolist()[0], "too few classes to tell"
            ),
            "Box": ",".join(map(str, explanation.cut.box)),
            "Picture": str(picture),
            "Shares": str(text),
        }
    )


def print_differences(summary: Mapping[str, Any], out: Path) -> None:
    """Print where each image's map is highest."""
    width, height = summary["working_size"]
    print(f"Compared at {width} x {height} pixels, in {'colour' if summary['colour'] else 'grey'}.")
    if summary["sigma"] is None:
        print("No difference, beyond position, size, exposure and noise.")
    elif not summary["different"]:
        print("No significant difference, beyond what varies among the images of one side.")
    if summary["p_value"] is not None:
        print(f"Permuting the images gives p = {summary['p_value']:.3f}.")
    for left, top, right, bottom in summary["boxes"]:
        print(f"A differs from x={left}, y={top} to x={right}, y={bottom}")
    for image in summary["images"]:
        if image["peak"] and summary["different"]:
            x, y = image["peak"]
            print(
                f"{image['side']} {image['path']}: strongest at x={x}, y={y} "
                f"({image['strength']:.0f} {image['unit']})"
            )
    print(f"The figure, maps and JSON are in {out}")


def print_plan(figures: Mapping[str, Any], *, as_json: bool) -> None:
    """Print what a job would take."""
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    sizes = {name: decimal(size) for name, size in figures.items() if name.endswith("_bytes")}
    values = {**figures, **sizes, "time": timedelta(seconds=round(figures["seconds"]))}
    _print_rows({name: row.format_map(values) for name, row in _PLAN.items()})


def print_status(stages: Sequence[StageStatus]) -> None:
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
