"""The picture of a comparison, in the manner of the 2005 paper's Figs. 4 and 5, with the maps."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import maximum_filter

from distfrag.differences.marks import Differences, Marks
from distfrag.differences.residuals import max_pooled
from distfrag.report.text import drawable, fonts_for

#: Images drawn from each side. The JSON and the maps cover all.
_SHOWN = 3
#: Maps that peak under this many grey levels are drawn dimly.
_FAINT = 10
_COLOURS = (
    "#e6194b",
    "#0082c8",
    "#2e9e3e",
    "#f58231",
    "#911eb4",
    "#008080",
    "#d926b8",
    "#9a6324",
    "#000075",
)


def draw(
    found: Differences, pictures: Sequence[Image.Image], names: Sequence[str], file: Path
) -> None:
    """Save a row for each image: itself, its map, its heaviest patches, and their groups."""
    sides = [[i for i, marks in enumerate(found.images) if marks.side == side] for side in (0, 1)]
    shown, families = [index for side in sides for index in side[:_SHOWN]], fonts_for(names)
    aspect = float(np.clip(pictures[0].height / pictures[0].width, 0.6, 1.5))
    white = max(_FAINT, *(marks.strength for marks in found.images))
    with mpl.rc_context({"font.family": families, "font.size": 10, "text.parse_math": False}):
        figure = Figure(
            figsize=(12, 0.5 + len(shown) * max(0.5 + 2.7 * aspect, 3)), layout="constrained"
        )
        counts = (
            f"A ({len(sides[0])}) and B ({len(sides[1])})" if len(found.images) > 2 else "A and B"
        )
        figure.suptitle(
            f"{'What differs' if found.different else 'No difference'} between {counts}", size=16
        )
        grid = figure.add_gridspec(len(shown), 4, width_ratios=[1, 1, 1, 1.25])
        for row, index in enumerate(shown):
            marks, name = found.images[index], names[index]
            plain, heat, places = (figure.add_subplot(grid[row, column]) for column in range(3))
            _show(
                plain, pictures[index], marks, f"{'AB'[marks.side]}: {drawable(name, families, 27)}"
            )
            _show(heat, pictures[index].convert("L"), marks, "Difference map")
            share = _visible_map(marks) / white
            heat.imshow(
                share,
                cmap="inferno",
                vmin=0,
                vmax=1,
                alpha=0.55 + 0.4 * share,
                extent=heat.images[0].get_extent(),
            )
            _show(
                places,
                pictures[index].convert("L"),
                marks,
                f"The {sum(len(group.weights) for group in marks.groups)} heaviest patches",
            )
            _groups(figure, grid[row, 3], places, marks)
        figure.savefig(file, dpi=100)


def _visible_map(marks: Marks) -> NDArray[np.float32]:
    """Give the map at the working size, with marks that would be specks there made larger."""
    if marks.residual is None:
        return marks.small_map
    pooled = max_pooled(marks.residual, marks.small_map.shape)
    return np.asarray(
        np.maximum(marks.small_map, maximum_filter(pooled, 1 + max(pooled.shape) // 70))
    )


def _show(axes: Axes, picture: Image.Image, marks: Marks, title: str) -> None:
    axes.imshow(
        picture,
        cmap="gray",
        vmin=0,
        vmax=255,
        extent=(-0.5, marks.shape[1] - 0.5, marks.shape[0] - 0.5, -0.5),
    )
    axes.set(title=title, autoscale_on=False)
    axes.set_axis_off()


def _groups(figure: Figure, where: SubplotSpec, places: Axes, marks: Marks) -> None:
    grid = where.subgridspec(3, 3)
    for index, (group, colour) in enumerate(zip(marks.groups, _COLOURS, strict=False)):
        places.scatter(
            group.locations[:, 0],
            group.locations[:, 1],
            s=22,
            c=colour,
            edgecolors="white",
            linewidths=0.6,
        )
        places.add_patch(
            mpl.patches.Circle(
                tuple(group.locations[0]), marks.radius, fill=False, ec=colour, lw=1.2
            )
        )
        axes = figure.add_subplot(grid[index // 3, index % 3])
        axes.imshow(group.look, cmap="gray", vmin=0, vmax=255)
        axes.set_title(
            f"{len(group.weights)} patch{'es' * (len(group.weights) > 1)}",
            color=colour,
            size=9,
        )
        axes.set_axis_off()
