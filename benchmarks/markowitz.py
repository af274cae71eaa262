"""Walk-forward Markowitz beside its peers: milliseconds a rebalance on one thread, estimation included.

Each tool estimates means and a Ledoit-Wolf covariance from the last 504 days, and solves from its last weights.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cvxportfolio
import cvxpy
import numpy as np
import pandas as pd
import pypfopt
from common import random_prices, table
from skfolio.moments import LedoitWolf
from skfolio.optimization import MeanRisk, ObjectiveFunction
from skfolio.prior import EmpiricalPrior
from sklearn.covariance import ledoit_wolf
from threadpoolctl import threadpool_limits

import allocator

WINDOW, STEP, AVERSION = 504, 21, 5

Decide = Callable[[pd.DataFrame, pd.Series], pd.Series]


class Case(NamedTuple):
    assets: int
    cost: float  # of the value traded, spread over a year
    short: bool
    rebalances: int

    @property
    def bounds(self) -> tuple[float, float]:
        cap = max(4 / self.assets, 0.05)
        return -cap * self.short, cap


def ours(case: Case, returns: pd.DataFrame) -> Decide:
    rule = allocator.Markowitz(
        risk_aversion=AVERSION, min_weight=case.bounds[0], max_weight=case.bounds[1], fully_invested=True
    )
    costs = allocator.Costs(trade_bps=case.cost * 1e4, borrow_bps=0)
    return lambda past, held: rule.weights(past.mean() * 252, allocator.estimate_covariance(past), held, costs)


def skfolio(case: Case, returns: pd.DataFrame) -> Decide:
    def decide(past: pd.DataFrame, held: pd.Series) -> pd.Series:
        model = MeanRisk(
            objective_function=ObjectiveFunction.MAXIMIZE_UTILITY,
            risk_aversion=AVERSION / 2,
            prior_estimator=EmpiricalPrior(covariance_estimator=LedoitWolf()),
            min_weights=case.bounds[0],
            max_weights=case.bounds[1],
            transaction_costs=case.cost / 252,
            previous_weights=held.to_numpy(),
        )
        return pd.Series(model.fit(past).weights_, past.columns)

    return decide


def pyportfolioopt(case: Case, returns: pd.DataFrame, solver: str | None = None) -> Decide:
    def decide(past: pd.DataFrame, held: pd.Series) -> pd.Series:
        covariance = pypfopt.CovarianceShrinkage(past, returns_data=True).ledoit_wolf()
        frontier = pypfopt.EfficientFrontier(past.mean() * 252, covariance, case.bounds, solver)
        if case.cost:
            frontier.add_objective(pypfopt.objective_functions.transaction_cost, w_prev=held.to_numpy(), k=case.cost)
        return pd.Series(frontier.max_quadratic_utility(AVERSION))

    return decide


def cvxportfolio_policy(case: Case, returns: pd.DataFrame) -> Decide:
    """Compiled once and then stepped, as its own simulator does; the estimates are filled in on the way."""
    dates, assets = returns.index[WINDOW - 1 :: STEP], returns.columns
    means, covariances = Latest(), Latest()
    objective = cvxportfolio.ReturnsForecast(means) - AVERSION / 2 * cvxportfolio.FullCovariance(covariances)
    if case.cost:
        objective -= cvxportfolio.TransactionCost(a=case.cost, b=None)
    limits = [cvxportfolio.MinWeights(case.bounds[0]), cvxportfolio.MaxWeights(case.bounds[1]), cvxportfolio.NoCash()]
    policy = cvxportfolio.SinglePeriodOptimization(objective, limits, include_cash_return=False)
    policy.initialize_estimator_recursive(universe=assets.append(pd.Index(["cash"])), trading_calendar=dates)

    def decide(past: pd.DataFrame, held: pd.Series) -> pd.Series:
        means.value, covariances.value = past.mean().to_numpy() * 252, ledoit_wolf(past.to_numpy())[0] * 252
        weights = pd.concat([held, pd.Series({"cash": 1 - held.sum()})])
        known = {"past_returns": past.assign(cash=0.0), "past_volumes": None, "current_prices": None}
        return policy.values_in_time_recursive(
            t=past.index[-1], current_weights=weights, current_portfolio_value=1.0, **known
        )[assets]

    return decide


class Latest(cvxportfolio.forecast.BaseForecast):
    value: np.ndarray

    def values_in_time(self, **_: object) -> np.ndarray:
        return self.value


def walk(make: Callable[[Case, pd.DataFrame], Decide], case: Case, returns: pd.DataFrame) -> tuple[float, list]:
    """Milliseconds a rebalance, and each one's inputs and answer."""
    steps, held = [], pd.Series(1 / case.assets, returns.columns)
    start = time.perf_counter()
    decide = make(case, returns)
    for end in range(WINDOW, len(returns) + 1, STEP):
        past = returns.iloc[end - WINDOW : end]
        steps.append((past, held, held := decide(past, held)))
    return 1e3 * (time.perf_counter() - start) / len(steps), steps


def error(case: Case, past: pd.DataFrame, held: pd.Series, answer: pd.Series) -> float:
    """The largest gap to a tight Clarabel solve of the same problem."""
    w, covariance = cvxpy.Variable(case.assets), cvxpy.psd_wrap(allocator.estimate_covariance(past).to_numpy())
    gain = (
        past.mean().to_numpy() * 252 @ w
        - AVERSION / 2 * cvxpy.quad_form(w, covariance)
        - case.cost * cvxpy.norm1(w - held.to_numpy())
    )
    problem = cvxpy.Problem(cvxpy.Maximize(gain), [w >= case.bounds[0], w <= case.bounds[1], w.sum() == 1])
    problem.solve(cvxpy.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return np.abs(w.value - answer.to_numpy()).max()


def measure(case: Case) -> list[str]:
    returns = random_prices(WINDOW + STEP * (case.rebalances - 1) + 1, case.assets).pct_change().iloc[1:]

    def timed(tool: Callable[[Case, pd.DataFrame], Decide]) -> tuple[float, list]:
        try:
            walk(tool, case._replace(assets=20), returns.iloc[: WINDOW + STEP, :20])
            return walk(tool, case, returns)
        except (pypfopt.exceptions.OptimizationError, cvxportfolio.errors.PortfolioOptimizationError):
            return np.inf, []

    # PyPortfolioOpt's default solver gives up on some cases, so it gets the better of two.
    either = min(timed(pyportfolioopt)[0], timed(partial(pyportfolioopt, solver="CLARABEL"))[0])
    times, (own, steps) = [timed(skfolio)[0], either, timed(cvxportfolio_policy)[0]], timed(ours)
    gap = max(error(case, *step) for step in steps[:: len(steps) // 3])
    label = f"{case.assets:,}, {'long/short' if case.short else 'long-only'}, {case.cost * 1e4:.0f} bp"
    return [label, *(f"{value:,.1f}" for value in times), f"{own:,.2f}", f"{min(times) / own:.1f}", f"{gap:.0e}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = [
        Case(assets, cost, short, rebalances)
        for (assets, rebalances), short, cost in itertools.product(
            ((20, 120), (200, 40), (1000, 3)), (False, True), (0, 0.001)
        )
    ]
    with threadpool_limits(1):
        table(
            [
                "Assets, book, costs",
                "skfolio",
                "PyPortfolioOpt",
                "cvxportfolio",
                "allocator",
                "Times the fastest",
                "Gap",
            ],
            map(measure, cases),
        )
