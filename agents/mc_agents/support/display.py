"""AgentState and progress bars whose text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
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


@contextmanager
def progress(label: str, total: int, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on stderr that vanishes when done. Yields a function to call with the amount done so far."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    hidden = not (wanted and (console.is_terminal or console.is_jupyter))
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
