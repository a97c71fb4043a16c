"""What the report shows, as plain values. Pictures are named by their index among the images."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import accuracy, confidence_interval
from distfrag.evaluation.confusion import confused_pairs
from distfrag.evaluation.roc import FALSE_ALARM_RATES, Curves, class_curves
from distfrag.fragments.thresholds import COMPACT, DISTINCTIVE
from distfrag.model.explanation import Contributions, contributions
from distfrag.model.recogniser import Recogniser
from distfrag.model.stream import BATCH

#: Fragments shown for each class, compact ones shown, and those for and against each mistake.
_TOP, _TOP_COMPACT, _EVIDENCE = 5, 24, (3, 2)
_PAIRS = 12
#: Mistakes listed, the most confident first.
MOST_MISTAKES = 2000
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
            "area": None if np.isnan(area := found.curves.area[label]) else round(area, 4),
            "roc": None if np.isnan(area) else _points(found.curves.hit_rate[label]),
            "fragments": [],
        }
        for label, name in enumerate(found.model.classes.tolist())
    ]
    for owner, fragment in zip(owners[top], _fragments(found, top), strict=True):
        described[owner]["fragments"].append(fragment)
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


def confusions(found: Findings) -> list[dict[str, Any]]:
    """List the pairs with most mistakes between them, then those that came closest."""
    if not len(found.judged):
        return []
    labels = found.labels[found.judged]
    taken = Counter(zip(labels.tolist(), found.scores.argmax(axis=1).tolist(), strict=True))
    pairs = {
        frozenset(pair): pair
        for pair in map(tuple, confused_pairs(found.scores, labels, _PAIRS).tolist())
    }
    pairs |= {frozenset(pair): pair for pair in taken if pair[0] != pair[1]}
    worst = sorted(pairs.values(), key=lambda pair: -taken[pair] - taken[pair[1], pair[0]])[:_PAIRS]
    return [{"classes": [a, b], "mistakes": taken[a, b] + taken[b, a]} for a, b in worst]


def mistakes(found: Findings) -> list[dict[str, Any]]:
    """List wrong answers, with the fragments that weighed most for and against each."""
    model, said = found.model, found.scores.argmax(axis=1)
    confidence = model.calibration.probabilities(found.scores).max(axis=1)
    wrong = np.flatnonzero(said != found.labels[found.judged])
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")][:MOST_MISTAKES]
    listed: list[dict[str, Any]] = [
        {
            "image": int(found.judged[row]),
            "said": int(said[row]),
            "probability": round(confidence[row], 3),
            "evidence": [],
        }
        for row in wrong
    ]
    # The final model has trained on the images that folds held out, so has no evidence on them.
    if found.pixels is None:
        return listed
    for start in range(0, len(wrong), BATCH):
        pixels = found.pixels(found.judged[wrong[start : start + BATCH]])
        for head, rows, ncc in model.by_head(pixels):
            for row, own in zip(rows, np.moveaxis(ncc, 2, 0), strict=True):
                mistake = listed[start + row]
                rivals = mistake["said"], found.labels[mistake["image"]]
                weighed = contributions(model, head.votes, pixels[row], own, rivals, _EVIDENCE)
                mistake["evidence"] = _evidence(found, weighed)
    return listed


def _evidence(found: Findings, weighed: Contributions) -> list[dict[str, Any]]:
    boxes = found.model.fragments[weighed.fragment].boxes().tolist()
    return [
        {
            "match": weighed.match[row].tolist(),
            "turn": int(weighed.turn[row]),
            "image": int(found.sources[fragment]),
            "box": boxes[row],
            "misled": bool(weighed.shares[row, 0] > weighed.shares[row, 1]),
            "found": bool(weighed.found[row]),
        }
        for row, fragment in enumerate(weighed.fragment)
    ]
