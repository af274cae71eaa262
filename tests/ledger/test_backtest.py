import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import brentq

import allocator
from allocator import Costs, InputError, backtest
from tests.worlds import daily, strategy, walk


def random_case(seed, low=-0.4):
    random = np.random.default_rng(seed)
    prices = walk(60, "ABCD", "B", seed)
    dates = prices.index[np.sort(random.choice(55, 8, replace=False))]
    return pd.DataFrame(random.uniform(low, 0.6, (8, 4)), dates, prices.columns), prices


def reference(weights, prices, cost, delay, cash_rate=0.0, borrow=0.0, margin=0.0):
    """The design's ledger in the plainest form."""
    trades = {prices.index.get_loc(date) + delay: row.to_numpy() for date, row in weights.iterrows()}
    held, cash, path = np.zeros(prices.shape[1]), 1.0, []
    for row in range(min(trades), len(prices)):
        if path:
            cash += (
                cash * ((1 + cash_rate) ** (1 / 252) - 1)
                + (min(cash, 0) * margin + held[held < 0].sum() * borrow) / 252
            )
            held = held * prices.iloc[row].to_numpy() / prices.iloc[row - 1].to_numpy()
        wealth = cash + held.sum()
        if row in trades:
            gap = lambda after, w, h, before: before - np.sum(cost * np.abs(w * after - h)) - after  # noqa: E731
            wealth = brentq(gap, 0, 2 * wealth, (trades[row], held, wealth), xtol=1e-15)
            held = trades[row] * wealth
            cash = wealth - held.sum()
        path.append(wealth if path else 1.0)
    return path


@given(st.integers(0, 10_000), st.integers(0, 2))
def test_ledger_equals_a_plain_reference(seed, delay):
    weights, prices = random_case(seed)
    costs = Costs(trade_bps=25, borrow_bps=300, margin_bps=150, assets={"C": {"trade_bps": 80}})
    result = backtest(weights, prices, costs, delay, cash_rate=0.04)
    expected = reference(weights, prices, np.array([25, 25, 80, 25]) / 1e4, delay, 0.04, 0.03, 0.015)
    np.testing.assert_allclose(result.wealth, expected, rtol=1e-11)
    np.testing.assert_allclose((1 + result.returns).cumprod(), result.wealth.iloc[1:])
    traded = prices.index[prices.index.get_indexer(weights.index) + delay]
    np.testing.assert_allclose(result.weights.loc[traded], weights, atol=1e-12)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.1]))
def test_profit_adds_up_and_long_only_never_borrows(seed, band):
    weights, prices = random_case(seed, low=0)
    weights = weights.div(weights.sum(axis=1), axis=0)
    prices = prices.mask(np.random.default_rng(seed).random(prices.shape) < 0.15)
    prices.iloc[30:, 0] = np.nan
    result = backtest(weights, prices, 0, cash_rate=0.03, band=band)
    assert result.attribution.sum() == approx(result.wealth.iloc[-1] - 1, abs=1e-12)
    assert result.weights.sum(axis=1).max() <= 1 + 1e-9
    costly = backtest(weights, prices, 40, band=band)
    assert costly.attribution.sum() == approx(costly.wealth.iloc[-1] - 1, abs=1e-12)
    assert costly.attribution["cost", "trading"] < 0


def test_ledger_equals_bt_at_zero_cost():
    bt = pytest.importorskip("bt")
    weights, prices = random_case(1, low=0)
    weights /= 2.4
    peer = bt.Backtest(
        bt.Strategy("s", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()]), prices, integer_positions=False
    )
    peer.run()
    wealth = backtest(weights, prices, cost_bps=0, delay=0).wealth
    np.testing.assert_allclose(wealth, peer.strategy.prices.loc[wealth.index] / 100, rtol=1e-9)


def test_holdings_drift():
    result = backtest(daily(A=[0.5], B=[0.5]), daily(A=[1, 2, 1], B=[1, 1, 1]), cost_bps=0, delay=0)
    assert list(result.wealth) == approx([1, 1.5, 1])


def test_a_weight_never_earns_the_return_before_it():
    prices = daily(A=[100, 110, 99])
    assert list(backtest(np.sign(prices.pct_change()), prices, cost_bps=0, delay=0).returns) == approx([-0.1])


def test_the_opening_cost_falls_in_the_first_return():
    assert list(backtest(daily(A=[1]), daily(A=[5, 5, 5]), cost_bps=100, delay=0).wealth) == approx(
        [1, 1 / 1.01, 1 / 1.01]
    )


def test_ruin_ends_the_run():
    result = backtest(daily(A=[-1]), daily(A=[100, 250, 50, 20]), cost_bps=0, delay=0)
    assert list(result.returns) == [-1]
    assert (result.metrics["annualized_return"], result.metrics["max_drawdown"]) == (-1, 1)
    assert result.ruined and "Ruin" in result.notes[0] and result.attribution.sum() == approx(-1)


def test_sunday_weights_trade_on_monday():
    weights = pd.DataFrame({"A": [1.0]}, pd.to_datetime(["2024-01-07"]))
    assert backtest(weights, daily(A=range(1, 11))).wealth.index[0] == pd.Timestamp("2024-01-08")


@pytest.mark.parametrize("frequency", ["B", "W-FRI", "ME"])
def test_default_delay_is_that_of_a_strategy(frequency):
    prices = walk(120, "A", frequency)
    weights = (prices.pct_change() < 0).astype(float).iloc[1:]
    settings = strategy("A", portfolio={"signal": "returns < 0", "rebalance": "daily"})
    expected = allocator.run(settings, prices)
    np.testing.assert_allclose(backtest(weights, prices).returns, expected.returns, atol=1e-12)
    scores = allocator.backtest_signals(weights, prices["A"])
    assert scores.loc["A", "annualized_return"] == approx(expected.metrics["annualized_return"])


def test_weights_dated_at_month_end_trade_at_the_last_close_of_that_month():
    prices = walk(60, "AB", "BME")
    expected = allocator.run(strategy(portfolio={"signal": "returns < 0"}), prices)
    np.testing.assert_allclose(backtest(expected.weights, prices).returns, expected.returns, atol=1e-12)


def test_an_asset_whose_prices_stop_is_sold_at_the_last():
    result = backtest(daily(A=[0.5], B=[0.5]), daily(A=[1, 1.2] + [None] * 13, B=[1] * 15), cost_bps=0, delay=0)
    assert list(result.wealth.iloc[1:]) == approx([1.1] * 14)
    assert list(result.weights["A"] > 0) == [True] * 12 + [False] * 3
    assert "A on 2024-01-17" in result.notes[0]


def test_a_trade_that_meets_a_holiday_waits_for_a_price():
    result = backtest(daily(A=[1], B=[0]), daily(A=[None, 2, 4], B=[1, 1, 1]), cost_bps=0, delay=0)
    assert list(result.wealth) == approx([1, 1, 2])


def test_the_band_leaves_small_drift_alone():
    weights, prices = daily(A=[0.5] * 3, B=[0.5] * 3), daily(A=[100, 102, 130, 130], B=[1] * 4)
    assert list(backtest(weights, prices, 0, 0, band=0.02).turnover > 0) == [True, False, True, False]


def test_a_result_does_not_follow_later_changes_to_its_arguments():
    weights, prices = random_case(2)
    expected, result = backtest(weights, prices).weights, backtest(weights, prices)
    weights.iloc[:, :], prices.iloc[:, :] = 0.0, 1.0
    pd.testing.assert_frame_equal(result.weights, expected)


def test_labels_and_order_do_not_matter():
    weights, prices = random_case(3)
    shuffled = prices.iloc[::-1, ::-1].tz_localize("Asia/Tokyo")
    np.testing.assert_allclose(backtest(weights, shuffled).wealth, backtest(weights, prices).wealth)


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        (daily(A=[1, -3.2, 1]), {}, "A is -3.2, but a price must be positive"),
        (daily(A=[0, 1, 1]), {}, "must be positive"),
        (daily(A=[609.6, 5.854, 590.1]), {}, "change of unit"),
        (daily(a=[1, 2]), {}, 'Did you mean "a"'),
        (daily(A=[1]), {}, "nothing can be earned"),
        (daily(A=[1, 2]), {"delay": -1}, "delay is -1"),
        (daily(A=[1, 2]), {"cost_bps": -1}, "trade_bps is -1"),
        (daily(A=[1, 2]).reset_index(drop=True), {}, "DatetimeIndex"),
    ],
)
def test_bad_arguments_are_named(prices, options, message):
    with pytest.raises(InputError, match=message):
        backtest(daily(A=[1]), prices, **{"delay": 0} | options)


@given(st.integers(0, 10_000))
def test_the_band_keeps_cash_on_target_and_moves_nothing_past_its_own(seed):
    random = np.random.default_rng(seed)
    prices, target = (
        walk(40, "ABCDE", seed=seed, volatility=0.3),
        random.dirichlet(np.ones(5)) * random.choice([1, 0.7]),
    )
    result = backtest(pd.DataFrame([target] * 40, prices.index, prices.columns), prices, 20, band=0.04)
    held, traded = result.weights.to_numpy(), result.turnover.to_numpy() > 0
    assert held.sum(axis=1)[traded] == approx(target.sum()) and np.abs(held - target).max() < 0.041
    drifted = held[:-1] * (prices / prices.shift()).to_numpy()[1:] / (1 + result.returns.to_numpy()[:, None])
    assert (np.abs(held[1:] - target) <= np.abs(drifted - target) + 0.003).all()


def test_shorts_and_debt_cost_something_unless_a_number_is_the_only_cost():
    weights, prices = daily(A=[2], B=[-0.5]), daily(A=[1] * 253, B=[1] * 253)
    assert backtest(weights, prices).attribution["cost", "financing"] == approx(-0.5 * (0.005 + 0.015), rel=0.02)
    assert backtest(weights, prices, cost_bps=0, delay=0).wealth.iloc[-1] == 1
