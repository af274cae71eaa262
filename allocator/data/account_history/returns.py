"""An account's time-weighted return in each period, from one valuation to the next."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from allocator.data.account_history.flows import HALF_CENT
from allocator.periods import DAYS_A_YEAR, day_numbers

_MAX_DIETZ_CAPITAL_RATIO = 3  # of the largest to the smallest capital in a period
_MAX_DIETZ_DAYS = 400
_NEARLY_EMPTY = 0.01  # of a period's largest capital
_EMPTIED = 0.05  # the most that an emptying withdrawal leaves behind
_MAX_REMAINDER = 0.1  # of the emptied balance: what late dividends and refunds can add up to
_MIN_PERIODS_FOR_VOLATILITY = 12
_MIN_VOLATILITY = 0.05  # a year; assumed where too few periods show the account's own
_LOCAL_WINDOW = 21  # periods


@dataclass(frozen=True)
class ValuationPeriods:
    """The periods between `values`. `flows` has every date of `values`, and counts from the second one on."""

    values: pd.Series
    flows: pd.Series

    @property
    def end_dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.values.index[1:])

    @property
    def start_values(self) -> np.ndarray:
        return self.values.to_numpy()[:-1]

    @property
    def end_values(self) -> np.ndarray:
        return self.values.to_numpy()[1:]

    @cached_property
    def days(self) -> np.ndarray:
        return np.diff(day_numbers(pd.DatetimeIndex(self.values.index)))

    @cached_property
    def flow_periods(self) -> np.ndarray:
        """The index of the period of each flow."""
        return self.values.index.searchsorted(self.flows.index[1:]) - 1

    @cached_property
    def flow_days_left(self) -> np.ndarray:
        """The days from each flow to the end of its period."""
        return (self.end_dates[self.flow_periods] - self.flows.index[1:]).days.to_numpy()

    @cached_property
    def flow_amounts(self) -> np.ndarray:
        return self.flows.to_numpy()[1:]

    def sum_by_period(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.flow_periods, amounts, len(self.days))

    @cached_property
    def deposits(self) -> np.ndarray:
        return self.sum_by_period(np.maximum(self.flow_amounts, 0))

    @cached_property
    def withdrawals(self) -> np.ndarray:
        return self.sum_by_period(np.maximum(-self.flow_amounts, 0))

    @cached_property
    def end_flows(self) -> np.ndarray:
        """The flow on each period's last date."""
        return self.flows[self.end_dates].to_numpy()

    @cached_property
    def balances_before_end_flows(self) -> np.ndarray:
        """Each period's start value plus its flows before the last date."""
        return self.start_values + self.deposits - self.withdrawals - self.end_flows

    @cached_property
    def gains(self) -> np.ndarray:
        return self.end_values - self.start_values - self.deposits + self.withdrawals

    @cached_property
    def emptying_periods(self) -> np.ndarray:
        """For each period that holds only what an emptying withdrawal left, the index of that withdrawal's period.

        It is -1 for the periods in which the account is invested.
        """
        balances = self.end_values + self.withdrawals
        is_emptied = (self.withdrawals > 0) & (self.end_values <= _EMPTIED * balances)
        capitals = self.start_values + self.deposits
        indices, emptying_index = np.full(len(self.days), -1), -1
        for index in range(len(indices)) if is_emptied.any() else ():
            is_small = not self.deposits[index] and capitals[index] <= _MAX_REMAINDER * balances[emptying_index]
            if emptying_index >= 0 and (is_small or capitals[index] <= HALF_CENT):
                indices[index] = emptying_index
            else:
                emptying_index = index if is_emptied[index] else -1
        return indices

    @cached_property
    def is_payment_after_emptying(self) -> np.ndarray:
        """Whether a period follows an emptying withdrawal, with a gain that the emptied balance can have earned."""
        emptied_balances = (self.end_values + self.withdrawals)[self.emptying_periods]
        return (self.emptying_periods >= 0) & (np.abs(self.gains) <= _MAX_REMAINDER * emptied_balances)


def estimate_returns(periods: ValuationPeriods, daily_drift: float) -> np.ndarray:
    """Return each period's gain over its average capital (modified Dietz). It is infinite for a gain without capital.

    That formula fails where the capital changes greatly or compounds for years. Those periods are solved by
    `_solve_uneven_period`, around the account's mean log return a day, `daily_drift`.
    """
    amounts, days_left, start_values = periods.flow_amounts, periods.flow_days_left, periods.start_values
    capitals = start_values + periods.sum_by_period(amounts * days_left) / periods.days
    capitals = np.where(start_values > 0, capitals, start_values + periods.deposits - periods.withdrawals)
    with np.errstate(divide="ignore", invalid="ignore"):
        returns = np.where(np.abs(periods.gains) < HALF_CENT, 0, np.inf)
        returns = np.where(capitals > HALF_CENT, periods.gains / capitals, returns)

    is_interim = (days_left > 0) & (amounts != 0)
    for index in np.unique(periods.flow_periods[is_interim]):
        selected = is_interim & (periods.flow_periods == index)
        additions = np.r_[start_values[index], amounts[selected]]
        balances = additions.cumsum()
        if balances.max() > _MAX_DIETZ_CAPITAL_RATIO * balances.min() or periods.days[index] > _MAX_DIETZ_DAYS:
            lengths = -np.diff(np.r_[periods.days[index], days_left[selected], 0])
            end_value = periods.end_values[index] - periods.end_flows[index]
            returns[index] = _solve_uneven_period(additions, lengths, end_value, daily_drift)
    return returns


def _solve_uneven_period(additions: np.ndarray, lengths: np.ndarray, end_value: float, daily_drift: float) -> float:
    """Return the likeliest return of a period whose parts start with `additions` of money and last `lengths` days.

    If prices follow a random walk, each part's expected departure from `daily_drift` is proportional to its capital
    and its length. So a part in which the account is nearly empty takes none of the gain that another part earned.
    """
    largest_balance = additions.cumsum().max()
    if largest_balance <= HALF_CENT:
        return 0.0 if abs(end_value - additions.sum()) < HALF_CENT else math.inf
    ends_empty = end_value <= _NEARLY_EMPTY * largest_balance
    idle_capital = _NEARLY_EMPTY * largest_balance if ends_empty else HALF_CENT
    parts = list(zip(additions.tolist(), lengths.tolist(), strict=True))
    step_count, period_days = 2**50, float(lengths.sum())

    def simulate(step: int) -> tuple[float, float]:
        """Return the final value and the log return, for a departure that rises with `step`."""
        departure = math.sinh(20 * (step / step_count - 0.5)) / period_days
        capital, log_return = 0.0, 0.0
        for addition, days in parts:
            capital += addition
            if capital > idle_capital:
                weight = min(capital / largest_balance, 10.0)
                log_growth = min((daily_drift + departure * weight) * days, 10.0)
                capital, log_return = capital * math.exp(log_growth), log_return + log_growth
        return capital, log_return

    solution = bisect.bisect(range(step_count), end_value, key=lambda step: simulate(step)[0])
    final_value, log_return = simulate(solution)
    is_solved = abs(final_value - end_value) <= _NEARLY_EMPTY * largest_balance
    return math.expm1(min(log_return, 100.0)) if is_solved else math.inf


def compute_log_returns(returns: np.ndarray) -> np.ndarray:
    """Return finite log returns, also for a total loss and for a gain without capital."""
    return np.log(np.clip(1 + returns, 1e-12, 1e12))


def estimate_usual_moves(periods: ValuationPeriods, returns: np.ndarray) -> np.ndarray:
    """Return the size of an ordinary log return for each period's length and surroundings: about one deviation."""
    root_days = np.sqrt(periods.days)
    sizes = pd.Series(np.abs(compute_log_returns(returns)) / root_days).where(periods.emptying_periods < 0)
    local_sizes = sizes.rolling(_LOCAL_WINDOW, min_periods=_MIN_PERIODS_FOR_VOLATILITY, center=True)
    usual_sizes = np.fmax(
        local_sizes.quantile(0.7, interpolation="lower").to_numpy(), sizes.quantile(0.7, interpolation="lower")
    )
    if sizes.count() < _MIN_PERIODS_FOR_VOLATILITY:
        usual_sizes = np.fmax(usual_sizes, _MIN_VOLATILITY / math.sqrt(DAYS_A_YEAR))
    return usual_sizes * root_days
