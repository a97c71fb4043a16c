"""What good parts look like, learnt from their pictures, and where another part differs."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.differences.exemplars import Exemplars
from distfrag.differences.inspection import CloseUp, Inspection
from distfrag.differences.originals import planes_of
from distfrag.differences.poses import ANY, MATCH, NONE, SMALLEST, Leeway
from distfrag.differences.retakes import retakes
from distfrag.differences.template import Sighting, Template
from distfrag.differences.variation import Distances, Variation, threshold_for
from distfrag.errors import InputError
from distfrag.host.threads import in_order
from distfrag.images import geometry

#: It takes this many good pictures to leave one out. Fewer are judged by their noise and edges.
FEWEST_HELD_OUT = 3
#: The score at which a part then fails.
_FIXED_THRESHOLD = 3.5
#: Patches are sought in at most so many exemplars, and in fewer if they hold this many pixels.
_MOST_EXEMPLARS, _EXEMPLAR_PIXELS = 16, 60_000_000
#: What varies is learnt from as many pictures as have so many cells in all.
_LEARNT_CELLS = 2**25
#: A close-up is this many times as wide as its defect. Its least and most pixels a side.
_CONTEXT, _LEAST_SHOWN, _MOST_SHOWN = 1.6, 32, 512


@dataclass(frozen=True)
class Standard:
    """All that is learnt from the good pictures. The first exemplar's frame is everyone's."""

    exemplars: Exemplars
    leeway: Leeway
    likeness: float  # how well the good pictures' detail typically correlates, once aligned
    variation: Variation
    scores: NDArray[np.float64]  # of the good pictures, each held out; none if they are too few

    @classmethod
    def learn(cls, read: Callable[[int], Image.Image], count: int, threads: int = 1) -> Self:
        """Learn from good pictures, which are read as needed and may be too many to hold.

        Parameters
        ----------
        read
            Gives the picture with an index, in mode `L` or `RGB`. The first decides which is used.
        count
            How many there are. Exact repeats count once.
        threads
        """
        if min((template := Template(read(0))).picture.size) < SMALLEST:
            raise InputError(f"The good images need at least {SMALLEST} pixels a side.")
        template, sightings = _sight_all(template, read, count, threads)
        likeness = _typical_likeness(sightings)
        pixels = math.prod(template.picture.size)
        most = int(np.clip(_EXEMPLAR_PIXELS // pixels, FEWEST_HELD_OUT, _MOST_EXEMPLARS))
        chosen = _most_varied(sightings, most)

        def placed(index: int) -> Image.Image:
            return template.place(read(index), sightings[index]).picture

        exemplars = Exemplars([template.picture, *in_order(placed, chosen[1:], threads)])

        def held_out(index: int) -> Distances:
            if index not in chosen:
                return exemplars.distances(placed(index))
            return exemplars.distances(exemplars.pictures[chosen.index(index)], chosen.index(index))

        indices = list(sightings) if len(sightings) > 1 else []
        step = math.ceil(len(sightings) * pixels / exemplars.cell**2 / _LEARNT_CELLS)
        goods = list(in_order(held_out, indices[::step], threads))
        if len(goods) >= FEWEST_HELD_OUT:
            return cls(
                exemplars, template.leeway, likeness, *Variation.learn(goods, exemplars.weights)
            )
        goods += in_order(exemplars.distances, retakes(template.picture), threads)
        return cls(
            exemplars,
            template.leeway,
            likeness,
            Variation.learn(goods, exemplars.weights)[0],
            np.zeros(0),
        )

    def threshold(self, false_alarms: float) -> float:
        """Give the score above which a part fails."""
        return threshold_for(self.scores, false_alarms) if len(self.scores) else _FIXED_THRESHOLD

    def inspect(self, picture: Image.Image, false_alarms: float) -> Inspection:
        """Align a picture and score it."""
        placed, pose = self._template.place(picture)
        cells = self.variation.map(self.exemplars.distances(placed), guessed=not len(self.scores))
        pose = pose * [self.exemplars.cell, self.exemplars.cell, 1]
        return Inspection(cells, pose, picture.size[::-1], self.threshold(false_alarms))

    def close_up(self, picture: Image.Image, found: Inspection, defect: int) -> CloseUp:
        """Cut out one of a picture's defects, and the most similar good patch at its place."""
        corners = found.boxes[defect].reshape(2, 2)
        side = min(max(int(_CONTEXT * np.ptp(corners, axis=0).max()), _LEAST_SHOWN), *picture.size)
        start = (
            (corners.mean(axis=0) - side / 2).clip(0, np.subtract(picture.size, side)).astype(int)
        )
        window, size = (*start.tolist(), *(start + side).tolist()), (min(side, _MOST_SHOWN),) * 2
        seen = picture.resize(size, box=window).convert(self._template.picture.mode)
        to_frame = (
            geometry.onto(size, window)
            + found.transform.inverse
            + geometry.affine(scale=self.exemplars.cell)
        )
        goods = (
            good.transform(
                size, Image.Transform.AFFINE, to_frame.params[:2].ravel(), Image.Resampling.BICUBIC
            )
            for good in self.exemplars.pictures
        )
        nearest = min(goods, key=lambda good: (planes_of(good) - planes_of(seen)).var())
        return CloseUp(window, seen, nearest)

    @cached_property
    def _template(self) -> Template:
        return Template(self.exemplars.pictures[0], self.leeway)


def _sight_all(
    template: Template, read: Callable[[int], Image.Image], count: int, threads: int
) -> tuple[Template, dict[int, Sighting]]:
    """Find the pose of each good picture but for repeats, and allow poses like those."""

    def sightings(template: Template) -> dict[int, Sighting]:
        def sight(index: int) -> tuple[int, Sighting]:
            picture = read(index)
            return zlib.crc32(picture.tobytes()), template.sight(picture)

        distinct: dict[int, tuple[int, Sighting]] = {}
        for index, (content, sighting) in enumerate(in_order(sight, range(count), threads)):
            distinct.setdefault(content, (index, sighting))
        return dict(distinct.values())

    seen = sightings(template)
    if len(seen) == 1:
        return template, seen
    if _typical_likeness(seen) < MATCH:
        return (texture := replace(template, leeway=NONE)), sightings(texture)
    leeway = Leeway.learnt(sighting.size for sighting in seen.values())
    return replace(template, leeway=leeway if len(seen) >= FEWEST_HELD_OUT else ANY), seen


def _typical_likeness(sightings: dict[int, Sighting]) -> float:
    return float(np.median([seen.likeness for index, seen in sightings.items() if index] or 1))


def _most_varied(sightings: dict[int, Sighting], most: int) -> list[int]:
    """Start from the first picture, and keep adding the one that is least like any so far."""
    planes = np.stack([sighting.plane for sighting in sightings.values()])
    chosen, nearest = [0], np.full(len(planes), np.inf)
    while len(chosen) < min(most, len(planes)):
        nearest = np.minimum(nearest, np.square(planes - planes[chosen[-1]]).sum(axis=(1, 2)))
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
    return [list(sightings)[position] for position in chosen]
