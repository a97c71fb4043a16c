"""The report's pairs of classes: those that the `differences` stage mapped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.report.album import Album
from distfrag.report.pictures import data_urls, tinted
from distfrag.training.types import Map

#: The most pairs that are shown, and the bytes for their maps.
_MOST_PAIRS, _BUDGET = 200, 1_500_000


@dataclass(frozen=True)
class Pairs:
    """The mapped pairs, with the mistakes between their classes in either direction."""

    classes: NDArray[np.int64]  # (pair, 2)
    validated: NDArray[np.integer]  # (pair,): mistakes in cross-validation
    tested: NDArray[np.integer]  # (pair,): and on test images
    maps: Callable[[NDArray[np.integer]], NDArray[np.float32]]  # reads (pair, side, y, x)


def describe_pairs(pairs: Pairs, album: Album, run: Map) -> list[dict[str, Any]]:
    """List the pairs, most confused first."""
    rows = np.argsort(-(pairs.validated + pairs.tested), kind="stable")[:_MOST_PAIRS]
    firsts = np.array([*map(album.first, pairs.classes[rows].ravel().tolist())], np.intp)
    maps = [field for both in pairs.maps(rows) for field in both]
    overlays = [
        tinted(np.asarray(picture.convert("L")), field)
        for picture, field in zip(album.read(firsts), maps, strict=True)
    ]
    urls = data_urls(list, overlays, _BUDGET, run)
    return [
        {
            "classes": pairs.classes[row].tolist(),
            "validated": int(pairs.validated[row]),
            "tested": int(pairs.tested[row]),
            "maps": urls[2 * at : 2 * at + 2],
        }
        for at, row in enumerate(rows)
    ]
