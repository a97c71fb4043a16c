"""Labelled images in which one planted part is all that tells a class from the rest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import distfrag

#: Lengths as shares of the image's side: the part, the texture's grain, and the camera's shake.
_PART, _GRAIN, _SHAKE = 0.3, 0.03, 0.03
#: In grey levels: the texture that all images share, each image's own, and its noise.
_SHARED, _OWN, _NOISE = 40, 15, 4


@dataclass(frozen=True)
class Planted:
    """A recipe for square grey images."""

    classes: int
    train: int  # images a class
    test: int = 2
    side: int = 64

    @property
    def boxes(self):
        """Each class's part as `(left, top, right, bottom)`, in shares of the side."""
        corners = np.random.default_rng(0).uniform(0.05, 0.95 - _PART, (self.classes, 2))
        return np.hstack([corners, corners + _PART])

    def write(self, parent):
        """Write `train/` and `test/` folders of classes, unless they are there, and say where."""
        root = Path(parent) / f"planted-{self.classes}x{self.train}+{self.test}-{self.side}px"
        if root.exists():
            return root
        random, shake = np.random.default_rng(1), round(_SHAKE * self.side)
        shared = self._texture(random)
        for label, box in enumerate(np.rint(self.boxes * self.side).astype(int)):
            look, part = shared.copy(), np.s_[box[1] : box[3], box[0] : box[2]]
            look[part] = self._texture(random)[part]
            for index in range(self.train + self.test):
                view = _SHARED * np.roll(look, random.integers(-shake, shake + 1, 2), (0, 1))
                view += 128 + _OWN * self._texture(random) + random.normal(0, _NOISE, view.shape)
                folder = root / ("train" if index < self.train else "test") / f"{label:05}"
                folder.mkdir(parents=True, exist_ok=True)
                picture = Image.fromarray(view.clip(0, 255).astype(np.uint8))
                picture.save(folder / f"{index}.png", compress_level=1)
        return root

    def found(self, run):
        """Give the share of classes whose first fragment touches their part, and of candidates.

        A box touches the part if a quarter of its area lies in it.
        """
        tree = distfrag.open_run(run)
        labels = tree["images/label"].values.astype(int)
        side = tree["images/pixels"].sizes["x"]

        def touches(table):
            corner = np.stack([table["left"], table["top"]], axis=1) / side
            size = np.stack([table["width"], table["height"]], axis=1) / side
            parts = self.boxes[labels[table["source"]]]
            inside = np.minimum(corner + size, parts[:, 2:]) - np.maximum(corner, parts[:, :2])
            return inside.clip(0).prod(axis=1) >= size.prod(axis=1) / 4

        fragments = tree["fragments"].to_dataset()
        distinctive = fragments.isel(fragment=fragments["family"].values == 0)
        _, firsts = np.unique(labels[distinctive["source"]], return_index=True)
        return touches(distinctive)[firsts].sum() / self.classes, touches(tree["candidates"]).mean()

    def _texture(self, random):
        noise = random.standard_normal((self.side, self.side), np.float32)
        smooth = gaussian_filter(noise, _GRAIN * self.side, mode="wrap")
        return smooth / smooth.std()
