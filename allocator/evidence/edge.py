"""The size of an edge: the gain in Sharpe ratio, and the trading cost that it can bear."""

import bisect
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from allocator import metrics

if TYPE_CHECKING:  # importing it would load Numba
    from allocator.ledger.ledger import Backtest

MIN_SHARPE_LEAD = 0.01  # a smaller lead is a tie: at a volatility of 10% it is worth under 0.1% a year

_DEAREST = 0.1  # the highest cost that is tried
_STEPS = 2**20  # between one cost and its double


def sharpe_at_cost(backtest: "Backtest", cost: float) -> float:
    """Had every trade cost this fraction of its value in place of what it did."""
    paid = backtest.trading_costs
    half = cost * backtest.turnover.to_numpy() / (2 - paid)  # on the mean of wealth before and after
    kept = (1 - half) / (1 + half) / np.maximum(1 - paid, 1e-9)
    kept[1:2] *= kept[0]
    excess = (1 + backtest.returns.to_numpy()) * kept[1:] - 1 - backtest.cash_returns
    return metrics.sharpe_ratio(excess, periods_per_year=backtest.pace)


def sharpe_gain(own: metrics.Values, rival: metrics.Values) -> Any:
    """One Sharpe ratio less another. Holding only cash gains nothing, though its ratio is undefined."""
    return np.nan_to_num(own) - np.nan_to_num(rival)


def break_even_cost(own: "Backtest", rival: "Backtest") -> float:
    """The cost, as a fraction of each trade, at which both have the same Sharpe ratio with their trades unchanged.

    NaN means no edge even without costs.
    """

    def leads(cost: float) -> bool:
        return sharpe_gain(sharpe_at_cost(own, cost), sharpe_at_cost(rival, cost)) > 1e-11

    if not leads(0):
        return math.nan
    low, high = 0.0, 1e-4
    while leads(high):
        if high > _DEAREST:
            return math.inf
        low, high = high, 2 * high
    step = (high - low) / _STEPS
    return low + step * bisect.bisect(range(_STEPS), False, key=lambda count: not leads(low + step * count))
