"""Rows of text as a table."""

from collections.abc import Mapping, Sequence
from io import StringIO

# Wider than any table, so that no column is wrapped or cut, whatever the terminal.
_WIDTH = 1 << 16


def tabulate(rows: Sequence[Mapping[str, str]]) -> str:
    """A heading of the keys, then the rows: the first column flush left, the others flush right.

    A row may leave columns out. Cells are plain text, and never markup.
    """
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first, *others = keys = list({key: None for row in [max(rows, key=len), *rows] for key in row})
    columns = Column(Text(first)), *(Column(Text(key), justify="right") for key in others)
    table, text = Table(*columns, box=None, pad_edge=False), StringIO()
    for row in rows:
        table.add_row(*(Text(row.get(key, "")) for key in keys))
    console = Console(file=text, width=_WIDTH, height=1, color_system=None, force_jupyter=False)
    console.print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
