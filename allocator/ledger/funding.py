"""An account's flows and inflation, on the rows of a backtest."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from allocator import periods
from allocator.errors import InputError, listing
from allocator.ledger.account import AccountSettings, Flow
from allocator.periods import Frequency

_LONGEST_GAP = pd.Timedelta(days=366)  # for which a price index is taken to stand still


@dataclass(frozen=True)
class Funding:
    """Arrays are by row of the market."""

    start_value: float
    amounts: np.ndarray
    shares: np.ndarray  # of the value before the flow
    price_level: np.ndarray | None  # 1 at the start; None if no inflation is given
    fee: float = 0.0  # of the value, a year
    min_order: float = 0.0
    rebalances: bool = True  # flows go toward the targets; else toward the weights that those have drifted to
    notes: tuple[str, ...] = ()

    def without_costs(self) -> "Funding":
        return replace(self, fee=0.0, min_order=0.0)


def fund(
    account: AccountSettings, dates: pd.DatetimeIndex, first: int, last: int, index: pd.Series | None = None
) -> Funding:
    """For an account that is open from row `first` to row `last`. `index` is its price index as known on each row."""
    amounts, shares, unused = np.zeros(len(dates)), np.zeros(len(dates)), []
    level = price_level(account, dates, first, last, index)
    for flow in account.flows:
        rows = _rows(flow, dates, first)
        rows = rows[rows <= last]
        growth = level[rows] if level is not None and account.indexes(flow) else 1.0
        np.add.at(amounts, rows, (flow.amount or 0.0) * growth)
        np.add.at(shares, rows, flow.share or 0.0)
        if not len(rows):
            unused.append(flow)
    span = f"{dates[first]:%Y-%m-%d} to {dates[last]:%Y-%m-%d}"
    notes = (f"Flows with no date from {span}, so never made: {listing(unused, 4)}.",) if unused else ()
    return Funding(account.start_value, amounts, shares, level, account.fee_bps / 1e4, notes=notes)


def _rows(flow: Flow, dates: pd.DatetimeIndex, first: int) -> np.ndarray:
    opened = dates[first]
    if flow.every:
        rows, closes = _last_closes(dates, flow.every)
        return rows[flow.applies_on(closes, opened)]
    if flow.falls_on(opened) <= opened:
        raise InputError(
            f'account.flows has "{flow}", but the backtest only starts on {opened:%Y-%m-%d}. Give the flow a later '
            "date, or count it in start_value."
        )
    return dates.searchsorted([flow.falls_on(opened)])


def _last_closes(dates: pd.DatetimeIndex, every: Frequency) -> tuple[np.ndarray, pd.DatetimeIndex]:
    """Each finished period's row and date. A period without a row is dated at its end, and waits for the next row."""
    if every == "daily":
        if (frequency := periods.infer_frequency(dates)) != "daily":
            raise InputError(f"account.flows has a daily flow, but the data is {frequency}. Add it up to a longer one.")
        return np.arange(len(dates)), dates
    ends = periods.period_ends(pd.date_range(dates[0], dates[-1]), every, periods.infer_week_end(dates)).unique()
    ends = ends[ends < periods.predict_next_date(dates)]
    rows = dates.searchsorted(ends, side="right") - 1
    has_row = np.diff(rows, prepend=-1) > 0
    return rows + ~has_row, ends.where(~has_row, dates[rows])


def price_level(
    account: AccountSettings, dates: pd.DatetimeIndex, first: int, last: int, index: pd.Series | None
) -> np.ndarray | None:
    if account.inflation is None:
        return None
    if isinstance(account.inflation, float):
        return (1 + account.inflation) ** ((dates - dates[first]).days.to_numpy() / periods.DAYS_A_YEAR)
    assert index is not None
    name, known = account.inflation, index.iloc[first : last + 1].dropna()
    edges = known.index.insert(0, dates[first]).append(dates[[last]])
    if known.empty or (gaps := edges[1:] - edges[:-1]).max() > _LONGEST_GAP:
        place = 0 if known.empty else gaps.argmax()
        raise InputError(
            f"account.inflation is {name}, which has no value from {edges[place]:%Y-%m-%d} to "
            f"{edges[place + 1]:%Y-%m-%d}. Fill it in, or leave that time out with data.start or data.end."
        )
    falls = known / known.rolling("366D").max()
    if known.min() <= 0 or falls.min() < 0.8:
        date = known.idxmin() if known.min() <= 0 else falls.idxmin()
        raise InputError(
            f"account.inflation is {name}, which falls to {known[date]:g} by {date:%Y-%m-%d}, as no index of prices "
            "would. Give the level of the index and not its rate of change, or one yearly fraction such as 0.025."
        )
    return (known.reindex(dates).ffill().bfill() / known.iloc[0]).to_numpy()
