import pandas as pd
import pytest
from pytest import approx

import allocator
from tests.worlds import daily, planted, strategy, walk, write_strategy

HALVES = '[assets]\nA.price = "A"\nB.price = "B"\n[portfolio]\nweights = { A = 0.5, B = 0.5 }\n'
FREE = {"costs": {"trade_bps": 0}, "portfolio": {"rule": "equal"}}


def test_targets_equal_the_backtests_from_the_same_holdings():
    table = planted(130).assign(C=walk(130, "C", seed=5)["C"].iloc[85:])
    forecast = {"inputs": "signal", "horizon": 2, "network": {"members": 16, "epochs": 20}}
    settings = strategy("ABC", forecast=forecast, portfolio={"rule": "markowitz", "delay": 1}, costs={"trade_bps": 50})
    tested = allocator.run(settings, table)
    for date in tested.weights.index[[3, 12, 41, -1]]:
        weights = tested.comparison.own.backtest.holdings.loc[date]
        held = (1e6 * weights / table.loc[date, weights.index]).dropna()
        result = allocator.rebalance(settings, held, table, cash=1e6 * (1 - weights.sum()), as_of=date)
        assert list(result.targets) == approx(list(tested.weights.loc[date]), abs=1e-9)


def test_the_command_writes_orders_and_a_second_run_has_none(cli, tmp_path):
    path = write_strategy(tmp_path, daily(A=[100], B=[50]), HALVES + "[costs]\ntrade_bps = 0")
    (tmp_path / "held.csv").write_text("symbol,quantity\nA,10\n=CMD(),4\n")
    options = ("rebalance", path, "--as-of", "2024-01-02", "--holdings")
    done = cli(*options, "held.csv")
    first = tmp_path / "reports/strategy/orders-2024-01-02"
    assert done.code == 0 and "left alone" in done.out and "2 orders" in done.out
    orders = (
        "symbol,side,quantity,price,value,fee,effect,account\n"
        "A,sell,5,100.0,500.0,0.0,reduce,held\nB,buy,10,50.0,500.0,0.0,open,held\n"
    )
    assert (first / "orders.csv").read_text() == orders
    assert "'=CMD(),4" in (first / "holdings_after.csv").read_text()

    assert "No orders" in cli(*options, first / "holdings_after.csv").out
    second = first.with_name("orders-2024-01-02-2")
    assert (second / "holdings_after.csv").read_text() == (first / "holdings_after.csv").read_text()
    assert "exists already" in cli(*options, first / "holdings_after.csv", "--out", first).err
    assert (first / "orders.csv").read_text() == orders


def test_orders_are_sized_on_the_raw_close():
    table = daily(**{"Close": [100, 99], "Adj Close": [49.5, 49.5]})
    result = allocator.rebalance(
        {"assets": {"A": {"price": "Adj Close"}}, **FREE}, {}, table, cash=990, as_of="2024-01-02"
    )
    assert (
        result.orders.loc[0, ["quantity", "price"]].tolist() == [10, 99] and result.plan.market.excess_returns[1] == 0
    )


def test_pence_instruments_and_amounts():
    assets = {
        "UK": {"price": "UK", "currency": "GBp"},
        "bond": {"yield": "y", "maturity": 10, "instrument": "IEF"},
        "bund": {"yield": "y", "maturity": 5},
    }
    settings = {"assets": assets, "data": {"currency": "USD"}, "currencies": {"GBP": {"per_base": "fx"}}, **FREE}
    table = daily(UK=[7500], fx=[0.75], y=[4], IEF=[50])
    result = allocator.rebalance(
        settings, {"ief": 10, "cash": 2000}, table, deposit=600, withdraw=100, as_of="2024-01-01"
    )
    assert result.holdings.to_dict() == approx({"UK": 10, "IEF": 20, "bund": 1000, "$CASH": 0})
    assert "75.0000 GBP" in result.page.html()


def test_a_monthly_price_dated_on_the_first_is_not_known_before_the_months_end():
    table = pd.DataFrame({"A": [10.0, 20, 40]}, pd.date_range("2024", periods=3, freq="MS"))
    assert allocator.rebalance(strategy("A", **FREE), {}, table, cash=100, as_of="2024-03-15").orders["price"][0] == 20


def test_a_month_that_ends_on_a_weekend_is_known_on_its_friday():
    table = pd.DataFrame({"A": [10.0, 20, 40]}, pd.date_range("2024-04", periods=3, freq="BME"))
    assert allocator.rebalance(strategy("A", **FREE), {}, table, cash=100, as_of="2024-06-28").orders["price"][0] == 40


@pytest.mark.parametrize(
    ("table", "holdings", "options", "message"),
    [
        (daily(A=[1, -2], B=[1, 1]), "A,1", ["--as-of", "2024-01-02"], "A is -2"),
        (daily(A=[1] + [None] * 9, B=[1] * 10), "A,1", ["--as-of", "2024-01-12"], "A is from 2024-01-01, too old"),
        (daily(A=[None, 1], B=[1, 1]), "B,1", ["--as-of", "2024-01-01"], "A has no price by 2024-01-01"),
        (daily(A=[], B=[]), "A,1", [], "no rows with a date"),
        (daily(A=[1], B=[1]), "", ["--as-of", "2024-01-02"], "held.csv is empty"),
        (daily(A=[1], B=[1]), "A,1", [], "A is from 2024-01-01, too old"),
        (daily(A=[1], B=[1]), "A,1", ["--as-of", "01/02/2024"], "must be a date"),
        (daily(A=[1], B=[1]), "A,1", ["--as-of", "2024-01-02", "--withdraw", "5"], "come to only 1.00"),
        (daily(A=[1], B=[1]), "A,1", ["--cash", "nan"], "finite"),
    ],
)
def test_bad_input_gives_an_error_and_no_orders(cli, tmp_path, table, holdings, options, message):
    (tmp_path / "held.csv").write_text(holdings)
    done = cli("rebalance", write_strategy(tmp_path, table, HALVES), "--holdings", "held.csv", *options)
    assert done.code == 2 and message in done.err and not list(tmp_path.rglob("orders.csv"))
