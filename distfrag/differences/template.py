"""Bring pictures of any size, pose and exposure into the frame of one good picture."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from distfrag.differences.exposure import Exposure, fit_exposure
from distfrag.differences.originals import Pair, picture_of, planes_of, spans
from distfrag.differences.poses import ANY, NONE, Leeway, find_pose, similarity
from distfrag.differences.registration import scaled
from distfrag.differences.warping import Affine, Plane, warp

#: Poses are found at about this many pixels a side, and refined if the frame is so many times that.
_SIDE, _MUCH_LARGER = 110, 4
#: A pose within so many pixels of a whole shift is taken for one, which does not blur.
_WHOLE = 0.3
#: Within so many grey levels of black or white, a pixel may have been clipped.
_CLIPPED = 5


class Sighting(NamedTuple):
    """How a picture lies against the template, at the reduced size."""

    pose: Affine
    size: Leeway
    likeness: float
    exposure: Exposure
    plane: Plane  # its brightness, in the template's frame and exposure


class Placed(NamedTuple):
    """A picture in the template's frame and exposure."""

    picture: Image.Image
    pose: Affine  # from the frame to the picture as it was given


@dataclass(frozen=True)
class Template:
    """A good picture, and how far others may lie from it."""

    picture: Image.Image  # in mode L or RGB
    leeway: Leeway = ANY

    def sight(self, picture: Image.Image) -> Sighting:
        """Find a picture's pose and exposure."""
        small = self._reduced(self._at_scale(picture))
        pose, likeness = find_pose(self._small, small, self.leeway)
        fixed, moved = self._small, warp(small, pose, self._small.shape)
        if self.leeway == NONE:  # no pixels correspond, but their histograms do
            exposure = fit_exposure(
                np.sort(fixed[np.isfinite(moved)]), np.sort(moved[np.isfinite(moved)])
            )
        else:
            exposure = fit_exposure(fixed, moved)
        plane = np.where(np.isnan(moved), fixed, exposure.apply(fixed, moved)[1])
        return Sighting(pose, Leeway.of(pose, fixed.shape, small.shape), likeness, exposure, plane)

    def place(self, picture: Image.Image, sighting: Sighting | None = None) -> Placed:
        """Resample a picture, a tile at a time. The template fills in what it does not show."""
        moving = self._at_scale(picture)
        pose, _, _, exposure, _ = sighting or self.sight(moving)
        pair = Pair(self.picture, moving, scaled(pose, self._factor), exposure)
        if self._factor >= _MUCH_LARGER and self.leeway != NONE:
            fine = pair.registered(self._small[np.newaxis]).affine
            pair = replace(pair, affine=similarity(fine, self.picture.size[::-1]))
        pair, placed = pair.snapped(_WHOLE), Image.new(self.picture.mode, self.picture.size)
        for (left, right), (top, bottom) in itertools.product(*map(spans, placed.size)):
            box = left, top, right, bottom
            fixed, raw = planes_of(self.picture.crop(box)), pair.moved(box, pair.affine)
            moved = exposure.gain * raw + exposure.offset
            # What was clipped may be as bright, or as dark, as the template is there.
            np.maximum(moved, fixed, out=moved, where=raw >= 255 - _CLIPPED)
            np.minimum(moved, fixed, out=moved, where=raw <= _CLIPPED)
            np.copyto(moved, fixed, where=np.isnan(raw))
            placed.paste(picture_of(moved), box)
        return Placed(placed, np.diag([*np.divide(picture.size, moving.size), 1]) @ pair.affine)

    def _at_scale(self, picture: Image.Image) -> Image.Image:
        """Give a picture the template's mode and area."""
        if picture.mode != self.picture.mode:
            picture = picture.convert(self.picture.mode)
        scale = math.sqrt(math.prod(self.picture.size) / math.prod(picture.size))
        width, height = (max(round(side * scale), 1) for side in picture.size)
        if max(abs(width - picture.width), abs(height - picture.height)) <= 1:
            return picture
        return picture.resize((width, height), Image.Resampling.LANCZOS)

    def _reduced(self, picture: Image.Image) -> Plane:
        return np.asarray(picture.reduce(self._factor).convert("L"), np.float32)

    @cached_property
    def _factor(self) -> int:
        size = self.picture.size
        return max(min(round(math.sqrt(math.prod(size)) / _SIDE), min(size) // 16), 1)

    @cached_property
    def _small(self) -> Plane:
        return self._reduced(self.picture)
