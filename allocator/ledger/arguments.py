"""Checking and aligning the labelled arguments of the public backtest functions."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from allocator import anomalies
from allocator.comovement import PeerPrices
from allocator.costs import Costs
from allocator.errors import InputError
from allocator.frames import as_frame, exchange_days, floats
from allocator.metrics import period_rate
from allocator.periods import Pace, infer_frequency, period_ends
from allocator.price_validation import PriceValidator, suggest_jumps_argument

_MAX_CLOSURE = np.timedelta64(3, "D")  # a weekend and a holiday, from a period's last close to its last day


def dated(table: Any, name: str) -> pd.DataFrame:
    """Floats on ascending, unique dates without a time zone; later changes to `table` do not reach it."""
    table = as_frame(table, name)
    if not isinstance(table.index, pd.DatetimeIndex):
        raise InputError(f"{name} must have a DatetimeIndex, or a column of typed dates.")
    if table.empty or table.index.hasnans:
        raise InputError(f"{name} {'is empty' if table.empty else 'has a row without a date'}.")
    if not table.index.is_monotonic_increasing:
        table = table.sort_index()
    for labels in (table.index, table.columns):
        if not labels.is_unique:
            raise InputError(
                f"{name} has {labels[labels.duplicated()][0]} twice. Give each date one row, and each asset one column."
            )
    try:
        return table.astype(float)
    except (TypeError, ValueError):
        return pd.DataFrame(floats(table, name), table.index, table.columns)


def dated_alike(decided: Any, name: str, prices: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both as by `dated`. A few stamps do not show their exchange's day, so those among the prices' take theirs."""
    stamps, priced = getattr(decided, "index", None), getattr(prices, "index", None)
    zoned = all(isinstance(index, pd.DatetimeIndex) and index.tz and not index.hasnans for index in (stamps, priced))
    if zoned and priced is not None and priced.is_unique and (rows := priced.get_indexer(stamps)).min(initial=0) >= 0:
        decided = decided.set_axis(exchange_days(priced)[rows])
    return dated(decided, name), dated(prices, "prices")


def find_trade_rows(decided: pd.Index, priced: pd.Index, delay: int | None) -> np.ndarray:
    """Return the row of prices on which each decision is traded: the first on or after its date, plus `delay`.

    Without a `delay`, daily prices are traded on the first row after the decision's date, as in a strategy file.
    Slower prices are traded at once, and a period's last calendar day stands for its last close.
    """
    if delay is not None and (not isinstance(delay, numbers.Integral) or delay < 0):
        raise InputError(f"delay is {delay!r}, but it must be a whole number of rows from 0.")
    dates, row_dates = decided.to_numpy(), priced.to_numpy()
    if delay is not None:
        return np.searchsorted(row_dates, dates) + delay
    if (frequency := infer_frequency(pd.DatetimeIndex(priced))) == "daily":
        return np.searchsorted(row_dates, dates, side="right")
    rows = np.searchsorted(row_dates, dates)
    is_period_end = period_ends(pd.DatetimeIndex(decided), frequency) == decided
    follows_last_close = (rows > 0) & (dates - row_dates[rows - 1] <= _MAX_CLOSURE)
    return rows - (is_period_end & follows_last_close)


def trade_rows(decided: pd.Index, priced: pd.Index, delay: int | None) -> np.ndarray:
    """Return `find_trade_rows`, after checking that a return follows the first trade."""
    rows = find_trade_rows(decided, priced, delay)
    if rows[0] >= len(priced) - 1:
        raise InputError(
            f"The first weights are dated {decided[0]:%Y-%m-%d}, but the prices end on {priced[-1]:%Y-%m-%d}, "
            "so nothing can be earned. Supply later prices."
        )
    return rows


def as_costs(cost_bps: float | Mapping[str, float] | Costs | None) -> Costs:
    """None is the usual costs. Numbers are the cost of a trade, and the only cost."""
    if cost_bps is None:
        return Costs()
    if isinstance(cost_bps, Costs):
        return cost_bps
    if isinstance(cost_bps, Mapping | pd.Series):
        return Costs(borrow_bps=0, margin_bps=0, assets={name: {"trade_bps": bps} for name, bps in cost_bps.items()})
    return Costs(trade_bps=cost_bps, borrow_bps=0, margin_bps=0)


def cash_returns(cash_rate: float | pd.Series, dates: pd.Index, first: int, pace: Pace) -> np.ndarray:
    """What cash earns up to each row, at the yearly rate known on the row before."""
    rates = cash_rate
    if isinstance(cash_rate, pd.Series):
        known = dated(cash_rate.dropna(), "cash_rate").iloc[:, 0]
        if known.index[0] > dates[first]:
            raise InputError(f"cash_rate starts on {known.index[0]:%Y-%m-%d}, after the first trade.")
        rates = known.reindex(dates, method="ffill").shift().fillna(0).to_numpy()
    if not np.all(np.abs(rates) <= 1):
        raise InputError(f"cash_rate reaches {np.max(rates):g}, but it is a fraction a year: 5% is 0.05.")
    return np.zeros(len(dates)) + period_rate(rates, pace)


def until_cash_ends(prices: pd.DataFrame, cash_rate: float | pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Prices up to one period of the cash rate past its last value, and a note if that cuts them."""
    if not isinstance(cash_rate, pd.Series) or cash_rate.count() < 2:
        return prices, []
    known = dated(cash_rate.dropna(), "cash_rate").index
    kept = prices.loc[: known[-1] + (known[1:] - known[:-1]).median() + pd.Timedelta(days=3)]
    if kept.empty:
        raise InputError(f"cash_rate ends on {known[-1]:%Y-%m-%d}, before the prices start.")
    if len(kept) == len(prices):
        return prices, []
    return kept, [f"The backtest ends on {kept.index[-1]:%Y-%m-%d}, with the cash rate."]


def refuse_wrong_prices(prices: pd.DataFrame, names: pd.Index, jumps: anomalies.Vouched) -> list[str]:
    """Check these columns, and give notes on their large moves. One fifty-fold move may be a bankruptcy."""
    series = {name: prices[name] for name in names}
    series = {name: values.dropna() if values.hasnans else values for name, values in series.items()}

    validator = PriceValidator(
        locate=lambda _, date: f"prices, {date:%Y-%m-%d}",
        suggest_jumps=suggest_jumps_argument,
        get_jumps=lambda _: jumps,
        peers=PeerPrices(lambda: [prices]),
        last_date=prices.last_valid_index(),
        max_unit_jumps=1,
    )
    return validator.validate(series).notes
