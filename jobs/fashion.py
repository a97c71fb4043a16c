"""Fashion-MNIST (Zalando Research) as folders of PNG files."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

#: Where Debian's package `dataset-fashion-mnist` puts the original files.
ORIGINALS = Path("/usr/share/datasets/fashion-mnist")


def write_fashion(parent):
    """Write `train/` and `test/` folders of classes, unless they are there, and say where."""
    root = Path(parent) / "fashion"
    for side, name in () if root.exists() else (("train", "train"), ("test", "t10k")):
        images = _read(f"{name}-images-idx3-ubyte.gz", offset=16).reshape(-1, 28, 28)
        for index, label in enumerate(_read(f"{name}-labels-idx1-ubyte.gz", offset=8)):
            (folder := root / side / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(folder / f"{index:05}.png")
    return root


def _read(name, offset):
    return np.frombuffer(gzip.decompress((ORIGINALS / name).read_bytes()), np.uint8, offset=offset)
