"""What the figures share: colours, outlines, enlarged parts and files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon
from numpy.typing import NDArray
from PIL import Image

from distfrag.images import geometry
from distfrag.images.files.signed import SIGNATURE, write_signed
from distfrag.images.working import Framing

FORMATS = ("png", "pdf", "svg")
OWN, RIVAL = "#0072b2", "#d55e00"  # told apart with any colour vision
#: The longer side of an enlarged part, in pixels.
_ENLARGED = 256

#: The default compression takes several times as long, for files that are a little smaller.
_PNG_OPTIONS: dict[str, Any] = {
    "metadata": {"Software": SIGNATURE},
    "pil_kwargs": {"compress_level": 2},
}


def rendered(figure: Figure, format: str, dpi: int) -> bytes:
    """Give the content of a figure's file. A PNG is signed."""
    file = io.BytesIO()
    options = _PNG_OPTIONS if format == "png" else {}
    figure.savefig(file, format=format, dpi=dpi, **options)
    return file.getvalue()


def write_figure(content: bytes, file: Path) -> None:
    """Write what `rendered` gave. A PNG is converted if the file's extension asks for JPEG."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix.lower() == ".png":
        file.write_bytes(content)
    else:
        write_signed(content, file)


def outline(
    axes: Axes, points: NDArray[np.float64], colour: str, tag: str = "", width: float = 1.8
) -> list[Patch]:
    """Draw a polygon that shows on any picture, with a tag at its first corner."""
    patches: list[Patch] = [
        Polygon(points, fill=False, ec=edge, lw=line, clip_on=False)
        for edge, line in (("white", 1.8 * width), (colour, width))
    ]
    for patch in patches:
        axes.add_artist(patch)  # `add_patch` would take longer to update the axes' limits
    if tag:
        badge = {"fc": colour, "ec": "white", "boxstyle": "circle,pad=0.15"}
        x, y = points[0]
        axes.text(x, y, tag, color="white", size=8, ha="center", va="center", bbox=badge)
    return patches


def enlarged(picture: Image.Image, corners: NDArray[np.float64], framing: Framing) -> Image.Image:
    """Cut an outline, given in working pixels, upright from a picture of the working image.

    Where the outline leaves the picture, the edge is repeated.
    """
    sides = corners[[1, 3]] - corners[0]  # across and down
    lengths = np.linalg.norm(sides, axis=1)
    size = np.maximum(1, np.rint(lengths * _ENLARGED / lengths.max())).astype(int)
    # Resizing does all the filtering, so that turning has only to interpolate.
    scale = _ENLARGED / lengths.max()
    working_size = np.array([framing.width, framing.height])
    low = np.floor(corners.min(axis=0)).clip(0, working_size - 1)
    high = np.ceil(corners.max(axis=0)).clip(low + 1, working_size)
    box = np.append(low, high) * np.tile(picture.size, 2) / np.tile(working_size, 2)
    shape = np.maximum(np.ceil((high - low) * scale), size).astype(int)
    around = picture.resize(shape.tolist(), Image.Resampling.LANCZOS, box.tolist())
    zoom = shape / (high - low)
    matrix = np.eye(3)  # from the upright cut to `around`
    matrix[:2] = np.column_stack([*(sides / size[:, np.newaxis]), corners[0] - low]) * zoom[:, None]
    planes = np.atleast_3d(np.asarray(around)).transpose(2, 0, 1)
    cut = geometry.warp(planes, geometry.affine(matrix=matrix), order=1)[:, : size[1], : size[0]]
    return Image.merge(around.mode, [*map(Image.fromarray, np.rint(cut).astype(np.uint8))])
