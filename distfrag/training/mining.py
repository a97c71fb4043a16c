"""Fit a window classifier to its own false alarms, and validate it on scenes that it never saw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from distfrag.model.windows import SlidingWindow, WindowClassifier, best_rows
from distfrag.training.scenes import Scan, Scene, Windows
from distfrag.training.types import Map
from distfrag.training.window_sizes import Pose, elongations, measured_extents

#: So many backgrounds are drawn at random, and as many again are added from each scan.
_BACKGROUNDS = 600
_FOLDS = 3
#: Unless subjects are usually smaller, the largest levels of one scan have so many pixels in all.
_SCANNED_PIXELS = 2**21
#: The threshold allows so many false alarms in a photo of so many windows.
_FALSE_ALARMS, _WINDOWS_PER_PHOTO = 0.05, 100_000
#: False alarms' scores have an exponential tail of this scale, from about this rank.
_TAIL_SCALE, _TAIL_RANK = 0.08, 8
#: Other photos have other backgrounds, so the threshold rises by this share of any room above.
_TOWARDS_SUBJECTS = 0.12
#: The threshold where only one photo has boxes, so that none can be held out.
_UNVALIDATED = -0.4
#: False alarms that score above this, and as well as most subjects, are subjects without a box.
_SURELY_A_SUBJECT = 0.3
_ALIGNMENTS, _TASKS = 3, 16

#: Trains a classifier on windows with the subject, and without.
Fit = Callable[[Windows, Windows], WindowClassifier]


class Learnt(NamedTuple):
    """A classifier, and how others that were trained like it fared on held-out scenes."""

    window: SlidingWindow
    classifier: WindowClassifier
    held_out: Scan

    @property
    def threshold(self) -> float:
        """A part of the way from what false alarms seldom reach to what subjects seldom miss."""
        subjects, false_alarms, windows = self.held_out
        if not (len(subjects) and len(false_alarms)):
            return _UNVALIDATED
        # The very highest may be subjects without a box, so the tail is drawn from lower ranks.
        rank = min(len(false_alarms), _TAIL_RANK + len(subjects) // 4)
        allowed = _FALSE_ALARMS * windows / _WINDOWS_PER_PHOTO
        rare = np.sort(false_alarms)[-rank] + _TAIL_SCALE * math.log(rank / allowed)
        low, median = np.quantile(subjects, [0.1, 0.5])
        level = rare + _TOWARDS_SUBJECTS * max(low - rare, 0)
        return float(min(level, max(median, _SURELY_A_SUBJECT)))

    @property
    def recall(self) -> float | None:
        """The share of held-out subjects that pass the threshold, if there are any."""
        passed = self.held_out.subjects >= self.threshold
        return float(passed.mean()) if len(passed) else None

    @property
    def margin(self) -> float:
        """By how much the held-out subjects pass it, on average."""
        return float(np.sum(self.held_out.subjects - self.threshold) / (len(self.held_out[0]) or 1))


@dataclass(frozen=True)
class Miner:
    """Learns from some scenes, in tasks."""

    scenes: Sequence[Scene]
    window: SlidingWindow
    fit: Fit
    run: Map

    def learn(self) -> Learnt:
        """Fit to random backgrounds, then also to false alarms, and then also to the folds'."""
        own, subjects = self, self._aligned[0] if self.window.turned else self._upright()
        if self.window.turned:
            own = replace(self, window=replace(self.window, extents=measured_extents(self.poses)))
        hard, _ = own.scan(self.fit(subjects, self._backgrounds), self.scenes)
        backgrounds = Windows.concatenate([self._backgrounds, hard])
        harder, held_out = own._cross_validate(subjects, backgrounds)
        classifier = self.fit(subjects, Windows.concatenate([backgrounds, *harder]))
        return Learnt(own.window, classifier, held_out)

    @property
    def boxed(self) -> list[Scene]:
        """The scenes that have a subject."""
        return [scene for scene in self.scenes if len(scene.boxes)]

    @property
    def poses(self) -> list[Pose]:
        """How each subject lies, under a turned window."""
        return self._aligned[1]

    @cached_property
    def _backgrounds(self) -> Windows:
        count = math.ceil(_BACKGROUNDS / len(self.scenes))
        draw = partial(Scene.backgrounds, window=self.window, count=count)
        return Windows.concatenate(self.map(draw, self.scenes))

    def _upright(self) -> Windows:
        cut = partial(Scene.subjects, window=self.window)
        return Windows.concatenate(self.map(cut, self.boxed))

    @cached_property
    def _aligned(self) -> tuple[Windows, list[Pose]]:
        """Take one subject as upright, and turn the others to match it and then each other."""
        scene = max(self.boxed, key=lambda scene: elongations(scene.boxes).max())
        first = replace(scene, boxes=scene.boxes[[elongations(scene.boxes).argmax()]])
        subjects = first.subjects(replace(self.window, extents=self.window.extents[:1]))
        for _ in range(_ALIGNMENTS):
            classifier = self.fit(subjects, self._backgrounds)
            align = partial(Scene.aligned_subjects, window=self.window, classifier=classifier)
            windows, poses = zip(*self.map(align, self.boxed), strict=True)
            subjects = Windows.concatenate(windows)
        return subjects, [*chain(*poses)]

    def scan(self, classifier: WindowClassifier, scenes: Sequence[Scene]) -> tuple[Windows, Scan]:
        """Give the worst false alarms in some scenes, and all that the scan shows."""
        window, share = self.window, _BACKGROUNDS / len(self.scenes)
        affordable = _SCANNED_PIXELS // (len(self.scenes) * len(window.extents))
        pixels = min(max(affordable, window.usual_pixels), window.most_pixels)
        scan = partial(
            Scene.scan,
            window=window,
            classifier=classifier,
            count=math.ceil(3 * share),
            pixels=pixels,
        )
        windows, scans = zip(*self.map(scan, scenes), strict=True)
        hard = Windows.concatenate(windows)
        return hard[best_rows(hard.score, math.ceil(share * len(scenes)))], Scan.total(scans)

    def _cross_validate(
        self, subjects: Windows, backgrounds: Windows
    ) -> tuple[list[Windows], Scan]:
        """Scan each fold of the scenes by a classifier from the others."""
        ordered, results = sorted(self.scenes, key=lambda scene: not len(scene.boxes)), []
        for held_out in filter(None, (ordered[fold::_FOLDS] for fold in range(_FOLDS))):
            indices = [scene.index for scene in held_out]
            known = [each[~np.isin(each.scene, indices)] for each in (subjects, backgrounds)]
            if all(map(len, known)):
                results.append(self.scan(self.fit(*known), held_out))
        return [hard for hard, _ in results], Scan.total([scan for _, scan in results])

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Call a function on each item, in a few tasks."""
        size = math.ceil(len(items) / _TASKS)
        tasks = [items[start : start + size] for start in range(0, len(items), size)]
        return [*chain(*self.run("finder", partial(_each, function), tasks))]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [*map(function, items)]
