"""The strategy's decision on the last row of a market, from a real account's holdings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from allocator.beliefs.beliefs import Expectation
from allocator.forecast.forecasts import Forecasts
from allocator.forecast.walk_forward import Progress
from allocator.orders.sizing import Account
from allocator.portfolio.constraints import Turnover
from allocator.portfolio.function_state import run_from_initial_state
from allocator.portfolio.settings import PortfolioSettings
from allocator.portfolio.situation import Decision, Situation
from allocator.simulation.decision_loop import DecisionLoop
from allocator.simulation.forecasting import expectations, forecast
from allocator.simulation.plan import Plan
from allocator.simulation.risk import forecast_risk


@dataclass(frozen=True)
class LiveDecision:
    """The target weights for a set of orders, and the inputs that produced them."""

    plan: Plan
    forecasts: Forecasts | None
    situation: Situation
    targets: np.ndarray
    notes: tuple[str, ...]
    no_trade: bool = False  # the rule asked for no trade, and `targets` are the current weights


def decide_live(
    plan: Plan, account: Account, funded_account: Account, flow: float, jobs: int, progress: Progress | None
) -> LiveDecision:
    """Decide on the last row of `plan`. `funded_account` is `account` after the deposit or withdrawal `flow`."""
    strategy, needs_replay = plan.strategy, _depends_on_past_decisions(plan, account.weights)
    with threadpool_limits(1):
        plan = _forecast_needed_risk(plan, needs_replay, jobs)
        forecasts = forecast(plan, jobs, progress)
        expected = expectations(plan, forecasts)
        expectation = expected[-1]
        # Inertia must not decide where a flow goes, unless that flow is most of the account.
        keeps_mix = strategy.portfolio.rule.has_inertia(expectation) and flow <= account.value
        holdings = (account if keeps_mix else funded_account).weights

        def decide(portfolio: PortfolioSettings) -> tuple[Situation, Decision]:
            situation = plan.situation(plan.last_row, holdings, expectation, {}, value=funded_account.value)
            if needs_replay:
                replayed = _replay_decisions(plan, portfolio, expected)
                situation = replace(situation, pending=replayed.pending, has_opened=replayed.has_opened)
            return situation, portfolio.decide(situation)

        portfolio = strategy.detached(functions=False).portfolio
        situation, (targets, fallback) = run_from_initial_state(portfolio, decide)
    notes: tuple[str, ...] = (f"{fallback}.",) if fallback else ()
    if targets is not None:
        return LiveDecision(plan, forecasts, situation, targets, notes)
    notes += ("The rule asks for no trade, so the targets are the current weights.",)
    return LiveDecision(plan, forecasts, situation, account.weights, notes, no_trade=True)


def _forecast_needed_risk(plan: Plan, needs_replay: bool, jobs: int) -> Plan:
    """Forecast volatility for the last decision alone, unless a replay, a view or the prior reads earlier ones."""
    beliefs = plan.strategy.believed
    if needs_replay or beliefs.views or beliefs.prior.slow or "prior" in plan.strategy.own_parts:
        return forecast_risk(plan, jobs)
    return replace(plan, volatility=forecast_risk(replace(plan, decisions=plan.decisions[-1:]), jobs).volatility)


def _depends_on_past_decisions(plan: Plan, holdings: np.ndarray) -> bool:
    """A user's rule may keep state, and a turnover limit must know whether a trade out of cash is the first."""
    constraints = getattr(plan.strategy.portfolio.rule, "constraints", ())
    limits_reentry = not holdings.any() and any(isinstance(item, Turnover) for item in constraints)
    return limits_reentry or "rule" in plan.strategy.own_parts


def _replay_decisions(plan: Plan, portfolio: PortfolioSettings, expected: Sequence[Expectation | None]) -> Situation:
    """Make every decision before the last as the backtest does, and return the backtest's situation at the last."""
    loop = DecisionLoop(plan.with_funding(), portfolio)
    for index, expectation in enumerate(expected[:-1]):
        loop.decide(index, loop.build_situation(index, expectation))
    return loop.build_situation(len(expected) - 1, expected[-1])
