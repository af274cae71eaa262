"""An account's possible futures, from the returns of its past. All money is at the prices of the start."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator import periods
from allocator.evidence.path_kernel import PathState, StepFlows, advance_paths, draw_growth
from allocator.ledger.account import AccountSettings, Flow

CONFIDENCE = 0.9  # of the withdrawal that is called safe
_PERCENTILE_LEVELS = (5, 10, 25, 50, 75, 85, 90, 95)

Step = tuple[np.ndarray, np.ndarray]  # by path: the growth of real wealth, and of prices


@dataclass(frozen=True)
class Past:
    """Log growth over equal steps."""

    real: np.ndarray
    inflation: np.ndarray
    dates: pd.DatetimeIndex  # on which the steps start, and the last ends
    per_year: int

    @property
    def years(self) -> float:
        return len(self.real) / self.per_year

    @property
    def growth(self) -> float:
        """The compound real return, a year."""
        return math.expm1(self.real.mean() * self.per_year)

    @property
    def block(self) -> int:
        """A year, unless that leaves fewer than ten."""
        return max(min(self.per_year, len(self.real) // 10), 1)

    @property
    def error(self) -> float:
        """Of the mean log return, a year. Calm blocks do not lower it, since so few of them can be calm by luck."""
        spread = max(_block_means(self.real, self.block).var() * self.block, self.real.var())
        return math.sqrt(spread / (len(self.real) - self.block)) * self.per_year

    def lowered(self, by: float) -> "Past":
        """With so much less compound return a year."""
        shift = math.log((1 + self.growth - by) / (1 + self.growth)) / self.per_year
        return Past(self.real + shift, self.inflation, self.dates, self.per_year)


def _block_means(values: np.ndarray, block: int) -> np.ndarray:
    """Of the block that starts at each step, around the circle."""
    return np.convolve(np.r_[values, values[: block - 1]], np.ones(block) / block, "valid")


def resampled(past: Past, steps: int, paths: int, seed: int, with_error: bool = True) -> Iterator[Step]:
    """Blocks of the past in random order. Each path also has a true mean of its own, drawn from Student's t."""
    random, count, block = np.random.default_rng(seed), len(past.real), past.block
    freedom = max(count / block - 1, 3)
    draws = random.standard_normal((2, paths)) / np.sqrt(random.chisquare(freedom, paths) / freedom) * with_error
    means = np.array([_block_means(values, block) for values in (past.real, past.inflation)])
    together = np.corrcoef(means)[0, 1] if means.std(axis=1).min() > 1e-12 else 0.0
    own_real = np.exp(np.clip(draws[0], -10, 10) * past.error / past.per_year)
    inflation = together * draws[0] + math.sqrt(max(1 - together**2, 0)) * draws[1]
    own_inflation = np.exp(np.clip(inflation, -10, 10) * means[1].std() / math.sqrt(freedom))
    real, prices = (np.exp(np.tile(values, 2)) for values in (past.real, past.inflation))
    for step in range(steps):
        if (offset := step % block) == 0:
            starts = random.integers(count, size=paths)
        yield draw_growth(real[offset:], starts, own_real), draw_growth(prices[offset:], starts, own_inflation)


def replayed(past: Past, steps: int) -> Iterator[Step]:
    """A path from each step of the past, in the real order; NaN once it passes the end."""
    real, prices = (np.exp(np.r_[values, np.full(steps, np.nan)]) for values in (past.real, past.inflation))
    for step in range(steps):
        yield real[step : step + len(past.real)], prices[step : step + len(past.real)]


class Amounts(NamedTuple):
    """By step."""

    indexed: np.ndarray
    nominal: np.ndarray  # which inflation wears down


@dataclass(frozen=True)
class Schedule:
    """An account's flows on the steps of a projection."""

    start_value: float
    per_year: int
    income: Amounts  # the regular withdrawals, as positive amounts; if there are none, 1 a year
    has_income: bool
    others: Amounts
    shares: np.ndarray
    unused: list[Flow]

    @property
    def steps(self) -> int:
        return len(self.shares)

    @property
    def yearly_income(self) -> float:
        """In the first year of it."""
        due = self.income.indexed + self.income.nominal
        return float(due[np.argmax(due > 0) :][: self.per_year].sum())

    @property
    def usual_size(self) -> float:
        """What has been paid in, on average over the steps. It sets the costs that depend on size."""
        return self.start_value + float(np.maximum(self.others.indexed + self.others.nominal, 0).cumsum().mean())

    @property
    def can_fail(self) -> bool:
        return self.has_income or bool((self.others.indexed + self.others.nominal).min() < 0)


def schedule_flows(account: AccountSettings, start: pd.Timestamp, years: int, per_year: int) -> Schedule:
    """Regular flows fall at the end of each period from the start, and those finer than a step add up to it."""
    steps = years * per_year
    dates = pd.DatetimeIndex([start + pd.DateOffset(months=12 // per_year * step) for step in range(1, steps + 1)])
    dates = dates + pd.offsets.MonthEnd(0) if start.is_month_end else dates
    income, others = (Amounts(*np.zeros((2, steps))) for _ in range(2))
    shares, unused = np.zeros(steps), []
    for flow in account.flows:
        if flow.every:
            counts = np.diff(np.arange(steps + 1) * periods.PER_YEAR[flow.every] // per_year)
            counts = counts * flow.applies_on(dates, start)
        else:
            counts = (np.arange(steps) == dates.searchsorted(flow.falls_on(start))) * (flow.falls_on(start) > start)
        amounts, sign = (income, -1) if flow.every and (flow.amount or 0) < 0 else (others, 1)
        (amounts.indexed if account.indexes(flow) else amounts.nominal)[:] += sign * counts * (flow.amount or 0.0)
        shares += (1 + (flow.share or 0.0)) ** counts - 1
        if not counts.any():
            unused.append(flow)
    if not (has_income := bool(np.any(income))):
        income.indexed[:] = 1 / per_year
    return Schedule(account.start_value, per_year, income, has_income, others, np.maximum(shares, -1), unused)


@dataclass(frozen=True)
class Outcomes:
    """By path, and for the first two by year too. A path that the past does not complete has NaN from there on."""

    values: np.ndarray  # from year 0; only the first and the last, unless followed `by_year`
    taken: np.ndarray  # out, on balance; empty unless followed `by_year`, with a share of the account withdrawn
    ran_out: np.ndarray  # after so many years; infinite if never
    most_income: np.ndarray  # a year, that it could have paid throughout

    @cached_property
    def value_percentiles(self) -> pd.DataFrame:
        """A row for each of `values`, and a column for each level. One row at a time is copied for sorting."""
        return pd.DataFrame([np.percentile(row, _PERCENTILE_LEVELS) for row in self.values], columns=_PERCENTILE_LEVELS)

    @property
    def success_rate(self) -> float:
        return float(np.isinf(self.ran_out).mean())

    @property
    def safe_withdrawal(self) -> float:
        return float(np.quantile(self.most_income, 1 - CONFIDENCE, method="lower"))


def follow(schedule: Schedule, steps: Iterable[Step], paths: int, by_year: bool = True) -> Outcomes:
    """Follow the account along each path. Without `by_year`, memory does not grow with the number of years."""
    years = schedule.steps // schedule.per_year
    values = np.full((years + 1 if by_year else 2, paths), float(schedule.start_value))
    withdrawals = np.zeros((years if by_year and schedule.shares.min() < 0 else 0, paths))
    state = PathState(
        value=values[0].copy(),
        price_level=np.ones(paths),
        value_without_income=values[0].copy(),
        income_cost=np.zeros(paths),
        max_income_factor=np.full(paths, np.inf),
        depletion_year=np.full(paths, np.inf),
    )
    for step, (growth, inflation) in enumerate(steps):
        year_index = step // schedule.per_year
        flows = StepFlows(
            indexed_income=schedule.income.indexed[step],
            nominal_income=schedule.income.nominal[step],
            indexed_other=schedule.others.indexed[step],
            nominal_other=schedule.others.nominal[step],
            share=schedule.shares[step],
            paid_income_fraction=float(schedule.has_income),
        )
        value_before_flows = state.value * growth if len(withdrawals) else None
        advance_paths(state, growth, inflation, flows, (step + 1) / schedule.per_year)
        if value_before_flows is not None:
            withdrawals[year_index] += value_before_flows - state.value
        if (step + 1) % schedule.per_year == 0:
            values[year_index + 1 if by_year else 1] = state.value
    max_income = np.maximum(state.max_income_factor, 0) * schedule.yearly_income
    return Outcomes(values, withdrawals, state.depletion_year, max_income)


@dataclass(frozen=True)
class Outlook:
    """A projection beside its baseline, its variants and the past itself."""

    account: AccountSettings
    start: pd.Timestamp
    schedule: Schedule
    past: Past  # as it was
    lowered_by: float
    outcomes: dict[str, Outcomes]  # by track, the strategy's first
    variants: dict[float, Outcomes]  # by how much more is taken off the yearly return
    certain: Outcomes  # had the past's mean been the true one
    modest: tuple[float, Outcomes] | None  # at a usual Sharpe ratio, if that is lower: the return, and what follows
    history: Outcomes  # a path for each start date

    @property
    def own(self) -> Outcomes:
        return next(iter(self.outcomes.values()))

    @property
    def years(self) -> int:
        return self.schedule.steps // self.schedule.per_year

    @property
    def starts(self) -> pd.DataFrame:
        """Every start date: the years that it has had, up to all, and how it fared."""
        lived = np.minimum(np.arange(len(self.past.real), 0, -1), self.schedule.steps) / self.past.per_year
        history = self.history
        columns = {
            "years": lived,
            "ran_out_after": np.where(np.isinf(history.ran_out), np.nan, history.ran_out),
            "final_value": history.values[-1],
            "most_withdrawal": history.most_income,
        }
        return pd.DataFrame(columns, self.past.dates[:-1])
