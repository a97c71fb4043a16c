"""A pilot study: a few unselected fragments on a few images, to compare ways of looking at them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Candidates, boxes, draw_candidates
from distfrag.fragments.correlation import centred_windows
from distfrag.images.backdrop import object_mask
from distfrag.images.channels import QUALITIES
from distfrag.images.views import Pixels, turned
from distfrag.images.working import Framing
from distfrag.model.extraction import Scores
from distfrag.model.search import Searcher
from distfrag.model.votes import LEAST_DEVIATION, PERFECT_LOG_SCORE, log_scores
from distfrag.settings import NEAR, TURNED, Settings
from distfrag.training.kernel_ridge import Kernels, fold_kernels
from distfrag.training.recipes import DefaultRecipe

_FRAGMENTS_PER_CHANNEL, _MASKED_BOXES = 200, 1000


@dataclass(frozen=True)
class Pilot:
    """Some working images, and the settings that say how fragments are cut from them."""

    pixels: Pixels
    framing: Framing
    settings: Settings

    def fragments(self) -> Candidates:
        """Draw the fragments to compare searches by. As in the model, they lie on the objects."""
        masks = np.array([*map(object_mask, self.pixels[:, 0])]) if self.framing.backdrop else None
        return self._draw(_FRAGMENTS_PER_CHANNEL // 2, masks)

    def scores(self, fragments: Candidates, search: str, images: slice) -> Scores:
        """Score fragments in some of the images and, as the model does, in their mirror images.

        Without those, `turned` would seem better than it is, for finding the other side of things.
        """
        return self._searcher(search, fragments).by_view(self.pixels[images], (0, 1))

    def kernels(
        self, labels: NDArray[np.integer], fragments: Candidates, scores: Scores
    ) -> Kernels:
        """Give each channel's kernel in each fold of the images, whose `labels` are ascending."""
        (plain, mirror), kernels = log_scores(scores), {}
        for index, name in enumerate(self.framing.channels):
            rows = fragments.channel == index
            mean, difference = (
                fold_kernels(feature[rows] / 2, fragments.source[rows], labels)
                for feature in (plain + mirror, plain - mirror)
            )
            kernels[name] = mean + DefaultRecipe.grid[0].handedness * difference
        return kernels

    def line_up(self) -> tuple[float, float]:
        """Say how much the images agree on where things are, and on which way is up.

        Each figure is how much better fragments match other images as they are than shifted by
        half their size, or upside down. The unit is the scores' standard deviation.
        """
        patterns = self._patterns()
        searcher = patterns._searcher(NEAR, fragments := patterns._draw())
        pixels, other = patterns.pixels, self._others(fragments)
        shifted = np.roll(pixels, [side // 4 * 2 for side in pixels.shape[2:]], axis=(2, 3))
        views = pixels, shifted, turned(pixels, patterns.framing.channels, 180)
        plain, *altered = (log_scores(searcher(view)[:, 0]) for view in views)
        place, up = (_advantage(plain, each[np.newaxis], other) for each in altered)
        return place, up

    def under_turns(self) -> tuple[float, float]:
        """Say how much the images agree on their angle, and whether one is another, turned.

        The first figure is as for `line_up`. The second is how nearly the most similar pair of
        images match when one is turned: 0 as typical pairs do, and 1 perfectly.
        """
        patterns = self._patterns()
        searcher = patterns._searcher(TURNED, fragments := patterns._draw())
        scores = np.array([log_scores(each[:, 0]) for each in searcher.by_pose(patterns.pixels)])
        other = self._others(fragments)
        own = ~other & (scores[0] > PERFECT_LOG_SCORE / 2)  # a flat fragment matches nothing
        by_source = (own / own.sum(axis=0).clip(1)).T @ scores[1:]
        pairs = by_source[:, ~np.eye(len(self.pixels), dtype=np.bool_)]
        typical = np.median(pairs)
        likeness = (pairs.max() - typical) / max(PERFECT_LOG_SCORE - typical, LEAST_DEVIATION)
        return _advantage(scores[0], scores[1:], other), float(likeness)

    def _patterns(self) -> Pilot:
        """Leave out the channels that say little of where things are."""
        names = tuple(name for name in self.framing.channels if name not in QUALITIES)
        return Pilot(
            self.pixels[:, : len(names)], replace(self.framing, channels=names), self.settings
        )

    def _draw(
        self, each: int = _FRAGMENTS_PER_CHANNEL, masks: NDArray[np.bool_] | None = None
    ) -> Candidates:
        images, channels, *shape = self.pixels.shape
        every = boxes(tuple(shape), self.settings.sizes)
        if masks is not None:  # each box is checked against each mask
            every = np.random.default_rng(0).permutation(every)[:_MASKED_BOXES]
        return draw_candidates(np.arange(images), every, each * channels, 0, channels, masks)

    def _searcher(self, search: str, fragments: Candidates) -> Searcher:
        window = centred_windows(self.settings.windows[-1:])
        framing = replace(self.framing, search=search)
        return Searcher(self.pixels, fragments, window, framing, signed=True)

    def _others(self, fragments: Candidates) -> NDArray[np.bool_]:
        return np.not_equal.outer(fragments.source, np.arange(len(self.pixels)))


def _advantage(
    plain: NDArray[np.float32], altered: NDArray[np.float32], other: NDArray[np.bool_]
) -> float:
    """Compare `plain[fragment, image]` with `altered[view, fragment, image]`."""
    deviation = np.sqrt(np.vstack([[plain], altered]).var(axis=0)[other].mean())
    return float((plain - altered.mean(axis=0))[other].mean() / (deviation + LEAST_DEVIATION))
