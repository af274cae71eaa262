"""The two layouts in which an index's past members are published: a list for each date, and spans for each symbol."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from allocator.data.files.dates import settle, spelling
from allocator.data.files.grids import Grid
from allocator.data.files.layout import VALUES, is_date_heading, is_symbol_heading, word
from allocator.data.files.numbers import is_missing
from allocator.data.symbols import symbol_key
from allocator.errors import InputError

_MAX_TITLE_ROW_COUNT = 50
_HEADING_PREFIX = r"(?:date|effective|valid|member(?:ship)?|mbr|index)?"
_HEADING_SUFFIX = r"(?:date|dt|on)?"
_START_HEADING = re.compile(
    rf"{_HEADING_PREFIX}(?:start|begin|from|since|first|added|addition|joined|entry|inclusion|in){_HEADING_SUFFIX}"
)
_END_HEADING = re.compile(
    rf"{_HEADING_PREFIX}(?:end|ending|to|thru|through|until|last|removed|removal|deleted|deletion|dropped|left|exit"
    rf"|exclusion|out){_HEADING_SUFFIX}"
)
_LIST_HEADING = re.compile(r"(?:index)?(?:ticker|symbol|member|constituent|component|holding|stock|asset)s?(?:list)?")
_LIST_DELIMITER = re.compile(r"[,;|\n]")
_OPEN_END = re.compile(r"present|current|now|today|active|nat|9999.*|.*[-/.]9999", re.IGNORECASE)
_EARLIEST_DATE = np.datetime64("1700-01-01")  # the start of a span that states none
_LATEST_DATE = np.datetime64("2099-01-01")  # databases write an open end as such a date, or a later one


class Membership(NamedTuple):
    """`flags` has a column for each symbol, and a row for each date on which the members are stated or change."""

    flags: pd.DataFrame
    layout: Literal["lists", "spans"]


def read_membership(grid: Grid, day_first: bool | None, signal_name: str) -> Membership | None:
    """Return the members that `grid` lists, or None if it has neither layout.

    Spans with a further column named `signal_name` are the periods of that column's values, and no membership.
    """
    for header_index, header in enumerate(grid.top[:_MAX_TITLE_ROW_COUNT]):
        span_columns = _find_span_columns(header)
        other_headings = [word(heading) for index, heading in enumerate(header) if index not in span_columns]
        if span_columns and not {word(signal_name), *VALUES}.intersection(other_headings):
            return Membership(
                _read_spans(_read_body(grid, header_index), span_columns, grid.source, day_first), "spans"
            )
        if list_columns := _find_list_columns(header, grid.top[header_index + 1 :]):
            return Membership(
                _read_lists(_read_body(grid, header_index), list_columns, grid.source, day_first), "lists"
            )
    return None


def _read_body(grid: Grid, header_index: int) -> pd.DataFrame:
    cells = grid.body(header_index + 1, ()).astype(str).apply(lambda column: column.str.strip())
    return cells[(cells != "").any(axis=1)]


def _find_span_columns(header: Sequence[str]) -> list[int]:
    """Return the indexes of the columns of symbols, starts and ends; none if one of them is absent."""
    starts, ends = (
        [index for index, heading in enumerate(header) if pattern.fullmatch(word(heading))]
        for pattern in (_START_HEADING, _END_HEADING)
    )
    if len(starts) != 1 or len(ends) != 1:
        return []
    # A ticker is preferred to a company's name or another identifier.
    symbols = [index for index, heading in enumerate(header) if is_symbol_heading(heading)]
    tickers = [index for index, heading in enumerate(header) if _LIST_HEADING.fullmatch(word(heading))]
    symbols = [index for index in symbols if re.match("tic|symbol", word(header[index]))] or symbols or tickers
    return [symbols[0], *starts, *ends] if symbols else []


def _find_list_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the index of the column of dates, then of the columns that hold the lists; none if there are no lists."""
    lists = [index for index, heading in enumerate(header) if _LIST_HEADING.fullmatch(word(heading))]
    dates = [index for index, heading in enumerate(header) if is_date_heading(heading)]
    if len(lists) != 1 or len(dates) != 1:
        return []
    (list_index,) = lists
    # A list that is not quoted runs on into columns without a heading.
    columns = [list_index] if any(header[list_index + 1 :]) else list(range(list_index, len(header)))
    cells = _join_cells([row[index] for index in columns] for row in rows if row[list_index])
    has_other_columns = sum(map(bool, header)) > 2
    if has_other_columns and not word(header[list_index]).endswith(("s", "list")):
        return []
    if any(is_symbol_heading(heading) for index, heading in enumerate(header) if index != list_index):
        return []
    is_list = [len(symbols) > 1 for symbols in _split_lists(cells)]
    return [*dates, *columns] if 2 * sum(is_list) >= len(is_list) > 0 else []


def _join_cells(rows: Iterable[Sequence[str]]) -> list[str]:
    return [",".join(filter(None, row)) for row in rows]


def _split_lists(cells: Sequence[str]) -> list[list[str]]:
    """Split at commas, semicolons or bars. Spaces split only where no cell has those, since "BRK B" is one symbol."""
    split = _LIST_DELIMITER.split if any(map(_LIST_DELIMITER.search, cells)) else str.split
    return [[symbol for item in split(cell) if (symbol := item.strip("[](){}'\" \t\r"))] for cell in cells]


def _parse_dates(cells: pd.Series, source: str, day_first: bool | None) -> np.ndarray:
    """Return the dates of `cells`, whose index is the row's in the file."""
    codes, texts = pd.factorize(cells)

    def describe_cell(text_index: int) -> str:
        return f'{source}, row {cells.index[np.argmax(codes == text_index)] + 1}: "{texts[text_index]}"'

    spellings = []
    for text_index, text in enumerate(texts):
        if (parsed := spelling(text, counts=True)) is None:
            raise InputError(f"{describe_cell(text_index)} is not a date. Write it like 2024-01-31.")
        spellings.append(parsed)
    return settle(spellings, day_first, describe_cell)[codes] if spellings else np.array([], "datetime64[D]")


def _factorize_symbols(symbols: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each symbol's column index and the columns' names. BRK.B and BRK-B share one column."""
    spelling_codes, spellings = pd.factorize(symbols, sort=True)
    key_codes, _ = pd.factorize(spellings.map(symbol_key))
    return key_codes[spelling_codes], list(spellings[np.unique(key_codes, return_index=True)[1]])


def _build_frame(flags: np.ndarray, dates: np.ndarray, symbols: list[str]) -> pd.DataFrame:
    return pd.DataFrame(flags, pd.DatetimeIndex(dates.astype("datetime64[us]"), name="date"), symbols, dtype=float)


def _read_lists(cells: pd.DataFrame, columns: list[int], source: str, day_first: bool | None) -> pd.DataFrame:
    """Return 1 where a symbol is in a date's list, and NaN elsewhere."""
    date_column, *list_columns = columns
    row_dates = _parse_dates(cells[date_column], source, day_first)
    lists = _split_lists(_join_cells(cells[list_columns].to_numpy()))
    lengths = np.array([len(symbols) for symbols in lists])
    if not lengths.all():
        raise InputError(f"{source}, row {cells.index[lengths.argmin()] + 1} lists no member. Fill it in or delete it.")
    dates, date_codes = np.unique(row_dates, return_inverse=True)
    symbol_codes, names = _factorize_symbols(pd.Series([symbol for symbols in lists for symbol in symbols]))
    flags = np.full((len(dates), len(names)), np.nan)
    flags[np.repeat(date_codes, lengths), symbol_codes] = 1
    return _build_frame(flags, dates, names)


def _read_spans(cells: pd.DataFrame, columns: list[int], source: str, day_first: bool | None) -> pd.DataFrame:
    """Return 1 from each span's start until the day before its end, and 0 elsewhere."""
    symbols, start_texts, end_texts = (cells[index] for index in columns)
    if cells.empty or not symbols.all():
        location = "" if cells.empty else f", row {(symbols == '').idxmax() + 1}"
        raise InputError(
            f"{source}{location} has no symbol. Give each span of membership a symbol, a start and an end."
        )
    texts = pd.concat([start_texts, end_texts])
    is_dated = ~(texts.map(is_missing) | texts.map(_OPEN_END.fullmatch).notna()).to_numpy(dtype=bool)
    bounds = np.repeat([_EARLIEST_DATE, _LATEST_DATE], len(cells))
    bounds[is_dated] = _parse_dates(texts[is_dated], source, day_first)
    starts, ends = np.clip(bounds.reshape(2, -1), _EARLIEST_DATE, _LATEST_DATE)
    if (is_reversed := ends < starts).any():
        index = int(is_reversed.argmax())
        raise InputError(
            f"{source}, row {cells.index[index] + 1}: the span of {symbols.iloc[index]} ends on {ends[index]}, before "
            f"its start on {starts[index]}. Give each span of membership its own row."
        )
    symbol_codes, names = _factorize_symbols(symbols)
    ends = _bridge_consecutive_spans(symbol_codes, starts, ends)
    dates = np.unique([starts, ends])
    changes = np.zeros((len(dates), len(names)), dtype=np.int32)
    np.add.at(changes, (np.searchsorted(dates, starts), symbol_codes), 1)
    np.add.at(changes, (np.searchsorted(dates, ends), symbol_codes), -1)
    is_listed = dates < _LATEST_DATE
    return _build_frame(changes.cumsum(axis=0)[is_listed] > 0, dates[is_listed], names)


def _bridge_consecutive_spans(symbol_codes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return `ends`, extended to the symbol's next start where that is at most one weekday later.

    Files whose ends are inclusive split one membership that way, such as at a change of the company's name.
    """
    order = np.lexsort((starts, symbol_codes))
    earlier, later = order[:-1], order[1:]
    is_consecutive = (symbol_codes[earlier] == symbol_codes[later]) & (ends[earlier] < starts[later])
    is_consecutive &= starts[later] <= np.busday_offset(ends[earlier], 1, roll="backward")
    bridged = ends.copy()
    bridged[earlier[is_consecutive]] = starts[later[is_consecutive]]
    return bridged
