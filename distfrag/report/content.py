"""The report's short sections, as plain values. A picture is named by its image's index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import confidence_interval
from distfrag.evaluation.roc import FALSE_ALARM_RATES
from distfrag.fragments.thresholds import COMPACT
from distfrag.report.findings import Findings
from distfrag.store.reader import read_detections

#: Compact fragments shown, and suspect labels.
_TOP_COMPACT, _MOST_SUSPECTS = 16, 500
#: Curves are drawn finely where they bend, at low false-alarm rates.
_CURVE_POINTS = np.r_[0:20, 20 : len(FALSE_ALARM_RATES) : 10]


def headline(found: Findings) -> dict[str, Any] | None:
    """Give the accuracy, with its interval."""
    if not len(found.judged):
        return None
    counts = found.counts
    right, images = int(counts.correct.sum()), int(counts.images.sum())
    return {
        "right": right,
        "images": images,
        "accuracy": counts.overall,
        "balanced": counts.balanced,
        "without_subject": len(found.without_subject),
        "untested": int(np.sum(counts.images == 0)),
        "interval": confidence_interval(right, images),
    }


def compact(found: Findings) -> list[dict[str, Any]]:
    """Describe the first compact fragments."""
    rows = np.flatnonzero(found.model.fragments.family == COMPACT)[:_TOP_COMPACT]
    if not len(rows):
        return []
    fragments, images = found.model.fragments[rows], found.sources[rows]
    fired, trained = read_detections(found.store, rows)
    outside = found.labels[images, np.newaxis] != found.labels[trained]
    return [
        {
            "image": image,
            "box": box,
            "channel": found.model.framing.channels[channel],
            "alarms": round(alarms, 3),
        }
        for image, box, channel, alarms in zip(
            images.tolist(),
            fragments.boxes().tolist(),
            fragments.channel,
            fired.mean(axis=1, where=outside),
            strict=True,
        )
    ]


def suspects(found: Findings) -> list[dict[str, Any]]:
    """List the training images whose labels look wrong, most suspect first."""
    stored = found.store.attributes("evaluation")["suspects"]
    likelier = np.searchsorted(found.model.classes, np.array(stored["likelier"], str)).tolist()
    return [
        {"image": image, "likelier": label, "probability": probability}
        for image, label, probability in zip(
            stored["image"], likelier, stored["probability"], strict=True
        )
    ][:_MOST_SUSPECTS]


def mean_roc(found: Findings) -> dict[str, Any] | None:
    """Average the classes' curves, with their deviation."""
    traced = np.isfinite(found.curves.area)
    if not traced.any():
        return None
    curves = found.curves.hit_rate[traced]
    return {
        "x": curve_points(FALSE_ALARM_RATES),
        "mean": curve_points(curves.mean(axis=0)),
        "spread": curve_points(curves.std(axis=0)),
        "area": found.curves.area[traced].mean(),
    }


def curve_points(curve: NDArray[np.float64]) -> list[float]:
    """Thin out a stored curve for drawing."""
    points: list[float] = curve[_CURVE_POINTS].round(3).tolist()
    return points
