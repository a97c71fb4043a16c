"""Parts: small boxes whose fragments, taken together, tell one class from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates
from distfrag.fragments.correlation import Windows
from distfrag.images.channels import COLOUR
from distfrag.images.working import Framing
from distfrag.model.extraction import coloured
from distfrag.model.search import Searcher
from distfrag.model.votes import log_scores

PARTS_PER_CLASS = 3
#: What is said of a class for which no part is `shown`.
NO_PART = "No part beats chance."


@dataclass(frozen=True)
class PartFragments(Candidates):
    """The terms of parts' scores, in the order of the parts."""

    window: Windows  # (fragment, 4)
    part: NDArray[np.int32]
    weight: NDArray[np.float32]  # on its log score
    mean: NDArray[np.float32]  # of its log score in other classes


@dataclass(frozen=True)
class Parts:
    """Each class's parts, in the order of the classes and then of rank.

    Attributes
    ----------
    label : (part,) str
        The class.
    rank : (part,) int
        From 1 within the class.
    area : (part,) float
        The box as a share of the working image.
    box : (part, 4) int
        Its left, top, right and bottom in the working image of `source`.
    source : (part,) int
        The training image that shows it, among the model's `sources`.
    threshold : (part,) float
        The least score at which it counts as found.
    held_out : (part,) int
        The class's training images that it was checked on, each without any say in choosing it.
    hit_rate, false_alarm_rate : (part,) float
        By that check, the shares of new images in which it is found: in its class, and in others.
        Both are 0 if no image was held out.
    shown : (part,) bool
        False if it was checked, and did not beat chance.
    fragments
        What its score is summed from.
    """

    label: NDArray[np.str_]
    rank: NDArray[np.int32]
    area: NDArray[np.float64]
    box: NDArray[np.int32]
    source: NDArray[np.int32]
    threshold: NDArray[np.float32]
    held_out: NDArray[np.int32]
    hit_rate: NDArray[np.float64]
    false_alarm_rate: NDArray[np.float64]
    shown: NDArray[np.bool_]
    fragments: PartFragments

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def concatenate(cls, some: Sequence[Parts]) -> Self:
        """Join the parts of several classes."""
        starts = np.cumsum([0, *map(len, some)]).tolist()
        fragments = [
            replace(each.fragments, part=each.fragments.part + start)
            for each, start in zip(some, starts, strict=False)
        ]
        names = [field.name for field in fields(cls) if field.name != "fragments"]
        arrays = {name: np.concatenate([getattr(each, name) for each in some]) for name in names}
        return cls(**arrays, fragments=PartFragments.concatenate(fragments))

    def of(self, label: str) -> NDArray[np.intp]:
        """Give the rows of a class's parts that are worth showing, the best first."""
        return np.flatnonzero((self.label == label) & self.shown)

    def terms(self, row: int) -> PartFragments:
        """Give one part's fragments."""
        return self.fragments[slice(*np.searchsorted(self.fragments.part, [row, row + 1]))]

    def sentence(self, row: int) -> str:
        """Say in plain words how well a part holds."""
        count, rate = self.held_out[row], self.false_alarm_rate[row]
        if not count:
            return "Not checked on new images."
        if not self.shown[row]:
            return "Does not beat chance on new images."
        others = "none" if not rate else "under 1%" if rate < 0.01 else f"{rate:.0%}"
        hits = round(self.hit_rate[row] * count)
        return f"Found in about {hits} of {count} new images, and in {others} of other classes'."

    def among(self, sources: NDArray[np.integer]) -> Self:
        """Renumber their sources as positions in an ascending list of them."""
        own, lent = (
            np.searchsorted(sources, each.source).astype(np.int32)
            for each in (self, self.fragments)
        )
        return replace(self, source=own, fragments=replace(self.fragments, source=lent))

    def pieces(self) -> Candidates:
        """Give all that a model keeps of its sources for them: fragments, and each box in grey."""
        left, top, right, bottom = self.box.T.astype(np.int16)
        boxes = Candidates(self.source, np.zeros_like(top), top, left, bottom - top, right - left)
        return Candidates.concatenate([boxes, self.fragments])


class PartScorer:
    """Sums parts' fragments in working images.

    Parameters
    ----------
    sources : (source, channel, y, x) uint8
        The images that `fragments` are cut from.
    fragments
        Of any parts. The scores have a column for each of those, in order.
    signed, reach
        As for `Matcher`.
    grey_is_colour
        If not, fragments in colour give no evidence in an image without any.
    """

    def __init__(
        self,
        sources: NDArray[np.uint8],
        fragments: PartFragments,
        framing: Framing,
        *,
        signed: bool,
        grey_is_colour: bool,
        reach: int = 0,
    ) -> None:
        self._fragments, self._channels = fragments, framing.channels
        self._in_colour = fragments.cut_from([COLOUR], framing.channels) & (not grey_is_colour)
        self._starts = np.unique(fragments.part, return_index=True)[1]
        # Many parts borrow the same fragments, which are scored once.
        keys = np.c_[fragments.source, fragments.channel, fragments.boxes(), fragments.window]
        _, first, self._rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        windows = fragments.window[first, np.newaxis]
        self._searcher = (
            Searcher(sources, fragments[first], windows, framing, signed=signed, reach=reach)
            if len(windows)
            else None
        )

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Give `scores[image, part]` for `pixels[image, channel, y, x]`."""
        if self._searcher is None:
            return np.zeros((len(pixels), 0), np.float32)
        terms = log_scores(self._searcher(pixels)[:, 0])[self._rows]
        terms -= self._fragments.mean[:, np.newaxis]
        terms *= self._fragments.weight[:, np.newaxis]
        terms[np.ix_(self._in_colour, ~coloured(pixels, self._channels))] = 0
        return np.asarray(np.add.reduceat(terms, self._starts).T)


@dataclass(frozen=True)
class Part:
    """One part, on its way into `Parts`."""

    box: Sequence[int]
    source: int
    rows: NDArray[np.intp]  # of its fragments, in some table
    weight: NDArray[np.floating]
    mean: NDArray[np.floating]
    threshold: float
    held_out: int = 0
    hit_rate: float = 0
    false_alarm_rate: float = 0
    shown: bool = True


def tabulate(
    label: str, parts: Sequence[Part], table: Candidates, windows: Windows, framing: Framing
) -> Parts:
    """Make the table of one class's ranked parts, whose fragments have these windows."""

    def column(name: str, dtype: type) -> NDArray[Any]:
        return np.array([getattr(part, name) for part in parts], dtype)

    def joined(name: str, dtype: type) -> NDArray[Any]:
        return np.concatenate([[], *(getattr(part, name) for part in parts)]).astype(dtype)

    rows, box = joined("rows", np.intp), column("box", np.int32).reshape(-1, 4)
    fragments = PartFragments(
        **Candidates.concatenate([table[rows]]).columns(),
        window=windows[rows],
        part=np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.rows) for part in parts]),
        weight=joined("weight", np.float32),
        mean=joined("mean", np.float32),
    )
    return Parts(
        label=np.full(len(parts), label),
        rank=np.arange(1, len(parts) + 1, dtype=np.int32),
        area=(box[:, 2:] - box[:, :2]).prod(axis=1) / (framing.height * framing.width),
        box=box,
        source=column("source", np.int32),
        threshold=column("threshold", np.float32),
        held_out=column("held_out", np.int32),
        hit_rate=column("hit_rate", np.float64),
        false_alarm_rate=column("false_alarm_rate", np.float64),
        shown=column("shown", np.bool_),
        fragments=fragments,
    )
