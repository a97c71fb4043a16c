"""The boxes that a run's finder found in whole photos, the least sure first."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.report.content import Findings
from distfrag.report.pictures import data_urls
from distfrag.training.types import Map

#: Bytes for the photos.
_BUDGET = 1_000_000


def describe_boxes(found: Findings, run: Map) -> list[dict[str, Any]]:
    """Describe the photos of which the run keeps a preview. A box is in its preview's pixels."""
    if found.frames is None:
        return []
    squares, scales = (found.store.read(f"frames/{name}") for name in ("preview", "preview_scale"))
    frames = found.frames[found.frames.least_sure_first[: len(scales)]]
    boxes = frames.box * scales[:, np.newaxis].astype(np.float64)
    previews = [*map(_unpadded, squares, boxes)]
    return [
        {
            "path": frames.path[row],
            "label": frames.label[row],
            "split": frames.split[row],
            "found": bool(frames.found[row]),
            "score": round(float(frames.score[row]), 2),
            "pixels": frames.box[row].tolist(),
            "box": boxes[row].round(1).tolist(),
            "size": previews[row].size,
            "url": url,
        }
        for row, url in enumerate(data_urls(list, previews, _BUDGET, run))
    ]


def _unpadded(square: NDArray[np.uint8], box: NDArray[np.float64]) -> Image.Image:
    """Cut the black off a preview's right and bottom, but none of its box."""
    picture = Image.fromarray(square)
    *_, right, bottom = picture.getbbox() or (1, 1)
    return picture.crop((0, 0, max(right, math.floor(box[2])), max(bottom, math.floor(box[3]))))
