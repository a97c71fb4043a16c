"""Step R1: the scores of a model's fragments in working images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Windows
from distfrag.images.channels import COLOUR, has_colour
from distfrag.images.views import Memo
from distfrag.images.working import Framing
from distfrag.model.search import Searcher

#: `(view, fragment, image)` quantised scores. View 0 is the image, and view 1 its mirror image.
Scores = NDArray[np.uint16]


@dataclass(frozen=True)
class Fragments(Candidates):
    """Selected candidates, the distinctive ones first, with the window and threshold of each."""

    family: NDArray[np.uint8]  # index into `FAMILIES`
    window: Windows  # (fragment, 4)
    threshold: NDArray[np.uint16]


@dataclass(frozen=True)
class Matching:
    """How fragments are compared with images."""

    signed: bool  # whether a negative correlation scores 0, rather than by its magnitude
    views: int  # 1, or 2 with the mirror image


class Extractor:
    """Gives each fragment's best score in its search, in each view of working images.

    Parameters
    ----------
    sources : (source, channel, y, x) uint8
        The images that `fragments` are cut from.
    framing
        Names their channels, and the search.
    reach, memo
        As for `Searcher`.
    """

    def __init__(
        self,
        sources: NDArray[np.uint8],
        fragments: Fragments,
        framing: Framing,
        matching: Matching,
        reach: int = 0,
        memo: Memo | None = None,
    ) -> None:
        windows = fragments.window[:, np.newaxis]
        self._searcher = Searcher(
            sources, fragments, windows, framing, signed=matching.signed, reach=reach, memo=memo
        )
        self._views = matching.views

    def __call__(self, pixels: NDArray[np.uint8], views: Sequence[int] = ()) -> Scores:
        """Score `pixels[image, channel, y, x]`, in all views or in the given ones."""
        return self._searcher.by_view(pixels, views or range(self._views))


def coloured(pixels: NDArray[np.uint8], channels: Sequence[str]) -> NDArray[np.bool_]:
    """Say which working images show any colour."""
    if COLOUR not in channels:
        return np.zeros(len(pixels), np.bool_)
    return np.array([has_colour(plane) for plane in pixels[:, channels.index(COLOUR)]], np.bool_)
