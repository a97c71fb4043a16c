"""How far a fragment is sought: near its own place, anywhere, or at any angle.

A wider search pools several near ones, each in another *pose*. A shape is whether a fragment
matches in any pose, and a texture is how often it does. So half the fragments take their best
pose, and half the mean of all. Under `anywhere` that mean includes the image upside down, which
doubles the sample of a texture and keeps its direction. Objects on a plain backdrop stay upright.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Candidates
from distfrag.fragments.correlation import Matcher, Windows, centred_windows
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.images.channels import SIZE
from distfrag.images.views import ANGLES, Memo, Pixels, mirrored, turned, turns
from distfrag.images.working import Framing
from distfrag.settings import ANYWHERE, NEAR, TURNED

#: 0 for images as they are, and 1 for their mirror images.
type Views = Sequence[int]

#: Of the windows that tile an image for `anywhere`.
_RADIUS = 8


class Pose(NamedTuple):
    """One near search within a wider one."""

    degrees: int = 0  # by which the image is turned anticlockwise
    place: tuple[int, int] | None = None  # the top left to search around, if not the fragment's


def poses(search: str, shape: tuple[int, ...]) -> list[Pose]:
    """List a search's poses, in images of some shape. Those of `anywhere` tile the image.

    >>> [pose.place for pose in poses("anywhere", (16, 40))]
    [(8, 8), (8, 26), (8, 44)]
    """
    if search == ANYWHERE:
        starts = (range(_RADIUS, side + _RADIUS - 1, 2 * _RADIUS + STEP) for side in shape[-2:])
        return [Pose(place=(top, left)) for top, left in product(*starts)]
    return [Pose(degrees) for degrees in ANGLES] if search == TURNED else [Pose()]


def averaged(fragments: Candidates, search: str) -> NDArray[np.bool_]:
    """Say which fragments take the mean over poses. They alternate like a chessboard's squares."""
    return np.asarray(((fragments.top + fragments.left) // STEP % 2 == 1) & (search != NEAR))


class _Subset(NamedTuple):
    """Some of a searcher's fragments."""

    rows: NDArray[np.bool_]
    matcher: Matcher


class Searcher:
    """Fragments prepared for the search that a framing names.

    Parameters
    ----------
    sources : (source, channel, y, x) uint8
        The images that `fragments` are cut from.
    windows : (window, 4), or (fragment, window, 4) to give each fragment its own
        They apply in each pose. Under `anywhere`, every window is the whole image.
    signed, reach
        As for `Matcher`.
    memo
        Keeps turned images, for others that search the same ones.
    """

    def __init__(
        self,
        sources: Pixels,
        fragments: Candidates,
        windows: Windows,
        framing: Framing,
        *,
        signed: bool,
        reach: int = 0,
        memo: Memo | None = None,
    ) -> None:
        self._framing, self._memo = framing, memo
        self.poses = poses(framing.search, framing.shape)
        if anywhere := framing.search == ANYWHERE:
            windows, reach = centred_windows([_RADIUS] * windows.shape[-2]), 0
        self.windows, self._averaged = windows, averaged(fragments, framing.search)
        prepare = partial(Matcher, sources, signed=signed, reach=reach, movable=anywhere)
        self._matcher = prepare(fragments, windows)

        def some(rows: NDArray[np.bool_]) -> _Subset:
            own = windows[rows] if windows.ndim > 2 else windows
            return _Subset(rows, prepare(fragments[rows], own))

        textures = anywhere and not framing.backdrop and self._averaged.any()
        self._upside_down = some(self._averaged) if textures else None
        # An image's size is the same in every pose.
        posed = ~fragments.cut_from([SIZE], framing.channels)
        self._posed = some(posed) if len(self.poses) > 1 and 0 < posed.sum() < len(posed) else None

    def __call__(
        self, images: Pixels, out: NDArray[np.uint16] | None = None, *, views: Views = (0,)
    ) -> NDArray[np.uint16]:
        """Give `scores[fragment, window, image]`, pooled over the poses.

        The images come in each of `views` in turn. A perfect match stays
        perfect under either pooling, since that is how a fragment's own source is known.
        """
        each = self.by_pose(images, out, views=views)
        best = next(each)
        if len(self.poses) == 1:
            return best
        rows = self._averaged
        total = best[rows].astype(np.uint32)
        for scores in each:
            np.maximum(best, scores, out=best)
            total += scores[rows]
        count = len(self.poses)
        if self._upside_down:
            view = turned(images, self._framing.channels, 180)
            for seen, place in self._placed([view], views=views):
                total, count = total + self._upside_down.matcher(seen, around=place), count + 1
        best[rows] = np.where(best[rows] == PERFECT_SCORE, PERFECT_SCORE, total // count)
        return best

    def by_view(self, images: Pixels, views: Views) -> NDArray[np.uint16]:
        """Give `scores[view, fragment, image]`, for fragments that have one window each."""
        ncc = self(images, views=views)
        return ncc.reshape(len(ncc), len(views), len(images)).swapaxes(0, 1)

    def by_pose(
        self, images: Pixels, out: NDArray[np.uint16] | None = None, *, views: Views = (0,)
    ) -> Iterator[NDArray[np.uint16]]:
        """Yield the scores in each pose. The first go into `out`."""
        names, at_any_angle = self._framing.channels, self._framing.search == TURNED
        each = self._placed(
            turns(images, names, self._memo) if at_any_angle else [images], views=views
        )
        seen, place = next(each)
        yield (first := self._matcher(seen, out, around=place))
        for seen, place in each:
            if self._posed:
                scores = first.copy()
                scores[self._posed.rows] = self._posed.matcher(seen, around=place)
                yield scores
            else:
                yield self._matcher(seen, around=place)

    def _placed(
        self, turned_images: Iterable[Pixels], *, views: Views
    ) -> Iterator[tuple[Pixels, tuple[int, int] | None]]:
        """Yield the views of the images at each angle, with each place to search around."""
        for images in turned_images:
            each = [mirrored(images, self._framing.channels) if view else images for view in views]
            both = np.concatenate(each) if each[1:] else each[0]
            for place in dict.fromkeys(pose.place for pose in self.poses):
                yield both, place
