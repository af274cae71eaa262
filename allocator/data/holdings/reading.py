"""Reading files, frames and mappings of holdings as lines."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from allocator.data.files.grids import Grid, as_text, open_grids, rows_grid
from allocator.data.files.layout import word
from allocator.data.files.numbers import is_number, read_numbers
from allocator.data.files.tables import stem
from allocator.data.holdings import vocabulary
from allocator.data.holdings.brokers import find_export_date, find_export_tables
from allocator.data.holdings.columns import Columns
from allocator.data.holdings.lines import Figure, HoldingsRows, Line
from allocator.data.holdings.own_format import is_own_format
from allocator.data.holdings.row_reader import TableContext, read_table_lines
from allocator.data.holdings.tables import NoPositionsError, Table, has_figures
from allocator.data.settings import ReadSettings
from allocator.data.symbols import plain_text
from allocator.errors import InputError

HoldingsSource: TypeAlias = str | os.PathLike[str] | Mapping[str, float] | pd.Series | pd.DataFrame
HoldingsSources: TypeAlias = HoldingsSource | Sequence[HoldingsSource] | Mapping[str, HoldingsSource]

MOST_ROWS, MOST_FILES = 100_000, 100


def each_source(sources: HoldingsSources) -> list[tuple[str, Any]]:
    """Each file or table, with a name for its account."""
    if isinstance(sources, Mapping) and any(
        isinstance(one, Mapping | os.PathLike | pd.Series | pd.DataFrame) for one in sources.values()
    ):
        return [(str(name), source) for name, source in sources.items()]
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        sources = [sources]
    if not 1 <= len(sources) <= MOST_FILES:
        raise InputError(f"There are {len(sources)} files of holdings, but there must be from 1 to {MOST_FILES}.")
    paths = [Path(source) if isinstance(source, str | os.PathLike) else None for source in sources]
    stems = [path and stem(path) for path in paths]
    names = [
        (f"{path.absolute().parent.name} {name}" if stems.count(name) > 1 else str(name)) if path else "holdings"
        for path, name in zip(paths, stems, strict=True)
    ]
    numbered = [
        f"{name} {place}" if name == "holdings" and len(names) > 1 and not paths[place - 1] else name
        for place, name in enumerate(names, 1)
    ]
    return list(zip(numbered, sources, strict=True))


def read_lines(
    sources: HoldingsSources, settings: ReadSettings, renamed_headings: Mapping[str, str] | None = None
) -> HoldingsRows:
    """Read one source, a list of them, or a mapping from accounts to them.

    `renamed_headings` maps a heading in the files to the heading that it is read as.
    """
    new_headings = {word(old): new for old, new in (renamed_headings or {}).items() if word(old)}
    result = HoldingsRows([], [])
    for file, (origin, source) in enumerate(each_source(sources)):
        grids = list(_grids(source, settings))
        if not grids:
            raise InputError(f"{source} is empty.")
        lines: list[Line] = []
        sheets = [(grid.source, _read_rows(grid)) for grid in grids]
        decimal = settings.decimal
        if not is_own_format(sheets[0][1]):
            sheets = [(name, _rename_headings(rows, new_headings)) for name, rows in sheets]
        elif grids[0].separator == "," and not _has_decimal_comma(sheets[0][1]):
            decimal = "."
        for index, (table, export_date) in enumerate(_find_dated_tables(sheets, result.skipped)):
            lines += read_table_lines(Columns(table), TableContext(file, origin, index, export_date), result.skipped)
        result.lines.extend(_with_numbers(lines, decimal, grids[0].separator))
    return result


def _find_dated_tables(sheets: Sequence[tuple[str, list[list[str]]]], skipped: list[str]) -> list[tuple[Table, str]]:
    """Return each table of positions with its export date. `sheets` are (source, rows); the unused go to `skipped`."""
    tables: list[tuple[Table, str]] = []
    refusals = []
    for source, rows in sheets:
        try:
            grid_tables = find_export_tables(rows, source)
        except NoPositionsError as error:  # another sheet may have them
            refusals.append(error)
            grid_tables = []
        export_date = find_export_date(rows)
        tables += [(table, export_date) for table in grid_tables]
        if not grid_tables and any(map(has_figures, rows)):
            skipped.append(source)
    if not tables:
        raise next(iter(refusals), None) or InputError(
            f"{sheets[0][0]} has no header with a symbol and a number of shares. Start it with symbol,quantity, or "
            'map its headings to "symbol" and "quantity" in the strategy\'s table orders.columns.'
        )
    return tables


def _read_rows(grid: Grid) -> list[list[str]]:
    cells = grid.body(0, ())
    if len(cells) > MOST_ROWS:
        raise InputError(f"{grid.source} has {len(cells):,} rows, but holdings may have {MOST_ROWS:,}.")
    return [[plain_text(cell) for cell in row] for row in cells.to_numpy().tolist()]


def _has_decimal_comma(rows: list[list[str]]) -> bool:
    return any("," in cell and is_number(cell) for row in rows for cell in row)


def _rename_headings(rows: list[list[str]], new_headings: Mapping[str, str]) -> list[list[str]]:
    if not new_headings:
        return rows
    return [row if has_figures(row) else [new_headings.get(word(cell), cell) for cell in row] for row in rows]


def _grids(source: HoldingsSource, settings: ReadSettings) -> Iterator[Grid]:
    if isinstance(source, str | os.PathLike):
        yield from open_grids(source, settings)
        return
    if isinstance(source, Mapping | pd.Series):
        rows = [("symbol", "quantity"), *source.items()]
    elif isinstance(source, pd.DataFrame):
        frame = source
        if source.index.names != [None] or not pd.api.types.is_integer_dtype(source.index):
            unnamed = "date" if isinstance(source.index, pd.DatetimeIndex) else "symbol"
            frame = source.reset_index(names=[name or unnamed for name in source.index.names], allow_duplicates=True)
        rows = [tuple(frame.columns), *frame.itertuples(index=False)]
    else:
        raise InputError(f"holdings is a {type(source).__name__}, but it must be a file, a mapping or a DataFrame.")
    yield rows_grid([[as_text(cell) for cell in row] for row in rows], "holdings")


def _in_thousands(line: Line) -> Line:
    """Money has no thousandths, so the comma in a balance or a cost of 12,500 is no decimal mark."""
    if "," in line.cost.text and re.fullmatch(r"[1-9]\d{0,2},\d{3}", line.cost.text) and line.cost_is != "each":
        line = line._replace(cost=line.cost._replace(text=line.cost.text.replace(",", "")))
    is_grouped = "," in line.quantity.text and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", line.quantity.text)
    if is_grouped and vocabulary.CASH.fullmatch(line.symbol):
        amount = line.quantity._replace(text=line.quantity.text.replace(",", ""))
        return line._replace(quantity=amount, only_figure=Figure())
    return line


def _with_numbers(lines: list[Line], decimal: str | None, separator: str | None) -> list[Line]:
    """All figures are read together, since one may show the decimal mark of another."""
    if separator == "," and not decimal:
        lines = [_in_thousands(line) for line in lines]
    figures = [(line.quantity, line.price, line.value, line.only_figure, line.cost) for line in lines]
    texts = pd.DataFrame([[figure.text for figure in row] for row in figures], columns=range(5), dtype=str)

    def place(row: int, column: int) -> str:
        return f'{lines[row].place}: "{texts.at[row, column]}" for {lines[row].symbol}'

    numbers = np.column_stack(list(read_numbers(dict(texts.items()), decimal, separator, place).values.values()))
    for index in np.flatnonzero(np.isinf(numbers).any(axis=1))[:1]:
        raise InputError(f"{lines[index].place}: the figures of {lines[index].symbol} must be finite numbers.")
    read = []
    for line, row_figures, row_numbers in zip(lines, figures, numbers.tolist(), strict=True):
        quantity, price, value, only, cost = (
            Figure(figure.text, figure.currency, number) if figure.text else figure
            for figure, number in zip(row_figures, row_numbers, strict=True)
        )
        read.append(line._replace(quantity=quantity, price=price, value=value, only_figure=only, cost=cost))
    return read
