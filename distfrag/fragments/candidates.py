"""Candidate fragments: rectangles of many sizes and positions in the training images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

#: Positions, sizes and shifts are multiples of this many pixels (the 2008 paper, 3.1.1).
STEP = 2


@dataclass(frozen=True)
class Columns:
    """Arrays of equal length that are indexed together, like the rows of a table."""

    def columns(self) -> dict[str, NDArray[Any]]:
        """Give the arrays by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def __setitem__(self, rows: slice | NDArray[Any], other: Self) -> None:
        for name, column in self.columns().items():
            column[rows] = getattr(other, name)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join tables end to end."""
        return cls(
            **{
                f.name: np.concatenate([getattr(part, f.name) for part in parts])
                for f in fields(cls)
            }
        )


@dataclass(frozen=True)
class Candidates(Columns):
    """Where each candidate is cut: its image and channel, and a box in pixels."""

    source: NDArray[np.int32]
    channel: NDArray[np.int16]
    top: NDArray[np.int16]
    left: NDArray[np.int16]
    height: NDArray[np.int16]
    width: NDArray[np.int16]


def count_boxes(shape: tuple[int, ...], sizes: Sequence[int]) -> int:
    """Count the boxes in an image without listing them.

    >>> count_boxes((36, 30), (6, 10, 14, 20))
    1989
    """
    return math.prod(sum(len(range(0, side - size + 1, STEP)) for size in sizes) for side in shape)


def boxes(shape: tuple[int, ...], sizes: Sequence[int]) -> NDArray[np.int16]:
    """List every `(top, left, height, width)` in an image, in the order that scores fastest."""
    rows, columns = shape
    top, height, width, left = np.meshgrid(
        np.arange(0, rows, STEP), sizes, sizes, np.arange(0, columns, STEP), indexing="ij"
    )
    inside = (top + height <= rows) & (left + width <= columns)
    return np.stack([top[inside], left[inside], height[inside], width[inside]], axis=1).astype(
        np.int16
    )


def draw_candidates(
    sources: NDArray[np.integer], boxes: NDArray[np.int16], count: int | None, seed: int
) -> Candidates:
    """Draw `count` distinct candidates, or all, spread evenly over the images `sources`."""
    random = np.random.default_rng(seed)
    total = len(sources) * len(boxes)
    total = total if count is None else min(count, total)
    # Spacing the remainder evenly gives each class its share, since images are in class order.
    shares = np.diff(np.arange(len(sources) + 1) * total // len(sources))
    drawn = [
        boxes
        if share == len(boxes)
        else boxes[np.sort(random.choice(len(boxes), share, replace=False))]
        for share in shares
    ]
    top, left, height, width = (
        np.concatenate([box[:, side] for box in drawn]) for side in range(4)
    )
    source = np.repeat(sources.astype(np.int32), shares)
    return Candidates(source, np.zeros(total, np.int16), top, left, height, width)
