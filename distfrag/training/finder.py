"""Learn a finder: fit a classifier to windows, add its false alarms, and validate a threshold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.images.boxes import Boxes, areas, sides
from distfrag.images.pyramid import MOST_LEVEL_PIXELS, Photo
from distfrag.model.finder import Finder
from distfrag.model.windows import SlidingWindow, WindowClassifier, best_rows
from distfrag.training.collages import collages
from distfrag.training.scenes import Pose, Scan, Scene, Windows
from distfrag.training.types import Map

#: A window's area. Its sides differ at most by the second factor.
_WINDOW_PIXELS, _MOST_ELONGATED = 1400, 8
#: A pyramid's largest level has twice the pixels that usual subjects need, and at least the first
#: number. Crops tell nothing of that, so they get the second, which finds 1% of a photo.
_LEVEL_PIXELS, _CROPS_LEVEL_PIXELS = 2**16, 2**17
#: A subject is of a usual size down to this share of the smallest one's side.
_SMALLER = 0.6
#: This share of the boxes, the very smallest, may be slips.
_SLIPS = 0.02
#: A turned finder tries so many angles, and learns from at most so many scenes.
TURNS, _TURNED_SCENES = 20, 12
#: So many backgrounds are drawn at random, and as many again are added from each scan.
_BACKGROUNDS = 600
_FOLDS = 3
#: Unless subjects are usually smaller, the largest levels of one scan have so many pixels in all.
_SCANNED_PIXELS = 2**21
#: A finder with fewer boxes than this makes up the rest by those that it finds, in so many rounds.
_ENOUGH_BOXES, _SELF_TRAINING_ROUNDS = 48, 2
#: It takes at most so many from a photo. False alarms seldom lead the next peak by so much.
_MOST_SUBJECTS, _CLEAR_LEAD = 4, 0.15
#: The threshold allows so many false alarms in a photo of so many windows.
_FALSE_ALARMS, _WINDOWS_PER_PHOTO = 0.05, 100_000
#: False alarms' scores have an exponential tail of this scale, from about this rank.
_TAIL_SCALE, _TAIL_RANK = 0.08, 8
#: Other photos have other backgrounds, so the threshold rises by this share of any room above.
_TOWARDS_SUBJECTS = 0.12
#: The threshold where only one photo has boxes, so that none can be held out.
_UNVALIDATED = -0.4
#: A crop's aspect ratio and area may exceed those of the training boxes by these factors.
_CROP_SLACK = 1.15, 1.5
#: An upright finder that misses more than this share of held-out subjects is tried turned.
_MOST_MISSED = 0.15
_TASKS = 16

#: Trains a classifier on windows with the subject, and without.
Fit = Callable[[Windows, Windows], WindowClassifier]


def level_pixels(subjects: NDArray[np.number], photos: NDArray[np.number]) -> int:
    """Size a pyramid's largest level, from the areas of training subjects and of their photos."""
    if np.array_equal(subjects, photos):
        return _CROPS_LEVEL_PIXELS
    return min(max(2 * _usual_pixels(subjects, photos), _LEVEL_PIXELS), MOST_LEVEL_PIXELS)


def _usual_pixels(subjects: NDArray[np.number], photos: NDArray[np.number]) -> int:
    share = float(np.quantile(subjects / photos, _SLIPS)) * _SMALLER**2
    return min(round(_WINDOW_PIXELS / share), MOST_LEVEL_PIXELS)


def sliding_window(boxes: Boxes, photos: Boxes, *, turned: bool = False) -> SlidingWindow:
    """Size the window and the pyramid for subjects in `boxes`, each in one of `photos`."""
    aspect = 1 if turned else np.median(np.divide(*sides(boxes).T))
    root = math.sqrt(np.clip(aspect, 1 / _MOST_ELONGATED, _MOST_ELONGATED))
    width, height = (2 * round(math.sqrt(_WINDOW_PIXELS) * f / 2) for f in (root, 1 / root))
    most = level_pixels(areas(boxes), areas(photos))
    crops = np.array_equal(boxes, photos)  # which tell nothing of a subject's size in photos
    return SlidingWindow(
        height,
        width,
        np.tile([float(width), height], (TURNS if turned else 1, 1)),
        usual_pixels=most if crops else _usual_pixels(areas(boxes), areas(photos)),
        most_pixels=most,
        most_scale=max(
            1.0, math.sqrt(_WINDOW_PIXELS / np.quantile(areas(boxes), _SLIPS)) / _SMALLER
        ),
    )


def learn_finder(
    scenes: Sequence[Scene], unboxed: Sequence[Photo], fit: Fit, run: Map, turned: bool | None
) -> tuple[Finder, float | None]:
    """Learn to find the subjects of some photos.

    Parameters
    ----------
    scenes
        Photos with boxes, crops with one box around all of them, and backgrounds with none.
    unboxed
        Training photos with a subject but no box. Those in which it is found are learnt from too.
    fit
        Trains a classifier on windows.
    run
        Runs the tasks that cut and scan.
    turned
        Whether the subject may lie at any angle. None tries that if an upright finder fails.

    Returns
    -------
    finder : Finder
    recall : float or None
        The share of subjects that validation finds, if any could be held out.
    """
    trainer = _Trainer.of(scenes, fit, run, turned=bool(turned))
    finder, recall = trainer.learn()
    if turned is None and recall is not None and recall < 1 - _MOST_MISSED:
        other = _Trainer.of(scenes, fit, run, turned=True)
        if ((learnt := other.learn())[1] or 0) > recall:
            trainer, (finder, recall) = other, learnt

    room = _ENOUGH_BOXES - sum(len(scene.boxes) for scene in scenes)
    photos, found = unboxed[: max(room, 0) // (2 if trainer.turned else 1)], 0
    for _ in range(_SELF_TRAINING_ROUNDS if photos else 0):
        boxes = trainer.map(partial(_sure_boxes, finder), photos)
        each = enumerate(zip(photos, boxes, strict=True), len(scenes))
        more = [Scene(index, photo, own) for index, (photo, own) in each if len(own)]
        if len(more) <= found:
            break
        finder, found = replace(trainer, scenes=[*trainer.scenes, *more]).learn()[0], len(more)
    return finder, recall


def _sure_boxes(finder: Finder, photo: Photo) -> Boxes:
    """Give a photo's subjects. It has one, so a peak far above the others will do, however low."""
    best = finder.detect(photo, _MOST_SUBJECTS)
    sure = [each for each in best if each.score >= finder.threshold]
    if not sure and len(best) > 1 and best[0].score - best[1].score >= _CLEAR_LEAD:
        sure = best[:1]
    return np.array([each.box for each in sure], np.float64).reshape(-1, 4)


def _threshold(scan: Scan) -> float:
    """Go a part of the way from what false alarms seldom reach to what subjects seldom miss."""
    if not (len(scan.subjects) and len(scan.false_alarms)):
        return _UNVALIDATED
    # The very highest may be subjects without a box, so the tail is extrapolated from lower ranks.
    rank = min(len(scan.false_alarms), _TAIL_RANK + len(scan.subjects) // 4)
    photos = scan.windows / _WINDOWS_PER_PHOTO
    rare = np.sort(scan.false_alarms)[-rank] + _TAIL_SCALE * math.log(
        rank / (_FALSE_ALARMS * photos)
    )
    usual = np.quantile(scan.subjects, 0.1)
    return float(min(rare + _TOWARDS_SUBJECTS * max(usual - rare, 0), np.median(scan.subjects)))


@dataclass(frozen=True)
class _Trainer:
    scenes: Sequence[Scene]
    fit: Fit
    run: Map
    window: SlidingWindow
    crop_range: NDArray[np.float64]

    @classmethod
    def of(cls, scenes: Sequence[Scene], fit: Fit, run: Map, *, turned: bool) -> Self:
        boxes = np.concatenate([scene.boxes for scene in scenes])
        photos = np.array([scene.photo.box for scene in scenes for _ in scene.boxes])
        if np.array_equal(boxes, photos):
            scenes = collages(scenes)
        if turned:
            boxed, empty = ([s for s in scenes if bool(len(s.boxes)) == b] for b in (True, False))
            scenes = boxed[:_TURNED_SCENES] + empty[: 4 * _TURNED_SCENES]
        shapes = np.stack([np.divide(*sides(boxes).T), areas(boxes)], axis=1)
        crops = np.array(
            [shapes.min(axis=0) / _CROP_SLACK * (1, 0), shapes.max(axis=0) * _CROP_SLACK]
        )
        return cls(scenes, fit, run, sliding_window(boxes, photos, turned=turned), crops)

    @property
    def turned(self) -> bool:
        return len(self.window.extents) > 1

    def learn(self) -> tuple[Finder, float | None]:
        """Fit to random backgrounds, then also to false alarms, and then also to the folds'."""
        backgrounds = self.backgrounds()
        own, subjects = self.aligned(backgrounds) if self.turned else (self, self.subjects())
        hard, _ = own.scan(self.fit(subjects, backgrounds), self.scenes)
        backgrounds = Windows.concatenate([backgrounds, hard])
        harder, scan = own.cross_validate(subjects, backgrounds)
        classifier = self.fit(subjects, Windows.concatenate([backgrounds, *harder]))
        finder = Finder(own.window, classifier, _threshold(scan), self.crop_range)
        passed = scan.subjects >= finder.threshold
        return finder, float(passed.mean()) if len(passed) else None

    def subjects(self) -> Windows:
        boxed = [scene for scene in self.scenes if len(scene.boxes)]
        return Windows.concatenate(self.map(partial(Scene.subjects, window=self.window), boxed))

    def backgrounds(self) -> Windows:
        count = math.ceil(_BACKGROUNDS / len(self.scenes))
        draw = partial(Scene.backgrounds, window=self.window, count=count)
        return Windows.concatenate(self.map(draw, self.scenes))

    def aligned(self, backgrounds: Windows) -> tuple["_Trainer", Windows]:
        """Take the first subject as upright, and turn the others to match it and each other."""
        boxed = [scene for scene in self.scenes if len(scene.boxes)]
        first = replace(boxed[0], boxes=boxed[0].boxes[:1])
        subjects = first.subjects(replace(self.window, extents=self.window.extents[:1]))
        for _ in range(3):
            classifier = self.fit(subjects, backgrounds)
            align = partial(Scene.aligned_subjects, window=self.window, classifier=classifier)
            windows, poses = zip(*self.map(align, boxed), strict=True)
            subjects = Windows.concatenate(windows)
        window = replace(self.window, extents=_extents([*chain(*poses)]))
        return replace(self, window=window), subjects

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

    def cross_validate(self, subjects: Windows, backgrounds: Windows) -> tuple[list[Windows], Scan]:
        """Scan each fold of the scenes by a classifier from the others."""
        ordered, results = sorted(self.scenes, key=lambda scene: not len(scene.boxes)), []
        for held_out in filter(None, (ordered[fold::_FOLDS] for fold in range(_FOLDS))):
            indices = [scene.index for scene in held_out]
            known = [each[~np.isin(each.scene, indices)] for each in (subjects, backgrounds)]
            if all(map(len, known)):
                results.append(self.scan(self.fit(*known), held_out))
        return [hard for hard, _ in results], Scan.total([scan for _, scan in results])

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        size = math.ceil(len(items) / _TASKS)
        tasks = [items[start : start + size] for start in range(0, len(items), size)]
        return [*chain(*self.run("finder", partial(_each, function), tasks))]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [*map(function, items)]


def _extents(poses: Sequence[Pose]) -> NDArray[np.float64]:
    """Estimate the subject's upright box at each turn, from the boxes at similar turns.

    A box's height is the width that it would have after a quarter turn.
    """
    turns = np.array([pose.turn for pose in poses])[:, np.newaxis] + (0, TURNS // 4)
    apart = 2 * np.pi / TURNS * (np.arange(TURNS)[:, np.newaxis] - turns.ravel())
    weights = np.exp(8 * np.cos(2 * apart))  # a von Mises kernel of about 10 degrees
    widths = weights @ np.ravel([pose.extent for pose in poses]) / weights.sum(axis=1)
    return np.stack([widths, np.roll(widths, -TURNS // 4)], axis=1)
