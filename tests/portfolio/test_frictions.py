"""Market impact and fixed fees in the optimizer."""

import itertools
from dataclasses import replace

import cvxpy
import numpy as np
import pandas as pd
import pytest

import allocator
from allocator.costs import CostRates
from allocator.portfolio.constraints import Cash
from allocator.portfolio.problem import Limits, Problem
from allocator.portfolio.working_set import Terms
from tests.worlds import strategy, walk


def problem(seed, count, invested=False, **costs):
    random = np.random.default_rng(seed)
    loadings = random.normal(0.1, 0.06, (count, 2))
    covariance = loadings @ loadings.T + np.diag(random.uniform(0.05, 0.2, count) ** 2)
    rates = CostRates.free(count).plus(trade=1e-3, **costs)
    terms = Terms(random.normal(0.05, 0.02, count), covariance, random.dirichlet(np.ones(count)), rates)
    cash = Cash(min=0, max=0) if invested else Cash(min=0)
    limits = Limits(pd.RangeIndex(count), {}, {"bounds": (np.zeros(count), np.ones(count))}, {"cash": cash})
    return Problem(limits, terms, np.ones(count, dtype=bool), terms)


@pytest.mark.parametrize("seed", range(12))
def test_impact_gives_the_optimum_that_cvxpy_finds(seed):
    count = [3, 10, 60][seed % 3]
    impact = 10 ** np.random.default_rng(seed).uniform(-4, 0, count) * (np.arange(count) > 0)
    own = problem(seed, count, impact=impact)
    terms, weights = own.terms, cvxpy.Variable(count, nonneg=True)
    trades = cvxpy.abs(weights - terms.holdings)
    loss = 2.5 * cvxpy.quad_form(weights, terms.covariance) - terms.mean @ weights + 1e-3 * trades.sum()
    cvxpy.Problem(cvxpy.Minimize(loss + impact @ trades**1.5), [weights.sum() <= 1]).solve("CLARABEL")
    assert own.utility(5) == pytest.approx(weights.value, abs=5e-4) and not own.fallbacks
    slow = replace(own, limits=replace(own.limits))
    vars(slow.limits)["linear"] = None
    assert slow.utility(5) == pytest.approx(own.utility(5), abs=1e-4)


def test_fixed_fees_come_near_the_best_choice_of_trades():
    regrets, ignoring = [], []
    for seed in range(30):
        own = problem(seed, 4, invested=seed % 2, fixed=4e-4)

        def worth(weights, terms=own.terms):
            count = np.count_nonzero(np.abs(weights - terms.holdings) > 1e-9)
            return terms.net_return(weights) - 2.5 * terms.variance(weights) - 4e-4 * count

        every = [replace(own, kept=np.array(kept)) for kept in itertools.product([False, True], repeat=4)]
        worths = [worth(one._without_fixed_fees(5)) for one in every]
        regrets.append(max(worths) - worth(own.utility(5)))
        ignoring.append(max(worths) - worths[0])
    assert min(regrets) > -1e-12 and np.mean(regrets) < np.mean(ignoring) / 5


def test_a_large_account_trades_less_and_a_small_one_less_often():
    table, settings = walk(200, "ABC"), strategy("ABC", forecast={"model": "mean"})
    settings |= {"portfolio": {"rule": "markowitz", "inertia": 0}, "beliefs": {"volatility": "exponential"}}
    for asset in settings["assets"].values():
        asset["volume"] = 1e7

    def run(value, fee=0):
        return allocator.run(settings | {"account": {"start_value": value}, "orders": {"fixed_fee": fee}}, table)

    small = run(1e4)
    assert run(1e9).metrics["turnover"] < 0.7 * small.metrics["turnover"]
    assert len(run(1e4, 5).trades) < 0.5 * len(small.trades)
