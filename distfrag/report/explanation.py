"""The picture of one decision: where the evidence lies, and the parts that it lies in."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from skimage.draw import polygon

from distfrag.images.geometry import corners
from distfrag.model.evidence_groups import MOST_GROUPS
from distfrag.model.explanation import Explanation
from distfrag.model.sources import covered
from distfrag.report.figures import OWN, RIVAL, Name, enlarged, lettering, outline, rendered

#: Characters that fit above one of the groups.
_COLUMN = 26

#: Gives a whole training image, by its index among the model's sources, where the run is at hand.
SourcePicture = Callable[[int], Image.Image | None]


def draw(explanation: Explanation, format: str, sources: SourcePicture) -> bytes:
    """Give the picture, as the content of a `png`, `svg` or `pdf` file."""
    e, said, groups = explanation, explanation.recognition, explanation.groups
    leads = e.shares[:, 0] - e.shares[:, 1]
    origins = [_origin(e, group, leads) for group in range(len(groups))]
    paths = [e.model.sources.path[source] for source, _ in origins]
    aspect = float(np.clip(e.model.framing.height / e.model.framing.width, 0.6, 1.5))
    with lettering([*e.model.classes, *paths], 9) as name:
        winner, runner_up = name(said.label[0], _COLUMN), name(said.runner_up[0], _COLUMN)
        # In inches: the three rows of pictures, with room for text above and below each.
        heights = [1.0, 3.6 * aspect, 1.45, 1.9, 0.75, 1.9 * aspect, 0.65]
        figure = Figure(figsize=(13, sum(heights)))
        rows = figure.add_gridspec(
            len(heights),
            1,
            height_ratios=heights,
            hspace=0,
            left=0.015,
            right=0.985,
            top=1,
            bottom=0,
        )
        stranger = "\nThe image resembles no trained class more than strangers do." * (
            said.familiar.tolist() == [False]
        )
        figure.suptitle(
            f"{winner} ({said.probability[0]:.1%}) rather than "
            f"{runner_up} ({said.runner_up_probability[0]:.1%}){stranger}",
            size=16,
            y=1 - 0.1 / sum(heights),
        )
        boxes, heat, balance = (
            figure.add_subplot(rows[1].subgridspec(1, 3)[at]) for at in range(3)
        )
        rest = leads[~groups.members.any(axis=0)].sum()
        _show(boxes, e, f"The evidence by part; {rest:+.2g} lies elsewhere")
        _show(heat, e, "Where all the evidence lies")
        _paint(heat, e, leads)
        _balance(balance, leads, winner, runner_up)

        cells = [rows[row].subgridspec(1, MOST_GROUPS, wspace=0.1) for row in (3, 5)]
        for group, (points, (source, box)) in enumerate(
            zip(groups.corners(), origins, strict=True)
        ):
            here, there = (figure.add_subplot(row[group]) for row in cells)
            lead = leads[groups.members[group]].sum()
            colour, favoured = (OWN, winner) if lead >= 0 else (RIVAL, runner_up)
            outline(boxes, points, colour, str(group + 1))
            lines = f"{group + 1}: {abs(lead):+.2g} for", favoured, *_describe(e, group, name)
            here.imshow(enlarged(e.cut.picture, points, e.model.framing).convert("RGB"))
            here.set_title("\n".join(lines), size=9, color=colour, pad=9)
            here.set_axis_off()

            row, label = groups.part[group], e.model.classes[e.model.sources.label[source]]
            lines = (
                "the part in" if row >= 0 else "one of them, cut from",
                *(name(text, _COLUMN) for text in (label, paths[group])),
            )
            _show(there, e, "\n".join(lines), sources(source) or _pieces(e, source))
            outline(there, corners(box[np.newaxis], np.zeros(1, int))[0], colour)
            if row >= 0:
                holds = textwrap.fill(e.model.parts.sentence(row), _COLUMN + 4)
                there.text(0.5, -0.03, holds, transform=there.transAxes, ha="center", va="top")
        return rendered(figure, format, dpi=100)


def _origin(
    e: Explanation, group: int, leads: NDArray[np.float64]
) -> tuple[int, NDArray[np.integer]]:
    """Give the source and box of a part or, for another place, of a telling fragment."""
    if (row := e.groups.part[group]) >= 0:
        return e.model.parts.source[row], e.model.parts.box[row]
    rows = np.flatnonzero(e.groups.members[group])
    side, said = 1 if leads[rows].sum() >= 0 else -1, e.recognition
    owners = e.model.classes[e.model.owners[e.fragment[rows]]]
    # One that is found shows what the place looks like, and best if it is of the class it favours.
    found = e.found[rows] & (side * leads[rows] > 0)
    own = found & (owners == (said.label if side > 0 else said.runner_up)[0])
    best = np.lexsort((side * leads[rows], found, own))[-1]
    fragment = e.model.fragments[e.fragment[rows[[best]]]]
    return fragment.source[0], fragment.boxes()[0]


def _describe(e: Explanation, group: int, name: Name) -> list[str]:
    """Say what a group is, in two lines."""
    parts, row, count = e.model.parts, e.groups.part[group], e.groups.members[group].sum()
    fragments = f"{count:,} fragment{'s' * int(count != 1)}"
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


def _paint(axes: Axes, e: Explanation, leads: NDArray[np.float64]) -> None:
    """Spread each fragment's lead evenly over its match, and tint the image by the sum."""
    shape = e.model.framing.shape[1:]
    field, areas = np.zeros(shape), np.prod(e.match[:, 2:] - e.match[:, :2], axis=1)
    for points, density in zip(e.corners(), leads / areas, strict=True):
        field[polygon(points[:, 1] - 0.5, points[:, 0] - 0.5, shape)] += density
    tint = np.where(field[..., np.newaxis] > 0, *map(mpl.colors.to_rgba, (OWN, RIVAL)))
    tint[..., 3] = 0.85 * np.abs(field) / (np.abs(field).max() or 1)
    axes.images[0].set_data(np.asarray(e.cut.picture.convert("L").convert("RGB")))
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
    axes.legend(frameon=False, loc="lower right")
