"""Signals from files: a value for each asset and date."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data.availability import RepeatedPeriods, detect_repeated_periods
from allocator.data.files.grids import PARQUET, Grid, as_text, frame_grid, open_grids, read_parquet, rows_grid
from allocator.data.files.layout import NoTableError, is_date_heading, is_symbol_heading, upright, word
from allocator.data.files.tables import Table, read_file, read_frame, read_grid
from allocator.data.membership import Membership, read_membership
from allocator.data.settings import MarketSettings, ReadSettings, SignalSettings
from allocator.data.symbols import symbol_key
from allocator.errors import InputError, listing

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "in", "wahr"), "1")
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "out", "falsch"), "0")
_CHANGES = (
    "Give the columns symbol, start and end; or a row for each change, with its date, the symbol, and 1 for joining "
    "or 0 for leaving."
)
_MAX_MEMBERSHIP_GAP_DAYS = 45  # slower flags in a universe's formula may be derived from accounts


@dataclass(frozen=True)
class Panel:
    values: pd.DataFrame  # by the file's dates, with a column for every asset
    source: str
    is_flags: bool  # only 0 and 1, which hold until they change
    gaps: np.ndarray  # by asset: the usual days between its values
    ended: np.ndarray  # like `values`: the blanks that say a value is unknown, and are not just another asset's date
    is_periodic: bool  # False for flags that are dated on the days on which they take effect
    is_membership: bool  # flags that define the universe, which are public on their dates
    holds_decisions: bool  # only -1, 0 and 1, or the forecast itself
    repeated_periods: RepeatedPeriods | None  # of quarterly or yearly values that are filled forward
    has_only_closed_spans: bool  # of a universe; such a file ends its current members' spans on its own last date

    def fingerprint(self) -> str:
        days = periods.day_numbers(pd.DatetimeIndex(self.values.index))
        return hashlib.sha256(days.tobytes() + np.nan_to_num(self.values.to_numpy(), nan=-9e9).tobytes()).hexdigest()


def load_panels(
    settings: MarketSettings, universe_signals: Collection[str], given_forecast: str | None
) -> tuple[dict[str, Panel], list[str]]:
    """Those of the signals that come from a file or table, and notes on them.

    `universe_signals` are the signals that the universe reads, and `given_forecast` is `forecast.given`.
    """
    panels, notes = {}, list[str]()
    for name, signal in settings.signals.items():
        if signal.file is None:
            continue
        try:
            in_universe = name in universe_signals
            table, layout = _read(signal, name, settings.data.replace(**signal.reading()), in_universe)
            panel, remarks = _panel(table, layout, name, settings, in_universe)
        except InputError as error:
            raise InputError(f"signals.{name}: {error}") from None
        notes += [*table.notes, *remarks]
        panels[name] = replace(panel, holds_decisions=True) if name == given_forecast else panel
    return panels, notes


def _read(signal: SignalSettings, name: str, reading: ReadSettings, in_universe: bool) -> tuple[Table, str | None]:
    """Return the signal's table, and its `Membership.layout` if it has one."""
    source, label, field = signal.file, "its table", signal.column or name
    if isinstance(source, str) and Path(source).suffix.lower() in PARQUET:
        source, label = read_parquet(Path(source)), Path(source).name
    label = Path(source).name if isinstance(source, str) else label
    # Members may come with numbers, such as identifiers or weights, which would pass for the signal's values.
    tries_membership_first = in_universe and not signal.column
    if tries_membership_first and (membership := _find_membership(source, label, reading, field)):
        return Table(membership.flags, label), membership.layout
    try:
        table = (
            read_file(source, reading, field) if isinstance(source, str) else read_frame(source, label, reading, field)
        )
    except NoTableError:
        if not tries_membership_first and (membership := _find_membership(source, label, reading, field)):
            return Table(membership.flags, label), membership.layout
        grid = next(iter(open_grids(Path(source), reading))) if isinstance(source, str) else _spelt(source, label)
        table = read_grid(_as_flags(upright(grid)), reading, field)
    if signal.column and not table.has_field:
        raise InputError(f'{table.source} is no long table with a column "{signal.column}".')
    return table, None


def _find_membership(source: str | pd.DataFrame, label: str, reading: ReadSettings, field: str) -> Membership | None:
    """Return the lists or spans of members in the first grid that has any."""
    grids = open_grids(Path(source), reading) if isinstance(source, str) else [frame_grid(_join_lists(source), label)]
    memberships = (read_membership(grid, reading.day_first, field) for grid in grids)
    return next(filter(None, memberships), None)


def _join_lists(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with each cell that is a collection of symbols as comma-separated text."""

    def join_cell(cell: object) -> object:
        return ",".join(map(str, cell)) if isinstance(cell, list | tuple | set | np.ndarray) else cell

    return table.map(join_cell) if any(map(pd.api.types.is_object_dtype, table.dtypes)) else table


def _spelt(table: pd.DataFrame, label: str) -> Grid:
    table = table.reset_index(names="date") if isinstance(table.index, pd.DatetimeIndex) else table
    return rows_grid([list(map(as_text, row)) for row in (table.columns, *table.to_numpy(dtype=object))], label)


def _as_flags(grid: Grid) -> Grid:
    """A table of yes and no as one of numbers, or a list of dates and symbols with a 1 beside each."""
    cells = grid.body(0, ()).astype(str).apply(lambda column: column.str.strip())
    headed = cells.head(50).map(is_date_heading).any(axis=1)
    header, body = cells.loc[headed.idxmax()], cells.loc[headed.idxmax() + 1 :].copy()
    flags = body.apply(lambda column: column.str.lower().map(_FLAGS))
    is_flag = (flags.notna().sum() > 0.9 * (body != "").sum()) & ~header.map(is_symbol_heading)
    if is_flag.any():
        body.loc[:, is_flag] = flags.loc[:, is_flag].fillna("")
    rows = [header.tolist(), *body.to_numpy().tolist()]
    if is_flag.any() or not any(map(is_symbol_heading, header)):
        return rows_grid(rows, grid.source)
    dated = [head for head in header if is_date_heading(head) or word(head) in ("start", "end", "from", "to")]
    if len(dated) > 1 or any(hint in word(head) for head in dated for hint in ("add", "join", "remov", "start")):
        raise InputError(
            f"{grid.source} seems to list additions, or spans whose columns are not recognized. {_CHANGES}"
        )
    if others := [head for head in header if head and head not in dated and not is_symbol_heading(head)]:
        raise InputError(
            f"{grid.source} has no numbers, and what {listing(others)} means is not known. For a list of members, "
            "keep only the dates and symbols; else give 1 for a member and 0 for none."
        )
    return rows_grid([[*rows[0], "value"], *([*row, "1" if any(row) else ""] for row in rows[1:])], grid.source)


def _panel(
    table: Table, layout: str | None, name: str, settings: MarketSettings, in_universe: bool
) -> tuple[Panel, list[str]]:
    frame, is_universe = table.frame.dropna(how="all"), name == settings.universe
    if table.percent:
        frame = frame / np.where(frame.columns.isin(table.percent), 100, 1)
    matched, cells = _matched(frame.columns, table.source, settings), frame.to_numpy()
    known = ~np.isnan(cells)
    is_flags = bool(np.isin(cells[known], (-1, 0, 1) if is_universe else (0, 1)).all())
    is_lists = is_flags and layout != "spans" and bool((cells[known] == 1).all())
    if is_lists and is_universe and len(cells) > 1 and (known[1:] & known[:-1]).any(axis=1).mean() < 0.5:
        raise InputError(
            f"{table.source} has different members on each date, as if it listed only additions. {_CHANGES}"
        )
    values = frame[list(matched.values())].set_axis(list(matched), axis=1).reindex(columns=list(settings.assets))
    values = values.fillna(0) if is_lists or layout else values
    gaps, ended = _rhythm(values, is_flags)
    is_membership = is_flags and in_universe
    is_membership &= is_universe or is_lists or layout is not None or gaps[0] <= _MAX_MEMBERSHIP_GAP_DAYS
    has_effective_dates = layout == "spans" or (layout == "lists" and is_membership)
    is_periodic = not is_flags or (not has_effective_dates and _has_regular_gaps(pd.DatetimeIndex(frame.index)))
    holds_decisions = bool(np.isin(cells[known], (-1, 0, 1)).all())

    notes = []
    if not is_flags and len(lacking := values.columns[values.isna().all()]):
        notes.append(f"The signal {name} has no value for {listing(lacking)}.")
    if (is_universe or is_membership) and len(
        absent := frame.columns[(cells > 0).any(axis=0)].difference(list(matched.values()))
    ):
        notes.append(
            f"Members of the universe that are no assets, and so are left out: {listing(absent)}. If those are "
            "the ones that failed, the result is too good."
        )
    if is_universe and is_flags:
        counts = (values.ffill() > 0).sum(axis=1)
        reading = "full lists of members" if is_lists else "flags that hold until they change"
        reading = "spans of membership that exclude their ends" if layout == "spans" else reading
        notes.append(
            f"The universe is read as {reading}, last dated {frame.index[-1]:%Y-%m-%d}. It has from {counts.min()} "
            f"to {counts.max()} of the assets."
        )
    panel = Panel(
        values,
        table.source,
        is_flags,
        gaps,
        ended,
        is_periodic,
        is_membership,
        holds_decisions,
        repeated_periods=detect_repeated_periods(values, ("yearly", "quarterly")),
        has_only_closed_spans=is_universe and layout == "spans" and not cells[-1].any(),
    )
    return panel, notes


def _has_regular_gaps(dates: pd.DatetimeIndex) -> bool:
    """Return whether most gaps between `dates` are of one length, up to the days by which months and holidays vary."""
    gaps = np.diff(periods.day_numbers(dates))
    if len(gaps) < 2:
        return False
    median_gap = np.median(gaps)
    return bool(np.mean(np.abs(gaps - median_gap) <= (5 if median_gap > 20 else 2)) >= 0.75)


def _matched(symbols: pd.Index, source: str, settings: MarketSettings) -> dict[str, str]:
    """Each asset's symbol in the file, if it has one."""
    by_key = {symbol_key(str(name)): name for name in symbols} | {str(name): name for name in symbols}
    matched = {}
    for name, asset in settings.assets.items():
        spellings = (name, symbol_key(name), asset.column, symbol_key(asset.column))
        if (found := next((by_key[text] for text in spellings if text in by_key), None)) is not None:
            matched[name] = found
    if not matched:
        raise InputError(
            f"{source} has {listing(symbols, 4)}, but none of the assets {listing(settings.assets, 4)}. Give each "
            "asset a column, or rows of date, symbol and value; among several values, name one as column."
        )
    return matched


def _rhythm(values: pd.DataFrame, is_flags: bool) -> tuple[np.ndarray, np.ndarray]:
    """`Panel.gaps` and `Panel.ended`."""
    days, known = periods.day_numbers(pd.DatetimeIndex(values.index)), values.notna().to_numpy()

    def gap(rows: np.ndarray) -> float:
        return float(np.quantile(np.diff(days[rows]), 0.5, method="lower")) if rows.sum() > 1 else np.nan

    if is_flags:
        return np.full(known.shape[1], np.nan_to_num(gap(np.ones(len(days), dtype=bool)), nan=1)), np.zeros(
            known.shape, dtype=bool
        )
    gaps = np.array([gap(rows) for rows in known.T])
    telling = known.sum(axis=0) >= min(4, max(known.sum(axis=0).max(), 2))
    gaps[~telling] = np.median(gaps[telling]) if telling.any() else 31
    # A blank counts where most assets have a value, and this one has all of its own on such rows.
    last = np.where(known, days[:, None], -np.inf).max(axis=0)
    alive = np.maximum.accumulate(known, axis=0) & (days[:, None] <= last + 1.5 * gaps)
    full = known.sum(axis=1) > 0.6 * alive.sum(axis=1)
    in_step = ~(known & ~full[:, None]).any(axis=0) & (gaps < 1.5 * gap(full))
    return gaps, ~known & full[:, None] & in_step


def changed_after(panel: Panel, date: pd.Timestamp, random: np.random.Generator) -> Panel:
    """For the look-ahead test: later values change assets."""
    values, later = panel.values.to_numpy().copy(), panel.values.index > date
    values[later] = random.permuted(values[later], axis=1) * (1 if panel.is_flags else 1.1)
    return replace(panel, values=pd.DataFrame(values, panel.values.index, panel.values.columns))
