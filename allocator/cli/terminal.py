"""Printing. Users' text goes out as text, never as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table as Grid
from rich.text import Text

from allocator.errors import listing, printable
from allocator.report.blocks import Page, Table

if TYPE_CHECKING:
    import pandas as pd


def say(text: str = "", style: str = "", error: bool = False) -> None:
    Console(stderr=error, soft_wrap=True).print(Text(printable(text), style))


def show_table(table: Table) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_header=bool(table.header))
    for place, name in enumerate(table.header or [""] * len(table.rows[0])):
        grid.add_column(
            Text(printable(name)), justify="right" if place and not table.prose else "left", overflow="fold"
        )
    for row in table.cells:
        grid.add_row(*(Text(printable(cell.text)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(grid)


def show_notes(notes: Iterable[str], error: bool = False) -> None:
    for note in notes:
        say(f"Note: {note}", "yellow", error)


def show_roles(assets: Mapping[str, Mapping[str, object]], cash: Mapping[str, str]) -> None:
    """What `init` took each column for."""
    meanings = {"price": "prices", "returns": "returns", "yield": "bond yields", "rate": "deposit rates"}
    for role, meaning in meanings.items():
        names = [
            f"{name} (maturity {asset['maturity']:g})" if "maturity" in asset else name
            for name, asset in assets.items()
            if role in asset
        ]
        if names:
            say(f"Taken as {meaning}: {listing(names, 14)}.")
    for role, column in cash.items():
        say(f"Taken as the {role} of cash: {column}.")
    say("If that is wrong, edit [assets] or run init again with --as.")


def show_columns(facts: "pd.DataFrame") -> None:
    """The result of `inspection.describe`."""
    rows, remarks = [], []
    for name, (count, first, last, frequency, gaps, jumps) in facts.iterrows():
        span = [f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"] if count else ["", ""]
        rows.append([str(name), f"{count:,}", *span, frequency, str(len(gaps)), str(len(jumps))])
        remarks += [f"{name}: the longest gap is from {start:%Y-%m-%d} to {end:%Y-%m-%d}." for start, end in gaps[:1]]
        remarks += [f"{name}: suspicious jump on {date:%Y-%m-%d}, from {a:g} to {b:g}." for date, a, b in jumps[:2]]
    show_table(Table("", ["Column", "Values", "First", "Last", "Frequency", "Gaps", "Jumps"], rows))
    for remark in remarks:
        say(remark)


def show_page(page: Page, notes: Iterable[str], written: Path, every_table: bool = False) -> None:
    """A page's title, the first or every table of its opening, its verdict, and where the whole of it is."""
    say(page.title, "bold")
    say(page.subtitle)
    if page.tested:
        say(page.tested)
    tables = [block for block in page.sections[0].blocks if isinstance(block, Table)]
    if every_table:
        say()
    for table in tables if every_table else tables[:1]:
        if table.rows and every_table:
            say(f"{table.title}: see the page for all {len(table.rows)} rows." if table.folded else table.title, "bold")
        if table.rows and not table.folded:
            show_table(table)
    if page.verdict:
        say(page.verdict.headline, "bold")
        for reason in page.verdict.reasons:
            say(reason)
    show_notes(notes)
    say(f"Wrote {written}")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    console = Console(stderr=True)
    columns = TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
