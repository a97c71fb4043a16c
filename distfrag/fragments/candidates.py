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

    def batches(self, size: int) -> list[Self]:
        """Cut the table into parts of at most `size` rows."""
        return [self[start : start + size] for start in range(0, len(self), size)]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join tables end to end."""

        def joined(name: str) -> Any:
            columns = [getattr(part, name) for part in parts]
            library: Any = np.ma if np.ma.isMaskedArray(columns[0]) else np
            return library.concatenate(columns)

        return cls(**{field.name: joined(field.name) for field in fields(cls)})


@dataclass(frozen=True)
class Candidates(Columns):
    """Where each candidate is cut: its image and channel, and a box in pixels."""

    source: NDArray[np.int32]
    channel: NDArray[np.int16]
    top: NDArray[np.int16]
    left: NDArray[np.int16]
    height: NDArray[np.int16]
    width: NDArray[np.int16]

    def boxes(self) -> NDArray[np.int64]:
        """Give each one's `(left, top, right, bottom)`."""
        return np.stack(
            [self.left, self.top, self.left + self.width, self.top + self.height],
            axis=1,
            dtype=np.int64,
        )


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
    sources: NDArray[np.integer],
    boxes: NDArray[np.int16],
    count: int | None,
    seed: int,
    channels: int = 1,
) -> Candidates:
    """Draw `count` distinct candidates, or all, spread evenly over the images `sources`."""
    random, each = np.random.default_rng(seed), channels * len(boxes)
    total = len(sources) * each if count is None else min(count, len(sources) * each)
    # Spacing the remainder evenly gives each class its share, since images are in class order.
    shares = np.diff(np.arange(len(sources) + 1) * total // len(sources))
    drawn = np.concatenate(
        [
            np.arange(each) if share == each else np.sort(random.choice(each, share, replace=False))
            for share in shares
        ],
        dtype=np.int32,
    )
    channel, box = np.divmod(drawn, len(boxes))
    source = np.repeat(sources.astype(np.int32), shares)
    return Candidates(source, channel.astype(np.int16), *(side[box] for side in boxes.T))
