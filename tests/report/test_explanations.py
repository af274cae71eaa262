"""The layers of a run, and the reasons for a rebalance's targets."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from tests.worlds import linked, planted, strategy, walk

MARKOWITZ = {"rule": "markowitz"}


def test_each_layer_is_the_run_that_it_stands_for(tmp_path):
    table, forecast = planted(200), {"model": "ridge", "inputs": "signal"}
    result = allocator.run(strategy(forecast=forecast, portfolio=MARKOWITZ), table)
    prior = {"forecast": {"model": "mean"}, "portfolio": MARKOWITZ}
    flat = prior | {"beliefs": {"trend": 0, "history": False}}
    targets = {
        "equal_weights": result.weights * 0 + 0.5,
        "risk_model": allocator.run(strategy(**flat), table).weights,
        "prior": allocator.run(strategy(**prior), table).weights,
        "forecasts": result.weights,
        "costs": result.weights,
    }
    stored = json.loads((result.save(tmp_path) / "metrics.json").read_text())["layers"]
    assert list(stored) == list(targets)
    for name, weights in targets.items():
        alone = allocator.backtest(weights, table[["A", "B"]], cost_bps=10 if name == "costs" else 0)
        assert stored[name] == approx(alone.metrics)
    for name, frame in {"holdings": alone.weights, "volatility": result.volatility}.items():
        np.testing.assert_allclose(pd.read_csv(tmp_path / f"{name}.csv", index_col="date"), frame)


@pytest.mark.parametrize(
    ("rule", "layers"),
    [
        ({"rule": "equal"}, []),
        ({"rule": "risk_parity"}, ["equal_weights", "risk_model", "costs"]),
        ({"weights": {"A": 1}, "target_volatility": 0.1}, ["equal_weights", "risk_model", "rule", "costs"]),
        ({}, ["equal_weights", "prior", "forecasts", "costs"]),
        ({"target_volatility": 0.1}, ["equal_weights", "risk_model", "prior", "forecasts", "costs"]),
    ],
)
def test_a_rule_has_only_the_layers_that_it_uses(rule, layers):
    result = allocator.run(strategy(forecast={"model": "mean"}, portfolio=rule), walk(90))
    assert list(result.layers) == layers and ("One layer at a time" in result.page.html()) == bool(layers)


def reasons(settings, table, holdings=None, cash=1e6):
    result = allocator.rebalance(settings, holdings or {}, table, cash=cash, as_of=table.index[-1])
    [block] = next(section.blocks for section in result.page.sections if section.title == "Why these weights")
    return result, pd.DataFrame(block.rows, columns=block.header).set_index("").sort_index(), block.caption


def test_the_orders_page_accounts_for_each_target():
    table = linked().assign(new=lambda table: table["A"].tail(10))
    views = [{"assets": "B", "return": 0.3, "confidence": 1, "from": "1999-12-01"}]
    limits = [{"type": "group", "assets": ["B", "C"], "max": 0.35}, {"type": "group", "assets": ["A", "E"], "max": 0.9}]
    portfolio = MARKOWITZ | {"max_weight": 0.3, "constraints": limits[1:]}
    settings = strategy(list(table), forecast={"model": "ridge"}, beliefs={"views": views}, portfolio=portfolio)
    result, shown, caption = reasons(settings, table)
    numbers = shown.iloc[:5, :-1].map(lambda text: float(text.rstrip("%")) / 100)
    assert list(numbers["Expected over cash"]) == approx(list(result.situation.expected[:5]), abs=1e-4)
    assert list(numbers.filter(like="From").sum(axis=1)) == approx(list(numbers["Expected over cash"]), abs=3e-4)
    assert numbers["Share of risk"].sum() == approx(1, abs=0.003) and numbers.loc["B", "Expected over cash"] == 0.3
    assert list(shown.loc[["B", "new"], "Held back by"]) == ["max_weight = 0.3", "too little history"]
    assert "group" not in caption
    _, _, caption = reasons(settings | {"portfolio": MARKOWITZ | {"constraints": limits}}, table)
    assert "group (max = 0.35" in caption and "max = 0.9" not in caption


@pytest.mark.parametrize(("target", "limit"), [(0.05, "target_volatility = 0.05"), (0.5, "no borrowing")])
def test_a_volatility_target_says_whether_it_was_reached(target, limit):
    _, shown, caption = reasons(strategy(portfolio={"rule": "risk_parity", "target_volatility": target}), walk(60))
    assert limit in caption and list(shown["Share of risk"]) == ["50.0%", "50.0%"]


@pytest.mark.parametrize(
    ("portfolio", "trade_bps", "expected"),
    [
        ({}, 0, "inertia"),
        ({"inertia": 0}, 100, "trading costs"),
        ({}, 100, "inertia and trading costs"),
        ({"inertia": 0, "constraints": [{"type": "turnover", "max": 0.05}]}, 0, "the turnover limit"),
    ],
)
def test_orders_page_names_the_friction_that_holds_a_target(portfolio, trade_bps, expected):
    table = walk(120, "A")
    settings = strategy(
        "A", forecast={"model": "mean"}, portfolio=MARKOWITZ | portfolio, costs={"trade_bps": trade_bps}
    )
    _, shown, _ = reasons(settings, table, {"A": 1e6 / table["A"].iloc[-1]}, cash=0)
    frictionless, _, _ = reasons(settings | {"costs": {"trade_bps": 0}}, table)
    assert shown.loc["A", "Held back by"] == f"{expected}; else {frictionless.targets['A']:.1%}"


@pytest.mark.parametrize(
    ("portfolio", "key"),
    [
        ({"rule": "equal", "among": ["A"]}, "portfolio.among"),
        ({"signal": "price", "among": ["A"], "hold_if": "price > 0"}, "portfolio.among"),
        ({"rule": "risk_parity", "budgets": {"A": 1, "B": 0}}, "portfolio.budgets"),
    ],
)
def test_orders_page_names_the_setting_that_excludes_an_asset(portfolio, key):
    _, shown, _ = reasons(strategy(portfolio=portfolio), walk(60))
    assert shown.loc["A", "Held back by"] == "" and key in shown.loc["B", "Held back by"]
