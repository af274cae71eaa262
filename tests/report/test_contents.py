import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import allocator
from allocator.report import axes
from tests.worlds import strategy, walk


def block(result, title):
    return next(block for section in result.page.sections for block in section.blocks if block.title == title)


def column(table):
    return {row[0].text: row[1].text for row in table.cells}


@pytest.mark.parametrize(("rows", "frequency", "end"), [(90, "ME", "2021-02-28"), (1900, "B", "2021-03-10")])
def test_trailing_returns_go_by_the_calendar_and_every_year_is_shown(rows, frequency, end):
    prices = walk(rows, "A", frequency).set_axis(pd.date_range(end=end, periods=rows, freq=frequency))["A"]
    result = allocator.tearsheet(prices.to_frame(), prices="A")
    trailing = column(block(result, "Returns a year"))
    for label, years in (("Last 12 months", 1), ("Last 3 years", 3), ("Last 5 years", 5)):
        then = prices[: f"{2021 - years}-02" if frequency == "ME" else f"{2021 - years}-03-10"].iloc[-1]
        assert trailing[label] == f"{(prices.iloc[-1] / then) ** (1 / years) - 1:.1%}"
    assert "Last 10 years" not in trailing
    assert trailing["10,000 became"] == f"{10_000 * prices.iloc[-1] / prices.iloc[0]:,.0f}"
    years = column(block(result, "Every year"))
    assert list(years) == [str(year) for year in prices.index.year.unique()[::-1]]
    assert years["2016"] == f"{prices[:'2016'].iloc[-1] / prices[:'2015'].iloc[-1] - 1:.1%}"


@pytest.mark.parametrize("account", [None, {"start_value": 1e5, "fee_bps": 50}], ids=["plain", "account"])
def test_trades_add_up_to_the_turnover_through_gaps_shorts_and_a_delisting(account):
    table = walk(200, "ABC", "B")
    table.iloc[[40, 41, 63], 0], table.iloc[120:, 2] = np.nan, np.nan
    settings = strategy("ABC", portfolio={"weights": {"A": 0.7, "B": -0.2, "C": 0.3}}, account=account)
    backtest = allocator.run(settings, table).comparison.own.backtest
    # Turnover is a share of the wealth before the day's costs.
    assert backtest.traded.abs().sum(axis=1).to_numpy() == approx(backtest.turnover.to_numpy(), rel=0.002, abs=1e-12)
    assert backtest.traded.iloc[0].to_numpy() == approx([0.7, -0.2, 0.3])


@pytest.mark.parametrize(("assets", "kept"), [(9, ""), (40, "trade dates and month ends"), (400, "quarter ends")])
def test_a_long_backtest_keeps_the_dates_that_fit_in_a_megabyte(assets, kept):
    names = [f"S{place}" for place in range(assets)]
    result = allocator.run(strategy(names, portfolio={"rule": "equal"}), walk(5040, names, "B", volatility=0.01))
    positions = block(result, "Look up a date")
    assert len(result.page.html().encode()) < 1_000_000 and kept in positions.caption
    assert (len(positions.dates) == len(result.wealth)) == (not kept)
    net = sum(dict(zip(row[::2], row[1::2], strict=True)).get(0, 0) for row in positions.traded) / 1e4
    assert net == approx(result.comparison.own.backtest.traded["S0"].sum(), abs=0.002)


@pytest.mark.parametrize(
    ("portfolio", "words"),
    [
        ({"weights": {"A": 0.6, "B": 0.4}}, "holds 60% A, 40% B, rebalanced monthly"),
        ({"rule": "markowitz", "objective": "min_variance"}, "seeks the least risk"),
        ({"top": 1, "signal": "price"}, "buys the asset with the highest “price”"),
        ({"rule": "equal", "among": "B", "band": 0.05}, "over 5% of wealth from its target. It is applied to B."),
        ({"weights": {"A": 0.9, "B": -0.3}, "rebalance": "daily"}, "90% A, 30% B short, 40% cash, rebalanced monthly"),
        ({"rule": "hierarchical_risk_parity"}, "groups assets that move alike"),
    ],
)
def test_the_page_opens_with_what_was_tested_in_plain_words(portfolio, words):
    tested = allocator.run(strategy("AB", portfolio=portfolio, beliefs={}), walk(100)).page.tested
    assert words in tested and "measured against" in tested and not re.search("[_=]", tested)


def test_a_thinned_chart_keeps_its_lowest_point():
    result = allocator.tearsheet(walk(6000, "A", "B", volatility=0.01), prices="A")
    readout = json.loads(json.dumps(block(result, "Drawdown").readout))
    assert f"{-result.metrics['max_drawdown']:.1%}" in readout[2][0][2]


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(values):
    axis = axes.linear(values)
    labels = [label for _, label in axis.marks()]
    assert axis.place(values).min() >= 0 and axis.place(values).max() <= 1
    assert 2 <= len(set(labels)) == len(labels) <= 7


def test_a_trailing_return_is_left_out_where_no_date_begins_it():
    dates = pd.DatetimeIndex([*pd.date_range("2012-12-31", "2025-12-31", freq="YE"), "2026-03-31"])
    account = pd.DataFrame({"value": 100 * 1.1 ** ((dates - dates[0]).days / 365.25), "flow": 0.0}, dates)
    whole, regular = (allocator.tearsheet(part, values="value", flows="flow") for part in (account, account[:-1]))
    assert list(column(block(whole, "Returns a year"))) == ["Whole record", "10,000 became"]
    assert list(column(block(regular, "Returns a year")).values())[:5] == ["10.0%"] * 5


def test_growth_starts_before_the_first_return():
    prices = walk(30, "A")
    readout = block(allocator.tearsheet(prices, prices="A"), "Growth of 10,000").readout
    assert (readout.labels[0], readout.rows[0][2][0]) == (f"{prices.index[0]:%Y-%m-%d}", "10,000")


def test_after_the_money_ran_out_the_trades_are_those_of_the_strategy_alone():
    account = {"start_value": 1e4, "fee_bps": 100, "flows": [{"amount": -300, "every": "monthly"}]}
    result = allocator.run(strategy("AB", portfolio={"weights": {"A": 0.6, "B": 0.4}}, account=account), walk(130))
    backtest = result.comparison.own.backtest
    assert backtest.traded[-60:].abs().sum(axis=1).to_numpy() == approx(backtest.turnover[-60:].to_numpy(), rel=0.002)
    assert "account was empty" in block(result, "Look up a date").caption


def test_inputs_are_named_in_words_and_a_users_names_stay():
    table = walk(120, ["A", "own force 3", "rate"])
    forecast = {"model": "ridge", "inputs": ["own force 3", "rate"], "lookbacks": [12]}
    settings = strategy("A", forecast=forecast, series={"own force 3": {"kind": "given"}, "rate": {"kind": "price"}})
    assert set(column(block(allocator.run(settings, table), "Inputs that matter"))) == {
        *(f"{name}: {what} over 12 months" for name in ("Own price", "rate") for what in ("change", "acceleration")),
        "own force 3",
    }


def test_sweeps_and_projections_open_with_what_was_tested():
    settings = strategy(portfolio={"weights": {"A": 0.6, "B": 0.4}}, account={"start_value": 1000})
    swept = allocator.sweep(settings, {"costs.trade_bps": [0, 5, 9]}, walk(120), jobs=1)
    assert "3 variants" in swept.page.tested and "against the same mix left alone" in swept.page.tested
    projected = allocator.project(settings, walk(120), years=5, paths=200)
    assert "holds 60% A, 40% B, rebalanced monthly. The account starts with 1,000." in projected.page.tested
