"""Which of a run's images the report holds, and how large."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.sources.entries import TRAIN
from distfrag.report.pictures import MOST_PICTURES, data_urls
from distfrag.training.types import Map

#: The images that the page's content refers to may take this share of the budget.
_FEATURED_SHARE = 0.6
#: The average image is of about so many.
_AVERAGED = 200


@dataclass(frozen=True)
class Album:
    """A run's images."""

    read: Callable[[NDArray[np.integer]], list[Image.Image]]  # tasks call it
    labels: NDArray[np.int64]  # (image,): into the model's classes
    path: NDArray[np.str_]
    split: NDArray[np.str_]
    original: NDArray[np.bool_]  # False for warped copies

    @cached_property
    def trained(self) -> NDArray[np.intp]:
        """The training images, in the order of their classes."""
        return np.flatnonzero((self.split == TRAIN) & self.original)

    def first(self, label: int) -> int:
        """Give a class's first training image."""
        return int(self.trained[np.searchsorted(self.labels[self.trained], label)])

    def average(self) -> NDArray[np.float64]:
        """Give the mean training image, in grey."""
        sample = self.read(self.trained[:: 1 + len(self.trained) // _AVERAGED])
        return np.asarray(np.mean([np.asarray(picture.convert("L")) for picture in sample], axis=0))

    def describe(self, content: Any, budget: float, run: Map) -> dict[int, dict[str, Any]]:
        """Encode every `image` that some plain values name, and then as many others as fit."""
        featured = np.unique([*_named(content)]).astype(np.intp)
        urls = data_urls(self.read, featured, _FEATURED_SHARE * budget, run)
        others = self._evenly(np.setdiff1d(np.flatnonzero(self.original), featured))
        others = np.sort(others[: max(0, MOST_PICTURES - len(featured))])
        urls += data_urls(self.read, others, budget - sum(map(len, urls)), run)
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
        return images[order][np.argsort(ranks, kind="stable")]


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
