"""Results as plain text on stdout."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

lazy from rich.filesize import decimal

lazy from distfrag.pipeline.status import StageStatus

IMAGE_COUNTS = "{training_images:,} training, {test_images:,} test, {classes:,} classes"
_PLAN = {
    "Images": IMAGE_COUNTS,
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


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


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
    print_table([(name, row.format_map(values)) for name, row in _PLAN.items()])


def print_status(stages: Sequence[StageStatus]) -> None:
    """Print each stage's state."""
    print_table([(stage.name, _state(stage)) for stage in stages])


def _state(stage: StageStatus) -> str:
    if stage.state == "done":
        return f"done in {stage.seconds:.2f} s"
    if stage.chunks:
        return f"{stage.state}: {stage.written:,} of {stage.chunks:,} chunks"
    return stage.state
