import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.covariance import ledoit_wolf

import allocator
from allocator import estimate_covariance
from allocator.portfolio.risk_based import budgeted_weights
from tests.worlds import strategy, walk

METHODS = ["sample", "exponential", "ledoit_wolf", "factor"]


def correlated(rows=100, assets="ABCDEF"):
    returns = walk(rows + 1, assets).pct_change().iloc[1:]
    return returns.add(returns.iloc[:, 0], axis=0) * np.linspace(0.1, 1, len(assets))


def test_estimates_agree_with_pandas_and_scikit_learn():
    returns = correlated()
    np.testing.assert_allclose(estimate_covariance(returns, "sample"), returns.cov() * 12)
    smooth = returns.ewm(halflife=20).cov().loc[returns.index[-1]]
    np.testing.assert_allclose(estimate_covariance(returns, "exponential", half_life=20), smooth * 12)
    scale = np.outer(returns.std(), returns.std()) * 12
    np.testing.assert_allclose(estimate_covariance(returns), ledoit_wolf(returns / returns.std(ddof=0))[0] * scale)
    np.testing.assert_allclose(estimate_covariance(returns, "factor", factors=6), returns.cov() * 12, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_estimates_are_always_valid(method):
    x = np.random.default_rng(0).normal(0, 0.05, 20)
    gap = np.full(20, np.nan)
    contradictory = pd.DataFrame({"A": np.r_[x, x, gap], "B": np.r_[x, gap, x], "C": np.r_[gap, x, -x], "flat": 0.0})
    assert np.linalg.eigvalsh(contradictory.cov()).min() < 0
    for returns in (contradictory, correlated(8, [f"A{i}" for i in range(30)])):
        matrix = estimate_covariance(returns, method, periods_per_year=12)
        np.linalg.cholesky(matrix)
        weighted = returns.ewm(halflife=len(returns) / 4).var().iloc[-1]
        variances = weighted if method == "exponential" else returns.var()
        assert list(np.diag(matrix)) == approx(list(variances * 12), abs=1e-9)


def test_a_late_listing_waits_for_history_and_keeps_its_own_volatility():
    table = walk(900, freq="B")
    table.iloc[:600, 1] = np.nan
    returns = table.pct_change()
    volatility = np.sqrt(np.diag(estimate_covariance(returns)))
    assert volatility[1] == approx(0.16, abs=0.015) and volatility[0] == approx(returns["A"].std() * 252**0.5)
    settings = strategy(beliefs={"volatility": "window"}, portfolio={"rule": "inverse_volatility"})
    weights = allocator.run(settings, table).weights["B"]
    assert not weights.loc[: table.index[659]].any() and weights.iloc[-1] == approx(0.5, abs=0.03)


def test_averaging_does_not_make_an_asset_look_safer():
    paths = np.exp(np.random.default_rng(0).normal(0, 0.005, 21 * 1500).cumsum()).reshape(-1, 21)
    table = pd.DataFrame({"A": paths.mean(axis=1), "B": paths[:, -1]}, pd.date_range("1880", periods=1500, freq="ME"))
    rule = {"rule": "inverse_volatility", "lookback": 1500, "rebalance": "yearly"}
    result = allocator.run(strategy(series={"A": {"sampling": "average"}}, portfolio=rule), table)
    assert result.weights["A"].iloc[-1] == approx(0.5, abs=0.01)


def test_risk_parity_equalizes_contributions():
    covariance = estimate_covariance(correlated(), "sample").to_numpy()
    weights = budgeted_weights(covariance, np.ones(6))
    shares = weights * (covariance @ weights)
    assert weights.sum() == approx(1) and list(shares / shares.sum()) == approx([1 / 6] * 6)


def test_the_sign_rule_can_target_volatility():
    sections = {"forecast": {"model": "mean"}, "portfolio": {"target_volatility": 0.08}}
    assert allocator.run(strategy(**sections), walk(2000, freq="B")).metrics["volatility"] == approx(0.08, abs=0.005)
