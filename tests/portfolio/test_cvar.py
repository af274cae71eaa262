"""The CVaR objective's inputs and its frontier."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import allocator
from allocator import InputError, Markowitz
from allocator.portfolio import problem
from tests.worlds import walk

RETURNS = walk(400, "ABCD", "B").pct_change().dropna() * [1, 2, 0.5, 1.5]
MEAN, COVARIANCE = pd.Series([0.05, 0.09, 0.02, 0.06], RETURNS.columns), allocator.estimate_covariance(RETURNS)
SCENARIOS = (RETURNS - RETURNS.mean()) * 252**0.5
RULE = Markowitz(objective="cvar")


def test_dates_give_the_scale_of_returns():
    expected = RULE.weights(MEAN, COVARIANCE, scenarios=SCENARIOS)
    np.testing.assert_allclose(RULE.weights(MEAN, COVARIANCE, returns=RETURNS.iloc[::-1, ::-1]), expected, atol=1e-6)
    monthly = (RETURNS * 21**0.5).set_axis(pd.date_range("1980", periods=len(RETURNS), freq="ME"))
    np.testing.assert_allclose(RULE.weights(MEAN, COVARIANCE, returns=monthly), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenarios": RETURNS}, "not on a yearly scale"),
        ({"scenarios": RETURNS * 21**0.5}, "not on a yearly scale"),
        ({"returns": RETURNS * 100}, "must be in fractions"),
        ({"returns": RETURNS.reset_index(drop=True)}, "DatetimeIndex"),
        ({"returns": RETURNS[["A", "B", "C"]]}, "D has no column"),
        ({"returns": RETURNS, "scenarios": SCENARIOS}, "either returns"),
        ({}, "either returns"),
    ],
)
def test_unusable_returns_are_refused(arguments, message):
    for method in (RULE.weights, RULE.frontier):
        with pytest.raises(InputError, match=message):
            method(MEAN, COVARIANCE, **arguments)


def test_frontier_equals_linear_program():
    frontier, row_count = RULE.frontier(MEAN, COVARIANCE, 4, returns=RETURNS), len(RETURNS)
    costs = np.r_[np.zeros(4), 1, np.full(row_count, 1 / (0.05 * row_count))]
    losses = np.c_[-SCENARIOS, -np.ones(row_count), -np.eye(row_count)]
    equalities = np.c_[[np.ones(4), MEAN], np.zeros((2, row_count + 1))]
    bounds = [(0, 1)] * 4 + [(None, None)] + [(0, None)] * row_count
    assert frontier.index.names == ["expected_return", "cvar"] and frontier.index[-1][0] == pytest.approx(0.09)
    for expected_return, cvar in frontier.index:
        optimum = linprog(costs, losses, np.zeros(row_count), equalities, [1, min(expected_return, 0.09)], bounds)
        assert cvar == pytest.approx(optimum.fun, abs=1e-5)


def test_min_variance_frontier_reads_the_means():
    expected = Markowitz(fully_invested=True).frontier(MEAN, COVARIANCE, 4)
    np.testing.assert_allclose(Markowitz(objective="min_variance").frontier(MEAN, COVARIANCE, 4), expected, atol=1e-6)


def test_solution_at_the_iteration_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(problem, "SOLVERS", {"SCS": {"max_iters": 5}})
    monkeypatch.setattr(problem, "TOLERANCE", np.inf)
    with pytest.raises(allocator.errors.SolverError):
        RULE.weights(MEAN, COVARIANCE, returns=RETURNS)
