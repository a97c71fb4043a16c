"""The picture of one decision: where the evidence lies, and the fragments that weighed most."""

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from numpy.typing import NDArray
from skimage.draw import polygon

from distfrag.images.geometry import corners
from distfrag.model.explanation import Explanation
from distfrag.model.sources import Sources, covered
from distfrag.report.text import drawable, fonts_for
from distfrag.settings import TURNED

#: Fragments shown for the winner, and for the runner-up.
_FOR, _AGAINST = 6, 2
#: Characters that fit above one of them.
_COLUMN = 19
_WINNER, _RUNNER_UP = "#0072b2", "#d55e00"  # told apart with any colour vision


def draw(
    explanation: Explanation,
    file: Any,
    format: str,
    sources: Callable[[Sources], NDArray[np.uint8] | None],
) -> None:
    """Save the picture. `sources` gives a whole training image, where the run is at hand."""
    e, said = explanation, explanation.recognition
    leads = e.shares[:, 0] - e.shares[:, 1]
    rows = [*np.flatnonzero(leads > 0)[:_FOR], *np.flatnonzero(leads < 0)[::-1][:_AGAINST]]
    outlines = e.corners()
    families = fonts_for(
        [*e.model.classes, *e.model.sources.path[e.model.fragments.source[e.fragment[rows]]]]
    )

    def name(text: str, width: int = 24) -> str:
        return drawable(text, families, width)

    winner, runner_up = name(said.label[0]), name(said.runner_up[0])
    aspect = float(np.clip(e.model.framing.height / e.model.framing.width, 0.6, 1.5))
    with mpl.rc_context({"font.family": families, "font.size": 9, "text.parse_math": False}):
        figure = Figure(figsize=(13, 2.8 + 6.3 * aspect), layout="constrained")
        stranger = "\nThe image resembles no trained class more than strangers do." * (
            said.familiar.tolist() == [False]
        )
        figure.suptitle(
            f"{winner} ({said.probability[0]:.1%}) rather than "
            f"{runner_up} ({said.runner_up_probability[0]:.1%}){stranger}",
            size=16,
        )
        top, bottom = np.ravel(figure.subfigures(2, 1, height_ratios=[1, 1.15], squeeze=False))
        boxes, heat, balance = top.subplots(1, 3)
        _show(boxes, e, "The fragments that weighed most")
        for number, row in enumerate(rows, 1):
            _outline(boxes, outlines[row], _WINNER if leads[row] > 0 else _RUNNER_UP, str(number))
        _show(heat, e, "Where all the evidence lies")
        _paint(heat, e, leads)
        _balance(balance, leads, winner, runner_up)

        grid = bottom.subplots(2, _FOR + _AGAINST)
        for axes in grid.flat:
            axes.set_axis_off()
        for number, (row, (here, there)) in enumerate(zip(rows, grid.T, strict=False), 1):
            colour, favoured = (_WINNER, winner) if leads[row] > 0 else (_RUNNER_UP, runner_up)
            fragment = e.model.fragments[e.fragment[[row]]]
            source = e.model.sources[fragment.source]
            lines = (
                f"{number}: {abs(leads[row]):+.2g} for",
                name(favoured, _COLUMN),
                f"{'found' if e.found[row] else 'missing'}: NCC {e.ncc[row]:.2f}",
                e.model.framing.channels[fragment.channel[0]]
                + ", mirrored" * bool(e.mirrored[row]),
                *[f"turned {e.turn[row]}°"] * (e.model.framing.search == TURNED),
            )
            _show(here, e, "\n".join(lines), colour)
            _outline(here, outlines[row], colour)
            if (picture := sources(source)) is None:
                picture = _pieces(e, fragment.source[0])
            origin = e.model.classes[source.label[0]], source.path[0]
            _show(
                there,
                e,
                "\n".join(["cut from", *(name(text, _COLUMN) for text in origin)]),
                picture=picture,
            )
            _outline(there, corners(fragment.boxes(), np.zeros(1, int))[0], colour)
        figure.savefig(file, format=format, dpi=100)


def _pieces(e: Explanation, source: int) -> NDArray[np.uint8]:
    """Show what the model keeps of a training image, on pale grey."""
    own = e.model.fragments[e.model.fragments.source == source]
    kept = covered(own, e.model.sources.pixels.shape)[source, 0]
    return np.where(kept, e.model.sources.pixels[source, 0], np.uint8(230))


def _show(
    axes: Axes, e: Explanation, title: str, colour: str = "black", picture: Any = None
) -> None:
    extent = (0, e.model.framing.width, e.model.framing.height, 0)
    axes.imshow(
        e.cut.picture if picture is None else picture, cmap="gray", vmin=0, vmax=255, extent=extent
    )
    axes.set_title(title, size=9 if "\n" in title else 11, color=colour, pad=9)
    axes.set_axis_off()


def _outline(axes: Axes, points: NDArray[np.float64], colour: str, tag: str = "") -> None:
    for edge, width in (("white", 3.2), (colour, 1.8)):
        axes.add_patch(Polygon(points, fill=False, ec=edge, lw=width, clip_on=False))
    if tag:
        axes.text(
            points[0, 0],
            points[0, 1],
            tag,
            color="white",
            size=8,
            ha="center",
            va="center",
            bbox={"fc": colour, "ec": "white", "boxstyle": "circle,pad=0.15"},
        )


def _paint(axes: Axes, e: Explanation, leads: NDArray[np.float64]) -> None:
    """Spread each fragment's lead evenly over its match, and tint the image by the sum."""
    shape = e.model.framing.shape[1:]
    field, areas = np.zeros(shape), np.prod(e.match[:, 2:] - e.match[:, :2], axis=1)
    for points, density in zip(e.corners(), leads / areas, strict=True):
        field[polygon(points[:, 1] - 0.5, points[:, 0] - 0.5, shape)] += density
    tint = np.where(field[..., np.newaxis] > 0, *map(mpl.colors.to_rgba, (_WINNER, _RUNNER_UP)))
    tint[..., 3] = 0.85 * np.abs(field) / (np.abs(field).max() or 1)
    axes.images[0].set_data(np.asarray(e.cut.picture.convert("L")))
    axes.imshow(tint, extent=axes.images[0].get_extent(), interpolation="bilinear")


def _balance(axes: Axes, leads: NDArray[np.float64], winner: str, runner_up: str) -> None:
    """Plot each side's running total, from its strongest fragment down."""
    for side, colour, label in (
        (leads[leads > 0], _WINNER, winner),
        (-leads[leads < 0][::-1], _RUNNER_UP, runner_up),
    ):
        axes.plot(np.append(0, side.cumsum()), color=colour, label=f"for {label}: {side.sum():.3g}")
    axes.set_title(f"The gap is the winner's lead, {leads.sum():.3g}", size=11)
    axes.set(xlabel="fragments, strongest first", ylabel="sum of shares")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
