"""Where in a grid the dates, the numbers and their names are."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from allocator.data.files.dates import UNIX_TIME, spelling
from allocator.data.files.grids import Grid, rows_grid
from allocator.data.files.numbers import is_missing, is_number
from allocator.errors import InputError

_DATE_WORD = re.compile(
    r"date|datum|^data$|fecha|time|period|^(day|month|year|(year)?(quarter|qtr)|week|tag|monat|jahr|zeit|yyyy(q|mm)?)$"
)
_SYMBOL_WORD = re.compile(
    r"(ticker|symbol|asset|security|instrument|series|stock|fund|variable|isin|cusip|permno|ric|tic|country)s?"
    r"(id|code|name|symbol)?|id|code|name|location|refarea"
)
# Those that may as well head a series of prices.
_SERIES_WORD = re.compile(r"(asset|security|instrument|series|stock|fund|variable|country)s?")
# A record's fields, the one that best stands for it first.
ADJUSTED = ("adjclose", "adjustedclose", "closeadj", "adjclosingprice", "adjustedprice", "adjprice", "adjusted")
CLOSES = (
    *("close", "closelast", "pxlast", "closeprice", "closingprice", "lastprice", "last", "schluss", "schlusskurs"),
    *("zamkniecie", "cierre", "dernier", "zuletzt", "price", "nav", "kurs"),
)
VALUES = ("obsvalue", "value", "wert")
_OTHER_FIELDS = ("open", "high", "low", "volume", "vol", "pxopen", "pxhigh", "pxlow", "pxvolume", "dividends")
_OPENS = ("eröffnung", "eröffn", "erster", "otwarcie", "apertura", "ouverture", "ouv")
FIELDS = (*ADJUSTED, *CLOSES, *VALUES, *_OTHER_FIELDS, *_OPENS)


class NoTableError(InputError):
    """A file, or one sheet of it, has no numbers by date."""


class Layout(NamedTuple):
    first: int  # row of data
    date: int  # column
    names: list[str]  # by column
    symbols: list[str] | None  # by column, where a second header row says whose field each is
    numeric: list[int]  # columns that hold numbers, or nothing yet, in the top rows
    dates_may_be_counts: bool


def word(name: str) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_symbol_heading(name: str) -> bool:
    return bool(_SYMBOL_WORD.fullmatch(word(name)))


def holds_symbols(name: str, whole: bool, dates_repeat: bool) -> bool:
    """Whether a column of numbers says whose each row is.

    Numbers under "Fund" or "Stocks" are prices, unless they are whole and tell apart the rows of one date.
    """
    return is_symbol_heading(name) and whole and (dates_repeat or not _SERIES_WORD.fullmatch(word(name)))


def is_date_heading(name: str) -> bool:
    return (
        len(name) < 30
        and not name[:1].isdigit()
        and bool(_DATE_WORD.search(word(name)))
        and not re.search(r"\d{4}|update", name.lower())
    )


def upright(grid: Grid) -> Grid:
    """The grid itself, or turned over if its dates run along a row."""
    across = [sum(_is_label(cell) for cell in row[:40]) for row in grid.top[:20]]
    row = across.index(max(across))
    if across[row] < 3:
        return grid
    down = max(
        sum(_is_label(cells[place], False) for cells in grid.top[row + 1 :])
        for place in range(min(len(grid.top[0]), 40))
    )
    filled = [cell for cell in grid.top[row][:40] if cell]
    only_digits = not any(_is_label(cell, False) for cell in filled)
    if (
        across[row] < len(filled) / 2
        or down
        or (only_digits and any(_is_label(cells[0]) for cells in grid.top[row + 1 :]))
    ):
        return grid
    cells = grid.body(row, ())
    dated = [place for place, cell in enumerate(grid.top[row]) if _is_label(cell)]
    labels = cells.iloc[1:, : dated[0]]
    telling = [place for place in labels if labels[place].nunique() > 1][:1] or list(labels)[:1]
    names = ["date", *(labels[telling[0]] if telling else [""] * len(labels))]
    turned = rows_grid([names, *cells[dated].T.to_numpy().tolist()], f"{grid.source} (turned so that dates run down)")
    return Grid(turned.source, turned.top, turned.body, grid.separator)


def _is_label(cell: str, digits: bool = True) -> bool:
    return spelling(cell, digits) is not None


def find_layout(grid: Grid) -> Layout:
    top = grid.top
    date, rows, counts = _date_column(grid)
    others = [place for place in range(len(top[0])) if place != date]

    def has_numbers(row: int) -> bool:
        return any(is_number(top[row][place]) for place in others)

    def has_words(row: int) -> bool:
        return any(not is_number(cell := top[row][place]) and not is_missing(cell) for place in others)

    # A date can stand in a title, with the header still to come.
    while len(rows) > 1 and not has_numbers(rows[0]) and any(map(has_words, range(rows[0] + 1, rows[1]))):
        rows = rows[1:]
    first, sample = rows[0], rows[:: len(rows) // 12 + 1]
    if first and has_numbers(first - 1) and not has_words(first - 1) and re.match(r"\d", top[first - 1][date]):
        first -= 1  # a row of data whose date is misspelt
    numeric, filled = [], []
    for place in others:
        if all(is_number(top[row][place]) for row in (sample[0], sample[-1])):
            numeric.append(place)
            filled.append(place)
            continue
        cells = [cell for row in sample if not is_missing(cell := top[row][place])]
        if 2 * sum(map(is_number, cells)) >= len(cells):
            numeric.append(place)
            if cells:
                filled.append(place)
    names, symbols = _header(top[:first], date, filled or numeric or others)
    names = [*names, *[""] * (len(top[0]) - len(names))]
    if not filled and not any(map(has_numbers, rows)) and len(grid.body(0, ())) <= len(top):
        raise NoTableError(f"{grid.source} has dates, but no numbers beside them.")
    # These stay text until all their cells have been seen.
    numeric = [place for place in numeric if not (is_symbol_heading(names[place]) or names[place] == names[date] != "")]
    return Layout(first, date, names, symbols, numeric, counts)


def _date_column(grid: Grid) -> tuple[int, list[int], bool]:
    """The column, its dated rows, and whether it is headed as dates."""
    found = []
    leftmost = min(place for row in grid.top for place, cell in enumerate(row) if cell)
    width = len(grid.top[0])
    for place in sorted({*range(min(width, 40)), width - 1}):
        cells = [row[place] for row in grid.top]
        headed = any(map(is_date_heading, cells[:50]))
        headed |= place == leftmost and len(cells) > 2 and all(UNIX_TIME.fullmatch(cell) for cell in cells if cell)
        rows = [row for row, cell in enumerate(cells) if cell and spelling(cell, headed or place == leftmost, headed)]
        found.append((place, rows, headed))
    most = max(len(rows) for _, rows, _ in found)
    if not most:
        raise NoTableError(f"{grid.source} has no rows with a date, such as 2024-01-31, near its top.")

    def merit(candidate: tuple[int, list[int], bool]) -> tuple[bool, ...]:
        place, rows, headed = candidate
        cells = [grid.top[row][place] for row in rows]
        has_dates = any(not is_number(cell) or (headed and len(cell) > 4) for cell in cells)
        is_vintage = word(grid.top[0][place]).startswith("realtime")  # FRED's API puts these columns first
        return len(rows) >= 0.6 * most, has_dates, not is_vintage, headed

    return max(found, key=merit)


def _header(above: Sequence[list[str]], date: int, numeric: Sequence[int]) -> tuple[list[str], list[str] | None]:
    """Each column's name, and its symbol if the header has a row of fields and a row of symbols."""
    named = [row for row in above if any(row[place] for place in numeric)]
    if not named:
        return [], None
    filled = [sum(bool(row[place]) for place in numeric) for row in named]
    full = [at for at, count in enumerate(filled) if count == max(filled)]
    headed = [at for at in full if is_date_heading(named[at][date])]
    plain = [at for at in headed if len(named[at][date].split()) <= 2]
    unheaded = [at for at in full if not named[at][date]]
    position = (plain[-1:] or unheaded[:1] or headed[-1:] or full[-1:])[0]
    names = named[position]

    def spread(row: list[str]) -> list[str]:
        """A merged cell names the columns to its right too."""
        cells = list(row)
        for place in range(1, len(cells)):
            cells[place] = cells[place] or (cells[place - 1] if place - 1 != date else "")
        return cells

    def are_fields(row: list[str]) -> bool:
        return 2 * sum(word(spread(row)[place]) in FIELDS for place in numeric) > len(numeric)

    repeated = len({names[place] for place in numeric}) < len(numeric)
    for at, other in [(at, row) for at, row in enumerate(named) if abs(at - position) == 1]:
        if are_fields(names) != are_fields(other):
            fields, symbols = (names, other) if are_fields(names) else (other, names)
            if repeated or is_symbol_heading(symbols[date]) or (not symbols[date] and at == 0 and are_fields(names)):
                return spread(fields), spread(symbols)
        elif repeated:
            return [f"{a} {b}".strip() for a, b in zip(spread(other), names, strict=True)], None
    return names, None
