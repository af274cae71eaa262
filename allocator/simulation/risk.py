"""`forecast_risk`: the volatility that each decision assumes."""

from dataclasses import replace

import numpy as np

from allocator.beliefs.risk import at_period_ends
from allocator.forecast.volatility import HALF_LIVES, Timing, exponential_forecasts, learned_forecasts
from allocator.simulation.plan import Plan


def forecast_risk(plan: Plan, jobs: int = 1) -> Plan:
    """The plan with forecasts for its decisions. The window's volatility needs none."""
    strategy, market, kind = plan.strategy, plan.market, plan.strategy.believed.volatility
    if kind not in ("learned", "exponential"):
        return plan
    month = market.periods_per_year / 12
    horizon = max(round(np.clip(plan.rows_per_decision, month, 3 * month)), 1)
    half_life = strategy.portfolio.rule.risk_model.half_life if kind == "exponential" else None
    rows, returns = plan.decisions, at_period_ends(market.observed_returns, market.averaged)
    timing = Timing(half_life or HALF_LIVES[market.frequency], horizon, plan.delay)
    if kind == "exponential":
        return replace(plan, volatility=exponential_forecasts(returns, rows, timing))
    return replace(plan, volatility=learned_forecasts(returns, rows, timing, strategy.seed, jobs))
