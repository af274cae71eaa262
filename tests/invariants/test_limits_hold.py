"""Stated limits hold for the final weights on every date, or the run is refused."""

import cvxpy
import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError, Markowitz
from allocator.portfolio.constraints import Group
from allocator.simulation.forecasting import expectations
from tests.invariants.markets import ASSETS, DEFECTS, STRATEGIES, TREND, generate_case

TOLERANCE = 2e-6
WITHOUT_HALT = tuple(defect for defect in DEFECTS if defect != "halt")


def generate_limits(random):
    """Return limits that can be met together, on assets that include the late and the constant one."""
    first, second, third, fourth = random.permutation(ASSETS)[:4].tolist()
    choices = [
        {"type": "bounds", "assets": [first], "min": 0.1},
        {"type": "group", "assets": [second, third], "min": 0.15, "max": 0.5},
        {"type": "group", "assets": [first, fourth], "max": 0.45},
        {"type": "cash", "min": 0.05, "max": 0.5},
        {"type": "leverage", "max": 0.9},
    ]
    constraints = [choice for choice in choices if random.random() < 0.6]
    return {"max_weight": 0.35, "min_weight": float(random.choice([0, 0, 0.03])), "constraints": constraints}


def assert_within_limits(weights, limits):
    assert weights.max(axis=None) <= limits["max_weight"] + TOLERANCE
    assert weights.min(axis=None) >= limits["min_weight"] - TOLERANCE
    assert weights.sum(axis=1).max() <= 1 + TOLERANCE
    for limit in limits["constraints"]:
        values = {
            "cash": 1 - weights.sum(axis=1),
            "leverage": weights.abs().sum(axis=1),
            "group": weights[limit.get("assets", [])].sum(axis=1),
            "bounds": weights[limit.get("assets", [])],
        }[limit["type"]].to_numpy()
        assert limit.get("min", -9) - TOLERANCE <= values.min() <= values.max() <= limit.get("max", 9) + TOLERANCE


@pytest.mark.parametrize("overlay", ["none", "hold_if", "otherwise"])
@pytest.mark.parametrize("rule_name", ["utility", "min_variance", "max_sharpe", "cvar"])
def test_markowitz_limits_hold(rule_name, overlay, seed):
    random = np.random.default_rng([seed, len(rule_name), len(overlay)])
    limits = generate_limits(random)
    if not any(limit["type"] == "cash" for limit in limits["constraints"]):
        limits["fully_invested"] = False
    overlays = {} if overlay == "none" else {"hold_if": f"{TREND} > 0"}
    overlays |= {"otherwise": str(random.choice(ASSETS))} if overlay == "otherwise" else {}
    assert_within_limits(generate_case(seed, rule_name, WITHOUT_HALT, **limits, **overlays).run().weights, limits)


def test_otherwise_leaves_in_cash_what_does_not_fit(seed):
    options = {"max_weight": 0.3, "inertia": 0, "hold_if": f"{TREND} > 0", "risk_aversion": 1}
    plain, replaced = (generate_case(seed, "utility", (), **options, **more) for more in ({}, {"otherwise": "A"}))
    free = {"costs": {"trade_bps": 0}}
    plain, replaced = (allocator.run(case.settings | free, case.prices).weights for case in (plain, replaced))
    assert replaced["A"].max() == pytest.approx(0.3) and (replaced["A"] > plain["A"] + 0.01).any()
    np.testing.assert_allclose(replaced[ASSETS[1:]], plain[ASSETS[1:]], atol=1e-7)


def test_turnover_limit_holds_through_hold_if(seed):
    result = generate_case(seed, "turnover", WITHOUT_HALT, hold_if=f"{TREND} > 0", otherwise="A").run()
    dates = result.weights.index[result.weights.any(axis=1).cummax()][1:]
    assert (result.weights.loc[dates] - result.holdings.loc[dates]).abs().sum(axis=1).max() <= 0.05 + TOLERANCE


def test_turnover_limit_holds_after_a_spell_in_cash():
    limits = [{"type": "turnover", "max": 0.4}]
    case = generate_case(0, "turnover", (), constraints=limits, hold_if="calm > 0", risk_aversion=0.1)
    case.prices["calm"] = np.where((np.arange(420) > 170) & (np.arange(420) < 300), 0.0, 1.0)
    result = case.run()
    invested = result.weights.sum(axis=1)
    reentry = invested.index[(invested > 0) & (invested.shift() == 0)][0]
    assert invested.iloc[0] > 0.9 and invested[reentry] == pytest.approx(0.4)
    orders = allocator.rebalance(case.settings, {"A": 0}, case.prices, cash=1e6, as_of=reentry)
    assert orders.targets.sum() == pytest.approx(0.4)


@pytest.mark.parametrize("rule_name", sorted(STRATEGIES.keys() - {"stateful_no_trade", "turnover", "utility"}))
def test_target_volatility_holds_after_overlays(rule_name, seed):
    replacement = str(np.random.default_rng([seed, len(rule_name)]).choice(["A", "E"]))
    case = generate_case(seed, rule_name, target_volatility=0.04, hold_if=f"{TREND} > 0", otherwise=replacement)
    result = case.run()
    plan = result.comparison.plan
    beliefs = map(plan.beliefs, plan.decisions, expectations(plan, result.comparison.forecasts))
    risks = [belief.risk(weights) for belief, weights in zip(beliefs, result.weights.to_numpy(), strict=True)]
    assert 0.03 < np.max(risks) <= 0.04 + TOLERANCE


def test_minimum_weight_without_a_price_is_refused():
    case = generate_case(0, "utility", constraints=[{"type": "bounds", "assets": ["D"], "min": 0.1}])
    case.prices.iloc[300:350, ASSETS.index("D")] = np.nan
    with pytest.raises(InputError, match="D has no price .* minimum weight cannot be held"):
        case.run()


def test_fully_invested_with_hold_if_is_refused():
    with pytest.raises(InputError, match="fully_invested allows no cash"):
        generate_case(0, "utility", fully_invested=True, hold_if=f"{TREND} > 0").run()


MEAN = pd.Series([0.08, 0.05, 0.03], list("XYZ"))
COVARIANCE = pd.DataFrame(np.diag([0.04, 0.03, 0.02]), MEAN.index, MEAN.index)


def test_reused_rule_obeys_its_current_limits():
    rule, groups = Markowitz(constraints=[Group(assets="risky", max=0.1)]), {"risky": ["X"]}
    assert rule.weights(MEAN, COVARIANCE, groups=groups)["X"] == pytest.approx(0.1)
    groups["risky"].append("Y")
    assert rule.weights(MEAN, COVARIANCE, groups=groups)[["X", "Y"]].sum() == pytest.approx(0.1)
    assert rule.model_copy(update={"max_weight": 0.05}).weights(MEAN, COVARIANCE, groups=groups).max() <= 0.05
    copy = rule.model_copy(update={"constraints": [{"type": "cash", "min": 0.9}]})
    assert copy.weights(MEAN, COVARIANCE, groups=groups).sum() == pytest.approx(0.1)


@pytest.mark.parametrize("is_linear", [True, False])
def test_function_constraint_reads_current_values(is_linear, seed):
    betas, random = np.ones(3), np.random.default_rng(seed)

    def limit_beta(book):
        return betas @ book.weights == 0 if is_linear else cvxpy.abs(betas @ book.weights) <= 0

    rule = Markowitz(min_weight=-1, constraints=[limit_beta])
    for _ in range(3):
        betas[:] = random.normal(0, 1, 3)
        weights = rule.weights(MEAN, COVARIANCE)
        assert betas @ weights == pytest.approx(0, abs=1e-6) and weights.abs().sum() > 0.001


def test_boolean_variable_is_refused_before_training():
    def limit_count(book):
        is_held = cvxpy.Variable(len(book.assets), boolean=True)
        return [book.weights <= is_held, cvxpy.sum(is_held) <= 2]

    with pytest.raises(InputError, match="limit_count has a boolean or integer variable"):
        generate_case(0, "utility", constraints=[limit_count]).run(progress=lambda *_: pytest.fail("trained"))
