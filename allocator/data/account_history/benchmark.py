"""A benchmark's prices on an account's dates, and the same flows put into it."""

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data import calendars
from allocator.data.account_history.flows import HALF_CENT
from allocator.data.settings import SeriesSettings
from allocator.money import Statement

_MAX_CLOSURE = pd.Timedelta(days=5)  # a weekend with holidays on either side


def align_benchmark(wealth: pd.Series, prices: pd.Series) -> pd.Series:
    """Return the benchmark's `prices`, with those of the same close as one of the account's moved to that date.

    A date such as the first of a month may be the day of a price, or label the period that the price ends. The reading
    under which both series move more alike is taken.
    """
    readings = [prices]
    if periods.infer_frequency(pd.DatetimeIndex(prices.index)) != "daily":
        readings.append(calendars.dated(prices, SeriesSettings(), pd.Timestamp.today().normalize()).values)
    aligned = [_move_to_account_dates(pd.DatetimeIndex(wealth.index), reading) for reading in readings if len(reading)]

    def score_alignment(candidate: pd.Series) -> tuple[bool, float, int]:
        shared_levels = pd.concat([wealth, candidate], axis=1, join="inner", ignore_index=True)
        correlation = shared_levels.pct_change().corr(min_periods=5).iloc[0, 1]
        return len(shared_levels) > 1, round(abs(np.nan_to_num(correlation)), 6), len(shared_levels)

    return max(aligned, key=score_alignment)


def _move_to_account_dates(account_dates: pd.DatetimeIndex, prices: pd.Series) -> pd.Series:
    """Pair each date of the coarser series with the other's same close, if it has one. No close is paired twice."""
    price_dates = pd.DatetimeIndex(prices.index)
    account_frequency, price_frequency = map(periods.infer_frequency, (account_dates, price_dates))
    is_account_finer = periods.PER_YEAR[account_frequency] > periods.PER_YEAR[price_frequency]
    coarse, fine = (price_dates, account_dates) if is_account_finer else (account_dates, price_dates)
    is_daily = "daily" in (account_frequency, price_frequency)
    fine_indices = fine.get_indexer(coarse, "ffill" if is_daily else "nearest", tolerance=_MAX_CLOSURE)
    pairs = pd.DataFrame({"coarse": coarse, "fine": fine[fine_indices]})[fine_indices >= 0]
    if not is_daily:  # only a weekend and one holiday may lie between the two dates
        days = pairs.to_numpy().astype("datetime64[D]")
        pairs = pairs[np.busday_count(days.min(axis=1) + 1, days.max(axis=1) + 1) <= 1]
    is_end_of_account = pairs["coarse"].isin(account_dates[[0, -1]])  # these count even on a day without trading
    pairs = pairs[~pairs["fine"].duplicated() | is_end_of_account]
    targets, sources = (pairs[key] for key in (("fine", "coarse") if is_account_finer else ("coarse", "fine")))
    moved = pd.Series(prices[sources].to_numpy(), pd.DatetimeIndex(targets))
    unmoved = prices if is_daily and not is_account_finer else prices.drop(sources)
    return moved[~moved.index.duplicated()].combine_first(unmoved)


def estimate_prices(prices: pd.Series, dates: pd.Index) -> pd.Series:
    """Return the price on each of `dates`: the last close of a daily series, and else a geometric interpolation."""
    price_dates = pd.DatetimeIndex(prices.index)
    days, price_days = periods.day_numbers(pd.DatetimeIndex(dates)), periods.day_numbers(price_dates)
    interpolated = pd.Series(np.exp(np.interp(days, price_days, np.log(prices))), dates)
    return _look_up_prices(prices, dates).fillna(interpolated)


def count_unpriced_flows(statement: Statement, prices: pd.Series) -> int:
    """Return how many flows `estimate_prices` needs to interpolate a price for."""
    return int(_look_up_prices(prices, statement.flows.index[statement.flows != 0]).isna().sum())


def _look_up_prices(prices: pd.Series, dates: pd.Index) -> pd.Series:
    is_daily = periods.infer_frequency(pd.DatetimeIndex(prices.index)) == "daily"
    return prices.reindex(dates, method="ffill", tolerance=_MAX_CLOSURE if is_daily else pd.Timedelta(0))


def apply_same_flows(statement: Statement, prices: pd.Series) -> Statement:
    """Return the record of an account that trades the benchmark at its `prices` on the date of each flow."""
    flow_prices = estimate_prices(prices, statement.flows.index)
    units, ran_out = statement.values.iloc[0] / flow_prices.iloc[0], None
    values, paid_flows = [], []
    for date, flow, price in zip(flow_prices.index, statement.flows, flow_prices, strict=True):
        paid_flow = max(flow, -units * price)
        is_short = paid_flow - flow > max(HALF_CENT, 1e-4 * abs(flow))  # more than rounded prices can explain
        ran_out = ran_out or (date if is_short else None)
        units += paid_flow / price
        paid_flows.append(paid_flow)
        values.append(units * price)
    dates = flow_prices.index
    return Statement(pd.Series(values, dates)[statement.values.index], pd.Series(paid_flows, dates), ran_out=ran_out)
