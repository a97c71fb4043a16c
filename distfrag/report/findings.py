"""A finished run, as the report's sections read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from distfrag.evaluation.accuracy import Accuracy, accuracy
from distfrag.evaluation.roc import Curves, class_curves
from distfrag.model.recogniser import Recogniser
from distfrag.store.frames import Frames, read_frames
from distfrag.store.reader import read_labels, saved_model
from distfrag.store.run_store import RunStore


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
        tested = len(judged) > 0
        if not tested:
            judged, scores = store.read("validation/image"), store.read("validation/score")
        labels, sources = read_labels(store, model.classes), store.read("fragments/source")
        return cls(store, model, labels, sources, tested, judged, scores, read_frames(store))

    @cached_property
    def without_subject(self) -> NDArray[np.intp]:
        """The classes of the test photos in which the finder saw nothing. Each is a mistake."""
        if self.frames is None or not self.tested:
            return np.empty(0, np.intp)
        missed = self.frames.missed.label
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
