"""Generated photos: the subjects of `sample.pictures` at random places and sizes in clutter."""

import numpy as np
from PIL import Image

from tests.sample import pictures, save, texture

SIZE = (150, 110)


def clutter(random, size=SIZE):
    return Image.fromarray(texture(random, size[::-1], random.uniform(1, 3)).clip(0, 255)).convert(
        "L"
    )


def paste(photo, pixels, corner, scale):
    subject = Image.fromarray(pixels).resize([round(scale * n) for n in pixels.shape[::-1]])
    photo.paste(subject, tuple(corner))
    return (*corner, corner[0] + subject.width, corner[1] + subject.height)


def write_scenes(root, boxed=2, train=3, each=5, split=True):
    """Write photos of three classes, and a manifest in which each class's first few have boxes."""
    random, rows, boxes = np.random.default_rng(1), [], {}
    for label, index, pixels in pictures(classes=3, each=each):
        photo, path = clutter(random), f"{label}/{index}.png"
        corner = random.integers(0, (90, 38)).tolist()
        boxes[path] = paste(photo, pixels, corner, random.uniform(1.5, 2))
        save(root / path, np.asarray(photo))
        side = ("train" if index < train else "test") * split
        rows.append([path, label, side, *(boxes[path] if index < boxed else [""] * 4)])
    lines = ["path,label,split,left,top,right,bottom", *(",".join(map(str, row)) for row in rows)]
    (root / "photos.csv").write_text("\n".join(lines) + "\n")
    return root / "photos.csv", boxes
