"""`schedule`: when a strategy decides, trades and ends on a market."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.beliefs.beliefs import Beliefs, Expectation
from allocator.costs import CostRates
from allocator.data.liquidity import illiquidity
from allocator.errors import InputError, listing
from allocator.forecast.history import History
from allocator.forecast.volatility import VolatilityForecasts
from allocator.ledger.funding import Funding, fund
from allocator.market import Market, reference_name
from allocator.portfolio.settings import PortfolioSettings
from allocator.portfolio.situation import Pending, Situation
from allocator.simulation.unused_settings import describe_unused_settings, validate_backtest_costs
from allocator.strategy import Strategy
from allocator.view import View


@dataclass(frozen=True)
class Plan:
    """A strategy on a market. All counts are in rows."""

    strategy: Strategy
    market: Market
    decisions: np.ndarray
    last_row: int  # of the backtest
    delay: int
    horizon: int
    rows_per_decision: float
    history: History | None  # of the outcomes, if the strategy forecasts
    rates: CostRates
    groups: dict[str, tuple[str, ...]]
    volatility: VolatilityForecasts | None = None  # from `forecast_risk`
    funding: Funding | None = None
    illiquidity: np.ndarray | None = None  # by row and asset

    @property
    def refit_every(self) -> int:
        """In decisions."""
        chosen = self.strategy.walk_forward.refit_every
        if chosen == "never":
            return len(self.market.dates)
        return chosen or max(round(self.market.periods_per_year / self.rows_per_decision), 1)

    def left_alone(self) -> "Plan":
        """With no trade after the first, but those that keep the weights through a flow."""
        funding = self.funding and replace(self.funding, rebalances=False)
        return replace(self, decisions=self.decisions[:1], funding=funding)

    def beliefs(self, row: int, expectation: Expectation | None = None) -> Beliefs:
        market, risk_model = self.market, self.strategy.portfolio.rule.risk_model
        yearly = None if self.volatility is None else np.sqrt(self.volatility.on(row) * market.periods_per_year)
        return Beliefs(View(market, row), risk_model, expectation, yearly)

    def situation(
        self,
        row: Any,
        holdings: np.ndarray,
        expectation: Expectation | None,
        pending: Pending,
        portfolio: PortfolioSettings | None = None,
        value: float = 0.0,
    ) -> Situation:
        """What is known at the close of `row`, to the strategy's portfolio or to another. `value` is the account's."""
        sized = self.strategy.account is not None and value > 0
        rates = self.rates.sized(value * sized, self.illiquidity[row] if sized and self.illiquidity is not None else 0)
        limits = rates, self.groups, (portfolio or self.strategy.portfolio).max_leverage or 1.0
        return Situation(self.market, row, self.beliefs(row, expectation), holdings, pending, *limits)

    def unknown_signals(self, names: Iterable[str], row: int) -> list[str]:
        """Those that have no value for any asset."""
        return [name for name in names if np.isnan(View(self.market, row).latest(name)).all()]

    @property
    def notes(self) -> list[str]:
        """On the data, and on what the rule could not use of it."""
        market, last, notes = self.market, self.last_row, []
        if market.cut_at_cash_end and last == len(market.dates) - 1:
            notes.append(f"The backtest ends on {market.dates[last]:%Y-%m-%d}, where the cash series does.")
        notes += market.notes
        stopped = [
            f"{name} on {date:%Y-%m-%d}"
            for name in market.assets[~market.valued[last]]
            if name not in market.ends and (date := market.prices[name].iloc[:last].last_valid_index())
        ]
        if stopped:
            notes.append(f"Prices that stop before the others, so that the asset is dropped: {listing(stopped)}.")
        ended = market.series.columns[np.isnan(market.series.to_numpy()[self.decisions[-1]])]
        read = ended.isin(self.strategy.forecast.inputs if self.strategy.forecast else ())
        if read.any():
            notes.append(
                f"Inputs that end early, and count as their training mean from then on: {listing(ended[read])}."
            )
        read |= ended.isin([self.strategy.account and self.strategy.account.price_index])
        if unknown := [*ended[~read], *self.unknown_signals(self.strategy.signals, self.decisions[-1])]:
            notes.append(f"Without a value at the last decision: {listing(unknown)}.")
        portfolio = self.strategy.portfolio
        if portfolio.estimates_risk:
            # Scaling keeps a constant price, as having no risk. A rule that allocates by risk leaves it out.
            is_stale = market.stale if portfolio.rule.estimates_risk else market.stale & ~market.constant
            if len(stale := market.assets[(is_stale[self.decisions] & market.tradable[self.decisions]).any(axis=0)]):
                notes.append(
                    "Left out as stale while the price stood still, which hides the risk, unless a limit required it: "
                    f"{listing(stale)}."
                )
        return notes + describe_unused_settings(self.strategy, market)

    def with_funding(self) -> "Plan":
        """Return the plan with the flows of the strategy's account, if it has one and a trade has been made."""
        account, first = self.strategy.account, self.decisions[0] + self.delay
        if account is None or first > self.last_row:
            return self
        index = self.market.series[account.price_index] if account.price_index else None
        funding = fund(account, self.market.dates, first, self.last_row, index)
        return replace(self, funding=replace(funding, min_order=self.strategy.orders.min_order))


def schedule(strategy: Strategy, market: Market, live: bool = False) -> Plan:
    """`live` makes the last row a decision too, as for orders."""
    portfolio, settings, walk, dates = strategy.portfolio, strategy.forecasting, strategy.walk_forward, market.dates
    delay = market.default_delay if portfolio.delay is None else portfolio.delay
    apart = max(market.periods_per_year / periods.PER_YEAR[portfolio.rebalance], 1)
    apart = 1 if portfolio.rebalance == "daily" else apart
    horizon, history = round(apart), None
    if settings is not None:
        horizon = settings.horizon or horizon
        outcomes = market.outcomes(np.arange(len(dates)), horizon, delay, settings.outcome == "excess")
        history = History(market, outcomes, walk, horizon, delay, trains=not settings.given)

    rows, last = periods.decision_rows(dates, portfolio.rebalance), len(dates) - 1
    if live:
        rows = np.union1d(rows, [last])
    elif walk.end and len(later := rows[dates[rows] > pd.Timestamp(walk.end)]):
        rows, last = rows[: -len(later)], min(later[0] + delay, last)
    rates = strategy.costs.rates(market.assets).plus(fixed=strategy.orders.fixed_fee)
    plan = Plan(strategy, market, rows, last, delay, horizon, apart, history, rates, strategy.groups)
    if walk.start:
        rows = rows[dates[rows] >= pd.Timestamp(walk.start)]
    else:
        rows = rows[next((place for place, row in enumerate(rows) if _can_start(plan, row)), len(rows)) :]
        _refuse_absent(market, portfolio.rule.required(market.assets))
    if history is None and portfolio.chosen_name != "own" and not strategy.needed_signals:
        rows = _from_the_first_possible_row(plan, rows)
    if not len(rows) or (rows[0] + delay >= last and not live):
        for key, text in strategy.needed_signals.items():
            if market.fields[text].isna().all(axis=None):
                raise InputError(
                    f'{key} is "{text}", which has no value from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}. '
                    "Check its dates, and that its windows are shorter than the data."
                )
        if not market.members.any():
            raise InputError(f'universe is "{strategy.universe}", which is above 0 for no asset on any date.')
        need = "a decision" if live else "a decision and a return after it"
        if walk.start:
            need += f", from walk_forward.start = {walk.start} on"
        elif history is not None:
            need = f"{history.usual} known outcomes to learn from (walk_forward.min_history), then {need}"
            if 0 < len(young := market.assets[history.counts(last) < history.usual]) < len(market.assets):
                need += f". These assets have fewer: {listing(young)}"
        elif len(dates) > 2:
            young = market.assets[~plan.beliefs(last).usable] if portfolio.estimates_risk else []
            need = f"enough rows {f'of {listing(young)} ' if len(young) else ''}for the rule, then {need}"
        raise InputError(
            f"Too little history: the data has {len(dates)} {market.frequency} rows, from {dates[0]:%Y-%m-%d} "
            f"to {dates[-1]:%Y-%m-%d}, but the strategy needs {need}. Supply more data."
        )
    if history is None:
        rows = _add_resumption_rows(plan, rows)
    plan = replace(plan, decisions=rows, illiquidity=illiquidity(market))
    if live:
        return plan
    validate_backtest_costs(strategy, has_volumes=plan.illiquidity is not None)
    return plan.with_funding()


def _add_resumption_rows(plan: Plan, rows: np.ndarray) -> np.ndarray:
    """Add a decision on each row where an asset that the rule requires has a price again, after missing a decision."""
    market, end = plan.market, plan.strategy.walk_forward.end
    required = plan.strategy.portfolio.rule.required(market.assets)
    available = market.available[: plan.last_row + 1, required]
    resumed_rows, assets = np.nonzero(available[1:] & ~available[:-1])
    resumed_rows += 1
    previous_decisions = rows[np.maximum(np.searchsorted(rows, resumed_rows) - 1, 0)]
    has_missed = (resumed_rows > rows[0]) & ~available[previous_decisions, assets]
    if end:
        has_missed &= market.dates[resumed_rows] <= pd.Timestamp(end)
    return np.union1d(rows, resumed_rows[has_missed])


def _refuse_absent(market: Market, required: np.ndarray) -> None:
    dates = market.dates
    for name in market.assets[required]:
        if (start := market.starts.get(name, dates[0])) > dates[-1]:
            raise InputError(f"assets.{name}.start is {start:%Y-%m-%d}, after the last row, but the rule needs {name}.")
    if required.any() and len(never := market.assets[required & market.prices.isna().all().to_numpy()]):
        raise InputError(f"{listing(never)} has no price by {dates[-1]:%Y-%m-%d}, but the rule needs it.")


def _from_the_first_possible_row(plan: Plan, rows: np.ndarray) -> np.ndarray:
    """A rule that needs no forecast does not wait in cash for the end of its first period."""
    walk, dates = plan.strategy.walk_forward, plan.market.dates
    earliest = int(dates.searchsorted(pd.Timestamp(walk.start))) if walk.start else 0
    latest = rows[0] if len(rows) else plan.last_row + 1
    if walk.end:
        latest = min(latest, dates.searchsorted(pd.Timestamp(walk.end), side="right"))
    candidates = range(earliest, latest)
    first = bisect.bisect_left(candidates, True, key=lambda row: _can_start(plan, row))
    return np.r_[candidates[first], rows] if first < len(candidates) else rows


def _can_start(plan: Plan, row: int) -> bool:
    nothing, expectation = np.zeros(len(plan.market.assets)), None
    market, given = plan.market, plan.strategy.forecast and plan.strategy.forecast.given
    for name in plan.strategy.benchmark_mix or ():
        if name in market.assets and not market.available[row, market.assets.get_loc(name)]:
            return False
        if name not in market.assets and np.isnan(market.series[reference_name(name)].iloc[row]):
            return False
    if plan.history is not None:
        ready = (plan.history.counts(row) >= plan.history.usual) & plan.market.tradable[row]
        ready &= ~np.isnan(View(market, row).latest(given)) if given else True
        if not ready.any():
            return False
        expectation = Expectation(np.where(ready, 0.0, np.nan), nothing)
    return plan.strategy.portfolio.can_start(plan.situation(row, nothing, expectation, {}))
