"""From an account's columns to its record in money and its time-weighted growth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.anomalies import Vouched, is_vouched
from allocator.comovement import PeerPrices
from allocator.data.account_history import checks
from allocator.data.account_history.benchmark import estimate_prices
from allocator.data.account_history.flows import HALF_CENT, MAX_DEPOSIT_CHARGE, sum_flows
from allocator.data.account_history.returns import (
    ValuationPeriods,
    compute_log_returns,
    estimate_returns,
    estimate_usual_moves,
)
from allocator.data.account_history.span import build_statement
from allocator.data.columns import Column
from allocator.errors import InputError, listing
from allocator.money import Statement
from allocator.periods import DAYS_A_YEAR

_MAX_DRIFT = 0.2  # a year; a higher mean return is luck that says nothing about an unobserved stretch


class AccountHistory(NamedTuple):
    statement: Statement
    wealth: pd.Series  # what 1 grew to, up to the date on which the account was closed
    notes: list[str]


def build_account_history(
    values: Column,
    flows: Sequence[Column],
    withdrawals: Sequence[Column],
    jumps: Vouched,
    market_prices: Sequence[pd.Series] = (),
) -> AccountHistory:
    """Validate an account's `values` against its flows, and derive its returns.

    A large move is taken as a return on the dates in `jumps`, and where one of `market_prices` explains it.
    """
    statement, notes = build_statement(values, sum_flows(flows, withdrawals), jumps)
    periods = ValuationPeriods(statement.values, statement.flows)
    mean_return = np.nan_to_num(statement.metrics["money_weighted_return"])
    daily_drift = float(np.log1p(np.clip(mean_return, -_MAX_DRIFT, _MAX_DRIFT))) / DAYS_A_YEAR
    if statement.flows.any():
        flow_names = listing(column.name for column in [*flows, *withdrawals])
        checks.validate_flow_convention(values, flow_names, periods, daily_drift, jumps)

    returns = estimate_returns(periods, daily_drift)
    surprises = np.abs(compute_log_returns(returns)) / np.maximum(estimate_usual_moves(periods, returns), 1e-9)
    is_explained = _find_explained_moves(periods, returns, surprises > 3, market_prices)
    for index in np.flatnonzero(surprises > 3):
        if is_explained[index] or is_vouched(jumps, periods.end_dates[index]):
            surprises[index] = 0

    returns, deposit_notes = _spread_over_large_deposits(values, periods, returns, surprises, daily_drift)
    returns, payment_notes = _credit_late_payments(periods, returns, surprises)
    notes += deposit_notes + payment_notes + checks.validate_jumps(values, periods, returns, is_explained, jumps)
    wealth = _compound_until_closing(periods, returns)
    return AccountHistory(statement, wealth, notes + _describe_estimates(statement, wealth))


def _find_explained_moves(
    periods: ValuationPeriods, returns: np.ndarray, is_unusual: np.ndarray, market_prices: Sequence[pd.Series]
) -> np.ndarray:
    """Return a mask of the unusual `returns` that the move of one of `market_prices` accounts for."""
    dates, is_explained = periods.values.index, np.zeros(len(returns), dtype=bool)
    peers = PeerPrices(lambda: [estimate_prices(prices, dates) for prices in market_prices])
    wealth = pd.Series(np.exp(np.r_[0, compute_log_returns(returns).clip(-3, 3).cumsum()]), dates)
    for index in np.flatnonzero(is_unusual) if market_prices else ():
        is_explained[index] = peers.explains_move(wealth, int(index) + 1)
    return is_explained


def _spread_over_large_deposits(
    values: Column, periods: ValuationPeriods, returns: np.ndarray, surprises: np.ndarray, daily_drift: float
) -> tuple[np.ndarray, list[str]]:
    """Charge an unusual gain or loss to all of the money, where a deposit on that date exceeds the earlier balance.

    A flow normally earns nothing on its own date. But a fee on a large deposit is no return on the small balance.
    """
    deposits = periods.end_flows
    balances = periods.balances_before_end_flows
    min_surprises = np.where(deposits > 5 * balances, 3, 6)
    indices = np.flatnonzero((balances > HALF_CENT) & (deposits > balances) & (surprises > min_surprises))
    typical_returns = np.expm1(daily_drift * periods.days)
    usual_moves, adjusted = estimate_usual_moves(periods, returns), returns.copy()
    for index in indices:
        unusual_gain = periods.gains[index] - typical_returns[index] * balances[index]
        unusual_return = unusual_gain / (balances[index] + deposits[index])
        if abs(unusual_return) > max(MAX_DEPOSIT_CHARGE, 3 * usual_moves[index]):
            date = periods.end_dates[index]
            raise InputError(
                f"{values.place(date)}: the deposit of {deposits[index]:,.2f} is more than was there, so what it "
                f"earned before this date makes a return of {returns[index]:+.0%}. Give it a row of its own, on the "
                f"day it came in. If that return is real, pass --jumps {date:%Y-%m-%d}."
            )
        adjusted[index] = (1 + typical_returns[index]) * (1 + unusual_return) - 1
    dates = listing(periods.end_dates[indices].strftime("%Y-%m-%d"), 6)
    note = f"A gain or loss that came with a deposit larger than the balance is measured on both together: {dates}."
    return adjusted, [note] if dates else []


def _credit_late_payments(
    periods: ValuationPeriods, returns: np.ndarray, surprises: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Count a dividend or fee that arrives after the account was emptied in the return of the money that earned it."""
    is_unusual = (periods.start_values <= HALF_CENT) | (surprises > 6)
    indices = np.flatnonzero(periods.is_payment_after_emptying & is_unusual & (np.abs(periods.gains) >= HALF_CENT))
    emptied_balances = periods.end_values + periods.withdrawals
    late_gains = np.bincount(periods.emptying_periods[indices], periods.gains[indices], len(returns))
    adjusted = returns.copy()
    adjusted[indices] = 0
    for index in np.flatnonzero(late_gains):
        adjusted[index] = (1 + adjusted[index]) * (1 + late_gains[index] / emptied_balances[index]) - 1
    payments = listing((f"{periods.gains[index]:+,.2f} by {periods.end_dates[index]:%Y-%m-%d}" for index in indices), 6)
    note = f"Amounts that arrived after the account was emptied count in the return of the money before: {payments}."
    return adjusted, [note] if payments else []


def _compound_until_closing(periods: ValuationPeriods, returns: np.ndarray) -> pd.Series:
    """Return the growth of 1. It ends with the withdrawal that closed the account, if nothing was earned after it."""
    is_active = (periods.emptying_periods < 0) | (np.abs(returns) > 1e-9)
    last_index = np.flatnonzero(is_active)[-1]
    dates = periods.values.index[: last_index + 2]
    if periods.end_values[last_index] <= 0.01 * periods.withdrawals[last_index]:
        is_large_withdrawal = periods.flow_amounts < -0.01 * periods.withdrawals[last_index]
        closing_dates = periods.flows.index[1:][is_large_withdrawal & (periods.flow_periods == last_index)]
        dates = dates[:-1].append(closing_dates[-1:]) if len(closing_dates) else dates
    return pd.Series(np.r_[1, np.maximum(1 + returns[: last_index + 1], 1e-12).cumprod()], dates)


def _describe_estimates(statement: Statement, wealth: pd.Series) -> list[str]:
    notes, closing_date = [], wealth.index[-1]
    interim_count = np.count_nonzero(statement.flows[:closing_date].drop(wealth.index))
    if interim_count and len(wealth) > 2:
        notes.append(f"Flows on dates without a value, so that their periods' returns are estimates: {interim_count}.")
    if (statement.values[wealth.index[1:-1]] <= 0).any():
        notes.append("While the account is empty, its return counts as 0.")
    if closing_date < statement.values.index[-1]:
        notes.append(f"The time-weighted returns end on {closing_date:%Y-%m-%d}, when the account was emptied.")
    return notes
