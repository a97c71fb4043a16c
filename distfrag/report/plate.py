"""A class's plate: each part enlarged, in several of its images, and beside its nearest rival."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.working import Framing
from distfrag.report.figures import OWN, RIVAL, enlarged, outline, rendered
from distfrag.report.text import lettering

#: Images of the class beside each part.
IMAGES = 4
#: In inches: the plate, which spans a page; its margin; and the gaps between pictures and classes.
_WIDTH, _MARGIN, _GAP, _DIVIDE = 7.0, 0.06, 0.05, 0.22
#: In inches: the heading, and a caption with the space below it.
_HEADING, _CAPTION = 0.44, 0.3
#: The height of a row of pictures at most, in inches.
_HIGHEST = 1.25
_DPI = 250
#: Characters of the class's name, and of the rival's.
_NAME, _RIVAL_NAME = 38, 24


@dataclass(frozen=True)
class View:
    """A picture of a working image, and a part's outline in it if there is one to show."""

    picture: Image.Image
    corners: NDArray[np.float64] | None = None  # (corner, x or y), in working pixels


@dataclass(frozen=True)
class Row:
    """One part. The first of its own views, and the rival's, are also enlarged."""

    caption: str
    own: Sequence[View]
    rival: View


def draw_plate(label: str, rival: str, rows: Sequence[Row], framing: Framing, format: str) -> bytes:
    """Draw a class's plate.

    Parameters
    ----------
    label, rival
        The names of the two classes.
    rows
        Its parts or, if none beats chance, one row of views without outlines.
    framing
        Gives the working images' shape.
    format
        `png`, `pdf` or `svg`.

    Returns
    -------
    bytes
        The file's content.
    """
    aspect = float(np.clip(framing.width / framing.height, 0.5, 2))
    images = max(len(row.own) for row in rows)
    spacing = 2 * _MARGIN + _DIVIDE + (images + 1) * _GAP
    side = min(_HIGHEST, (_WIDTH - spacing) / (2 + (images + 1) * aspect))
    own_width = side + images * (_GAP + side * aspect)
    start = _MARGIN + max(own_width, _WIDTH / 2) + _DIVIDE  # of the rival
    size = (
        max(start + side + _GAP + side * aspect + _MARGIN, _WIDTH * 0.85),
        _HEADING + len(rows) * (side + _CAPTION),
    )
    with lettering([label, rival], 8) as name:
        figure = Figure(figsize=size)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0))
        axes.set_axis_off()
        heading = _HEADING - 0.1
        axes.text(_MARGIN, heading, name(label, _NAME), size=11, weight="bold", color=OWN)
        role = "Nearest rival" if rows[0].rival.corners is None else "Nearest rival, best match"
        axes.text(start, heading - 0.16, role, color="0.3")
        axes.text(start, heading, name(rival, _RIVAL_NAME), size=9, weight="bold", color=RIVAL)
        for index, row in enumerate(rows):
            top = _HEADING + index * (side + _CAPTION)
            strip = _Strip(axes, framing, top, side, aspect)
            strip.draw(_MARGIN, row.own, OWN)
            strip.draw(start, [row.rival], RIVAL)
            axes.text(_MARGIN, top + side + 0.06, row.caption, va="top")
        return rendered(figure, format, _DPI)


@dataclass(frozen=True)
class _Strip:
    """A row of pictures, on axes that measure inches from the top left."""

    axes: Axes
    framing: Framing
    top: float
    height: float
    aspect: float

    def draw(self, left: float, views: Sequence[View], colour: str) -> None:
        """Draw the first view's part enlarged, and then each view whole."""
        if views[0].corners is not None:
            piece = enlarged(views[0].picture, views[0].corners, self.framing)
            corner, size = self._place(piece, piece.size, left, self.height)
            frame = Rectangle((corner[0], corner[1]), *size, fill=False, ec=colour, lw=1.5)
            self.axes.add_artist(frame)
            left += self.height + _GAP
        shape = self.framing.width, self.framing.height
        width = self.height * self.aspect
        for index, view in enumerate(views):
            corner, size = self._place(view.picture, shape, left + index * (width + _GAP), width)
            if view.corners is not None:
                points = corner + view.corners * size / shape
                bounds = Rectangle((corner[0], corner[1]), *size, transform=self.axes.transData)
                for patch in outline(self.axes, points, colour, width=1):
                    patch.set(clip_on=True, clip_path=bounds)

    def _place(
        self, picture: Image.Image, shape: tuple[int, int], left: float, width: float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Fit a picture of some shape in the middle of a cell, and give its corner and size."""
        cell = np.array([width, self.height])
        size = np.min(cell / shape) * np.array(shape)
        x, y = corner = (left, self.top) + (cell - size) / 2
        pixels = picture.resize(np.ceil(size * _DPI).astype(int).tolist(), Image.Resampling.LANCZOS)
        extent = x, x + size[0], y + size[1], y
        self.axes.imshow(pixels.convert("RGBA"), extent=extent, aspect="auto", interpolation="none")
        return corner, size
