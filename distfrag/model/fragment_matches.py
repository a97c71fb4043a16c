"""Where fragments match best in one image."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.correlation import Matcher, Windows
from distfrag.images.views import Pixels, mirrored, turned, whole_blocks
from distfrag.model.extraction import Fragments
from distfrag.model.placements import allowed_shifts, single_shifts, turned_back
from distfrag.model.recogniser import Recogniser
from distfrag.model.search import Pose, Searcher


def best_matches(
    model: Recogniser, fragments: Fragments, image: Pixels, view: NDArray[np.intp]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Find each fragment's best pose in its view of one image, and give its box and turn there."""
    used, source = np.unique(fragments.source, return_inverse=True)
    sources, fragments = model.sources.pixels[used], replace(fragments, source=source.astype("i4"))
    framing, signed, every = model.framing, model.votes.matching.signed, np.arange(len(fragments))
    windows = fragments.window[:, np.newaxis]
    searcher = Searcher(sources, fragments, windows, framing, signed=signed)
    windows = np.broadcast_to(searcher.windows, windows.shape)
    best = np.zeros(len(fragments), np.intp)
    if len(searcher.poses) > 1:
        by_pose = [scores[every, 0, view] for scores in searcher.by_pose(image, views=(0, 1))]
        best = np.argmax(by_pose, axis=0)

    match, turn = np.empty((len(fragments), 4), np.int64), np.empty(len(fragments), np.int64)
    for index in np.unique(best):
        pose, rows = searcher.poses[index], best == index
        seen = turned(image, framing.channels, pose.degrees)
        views = np.concatenate([seen, mirrored(seen, framing.channels)])
        boxes = _best_placements(sources, fragments[rows], windows[rows], views, pose, signed)
        match[rows], turn[rows] = boxes[np.arange(len(boxes)), view[rows]], pose.degrees
    match[view == 1, ::2] = whole_blocks(image.shape)[1] - match[view == 1, 2::-2]
    return turned_back(match, turn, image.shape), turn


def _best_placements(
    sources: Pixels, fragments: Fragments, windows: Windows, views: Pixels, pose: Pose, signed: bool
) -> NDArray[np.int64]:
    """Give each fragment's best box within its one window, as `(fragment, view, 4)`."""
    shifts = single_shifts(int(np.abs(windows).max()))
    ncc = Matcher(sources, fragments, shifts, signed=signed)(views, around=pose.place)
    best = (ncc * allowed_shifts(windows[:, 0], shifts)[..., np.newaxis]).argmax(axis=1)
    if pose.place:
        height, width = whole_blocks(views.shape)
        top = np.minimum(pose.place[0], height - fragments.height)
        fragments = replace(
            fragments, top=top, left=np.minimum(pose.place[1], width - fragments.width)
        )
    placements: NDArray[np.int64] = fragments.boxes()[:, np.newaxis] + shifts[best][..., ::-1]
    return placements
