"""`Markowitz`: mean-variance portfolios and their relatives."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, PrivateAttr, SerializeAsAny, model_validator

from allocator.beliefs.beliefs import Expectation
from allocator.beliefs.risk import RiskModel
from allocator.costs import CostRates, Costs
from allocator.errors import ContradictionError, InputError, SolverError
from allocator.portfolio import eligibility, feasibility
from allocator.portfolio.constraints import Bounds, Cash, Constraint, Leverage, LinearRange, Turnover, as_constraint
from allocator.portfolio.estimates import aligned, build_scenarios, refuse_percent
from allocator.portfolio.frontier import (
    MOST_CAUTIOUS,
    along_frontier,
    compute_cvar,
    tangency,
    trace_cvar_frontier,
    trace_variance_frontier,
)
from allocator.portfolio.limit_settings import LimitSettings, get_limits
from allocator.portfolio.problem import Limits, Problem
from allocator.portfolio.rules import RiskRule
from allocator.portfolio.situation import Binding, Decision, Situation
from allocator.portfolio.steadiness import USUAL, Steadiness
from allocator.portfolio.working_set import Terms
from allocator.unused_keys import describe_unused
from allocator.weights import MOST_LEVERAGE, by_asset

Objective = Literal["utility", "min_variance", "max_sharpe", "target_volatility", "target_return", "cvar"]


class Markowitz(RiskRule):
    """Maximizes `mean'w - risk_aversion/2 w'Σw - costs`, or another objective; long-only by default.

    Means are yearly and in excess of cash. Cash may be held under the utility and target objectives, unless
    `fully_invested`. `robustness` takes that many standard errors off each position's expected return.
    Trading costs are spread over `holding_years`, by default estimated from how fast forecasts change.
    `diversification` and `inertia` steady the weights; in a strategy their defaults depend on the prior.
    """

    usual_prior = "risk_premium"

    objective: Objective = "utility"
    risk_aversion: float = Field(5, gt=0, le=1e9)
    target_volatility: float | None = Field(None, gt=0, le=2)
    target_return: float | None = Field(None, ge=-1, le=2)
    cvar_level: float = Field(0.95, gt=0, lt=1)
    cvar_aversion: float = Field(0.25, gt=0)
    min_weight: float = Field(0, ge=-MOST_LEVERAGE, le=1)
    max_weight: float = Field(1, ge=0, le=MOST_LEVERAGE)
    fully_invested: bool | None = None
    constraints: tuple[Annotated[SerializeAsAny[Constraint], BeforeValidator(as_constraint)], ...] = ()
    robustness: float = Field(0, ge=0)
    holding_years: float | None = Field(None, gt=0)
    diversification: float | None = Field(None, ge=0, le=1)
    inertia: float | None = Field(None, ge=0, le=10)

    _limits_cache: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.objective == "target_return") != (self.target_return is not None):
            raise ValueError('target_return and objective = "target_return" go together.')
        if self.objective == "target_volatility" and self.target_volatility is None:
            raise ValueError('objective = "target_volatility" needs a target_volatility.')
        if self._is_scaled and (self.min_weight > 0 or self.fully_invested or self.constraints):
            raise ValueError(
                f'target_volatility would scale the weights of objective = "{self.objective}", which could break your '
                "other limits. Leave the objective out, and the optimizer meets them all together."
            )
        if self.min_weight > self.max_weight:
            raise ValueError(f"min_weight is {self.min_weight:g}, above max_weight, which is {self.max_weight:g}.")
        return self

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy. Unlike pydantic's own method, this one validates `update`."""
        copy = super().model_copy(deep=deep)
        return copy.replace(**update) if update else copy

    def find_unused_keys(self) -> dict[str, str]:
        keys = [] if self.objective == "cvar" else ["cvar_level", "cvar_aversion"]
        keys += {"min_variance": ["robustness", "inertia", "holding_years"], "cvar": ["diversification"]}.get(
            self.objective, []
        )
        reasons = dict.fromkeys(keys, f'the objective "{self.objective}" does not read it')
        if self.objective != "utility" or self.target_volatility is not None:
            reasons["risk_aversion"] = 'only the objective "utility" reads it, and only without a target_volatility'
        return reasons

    @property
    def needs_forecast(self) -> bool:  # type: ignore[override]
        return self.objective != "min_variance"

    @property
    def reads_correlations(self) -> bool:  # type: ignore[override]
        """CVaR reads scenarios instead, so there only a limit on risk may need the covariance."""
        linear = (Bounds, LinearRange, Leverage, Turnover)
        limits_risk = self.target_volatility is not None or not all(
            isinstance(item, linear) for item in self.constraints
        )
        return self.objective != "cvar" or limits_risk

    @property
    def borrows(self) -> bool:  # type: ignore[override]
        return any(isinstance(item, Cash) and (item.min or 0) < 0 for item in self.constraints)

    @property
    def _is_scaled(self) -> bool:
        """Whether the objective decides the mix, and `target_volatility` how much of it is held."""
        return self.target_volatility is not None and self.objective not in ("utility", "target_volatility")

    def weights(
        self,
        mean: pd.Series | None,
        covariance: pd.DataFrame,
        holdings: pd.Series | Mapping[str, float] | None = None,
        costs: Costs | None = None,
        *,
        uncertainty: pd.Series | None = None,
        returns: pd.DataFrame | None = None,
        scenarios: pd.DataFrame | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> pd.Series:
        """The optimal weights, matched by label; `attrs["fallback"]` says if the objective had to give way.

        The cvar objective needs `returns`, which are plain returns whose dates give their scale, or `scenarios`, which
        are rows of returns that already have a year's spread. A setting that has no effect gives a warning.
        """
        if costs is not None and self.objective == "min_variance":
            raise InputError(
                'costs cannot apply under objective = "min_variance", which has no return to set them against. Leave '
                "costs out, and limit trading with a turnover constraint."
            )
        assets, problem = self._labelled(mean, covariance, holdings, costs, uncertainty, groups)
        unused = self.find_unused_keys() | dict.fromkeys(RiskModel.model_fields, "the covariance is given")
        for message in describe_unused(self, unused):
            warnings.warn(message, stacklevel=2)
        weights = self._optimize(problem, self._build_scenarios(returns, scenarios, problem))
        result = pd.Series(weights, assets, name="weight", copy=False)
        if problem.fallbacks:
            result.attrs["fallback"] = problem.fallbacks[-1]
        return result

    def frontier(
        self,
        mean: pd.Series,
        covariance: pd.DataFrame,
        points: int = 20,
        groups: Mapping[str, Sequence[str]] | None = None,
        *,
        returns: pd.DataFrame | None = None,
        scenarios: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Efficient weights under this rule's constraints, indexed by evenly spaced (expected_return, volatility).

        Under the cvar objective the risk is CVaR, the second level is named `cvar`, and `returns` or `scenarios` are
        needed as in `weights`.
        """
        rule = self
        if self.objective == "min_variance":  # which would ignore the means
            rule = self.replace(objective="max_sharpe", robustness=0, inertia=None)
        assets, problem = rule._labelled(mean, covariance, None, None, None, groups)
        terms, tail = problem.believed, self._build_scenarios(returns, scenarios, problem)
        if tail is None:
            rows = trace_variance_frontier(problem, points)
            risks = {"volatility": [math.sqrt(max(terms.variance(row), 0)) for row in rows]}
        else:
            rows = trace_cvar_frontier(problem, tail, self.cvar_level, points)
            risks = {"cvar": [compute_cvar(tail @ row, self.cvar_level) for row in rows]}
        levels = pd.DataFrame({"expected_return": list(map(terms.net_return, rows))} | risks)
        return pd.DataFrame(rows, pd.MultiIndex.from_frame(levels), assets)

    def _build_scenarios(self, returns: Any, scenarios: Any, problem: Problem) -> np.ndarray | None:
        if self.objective == "cvar":
            return build_scenarios(returns, scenarios, problem.limits.assets, problem.believed.covariance)
        if returns is not None or scenarios is not None:
            name = "scenarios" if returns is None else "returns"
            warnings.warn(f'{name} has no effect: only the objective "cvar" reads it.', stacklevel=3)
        return None

    def can_start(self, situation: Situation) -> bool:
        limits = self._limits(situation.assets, situation.groups)
        return eligibility.can_meet_limits(limits, situation, self.target_volatility is not None)

    def decide(self, situation: Situation) -> Decision:
        beliefs, usable = situation.beliefs, situation.beliefs.usable
        problem, scenarios = self._build_problem(situation), None
        eligibility.validate_required_prices(problem.limits, situation)
        if not situation.listed.any():
            return Decision(np.zeros(len(usable)))
        if self.objective == "cvar":
            known = beliefs.scenarios if usable.any() else np.zeros((1, 0))
            scenarios = np.zeros((len(known), len(usable)))
            scenarios[:, usable] = known
        try:
            weights, fallback = self._solve_with_minimums(problem, scenarios, situation.listed & ~usable)
        except SolverError as error:
            kept = situation.holdings * situation.listed
            if not feasibility.satisfies_limits(problem, kept, exempt=~situation.listed):
                raise SolverError(f"{situation.date:%Y-%m-%d}: {error} The holdings break the limits.") from error
            return Decision(kept, "Every solver failed, so the holdings were kept")
        except ContradictionError as error:
            raise InputError(f"{situation.date:%Y-%m-%d}: {error}") from error
        eligibility.validate_known_risks(problem.limits, situation, weights, self.target_volatility is not None)
        if problem.limits.required.any() and situation.excluded[problem.limits.required].any():
            fallback = fallback or "An asset with a minimum weight was outside the universe or past its end"
        return Decision(weights, fallback)

    def _build_problem(self, situation: Situation) -> Problem:
        beliefs, usable, count = situation.beliefs, situation.beliefs.usable, len(situation.assets)
        expectation = beliefs.expectation or Expectation(np.zeros(count), np.zeros(count))
        mean, error = np.where(usable, expectation.mean, 0.0), np.where(usable, expectation.error, 0.0)
        holdings = situation.holdings
        if self._is_scaled and holdings.sum() > 0:  # the objective chooses a fully invested mix
            holdings = holdings / holdings.sum()
        terms = self._terms(mean, beliefs.full_covariance, holdings, situation.costs, error, expectation.holding_years)
        steadied = terms
        if usable.any():
            prior_error = np.where(usable, expectation.prior_error, 0.0)
            steadied = self._steadiness(expectation.steadied).applied(terms, prior_error)
        limits = self._limits(situation.assets, situation.groups)
        return Problem(limits, steadied, usable, terms, has_opened=situation.has_opened)

    def _solve_with_minimums(self, problem: Problem, scenarios: np.ndarray | None, unusable: np.ndarray) -> Decision:
        """Solve `problem`. `unusable` marks priced assets without estimates, which are held only as limits require."""
        limits = problem.limits
        is_required = unusable.any() and (
            (unusable & limits.required).any() or not feasibility.can_reach_ranges(limits, problem.usable)
        )
        if not is_required:
            return self._within_reach(problem, scenarios) if problem.usable.any() else Decision(np.zeros(len(unusable)))
        pinned = feasibility.pin_at_minimum(problem.drop_turnover_limits(), unusable)
        pinned.limits = replace(pinned.limits, constraints=limits.constraints)
        weights, fallback = self._within_reach(pinned, scenarios)
        reason = "An asset with too little history or a constant price was held only as far as the limits required"
        return Decision(weights, fallback or reason)

    def enforce_limits(self, situation: Situation, decided: np.ndarray, desired: np.ndarray) -> Decision:
        if np.array_equal(decided, desired):
            return Decision(desired)
        problem, target = self._build_problem(situation), self.target_volatility
        if self._must_invest and self.fully_invested is None:  # implied by the objective, and not stated
            problem = problem.add_constraint("fully_invested", Cash(min=0))
        unknown = eligibility.find_unknown_risks(problem.limits, situation, desired != 0, target is not None)
        return feasibility.keep_within_limits(problem, decided, np.where(unknown, decided, desired), target)

    def binding(self, situation: Situation, targets: np.ndarray) -> Binding:
        beliefs, limits = situation.beliefs, self._limits(situation.assets, situation.groups)
        reasons = limits.reached_bounds(targets, beliefs.usable | (targets != 0))
        reasons |= self._explain_frictions(situation, targets)
        overall = limits.reached_constraints(targets, situation.holdings, beliefs.full_covariance)
        if self.target_volatility and beliefs.risk(targets) > self.target_volatility * (1 - 1e-6):
            overall.append(f"target_volatility = {self.target_volatility:g}")
        return Binding(reasons, overall)

    def _explain_frictions(self, situation: Situation, targets: np.ndarray) -> dict[str, str]:
        """Return, by asset, the frictions that move its target. They are found by removing each in turn."""
        rule = self.replace(inertia=0)
        costless = replace(situation, costs=situation.costs._replace(trade=0 * situation.costs.trade).sized(0, 0))
        unlimited = rule.replace(constraints=[item for item in self.constraints if not isinstance(item, Turnover)])
        stages = np.array(
            [targets, rule.decide(situation).weights, rule.decide(costless).weights, unlimited.decide(costless).weights]
        )
        causes, changes = np.array(["inertia", "trading costs", "the turnover limit"]), np.abs(np.diff(stages, axis=0))
        return {
            situation.assets[
                index
            ]: f"{' and '.join(causes[changes[:, index] >= 0.0003])}; else {stages[-1, index]:z.1%}"
            for index in np.flatnonzero(np.abs(targets - stages[-1]) >= 0.001)
        }

    def has_inertia(self, expectation: Expectation | None) -> bool:
        return expectation is not None and self._steadiness(expectation.steadied).inertia > 0

    def _steadiness(self, by_default: bool) -> Steadiness:
        if self.objective == "min_variance":  # it has no means to be wrong about
            return Steadiness(self.diversification or 0.0)
        usual = USUAL if by_default else Steadiness()
        if self.objective == "target_return":  # which has to be met, whatever is held
            usual = usual._replace(inertia=0.0)
        return usual._replace(**{key: value for key in usual._fields if (value := getattr(self, key)) is not None})

    def _within_reach(self, problem: Problem, scenarios: np.ndarray | None) -> Decision:
        """Drift can put the other limits out of a turnover limit's reach; then those limits come first."""
        try:
            weights = self._optimize(problem, scenarios)
        except ContradictionError as error:
            relaxed = problem.drop_turnover_limits()
            if set(error.names).isdisjoint(problem.limits.constraints.keys() - relaxed.limits.constraints.keys()):
                raise
            # A prohibitive cost makes the trade as small as the other limits allow.
            relaxed.terms = problem.terms._replace(costs=problem.terms.costs.plus(trade=100))
            return Decision(relaxed.utility(self._aversion), "The turnover limit gave way to the other limits")
        return Decision(weights, problem.fallbacks[-1] if problem.fallbacks else None)

    def _optimize(self, problem: Problem, scenarios: np.ndarray | None) -> np.ndarray:
        weights = self._best(problem, scenarios)
        if self._is_scaled and self.target_volatility:
            weights = weights / max(math.sqrt(max(problem.believed.variance(weights), 0)) / self.target_volatility, 1)
        return weights

    def _best(self, problem: Problem, scenarios: np.ndarray | None) -> np.ndarray:
        terms = problem.believed
        if self.objective == "min_variance" or (self.objective == "utility" and self.target_volatility is None):
            return problem.utility(self._aversion)
        if self.objective == "cvar":
            assert scenarios is not None
            return problem.tail_utility(scenarios, self.cvar_level, self.cvar_aversion)
        if self.target_volatility is not None and not self._is_scaled:
            most = self.target_volatility**2
            weights, unmet = along_frontier(problem, lambda w, _: most - terms.variance(w))
            if unmet < -1e-9:
                problem.fallbacks.append("The target volatility was below reach, so risk was minimized")
        elif self.target_return is not None:
            least = self.target_return
            weights, unmet = along_frontier(problem, lambda w, _: least - terms.net_return(w))
            if unmet > 1e-9:
                problem.fallbacks.append("The target return was beyond reach, so return was maximized")
        else:
            weights = tangency(problem, may_hold_cash=not self._must_invest)
            if terms.net_return(weights) <= 0:
                problem.fallbacks.append("No portfolio had a positive expected return, so risk was minimized")
                weights = problem.utility(MOST_CAUTIOUS)
        return weights

    @property
    def _aversion(self) -> float:
        return 5.0 if self.objective == "min_variance" else self.risk_aversion

    @property
    def _must_invest(self) -> bool:
        if self.fully_invested is not None:
            return self.fully_invested
        scale_free = self.objective in ("min_variance", "max_sharpe", "cvar")
        return scale_free and not any(isinstance(item, Cash) for item in self.constraints)

    def _limits(self, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> Limits:
        settings = LimitSettings(self.min_weight, self.max_weight, self._must_invest, self.constraints)
        return get_limits(settings, assets, groups, self._limits_cache)

    def _terms(
        self,
        mean: np.ndarray,
        covariance: np.ndarray,
        holdings: np.ndarray,
        costs: CostRates,
        uncertainty: np.ndarray,
        holding_years: float,
    ) -> Terms:
        if self.objective == "min_variance":  # with no return to set them against, costs have no say
            return Terms(np.zeros(len(mean)), covariance, holdings, CostRates.free(len(mean)))
        doubt, years = self.robustness * uncertainty, self.holding_years or holding_years
        yearly = costs.spread_over(years)._replace(margin=costs.margin if self.borrows else 0.0)
        return Terms(mean, covariance, holdings, yearly.plus(hold=doubt, borrow=doubt) if self.robustness else yearly)

    def _labelled(
        self, mean: Any, covariance: Any, holdings: Any, costs: Costs | None, uncertainty: Any, groups: Any
    ) -> tuple[pd.Index, Problem]:
        if mean is None and self.needs_forecast:
            raise InputError(f'mean is None, but the objective "{self.objective}" needs expected returns.')
        assets, means, matrix = aligned(mean, covariance)
        if self.needs_forecast:
            refuse_percent(assets, means, np.sqrt(np.abs(matrix.diagonal())))
        if (self.robustness or self.inertia) and uncertainty is None:
            raise InputError("robustness or inertia is set, so pass uncertainty: each mean's standard error.")
        held, error = (
            np.zeros(len(assets)) if values is None else by_asset(values, assets, name)
            for name, values in (("holdings", holdings), ("uncertainty", uncertainty))
        )
        if not np.isfinite(held + error).all():
            raise InputError("holdings and uncertainty must hold finite numbers.")
        rates = costs.rates(assets).sized(0, 0) if costs else CostRates.free(len(assets))
        terms = self._terms(means, matrix, held, rates, error, 1.0)
        steadied = self._steadiness(by_default=False).applied(terms, error)
        return assets, Problem(self._limits(assets, groups or {}), steadied, np.ones(len(assets), dtype=bool), terms)
