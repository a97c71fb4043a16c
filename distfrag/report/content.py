"""What the report shows, as plain values. Pictures are named by their index among the images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import Accuracy, accuracy, confidence_interval
from distfrag.evaluation.roc import FALSE_ALARM_RATES, Curves, class_curves
from distfrag.fragments.thresholds import COMPACT
from distfrag.images.sources.entries import TEST
from distfrag.model.recogniser import Recogniser
from distfrag.store.frames import Frames, read_frames
from distfrag.store.reader import read_detections, read_labels, saved_model
from distfrag.store.run_store import RunStore

#: Compact fragments shown, and suspect labels.
_TOP_COMPACT, _MOST_SUSPECTS = 16, 500
#: Curves are drawn finely where they bend, at low false-alarm rates.
_CURVE_POINTS = np.r_[0:20, 20 : len(FALSE_ALARM_RATES) : 10]


@dataclass(frozen=True)
class Findings:
    """A finished run, and the arrays that several of the report's sections need."""

    store: RunStore
    model: Recogniser
    labels: NDArray[np.int64]  # (image,): into the model's classes
    sources: NDArray[np.int32]  # (fragment,): the image that it is cut from
    tested: bool  # whether the run has test images
    judged: NDArray[np.int32]  # the test images or, without any, those that folds held out
    scores: NDArray[np.floating]  # (judged, class)
    frames: Frames | None  # what its finder found, if it has one

    @classmethod
    def of(cls, store: RunStore) -> Self:
        """Read a run whose `evaluate` stage has ended."""
        model = saved_model(store)
        judged, scores = store.read("evaluation/image"), store.read("evaluation/score")[0]
        if not (tested := bool(len(judged))):
            judged, scores = store.read("validation/image"), store.read("validation/score")
        labels, sources = read_labels(store, model.classes), store.read("fragments/source")
        return cls(store, model, labels, sources, tested, judged, scores, read_frames(store))

    @cached_property
    def without_subject(self) -> NDArray[np.intp]:
        """The classes of the test photos in which the finder saw nothing. Each is a mistake."""
        if self.frames is None or not self.tested:
            return np.empty(0, np.intp)
        missed = self.frames.label[~self.frames.found & (self.frames.split == TEST)]
        return np.searchsorted(self.model.classes, np.array(missed.tolist(), str))

    @cached_property
    def counts(self) -> Accuracy:
        """Each class's judged images, and those that were recognised."""
        counts = accuracy(self.scores, self.labels[self.judged])
        np.add.at(counts.images, self.without_subject, 1)
        return counts

    @cached_property
    def curves(self) -> Curves:
        """Each class's ROC."""
        return class_curves(self.scores, self.labels[self.judged])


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


def curve_points(curve: NDArray[np.float64]) -> Any:
    """Thin out a stored curve for drawing."""
    return curve[_CURVE_POINTS].round(3).tolist()
