"""Candidate fragments: rectangles of many sizes and positions in the training images."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

#: Positions, sizes and shifts are multiples of this many pixels (the 2008 paper, 3.1.1).
STEP = 2
#: A box is on an object if the object fills this share of it.
_ON_OBJECT = 0.1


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

    def cut_from(self, wanted: Sequence[str], channels: Sequence[str]) -> NDArray[np.bool_]:
        """Say which are cut from the wanted channels, given the names of all."""
        return np.asarray(np.isin(channels, wanted)[self.channel])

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
    masks: Iterable[NDArray[np.bool_]] | None = None,
) -> Candidates:
    """Draw `count` distinct candidates, or all, spread evenly over the images `sources`.

    `masks` has each source's object, if no candidate is to be cut from its backdrop.
    """
    random, each = np.random.default_rng(seed), channels * len(boxes)
    total = len(sources) * each if count is None else min(count, len(sources) * each)
    # Spacing the remainder evenly gives each class its share, since images are in class order.
    shares = np.diff(np.arange(len(sources) + 1) * total // len(sources))
    usable = (
        [np.arange(len(boxes))] * len(sources)
        if masks is None
        else map(partial(_on_object, boxes), masks)
    )
    parts = []
    for share, own in zip(shares, usable, strict=True):
        choices = channels * len(own)
        drawn = (
            np.arange(choices)
            if share >= choices
            else np.sort(random.choice(choices, share, replace=False))
        )
        parts.append(np.stack([drawn // len(own), own[drawn % len(own)]], dtype=np.int32))
    channel, box = np.concatenate(parts, axis=1)
    source = np.repeat(sources.astype(np.int32), [part.shape[1] for part in parts])
    return Candidates(source, channel.astype(np.int16), *(side[box] for side in boxes.T))


def _on_object(boxes: NDArray[np.int16], mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Give the boxes that lie on an object or, if it is too slight for any, those most on it."""
    sums = np.pad(mask.cumsum(axis=0).cumsum(axis=1), (1, 0))
    top, left, height, width = boxes.T
    bottom, right = top + height, left + width
    shares = (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]) / (
        height * width
    )
    return np.flatnonzero(shares >= min(_ON_OBJECT, shares.max()))
