"""CSV output in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable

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


def csv_file(rows: Iterable[Iterable[object]]) -> bytes:
    """Encode rows as UTF-8, marked as such where Excel would otherwise garble them."""
    text = csv_text(rows)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")
