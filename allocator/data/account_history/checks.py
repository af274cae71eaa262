"""Checks that an account's flows explain its values."""

import numpy as np
import pandas as pd

from allocator.anomalies import Vouched, is_vouched
from allocator.data.account_history.flows import MAX_DEPOSIT_CHARGE
from allocator.data.account_history.returns import (
    ValuationPeriods,
    compute_log_returns,
    estimate_returns,
    estimate_usual_moves,
)
from allocator.data.columns import Column
from allocator.errors import InputError, listing
from allocator.periods import DAYS_A_YEAR

_MIN_VARIANCE_GAIN = 60  # usual variances by which another reading of the flows must fit better
_MIN_PERIODS_FOR_VARIANCE = 12
_ASSUMED_VOLATILITY = 0.1  # a year, at the least, where too few periods show the account's own


def validate_flow_convention(
    values: Column, flow_names: str, periods: ValuationPeriods, daily_drift: float, jumps: Vouched
) -> None:
    """Raise `InputError` if the flows fit the values far better with the other sign, shifted, or as a running total."""
    flows, years = periods.flows, periods.days / DAYS_A_YEAR
    is_large_deposit = periods.end_flows > np.maximum(periods.balances_before_end_flows, 0)
    is_deposit_charge = is_large_deposit & (np.abs(periods.gains) <= MAX_DEPOSIT_CHARGE * periods.end_flows)
    is_measured = ~(periods.is_payment_after_emptying | is_deposit_charge)  # those gains are no return on the balance
    if np.count_nonzero(is_measured) < 2:
        return

    def compute_squared_surprises(candidate: pd.Series) -> np.ndarray:
        returns = estimate_returns(ValuationPeriods(periods.values, candidate), daily_drift)
        moves = np.log(np.clip(1 + returns, 1e-3, 1e3))[is_measured]
        # A long period is expected to move further than a typical one.
        relative_lengths = np.maximum(years / np.median(years), 1)[is_measured]
        return (moves - np.median(moves)) ** 2 / relative_lengths

    sign_cure = "Make deposits positive and withdrawals negative"
    if flows.min() >= 0:
        sign_cure += ", or name the column with --withdrawals in place of --flows"
    alternatives = {
        f"with the other sign. {sign_cure}": -flows,
        "a row later. Put each flow on the first row whose value includes it": flows.shift(fill_value=0.0),
        "a row sooner. Put each flow on the first row whose value includes it": flows.shift(-1, fill_value=0.0),
        "as a running total. Give each date's own flow": flows.where(flows != 0).ffill().diff().fillna(0.0),
    }
    surprises = compute_squared_surprises(flows)
    fits = {reason: compute_squared_surprises(candidate) for reason, candidate in alternatives.items()}
    reason = min(fits, key=lambda reason: fits[reason].sum())
    min_variance = 1e-6 if len(surprises) >= _MIN_PERIODS_FOR_VARIANCE else _ASSUMED_VOLATILITY**2 * np.median(years)
    improvements = surprises - fits[reason]
    date = periods.end_dates[is_measured][improvements.argmax()]
    if improvements.sum() > _MIN_VARIANCE_GAIN * max(fits[reason].mean(), min_variance) and not is_vouched(jumps, date):
        raise InputError(
            f"{values.place(date)}: here and overall, {values.name} fits {flow_names} far better {reason}. If the file "
            f"is right as it is, pass --jumps {date:%Y-%m-%d}."
        )


def validate_jumps(
    values: Column, periods: ValuationPeriods, returns: np.ndarray, is_explained: np.ndarray, jumps: Vouched
) -> list[str]:
    """Raise `InputError` for a move that is more likely a missing flow than a return. Return a note on large ones."""
    dates = periods.end_dates
    for index in np.flatnonzero((returns < -1 - 1e-9) | np.isinf(returns)):
        raise InputError(
            f"{values.place(dates[index])}: {values.name} is {periods.end_values[index]:,.2f}, which the value before "
            "and the flows cannot lead to. A flow is missing or wrong: each row's value must include its flow."
        )
    sizes = np.where(is_explained, 0, np.abs(compute_log_returns(returns)))
    usual_sizes = estimate_usual_moves(periods, returns)
    for index in np.flatnonzero((sizes > 0.3) & (sizes > 8 * usual_sizes)):
        if not is_vouched(jumps, date := dates[index]):
            raise InputError(
                f"{values.place(date)}: {values.name} moves by {returns[index]:+.0%} beside its flows, which looks "
                "like a deposit or withdrawal. Enter it under --flows. If it is a return, name a column of prices that "
                f"confirms it with --benchmark, or pass --jumps {date:%Y-%m-%d}."
            )
    large = sorted(np.flatnonzero((sizes > 0.05) & (sizes > 6 * usual_sizes)), key=lambda index: -sizes[index])
    moves = listing((f"{returns[index]:+.0%} on {dates[index]:%Y-%m-%d}" for index in large), 6)
    return [f"Large moves that no flow explains, taken as returns: {moves}."] if moves else []
