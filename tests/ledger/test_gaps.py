"""The ledger where prices are missing or assets end, beside a plain statement of the manual's rules."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import brentq

import allocator
from allocator import Costs, backtest
from allocator.ledger.ledger import Ledger
from tests.worlds import daily, strategy, walk

COST, CARRY = 0.004, 2


def traded_to(target, held, unpriced, wealth):
    """The positions after a trade. Those without a price stay, and the long ones shrink to make room."""
    longs, most = np.where(unpriced, 0, np.maximum(target, 0)), max(target.sum(), 1)

    def plain(after):
        return np.where(unpriced, held, target * after)

    waits = (unpriced & ((held != 0) | (target != 0))).any()
    excess, room = plain(wealth).sum() - most * wealth, longs.sum() * wealth

    def positions(after):
        if not waits or not room or excess <= -0.001 * room:
            return plain(after)
        return plain(after) - (
            longs * after if excess >= room else longs / longs.sum() * (plain(after).sum() - most * after)
        )

    after = brentq(
        lambda after: wealth - COST * np.abs(positions(after) - held).sum() - after, 0, 2 * wealth, xtol=1e-15
    )
    return positions(after), after


def reference(targets, quotes, exits):
    """By row: wealth, turnover and trading costs."""
    units, last, missing, unsettled = np.zeros((4, quotes.shape[1]))
    cash, waiting, path = 1.0, None, []
    for row, prices in enumerate(quotes):
        resumed = np.where(np.isnan(prices), 0, unsettled)
        traded_in_gap = waiting is not None and waiting["since"] >= row - missing
        restored = np.where(traded_in_gap | (row >= exits), 0, resumed)
        cash += resumed @ np.nan_to_num(prices - last) - restored @ np.nan_to_num(prices)
        units, unsettled = units + restored, unsettled - resumed
        missing = np.where(np.isnan(prices), missing + 1, 0)
        last = np.where(missing > 0, last, prices)
        sold = np.where((missing > CARRY) | (row >= exits), units * last, 0)
        unsettled += np.where((sold != 0) & (row < exits), units - COST * np.abs(units), 0)
        units, cash = np.where(sold != 0, 0, units), cash + sold.sum() - COST * np.abs(sold).sum()
        wealth = cash + units @ last
        volume = (np.abs(sold).sum() + np.abs(restored) @ last) / wealth
        paid, target = COST * np.abs(sold).sum() / wealth, targets.get(row)
        if target is None and (resumed != restored).any():
            target = waiting["target"]
        if (
            target is None
            and waiting
            and row - waiting["since"] <= CARRY
            and (waiting["assets"] & (missing == 0)).any()
        ):
            target = waiting["target"]
        if target is not None:
            wanted, held = np.where(row >= exits, 0, target), units * last
            since = row if row in targets else waiting["since"]
            waiting = {"target": target, "since": since, "assets": (missing > 0) & ((held != 0) | (wanted != 0))}
            positions, after = traded_to(wanted, held, missing > 0, wealth)
            volume, paid = volume + np.abs(positions - held).sum() / wealth, paid + 1 - after / wealth
            units, cash, wealth = positions / np.where(last > 0, last, 1), after - positions.sum(), after
        path.append((wealth, volume, paid))
    return np.transpose(path)


@settings(max_examples=150)
@given(st.integers(0, 10_000))
def test_gaps_delistings_and_ends_follow_the_manual(seed):
    random = np.random.default_rng(seed)
    prices = walk(30, "ABCD", seed=seed).mask(random.random((30, 4)) < random.choice([0.1, 0.4]))
    rows, exits = np.r_[0, np.sort(random.choice(np.arange(1, 29), 6, replace=False))], random.integers(10, 60, 4)
    targets = random.uniform(random.choice([0, -0.3]), random.choice([0.3, 0.5, 0.9]), (7, 4)) * (
        random.random((7, 4)) < 0.8
    )
    rates = Costs(trade_bps=1e4 * COST, borrow_bps=0, margin_bps=0).rates(prices.columns)
    ledger = Ledger(prices, np.zeros(30), 12, rows, targets, rates, exit_rows=exits)
    ledger.release()
    result, (wealth, turnover, costs) = (
        ledger.finish(),
        reference(dict(zip(rows, targets, strict=True)), prices.to_numpy(), exits),
    )
    np.testing.assert_allclose(result.wealth.iloc[1:], wealth[1:], rtol=1e-11)
    np.testing.assert_allclose([result.turnover, result.trading_costs], [turnover, costs], atol=1e-11)


@given(st.integers(0, 10_000), st.booleans())
def test_gap_in_a_held_position_leaves_final_wealth_unchanged(seed, with_account):
    random = np.random.default_rng(seed)
    prices = walk(120, "ABC", "B", seed, volatility=0.4)
    gapped = prices.copy()
    for column in random.choice(3, 2):
        start = random.integers(3, 70)
        gapped.iloc[start : start + random.integers(1, 45), column] = np.nan
    weights = pd.DataFrame([random.uniform(-0.2, 0.5, 3)], prices.index[:1], prices.columns)
    options = {"cash_rate": 0.05, "jumps": True, "account": {"start_value": 1e4} if with_account else None}
    result, expected = (backtest(weights, table, 0, **options) for table in (gapped, prices))
    assert result.wealth.iloc[-1] == approx(expected.wealth.iloc[-1], rel=1e-12)
    np.testing.assert_allclose(result.attribution, expected.attribution, atol=1e-12)


def test_halted_stock_bears_its_loss_when_the_proceeds_were_reinvested():
    prices = daily(A=[100] * 60, B=[100] * 5 + [None] * 30 + [38] * 25)
    weights = pd.DataFrame({"A": [0.5, 1], "B": [0.5, 0]}, prices.index[[0, 25]])
    result = backtest(weights, prices, 0, jumps=True)
    assert result.wealth.iloc[-1] == approx(1 - 0.5 * 0.62) and "B on 2024-02-19" in result.notes[-1]
    assert result.weights.sum(axis=1).max() == approx(1)


def test_a_weight_that_never_meets_a_price_is_named():
    weights = daily(A=[0.5], B=[0.5])
    late = backtest(weights, daily(A=[1] * 15, B=[None] * 12 + [1] * 3), delay=0)
    assert "to trade B" in late.notes[0] and not late.weights["B"].any()
    assert not backtest(weights, daily(A=[1] * 15, B=[None] * 3 + [1] * 12)).notes


def test_only_sharp_moves_ask_for_a_closer_look():
    prices = daily(calm=[100, 110, 100], rise=[100, 100, 130], fall=[100, 75, 75], late=[None, 50, 50])
    ledger = Ledger(prices, np.zeros(3), 252, np.array([0]), np.zeros((1, 4)), Costs().rates(prices.columns))
    ledger.finish()
    assert list(prices.columns[ledger.positions.suspect > 0]) == ["rise", "fall"]


def test_a_rule_sees_its_holdings_as_shares_of_wealth():
    table, seen = walk(30, drift=0.5), {}

    def rule(situation):
        seen[situation.date] = situation.holdings
        return [0.5, 0.3]

    allocator.run(strategy(costs={"trade_bps": 0}), table, rule=rule)
    grown = (table / table.shift()).iloc[1:] * [0.5, 0.3]
    np.testing.assert_allclose(pd.DataFrame(seen).T.iloc[1:], grown.div(grown.sum(axis=1) + 0.2, axis=0))


def test_the_band_never_keeps_a_position_from_opening_or_closing_and_allows_no_debt():
    weights = daily(A=[0.98, 0.98, 0.98], B=[0.02, 0, -0.02])
    assert list(backtest(weights, daily(A=[1] * 4, B=[1] * 4), 0, 0, band=0.1).weights["B"]) == approx(
        [0.02, 0, -0.02, -0.02]
    )
    lowered = backtest(daily(A=[1.03, 1]), daily(A=[1] * 3), 0, 0, band=0.1)
    assert list(lowered.weights["A"]) == approx([1.03, 1, 1])
