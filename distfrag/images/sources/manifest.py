"""List the images in a CSV manifest, as spreadsheets save it."""

import csv
import io
import logging
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, starmap, zip_longest
from pathlib import Path
from typing import Any

from distfrag.errors import InputError, listed
from distfrag.images.sources.entries import TEST, TRAIN, Box, Entry, canonical, split_named
from distfrag.job import read_text

log = logging.getLogger(__name__)

_SIDES = ("left", "top", "right", "bottom")
_COLUMNS = ("path", "label", "split", "group", *_SIDES)
#: Other names for the column `path`.
_PATH_COLUMNS = ("file_name", "filename")
_SEPARATORS = ",;\t|"
#: Rows of titles and notes that may stand above the header.
_HEADER_WITHIN = 20


def read_manifest(manifest: Path, *, labelled: bool = True) -> list[Entry]:
    """List a manifest's rows.

    Parameters
    ----------
    manifest
        A CSV file. The paths in it are absolute, or relative to its folder.
    labelled
        Whether it needs a `label` column, and its `split` column counts.

    Returns
    -------
    list of Entry
        In the order of the rows, with paths and labels as typed.
    """
    required = _COLUMNS[: 1 + labelled]
    entries, problems, unsplit = [], [], []
    records = dict(_records(manifest, required))
    for line, cells in records.items():
        if not labelled:
            cells.pop("split", None)
        try:
            entries.append(_entry(cells, manifest.parent, required))
        except ValueError as error:
            problems.append(f"line {line}: {error}")
        if not cells.get("split"):
            unsplit.append(f"line {line}: the split is empty, though other rows have one")
    if any(entry.split for entry in entries):
        problems += unsplit
    if problems:
        raise InputError(listed(f"{manifest} has rows that cannot be used:", problems))
    if not entries:
        raise InputError(f"{manifest} lists no images under its header.")
    if labelled:
        _check_unread(manifest, list(records.values()))
    return _spaced_alike(entries)


def usable_rows(table: Path) -> list[Entry]:
    """List the rows that label an image, in silence, of a table that may be no manifest."""
    entries, required = [], _COLUMNS[:2]
    with suppress(InputError):
        for _, cells in _records(table, required):
            with suppress(ValueError):
                entries.append(_entry({c: cells[c] for c in required}, table.parent, required))
    return _spaced_alike(entries)


def _spaced_alike(entries: list[Entry]) -> list[Entry]:
    """Give labels that differ only in their white space the commonest of their spellings."""
    spellings: dict[tuple[str, ...], str] = {}
    counts = Counter(entry.label for entry in entries)
    usual = {
        label: spellings.setdefault(tuple(label.split()), label)
        for label in sorted(counts, key=lambda label: (-counts[label], label))
    }
    return [e if usual[e.label] == e.label else replace(e, label=usual[e.label]) for e in entries]


def _records(manifest: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by column."""
    text = read_text(manifest)
    for separator in _SEPARATORS:
        lines = io.StringIO(text, newline=None)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            if header := _find_header(rows, required):
                yield from _under(header, rows, manifest)
                return
        except csv.Error as error:
            raise InputError(f"{manifest}, line {rows.line_num}: {error}.") from None
    raise InputError(f"{manifest} needs a header row with the columns: {', '.join(required)}.")


def _under(header: list[str], rows: Any, manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{manifest} has two columns called {twice[0]!r}.")
    separator, line = rows.dialect.delimiter, rows.line_num + 1
    for row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise InputError(
                f"{manifest}, line {line}, has more cells than the header. "
                f"Put quotes around any that contain {separator!r}."
            )
        if any(_lists_file(cell, separator, manifest.parent) for cell in row if "\n" in cell):
            raise InputError(f'{manifest}, line {line}, has a stray " that swallows the next row.')
        if any(cells) and _column_names(cells) != header:
            yield line, dict(zip_longest(header, cells[: len(header)], fillvalue=""))
        line = rows.line_num + 1


def _lists_file(cell: str, separator: str, root: Path) -> bool:
    """Tell rows that a quote has swallowed from a note of several lines."""
    parts = (part for line in cell.split("\n")[1:] for part in line.split(separator))
    return any(os.path.isfile(root / part.strip().replace("\\", "/")) for part in parts)  # noqa: PTH113


def _check_unread(manifest: Path, rows: Sequence[dict[str, str]]) -> None:
    """Name the columns that are not read. To pass over a split would train on its test images."""
    unread = [name for name in rows[0] if name and name not in _COLUMNS]
    for name in unread if "split" not in rows[0] else ():
        if {TRAIN, TEST} <= {split_named(row[name]) for row in rows}:
            raise InputError(f"If the column {name!r} of {manifest} is the split, call it 'split'.")
    if unread:
        log.warning(
            "%s: only the columns %s are read, not %s.",
            *(manifest, ", ".join(_COLUMNS), ", ".join(unread)),
        )


def _find_header(rows: Iterator[list[str]], required: Sequence[str]) -> list[str] | None:
    for _, row in zip(range(_HEADER_WITHIN), rows, strict=False):
        if set(required) <= set(names := _column_names(row)):
            return names
    return None


def _column_names(row: Sequence[str]) -> list[str]:
    names = [cell.strip().casefold() for cell in row]
    return names if "path" in names else ["path" if n in _PATH_COLUMNS else n for n in names]


def _entry(cells: dict[str, str], root: Path, required: Sequence[str]) -> Entry:
    cells = {column: cell.strip("\0") for column, cell in cells.items()}  # fixed-width padding
    for column in required:
        if not cells.get(column):
            raise ValueError(f"the {column} is empty")
    split = split_named(cells["split"]) if cells.get("split") else ""
    if split is None:
        raise ValueError(f"the split is {cells['split']!r}, not 'train' or 'test'")
    path = cells["path"].replace("\\", "/")
    label, group = (canonical(cells.get(column, "")) for column in ("label", "group"))
    return Entry(label, canonical(path), _box(cells), split, group, locate_file(root, path))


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
    sides = [cells.get(side, "") for side in _SIDES]
    if not any(sides):
        return ()
    try:
        left, top, right, bottom = (math.floor(float(side) + 0.5) for side in sides)
    except (ValueError, OverflowError):
        raise ValueError(
            f"left, top, right and bottom must be four numbers of pixels, not {sides}"
        ) from None
    if right <= left or bottom <= top:
        raise ValueError(
            f"the box {','.join(sides)} is empty: right and bottom are positions, not sizes"
        )
    return left, top, right, bottom
