"""The boxes that a run's finder found in whole photos, the least sure first."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.report.pictures import data_url
from distfrag.report.tasks import Item
from distfrag.store.frames import read_frames
from distfrag.store.run_store import RunStore

#: Bytes for the photos.
_BUDGET = 1_000_000


def describe_boxes(store: RunStore) -> list[Item]:
    """Describe the photos of which the run keeps a preview. A box is in its preview's pixels."""
    if (frames := read_frames(store)) is None:
        return []
    squares, scales = (store.read(f"frames/{name}") for name in ("preview", "preview_scale"))
    frames = frames[frames.least_sure_first[: len(scales)]]
    boxes = frames.box * scales[:, np.newaxis].astype(np.float64)
    previews = [*map(_unpadded, squares, boxes, strict=True)]
    return [
        {
            "path": frames.path[row],
            "label": frames.label[row],
            "split": frames.split[row],
            "found": bool(frames.found[row]),
            "score": round(float(frames.score[row]), 2),
            "pixels": frames.box[row].tolist(),
            "box": boxes[row].round(1).tolist(),
            "size": preview.size,
            "url": data_url(preview, _BUDGET / len(previews)),
        }
        for row, preview in enumerate(previews)
    ]


def _unpadded(square: NDArray[np.uint8], box: NDArray[np.float64]) -> Image.Image:
    """Cut the black off a preview's right and bottom, but none of its box."""
    picture = Image.fromarray(square)
    _, _, right, bottom = picture.getbbox() or (0, 0, 1, 1)
    return picture.crop((0, 0, max(right, math.floor(box[2])), max(bottom, math.floor(box[3]))))
