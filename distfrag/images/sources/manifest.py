"""List the images in a manifest: a CSV file, or COCO's JSON."""

import logging
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, starmap
from pathlib import Path, PurePosixPath

from distfrag.errors import InputError, listed
from distfrag.images.sources.coco import DRAWN_ON, coco_rows
from distfrag.images.sources.entries import TRAIN, Box, Entry, canonical, split_named
from distfrag.images.sources.lookup import look_up
from distfrag.images.sources.rows import COLUMNS, SIDES, Row, csv_rows

log = logging.getLogger(__name__)

#: Columns that detectors and labelling tools write beside boxes, and that nobody expects read.
_IGNORED = ("score", "probability", "confidence", "width", "height")
#: Columns that hold a box in another form. Whether x and y are its corner or its centre is open.
_OTHER_BOXES = (
    {"x", "y", "w", "h"},
    {"x", "y", "width", "height"},
    {"x_center", "y_center", "width", "height"},
    {"bbox_x", "bbox_y", "bbox_width", "bbox_height"},
    {"bbox"},
)
#: How spreadsheets, R and pandas write the sides of a row that has no box.
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
#: A comma before exactly three digits may mark thousands instead, and is not guessed at.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\Z)")
#: A box whose numbers are all below this is in fractions of its image, which it may overhang.
_FRACTIONS = 1.5


def read_manifest(manifest: Path, *, labelled: bool = True) -> list[Entry]:
    """List a manifest's rows.

    Parameters
    ----------
    manifest
        A CSV or COCO file. The paths in it are absolute or relative to its folder. If none of
        them exists, they are taken to lack their folder or their extension.
    labelled
        Whether it needs a `label` column, and its `split` column counts.

    Returns
    -------
    list of Entry
        One for each row, in order, with labels as typed. Several may be boxes in one photo.
    """
    required = ("path", "label") if labelled else ("path",)
    is_json = manifest.suffix.lower() == ".json"
    rows = list(coco_rows(manifest) if is_json else csv_rows(manifest, required))
    if not rows:
        raise InputError(f"{manifest} lists no images.")
    if labelled:
        _check_unread(manifest, [cells for _, cells in rows])
    else:
        rows = [(place, cells | {"split": ""}) for place, cells in rows]
    entries, problems = _entries(manifest, rows, required)
    if problems:
        raise InputError(listed(f"{manifest} has rows that cannot be used:", problems))
    return entries


def usable_rows(table: Path) -> list[Entry]:
    """List the valid rows of a CSV file that may be no manifest, without any message."""
    required = ("path", "label")
    with suppress(InputError):
        rows = [(at, {c: cells[c] for c in required}) for at, cells in csv_rows(table, required)]
        return _entries(table, rows, required)[0]
    return []


def _entries(
    table: Path, rows: Sequence[Row], required: Sequence[str]
) -> tuple[list[Entry], list[str]]:
    """Give the entries of the rows that can be used, and what is wrong with the others."""
    entries, problems = {}, {}
    if any(cells.get("split") for _, cells in rows):
        required = (*required, "split")
    for index, (_, cells) in enumerate(rows):
        try:
            entries[index] = _entry(cells, table.parent, required)
        except ValueError as error:
            problems[index] = str(error)
    for index, paths in _completions(table, entries):
        entries[index] = replace(
            entries[index], path=canonical(paths[0]), file=table.parent / paths[0]
        )
        if len(paths) > 1:
            problems[index] = f"it could mean {paths[0]} or {paths[1]}; give the whole path"
            del entries[index]
    faults = [f"{rows[index][0]}: {problems[index]}" for index in sorted(problems)]
    return _spaced_alike(list(entries.values())), faults


def _completions(table: Path, entries: dict[int, Entry]) -> list[tuple[int, list[str]]]:
    """Pair rows with the paths that they may stand for, unless some row names its file in full."""
    if any(os.path.isfile(entry.file) for entry in entries.values()):  # noqa: PTH113
        return []
    names = {index: str(PurePosixPath(entry.path)) for index, entry in entries.items()}
    completions = []
    for split in {entry.split for entry in entries.values()}:
        rows = [index for index in entries if entries[index].split == split]
        found = look_up(table, {names[index] for index in rows}, split)
        completions += [(index, found[names[index]]) for index in rows if names[index] in found]
    return completions


def _spaced_alike(entries: list[Entry]) -> list[Entry]:
    """Give labels that differ only in their white space the commonest of their spellings."""
    spellings: dict[tuple[str, ...], str] = {}
    counts = Counter(entry.label for entry in entries)
    usual = {
        label: spellings.setdefault(tuple(label.split()), label)
        for label in sorted(counts, key=lambda label: (-counts[label], label))
    }
    return [e if usual[e.label] == e.label else replace(e, label=usual[e.label]) for e in entries]


def _check_unread(manifest: Path, rows: Sequence[dict[str, str]]) -> None:
    """Name the columns that are not read. To pass over a split would train on its test images."""
    unread = [name for name in rows[0] if name not in ("", DRAWN_ON, *COLUMNS)]
    if "split" not in rows[0]:
        for name in unread:
            splits = {split_named(row[name]) for row in rows} - {None}
            if TRAIN in splits and len(splits) > 1:
                raise InputError(
                    f"If the column {name!r} of {manifest} is the split, call it 'split'."
                )
    if rows[0].keys().isdisjoint(SIDES):
        _refuse_other_boxes(manifest, unread)
    if unread := [name for name in unread if name not in _IGNORED]:
        log.warning(
            "%s: only the columns %s are read, not %s.",
            manifest,
            ", ".join(COLUMNS),
            ", ".join(unread),
        )


def _refuse_other_boxes(manifest: Path, unread: Sequence[str]) -> None:
    for box in _OTHER_BOXES:
        if box <= set(unread):
            raise InputError(
                f"{manifest} seems to have boxes in a form that is not read: "
                f"{', '.join(name for name in unread if name in box)}. Give their edges in pixels, "
                "as the columns left, top, right and bottom. If they are no boxes, rename them."
            )


def _entry(cells: dict[str, str], root: Path, required: Sequence[str]) -> Entry:
    for column in required:
        if not cells.get(column):
            others = ", though other rows have one" if column == "split" else ""
            raise ValueError(f"the {column} is empty{others}")
    split = split_named(cells["split"]) if cells.get("split") else ""
    if split is None:
        raise ValueError(f"the split is {cells['split']!r}, not 'train', 'val' or 'test'")
    path = cells["path"].replace("\\", "/")
    label, group = (canonical(cells.get(column, "")) for column in ("label", "group"))
    file = locate_file(root, path)
    size = cells.get(DRAWN_ON, "")
    return Entry(label, canonical(path), _box(cells), split, group, file, drawn_on=size)


def locate_file(root: Path, path: str) -> Path:
    """Find a listed file, in whichever Unicode form its accented name is stored."""
    if path.isascii():
        return root / path
    # Each name on the way may be in another form, if several systems have written to the folder.
    forms = [
        dict.fromkeys([name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))])
        for name in Path(path).parts
    ]
    return next(filter(Path.exists, starmap(root.joinpath, product(*forms))), root / path)


def _box(cells: dict[str, str]) -> Box:
    sides = [cells.get(side, "") for side in SIDES]
    if all(side.casefold() in _MISSING for side in sides):
        return ()
    try:
        edges = [
            float(_DECIMAL_COMMA.sub(".", side).replace("\N{MINUS SIGN}", "-")) for side in sides
        ]
        left, top, right, bottom = (math.floor(edge + 0.5) for edge in edges)
    except ValueError, OverflowError:
        raise ValueError(
            f"left, top, right and bottom must be four numbers of pixels, not {sides}"
        ) from None
    box = f"the box {','.join(f'{edge:g}' for edge in edges)}"
    if 0 < max(map(abs, edges)) < _FRACTIONS:
        raise ValueError(f"{box} is in fractions of the image; multiply by its size in pixels")
    if right < left or bottom < top:
        raise ValueError(f"{box} is empty: right and bottom are positions, not sizes")
    if right == left or bottom == top:
        raise ValueError(f"{box} is empty: it is less than a pixel wide or high")
    return left, top, right, bottom
