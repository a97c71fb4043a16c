"""Draw pictures, maps and boxes on Matplotlib's axes, for `diff` and `inspect`."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.files.signed import write_signed

BOX_COLOUR = "#00d0ff"


def show(axes: Axes, picture: Image.Image, box: Sequence[int], title: str) -> None:
    """Draw a picture over `(left, top, right, bottom)`."""
    left, top, right, bottom = box
    axes.imshow(picture, cmap="gray", vmin=0, vmax=255, extent=(left, right, bottom, top))
    axes.set(title=title, autoscale_on=False, xticks=[], yticks=[])
    axes.set_axis_on()
    axes.spines[:].set_color("0.7")


def heat(axes: Axes, values: NDArray[np.float32], top: float, unit: str) -> Colorbar:
    """Lay a map over the picture that is shown, and give its colour bar."""
    alpha = 0.55 + 0.4 * (values / top).clip(0, 1)
    extent = axes.images[0].get_extent()
    axes.imshow(values, cmap="inferno", vmin=0, vmax=top, alpha=alpha, extent=extent)
    scale = mpl.cm.ScalarMappable(mpl.colors.Normalize(0, top), "inferno")
    extend = "max" if values.max() > top else "neither"
    return axes.figure.colorbar(
        scale, axes.inset_axes((1.03, 0, 0.04, 1)), label=unit, extend=extend
    )


def outline(axes: Axes, boxes: NDArray[np.int64], *, numbered: bool = True) -> None:
    """Draw `(left, top, right, bottom)` boxes."""
    for number, (left, top, right, bottom) in enumerate(boxes.tolist(), 1):
        axes.add_patch(
            Rectangle((left, top), right - left, bottom - top, fill=False, ec=BOX_COLOUR)
        )
        if numbered:
            tag = {"fc": BOX_COLOUR, "lw": 0, "pad": 1}
            axes.annotate(
                str(number), (right, top), (2, 2), textcoords="offset points", size=8, bbox=tag
            )


def save_figure(figure: Figure, file: Path) -> None:
    """Save a figure as a signed PNG. It is compressed only once, as it is signed."""
    content = io.BytesIO()
    figure.savefig(content, dpi=100, pil_kwargs={"compress_level": 0})
    write_signed(content.getvalue(), file)
