"""A finder as arrays, which a model file holds among its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distfrag.errors import InputError
from distfrag.fragments.candidates import STEP, Candidates
from distfrag.images.pyramid import MOST_LEVEL_PIXELS, NAMES
from distfrag.model.finder import Finder
from distfrag.model.windows import SlidingWindow, WindowClassifier
from distfrag.settings import LARGEST_FRAGMENT, LARGEST_SIDE
from distfrag.store.model_schema import MEMBERS, check_members, members_of

_MOST_TURNS = 360


def finder_members(finder: Finder) -> dict[str, Any]:
    """Give a finder's arrays, by their names in the file."""
    return members_of(finder, finder.window, finder.classifier, finder.classifier.fragments)


def rebuild_finder(arrays: Mapping[str, Any]) -> Finder | None:
    """Rebuild the finder among some arrays, if there is one, and check that it is sound."""
    if not any(name.startswith("finder/") for name in arrays):
        return None
    sizes = {"pair": 2, "channel": len(NAMES)}

    def part(kind: Any, **more: Any) -> Any:
        return kind(**check_members(MEMBERS[kind], arrays, "", sizes), **more)

    window, fragments = part(SlidingWindow), part(Candidates)
    classifier, boxes = part(WindowClassifier, fragments=fragments), fragments.boxes()
    shape = np.array([window.height, window.width])
    finder: Finder = part(Finder, window=window, classifier=classifier)
    if not (
        np.array_equal(classifier.pixels.shape[2:], shape)
        and not np.any(shape % STEP)
        and shape.max() <= LARGEST_SIDE
        and window.usual_pixels <= window.most_pixels <= MOST_LEVEL_PIXELS
        and len(window.extents) in (1, *range(4, _MOST_TURNS, 4))
        and len(fragments)
        and len(finder.crop_shapes)
        and fragments.source.max() < len(classifier.pixels)
        and fragments.channel.max() < len(NAMES)
        and np.all(boxes[:, 2:] <= shape[::-1])
        and np.all(boxes[:, 2:] - boxes[:, :2] <= LARGEST_FRAGMENT)
        and not np.any(boxes % STEP)
    ):
        raise InputError("its finder is impossible")
    return finder
