"""Rows in aligned columns. Rich's tables take seconds for the thousands of nodes in a model."""

import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

from .terminal import printable

_GAP = "  "
_LEAST_ROOM = 30  # with less than this for the last column, the terminal breaks the lines


def print_table(
    rows: Sequence[Sequence[object]], header: Sequence[str] = (), numbers: range = range(0)
) -> None:
    """`numbers` are the columns to align right. In a terminal, the last column wraps."""
    table = [list(map(printable, row)) for row in [header, *rows] if row]
    widths = [max(map(_width, column)) for column in zip_longest(*table, fillvalue="")]
    indent = sum(width + len(_GAP) for width in widths[:-1] if width)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    for row in table:
        cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=False)):
            padding = " " * (width - _width(cell))
            if width:  # a column that is empty throughout takes no room
                cells.append(padding + cell if index in numbers else cell + padding)
        if len(row) == len(widths) and _LEAST_ROOM <= room < len(row[-1]):
            cells[-1] = f"\n{' ' * indent}".join(textwrap.wrap(row[-1], room))
        print(_GAP.join(cells).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))
