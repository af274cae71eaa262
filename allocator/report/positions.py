"""What was held on a date, and what was traded."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from allocator import periods
from allocator.report.blocks import Cell, Positions, Table
from allocator.report.formats import percent

_MOST_ENTRIES = 72_000  # of the lookup, at about seven bytes each; a date and its cash count as three
_YEAR_ENTRIES = 400  # what the rest of the page takes for each year
_MOST_ASSETS, _MOST_DATES = 10, 60  # of the table
_PERIODS: dict[periods.Frequency, str] = {"monthly": "month", "quarterly": "quarter", "yearly": "year"}


def _period_ends(dates: pd.Index, frequency: periods.Frequency) -> np.ndarray:
    """The first row, and the last of each period."""
    ends = periods.period_ends(pd.DatetimeIndex(dates), frequency)
    return np.union1d(0, np.flatnonzero(np.r_[ends[1:] != ends[:-1], True]))


def _net(traded: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The trades after each of the rows before, up to and including this one."""
    return np.add.reduceat(traded, np.r_[0, rows[:-1] + 1])


def _choices(dates: pd.Index, trade_rows: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """Ever fewer rows, and what they are."""
    yield np.arange(len(dates)), ""
    yield np.union1d(trade_rows, _period_ends(dates, "monthly")), "trade dates and month ends"
    for frequency, noun in _PERIODS.items():
        yield (rows := _period_ends(dates, frequency)), f"{noun} ends"
    while len(rows) > 1:
        yield (rows := rows[::-2][::-1]), "some year ends"


def lookup(holdings: pd.DataFrame, traded: pd.DataFrame, ran_out: pd.Timestamp | None) -> Positions:
    """On every date if the page has the room, and else on the most that fit."""
    held, trades = holdings.to_numpy(), traded.to_numpy()
    trade_rows, counts = np.flatnonzero(trades.any(axis=1)), np.count_nonzero(held, axis=1) + 3
    room = _MOST_ENTRIES - _YEAR_ENTRIES * (holdings.index[-1].year - holdings.index[0].year)
    for rows, kept in _choices(holdings.index, trade_rows):  # noqa: B007
        if counts[rows].sum() <= room and counts[rows].sum() + np.count_nonzero(_net(trades, rows)) <= room:
            break
    with_cash = np.c_[held[rows], 1 - held[rows].sum(axis=1)]
    caption = "Shares of wealth at the close."
    if ran_out:
        caption += (
            f" The account was empty from {ran_out:%Y-%m-%d}; after that, this is what the strategy would have done."
        )
    if kept:
        caption += f" To keep this page small it has only {kept}; holdings.csv has every date."
    label = "Last traded on" if np.isin(trade_rows, rows).all() else "Net trades of the period to"
    names, dates = [*map(str, holdings.columns), "Cash"], list(holdings.index[rows].strftime("%Y-%m-%d"))
    return Positions("Look up a date", names, dates, _sparse(with_cash), _sparse(_net(trades, rows)), label, caption)


def _sparse(shares: np.ndarray) -> list[list[int]]:
    points = np.rint(shares * 1e4).astype(np.int64)
    rows, places = np.nonzero(points)
    pairs = np.c_[places, points[rows, places]].ravel().tolist()
    ends = (2 * np.searchsorted(rows, np.arange(len(points) + 1))).tolist()
    return [pairs[start:end] for start, end in pairwise(ends)]


def by_date(holdings: pd.DataFrame, traded: pd.DataFrame) -> Table:
    """The same at the ends of periods, for print and for readers without scripts."""
    choices = [(_period_ends(holdings.index, frequency), noun) for frequency, noun in _PERIODS.items()]
    rows, noun = next((choice for choice in choices if len(choice[0]) <= _MOST_DATES), choices[-1])
    order = np.argsort(-holdings.abs().mean().to_numpy(), kind="stable")
    named = len(order) if len(order) <= _MOST_ASSETS else _MOST_ASSETS - 1
    groups = {str(holdings.columns[place]): [place] for place in order[:named]}
    groups |= {f"{len(order) - named} more": list(order[named:])} if len(order) > named else {}
    lines: list[list[str | Cell]] = []
    for date, held, trades in zip(
        holdings.index[rows], holdings.to_numpy()[rows], _net(traded.to_numpy(), rows), strict=True
    ):
        sums = ((held[places].sum(), trades[places].sum()) for places in groups.values())
        cells = [Cell(f"{weight:z.1%}", f"{net:+.1%}" if abs(net) >= 5e-4 else "") for weight, net in sums]
        lines.append([f"{date:%Y-%m-%d}", *cells, percent(1 - held.sum())])
    caption = "Small figures are purchases less sales since the date below, as shares of wealth."
    return Table(f"Holdings at each {noun}'s end", ["", *groups, "Cash"], lines[::-1], caption, True, len(lines) > 12)
