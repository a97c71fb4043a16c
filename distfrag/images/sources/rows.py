"""Read the rows of a CSV file, as spreadsheets save it and under the usual column names."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from distfrag.errors import InputError
from distfrag.job import read_text

#: A row's place in its file, such as "line 3", and its cells by column.
type Row = tuple[str, dict[str, str]]

SIDES = ("left", "top", "right", "bottom")
#: The columns that are read, with their other names, the likeliest first. Case, spaces, hyphens
#: and underscores do not count.
COLUMNS = {
    "path": (
        *("filepath", "imagepath", "imgpath", "filename", "imagename", "file", "image", "img"),
        *("imageid", "id"),
    ),
    "label": ("classname", "class", "category"),
    "split": (),
    "group": (),
    "left": ("xmin", "x1"),
    "top": ("ymin", "y1"),
    "right": ("xmax", "x2"),
    "bottom": ("ymax", "y2"),
}
_PATH_NAMES = {"path", *COLUMNS["path"]}
_SEPARATORS = ",;\t|"
#: What distfrag's own tables put before text that a spreadsheet would run as a formula.
_ESCAPE = re.compile(r"^'(?=[=+\-@])")
#: Rows of titles and notes that may stand above the header.
_HEADER_WITHIN = 20


class NoHeaderError(InputError):
    """A table lacks a column that is required."""


def csv_rows(table: Path, required: Sequence[str]) -> Iterator[Row]:
    """Yield the rows under the first header that has the required columns.

    Parameters
    ----------
    table
        A text file, with any of the usual separators.
    required
        Keys of `COLUMNS`.

    Yields
    ------
    Row
        With the columns that are read under our names. Empty rows are left out.

    Raises
    ------
    NoHeaderError
        If none of the first rows has those columns.
    """
    text = read_text(table)
    nearest: list[str] = []  # the first row with some of the columns
    for separator in _SEPARATORS:
        lines = io.StringIO(text, newline=None)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in islice(rows, _HEADER_WITHIN):
                header = _column_names(row)
                if set(required) <= set(header):
                    yield from _under(header, rows, table)
                    return
                if not nearest and set(required) & set(header):
                    nearest = row
        except csv.Error as error:
            raise InputError(f"{table}, line {rows.line_num}: {error}.") from None
    found = f" Its columns are {', '.join(nearest[:12])}: rename one." if nearest else ""
    raise NoHeaderError(
        f"{table} needs a header row with the columns: {', '.join(required)}.{found}"
    )


def _under(header: list[str], rows: Any, table: Path) -> Iterator[Row]:
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise InputError(f"{table} has two columns called {twice[0]!r}.")
    separator = rows.dialect.delimiter
    line = rows.line_num + 1  # where the next row starts
    for row in rows:
        cells = [_ESCAPE.sub("", cell.strip().strip("\0")) for cell in row]  # NUL is padding
        if any(cells[len(header) :]):
            raise InputError(
                f"{table}, line {line}, has more cells than the header. "
                f"Put quotes around any that contain {separator!r}."
            )
        if any(_lists_file(cell, separator, table.parent) for cell in row if "\n" in cell):
            raise InputError(f'{table}, line {line}, has a stray " that swallows the next row.')
        record = dict(zip_longest(header, cells[: len(header)], fillvalue=""))
        # Tables that were joined repeat their header.
        repeats = _plain(record["path"]) in _PATH_NAMES and _column_names(cells) == header
        if any(cells) and not repeats:
            yield f"line {line}", record
        line = rows.line_num + 1


def _lists_file(cell: str, separator: str, root: Path) -> bool:
    """Tell rows that a quote has swallowed from a note of several lines."""
    parts = (part for line in cell.split("\n")[1:] for part in line.split(separator))
    return any(os.path.isfile(root / part.strip().replace("\\", "/")) for part in parts)  # noqa: PTH113


def _column_names(row: Sequence[str]) -> list[str]:
    """Give our names to the columns that are read.

    >>> _column_names(["ID", "File name", "Class", "x_min", "Note"])
    ['id', 'path', 'label', 'left', 'note']
    """
    plain = [_plain(cell) for cell in row]
    ours = {
        next((name for name in (column, *others) if name in plain), None): column
        for column, others in COLUMNS.items()
    }
    return [ours.get(name, cell.strip().casefold()) for name, cell in zip(plain, row, strict=True)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
