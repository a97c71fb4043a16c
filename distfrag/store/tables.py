"""CSV output in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

#: Text that a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA = re.compile(r"\s*(?![+-]?\d+(\.\d+)?\Z)[=+\-@]")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    r"""Format rows, with an apostrophe before text that would be a formula.

    >>> csv_text([["=1+1", "-1", -2.5, "a,b"]])
    '\'=1+1,-1,-2.5,"a,b"\n'
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


def rows_of(table: Mapping[str, NDArray[Any]]) -> Iterable[tuple[Any, ...]]:
    """Turn columns into rows of plain values."""
    return zip(*(column.tolist() for column in table.values()), strict=True)


def csv_file(table: Mapping[str, NDArray[Any]]) -> bytes:
    """Encode columns as UTF-8, marked as such where Excel would otherwise garble them."""
    text = csv_text([table, *rows_of(table)])
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")
