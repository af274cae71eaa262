"""Signs that the future has reached the past. Only returns that a trade earns, after its delay, count as future."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.market import Market

CORRELATION = 0.95
AGREEMENT = 0.98  # of signs; a leaked direction has a rank correlation of only 0.87

_BY_ASSET = 0.75  # the correlation of a signal with its own asset's return, over all of up to _MOST_ASSETS
_MOST_ASSETS = 50
_TIMING = 0.93  # of periods
_MIN_EARNED_WIN_RATE = 0.75
_BILL_VOLATILITY = 0.012
_FEWEST_ROWS, _MOST_ROWS = 24, 600

# A correlation with the next row's return that would give a yearly Sharpe ratio of 9, and the rows needed to tell.
_NEXT_ROW_CORRELATION = {"daily": 0.5, "weekly": 0.8}
_MIN_NEXT_ROW_SAMPLE = 100
_MIN_EARNED_CORRELATION = 0.3  # with the part of a matching return that follows the trade

_TRACKING_ROW_COUNT, _TRACKING_CORRELATION = 20, 0.85  # for a series to pass as a price of the asset
_LATER_QUOTE_CORRELATION = 0.35
_MIN_T_STATISTIC = 5

_RANK_MATCH = "has a rank correlation of {:.2f} with"


class Leak(NamedTuple):
    stage: str  # data, inputs, signals, volatilities, forecasts or weights
    date: pd.Timestamp | None
    description: str


def first_difference(
    whole: Mapping[str, pd.DataFrame], other: Mapping[str, pd.DataFrame], date: pd.Timestamp, how: str
) -> Leak | None:
    """The first stage, and in it the first date up to `date`, on which two runs differ."""
    for stage, frame in whole.items():
        ours, theirs = frame.loc[:date].align(other[stage], join="inner")
        differs = ~np.isclose(ours, theirs, rtol=1e-7, atol=1e-10, equal_nan=True)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            first = f"first for {ours.columns[column]} on {ours.index[row]:%Y-%m-%d}"
            description = f"With the data after {date:%Y-%m-%d} {how}, the {stage} differ, {first}."
            return Leak(stage, ours.index[row], description)
    return None


def foretelling(market: Market, signals: pd.DataFrame, stage: str, horizon: int, delay: int) -> list[Leak]:
    """The columns of `signals` whose level, change or log change all but equals a future return over cash."""
    if signals.empty:
        return []
    forms = {"level": signals, "change": signals.diff(), "log change": np.log(signals.where(signals > 0)).diff()}
    table = pd.concat(forms, axis=1).iloc[:: len(signals) // _MOST_ROWS + 1]
    rows = market.dates.get_indexer(table.index)
    found: dict[str, str] = {}
    risky = _risky(market)
    ranks, sides = table.rank().to_numpy(), np.sign(table.to_numpy())
    for start, length in _future_spans(horizon, delay):
        future = pd.DataFrame(market.outcomes(rows, length, start)[:, risky])
        past = pd.DataFrame(market.outcomes(np.maximum(rows - length, 0), length, 0)[:, risky])
        past[rows < length] = np.nan
        fewest = max(_FEWEST_ROWS, 6 * length / max(np.median(np.diff(rows)), 1)) if len(rows) > 1 else np.inf
        tests = [
            (ranks, pd.DataFrame.rank, CORRELATION, fewest, _RANK_MATCH),
            (sides, np.sign, 2 * AGREEMENT - 1, fewest, "foretells the sign of"),
        ]
        if (start, length) == (delay, 1) and (lower_limit := _NEXT_ROW_CORRELATION.get(market.frequency)):
            tests.append((ranks, pd.DataFrame.rank, lower_limit, _MIN_NEXT_ROW_SAMPLE, _RANK_MATCH))
        for own, form_of, limit, min_row_count, what in tests:
            measure = _correlations(own, form_of(future).to_numpy(), min_row_count)
            matches = np.abs(measure) > limit
            if matches.any():  # what matches the last return as well is merely as slow as it
                matches &= np.abs(_correlations(own, form_of(past).to_numpy(), fewest)) < 0.7
            for column, asset in np.argwhere(matches):
                form, name = table.columns[column]
                known = f"the return of {market.assets[risky][asset]} from {start} to {start + length} rows later"
                found.setdefault(name, f"The {form} of {name} {what.format(measure[column, asset])} {known}.")
    return [Leak(stage, None, description) for description in found.values()]


def foretelling_by_asset(market: Market, names: Collection[str], horizon: int, delay: int) -> list[Leak]:
    """The signals that all but equal each asset's own future return."""
    if not names or not (risky := _risky(market)).any():
        return []
    risky &= np.cumsum(risky) <= _MOST_ASSETS
    found = []
    for name in names:
        if match := _match_own_returns(market, market.fields[name].to_numpy()[:, risky], risky, horizon, delay):
            correlation, start, length = match
            later = f"each asset's own return from {start} to {start + length} rows later"
            found.append(
                Leak("signals", None, f"The signal {name} has a rank correlation of {correlation:.2f} with {later}.")
            )
    return found


def _match_own_returns(
    market: Market, values: np.ndarray, asset_mask: np.ndarray, horizon: int, delay: int
) -> tuple[float, int, int] | None:
    """Return the correlation, start and length of the first span of returns that `values` match too well."""
    fresh = np.where(np.diff(values, axis=0, prepend=np.nan) != 0, values, np.nan)  # a carried value is old news
    rows = np.flatnonzero(~np.isnan(fresh).all(axis=1))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    if len(rows) < _FEWEST_ROWS:
        return None
    ranks = pd.DataFrame(fresh[rows]).rank().to_numpy()

    def compute_returns(start: int, length: int) -> np.ndarray:
        returns = market.outcomes(np.maximum(rows + start, 0), length, 0)[:, asset_mask]
        return np.where((rows + start >= 0)[:, None], returns, np.nan)

    for start, length in _list_signal_spans(horizon, delay):
        earned_start = max(start, delay)
        earned_correlation = _correlate_pooled(ranks, compute_returns(earned_start, start + length - earned_start))
        if abs(earned_correlation) < _MIN_EARNED_CORRELATION:
            continue
        future = compute_returns(start, length)
        known = ~np.isnan(ranks + future)
        overlap = length / np.median(np.diff(rows))
        known &= known.sum(axis=0) >= max(_FEWEST_ROWS, 5 * overlap)
        row_count = known.sum(axis=0).max()
        limit = _BY_ASSET if row_count >= 20 * overlap else CORRELATION  # few spans match by chance
        if (start, length) == (delay, 1) and row_count >= _MIN_NEXT_ROW_SAMPLE:
            is_price_derived = abs(_correlate_pooled(ranks, compute_returns(-1, 1))) > abs(earned_correlation)
            limit = limit if is_price_derived else min(limit, _NEXT_ROW_CORRELATION.get(market.frequency, limit))
        signal_ranks, return_ranks = (pd.DataFrame(np.where(known, table, np.nan)).rank() for table in (ranks, future))
        if abs(correlation := _correlate_pooled(signal_ranks.to_numpy(), return_ranks.to_numpy())) > limit:
            return correlation, start, length
    return None


def _list_signal_spans(horizon: int, delay: int) -> list[tuple[int, int]]:
    """Return the starts and lengths of the returns to test. A lag moves the start of a leaked return into the past."""
    spans = [(delay, 1), (delay, horizon), (0, horizon), (1, 1), (horizon, horizon)]
    spans += [(-lag * horizon, count * horizon) for lag in (0, 1, 2, 3) for count in (2, 3, 6, 9, 12)]
    return [(start, length) for start, length in dict.fromkeys(spans) if start + length > delay]


def _correlate_pooled(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation over all cells that both have, each measured from its column's mean."""
    known = ~np.isnan(first + second)
    counts = np.maximum(known.sum(axis=0), 1)
    a, b = (np.where(known, table - np.sum(table, axis=0, where=known) / counts, 0) for table in (first, second))
    return float(np.vdot(a, b) / (np.sqrt(np.vdot(a, a) * np.vdot(b, b)) or 1))


def detect_later_quotes(market: Market, series: pd.DataFrame, delay: int) -> dict[str, Leak]:
    """Return, by name, the `series` that are an asset's own price at a later time than that of the trade.

    The close is one where the asset trades at the open. Such a series tracks the asset over many rows, and its move
    beyond the asset's own predicts the return that the trade earns, however little of that a rule captures.
    """
    if series.empty or not (risky := _risky(market)).any():
        return {}
    rows = np.arange(_TRACKING_ROW_COUNT, len(series))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    log_series = np.log(series.where(series > 0)).to_numpy()
    log_prices = np.log(market.carried_prices[:, risky])

    def compute_changes(levels: np.ndarray, row_count: int) -> np.ndarray:
        return levels[rows] - levels[rows - row_count]

    series_trends, price_trends = (compute_changes(levels, _TRACKING_ROW_COUNT) for levels in (log_series, log_prices))
    is_tracking = np.abs(_correlations(series_trends, price_trends, _FEWEST_ROWS)) > _TRACKING_CORRELATION
    series_changes, price_changes = compute_changes(log_series, 1), compute_changes(log_prices, 1)
    earned_returns, found = market.outcomes(rows, 1, delay)[:, risky], dict[str, Leak]()
    for column, asset in np.argwhere(is_tracking):
        table = pd.DataFrame(np.c_[series_changes[:, column], price_changes[:, asset], earned_returns[:, asset]])
        ranks = table.dropna().rank().to_numpy()
        correlation = _compute_partial_correlation(ranks) if len(ranks) >= _FEWEST_ROWS else 0.0
        if abs(correlation) > max(_LATER_QUOTE_CORRELATION, _MIN_T_STATISTIC / max(len(ranks), 1) ** 0.5):
            name = series.columns[column]
            description = (
                f"{name} moves like a later price of {market.assets[risky][asset]} than the one at which it trades: "
                f"it has a rank correlation of {correlation:.2f} with the return that the trade earns. Lag it, or "
                "raise portfolio.delay."
            )
            found.setdefault(name, Leak("inputs", None, description))
    return found


def _compute_partial_correlation(table: np.ndarray) -> float:
    """Return the correlation of the first column of `table` with its third, beyond what its second explains."""
    (_, first_second, first_third), (_, _, second_third), _ = _correlations(table, table, 0)
    unexplained = (1 - first_second**2) * (1 - second_third**2)
    return float((first_third - first_second * second_third) / unexplained**0.5) if unexplained > 1e-6 else 0.0


def perfect_timing(market: Market, targets: pd.DataFrame, delay: int) -> list[Leak]:
    """Weights whose departures from their own means pay in nearly every period, as only hindsight's do."""
    rows, risky = market.dates.get_indexer(targets.index), _risky(market)
    active = (targets - targets.mean()).to_numpy()[:-1, risky]

    def compute_win_rate(wait: int) -> tuple[float, int]:
        """Return the share of periods in which the weights pay if traded `wait` rows later, and the period count."""
        prices = market.carried_prices[np.minimum(rows + wait, len(market.dates) - 1)][:, risky]
        profits = np.nansum(active * (prices[1:] / prices[:-1] - 1), axis=1)
        profits = profits[np.abs(profits) > 1e-9]
        return float(np.mean(profits > 0)) if len(profits) >= _FEWEST_ROWS else 0.0, len(profits)

    # A rule may have read returns from its decision on. That is a leak only if its trades earn most of them.
    earned = compute_win_rate(delay)
    share, period_count = max(earned, compute_win_rate(0))
    if share > _TIMING and earned[0] > _MIN_EARNED_WIN_RATE:
        description = f"The changes of the weights pay in {share:.0%} of {period_count} periods, as by hindsight."
        return [Leak("weights", None, description)]
    return []


def _risky(market: Market) -> np.ndarray:
    """Which assets' returns are news. Those of deposits and bills follow from rates that are known in advance."""
    returns = pd.DataFrame(market.excess_returns)
    calm = (returns.std() * market.periods_per_year**0.5 < _BILL_VOLATILITY).to_numpy()
    return ~calm & ~market.assets.isin([name for name, kind in market.classes.items() if kind == "cash"])


def _future_spans(horizon: int, delay: int) -> Iterator[tuple[int, int]]:
    spans = [(delay, 1), (delay, horizon), (0, horizon), *((start, 1) for start in range(1, 13))]
    spans += [(horizon + delay - 1, 1), *((0, length) for length in (2, 3, 4, 5, 6, 12, 21))]
    return ((start, length) for start, length in dict.fromkeys(spans) if start + length > delay)


def _correlations(a: np.ndarray, b: np.ndarray, fewest: float) -> np.ndarray:
    """Of each column of `a` with each of `b`, over their common rows; 0 if those are too few."""
    in_a, in_b, a, b = np.isfinite(a) * 1.0, np.isfinite(b) * 1.0, np.nan_to_num(a), np.nan_to_num(b)
    count, sum_a, sum_b = in_a.T @ in_b, a.T @ in_b, in_a.T @ b
    spread = (count * ((a * a).T @ in_b) - sum_a**2) * (count * (in_a.T @ (b * b)) - sum_b**2)
    return (count * (a.T @ b) - sum_a * sum_b) / np.sqrt(np.where((spread > 0) & (count >= fewest), spread, np.inf))


def undeclared_averages(market: Market) -> list[str]:
    """Assets whose returns follow the one before as those of period averages do: by about 0.25, and for one row."""
    if market.frequency == "daily":
        return []
    returns = pd.DataFrame(market.excess_returns, columns=market.assets).rank()
    now = returns - returns.mean()
    echo, later = ((now * now.shift(rows)).sum() / (now**2).sum() for rows in (1, 2))
    suspects = (echo > 0.15) & (echo * returns.count() ** 0.5 > 2.75) & (later < echo / 2) & _risky(market)
    return list(returns.columns[suspects & ~market.averaged])
