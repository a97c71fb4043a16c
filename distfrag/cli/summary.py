"""The summary that ends a run, from its metrics."""

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from distfrag.cli.printing import IMAGE_COUNTS, print_table
from distfrag.errors import listed
from distfrag.evaluation.borders import border_warning
from distfrag.evaluation.leaks import copy_warning
from distfrag.job import Job, inside

_NOT_FOUND = "No subject is found in these. Training leaves them out, and in a test they are wrong:"
#: The highest ROC area that is printed beside a mistake.
_NEARLY_PERFECT = 0.9999


def print_result(metrics: Mapping[str, Any], job: Job) -> None:
    """Print a run's headline figures, after the images that it left out."""
    _warn_of_images(metrics)
    print_table(list(_rows(metrics, job)))
    if metrics["split_drawn"] and metrics["accuracy"] is not None:
        print(
            f"\nThe model has not learnt from the {metrics['test_images']:,} test images. For one "
            "that learns from every image, run again with --train-per-class all and another --out."
        )
    borders = metrics["borders"]
    if borders and borders["predicts_class"]:
        print(f"\nWARNING: {border_warning(borders)}")


def _warn_of_images(metrics: Mapping[str, Any]) -> None:
    repeats = [f"{item['path']} (same as {item['same_as']})" for item in metrics["duplicates"]]
    for heading, items in (
        ("Identical to a training image, so left out of training and of the metrics:", repeats),
        ("Skipped, because they cannot be read:", metrics["skipped"]),
        (_NOT_FOUND, (metrics["finder"] or {}).get("not_found")),
    ):
        if items:
            print(listed(heading, items), file=sys.stderr)
    copies = metrics["near_copies"]
    if copies and copies["images"]:
        alike = [f"{item['path']} (like {item['like']})" for item in copies["images"]]
        print(listed(copy_warning(copies), alike, 5), file=sys.stderr)


def _rows(metrics: Mapping[str, Any], job: Job) -> Iterator[tuple[str, str]]:
    """Yield a heading and a text for each figure that the finished stages have given."""
    yield "Images", IMAGE_COUNTS.format_map(metrics)
    if finder := metrics["finder"]:
        yield "Finder", _finder(finder, job)
    if reason := metrics["choice"]["reason"]:
        yield "Chosen", reason
    if cells := metrics["cells"]:
        yield "Matrix", f"{cells:,} cells"
    if fragments := metrics["fragments"]:
        yield "Fragments", ", ".join(f"{count:,} {family}" for family, count in fragments.items())
    if metrics["accuracy"] is not None:
        yield "Accuracy", _accuracy(metrics)
    elif "evaluate" in metrics["seconds"]:
        yield "Accuracy", "not measured: there are no test images"
        if metrics["validation"]["accuracy"] is not None:
            yield "Estimate", f"{_accuracy(metrics['validation'])}, from training folds"
    if metrics["mean_roc_area"] is not None:
        yield "ROC area", _roc_area(metrics["mean_roc_area"], metrics["accuracy"])
    mapped = metrics["differences"]
    if mapped and mapped["maps"]:
        yield "Differences", _differences(mapped)
    if borders := metrics["borders"]:
        yield "Borders", f"alone give {borders['accuracy']:.1%}, guessing {borders['chance']:.1%}"
    suspects = metrics["suspects"]
    if suspects and suspects["judged"]:
        yield "Labels", _suspects(suspects, job)
    times = (f"{stage} {seconds:.2f}" for stage, seconds in metrics["seconds"].items())
    yield "Seconds", ", ".join(times)
    yield "Run", str(job.out)
    if job.out and "report" in metrics["seconds"]:
        yield "Report", str(inside(job.out, "report.html"))


def _accuracy(figures: Mapping[str, Any]) -> str:
    return f"{figures['accuracy']:.1%} (balanced {figures['balanced_accuracy']:.1%})"


def _roc_area(area: float, accuracy: float) -> str:
    """Round an area down, and never to perfection beside a mistake.

    >>> _roc_area(0.98769, 0.9), _roc_area(1, 0.9)
    ('0.9876, the mean over classes', '0.9999 or more, the mean over classes')
    """
    shown = math.floor(1e4 * area) / 1e4
    if accuracy < 1:
        shown = min(shown, _NEARLY_PERFECT)
    more = " or more" if shown == _NEARLY_PERFECT else ""
    return f"{shown:.4f}{more}, the mean over classes"


def _differences(mapped: Mapping[str, Any]) -> str:
    return (
        f"{len(mapped['maps'])} maps; {mapped['agreement']:.0%} of a map lies in its class's "
        f"top fragments (chance {mapped['chance']:.0%})"
    )


def _finder(finder: Mapping[str, Any], job: Job) -> str:
    text = f"learnt from {finder['boxes']:,} examples"
    if finder["turned"]:
        text += ", at any angle"
    if photos := finder["photos"]:
        found = photos - len(finder["not_found"])
        text += f"; found the subject in {found:,} of {photos:,} photos{_see(job, 'boxes.csv')}"
    return text


def _suspects(suspects: Mapping[str, Any], job: Job) -> str:
    judged = f"of {suspects['judged']:,} training labels"
    if not suspects["images"]:
        return f"none {judged} seems wrong"
    return f"{len(suspects['images']):,} {judged} may be wrong{_see(job, 'suspects.csv')}"


def _see(job: Job, name: str) -> str:
    return f": see {inside(job.out, name)}" if job.out else ""
