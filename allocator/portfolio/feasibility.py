"""Keeping stated limits when some assets cannot be optimized, and after an overlay has changed the weights."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from allocator.costs import CostRates
from allocator.errors import ContradictionError, SolverError
from allocator.portfolio.constraints import Book, Constraint, LinearRange
from allocator.portfolio.problem import TOLERANCE, Limits, Problem
from allocator.portfolio.situation import Decision
from allocator.portfolio.working_set import Terms

_PROHIBITIVE_RATE = 10.0  # a yearly cost of holding, far above the penalty on squared weights
_SALE_PRIORITY = 100.0  # of closing a position that failed hold_if, over buying its replacement


class VolatilityLimit(Constraint):
    """`target_volatility` as an upper limit on the final weights."""

    type: Literal["target_volatility"] = "target_volatility"
    max: float

    def on(self, book: Book) -> list[Any]:
        return [book.compute_volatility(book.weights) <= self.max]


def can_reach_ranges(limits: Limits, allowed: np.ndarray) -> bool:
    """Return whether the `allowed` assets can reach each linear range, taken alone, within their bounds."""
    bounds = np.where(allowed, [limits.lower, limits.upper], 0.0)
    for item in limits.constraints.values():
        if isinstance(item, LinearRange):
            extremes, (low, high) = item.row(limits.assets, limits.groups) * bounds, item.ends
            if extremes.max(axis=0).sum() < low - 1e-9 or extremes.min(axis=0).sum() > high + 1e-9:
                return False
    return True


def pin_at_minimum(problem: Problem, pinned: np.ndarray) -> Problem:
    """Return `problem` with the `pinned` assets, which are not usable, fixed at the least that its limits require."""
    count, allowed = len(pinned), problem.usable | pinned
    rates = CostRates.free(count).plus(hold=_PROHIBITIVE_RATE * pinned, borrow=_PROHIBITIVE_RATE * pinned)
    terms = Terms(np.zeros(count), np.eye(count), problem.terms.holdings, rates)
    minimum = replace(problem, terms=terms, usable=allowed, fallbacks=[]).utility(1.0)
    fixed = np.where(pinned, minimum, -np.inf), np.where(pinned, minimum, np.inf)
    limits = replace(problem.limits, bounds={**problem.limits.bounds, "too little history to hold more": fixed})
    return replace(problem, limits=limits, usable=allowed)


def satisfies_limits(problem: Problem, weights: np.ndarray, exempt: np.ndarray) -> bool:
    """Return whether `weights` meet the limits of `problem`. An `exempt` asset may always have a weight of 0."""
    limits = problem.limits
    within_bounds = (weights >= limits.lower - TOLERANCE) & (weights <= limits.upper + TOLERANCE)
    if not (within_bounds | (exempt & (weights == 0))).all():
        return False
    return all(_satisfies_constraint(problem, item, weights) for item in limits.constraints.values())


def _satisfies_constraint(problem: Problem, item: Constraint, weights: np.ndarray) -> bool:
    if isinstance(item, LinearRange):
        value, (low, high) = item.row(problem.limits.assets, problem.limits.groups) @ weights, item.ends
        return bool(low - TOLERANCE <= value <= high + TOLERANCE)
    if isinstance(item, VolatilityLimit):
        return problem.believed.variance(weights) <= (item.max + TOLERANCE) ** 2
    import cvxpy

    # A residual is None if the constraint has variables of its own, which only a solver can settle.
    residuals = [
        stated.residual for stated in item.on(problem.create_book(cvxpy.Variable(len(weights), value=weights)))
    ]
    return all(residual is not None and np.abs(residual).max() <= TOLERANCE for residual in residuals)


def keep_within_limits(
    problem: Problem, decided: np.ndarray, desired: np.ndarray, target_volatility: float | None
) -> Decision:
    """Return as much of an overlay's change from `decided` to `desired` as the limits and the target allow."""
    if target_volatility is not None:
        limit = VolatilityLimit(max=max(target_volatility, max(problem.believed.variance(decided), 0) ** 0.5))
        problem = problem.add_constraint("target_volatility", limit)
    if satisfies_limits(problem, desired, exempt=decided == 0):
        return Decision(desired)
    try:
        weights = _move_within_limits(problem, decided, desired)
    except (ContradictionError, SolverError):  # `decided` is itself at or beyond the limits
        weights = decided
    return Decision(weights, "The limits allowed only a part of what hold_if and otherwise asked for")


def _move_within_limits(problem: Problem, feasible: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """Return the weights nearest to `desired` that meet the limits, each between its `feasible` and `desired` value."""
    limits, count = problem.limits, len(feasible)
    lower = np.maximum(np.minimum(feasible, desired), np.minimum(limits.lower, feasible))
    upper = np.minimum(np.maximum(feasible, desired), np.maximum(limits.upper, feasible))
    priority = np.where(np.abs(desired) < np.abs(feasible), _SALE_PRIORITY, 1.0)
    terms = Terms(priority * desired, np.diag(priority), problem.terms.holdings, CostRates.free(count))
    limits = replace(limits, bounds={"hold_if": (lower, upper)})
    return replace(problem, limits=limits, terms=terms, usable=np.ones(count, dtype=bool), fallbacks=[]).utility(1.0)
