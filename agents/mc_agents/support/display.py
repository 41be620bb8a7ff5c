"""Tables whose text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column of names and then columns of figures. What does not fit is folded, never cut."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        result.add_column(Text(heading), justify="right" if column else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(Text, row))
    return result
