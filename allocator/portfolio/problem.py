"""One portfolio problem in cvxpy: its statement, its checked solution, and why it may have none."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from allocator.errors import ContradictionError, SolverError
from allocator.portfolio import frictions, working_set
from allocator.portfolio.constraints import Book, Constraint, Leverage, LinearRange, Turnover
from allocator.portfolio.working_set import Linear, Terms

TOLERANCE = 1e-6  # the most by which a solution may break a constraint

# In the order tried. Every solve has a limit on iterations and on seconds.
SOLVERS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"max_iter": 300, "time_limit": 60.0, "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-10},
    "OSQP": {"max_iter": 100_000, "time_limit": 60.0, "eps_abs": 1e-9, "eps_rel": 1e-9},
    "SCS": {"max_iters": 100_000, "time_limit_secs": 60.0, "eps": 1e-8},
}


@dataclass(frozen=True)
class Limits:
    """A rule's constraints on one list of assets."""

    assets: pd.Index
    groups: Mapping[str, Sequence[str]]
    bounds: Mapping[str, tuple[np.ndarray, np.ndarray]]  # lower and upper, by the setting that they come from
    constraints: Mapping[str, Constraint]  # by description

    @cached_property
    def lower(self) -> np.ndarray:
        return np.max([lower for lower, _ in self.bounds.values()], axis=0)

    @cached_property
    def upper(self) -> np.ndarray:
        return np.min([upper for _, upper in self.bounds.values()], axis=0)

    @cached_property
    def required(self) -> np.ndarray:
        """A mask of the assets whose bounds exclude a weight of 0."""
        return (self.lower > 0) | (self.upper < 0)

    def tightest(self, kind: type[Leverage | Turnover]) -> float:
        return min((item.max for item in self.constraints.values() if isinstance(item, kind)), default=np.inf)

    def reached_bounds(self, weights: np.ndarray, usable: np.ndarray) -> dict[str, str]:
        """By asset, the setting whose bound its weight is at."""
        reached: dict[str, str] = {}
        for name, ends in self.bounds.items():
            at_end = (np.abs(np.array(ends) - weights) <= TOLERANCE).any(axis=0)
            reached |= dict.fromkeys(self.assets[at_end & usable], name)
        return reached

    def reached_constraints(self, weights: np.ndarray, holdings: np.ndarray, covariance: np.ndarray) -> list[str]:
        def is_reached(item: Constraint) -> bool:
            if isinstance(item, LinearRange):
                value, (low, high) = item.row(self.assets, self.groups) @ weights, item.ends
                return not low + TOLERANCE < value < high - TOLERANCE
            import cvxpy

            book = Book(cvxpy.Variable(len(weights), value=weights), self.assets, self.groups, holdings, covariance)
            sided = [stated for stated in item.on(book) if len(stated.args) == 2]  # which a user's cone need not be
            return any(stated.expr.value is not None and np.max(stated.expr.value) >= -TOLERANCE for stated in sided)

        return [name for name, item in self.constraints.items() if is_reached(item)]

    @cached_property
    def linear(self) -> Linear | None:
        """The constraints as rows, if they are linear in the weights and the same on every date."""
        items = [item for item in self.constraints.values() if not isinstance(item, Leverage | Turnover)]
        ranges = [item for item in items if isinstance(item, LinearRange)]
        matrix = np.reshape([item.row(self.assets, self.groups) for item in ranges], (-1, len(self.assets)))
        known = Linear(matrix, *np.reshape([item.ends for item in ranges], (-1, 2)).T.copy())
        if len(ranges) == len(items):
            return known
        compiled = self._compiled([item for item in items if not isinstance(item, LinearRange)])
        return compiled and Linear(*map(np.concatenate, zip(known, compiled, strict=True)))

    def _compiled(self, items: list[Constraint]) -> Linear | None:
        import cvxpy

        count = len(self.assets)
        book = Book(cvxpy.Variable(count), self.assets, self.groups, np.zeros(count), np.eye(count))
        problem = cvxpy.Problem(cvxpy.Minimize(book.weights.sum()), [c for item in items for c in item.on(book)])
        if book.changes_over_time or problem.parameters() or problem.is_mixed_integer() or not problem.is_qp():
            return None
        data = problem.get_problem_data(cvxpy.OSQP)[0]
        if len(data["q"]) != count:
            return None
        matrix = np.vstack([data["A"].toarray().reshape(-1, count), data["F"].toarray().reshape(-1, count)])
        equal, at_most = np.ravel(data["b"]), np.ravel(data["G"])
        return Linear(matrix, np.r_[equal, np.full(len(at_most), -np.inf)], np.r_[equal, at_most])


@dataclass
class Problem:
    """Maximize `terms.net_return` less a risk penalty, holding only the `usable` assets."""

    limits: Limits
    terms: Terms
    usable: np.ndarray
    believed: Terms  # `terms` before they were steadied; targets and limits go by these
    fallbacks: list[str] = field(default_factory=list)
    kept: np.ndarray | None = None  # the assets that are not to be traded
    has_opened: bool = False  # whether holdings of all zeros follow earlier positions

    def create_book(self, weights: Any) -> Book:
        """Return what the constraints are stated on, for a cvxpy vector of `weights`."""
        limits = self.limits
        return Book(
            weights, limits.assets, limits.groups, self.terms.holdings, self.believed.covariance, self.has_opened
        )

    def add_constraint(self, name: str, constraint: Constraint) -> "Problem":
        """Return the problem with `constraint`, in place of any that has this `name`."""
        return replace(self, limits=replace(self.limits, constraints={**self.limits.constraints, name: constraint}))

    def drop_turnover_limits(self) -> "Problem":
        kept = {name: item for name, item in self.limits.constraints.items() if not isinstance(item, Turnover)}
        return replace(self, limits=replace(self.limits, constraints=kept), fallbacks=[])

    def utility(self, risk_aversion: float) -> np.ndarray:
        """With the penalty `risk_aversion / 2 * w'Σw`."""
        weights = self._without_fixed_fees(risk_aversion)
        if not self.terms.costs.fixed:
            return weights

        def keeping(kept: np.ndarray) -> np.ndarray | None:
            if self.terms.holdings[kept & ~self.usable].any():
                return None
            try:
                return replace(self, kept=kept & self.usable, fallbacks=[])._without_fixed_fees(risk_aversion)
            except SolverError:
                return None

        return frictions.with_fixed_fees(keeping, weights, self.terms, risk_aversion)

    def _without_fixed_fees(self, risk_aversion: float) -> np.ndarray:
        limits, terms = self.limits, self.terms
        fast = limits.linear is not None
        if limits.linear is not None and (weights := self._on_working_set(risk_aversion, limits.linear)) is not None:
            return weights
        if fast and self.kept is not None:
            raise SolverError("The limits need those trades.")
        import cvxpy

        # Dividing by the risk's scale keeps the solvers' absolute tolerances meaningful.
        scale = max(risk_aversion * np.trace(terms.covariance) / len(terms.mean), np.abs(terms.mean).max(), 1e-12)
        risk = cvxpy.psd_wrap(terms.covariance * (risk_aversion / 2))
        return self._solve(lambda weights: cvxpy.quad_form(weights, risk), scale, second_try=fast)

    def _on_working_set(self, risk_aversion: float, linear: Linear) -> np.ndarray | None:
        limits, terms = self.limits, self.terms
        bounds = np.where(self.usable, limits.lower, 0), np.where(self.usable, limits.upper, 0)
        if self.kept is not None:
            held = np.where(self.kept, terms.holdings, np.nan)
            bounds = np.fmax(bounds[0], held), np.fmin(bounds[1], held)
        turnover = limits.tightest(Turnover) if terms.holdings.any() or self.has_opened else np.inf

        def solve(terms: Terms, linear: Linear) -> np.ndarray | None:
            others = *bounds, linear, limits.tightest(Leverage), turnover
            return frictions.with_impact(
                lambda own: working_set.solve(own, risk_aversion, *others), terms, risk_aversion
            )

        weights = solve(terms, linear)
        if weights is None or not terms.costs.margin or weights.sum() <= 1:
            return weights
        # Borrowing pays if it is free, so the optimum invests all wealth or more, where the margin rate is linear.
        invested = Linear(
            np.vstack([linear.matrix, np.ones(len(weights))]), np.r_[linear.lower, 1], np.r_[linear.upper, np.inf]
        )
        return solve(terms._replace(mean=terms.mean - terms.costs.margin), invested)

    def tail_utility(self, scenarios: np.ndarray, level: float, aversion: float) -> np.ndarray:
        """With a penalty on the mean loss in the worst `1 - level` of the scenarios."""
        import cvxpy

        return self._solve(lambda weights: aversion * cvxpy.cvar(-scenarios @ weights, level), 1.0, second_try=False)

    def _statement(self) -> tuple[Any, dict[str, list[Any]]]:
        import cvxpy

        limits, usable = self.limits, self.usable
        weights = cvxpy.Variable(len(usable))
        book = self.create_book(weights)
        named = {name: item.on(book) for name, item in limits.constraints.items()}
        for name, (lower, upper) in limits.bounds.items():
            below, above = usable & np.isfinite(lower), usable & np.isfinite(upper)
            named[name] = [weights[below] >= lower[below]] if below.any() else []
            named[name] += [weights[above] <= upper[above]] if above.any() else []
        if not usable.all():
            named[f"that only {usable.sum()} of the {len(usable)} assets have enough history"] = [weights[~usable] == 0]
        if self.kept is not None and self.kept.any():
            named["the trades left out"] = [weights[self.kept] == self.terms.holdings[self.kept]]
        return weights, named

    def _solve(self, penalty: Any, scale: float, second_try: bool) -> np.ndarray:
        import cvxpy

        terms = self.terms
        weights, named = self._statement()
        # A rate of 0 must leave no variable behind that nothing bounds.
        xp = SimpleNamespace(abs=cvxpy.abs, maximum=cvxpy.maximum, power=cvxpy.power)
        xp.multiply = lambda rates, amounts: cvxpy.sum(cvxpy.multiply(rates, amounts)) if np.any(rates) else 0
        loss = penalty(weights) - terms.mean @ weights + sum(terms.charges(weights, xp))
        problem = cvxpy.Problem(cvxpy.Minimize(loss / scale), [item for items in named.values() for item in items])
        for solver in SOLVERS:
            if _attempt(problem, solver) and all(np.max(item.violation()) <= TOLERANCE for item in problem.constraints):
                if second_try or solver != next(iter(SOLVERS)):
                    self.fallbacks.append("The first solver failed and another solved the problem")
                solution = np.where(self.usable, np.clip(weights.value, self.limits.lower, self.limits.upper), 0)
                solution = np.where(np.abs(solution - terms.holdings) < 1e-8, terms.holdings, solution)
                return np.where(np.abs(solution) < 1e-8, 0.0, solution)
            if problem.status == cvxpy.INFEASIBLE or (
                problem.status == cvxpy.INFEASIBLE_INACCURATE and solver != "SCS"
            ):
                if self.kept is not None:
                    break
                raise ContradictionError(_irreducible(named))
        raise SolverError(f"No solver found a portfolio; the last status was {problem.status}.")


def _attempt(problem: Any, solver: str) -> bool:
    import cvxpy

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the status says the same
            problem.solve(solver=solver, **SOLVERS[solver])
    except cvxpy.SolverError:
        return False
    # SCS reports its best guess at the iteration limit as inaccurate. The others mean that looser tolerances were met.
    return problem.status == cvxpy.OPTIMAL or (problem.status == cvxpy.OPTIMAL_INACCURATE and solver != "SCS")


def _irreducible(named: dict[str, list[Any]]) -> list[str]:
    """Constraints that contradict each other, but would not if any one of them were dropped."""
    import cvxpy

    kept = list(named)
    for name in named:
        problem = cvxpy.Problem(cvxpy.Minimize(0), [item for other in kept if other != name for item in named[other]])
        if not _attempt(problem, "CLARABEL") and "infeasible" in str(problem.status):
            kept.remove(name)
    return kept
