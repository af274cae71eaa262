"""The dated rows of a grid, as numbers and text by column."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.data.files import dates
from allocator.data.files.grids import Grid, as_text
from allocator.data.files.layout import Layout, holds_symbols, is_date_heading, is_symbol_heading, word
from allocator.data.files.numbers import is_missing, is_number, missing, read_numbers
from allocator.data.files.releases import is_release_heading, validate_release_dates
from allocator.data.files.stacked import merge_stacked_tables, validate_separators
from allocator.data.settings import ReadSettings
from allocator.errors import InputError, listing

_SENTINELS = (-99.99, -999.0, -9999.0)
_CRSP_MISSING = r"\.?[A-Z]|-(55|66|77|88|99)(\.0*)?"  # codes for why a return is unknown
_GRAINS = {0: "daily", 1: "monthly", 3: "quarterly", 12: "yearly"}


class Records(NamedTuple):
    dates: pd.DatetimeIndex
    rows: np.ndarray  # in the file, counted from 1
    numbers: dict[int, np.ndarray]
    percent: set[int]
    texts: dict[int, pd.Series]
    notes: list[str]


def read_records(grid: Grid, layout: Layout, settings: ReadSettings) -> tuple[Records, Layout]:
    """Return the records, and `layout` with any columns that a later table in the grid adds."""
    names = layout.names
    coded = [place for place in layout.numeric if re.fullmatch("(dl)?retx?", word(names[place]))]
    body = grid.body(layout.first, () if settings.decimal else [p for p in layout.numeric if p not in coded])
    body, layout, notes = merge_stacked_tables(body, grid, layout)
    for place in coded:
        body[place] = body[place].mask(body[place].str.strip().str.fullmatch(_CRSP_MISSING), "")
    names = [*layout.names, *[""] * (body.shape[1] - len(layout.names))]
    _refuse_second_table(body, grid.source, layout, names)
    body, days = _dated_rows(body, grid, layout, settings, notes)
    _refuse_release_dates(body, grid.source, layout, names)
    index = pd.DatetimeIndex(days.astype("datetime64[us]"), name="date")

    floats = body.select_dtypes(float)
    plain = dict(zip(floats, floats.to_numpy().T, strict=True))
    spelt, texts = {}, {}
    for place in body.columns.difference([*plain, layout.date]):
        known = body[place][~missing(body[place])]
        sample = known.iloc[:: len(known) // 50 + 1]
        is_text = 2 * sum(map(is_number, sample)) < len(sample) or names[place] == names[layout.date] != ""
        if is_symbol_heading(names[place]) and not is_text:
            whole = bool(known.str.strip().str.fullmatch(r"\w+(\.[A-Za-z]+)?").all())
            is_text = holds_symbols(names[place], whole, index.has_duplicates)
        if is_text:
            texts[place] = body[place].str.strip()
        elif names[place] or len(known):
            spelt[place] = body[place]
    numeric = sorted([*spelt, *(place for place in plain if names[place] or not np.isnan(plain[place]).all())])
    if any(names) and (extra := [place for place in numeric if place > layout.date and not any(names[place:])]):
        row = body.index[(~missing(body[extra[0]])).argmax()]
        raise InputError(
            f"{grid.source}, row {row + 1} has more values than the header has names. A number with a "
            "separator in it may need quotes."
        )

    def cell(row: int, place: int) -> str:
        return f'{grid.source}, row {row + 1}: "{body.at[row, place]}" under {names[place] or f"column {place + 1}"}'

    numbers, percent = read_numbers(spelt, settings.decimal, grid.separator, cell)
    numbers = {place: plain[place] if place in plain else numbers[place] for place in numeric}
    for place, values in numbers.items():
        if np.isinf(values).any():
            raise InputError(f"{cell(body.index[np.isinf(values).argmax()], place)} is not a finite number.")
    notes += without_sentinels(numbers, names, grid.source)
    return Records(index, body.index.to_numpy() + 1, numbers, percent, texts, notes), layout


def without_sentinels(numbers: dict[int, np.ndarray], names: list[str], source: str) -> list[str]:
    """Put NaN in place of the numbers that stand for a gap. Returns a note if there were any."""
    low = [place for place, values in numbers.items() if (values <= _SENTINELS[0]).any()]
    marked = [place for place in low if np.isin(numbers[place], _SENTINELS).any()]
    for place in marked:
        numbers[place] = np.where(np.isin(numbers[place], _SENTINELS), np.nan, numbers[place])
    if not marked:
        return []
    return [f"{source}: -99.99, -999 or -9999 is read as missing in {listing(names[place] for place in marked)}."]


def _refuse_second_table(body: pd.DataFrame, source: str, layout: Layout, names: list[str]) -> None:
    """Another column of dates among the numbers starts a table of its own, whose rows may not be the first one's."""
    numeric = set(layout.numeric)
    for place in range(max(numeric, default=0)):
        left, right = sorted([place, layout.date])
        if place in numeric or place not in body or numeric.isdisjoint(range(left, right)):
            continue
        cells = body[place].str.strip()
        filled = cells[cells != ""]
        spaced = not names[right - 1] and missing(body[right - 1]).all()
        if not (spaced or not names[place] or is_date_heading(names[place])) or not filled.is_unique:
            continue
        dated = len(filled) and all(dates.spelling(cell, counts=True) for cell in filled.iloc[:20])
        own = body[layout.date].str.strip()
        differs = (cells != own) & ((cells != "") if place > layout.date else (own != ""))
        if dated and differs.any() and (cells.iloc[: len(filled)] != "").mean() > 0.8:
            row = differs.idxmax()
            raise InputError(
                f'{source}, row {row + 1}: column {place + 1} has the date "{cells[row]}" beside '
                f'"{body.at[row, layout.date]}", so there seem to be two tables side by side. Save each as a file of '
                "its own; or if there is only one, delete that column."
            )


def _refuse_release_dates(body: pd.DataFrame, source: str, layout: Layout, names: list[str]) -> None:
    if is_release_heading(names[layout.date]):
        return
    for index, name in enumerate(names):
        if is_release_heading(name):
            cells = body[index][~missing(body[index])].map(as_text).str.strip()
            if all(dates.spelling(cell) for cell in cells.iloc[:20]):
                validate_release_dates(source, name, cells, body[layout.date].str.strip())


def _dated_rows(
    body: pd.DataFrame, grid: Grid, layout: Layout, settings: ReadSettings, notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of data and their dates. Any other row with numbers is an error, or else gets a note."""
    codes, labels = pd.factorize(body[layout.date])
    spellings = [
        dates.spelling(label, counts=layout.dates_may_be_counts) for label in dates.with_quarters_spelt(labels.tolist())
    ]
    grains = np.array([-1 if item is None else item.months for item in spellings])[codes]
    keep = grains >= 0
    last = np.flatnonzero(keep)[-1]

    strays = np.flatnonzero(~keep)
    title_rows = {row: cells[0] for row, cells in enumerate(grid.top[: layout.first])}
    validate_separators(grid, title_rows | body.iloc[strays, 0].map(as_text).to_dict())
    for position, row in zip(strays, body.iloc[strays].to_numpy(dtype=object) if len(strays) else (), strict=True):
        label, number = str(row[layout.date]).strip(), body.index[position] + 1
        cells = {place: text for place in layout.numeric if not is_missing(text := str(row[place]).strip())}
        if any(map(is_number, cells.values())):
            if position < last or re.match(r"\d", label):
                raise InputError(f'{grid.source}, row {number}: "{label}" is not a date. Correct it or delete the row.')
            notes.append(f"{grid.source}: row {number} has numbers but no date, and is left out.")

    usual = np.bincount(grains[keep]).argmax()
    if (coarser := keep & (grains > usual)).any():
        if usual == 0 and (grains[coarser] == 1).any():
            position = (coarser & (grains == 1)).argmax()
            raise InputError(f'{grid.source}, row {body.index[position] + 1}: "{labels[codes[position]]}" has no day.')
        kinds = listing(_GRAINS[grain] for grain in np.unique(grains[coarser]))
        notes.append(f"{grid.source}: {coarser.sum()} {kinds} rows among the {_GRAINS[int(usual)]} ones are left out.")
        keep &= ~coarser

    body, codes = (body, codes) if keep.all() else (body[keep], codes[keep])
    used, inverse = np.unique(codes, return_inverse=True)

    def cell(place: int) -> str:
        return f'{grid.source}, row {body.index[(inverse == place).argmax()] + 1}: "{labels[used[place]]}"'

    known = [item for code in used if (item := spellings[code]) is not None]
    return body, dates.settle(known, settings.day_first, cell)[inverse]
