import cvxpy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import allocator
from allocator import Costs, InputError, Markowitz
from allocator.portfolio import problem, working_set
from allocator.portfolio.constraints import Bounds, Cash, Group, Leverage, TrackingError, Turnover
from tests.worlds import HISTORICAL, ROOT, strategy, walk

FREE = {"min_weight": -20, "max_weight": 20}


def market(count=5, seed=0):
    random = np.random.default_rng(seed)
    loadings, names = random.normal(0.05, 0.08, (count, 3)), [f"A{i}" for i in range(count)]
    covariance = loadings @ loadings.T + np.diag(random.uniform(0.002, 0.04, count))
    return pd.Series(random.normal(0.05, 0.04, count), names), pd.DataFrame(covariance, names, names)


MEAN, COVARIANCE = market()


def tight(objective, constraints, variable):
    cvxpy.Problem(objective, constraints).solve(cvxpy.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10)
    return variable.value


def test_closed_forms():
    ones, inverse = np.ones(5), np.linalg.inv(COVARIANCE)
    expected = {
        "utility": inverse @ MEAN / 5,
        "min_variance": inverse @ ones / (ones @ inverse @ ones),
        "max_sharpe": inverse @ MEAN / (ones @ inverse @ MEAN),
    }
    for objective, weights in expected.items():
        borrowing = [Cash(min=-20)] if objective == "utility" else []
        found = Markowitz(objective=objective, constraints=borrowing, **FREE).weights(MEAN, COVARIANCE)
        assert list(found) == approx(weights, abs=1e-7)


def test_targets_and_long_only_sharpe_agree_with_direct_statements():
    w, mean = cvxpy.Variable(5), MEAN.to_numpy()
    risk, budget = cvxpy.quad_form(w, COVARIANCE.to_numpy()), [w >= 0, w.sum() <= 1]
    found = Markowitz(objective="target_volatility", target_volatility=0.08).weights(MEAN, COVARIANCE)
    assert list(found) == approx(tight(cvxpy.Maximize(mean @ w), [*budget, risk <= 0.08**2], w), abs=1e-5)
    found = Markowitz(objective="target_return", target_return=0.05).weights(MEAN, COVARIANCE)
    assert list(found) == approx(tight(cvxpy.Minimize(risk), [*budget, mean @ w >= 0.05], w), abs=1e-5)
    scaled = tight(cvxpy.Minimize(risk), [w >= 0, mean @ w == 1, w <= 0.4 * w.sum()], w)
    assert list(Markowitz(objective="max_sharpe", max_weight=0.4).weights(MEAN, COVARIANCE)) == approx(
        scaled / scaled.sum(), abs=1e-5
    )


def test_mean_cvar_agrees_with_rockafellar_and_uryasevs_linear_program():
    scenarios = pd.DataFrame(np.random.default_rng(0).standard_t(4, (200, 5)) * 0.1, columns=MEAN.index)
    cost = np.r_[-MEAN, 0.5, np.full(200, 0.5 / (0.05 * 200))]
    bounds = [(0, 1)] * 5 + [(None, None)] + [(0, None)] * 200
    solved = linprog(
        cost, np.c_[-scenarios, -np.ones(200), -np.eye(200)], np.zeros(200), [[1] * 5 + [0] * 201], [1], bounds
    )
    found = Markowitz(objective="cvar", cvar_aversion=0.5).weights(MEAN, COVARIANCE, scenarios=scenarios)
    assert list(found) == approx(solved.x[:5], abs=1e-6)


def test_the_frontier_lies_on_mertons_hyperbola():
    frontier = Markowitz(fully_invested=True, **FREE).frontier(MEAN, COVARIANCE, points=12)
    both = np.c_[MEAN, np.ones(5)]
    shape = np.linalg.inv(both.T @ np.linalg.solve(COVARIANCE, both))
    for mean, volatility in frontier.index[:4]:
        assert volatility**2 == approx([mean, 1] @ shape @ [mean, 1], rel=1e-6)
    assert frontier.index.is_monotonic_increasing


@given(st.integers(0, 10**6), st.sampled_from([3, 12, 90]), st.booleans(), st.booleans(), st.booleans())
def test_the_fast_route_finds_the_optimum_within_all_constraints(seed, count, short, invested, limited):
    mean, covariance = market(count, seed)
    random = np.random.default_rng(seed)
    held = pd.Series(random.dirichlet(np.ones(count) * 20), mean.index) * random.integers(2)
    cap, trade, borrow, doubt = 2.5 / count, *random.choice([0, 0.005], 3)
    group = list(mean.index[: count // 3])
    limits = [Group(assets=group, min=0.1, max=0.6), Leverage(max=1.4), Turnover(max=0.5)] if limited else []
    rule = Markowitz(min_weight=-cap * short, max_weight=cap, fully_invested=invested, constraints=limits, robustness=1)
    found = rule.weights(
        mean, covariance, held, Costs(trade_bps=trade * 1e4, borrow_bps=borrow * 1e4), uncertainty=mean * 0 + doubt
    )

    w = cvxpy.Variable(count)
    costs = trade * cvxpy.norm1(w - held.to_numpy()) + borrow * cvxpy.neg(w).sum() + doubt * cvxpy.norm1(w)
    stated = [w >= -cap * short, w <= cap, w.sum() == 1 if invested else w.sum() <= 1]
    if limited:
        stated += [w[: count // 3].sum() >= 0.1, w[: count // 3].sum() <= 0.6, cvxpy.norm1(w) <= 1.4]
        stated += [cvxpy.norm1(w - held.to_numpy()) <= 0.5] if held.any() else []
    expected = tight(
        cvxpy.Maximize(mean.to_numpy() @ w - 2.5 * cvxpy.quad_form(w, covariance.to_numpy()) - costs), stated, w
    )
    assert list(found) == approx(expected, abs=2e-5) and not found.attrs
    w.value = found.to_numpy()
    assert max(np.max(item.violation()) for item in stated) < 1e-7


def test_other_constraints_bind():
    equal = dict.fromkeys(MEAN.index, 0.2)
    active = Markowitz(constraints=[TrackingError(max=0.01, benchmark=equal)]).weights(MEAN, COVARIANCE) - 0.2
    assert (active @ COVARIANCE @ active) ** 0.5 == approx(0.01, abs=1e-6)
    own = [
        lambda book: book["A0"] == 2 * book["A1"],
        lambda book: cvxpy.norm2(book.weights) <= 0.3,
        Bounds(assets="A1", min=0.1),
    ]
    found = Markowitz(constraints=own).weights(MEAN, COVARIANCE)
    assert (
        found["A0"] == approx(2 * found["A1"]) and found["A1"] >= 0.1 and np.linalg.norm(found) == approx(0.3, abs=1e-6)
    )
    wider = Markowitz(max_weight=0.1, constraints=[Bounds(assets="safe", max=0.9), Cash(min=0.05, max=0.05)])
    assert wider.weights(MEAN, COVARIANCE, groups={"safe": ["A4"]})["A4"] >= 0.55 - 1e-9


def test_the_margin_rate_curbs_borrowing():
    mean, covariance = pd.Series({"A": 0.1}), pd.DataFrame({"A": {"A": 0.01}})
    rule = Markowitz(max_weight=5, constraints=[Cash(min=-4)])
    assert rule.weights(mean, covariance, costs=Costs(trade_bps=0, margin_bps=200))["A"] == approx(0.08 / 0.05)


def test_labels_decide_and_not_order():
    covariance = pd.DataFrame(np.diag([0.04, 0.01]), list("BA"), list("BA"))
    found = Markowitz(objective="min_variance").weights(pd.Series({"A": 0.0, "B": 0.0}), covariance)
    assert found.to_dict() == approx({"A": 0.8, "B": 0.2})


def test_contradictions_name_only_the_guilty():
    rule = Markowitz(max_weight=0.2, constraints=[Group(assets=["A0", "A1"], min=0.5), Leverage(max=3)])
    with pytest.raises(InputError, match=r"other: group \(min = 0.5, assets = A0, A1\); max_weight = 0.2\. "):
        rule.weights(MEAN, COVARIANCE)
    with pytest.raises(InputError, match="fully_invested; max_weight = 0.1"):
        Markowitz(max_weight=0.1, fully_invested=True).weights(MEAN, COVARIANCE)


@pytest.mark.parametrize(
    ("mean", "covariance", "message"),
    [
        (MEAN.iloc[:4], COVARIANCE, "only one has A4"),
        (MEAN.replace(MEAN.iloc[1], np.nan), COVARIANCE, "A1 is not a finite"),
        (MEAN, COVARIANCE - 0.05 * np.eye(5), "positive semidefinite"),
    ],
)
def test_bad_arguments_are_named(mean, covariance, message):
    with pytest.raises(InputError, match=message):
        Markowitz().weights(mean, covariance)


def test_a_singular_covariance_is_solved():
    covariance = pd.DataFrame(0.04, list("AB"), list("AB"))
    assert list(Markowitz().weights(pd.Series({"A": 0.05, "B": 0.04}), covariance)) == approx([0.25, 0], abs=1e-6)


def backtested(table, **portfolio):
    sections = {"forecast": {"model": "mean"}, "beliefs": HISTORICAL, "portfolio": {"rule": "markowitz", **portfolio}}
    return allocator.run(strategy(list(table), **sections), table)


def test_maximum_sharpe_with_only_losers_falls_back_and_goes_on():
    result = backtested(walk(90, drift=-0.3), objective="max_sharpe")
    assert "risk was minimized (30 of 30 decisions)" in result.notes[0]
    assert list(result.weights.sum(axis=1)) == approx([1] * 30)


def test_a_failed_solver_gives_way_to_the_next_and_then_to_the_holdings(monkeypatch):
    table, expected = walk(70, drift=0.2), backtested(walk(70, drift=0.2)).weights
    monkeypatch.setattr(working_set.daqp, "solve", lambda hessian, *_, **__: (np.full(len(hessian), 9.0), 0, 1, {}))
    monkeypatch.setitem(problem.SOLVERS, "CLARABEL", {"max_iter": 1})
    second = backtested(table)
    np.testing.assert_allclose(second.weights, expected, atol=1e-5)
    assert "another solved the problem (10 of 10" in second.page.html()
    monkeypatch.setattr(problem, "SOLVERS", {"CLARABEL": {"max_iter": 1}})
    third = backtested(table)
    assert "holdings were kept (10 of 10" in third.notes[0] and not third.weights.any(axis=None)


def test_a_turnover_limit_gives_way_when_drift_breaks_another():
    limits = [{"type": "turnover", "max": 0.001}]
    result = backtested(walk(90), max_weight=0.5, fully_invested=True, constraints=limits)
    assert "turnover limit gave way" in result.notes[0] and result.weights.max().max() <= 0.5


def test_costs_calm_trading_without_freezing_it():
    table = walk(400, "ABCD")
    sections = {"forecast": {"model": "mean"}, "beliefs": HISTORICAL, "portfolio": {"rule": "markowitz"}}
    free, costly = (allocator.run(strategy("ABCD", costs={"trade_bps": bps}, **sections), table) for bps in (0, 30))
    assert 0.05 < costly.metrics["turnover"] < 0.6 * free.metrics["turnover"]
    assert (costly.weights - free.weights).abs().mean().max() < 0.03


def test_the_g7_strategy_runs_and_says_what_its_data_is(shared):
    result = allocator.run(ROOT / "strategies" / "g7.toml", shared / "data" / "g7_monthly.csv", model="ridge")
    assert result.weights.shape[1] == 20 and result.weights.loc[:"2006", "jp_cash"].sum() == 0
    assert all(words in " ".join(result.notes) for words in ("period averages", "without dividends"))


@pytest.mark.parametrize("years", [0.25, 2])
def test_a_trades_cost_is_spread_over_the_holding_time(years):
    mean, covariance = pd.Series({"A": 0.1}), pd.DataFrame({"A": {"A": 0.04}})
    weight = Markowitz(holding_years=years).weights(mean, covariance, costs=Costs(trade_bps=100)).item()
    assert weight == approx((0.1 - 0.01 / years) / (5 * 0.04))


def test_a_target_return_is_after_trading_short_and_margin_costs():
    mean, covariance = pd.Series({"A": 0.08, "B": -0.04}), pd.DataFrame(np.diag([0.02, 0.09]), [*"AB"], [*"AB"])
    limits = {"min_weight": -1, "max_weight": 3, "constraints": [Cash(min=-2)]}
    rule = Markowitz(objective="target_return", target_return=0.12, **limits)
    a, b = rule.weights(mean, covariance, costs=Costs(trade_bps=50, borrow_bps=100, margin_bps=200))
    assert a + b > 1 and b < 0
    assert 0.08 * a - 0.04 * b - 0.005 * (a - b) + 0.01 * b - 0.02 * (a + b - 1) == approx(0.12, abs=1e-7)


@pytest.mark.parametrize(
    ("limits", "invested"),
    [
        ({"constraints": [{"type": "cash", "min": 0.3}]}, 0.7),
        ({"constraints": [{"type": "cash", "min": -0.5}], "max_weight": 2}, 1.5),
        ({"constraints": [{"type": "cash", "min": 0.1, "max": 0.4}]}, 0.9),
        ({"fully_invested": False}, 1),
    ],
)
def test_with_cash_the_best_sharpe_ratio_is_held_as_far_as_the_limits_allow(limits, invested):
    mix, rule = Markowitz(objective="max_sharpe").weights(MEAN, COVARIANCE), Markowitz(objective="max_sharpe", **limits)
    assert list(rule.weights(MEAN, COVARIANCE)) == approx(list(invested * mix), abs=1e-4)
    for held in (0 * mix, 0.2 * mix):
        assert rule.weights(MEAN, COVARIANCE, held, Costs(trade_bps=2, margin_bps=0)).sum() == approx(
            invested, rel=0.02
        )
