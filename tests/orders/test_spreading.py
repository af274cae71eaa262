"""Orders over several accounts, against brute force and on generated households."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from allocator.costs import CostRates
from allocator.data.holdings.lots import Lot
from allocator.errors import InputError
from allocator.orders.distance import EXTRA_ORDER, TOLL
from allocator.orders.gains import Taxes
from allocator.orders.household import Household, Member
from allocator.orders.sizing import Account, Mandate
from allocator.orders.spreading import spread_orders
from allocator.orders.trades import compute_trades

TODAY = pd.Timestamp("2024-06-28")


def household(quantities, cash, prices, may_buy=None, asset_of=None, lots=None, fee=0.0, lot=1.0, **terms):
    """`lots` has, for each taxable account, its lots by symbol."""
    prices, count = np.array(prices, dtype=float), len(prices)
    asset_of = np.arange(count) if asset_of is None else np.array(asset_of)
    members = []
    for place, (held, own) in enumerate(zip(np.array(quantities, dtype=float), cash, strict=True)):
        account = Account(held, own, prices, np.full(count, lot), CostRates.free(count).plus(trade=fee), **terms)
        allowed = np.arange(count) <= asset_of.max() if may_buy is None else np.array(may_buy[place], dtype=bool)
        known = {symbol: [Lot(shares)] for symbol, shares in enumerate(held) if shares} | (lots or {}).get(place, {})
        members.append(Member(f"account {place}", account, allowed, True, place in (lots or {}), known))
    return Household(members, asset_of, Taxes(TODAY, TODAY - pd.DateOffset(years=1)))


def distance(home, weights):
    gaps = (home.pooled.weights - weights) * home.pooled.value
    return np.abs(gaps).sum() + abs(gaps.sum())


def generated(seed, accounts=None, assets=None, positions=0.6):
    random = np.random.default_rng(seed)
    accounts, assets = accounts or random.integers(1, 5), assets or random.integers(1, 7)
    asset_of = np.r_[np.arange(assets), random.integers(assets, size=random.integers(3))]
    shape, prices = (accounts, len(asset_of)), np.round(10 ** random.uniform(1, 2.8, len(asset_of)), 2)
    scale = 10 ** random.uniform(3, 5.5)
    quantities = np.round(random.exponential(scale, shape) / prices, random.choice([0, 0, 3])) * (
        random.random(shape) < positions
    )
    may_buy = random.random(shape) < np.where(
        np.arange(shape[1]) < assets, random.choice([1, 1, 0.6]), random.choice([0, 0.3])
    )
    lots = {
        place: {
            symbol: [
                Lot(
                    shares / 2,
                    prices[symbol] * random.uniform(0.3, 1.5),
                    TODAY - pd.Timedelta(days=random.integers(900)),
                )
                for _ in "ab"
            ]
            for symbol, shares in enumerate(quantities[place])
            if shares
        }
        for place in range(0, accounts, 2)
    }
    cash = np.round(random.exponential(scale / 2, accounts) * (random.random(accounts) < 0.6), 2) + 1
    cash[0] -= (random.random() < 0.3) * 0.3 * quantities[0] @ prices
    terms = {"fee": random.choice([0, 1e-3]), "lot": random.choice([1, 1, 1e-4])}
    terms |= {"fixed_fee": random.choice([0, 0, 5]), "min_order": random.choice([0, 0, 300])}
    weights = random.dirichlet(np.ones(assets)) * (random.random(assets) < 0.9) * random.choice([1, 1, 0.9])
    mandate = Mandate(weights, random.choice([0, 0, 0.03]), buy_only=random.random() < 0.15 and cash.min() > 0)
    return household(quantities, cash, prices, may_buy, asset_of, lots, **terms), mandate


@given(st.integers(0, 10**6))
def test_money_is_conserved_within_each_account_and_a_second_run_gives_no_orders(seed):
    start, mandate = generated(seed)
    trades, terms = spread_orders(start, mandate), start.terms
    end = start.after(trades)
    for before, after, own in zip(start.members, end.members, trades, strict=True):
        assert after.account.cash >= 0 and after.account.quantities.min() >= 0
        assert after.account.value + terms.fees(own).sum() == pytest.approx(before.account.value, abs=0.005)
        assert not (own > 0)[~before.may_buy].any() and not (mandate.buy_only and own.min() < 0)
        is_reduced = (own < 0) & (after.account.quantities > 0)  # only the change from closing may buy an equivalent
        assert not (start.by_asset(own > 0) * start.by_asset(is_reduced)).any()
        assert (
            (own == 0) | (np.abs(own) * terms.prices > terms.min_order - 1e-6) | (after.account.quantities == 0)
        ).all()
    assert not spread_orders(end, mandate).any()
    if start.cash.min() >= 0 and mandate.weights.all() and not mandate.band:
        assert distance(end, mandate.weights) <= distance(start, mandate.weights) + 1e-6


@pytest.mark.parametrize("seed", range(40))
def test_small_cases_match_brute_force(seed):
    random = np.random.default_rng(seed)
    prices, held, cash = random.integers(40, 120, 3), random.integers(0, 4, (2, 3)), random.integers(0, 200, 2)
    may_buy, weights = random.random((2, 3)) < 0.85, random.dirichlet([4] * 3)
    start = household(held, cash, prices, may_buy)
    choices = []
    for own, money, allowed in zip(held, cash, may_buy, strict=True):
        every = np.array(
            list(itertools.product(*(range(-n, 12 if may else 1) for n, may in zip(own, allowed, strict=True))))
        )
        choices.append(every[every @ prices <= money])
    moves = (choices[0][:, None] + choices[1]) * prices
    traded = (np.abs(choices[0])[:, None] + np.abs(choices[1])) @ prices
    gaps = weights * start.pooled.value - held.sum(axis=0) * prices
    losses = np.abs(gaps - moves).sum(axis=-1) + np.abs((gaps - moves).sum(axis=-1)) + TOLL * traded
    reach = np.abs(gaps) + np.minimum(np.abs(gaps), prices / 2)
    is_toward = ((moves * gaps >= 0) & (np.abs(moves) <= reach)).all(axis=-1)
    one_way = (choices[0][:, None] * choices[1] >= 0).all(axis=-1)

    trades = spread_orders(start, Mandate(weights))
    loss = distance(start.after(trades), weights) + TOLL * (np.abs(trades) @ prices).sum()
    assert (
        losses.min() - 1e-6 <= loss <= losses[is_toward & one_way].min() + 0.51 + 2 * EXTRA_ORDER * start.pooled.value
    )
    assert loss <= losses.min() + 2 * prices.max()


def test_cash_is_spent_where_it_lies():
    start = household([[10, 0], [0, 0]], [0, 1000], [100, 50])
    assert spread_orders(start, Mandate(np.array([0.5, 0.5]))).tolist() == [[0, 0], [0, 20]]


def test_an_account_that_alone_may_buy_an_asset_makes_room_for_it():
    start = household([[10, 0], [0, 0]], [0, 1000], [100, 50], may_buy=[[1, 1], [1, 0]])
    assert spread_orders(start, Mandate(np.array([0.5, 0.5]))).tolist() == [[-10, 20], [10, 0]]


def test_a_withdrawal_that_leaves_all_inside_the_band_moves_no_other_account():
    start, weights = household([[640, 0], [0, 360]], [0, -2000], [100, 100]), np.array([0.6, 0.4])
    assert spread_orders(start, Mandate(weights, 0.1, cash_moved=True)).tolist() == [[0, 0], [0, -20]]
    deposit = household([[640, 0], [0, 360]], [2000, 0], [100, 100])
    assert spread_orders(deposit, Mandate(weights, 0.1, cash_moved=True)).tolist() == [[0, 20], [0, 0]]


def test_nothing_is_sold_only_to_lie_in_cash():
    start = household([[10, 0], [0, 2]], [0, 0], [100, 50], may_buy=[[1, 0], [1, 1]])
    assert not spread_orders(start, Mandate(np.array([0.5, 0.5]))).any()


def test_buying_only_fills_the_largest_gaps_to_one_level():
    start = household([[60, 20, 10], [0, 0, 0]], [0, 2000], [100, 100, 100])
    assert spread_orders(start, Mandate(np.full(3, 1 / 3), buy_only=True))[1].tolist() == [0, 5, 15]


@pytest.mark.parametrize(
    ("sold", "by_account"), [(10, [0, 0, 0, 10]), (15, [0, 0, 5, 10]), (25, [0, 5, 10, 10]), (35, [5, 10, 10, 10])]
)
def test_sheltered_sales_come_first_then_losses_then_long_term_gains(sold, by_account):
    old, new = pd.Timestamp("2020-01-01"), pd.Timestamp("2024-01-01")
    lots = {0: {0: [Lot(10, 99, new)]}, 1: {0: [Lot(10, 5, old)]}, 2: {0: [Lot(10, 101, new)]}}
    start = household([[10, 0]] * 4, [0] * 4, [100, 100], lots=lots)
    assert (-spread_orders(start, Mandate(np.array([1 - sold / 40, sold / 40])))[:, 0]).tolist() == by_account


@given(st.integers(0, 10**6))
@example(447)
def test_rounding_never_realizes_a_gain_that_a_sheltered_sale_could_spare(seed):
    random = np.random.default_rng(seed)
    prices, held = random.uniform(50, 600, 3), np.c_[random.integers(10, 200, 2), random.integers(0, 9, (2, 2))]
    lots = {0: {0: [Lot(held[0, 0], prices[0] * 0.99, pd.Timestamp("2020-01-01"))]}}
    trades = spread_orders(
        household(held, random.uniform(0, 900, 2), prices, lots=lots), Mandate(random.dirichlet([3] * 3))
    )
    assert trades[0, 0] >= 0 or trades[1, 0] == -held[1, 0]


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match='Cash in "account 1" would be overdrawn'):
        spread_orders(household([[5], [1]], [900, -150], [100]), Mandate(np.ones(1)))
    with pytest.raises(InputError, match="Short positions and borrowing"):
        spread_orders(household([[5], [1]], [0, 0], [100]), Mandate(np.array([1.5])))


def test_the_change_from_closing_an_equivalent_is_invested_at_once():
    start = household([[0, 1], [0, 1]], [-50, 1], [150, 260], asset_of=[0, 0])
    assert compute_trades(start, Mandate(np.ones(1), cash_moved=True)).tolist() == [[1, -1], [0, 0]]


def test_orders_and_a_multithreaded_solve_of_the_user_do_not_interfere():
    def solve_with_two_threads():
        solver = highspy.Highs()
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 2)
        solver.addConstr(solver.addIntegral(0, 5) >= 1.5)
        return solver.run()

    def solve_in_turn():
        start = household([[10, 0], [0, 0]], [0, 1000], [100, 50])
        first_status = solve_with_two_threads()
        return first_status, spread_orders(start, Mandate(np.array([0.5, 0.5]))).tolist(), solve_with_two_threads()

    with ThreadPoolExecutor(1) as executor:  # a new thread has no scheduler from an earlier test
        outcome = executor.submit(solve_in_turn).result()
    assert outcome == (highspy.HighsStatus.kOk, [[0, 0], [0, 20]], highspy.HighsStatus.kOk)


@pytest.mark.parametrize("seed", range(12))
def test_a_second_run_gives_no_orders_after_the_last_equivalent_is_sold(seed):
    random = np.random.default_rng(seed)
    start = household([[700, 15, 3]], [50], random.uniform([20, 30, 150], [30, 90, 250]), asset_of=[0, 1, 0], fee=1e-3)
    mandate = Mandate(random.dirichlet([1, 8]))
    assert not compute_trades(start.after(compute_trades(start, mandate)), mandate).any()
