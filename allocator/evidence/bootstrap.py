"""95% intervals from a circular block bootstrap. The draws are seeded, so a report repeats exactly."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from allocator import metrics
from allocator.evidence.edge import MIN_SHARPE_LEAD, sharpe_gain
from allocator.periods import Pace, mean_pace

Interval = tuple[float, float]

DRAWS = 1000
FEWEST_ROWS = 24
_MOST_ECHO = 0.7
_MIN_COPY_CORRELATION = 0.99
UNKNOWN = (math.nan, math.nan)


def _block_length(rows: int, overlap: int) -> int:
    """Blocks outlast the overlap twice."""
    return min(max(math.ceil(rows ** (1 / 3)), 2 * overlap), rows)


class Resamples:
    """The draws. Each measure here is made of sums, and a draw's sum is that of its blocks' sums."""

    def __init__(self, rows: int, overlap: int = 1) -> None:
        self.rows, self.length = rows, _block_length(rows, overlap)
        self.starts = np.random.default_rng(0).integers(rows, size=(math.ceil(rows / self.length), DRAWS))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each draw. Its last block is cut to make up the number of rows."""
        blocks = sliding_window_view(np.r_[values, values[: self.length - 1]], self.length)
        rest = self.rows - (len(self.starts) - 1) * self.length
        return blocks.sum(axis=1)[self.starts[:-1]].sum(axis=0) + blocks[self.starts[-1], :rest].sum(axis=1)

    def annualized_return(self, returns: np.ndarray, pace: Pace) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            growth = np.exp(self.sums(np.log(np.maximum(1 + returns, 0))))
        return metrics.yearly_growth(growth, self.rows, self.rows / self._years(pace))

    def sharpe_ratio(self, excess: np.ndarray, pace: Pace) -> np.ndarray:
        total, squares, years = self.sums(excess), self.sums(excess**2), self._years(pace)
        spread = squares - total**2 / self.rows
        varies = spread > 1e-12 * squares
        if np.ndim(pace):  # the mean grows with each period's length
            rate = total / years
            spread = squares - 2 * rate * self.sums(excess / pace) + rate**2 * self.sums(1 / np.square(pace))
        deviation = np.sqrt(np.maximum(spread, 0) * varies / (self.rows - 1))
        return metrics.yearly_sharpe(total / self.rows, deviation, self.rows / years)

    def _years(self, pace: Pace) -> np.ndarray | float:
        return self.sums(1 / pace) if isinstance(pace, np.ndarray) else self.rows / pace


def _intervals(rows: int, overlap: int, measure: Callable[[Resamples], dict[str, np.ndarray]]) -> dict[str, Interval]:
    if rows < max(FEWEST_ROWS, 12 * overlap):
        return {}
    tail = _tail(rows / _block_length(rows, overlap))
    return {key: _middle(values, tail) for key, values in measure(Resamples(rows, overlap)).items()}


def _tail(blocks: float) -> float:
    """The share of draws to cut from each end. Few blocks understate the spread, so less is cut (Hesterberg, 2015)."""
    z, freedom = NormalDist().inv_cdf(0.975), blocks - 1
    student = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-student * math.sqrt(blocks / freedom))


def _middle(values: np.ndarray, tail: float) -> Interval:
    if np.isnan(values).mean() > 0.5:
        return UNKNOWN
    low, high = np.nanquantile(values, [tail, 1 - tail])
    return float(low), float(high)


def _widened(interval: Interval, values: np.ndarray) -> Interval:
    """Allow for what one block's sum says of the next, as in a first-order autoregression.

    There is no interval if that is most of it, as with a bill's returns.
    """
    block_means = _compute_block_means(values)
    echo = _echo(block_means)
    if max(echo, _echo(values)) > _MOST_ECHO:
        return UNKNOWN
    if echo < 2 / math.sqrt(len(block_means)):
        return interval
    low, high = interval
    more = (math.sqrt((1 + echo) / (1 - echo)) - 1) * (high - low) / 2
    return low - more, high + more


def _widen_lead(interval: Interval, excess: np.ndarray, baseline_excess: np.ndarray, pace: Pace) -> Interval:
    """Widen the `interval` for a lead in Sharpe ratio by the autocorrelation of the difference in returns.

    Between near copies of one portfolio, a fee makes that difference too smooth for a bootstrap, and yet leaves no
    doubt. If their lead has one sign in every block, or is negligible in all, the interval spans the blocks' leads.
    """
    differences = _scaled(excess) - _scaled(baseline_excess)
    widened = _widened(interval, differences)
    if not math.isnan(widened[0]) or differences.var() > 2 * (1 - _MIN_COPY_CORRELATION):
        return widened
    bounds = np.r_[_compute_block_means(differences) * math.sqrt(mean_pace(pace)), interval]
    low, high = float(bounds.min()), float(bounds.max())
    return (low, high) if low > 0 or high < 0 or max(-low, high) < MIN_SHARPE_LEAD else UNKNOWN


def _compute_block_means(values: np.ndarray) -> np.ndarray:
    length = _block_length(len(values), 1)
    return values[: len(values) // length * length].reshape(-1, length).mean(axis=1)


def _echo(values: np.ndarray) -> float:
    """The correlation of each value with the next."""
    values = values - values.mean()
    return float(values[1:] @ values[:-1] / (values @ values)) if values.std() > 1e-9 else 0.0


class ReturnIntervals(NamedTuple):
    measures: dict[str, Interval]
    leads: dict[str, Interval]  # in Sharpe ratio, over each rival
    doubted: Interval | None  # what decides the verdict, had cash earned a high rate


def return_intervals(
    returns: np.ndarray,
    cash: np.ndarray,
    rivals: Mapping[str, np.ndarray],
    pace: Pace,
    invested: np.ndarray | float | None = None,
) -> ReturnIntervals:
    """Intervals for the measures of `returns`, and for their Sharpe ratio less each rival's on the same draws.

    `invested` is given where the cash rate is unknown: the share of wealth that was not in cash. The drawdown has
    no interval, since it depends on the order of the returns, which resampling does not keep.
    """
    count = len(returns)
    excess = {name: values[:count] - cash for name, values in rivals.items() if len(values) >= count}
    own_excess, first = returns - cash, next(iter(excess.values()), None)
    if first is not None and not np.abs(first).max() > 1e-12:  # cash itself, which would have earned the rate too
        first = None
    interest = metrics.high_interest(pace, count)

    def measure(drawn: Resamples) -> dict[str, np.ndarray]:
        sharpe = partial(drawn.sharpe_ratio, pace=pace)
        own = sharpe(own_excess)
        found = {"annualized_return": drawn.annualized_return(returns, pace), "sharpe_ratio": own}
        found |= {f"less {name}": sharpe_gain(own, sharpe(values)) for name, values in excess.items()}
        if invested is not None:
            doubted = sharpe(own_excess - invested * interest)
            found["doubted"] = doubted if first is None else sharpe_gain(doubted, sharpe(first - interest))
        return found

    found = _intervals(count, 1, measure)
    for key, values in (("annualized_return", returns), ("sharpe_ratio", own_excess)) if found else ():
        found[key] = _widened(found[key], values)
    leads = {name: found.pop(f"less {name}", UNKNOWN) for name in rivals}
    for name, values in excess.items() if found else ():
        leads[name] = _widen_lead(leads[name], own_excess, values, pace)
    doubted = found.pop("doubted", None)
    if doubted and any(metrics.may_be_cash(values, pace) for values in (own_excess, first) if values is not None):
        doubted = UNKNOWN  # the rate's own changes would decide
    elif doubted:  # it is widened like the interval that it is compared with, so that only the rate differs
        if first is None:
            widened = _widened(doubted, own_excess)
        else:
            widened = _widen_lead(doubted, own_excess - invested * interest, first - interest, pace)
        doubted = doubted if math.isnan(widened[0]) else widened
    return ReturnIntervals(found, leads, doubted)


def joint_leads(excess: pd.DataFrame, pace: Pace) -> dict[tuple[str, str], Interval]:
    """Intervals for each column's Sharpe ratio less each later one's, which by the largest t-statistic hold at once."""
    pairs, values = list(combinations(range(excess.shape[1]), 2)), excess.to_numpy()
    names = [(excess.columns[a], excess.columns[b]) for a, b in pairs]
    if len(values) < FEWEST_ROWS:
        return dict.fromkeys(names, UNKNOWN)

    def leads(sharpe: Callable[[np.ndarray], Any]) -> np.ndarray:
        ratios = list(map(sharpe, values.T))
        return np.array([sharpe_gain(ratios[a], ratios[b]) for a, b in pairs])

    observed = leads(partial(metrics.sharpe_ratio, periods_per_year=pace))
    misses = leads(partial(Resamples(len(values)).sharpe_ratio, pace=pace)) - observed[:, None]
    errors = np.maximum(misses.std(axis=1), 1e-12)
    level = 1 - 2 * _tail(len(values) / _block_length(len(values), 1))
    reaches = np.quantile(np.abs(misses / errors[:, None]).max(axis=0), level) * errors
    return {
        name: _widen_lead((lead - reach, lead + reach), values[:, a], values[:, b], pace)
        for name, (a, b), lead, reach in zip(names, pairs, observed.tolist(), reaches.tolist(), strict=True)
    }


def _scaled(values: np.ndarray) -> np.ndarray:
    return values / values.std() if values.std() > 1e-12 else np.zeros(len(values))


def forecast_intervals(forecast: np.ndarray, outcome: np.ndarray, overlap: int) -> dict[str, Interval]:
    """For hit rate and realized potential, from (decisions, assets) arrays. A date's assets stay together."""
    known = ~np.isnan(forecast + outcome)
    profit = np.where(known, np.where(forecast > 0, outcome, -outcome), 0)[known.any(axis=1)]
    sums = [values.sum(axis=1) for values in (profit > 0, profit != 0, profit, np.abs(profit))]

    def measure(drawn: Resamples) -> dict[str, np.ndarray]:
        hits, calls, earned, possible = map(drawn.sums, sums)
        with np.errstate(invalid="ignore"):
            return {"hit_rate": hits / calls, "realized_potential": earned / possible}

    return _intervals(len(profit), overlap, measure)
