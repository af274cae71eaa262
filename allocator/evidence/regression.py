"""A strategy's returns over cash, regressed on factors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import scipy

from allocator import periods
from allocator.evidence.bootstrap import Interval

if TYPE_CHECKING:  # importing it would load Numba
    from allocator.ledger.ledger import Backtest


class Coefficient(NamedTuple):
    value: float
    error: float
    interval: Interval  # at 95%


@dataclass(frozen=True)
class Regression:
    alpha: Coefficient  # yearly
    loadings: dict[str, Coefficient]
    r_squared: float
    periods: int
    first: str
    last: str


def regress(backtest: "Backtest", factors: pd.DataFrame, bills: pd.Series | None = None) -> Regression | None:
    """On the whole periods that both have, at the coarser frequency.

    `bills` are returns that the backtest lacked a cash rate for; its invested share is measured against them.
    None if the periods are too few, or a factor repeats the others.
    """
    levels = pd.DataFrame({"wealth": backtest.wealth, "cash": backtest.cash_index})
    ours, theirs = (periods.infer_frequency(pd.DatetimeIndex(table.index)) for table in (levels, factors))
    table = pd.concat([factors, pd.Series(0.0, factors.index) if bills is None else bills], axis=1)
    is_finer = periods.PER_YEAR[theirs] > periods.PER_YEAR[ours]
    if is_finer:
        table = periods.levels_on((1 + table).cumprod(), pd.DatetimeIndex(levels.index)).pct_change()
    ends = pd.DatetimeIndex(table.index)
    if is_finer or theirs == "daily":
        table, starts, ends = table.iloc[1:], ends[:-1], ends[1:]
    else:
        starts = periods.period_ends(ends - periods.step(ends), theirs, ends[-1].day_of_week)
    own, cash = (periods.levels_on(levels, ends).to_numpy() / periods.levels_on(levels, starts).to_numpy()).T
    if bills is not None:
        invested = periods.levels_on(backtest.holdings.sum(axis=1).to_frame(), starts)
        cash = cash + invested.to_numpy()[:, 0] * table.to_numpy()[:, -1]
    known = ~np.isnan(own + cash + table.to_numpy().sum(axis=1))
    x, y, dates = np.c_[np.ones(known.sum()), table.to_numpy()[known, :-1]], (own - cash)[known], ends[known]
    if len(y) < max(12, 3 * x.shape[1]) or np.linalg.matrix_rank(x) < x.shape[1] or not y.std():
        return None

    inverse, freedom = np.linalg.inv(x.T @ x), len(y) - x.shape[1]
    values = inverse @ x.T @ y
    residuals = y - x @ values
    # Newey and West's estimate, with their usual number of lags, as the mean square of moving sums.
    window = int(4 * (len(y) / 100) ** (2 / 9)) + 1
    sums = np.array([np.convolve(scores, np.ones(window)) for scores in inverse @ x.T * residuals])
    errors = np.sqrt((sums**2).sum(axis=1) / window * len(y) / freedom)
    scale = np.r_[periods.clock(dates).per_year, np.ones(x.shape[1] - 1)]
    reach = scipy.special.stdtrit(freedom, 0.975)
    alpha, *loadings = (
        Coefficient(value, error, (value - reach * error, value + reach * error))
        for value, error in zip((values * scale).tolist(), (errors * scale).tolist(), strict=True)
    )
    explained = 1 - residuals.var() / y.var()
    span = f"{dates[0]:%Y-%m-%d}", f"{dates[-1]:%Y-%m-%d}"
    return Regression(alpha, dict(zip(map(str, factors), loadings, strict=True)), float(explained), len(y), *span)
