"""The picture of a part that fails: its map, and each defect beside the nearest good patch."""

import math
from itertools import batched
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from distfrag.differences.inspection import Inspection
from distfrag.differences.standard import Standard
from distfrag.report.numbers import counted
from distfrag.report.panels import BOX_COLOUR, heat, outline, save_figure, show
from distfrag.report.text import lettering

#: Defects in a row, and on a page.
_ACROSS, _A_PAGE = 3, 12
#: The whole image is drawn at up to so many pixels a side.
_SIDE = 900
#: The colours span at most this many thresholds, so that a gross defect does not hide the others.
_RANGE = 4


def draw(
    picture: Image.Image, found: Inspection, standard: Standard, name: str, stem: Path
) -> list[Path]:
    """Save as many pages as a part's defects need, as PNG files.

    Parameters
    ----------
    picture, found
        The part's image, and its inspection.
    standard
        Supplies the good patches.
    name
        The heading.
    stem
        The first page's file, without its extension. Later pages add their number.

    Returns
    -------
    list of Path
        The page of each defect.
    """
    files = []
    pages = batched(range(len(found.boxes)), _A_PAGE, strict=False)
    with lettering([name], 10) as drawable:
        for page, defects in enumerate(pages, 1):
            rows = math.ceil(len(defects) / _ACROSS)
            heights = 1.2 + 5 * float(np.clip(picture.height / picture.width, 0.3, 1)), 2.2 * rows
            figure = Figure(figsize=(12, sum(heights)), layout="constrained")
            above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).ravel()
            above.suptitle(
                f"{drawable(name, 60)}\nfails with {found.score:.1f}, "
                f"where up to {found.threshold:.1f} passes",
                size=13,
                wrap=True,
            )
            _overview(above, picture, found)
            panels = below.subplots(rows, 2 * _ACROSS).reshape(-1, 2)
            for axes in panels.ravel():
                axes.set_axis_off()
            for defect, (left, right) in zip(defects, panels, strict=False):
                close = standard.close_up(picture, found, defect)
                title = f"Defect {defect + 1}: {found.box_scores[defect]:.1f}"
                show(left, close.seen, close.window, title)
                show(right, close.good, close.window, "Nearest good")
                outline(left, found.boxes[[defect]], numbered=False)
            file = stem.with_name(f"{stem.name}.png" if page == 1 else f"{stem.name}-{page}.png")
            save_figure(figure, file)
            files += [file] * len(defects)
    return files


def _overview(figure: SubFigure, picture: Image.Image, found: Inspection) -> None:
    frame = 0, 0, *picture.size
    small = picture.copy()
    small.thumbnail((_SIDE, _SIDE))
    boxed, mapped = figure.subplots(1, 2)
    show(boxed, small, frame, counted(len(found.boxes), "defect"))
    outline(boxed, found.boxes)
    show(mapped, small.convert("L"), frame, "How unlike the good images")
    top = min(found.score, _RANGE * found.threshold) or found.score
    bar = heat(mapped, found.map_at(small.size[::-1]), top, "Standard deviations")
    bar.ax.axhline(found.threshold, color=BOX_COLOUR, lw=2)
