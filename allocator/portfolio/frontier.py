"""Points on the efficient frontier, found by a search over risk aversion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from allocator.portfolio.constraints import LinearRange
from allocator.portfolio.problem import Problem

BOLDEST, MOST_CAUTIOUS = 1e-3, 1e8  # the risk aversions that stand for the two ends of the frontier
_JUST_UNDER = 1 - 1e-5


def tangency(problem: Problem, may_hold_cash: bool) -> np.ndarray:
    """The efficient portfolio at which risk aversion equals return over variance.

    With cash, every smaller amount of that mix is one too. Then it is the most that the limits allow.
    """
    terms, search, share = problem.terms, problem, _JUST_UNDER if may_hold_cash else 1.0
    # Inertia is no cost, and must not lower the return that sets the risk aversion. Nor may costs set the amount.
    if in_two_steps := may_hold_cash or not np.array_equal(terms.costs.trade, problem.believed.costs.trade):
        free = terms.costs._replace(trade=0 * terms.costs.trade)
        terms = terms._replace(costs=free.sized(0, 0) if may_hold_cash else free)
        search = replace(problem, terms=terms)
    weights, _ = along_frontier(search, lambda w, aversion: aversion * terms.variance(w) - share * terms.net_return(w))
    if in_two_steps and terms.net_return(weights) > 0:
        return problem.utility(terms.net_return(weights) / terms.variance(weights))
    return weights


def along_frontier(problem: Problem, gap: Callable[[np.ndarray, float], float]) -> tuple[np.ndarray, float]:
    """The efficient portfolio at which `gap`, which rises with risk aversion, is 0; else the nearer end and its gap."""
    from scipy.optimize import brentq

    solve = cache(lambda exponent: problem.utility(10.0**exponent))

    def measure(exponent: float) -> float:
        return gap(solve(exponent), 10.0**exponent)

    here, way = 1.0, -1.0 if measure(1.0) > 0 else 1.0
    while BOLDEST <= 10.0 ** (here + way) <= MOST_CAUTIOUS:
        if measure(here + way) * way > 0:
            return solve(brentq(measure, *sorted([here, here + way]), xtol=1e-9)), 0.0
        here += way
    return solve(here), measure(here)


def trace_variance_frontier(problem: Problem, point_count: int) -> list[np.ndarray]:
    """Return the weights with the least variance at evenly spaced expected returns."""
    terms = problem.believed
    lowest, highest = (terms.net_return(problem.utility(aversion)) for aversion in (MOST_CAUTIOUS, BOLDEST))
    return [
        along_frontier(problem, lambda w, _, goal=goal: goal - terms.net_return(w))[0]  # type: ignore[misc]
        for goal in np.linspace(lowest, highest, point_count)
    ]


def trace_cvar_frontier(problem: Problem, scenarios: np.ndarray, level: float, point_count: int) -> list[np.ndarray]:
    """Return the weights with the least CVaR at `level`, at evenly spaced expected returns."""
    mean = problem.believed.mean
    risk_only = replace(problem, terms=problem.terms._replace(mean=np.zeros(len(mean))))
    lowest = float(mean @ risk_only.tail_utility(scenarios, level, 1.0))
    highest = float(mean @ problem.tail_utility(scenarios, level, 1e-6))
    floors = (_ReturnFloor(mean=mean, min=goal - 1e-9) for goal in np.linspace(lowest, highest, point_count))
    return [
        risk_only.add_constraint("the expected return", floor).tail_utility(scenarios, level, 1.0) for floor in floors
    ]


def compute_cvar(returns: np.ndarray, level: float) -> float:
    """Return the mean loss in the worst `1 - level` of `returns`; the last of those may count in part."""
    tail_size = (1 - level) * len(returns)
    return float(-np.sort(returns) @ np.clip(tail_size - np.arange(len(returns)), 0, 1) / tail_size)


class _ReturnFloor(LinearRange):
    mean: Any

    def row(self, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> np.ndarray:
        return self.mean
