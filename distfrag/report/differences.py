"""The picture of a comparison, in the manner of the 2005 paper's Figs. 4 and 5, with the maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.patches import Circle
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import maximum_filter

from distfrag.differences.marks import Differences, Marks
from distfrag.differences.residuals import max_pooled
from distfrag.report.numbers import counted
from distfrag.report.panels import heat, outline, save_figure, show
from distfrag.report.text import lettering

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
    shown = [index for side in sides for index in side[:_SHOWN]]
    aspect = float(np.clip(pictures[0].height / pictures[0].width, 0.6, 1.5))
    white = max(_FAINT, *(marks.strength for marks in found.images if not marks.inspection))
    rows = len(shown) + (found.contrast is not None)
    with lettering(names, 10) as name:
        figure = Figure(
            figsize=(12.6, 0.5 + rows * max(0.5 + 2.7 * aspect, 3)), layout="constrained"
        )
        figure.suptitle(_headline(found, *map(len, sides)), size=16)
        grid = figure.add_gridspec(rows, 4, width_ratios=[1, 1, 1, 1.25])
        if found.contrast is not None:
            _contrast([figure.add_subplot(grid[0, column]) for column in range(3)], found, pictures)
        for row, index in enumerate(shown, rows - len(shown)):
            marks, picture = found.images[index], pictures[index]
            plain, mapped, places = (figure.add_subplot(grid[row, column]) for column in range(3))
            frame = _frame(marks)
            show(plain, picture, frame, f"{'AB'[marks.side]}: {name(names[index], 27)}")
            if index == 0:
                outline(plain, found.boxes)
            show(mapped, picture.convert("L"), frame, "Difference map")
            top = max(marks.strength, marks.inspection.threshold) if marks.inspection else white
            heat(mapped, _visible_map(marks), top or 1, marks.unit.capitalize())
            patches = sum(len(group.weights) for group in marks.groups)
            show(places, picture.convert("L"), frame, f"The {patches} heaviest patches")
            _groups(figure, grid[row, 3], places, marks)
        save_figure(figure, file)


def _headline(found: Differences, in_a: int, in_b: int) -> str:
    if found.different:
        verdict = "What differs"
    elif found.sigma is None:
        verdict = "No difference"
    else:
        verdict = "No significant difference"
    sides = f"A ({in_a}) and B ({in_b})" if in_a + in_b > 2 else "A and B"
    return f"{verdict} between {sides}"


def _contrast(panels: Sequence[Axes], found: Differences, pictures: Sequence[Image.Image]) -> None:
    """Draw each side's mean image, and between them the map of what tells them apart."""
    contrast = np.asarray(found.small_contrast)
    frame = _frame(found.images[0])
    means = []
    for side, axes in enumerate(panels[::2]):
        own = [p for p, marks in zip(pictures, found.images, strict=True) if marks.side == side]
        mean = np.array([p.convert("RGB").resize(contrast.shape[::-1]) for p in own]).mean(axis=0)
        means.append(Image.fromarray(mean.astype(np.uint8)))
        show(axes, means[-1], frame, f"The mean of {'AB'[side]}")
    show(panels[1], means[0].convert("L"), frame, f"Contrast, p = {found.p_value:.3f}")
    heat(panels[1], contrast, max(contrast.max(), 1), "Standard errors")


def _frame(marks: Marks) -> tuple[int, ...]:
    return 0, 0, *marks.shape[::-1]


def _visible_map(marks: Marks) -> NDArray[np.float32]:
    """Give the map at the working size, with marks that would be specks there made larger."""
    if marks.residual is None:
        return marks.small_map
    pooled = max_pooled(marks.residual, marks.small_map.shape)
    return np.asarray(
        np.maximum(marks.small_map, maximum_filter(pooled, 1 + max(pooled.shape) // 70))
    )


def _groups(figure: Figure, where: SubplotSpec, places: Axes, marks: Marks) -> None:
    grid = where.subgridspec(3, 3)
    for index, (group, colour) in enumerate(zip(marks.groups, _COLOURS, strict=False)):
        places.scatter(
            group.locations[:, 0] + 0.5,
            group.locations[:, 1] + 0.5,
            s=22,
            c=colour,
            edgecolors="white",
            linewidths=0.6,
        )
        places.add_patch(
            Circle(tuple(group.locations[0] + 0.5), marks.radius, fill=False, ec=colour, lw=1.2)
        )
        axes = figure.add_subplot(grid[index // 3, index % 3])
        axes.imshow(group.look, cmap="gray", vmin=0, vmax=255)
        axes.set_title(counted(len(group.weights), "patch", "patches"), color=colour, size=9)
        axes.set_axis_off()
