"""The good pictures among whose patches another picture's are sought."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from distfrag.differences.layers import Described, layers
from distfrag.differences.nearest import RADIUS, nearest_distances
from distfrag.differences.variation import Distances
from distfrag.differences.warping import smoothed

#: At full size, where a search is dearest and a bent leg shows first, it goes so many pixels.
_FINEST_RADIUS = 2
#: Distances are kept on a grid of at most so many cells, each the highest that it covers.
_MOST_CELLS = 2**18


@dataclass(frozen=True)
class Exemplars:
    """Good pictures in one frame and exposure, which are the first one's."""

    pictures: list[Image.Image]

    @cached_property
    def cell(self) -> int:
        """The side of a map's cells, in pixels of the frame."""
        side = math.sqrt(math.prod(self.pictures[0].size) / _MOST_CELLS)
        return max(2 ** math.ceil(math.log2(side)), 2)

    @property
    def weights(self) -> list[int]:
        """How much each layer counts."""
        return [layer.weight for layer in self._layers[0]]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each layer's `distances`."""
        return [plane.shape for plane in Exemplars(self.pictures[:1]).distances(self.pictures[0])]

    def distances(self, picture: Image.Image, without: int | None = None) -> Distances:
        """Say how far a picture in this frame is from the exemplars, or from all but one."""
        others = zip(
            *(
                [layer.values for layer in own]
                for i, own in enumerate(self._layers)
                if i != without
            ),
            strict=True,
        )
        found = []
        for (layer, level, _), same in zip(layers(picture), others, strict=True):
            distances = smoothed(
                nearest_distances(layer, same, RADIUS if level else _FINEST_RADIUS)
            )
            for _ in range(level + 1, self.cell.bit_length() - 1):
                distances = _highest_of_four(distances)
            found.append(distances.astype(np.float16))
        return found

    @cached_property
    def _layers(self) -> list[list[Described]]:
        return [list(layers(picture)) for picture in self.pictures]


def _highest_of_four(plane: Any) -> Any:
    plane = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    rows = np.maximum(plane[::2], plane[1::2])
    return np.maximum(rows[:, ::2], rows[:, 1::2])
