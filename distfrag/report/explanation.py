"""The picture of one decision: where the evidence lies, and the parts that it lies in."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from skimage.draw import polygon

from distfrag.images.geometry import corners
from distfrag.images.sources.entries import Box
from distfrag.model.evidence_groups import MOST_GROUPS
from distfrag.model.explanation import Explanation
from distfrag.model.sources import covered
from distfrag.report.figures import OWN, RIVAL, enlarged, outline, rendered
from distfrag.report.numbers import counted
from distfrag.report.text import Name, lettering

#: Characters that fit above one of the groups.
_COLUMN = 26

#: Gives a whole training image, by its index among the model's sources, where the run is at hand.
type SourcePicture = Callable[[int], Image.Image | None]


class Photo(NamedTuple):
    """The whole image in which a finder found the subject."""

    picture: Image.Image  # perhaps reduced
    width: int  # in its own pixels
    height: int


def draw(
    explanation: Explanation, format: str, sources: SourcePicture, photo: Photo | None = None
) -> bytes:
    """Draw one decision.

    Parameters
    ----------
    explanation
        The decision.
    format
        `png`, `svg` or `pdf`.
    sources
        Gives the training images that are shown.
    photo
        Is shown first, with the box that was found in it.

    Returns
    -------
    bytes
        The file's content.
    """
    e, said = explanation, explanation.recognition
    origins = [_origin(e, group) for group in range(len(e.groups))]
    paths = [e.model.sources.path[source] for source, _ in origins]
    aspect = float(np.clip(e.model.framing.height / e.model.framing.width, 0.6, 1.5))
    # In inches: the three rows of pictures, with room for text above and below each.
    heights = [1.0, (2.8 if photo else 3.6) * aspect, 1.45, 1.9, 0.75, 1.9 * aspect, 0.65]
    with lettering([*e.model.classes, *paths], 9) as name:
        figure = Figure(figsize=(13, sum(heights)))
        rows = figure.add_gridspec(
            len(heights), height_ratios=heights, hspace=0, left=0.015, right=0.985, top=1, bottom=0
        )
        rivals = name(said.label[0], _COLUMN), name(said.runner_up[0], _COLUMN)
        figure.suptitle(_headline(e, *rivals), size=16, y=1 - 0.1 / sum(heights))
        columns = 4 if photo else 3
        top = rows[1].subgridspec(1, columns)
        *whole, boxes, heat, balance = (figure.add_subplot(top[at]) for at in range(columns))
        if photo:
            _locate(whole[0], photo, e.cut.box)
        rest = e.leads[~e.groups.members.any(axis=0)].sum()
        _show(boxes, e, f"The evidence by part; {rest:+.2g} lies elsewhere")
        _paint(heat, e)
        _balance(balance, e.leads, *rivals)

        cells = [rows[row].subgridspec(1, MOST_GROUPS, wspace=0.1) for row in (3, 5)]
        for group, points in enumerate(e.groups.corners()):
            source, box = origins[group]
            here, there = (figure.add_subplot(row[group]) for row in cells)
            lead = e.leads[e.groups.members[group]].sum()
            colour, favoured = (OWN, rivals[0]) if lead >= 0 else (RIVAL, rivals[1])
            outline(boxes, points, colour, str(group + 1))
            lines = f"{group + 1}: {abs(lead):+.2g} for", favoured, *_describe(e, group, name)
            here.imshow(enlarged(e.cut.picture, points, e.model.framing).convert("RGB"))
            here.set_title("\n".join(lines), size=9, color=colour, pad=9)
            here.set_axis_off()
            _show_source(there, e, e.groups.part[group], source, sources(source), name)
            outline(there, _corners(box), colour)
        return rendered(figure, format, dpi=100)


def _headline(e: Explanation, winner: str, runner_up: str) -> str:
    said = e.recognition
    headline = (
        f"{winner} ({said.probability[0]:.1%}) rather than "
        f"{runner_up} ({said.runner_up_probability[0]:.1%})"
    )
    if said.familiar.tolist() == [False]:  # None if the model cannot tell
        headline += "\nThe image resembles no trained class more than strangers do."
    return headline


def _locate(axes: Axes, photo: Photo, box: Box) -> None:
    axes.imshow(photo.picture.convert("RGB"), extent=(0, photo.width, photo.height, 0))
    axes.set_title("Where the subject was found", size=11, pad=9)
    axes.set_axis_off()
    outline(axes, _corners(box), OWN)


def _corners(box: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(corners(np.array([box]), np.zeros(1, int))[0])


def _show_source(
    axes: Axes, e: Explanation, part: int, source: int, picture: Image.Image | None, name: Name
) -> None:
    """Show the training image of a part or, if `part` is -1, of one of a place's fragments."""
    sources = e.model.sources
    texts = e.model.classes[sources.label[source]], sources.path[source]
    lines = ["the part in" if part >= 0 else "one of them, cut from"]
    lines += [name(text, _COLUMN) for text in texts]
    _show(axes, e, "\n".join(lines), picture or _pieces(e, source))
    if part >= 0:
        holds = textwrap.fill(e.model.parts.sentence(part), _COLUMN + 4)
        axes.text(0.5, -0.03, holds, transform=axes.transAxes, ha="center", va="top")


def _origin(e: Explanation, group: int) -> tuple[int, NDArray[np.integer]]:
    """Give the source and box of a part or, for another place, of a telling fragment."""
    if (row := e.groups.part[group]) >= 0:
        return e.model.parts.source[row], e.model.parts.box[row]
    rows = np.flatnonzero(e.groups.members[group])
    leads, favoured = e.leads[rows], e.recognition.label[0]
    if leads.sum() < 0:
        leads, favoured = -leads, e.recognition.runner_up[0]
    owners = e.model.classes[e.model.owners[e.fragment[rows]]]
    # One that is found shows what the place looks like, and best if it is of the class it favours.
    found = e.found[rows] & (leads > 0)
    best = np.lexsort((leads, found, found & (owners == favoured)))[-1]
    fragment = e.model.fragments[e.fragment[rows[[best]]]]
    return fragment.source[0], fragment.boxes()[0]


def _describe(e: Explanation, group: int, name: Name) -> list[str]:
    """Say what a group is, in two lines."""
    parts, row = e.model.parts, e.groups.part[group]
    fragments = counted(e.groups.members[group].sum(), "fragment")
    if row < 0:
        return ["another place", fragments]
    return [
        f"{name(parts.label[row], _COLUMN - 8)}, part {parts.rank[row]}",
        f"{'found' if e.groups.found[group] else 'missing'}; {fragments}",
    ]


def _pieces(e: Explanation, source: int) -> Image.Image:
    """Show what the model keeps of a training image, on pale grey."""
    pieces, pixels = e.model.pieces, e.model.sources.pixels
    own = pieces[pieces.source == source]
    kept = covered(replace(own, source=0 * own.source), pixels[:1].shape)[0, 0]
    return Image.fromarray(np.where(kept, pixels[source, 0], np.uint8(230)))


def _show(axes: Axes, e: Explanation, title: str, picture: Image.Image | None = None) -> None:
    extent = (0, e.model.framing.width, e.model.framing.height, 0)
    axes.imshow((picture or e.cut.picture).convert("RGB"), extent=extent)
    axes.set_title(title, size=9 if "\n" in title else 11, pad=9)
    axes.set_axis_off()


def _paint(axes: Axes, e: Explanation) -> None:
    """Spread each fragment's lead evenly over its match, and tint the image by the sum."""
    shape = e.model.framing.shape[1:]
    field = np.zeros(shape)
    areas = np.prod(e.match[:, 2:] - e.match[:, :2], axis=1)
    for points, density in zip(e.corners(), e.leads / areas, strict=True):
        field[polygon(points[:, 1] - 0.5, points[:, 0] - 0.5, shape)] += density
    tint = np.where(field[..., np.newaxis] > 0, *map(mpl.colors.to_rgba, (OWN, RIVAL)))
    tint[..., 3] = 0.85 * np.abs(field) / (np.abs(field).max() or 1)
    _show(axes, e, "Where all the evidence lies", e.cut.picture.convert("L"))
    axes.imshow(tint, extent=axes.images[0].get_extent(), interpolation="bilinear")


def _balance(axes: Axes, leads: NDArray[np.float64], winner: str, runner_up: str) -> None:
    """Plot each side's running total, from its strongest fragment down."""
    for side, colour, label in (
        (leads[leads > 0], OWN, winner),
        (-leads[leads < 0][::-1], RIVAL, runner_up),
    ):
        axes.plot(np.append(0, side.cumsum()), color=colour, label=f"for {label}: {side.sum():.3g}")
    axes.set_title(f"The gap is the winner's lead, {leads.sum():.3g}", size=11)
    axes.set(xlabel="fragments, strongest first", ylabel="sum of shares")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="best")
