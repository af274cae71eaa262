"""Risk-based rules, volatility targets and steady weights. Peers' figures are on the same returns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import allocator
from allocator import InputError, Markowitz
from allocator.portfolio.risk_based import budgeted_weights
from tests.worlds import linked, stormy, strategy, walk

SAMPLE = {"covariance": "sample", "lookback": 120}
MEAN = {"model": "mean"}


def last_weights(**portfolio):
    settings = strategy("ABCDE", portfolio=SAMPLE | portfolio)
    for name in "BC":
        settings["assets"][name]["groups"] = "middle"
    return list(allocator.run(settings, linked()).weights.iloc[-1])


@pytest.mark.parametrize(
    ("linkage", "expected"),
    [
        ("single", [0.1543459866, 0.1381706938, 0.36236459, 0.0619289998, 0.2831897297]),
        ("ward", [0.1392676474, 0.2238479332, 0.2562031469, 0.1003300933, 0.2803511791]),
    ],
)
def test_hierarchical_risk_parity_agrees_with_pyportfolioopt(linkage, expected):
    assert last_weights(rule="hierarchical_risk_parity", linkage=linkage) == approx(expected)


def test_risk_budgets_agree_with_skfolio():
    found = last_weights(rule="risk_parity", budgets={"A": 4, "middle": 4, "D": 1, "E": 1})
    assert found == approx([0.29393, 0.21382, 0.26605, 0.07796, 0.14824], abs=2e-5)
    assert last_weights(rule="risk_parity", budgets={"A": 1, "middle": 0, "D": 0, "E": 0}) == [1, 0, 0, 0, 0]


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_shares_of_risk_meet_any_budgets(seed, count):
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(count, 2)) * 10 ** random.uniform(-1, 1.5)
    scale, budgets = 10 ** random.uniform(-3, 0, count), 10 ** random.uniform(-4, 0, count)
    covariance = (loadings @ loadings.T + np.eye(count)) * np.outer(scale, scale)
    weights = budgeted_weights(covariance, budgets)
    shares = weights * (covariance @ weights)
    assert weights.min() > 0 and shares / shares.sum() == approx(budgets / budgets.sum(), rel=1e-5)


@pytest.mark.parametrize(
    "portfolio",
    [
        {"rule": "equal"},
        {"weights": {"A": 0.2, "B": 0.1}},
        {"rule": "sign", "long_only": False},
        {"rule": "risk_parity"},
        {"rule": "hierarchical_risk_parity"},
        {"rule": lambda situation: {"A": 1, "C": -0.5}},
        {"rule": "markowitz"},
        {"rule": "markowitz", "max_weight": 0.3},
        {"rule": "markowitz", "objective": "min_variance"},
        {"rule": "markowitz", "objective": "max_sharpe"},
    ],
)
def test_any_rule_meets_a_target_volatility(portfolio):
    table = stormy(900)[0]
    sections = {"forecast": MEAN, "beliefs": {"volatility": "exponential"}, "walk_forward": {"start": "2002-06-01"}}
    result = allocator.run(strategy("ABCD", portfolio=portfolio | {"target_volatility": 0.04}, **sections), table)
    for date, weights in result.weights.iterrows():
        covariance = allocator.estimate_covariance(table.pct_change().loc[:date].tail(504))
        scaled = weights * result.volatility.loc[date] / np.sqrt(np.diag(covariance))
        assert np.sqrt(scaled @ covariance @ scaled) == approx(0.04, rel=1e-5)
    assert result.weights.max().max() <= portfolio.get("max_weight", 1)


def test_a_target_volatility_borrows_only_if_asked():
    def gross(**more):
        settings = strategy(portfolio={"rule": "equal", "target_volatility": 0.5, **more})
        return allocator.run(settings, walk(60)).weights.sum(axis=1).to_numpy()

    assert gross() == approx(1) and gross(max_leverage=1.5) == approx(1.5)


def test_diversification_has_its_closed_form():
    covariance = pd.DataFrame([[0.04, 0.036], [0.036, 0.04]], ["A", "B"], ["A", "B"])
    mean = pd.Series({"A": 0.07, "B": 0.06})
    assert list(Markowitz().weights(mean, covariance)) == approx([0.35, 0])
    blended = 0.75 * covariance + 0.25 * 1.9 * np.diag([0.04, 0.04])
    found = Markowitz(diversification=0.25).weights(mean, covariance)
    assert list(found) == approx(np.linalg.solve(5 * blended, mean)) and found.sum() == approx(0.065 / 0.19)


@pytest.mark.parametrize(("held", "expected"), [(0, 0.3), (0.1, 0.25), (0.27, 0.27), (0.34, 0.34), (0.9, 0.35)])
def test_inertia_trades_only_to_the_edge_of_its_zone(held, expected):
    covariance = pd.DataFrame([[0.04]], ["A"], ["A"])
    found = Markowitz(inertia=0.5).weights({"A": 0.06}, covariance, {"A": held}, uncertainty={"A": 0.02})
    assert found["A"] == approx(expected)


def test_the_defaults_trade_less():
    steady, restless = (
        allocator.run(strategy("ABCD", forecast=MEAN, portfolio={"rule": "markowitz", **more}), stormy(1200)[0])
        for more in ({}, {"inertia": 0})
    )
    assert steady.metrics["turnover"] < 0.75 * restless.metrics["turnover"]


def orders(holdings, portfolio=None, **options):
    table = walk(120, "ABCD") ** np.array([0.3, 1, 1, 2])
    portfolio = {"rule": "markowitz", **(portfolio or {})}
    settings = strategy("ABCD", forecast=MEAN, portfolio=portfolio, orders={"fractional": True})
    return allocator.rebalance(settings, holdings, table, as_of=table.index[-1], **options)


@pytest.mark.parametrize(
    "portfolio",
    [
        {},
        {"target_volatility": 0.04},
        {"objective": "max_sharpe"},
        {"objective": "max_sharpe", "target_volatility": 0.03},
    ],
)
def test_a_second_rebalance_changes_nothing(portfolio):
    first = orders({"D": 1000}, portfolio, cash=0)
    second = orders(first.holdings.reset_index(), portfolio)
    assert len(first.orders) == 4 and list(second.targets) == approx(list(first.targets), abs=5e-4)


@pytest.mark.parametrize("flow", ["deposit", "withdraw"])
def test_a_flow_keeps_the_mix(flow):
    first = orders({}, cash=1e6)
    assert list(orders(first.holdings.reset_index(), **{flow: 1e5}).targets) == approx(list(first.targets), abs=2e-3)


def test_a_trivial_holding_changes_no_target():
    assert list(orders({"D": 0.0001}, cash=1e6).targets) == approx(list(orders({}, cash=1e6).targets), abs=1e-3)


@pytest.mark.parametrize(
    ("portfolio", "message"),
    [
        ({"rule": "risk_parity", "budgets": {"A": 1}}, "no budget for B"),
        ({"rule": "risk_parity", "budgets": {"A": 0, "B": 0}}, "all 0"),
        ({"rule": "risk_parity", "budgets": {"A": 1, "Z": 1}}, "neither an asset nor a group"),
        ({"rule": "equal", "target_volatility": 10}, "target_volatility is 10"),
        ({"rule": "markowitz", "objective": "cvar", "target_volatility": 0.1, "min_weight": 0.1}, "could break"),
    ],
)
def test_bad_settings_are_refused(portfolio, message):
    with pytest.raises(InputError, match=message):
        allocator.run(strategy(portfolio=portfolio), walk(100))
