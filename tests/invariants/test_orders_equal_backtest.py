"""On any past decision date, from the backtest's holdings, `rebalance` gives the backtest's targets."""

import numpy as np
import pandas as pd
import pytest

import allocator
from tests.invariants.markets import HALTED_ASSET, generate_case
from tests.worlds import strategy, walk

ACCOUNT_VALUE = 1e6


def rebalance_from_backtest(case, result, date, **options):
    weights = result.holdings.loc[date] if date in result.holdings.index else result.holdings.iloc[0] * 0
    market = result.comparison.plan.market
    prices = case.prices[market.assets].ffill().loc[date]
    if "currencies" in case.settings:
        prices["B"] *= case.prices["fx"].ffill()[date]
    quantities = (weights * ACCOUNT_VALUE / prices)[weights != 0].to_dict()
    cash = ACCOUNT_VALUE * (1 - weights.sum())
    return allocator.rebalance(case.settings, quantities, case.prices, cash=cash, as_of=date, jobs=1, **options)


def assert_orders_equal_backtest(case, result, seed):
    # Orders on a price that is over a week old are refused, so dates inside the halt cannot be compared.
    is_current = case.prices[HALTED_ASSET].ffill(limit=2).notna() & case.prices["C"].ffill(limit=2).notna()
    dates = result.weights.index[is_current[result.weights.index]]
    has_missing_price = case.prices.loc[dates].isna().any(axis=1)
    for date in {dates[0], dates[-1], *dates[has_missing_price][-1:], np.random.default_rng(seed).choice(list(dates))}:
        orders = rebalance_from_backtest(case, result, date)
        if result.weights.loc[date].isna().all():
            assert orders.orders.empty
        else:
            np.testing.assert_allclose(orders.targets, result.weights.loc[date], atol=2e-6, err_msg=str(date))


@pytest.mark.parametrize("rule_name", ["fixed", "rank", "utility", "stateful_object", "stateful_no_trade"])
def test_targets_equal_backtest(rule_name, seed):
    """`test_mixed_markets` covers every rule, on other calendars."""
    case = generate_case(seed, rule_name)
    assert_orders_equal_backtest(case, case.run(), seed)


@pytest.mark.parametrize("rule_name", ["equal", "fixed", "utility"])
def test_targets_equal_backtest_during_a_long_halt(rule_name):
    case = generate_case(0, rule_name, ())
    case.prices.loc["2020-01-06":"2020-02-20", HALTED_ASSET] = np.nan
    result, date = case.run(), pd.Timestamp("2020-01-31")
    np.testing.assert_allclose(rebalance_from_backtest(case, result, date).targets, result.weights.loc[date], atol=2e-6)
    with pytest.raises(allocator.InputError, match="too old"):  # without later prices, the file may be outdated
        rebalance_from_backtest(case._replace(prices=case.prices.loc[:date]), result, date)


def create_trailing_stop():
    peak = 0.0

    def decide(situation):
        nonlocal peak
        price = situation["price"]["A"].iloc[-1]
        peak = max(peak, price)
        return {"A": float(price > 0.85 * peak)}

    return decide


def test_state_in_a_closure_does_not_carry_over_between_commands():
    dates = pd.date_range("2020-01-31", periods=30, freq="ME")
    prices = pd.DataFrame({"A": np.interp(range(30), [0, 15, 29], [100, 160, 112])}, dates)
    rule = create_trailing_stop()
    first, second = (allocator.run(strategy("A"), prices, rule=rule).weights["A"] for _ in range(2))
    assert first.equals(second) and (first.iloc[2], first.iloc[-1]) == (1, 0)
    for date in dates[[-1, 2]]:
        orders = allocator.rebalance(strategy("A"), {"A": 0}, prices, cash=1e5, as_of=date, rule=rule)
        assert orders.targets["A"] == first[date]


@pytest.mark.parametrize("delay", [0, 1, 30])
def test_rule_that_returns_none_makes_no_trade(delay):
    prices, mix = walk(300, "AB", "B"), {"A": 0.6, "B": 0.4}
    settings = strategy(portfolio={"delay": delay})
    result = allocator.run(settings, prices, rule=lambda situation: None if situation.holdings.any() else mix)
    expected = allocator.backtest(pd.DataFrame(mix, result.weights.index[:1]), prices, delay=delay)
    assert np.count_nonzero(result.comparison.own.backtest.turnover) == 1
    np.testing.assert_allclose(result.wealth, expected.wealth)
    np.testing.assert_allclose(result.holdings, expected.weights)
    np.testing.assert_allclose(allocator.backtest(result.weights, prices, delay=delay).wealth, expected.wealth)
    assert "Sharpe" in result.files()["report.html"]


def test_flows_are_made_on_dates_without_a_trade():
    account = {"start_value": 1000, "flows": [{"amount": 100, "every": "monthly"}]}
    settings, prices = strategy(account=account, costs={"trade_bps": 0}), walk(13, volatility=0, drift=0)
    result = allocator.run(settings, prices, rule=lambda situation: None if situation.holdings.any() else [0.5, 0.5])
    assert result.metrics["final_value"] == pytest.approx(2200)
    assert result.holdings.iloc[-1].sum() == pytest.approx(1)
