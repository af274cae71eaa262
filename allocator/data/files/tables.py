"""From records to a table with one column per series, and `read_table`."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from allocator.data.columns import Column
from allocator.data.files.dates import spelling
from allocator.data.files.grids import (
    COMPRESSED,
    MOST_CELLS,
    PARQUET,
    SUFFIXES,
    WORKBOOKS,
    Grid,
    frame_grid,
    open_grids,
    read_parquet,
)
from allocator.data.files.layout import (
    ADJUSTED,
    CLOSES,
    FIELDS,
    VALUES,
    Layout,
    NoTableError,
    find_layout,
    is_symbol_heading,
    upright,
    word,
)
from allocator.data.files.numbers import is_number
from allocator.data.files.records import Records, read_records
from allocator.data.files.typed import typed_records
from allocator.data.settings import ReadSettings
from allocator.data.symbols import symbol_key
from allocator.errors import InputError, listing
from allocator.frames import as_frame

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    source: str
    rows: pd.Series | None = None  # the file's row number by date
    percent: frozenset[str] = frozenset()
    closes: Mapping[str, pd.Series] = field(default_factory=dict)  # raw, for the columns that are adjusted
    main: str | None = None  # the column that stands for the whole, if the table is about one asset
    notes: tuple[str, ...] = ()
    has_field: bool = False  # it is long, and had the field that was asked for
    volumes: Mapping[str, pd.Series] = field(default_factory=dict)  # in shares, for the columns that stand for an asset
    value_heading: str = ""  # of a long table's column of values

    def column(self, name: str) -> Column:
        closes = self.closes[name].dropna() if name in self.closes else None
        values = self.frame[name]
        return Column(
            name,
            values.dropna() if np.isnan(values.to_numpy()).any() else values,
            self.source,
            self.rows,
            name in self.percent,
            closes,
            volumes=self.volumes.get(name),
            heading=self.value_heading or name,
        )


def read_table(
    path: FilePath | Sequence[FilePath],
    *,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Float columns on ascending dates, from a CSV, TSV, Excel or Parquet file.

    A table with symbols gives one column per symbol. In a folder or list of files, a file about one asset
    gives one column, named after the file. Both prefer the adjusted close. Numbers keep the file's unit, so
    2.5% is 2.5. `attrs["notes"]` lists whatever was left out.
    """
    settings = ReadSettings(day_first=day_first, decimal=decimal, encoding=encoding, sheet=sheet)
    if isinstance(path, str | os.PathLike) and not Path(path).is_dir():
        tables = [read_file(path, settings)]
        frame = tables[0].frame
    else:
        files = expand([path] if isinstance(path, str | os.PathLike) else path)
        tables = [read_file(file, settings) for file in files]
        parts = [
            t.frame[t.main].rename(stem(file)) if t.main else t.frame for file, t in zip(files, tables, strict=True)
        ]
        frame = pd.concat(parts, axis=1, sort=True)
        if frame.columns.has_duplicates:
            raise InputError(f"Several files have a column {frame.columns[frame.columns.duplicated()][0]}. Rename one.")
    if notes := [note for table in tables for note in table.notes]:
        frame.attrs["notes"] = notes
    return frame


def expand(paths: Sequence[FilePath]) -> list[Path]:
    """The paths, with each folder replaced by the tables in it."""
    files = []
    for path in map(Path, paths):
        inside = sorted(path.glob("[!.~]*")) if path.is_dir() else None
        files += [path] if inside is None else [file for file in inside if _unpacked(file).suffix.lower() in SUFFIXES]
    if paths and not files:
        raise InputError(f"{listing(paths)} holds no file that ends in {listing(SUFFIXES, 10)}.")
    return files


def stem(path: Path) -> str:
    """A file's name without its ending, or the two of prices.csv.gz."""
    return _unpacked(path).stem


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def read_file(path: FilePath, settings: ReadSettings, wanted: str = "") -> Table:
    """The file's table; in a workbook, that of the first sheet with numbers by date.

    Of a long table with the field `wanted`, only that is read.
    """
    path = Path(path)
    if path.suffix.lower() in PARQUET:
        return read_frame(read_parquet(path), path.name, settings, wanted)
    failures: list[InputError] = []
    grids = map(upright, open_grids(path, settings))
    remaining_grids = _lists_last(grids) if path.suffix.lower() in WORKBOOKS else grids
    for grid in remaining_grids:
        try:
            table = read_grid(grid, settings, wanted)
        except NoTableError as error:
            failures.append(error)
            continue
        _refuse_continued_table(table, remaining_grids, settings, wanted)
        return table
    raise failures[0] if failures else InputError(f"{path.name} is empty.")


def _refuse_continued_table(
    table: Table, later_sheets: Iterable[Grid], settings: ReadSettings, field_name: str
) -> None:
    """Refuse a workbook whose next table has the same columns for other dates, such as one with a sheet per year."""
    for sheet in later_sheets:
        try:
            other = read_grid(sheet, settings, field_name).frame
        except InputError:
            continue
        dates = table.frame.index
        is_outside = (other.index < dates[0]) | (other.index > dates[-1])
        if set(other) == set(table.frame) and is_outside.mean() > 0.9:
            raise InputError(
                f"{sheet.source} continues {table.source}, but only one sheet can be read. Put all rows on one sheet. "
                "To read only one, name it with sheet under [data], or with --sheet."
            )
        return


def _lists_last(sheets: Iterable[Grid]) -> Iterator[Grid]:
    """A short sheet with more words than numbers, such as a list of sources, is the data only if no other is."""
    lists = []
    for sheet in sheets:
        cells = [cell for row in sheet.top[1:] for cell in row if cell and not spelling(cell)]
        if len(sheet.top) < 30 and 2 * sum(map(is_number, cells)) <= len(cells):
            lists.append(sheet)
        else:
            yield sheet
    yield from lists


def read_frame(table: Any, source: str, settings: ReadSettings, wanted: str = "") -> Table:
    """A table from Python or Parquet. Only one that spells its dates or numbers as text is read like a file."""
    frame = as_frame(table, source)
    if frame.empty:
        raise InputError(f"{source} is empty.")
    if isinstance(frame.index, pd.DatetimeIndex) and (typed := typed_records(frame, source)):
        return _table(source, *typed, wanted, settings.added_up)
    return read_grid(frame_grid(frame, source), settings, wanted)


def read_grid(grid: Grid, settings: ReadSettings, wanted: str = "") -> Table:
    records, layout = read_records(grid, find_layout(grid), settings)
    return _table(grid.source, records, layout, wanted, settings.added_up)


def _table(source: str, records: Records, layout: Layout, wanted: str, added_up: Collection[str]) -> Table:
    labels = dict(enumerate(layout.names))
    # Unnamed numbers to the left of the dates are row numbers.
    names = {
        place: labels.get(place) or f"column {place + 1}"
        for place, values in records.numbers.items()
        if (labels.get(place) or place > layout.date or not any(layout.names))
        and not (re.search("flag|status|comment", labels.get(place, "").lower()) and np.isnan(values).all())
    }
    if not any(np.isfinite(records.numbers[place]).any() for place in names):
        raise NoTableError(f"{source} has dates, but no numbers beside them.")
    if layout.symbols is not None:
        return _by_header_symbols(source, records, names, layout.symbols)
    if (symbols := _row_symbols(records, labels, names)) is not None:
        asked = {place: name for place, name in names.items() if wanted and word(name) == word(wanted)}
        return replace(_by_row_symbols(source, records, asked or names, symbols), has_field=bool(asked))

    sums = _sums_by_date(source, records, [place for place in names if names[place].casefold() in added_up], names)
    frame = _wide(source, records, list(names.values()), [sums.get(place, records.numbers[place]) for place in names])
    best, raw = _preferred(names)
    about_one = len(names) == 1 or sum(word(name) in FIELDS for name in names.values()) > 1
    main = names[best] if about_one and best is not None else None
    if not any(layout.names) and _are_bars(frame):
        main = frame.columns[3]
    closes = {names[best]: frame[names[raw]]} if best is not None and raw is not None else {}
    percent = frozenset(names[place] for place in records.percent & names.keys())
    volume = _volume(names)
    volumes = {} if main is None or volume is None else {main: frame[names[volume]]}
    return Table(frame, source, _rows(records), percent, closes, main, tuple(records.notes), volumes=volumes)


def _sums_by_date(source: str, records: Records, places: list[int], names: Mapping[int, str]) -> dict[int, np.ndarray]:
    """These columns, with each date's sum on all of its rows. A row that repeats another in full may be a copy."""
    if not places or not records.dates.has_duplicates:
        return {}
    table = pd.DataFrame({place: records.numbers[place] for place in names}).assign(date=records.dates)
    has_both = table[places].fillna(0).any(axis=1) & table.drop(columns=[*places, "date"]).notna().any(axis=1)
    if (copies := table.duplicated() & has_both).any():
        raise InputError(
            f"{source}, row {records.rows[copies.argmax()]} repeats an earlier one. Delete it, or if it is a second "
            "flow, add the two up."
        )
    return {place: table.groupby("date")[place].transform("sum", min_count=1).to_numpy() for place in places}


def _are_bars(frame: pd.DataFrame) -> bool:
    """Whether unnamed columns start with an open, a high, a low and a close."""
    if frame.shape[1] < 4 or (bars := frame.iloc[:, :4].dropna().to_numpy()).size == 0:
        return False
    opens, highs, lows, closes = bars.T
    ordered = (highs >= opens).all() and (opens >= lows).all() and (lows > 0).all() and (highs > lows).any()
    return bool(ordered and np.median(highs / lows) < 1.25 and np.median(np.abs(closes / opens - 1)) < 0.1)


def _preferred(fields: Mapping[int, str]) -> tuple[int | None, int | None]:
    """The column that stands for an asset, and its raw close if that is another."""
    places = {word(name): place for place, name in reversed(list(fields.items()))}
    adjusted, close = (
        next((places[name] for name in names if name in places), None) for names in (ADJUSTED, CLOSES + VALUES)
    )
    if adjusted is not None:
        return adjusted, close
    return (next(iter(fields)) if len(fields) == 1 else close), None


def _volume(fields: Mapping[int, str]) -> int | None:
    """Beside anything but bars, "vol" may be volatility."""
    places = {word(name): place for place, name in fields.items()}
    spellings = ["volume", "pxvolume", *(["vol"] if "high" in places else [])]
    return next((places[name] for name in spellings if name in places), None)


def _by_header_symbols(source: str, records: Records, names: Mapping[int, str], symbols: Sequence[str]) -> Table:
    chosen, raws, traded = [], [], []
    for symbol in dict.fromkeys(symbols[place] for place in names):
        fields = {place: name for place, name in names.items() if symbols[place] == symbol}
        best, raw = _preferred(fields)
        chosen += (
            [(symbol, best)] if best is not None else [(f"{symbol} {name}", place) for place, name in fields.items()]
        )
        raws += [(symbol, raw)] if raw is not None else []
        traded += [(symbol, volume)] if (volume := _volume(fields)) is not None else []
    frame, closes, volumes = (
        _wide(source, records, [name for name, _ in part], [records.numbers[place] for _, place in part])
        for part in (chosen, raws, traded)
    )
    percent = frozenset(name for name, place in chosen if place in records.percent)
    table = Table(frame, source, _rows(records), percent, dict(closes.items()), None, tuple(records.notes))
    return replace(table, volumes=dict(volumes.items()))


def _row_symbols(records: Records, labels: Mapping[int, str], names: Mapping[int, str]) -> pd.Series | None:
    """Whose values each row holds, if the table is long."""
    whole = {
        place: cells
        for place, cells in records.texts.items()
        if is_symbol_heading(labels.get(place, ""))
        or (cells.all() and not re.search("flag|status|comment|note|day|time", word(labels.get(place, ""))))
    }
    headed = [place for place in whole if is_symbol_heading(labels.get(place, ""))]
    varying = sorted(
        (place for place, cells in whole.items() if cells.nunique() > 1), key=lambda place: place not in headed
    )
    generic = any(word(name) in VALUES for name in names.values())
    if not records.dates.has_duplicates and not generic:
        varying = [place for place in varying if place in headed]
    if not varying:
        return whole[headed[0]] if headed and _preferred(names)[0] is not None and len(names) == 1 else None
    keys = pd.DataFrame({place: whole[place].to_numpy() for place in varying[:8]}).assign(date=records.dates)
    distinct, series = len(keys.drop_duplicates()), len(keys.iloc[:, :-1].drop_duplicates())
    for size in range(1, len(varying[:8]) + 1):
        for places in combinations(varying[:8], size):
            # Codes and their labels repeat each other, so take the fewest columns that tell the series apart.
            if len(keys[["date", *places]].drop_duplicates()) == distinct and (
                (set(places) & set(headed) and not generic) or len(keys[list(places)].drop_duplicates()) == series
            ):
                first, *rest = (whole[place] for place in places)
                return first.str.cat(rest, sep=" ") if rest else first
    return None


def _by_row_symbols(source: str, records: Records, names: Mapping[int, str], symbols: pd.Series) -> Table:
    if not symbols.all():
        raise InputError(f"{source}, row {records.rows[(symbols == '').argmax()]} has no symbol. Fill it in.")
    codes, spelt = pd.factorize(symbols)
    same, _ = pd.factorize(spelt.map(symbol_key))
    codes, distinct = same[codes], spelt[np.unique(same, return_index=True)[1]]
    days, dates = pd.factorize(records.dates, sort=True)
    if len(dates) * len(distinct) > MOST_CELLS:
        raise InputError(f"{source} would have more than {MOST_CELLS:,} cells with a column per symbol.")

    def spread(place: int, checked: bool = True) -> pd.DataFrame:
        values = records.numbers[place]
        known = np.flatnonzero(~np.isnan(values))
        wide = np.full((len(dates), len(distinct)), np.nan)
        wide[days[known], codes[known]] = values[known]
        if checked and len(clash := known[wide[days[known], codes[known]] != values[known]]):
            twins = known[(days[known] == days[clash[0]]) & (codes[known] == codes[clash[0]])]
            raise _conflict(source, distinct[codes[clash[0]]], records, values, twins)
        return pd.DataFrame(wide, dates.rename("date"), list(distinct))

    best, raw = _preferred(names)
    suffixes = {place: f" {name}" for place, name in names.items()} if best is None else {best: ""}
    parts = {place: spread(place).add_suffix(suffix) for place, suffix in suffixes.items()}
    percent = frozenset(name for place, part in parts.items() if place in records.percent for name in part)
    closes = {} if raw is None else dict(spread(raw).items())
    table = Table(pd.concat(parts.values(), axis=1), source, None, percent, closes, None, tuple(records.notes))
    if best is None:
        return table
    volume = _volume(names)
    volumes = {} if volume is None else dict(spread(volume, False).items())
    return replace(table, volumes=volumes, value_heading=names[best])


def _wide(source: str, records: Records, names: list[str], columns: list[np.ndarray]) -> pd.DataFrame:
    frame = pd.DataFrame(np.array(columns).reshape(len(names), len(records.dates)).T, records.dates, names, copy=False)
    if frame.columns.has_duplicates:
        raise InputError(f"{source} has two columns named {frame.columns[frame.columns.duplicated()][0]}. Rename one.")
    if records.dates.has_duplicates:
        groups = frame.groupby(level=0)
        if (clashes := groups.max() > groups.min()).any(axis=None):
            date, name = clashes.stack().idxmax()
            values = frame[name].to_numpy()
            raise _conflict(source, name, records, values, np.flatnonzero((records.dates == date) & ~np.isnan(values)))
        return groups.first()
    return frame if records.dates.is_monotonic_increasing else frame.sort_index()


def _rows(records: Records) -> pd.Series:
    return pd.Series(records.rows, records.dates)[~records.dates.duplicated()]


def _conflict(source: str, name: str, records: Records, values: np.ndarray, same: np.ndarray) -> InputError:
    a, b = same[0], same[(values[same] != values[same[0]]).argmax()]
    return InputError(
        f"{source}, rows {records.rows[a]} and {records.rows[b]}: {name} is both {values[a]:.10g} and {values[b]:.10g} "
        f"on the duplicate date {records.dates[a]:%Y-%m-%d}. Keep one row for each date."
    )
