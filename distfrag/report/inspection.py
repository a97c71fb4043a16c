"""The picture of a part that fails: its map, and each defect beside the nearest good patch."""

import math
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from distfrag.differences.inspection import Inspection
from distfrag.differences.standard import Standard
from distfrag.report.panels import BOX_COLOUR, heat, outline, save_figure, show
from distfrag.report.text import drawable, fonts_for

#: Defects in a row, and on a page.
_ACROSS, _A_PAGE = 3, 12
#: The whole image is drawn at up to so many pixels a side.
_SIDE = 900
#: The colours span at most this many thresholds, so that a gross defect does not hide the others.
_RANGE = 4


def draw(
    picture: Image.Image, found: Inspection, standard: Standard, name: str, stem: Path
) -> list[Path]:
    """Save as many pages as the defects need, as PNG files. Give the page of each defect."""
    families, files = fonts_for([name]), []
    with mpl.rc_context({"font.family": families, "font.size": 10, "text.parse_math": False}):
        for page, first in enumerate(range(0, len(found.boxes), _A_PAGE), 1):
            defects = range(len(found.boxes))[first : first + _A_PAGE]
            rows = math.ceil(len(defects) / _ACROSS)
            heights = 1.2 + 5 * float(np.clip(picture.height / picture.width, 0.3, 1)), 2.2 * rows
            figure = Figure(figsize=(12, sum(heights)), layout="constrained")
            above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).ravel()
            above.suptitle(
                f"{drawable(name, families, 60)}\nfails with {found.score:.1f}, "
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
                show(
                    left,
                    close.seen,
                    close.window,
                    f"Defect {defect + 1}: {found.box_scores[defect]:.1f}",
                )
                show(right, close.good, close.window, "Nearest good")
                outline(left, found.boxes[[defect]], numbered=False)
            file = stem.with_name(f"{stem.name}{f'-{page}' * (page > 1)}.png")
            save_figure(figure, file)
            files += [file] * len(defects)
    return files


def _overview(figure: SubFigure, picture: Image.Image, found: Inspection) -> None:
    small, frame = picture.copy(), (0, 0, *picture.size)
    small.thumbnail((_SIDE, _SIDE))
    boxed, mapped = figure.subplots(1, 2)
    count = len(found.boxes)
    show(boxed, small, frame, f"{count} defect{'s' * (count > 1)}")
    outline(boxed, found.boxes)
    show(mapped, small.convert("L"), frame, "How unlike the good images")
    top = min(found.score, _RANGE * found.threshold) or found.score
    bar = heat(mapped, found.map_at(small.size[::-1]), top, "Standard deviations")
    bar.ax.axhline(found.threshold, color=BOX_COLOUR, lw=2)
