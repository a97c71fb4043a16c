"""Which of a run's images the report holds, and how large."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.images.sources.entries import DUPLICATE, TRAIN
from distfrag.report.pictures import MOST_PICTURES, data_urls
from distfrag.store.pictures import read_pictures
from distfrag.store.run_store import RunStore
from distfrag.training.types import Map

#: The images that the page's content refers to may take this share of the budget.
_FEATURED_SHARE = 0.6


@dataclass(frozen=True)
class Album:
    """A run's images."""

    store: RunStore
    labels: NDArray[np.int64]  # (image,): into the model's classes
    path: NDArray[np.str_]
    split: NDArray[np.str_]
    original: NDArray[np.bool_]  # False for warped copies

    @classmethod
    def of(cls, store: RunStore, labels: NDArray[np.int64]) -> Self:
        """Read what is known of a run's images."""
        split, origin = store.read("images/split"), store.read("images/origin")
        original = (origin == np.arange(len(origin))) | (split == DUPLICATE)
        return cls(store, labels, store.read("images/path"), split, original)

    def trained(self, label: int | None, most: int) -> NDArray[np.intp]:
        """Give evenly spaced training images of one class or of all, starting with the first."""
        images = self._trained
        if label is not None:
            images = images[self.labels[images] == label]
        return images[:: math.ceil(len(images) / most)]

    def first_trained(self) -> NDArray[np.intp]:
        """Give each class's first training image."""
        return self._trained[np.unique(self.labels[self._trained], return_index=True)[1]]

    @cached_property
    def _trained(self) -> NDArray[np.intp]:
        return np.flatnonzero((self.split == TRAIN) & self.original)

    def describe(self, content: Any, budget: float, run: Map) -> dict[int, dict[str, Any]]:
        """Encode every `image` that some plain values name, and then as many others as fit."""
        read = partial(read_pictures, self.store)
        featured = np.unique(list(_named(content))).astype(np.intp)
        urls = data_urls(read, featured, _FEATURED_SHARE * budget, run)
        others = self._evenly(np.setdiff1d(np.flatnonzero(self.original), featured))
        others = np.sort(others[: max(0, MOST_PICTURES - len(featured))])
        urls += data_urls(read, others, budget - sum(map(len, urls)), run)
        return {
            index: {
                "index": index,
                "url": url,
                "path": self.path[index],
                "label": int(self.labels[index]),
                "split": self.split[index],
            }
            for index, url in zip(np.append(featured, others).tolist(), urls, strict=True)
        }

    def _evenly(self, images: NDArray[np.intp]) -> NDArray[np.intp]:
        """Order images so that any number of the first has all classes and both sides alike."""
        groups = 2 * self.labels[images] + (self.split[images] != TRAIN)
        order = np.argsort(groups, kind="stable")
        ranks = np.arange(len(images)) - np.searchsorted(groups[order], groups[order])
        return np.asarray(images[order][np.argsort(ranks, kind="stable")])


def averaged(store: RunStore, images: NDArray[np.intp]) -> NDArray[np.float32]:
    """Give the mean of some of a run's images, in grey."""
    return np.asarray(store.tiles("images/detail").take(images).mean(axis=0, dtype=np.float32))


def _named(content: Any) -> Iterator[int]:
    """Find the value of every key `image`, at any depth."""
    if isinstance(content, dict):
        if "image" in content:
            yield content["image"]
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            if isinstance(item, dict | list):
                yield from _named(item)
