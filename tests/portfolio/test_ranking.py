"""Rules that follow signals, and the shipped examples, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError
from tests.worlds import ROOT, strategy, walk

TABLE = walk(80, "ABCDEFGHIJ")
MOMENTUM = TABLE.pct_change(6).iloc[6:]
BEST, WORST = (MOMENTUM.rank(axis=1, ascending=way) for way in (False, True))


def run(table=TABLE, sections=None, **portfolio):
    settings = strategy(list(table), portfolio={"signal": "change(price, 6)"} | portfolio, **(sections or {}))
    return allocator.run(settings, table)


@pytest.mark.parametrize(
    ("portfolio", "expected"),
    [
        ({"top": 3}, (BEST <= 3) / 3),
        ({"top": 0.25}, (BEST <= 2) / 2),
        ({"top": 2, "bottom": 4}, (BEST <= 2) / 2 - (WORST <= 4) / 4),
        ({"top": 2, "bottom": 2, "max_leverage": 1}, (BEST <= 2) / 4 - (WORST <= 2) / 4),
        ({"top": 2, "signal": "-change(price, 6)"}, (WORST <= 2) / 2),
        ({"top": 8, "hold_if": "change(price, 6) > 0"}, ((BEST <= 8) & (MOMENTUM > 0)) / 8),
    ],
)
def test_rank_holds_the_top_and_sells_the_bottom(portfolio, expected):
    np.testing.assert_allclose(run(**portfolio).weights, expected)


def test_inverse_volatility_shares():
    result = run(top=3, bottom=2, shares="inverse_volatility", lookback=24)
    safety, best = 1 / TABLE.pct_change().rolling(24).std().iloc[24:], BEST.loc[result.weights.index]
    long, short = (side.div(side.sum(axis=1), axis=0) for side in (safety * (best <= 3), safety * (best > 8)))
    np.testing.assert_allclose(result.weights, long - short)


def test_ties_share_their_slots_and_empty_slots_stay_in_cash():
    assert list(run(signal="1", top=2).weights.iloc[0]) == approx([0.1] * 10)
    table = TABLE[["A", "B", "C"]].copy()
    table.iloc[40:, 2] = np.nan
    result = run(table, top=3)
    assert list(result.weights.iloc[-1]) == approx([1 / 3, 1 / 3, 0]) and "Too few assets" in result.notes[-1]


@pytest.mark.parametrize("rule", ["equal", "risk_parity", "markowitz", lambda situation: [0.1] * 10])
def test_any_rule_gives_a_failing_assets_share_to_otherwise(rule):
    sections = {"forecast": {"model": "mean"}, "beliefs": {"volatility": "window"}, "costs": {"trade_bps": 0}}
    rule = {"rule": rule} | ({"inertia": 0} if rule == "markowitz" else {})
    plain, filtered = (
        allocator.run(strategy(list(TABLE), portfolio=rule | more, **sections), TABLE).weights
        for more in ({}, {"hold_if": "change(price, 6) > 0", "otherwise": {"A": 0.5, "B": 0.25}})
    )
    kept = plain * (MOMENTUM.loc[plain.index] > 0)
    np.testing.assert_allclose(filtered, kept + np.outer((plain - kept).sum(axis=1), [0.5, 0.25, *[0] * 8]), atol=1e-7)


def test_deciding_in_one_step_is_deciding_row_by_row(monkeypatch):
    settings = {"top": 3, "bottom": 2, "hold_if": "returns > 0", "otherwise": "A", "band": 0.05, "delay": 2}
    together = run(**settings)
    monkeypatch.setattr("allocator.portfolio.settings._IN_ONE_STEP", ())
    assert run(**settings).returns.equals(together.returns)


def test_orders_follow_the_backtest_and_are_refused_on_a_signal_that_has_ended():
    settings = strategy(list(TABLE), signals={"m": MOMENTUM}, portfolio={"signal": "m", "top": 3, "hold_if": "m > 0.1"})
    orders = allocator.rebalance(settings, {}, TABLE, cash=1e5, as_of=TABLE.index[50])
    assert orders.targets.equals(allocator.run(settings, TABLE).weights.loc[TABLE.index[50]])
    assert "Passes hold_if" in orders.page.html()
    with pytest.raises(InputError, match="needs m, which"):
        allocator.rebalance(settings | {"signals": {"m": MOMENTUM.iloc[:40]}}, {"A": 5}, TABLE, as_of=TABLE.index[-1])


@pytest.mark.parametrize(
    "sections",
    [
        {"portfolio": {"rule": "equal", "hold_if": "old > 0 and returns > 0"}, "series": {"old": {"lag": 0}}},
        {"portfolio": {"signal": "m", "top": 0.2}, "signals": {"m": MOMENTUM.iloc[:-5].combine_first(MOMENTUM[["A"]])}},
        {"portfolio": {"rule": "equal"}, "signals": {"m": MOMENTUM.iloc[:-5] > 0}, "universe": "m"},
    ],
    ids=["behind and", "for most assets", "lists of members"],
)
def test_orders_are_refused_on_data_that_has_stopped(sections):
    table = TABLE.assign(old=TABLE["A"].iloc[:-5])
    assert len(
        allocator.rebalance(strategy(list(TABLE), **sections), {}, table, cash=1e5, as_of=TABLE.index[-7]).orders
    )
    with pytest.raises(InputError, match="up to date"):
        allocator.rebalance(strategy(list(TABLE), **sections), {"B": 5}, table, as_of=TABLE.index[-1])


@pytest.mark.parametrize(
    ("portfolio", "message"),
    [
        ({"rule": "rank"}, "needs top"),
        ({"top": 2.5}, "whole number"),
        ({"top": 8, "bottom": 3}, "need 11 assets"),
        ({"top": 3, "among": ["A", "B"]}, "2 to choose from"),
        ({"top": 1, "hold_if": "1", "otherwise": "cash"}, "Leave it out"),
        ({"top": 1, "otherwise": "A"}, "needs a hold_if"),
        ({"top": 1, "hold_if": "1", "otherwise": "Z"}, '"Z", which is not an asset'),
        ({"top": 1, "among": "Z"}, "neither an asset nor a group"),
    ],
)
def test_bad_settings_are_refused(portfolio, message):
    with pytest.raises(InputError, match=message):
        run(**portfolio)


def example(name):
    """The run, its prices, and the growth of its cash."""
    settings = allocator.Strategy.from_file(ROOT / "strategies" / f"{name}.toml")
    bill_yield = 100 * (1.03 ** (91 / 365) - 1) * 365 / 91  # the simple rate that compounds to 3% a year
    table = walk(1400, list(settings.series), "B", seed=2, drift=0.03).assign(DGS3MO=bill_yield)
    cash = pd.Series(1.03 ** (np.arange(1400) / 252), table.index)
    return allocator.run(settings, table), table[list(settings.assets)], cash


def a_year(prices, dates):
    return prices.loc[dates] / prices.reindex(dates - pd.DateOffset(years=1), method="ffill").to_numpy() - 1


def test_fabers_timing_model():
    result, prices, _ = example("faber")
    prices = prices.resample("ME").last().iloc[:-1]
    weights = ((prices > prices.rolling(10).mean()) * 0.2).iloc[9:]
    np.testing.assert_allclose(result.weights, weights)
    bill, free = 1.03 ** (1 / 12) - 1, result.comparison.own.backtest.without_costs()
    earned = (weights.shift() * (prices.pct_change() - bill)).sum(axis=1).iloc[10:] + bill
    np.testing.assert_allclose(free.returns, earned, atol=1e-12)


def test_dual_momentum():
    result, prices, cash = example("dual_momentum")
    dates = result.weights.index
    gains = a_year(prices, dates)
    chosen = gains[["SPY", "EFA"]].idxmax(axis=1).where(gains["SPY"] > a_year(cash, dates), "AGG")
    assert chosen.nunique() == 3 and result.weights.idxmax(axis=1).equals(chosen) and len(dates) > 50
    assert (result.weights.max(axis=1) == 1).all()


def test_sector_rotation():
    result, prices, _ = example("sector_rotation")
    dates = result.weights.index
    means = [prices.loc[date - pd.DateOffset(months=10, days=-1) : date].mean() for date in dates]
    top = a_year(prices, dates).rank(axis=1, ascending=False) <= 3
    np.testing.assert_allclose(result.weights, (top & (prices.loc[dates] > np.array(means))) / 3)


def test_time_series_momentum():
    result, prices, cash = example("time_series_momentum")
    dates, excess = result.weights.index, prices.pct_change().sub(cash.pct_change(), axis=0)
    volatility = np.sqrt((excess**2).ewm(halflife=42).mean() * 252).loc[dates]
    sides = np.sign(a_year(prices, dates).sub(a_year(cash, dates), axis=0))
    np.testing.assert_allclose(result.weights, sides * 0.1 / volatility / 7)
