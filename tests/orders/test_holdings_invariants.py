"""Invariants of `rebalance` over generated holdings."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from allocator import InputError
from tests.orders.generated_holdings import (
    EQUIVALENT,
    generate_case,
    read_holdings_after,
    rename_case,
    write_holdings,
)

SEEDS = range(4)


def get_signed_orders(result):
    orders = result.orders
    quantities = orders["quantity"] * np.where(orders["side"] == "buy", 1, -1)
    return dict(zip(zip(orders["account"], orders["symbol"], strict=True), quantities, strict=True))


def sum_quantities(rows, *fields):
    totals = Counter()
    for row in rows:
        totals[tuple(getattr(row, field) for field in fields)] += row.quantity
    return totals


def drop_zeros(totals):
    return {key: total for key, total in totals.items() if abs(total) > 1e-6}


@pytest.mark.parametrize("seed", SEEDS)
def test_holdings_after_is_complete_and_gives_no_further_orders(seed, tmp_path):
    case = generate_case(seed)
    result = case.rebalance(write_holdings(tmp_path / "held.csv", case.rows, seed), deposit=case.deposit)
    path = result.save(tmp_path / "out") / "holdings_after.csv"
    rows_after = read_holdings_after(path)

    expected = sum_quantities(case.rows, "account", "symbol")
    for account, amount in case.deposit.items():
        expected[account, "CASH"] += amount
    for order, quantity in zip(result.orders.itertuples(), get_signed_orders(result).values(), strict=True):
        expected[order.account, order.symbol] += quantity
        expected[order.account, "CASH"] -= quantity * order.price + order.fee
    assert drop_zeros(sum_quantities(rows_after, "account", "symbol")) == pytest.approx(drop_zeros(expected), abs=1e-5)
    assert min(expected.values()) > -1e-5  # no account is overdrawn, and nothing is sold short

    # Each lot that was not sold keeps its cost and its date.
    lot_fields = "account", "symbol", "cost", "acquired"
    positions = [row for row in case.rows if row.symbol != "CASH"]
    expected_lots = sum_quantities(positions, *lot_fields)
    for lot in result.lots.itertuples():
        cost = None if np.isnan(lot.cost) else round(lot.cost / lot.quantity, 2)
        expected_lots[lot.account, lot.symbol, cost, None if pd.isna(lot.acquired) else lot.acquired] -= lot.quantity
    lots_after = sum_quantities(rows_after, *lot_fields)
    assert all(lots_after[key] >= quantity - 1e-6 for key, quantity in expected_lots.items())

    repeated = case.rebalance(path)
    assert repeated.orders.empty
    assert [member.taxable for member in repeated.end.members] == [member.taxable for member in result.end.members]
    rows_repeated = read_holdings_after(repeated.save(tmp_path / "again") / "holdings_after.csv")
    assert drop_zeros(sum_quantities(rows_repeated, *lot_fields)) == pytest.approx(drop_zeros(lots_after))


@pytest.mark.parametrize("seed", SEEDS)
def test_holdings_after_is_accepted_a_month_later(seed, tmp_path):
    case = generate_case(seed + 10_000)
    result = case.rebalance(write_holdings(tmp_path / "held.csv", case.rows, seed))
    dates = pd.bdate_range(case.prices.index[-1], periods=23)[1:]
    growth = np.exp(np.cumsum(np.random.default_rng(seed).normal(0.008, 0.01, (len(dates), len(case.weights))), axis=0))
    later_prices = pd.DataFrame(growth, dates, case.prices.columns) * case.prices.iloc[-1]
    later_case = replace(case, prices=pd.concat([case.prices, later_prices]), as_of=dates[-1])
    later = later_case.rebalance(result.save(tmp_path / "out") / "holdings_after.csv")
    assert later.outside == pytest.approx(result.outside)
    orders = later.orders[later.orders["symbol"] != EQUIVALENT]
    assert orders["price"].tolist() == pytest.approx(later_prices.iloc[-1][orders["symbol"]].tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_permuting_and_renaming_permutes_the_orders(seed, tmp_path):
    case = generate_case(seed + 20_000)
    names = {"Joint": "Zed", "Roth IRA": "A Roth", "0042": "Mine", "Zoë": "1", "SPY": "ZZZZ", "0700.HK": "QWER"}
    renamed = rename_case(case, names)
    result = case.rebalance(write_holdings(tmp_path / "a.csv", case.rows, seed), deposit=case.deposit)
    permuted = renamed.rebalance(write_holdings(tmp_path / "b.csv", renamed.rows, seed + 1), deposit=renamed.deposit)
    expected = {
        (names.get(account, account), names.get(symbol, symbol)): quantity
        for (account, symbol), quantity in get_signed_orders(result).items()
    }
    assert get_signed_orders(permuted) == pytest.approx(expected)
    for column in ("gain", "wash_sale"):
        assert permuted.lots[column].sum() == pytest.approx(result.lots[column].sum())


@pytest.mark.parametrize("seed", SEEDS)
def test_orders_are_affordable_at_the_newest_prices_and_wash_sales_are_marked(seed, tmp_path):
    case = generate_case(seed + 30_000)
    result = case.rebalance(write_holdings(tmp_path / "held.csv", case.rows, seed))
    traded_rows = [row for row in case.rows if case.is_traded(row)]
    is_close_old = case.as_of > case.prices.index[-1]
    prices = case.prices.iloc[-1].to_dict()
    prices |= {row.symbol: row.price for row in traded_rows if row.price and (is_close_old or row.symbol == EQUIVALENT)}
    cash = {row.account: row.quantity for row in traded_rows if row.symbol == "CASH"}
    orders = get_signed_orders(result)
    for (account, symbol), quantity in orders.items():
        cash[account] -= (quantity + 0.001 * abs(quantity)) * prices[symbol] + case.orders["fixed_fee"]
    assert min(cash.values()) > -1e-6

    def get_asset(symbol):
        return case.equivalent_of if symbol == EQUIVALENT else symbol

    recent = Counter({get_asset(symbol): 1 for (_, symbol), quantity in orders.items() if quantity > 0})
    for rows, sign in ((case.rows, 1), (result.lots.itertuples(), -1)):
        for row in rows:
            if not pd.isna(row.acquired) and (case.as_of - row.acquired).days <= 30:
                recent[get_asset(row.symbol)] += sign * row.quantity
    for lot in result.lots.itertuples():
        assert lot.wash_sale == (lot.term != "sheltered" and lot.gain < 0 and recent[get_asset(lot.symbol)] > 1e-6)


EXTRA_ROWS = [
    ",,,,4321",
    ",,,,-4321",
    ",Geldkonto,,,4321",
    "MSFT,,,,",
    "MSFT,,,,4321",
    "MSFT,,,4321,",
    ",,4321,,",
    "Guthaben,,,,4321",
    "CASH,,,,4321",
    "CASH (EUR),,4321,,",
    "Margin loan,,,,4321",
    "Total Return Fund,,4321,7,",
]


@pytest.mark.parametrize("extra_row", EXTRA_ROWS)
@pytest.mark.parametrize(("is_above_header", "options"), [(False, {}), (True, {}), (False, {"cash": 100})])
def test_every_row_is_read_or_listed_or_refused(extra_row, is_above_header, options, tmp_path):
    case = replace(generate_case(0), orders={}, equivalent_of=None)
    rows = ["symbol,note,quantity,price,value", *(f"{symbol},,10,," for symbol in case.weights), "CASH,,100,,"]
    rows.insert(0 if is_above_header else len(rows), extra_row)
    (tmp_path / "held.csv").write_text("\n".join(rows), encoding="utf-8")
    try:
        result = case.rebalance(tmp_path / "held.csv", **options)
    except InputError as error:
        assert f"row {rows.index(extra_row) + 1}" in str(error)
        return
    is_title = is_above_header and "4321" not in extra_row
    is_replaced_cash = "cash" in options and extra_row.startswith(("CASH,", "Margin")) and not is_above_header
    is_listed = dict(result.page.sections[0].blocks[0].rows)["Left out"] != "Nothing."
    assert is_listed or result.before.cash != 100 or is_title or is_replaced_cash
