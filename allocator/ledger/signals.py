"""`backtest_signals`: the ledger's steps for one asset, taken for many signals side by side."""

import numba
import numpy as np
import pandas as pd
from numba import types

from allocator import metrics, periods
from allocator.anomalies import Vouched
from allocator.compiling import compiled
from allocator.costs import CostRates, Costs, holding_cost
from allocator.errors import InputError
from allocator.ledger import arguments
from allocator.ledger.backtest import backtest
from allocator.ledger.kernel import COLUMN, RATES, TABLE, carry_of
from allocator.ledger.trading import after_costs, cost_of

MEASURES = ["annualized_return", "max_drawdown", "volatility", "sharpe_ratio", "turnover"]

_LANES, _TILE = 64, 64  # signals worked on together, and rows fetched at a time
# `unbooked` is what the opening trade's cost leaves; `of_peak` and `lowest` are shares of the peak of wealth.
_ACCOUNT = ["weight", "started", "unbooked", "wealth", "of_peak", "lowest"]
# Sums over the periods: of 1, of turnover, and of products of the length, the return and the return over cash.
_SUMS = ["count", "traded", "years", "years_years", "gain", "gain_gain", "gain_years"]
_SUMS += ["excess", "excess_excess", "excess_years"]
_STATE = np.dtype([(name, float, _LANES) for name in _ACCOUNT + _SUMS])


def backtest_signals(
    positions: pd.DataFrame | pd.Series,
    prices: pd.Series,
    cost_bps: float | Costs | None = None,
    delay: int | None = None,
    *,
    cash_rate: float | pd.Series = 0.0,
    jumps: Vouched = False,
) -> pd.DataFrame:
    """A row of measures for each column of `positions`, equal to those of `backtest` on that column alone.

    A position is a share of wealth, traded at the close `delay` rows after its date, with the default of
    `backtest`. NaN is no trade.
    """
    positions, table = arguments.dated_alike(positions, "positions", prices)
    if table.shape[1] != 1:
        raise InputError(f"prices has {table.shape[1]} columns, but signals are scored on one Series of prices.")
    table, costs = arguments.until_cash_ends(table, cash_rate)[0], arguments.as_costs(cost_bps)
    rows, quotes = arguments.trade_rows(positions.index, table.index, delay), table.to_numpy()[:, 0]
    arguments.refuse_wrong_prices(table, table.columns, jumps)
    if np.isnan(quotes[rows[0] :]).any():
        return _one_by_one(positions, table.iloc[:, 0], costs, delay, cash_rate)
    if not np.diff(rows).all():
        positions, rows = positions.groupby(rows).last(), np.unique(rows)

    pace, rates = periods.pace(pd.DatetimeIndex(table.index)), costs.rates(table.columns)
    cash = arguments.cash_returns(cash_rate, table.index, rows[0], pace)
    schedule = np.full(len(table), -1)
    schedule[rows[rows < len(table)]] = np.flatnonzero(rows < len(table))
    returns = np.nan_to_num(np.r_[0, quotes[1:] / quotes[:-1] - 1])
    blocks = np.zeros(-(-positions.shape[1] // _LANES), _STATE)
    blocks[["unbooked", "wealth", "of_peak", "lowest"]] = 1
    _run(positions.to_numpy(), schedule, returns, cash, periods.years(pace, len(table)), rates, blocks)
    state = {name: blocks[name].ravel()[: positions.shape[1]] for name in _ACCOUNT + _SUMS}
    if np.isnan(list(state.values())).any() and np.isinf(positions.to_numpy()).any():
        raise InputError("positions must hold finite numbers.")
    return pd.DataFrame(np.transpose(_measures(state)), positions.columns, MEASURES)


def _measures(state: dict[str, np.ndarray]) -> list[np.ndarray]:
    count, years = (np.where(state["count"] > 0, state[name], np.nan) for name in ("count", "years"))
    per_year = count / years

    def deviation(of: str) -> np.ndarray:
        drift, squares = state[of] / years, state[f"{of}_{of}"]
        spread = squares - 2 * drift * state[f"{of}_years"] + drift**2 * state["years_years"]
        return np.sqrt(np.where(spread > 1e-12 * squares, spread, 0) / np.where(count > 1, count - 1, np.nan))

    return [
        metrics.yearly_growth(state["wealth"], count, per_year),
        np.where(count > 0, 1 - state["lowest"], np.nan),
        deviation("gain") * per_year**0.5,
        metrics.yearly_sharpe(state["excess"] / count, deviation("excess"), per_year),
        state["traded"] / years,
    ]


def _one_by_one(
    positions: pd.DataFrame, prices: pd.Series, costs: Costs, delay: int | None, cash_rate: float | pd.Series
) -> pd.DataFrame:
    """Missing prices put trades off and force sales, which only the full ledger knows how to do."""
    earns_return = arguments.find_trade_rows(positions.index, prices.index, delay) < len(prices) - 1
    results = {
        name: backtest(signal, prices, costs, delay, cash_rate=cash_rate, jumps=True).metrics
        for name, signal in positions.items()
        if signal[earns_return].count()
    }
    return pd.DataFrame(results, MEASURES, positions.columns, dtype=float).T


@compiled(
    types.void(TABLE, types.int64[::1], COLUMN, COLUMN, COLUMN, RATES, numba.from_dtype(_STATE)[::1]),
    uses=[after_costs, carry_of, holding_cost],
    error_model="numpy",
    fastmath={"contract"},
)
def _run(
    positions: np.ndarray,
    schedule: np.ndarray,
    returns: np.ndarray,
    cash_returns: np.ndarray,
    years: np.ndarray,
    rates: CostRates,
    blocks: np.ndarray,
) -> None:
    """Amounts are in units of the last close's wealth, so that no signal needs more state than its weight."""
    tile = np.zeros((_TILE, _LANES))
    for block, state in enumerate(blocks):
        for row in range(len(returns)):
            for ahead in range(min(_TILE, len(returns) - row) if row % _TILE == 0 else 0):
                source = schedule[row + ahead]
                for i in range(min(_LANES, positions.shape[1] - block * _LANES)):
                    tile[ahead, i] = positions[source, block * _LANES + i] if source >= 0 else np.nan
            move, cash_return, length = returns[row], cash_returns[row], years[row]
            for i in range(_LANES):
                weight, wealth, target = state.weight[i], state.wealth[i], tile[row % _TILE, i]
                counted = state.started[i] if wealth > 0 else 0.0
                fees = holding_cost(rates, 0, weight, np)
                interest, financing = carry_of(1 - weight, cash_return * counted, fees, rates, length)
                held = weight * (1 + move)
                before = held + (1 - weight) + interest - financing
                trades, per_wealth = (target == target) & (before > 0), 1 / max(before, 1e-300)
                target = target if trades else held * per_wealth
                cost, steepness = cost_of(target * before - held, target, rates, 0)
                after = after_costs(before, before, cost, steepness) if trades else before
                state.traded[i] += abs(target * after - held) * per_wealth if trades & (wealth > 0) else 0.0

                growth = max(after * state.unbooked[i], 0.0) if counted else 1.0
                state.unbooked[i] = 1.0 if counted else after
                state.started[i] = 1.0 if trades else state.started[i]
                state.weight[i] = target if after > 0 else 0.0
                state.wealth[i] = wealth * growth
                state.of_peak[i] = min(state.of_peak[i] * growth, 1.0)
                state.lowest[i] = min(state.lowest[i], state.of_peak[i])
                gain, excess = growth - 1, (growth - 1 - cash_return) * counted
                state.count[i] += counted
                state.years[i] += counted * length
                state.years_years[i] += counted * length * length
                state.gain[i] += gain
                state.gain_gain[i] += gain * gain
                state.gain_years[i] += gain * length
                state.excess[i] += excess
                state.excess_excess[i] += excess * excess
                state.excess_years[i] += excess * length
