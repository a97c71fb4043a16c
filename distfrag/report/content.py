"""What the report shows, as plain values. Pictures are named by their index among the images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import accuracy, confidence_interval
from distfrag.evaluation.roc import FALSE_ALARM_RATES, Curves, class_curves
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE
from distfrag.model.recogniser import Recogniser

#: Fragments shown for each class, and compact ones shown.
_TOP, _TOP_COMPACT = 3, 24
#: Curves are drawn finely where they bend, at low false-alarm rates.
_CURVE_POINTS = np.r_[0:20, 20 : len(FALSE_ALARM_RATES) : 10]

Rates = tuple[NDArray[np.float64], NDArray[np.float64]]  # of hits, and of false alarms


@dataclass(frozen=True)
class Findings:
    """A finished run, as arrays."""

    model: Recogniser
    labels: NDArray[np.int64]  # (image,): into the model's classes
    sources: NDArray[np.int32]  # (fragment,): the image that it is cut from
    rates: Callable[[NDArray[np.int64]], Rates]  # of some fragments
    judged: NDArray[np.int32]  # the test images or, without any, those that folds held out
    scores: NDArray[np.floating]  # (judged, class)
    pixels: Callable[[NDArray[np.int32]], NDArray[np.uint8]] | None  # of test images

    @cached_property
    def curves(self) -> Curves:
        """Each class's ROC."""
        return class_curves(self.scores, self.labels[self.judged])


def headline(found: Findings) -> dict[str, Any] | None:
    """Give the accuracy, with its interval."""
    if not len(found.judged):
        return None
    counts = accuracy(found.scores, found.labels[found.judged])
    right, images = int(counts.correct.sum()), len(found.judged)
    return {
        "right": right,
        "images": images,
        "accuracy": counts.overall,
        "balanced": counts.balanced,
        "untested": int(np.sum(counts.images == 0)),
        "interval": confidence_interval(right, images),
    }


def channel_shares(model: Recogniser) -> list[tuple[str, float]]:
    """Give each channel's share of the deciding weights, the largest first."""
    totals = np.bincount(model.fragments.channel, _influence(model), len(model.framing.channels))
    return sorted(
        zip(model.framing.channels, (totals / (totals.sum() or 1)).tolist(), strict=True),
        key=lambda item: -item[1],
    )


def influence_map(model: Recogniser) -> NDArray[np.float64]:
    """Spread each deciding fragment's weight over its box."""
    field = np.zeros(model.framing.shape[1:])
    for (left, top, right, bottom), weight in zip(
        model.fragments.boxes().tolist(), _influence(model), strict=True
    ):
        field[top:bottom, left:right] += weight / ((bottom - top) * (right - left))
    return field


def _influence(model: Recogniser) -> NDArray[np.float64]:
    rows, sizes = next(iter(model.votes.families.values())), np.zeros(len(model.fragments))
    sizes[rows] = np.sqrt(
        np.einsum("vfc,vfc->f", model.votes.weights[:, rows], model.votes.weights[:, rows])
    )
    return sizes


def classes(found: Findings) -> list[dict[str, Any]]:
    """Describe each class: its record, its ROC and its top distinctive fragments."""
    counts, owners = accuracy(found.scores, found.labels[found.judged]), found.model.owners
    distinctive = found.model.fragments.family == DISTINCTIVE
    top = np.flatnonzero(distinctive & (found.model.ranks < _TOP))
    described: list[dict[str, Any]] = [
        {
            "name": name,
            "images": int(counts.images[label]),
            "right": int(counts.correct[label]),
            "area": None if np.isnan(area := found.curves.area[label]) else area,
            "roc": None if np.isnan(area) else _points(found.curves.hit_rate[label]),
            "parts": [],
        }
        for label, name in enumerate(found.model.classes.tolist())
    ]
    for owner, fragment in zip(owners[top], _fragments(found, top), strict=True):
        says = f"In {fragment['hits']:.0%} of its images and {fragment['alarms']:.0%} of others."
        part = {"says": says, "channels": [fragment["channel"]], "matches": []}
        described[owner]["parts"].append(fragment | part)
    return described


def compact(found: Findings) -> list[dict[str, Any]]:
    """Describe the first compact fragments."""
    return _fragments(found, np.flatnonzero(found.model.fragments.family == COMPACT)[:_TOP_COMPACT])


def _fragments(found: Findings, rows: NDArray[np.int64]) -> list[dict[str, Any]]:
    if not len(rows):
        return []
    fragments, (hits, alarms) = found.model.fragments[rows], found.rates(rows)
    return [
        {
            "image": int(image),
            "box": box,
            "channel": found.model.framing.channels[channel],
            "hits": round(hit, 3),
            "alarms": round(alarm, 3),
        }
        for image, box, channel, hit, alarm in zip(
            found.sources[rows],
            fragments.boxes().tolist(),
            fragments.channel,
            hits,
            alarms,
            strict=True,
        )
    ]


def mean_roc(found: Findings) -> dict[str, Any] | None:
    """Average the classes' curves, with their deviation."""
    traced = np.isfinite(found.curves.area)
    if not traced.any():
        return None
    curves = found.curves.hit_rate[traced]
    return {
        "x": _points(FALSE_ALARM_RATES),
        "mean": _points(curves.mean(axis=0)),
        "spread": _points(curves.std(axis=0)),
        "area": found.curves.area[traced].mean(),
    }


def _points(curve: NDArray[np.float64]) -> Any:
    return curve[_CURVE_POINTS].round(3).tolist()
