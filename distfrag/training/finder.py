"""Learn a finder: upright or at any angle, and from unboxed photos too if the boxes are few."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from distfrag.images.boxes import Boxes, sides
from distfrag.images.pyramid import Photo
from distfrag.model.finder import Finder
from distfrag.training.collages import collages
from distfrag.training.mining import Fit, Learnt, Miner
from distfrag.training.scenes import Scene
from distfrag.training.types import Map
from distfrag.training.window_sizes import TURNS, Pose, elongations, sliding_window

#: A turned finder learns from at most so many scenes with a subject, and as many without.
_TURNED_SCENES = 12
#: Subjects may lie at any angle if an upright finder passes less than the first share of those that
#: are held out, or more than the second of the others after a quarter turn.
_LEAST_RECALL, _MOST_ON_THEIR_SIDE = 0.85, 0.5
#: They do not if this share of them turns out to lie at one angle.
_MOST_ALIKE = 0.8
#: A finder with fewer boxes than this makes up the rest by those that it finds, in so many rounds.
_ENOUGH_BOXES, _SELF_TRAINING_ROUNDS = 48, 2
#: It takes at most so many from a photo. False alarms seldom lead the next peak by so much.
_MOST_SUBJECTS, _CLEAR_LEAD = 4, 0.25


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
        Whether the subject may lie at any angle. None lets validation decide.

    Returns
    -------
    finder : Finder
    recall : float or None
        The share of the given boxes that validation finds, before any unboxed photo is learnt from.
    """
    boxes = np.concatenate([scene.boxes for scene in scenes])
    photos = np.array([scene.photo.box for scene in scenes for _ in scene.boxes])
    cropped = np.all(boxes == photos, axis=1)
    shapes = np.unique(sides(boxes), axis=0), np.unique(sides(photos[~cropped]), axis=0)
    if cropped.all() and not all(len(scene.boxes) for scene in scenes):
        scenes = collages(scenes)

    def miner_for(*, turned: bool) -> Miner:
        some = _fewer(scenes) if turned else scenes
        return Miner(some, sliding_window(boxes, photos, turned=turned), fit, run)

    def finder_of(learnt: Learnt) -> Finder:
        return Finder(learnt.window, learnt.classifier, learnt.threshold, *shapes)

    learnt = (miner := miner_for(turned=bool(turned))).learn()
    turning = miner_for(turned=True)
    if turned is None and _may_be_turned(miner, learnt) and not _lie_alike(turning.poses):
        other = turning.learn()
        if (other.recall or 0, other.margin) > (learnt.recall or 0, learnt.margin):
            miner, learnt = turning, other

    room = max(_ENOUGH_BOXES - len(boxes), 0) // (4 if miner.window.turned else 1)
    finder, unboxed, count = finder_of(learnt), unboxed[:room], 0
    for _ in range(_SELF_TRAINING_ROUNDS if unboxed else 0):
        found = miner.map(partial(_sure_boxes, finder), unboxed)
        numbered = enumerate(zip(unboxed, found, strict=True), len(scenes))
        more = [Scene(index, photo, own) for index, (photo, own) in numbered if len(own)]
        if len(more) <= count:
            break
        finder, count = finder_of(replace(miner, scenes=[*miner.scenes, *more]).learn()), len(more)
    return finder, learnt.recall


def _fewer(scenes: Sequence[Scene]) -> list[Scene]:
    """Keep a few scenes, among them the one whose box gives a turned finder's window its shape."""
    boxed, empty = ([s for s in scenes if bool(len(s.boxes)) == kind] for kind in (True, False))
    first = max(boxed, key=lambda scene: elongations(scene.boxes).max())
    others = [scene for scene in boxed if scene is not first]
    return [first, *others[: _TURNED_SCENES - 1], *empty[:_TURNED_SCENES]]


def _may_be_turned(miner: Miner, learnt: Learnt) -> bool:
    if learnt.recall is None or learnt.recall < _LEAST_RECALL:
        return learnt.recall is not None
    sideways = [scene.quarter_turned() for scene in miner.boxed[:_TURNED_SCENES]]
    scores = miner.scan(learnt.classifier, sideways)[1].subjects
    return bool(np.mean(scores >= learnt.threshold) > _MOST_ON_THEIR_SIDE)


def _lie_alike(poses: Sequence[Pose]) -> bool:
    """Say whether most subjects are within a step of the angle of the one taken as upright."""
    return sum(pose.turn in (0, 1, TURNS - 1) for pose in poses) >= _MOST_ALIKE * len(poses)


def _sure_boxes(finder: Finder, photo: Photo) -> Boxes:
    """Give a photo's subjects. It has one, so a peak far above the others will do, however low."""
    best = finder.detect(photo, _MOST_SUBJECTS)
    sure = [each for each in best if each.score >= max(finder.threshold, 0)]
    if not sure and len(best) > 1 and best[0].score - best[1].score >= _CLEAR_LEAD:
        sure = best[:1]
    return np.array([each.box for each in sure], np.float64).reshape(-1, 4)
