import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

from allocator import InputError
from allocator.costs import CostRates
from allocator.orders.sizing import Account, Mandate, size_orders


def account(held, cash, prices, fee=0.0, lot=1.0, **more):
    count = len(prices)
    return Account(
        np.array(held, float),
        cash,
        np.array(prices, float),
        np.full(count, lot),
        CostRates.free(count).plus(trade=fee),
        **more,
    )


def sized(start, weights, **options):
    return list(size_orders(start, Mandate(np.array(weights, float), **options)))


def test_cash_buys_what_it_can_after_fees():
    assert sized(account([0], 1000, [100]), [1]) == [10]
    costly = account([0], 1000, [100], fee=0.001)
    assert sized(costly, [1]) == [9] and costly.after(np.array([9])).cash == approx(99.10)


@pytest.mark.parametrize(
    ("start", "weights", "options", "expected"),
    [
        (account([10, 0], 0, [100, 50]), [0.5, 0.5], {}, [-5, 10]),
        (account([0, 0], 1000, [10, 10]), [1.5, -0.5], {}, [150, -50]),
        (account([0.37, 0], 1000, [1, 10], min_order=50), [0, 1], {}, [-0.37, 100]),
        (account([0], 10_000, [30], lot=100), [1], {}, [300]),
        (account([0], 1000, [300], lot=1e-4), [1], {}, [3.3333]),
        (account([52, 48], 0, [10, 10], min_order=60), [0.5, 0.5], {}, [0, 0]),
        (account([52, 48], 0, [10, 10]), [0.5, 0.5], {"band": 0.03}, [0, 0]),
        (account([80, 10], 100, [10, 10]), [0.5, 0.5], {"buy_only": True}, [0, 10]),
        (account([50, 50], -200, [10, 10]), [0.5, 0.5], {"band": 0.2}, [-10, -10]),
        (account([0], 1000, [10]), [2], {}, [200]),
        (account([0], 1000, [10], fee=0.01), [2], {}, [196]),
        (account([205], -1050, [10]), [2], {"band": 0.1}, [0]),
        (account([250], -1500, [10]), [2], {"buy_only": True}, [0]),
        (account([1], -100, [533]), [1], {}, [-1]),
        (account([600, 400], 900, [10, 10]), [0.6, 0.4], {"band": 0.05, "buy_only": True}, [54, 36]),
        (account([620, 380], 20, [10, 10]), [0.6, 0.4], {"band": 0.05, "cash_moved": True}, [0, 2]),
        (account([620, 380], 20, [10, 10]), [0.6, 0.4], {"band": 0.05}, [0, 0]),
        (account([620, 360], 200, [10, 10]), [0.6, 0.4], {"band": 0.05}, [0, 20]),
        (account([48], 520, [10]), [0.5], {"band": 0.05}, [0]),
        (account([46, 27, 27], 0, [10] * 3), [0.4, 0.3, 0.3], {"band": 0.05}, [-6, 3, 3]),
        (account([34, 24, 22, 20], 0, [10] * 4), [0.4, 0.2, 0.2, 0.2], {"band": 0.05}, [6, -4, -2, 0]),
    ],
    ids=[
        *("swap", "short", "close", "lots", "fractions", "minimum", "band", "buy only", "withdrawal", "leverage"),
        *("leverage after fees", "debt in the band", "debt, buy only", "a debt takes a whole share"),
        *("deposit in the band", "small deposit", "crumbs", "idle cash", "cash in the band"),
        *("a sale's proceeds are spent", "a purchase is paid for"),
    ],
)
def test_cases(start, weights, options, expected):
    assert sized(start, weights, **options) == approx(expected)


def test_a_withdrawal_needs_sales():
    with pytest.raises(InputError, match="overdrawn"):
        sized(account([10], -50, [10]), [1], buy_only=True)


@settings(max_examples=150)
@given(st.integers(0, 10**9))
def test_value_is_conserved_cash_stays_and_a_second_run_is_idle(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 9)
    fees = {
        "fee": random.choice([0, 0.001, 0.01]),
        "fixed_fee": random.choice([0, 0, 5]),
        "min_order": random.choice([0, 0, 200]),
    }
    held = (random.uniform(0, 100, count) * random.integers(2, size=count)).round(random.choice([0, 3]))
    start = account(
        held,
        random.uniform(1, 20_000),
        np.exp(random.uniform(0, 7, count)).round(2),
        lot=random.choice([1, 1, 10, 1e-4]),
        **fees,
    )
    weights = (
        random.dirichlet(np.ones(count)) * random.choice([1, 1, 0.8]) * random.choice([1, 1, 1, 1, 0, -0.3], count)
    )
    options = {"band": random.choice([0, 0, 0.02]), "buy_only": random.random() < 0.2}

    trades = size_orders(start, Mandate(weights, **options))
    spent = (
        trades @ start.prices
        + fees["fee"] * np.abs(trades) @ start.prices
        + fees["fixed_fee"] * np.count_nonzero(trades)
    )
    end = start.after(trades)
    assert start.cash - spent >= -1e-6 and end.cash == approx(start.cash - spent, abs=1e-6)
    assert end.value + start.fees(trades).sum() == approx(start.value)
    assert (end.quantities[weights >= 0] >= 0).all() and (trades.min() >= 0 or not options["buy_only"])
    partial = trades[(trades != 0) & (end.quantities != 0)]
    assert partial / start.lots[0] == approx(np.round(partial / start.lots[0]))
    assert (np.abs(trades * start.prices)[(trades != 0) & (end.quantities != 0)] >= fees["min_order"] - 1e-6).all()
    assert not size_orders(end, Mandate(weights, **options)).any()


@given(st.integers(0, 10**9))
def test_the_distance_is_near_that_of_brute_force(seed):
    random = np.random.default_rng(seed)
    start = account(
        random.integers(0, 3, 4), random.uniform(300, 900), random.uniform(90, 400, 4), fee=0.002, fixed_fee=1
    )
    weights = random.dirichlet(np.ones(4))
    every = np.array(list(itertools.product(*(range(int(start.value / price) + 1) for price in start.prices))))
    fees = start.fees(every - start.quantities).sum(axis=1)
    distances = np.linalg.norm(every * start.prices / (start.value - fees)[:, None] - weights, axis=1)
    gaps = weights * start.value - start.quantities * start.prices
    nearer = (np.abs(weights * start.value - every * start.prices) <= np.abs(gaps) + 1e-9).all(axis=1)
    best = distances[nearer & (every @ start.prices + fees <= start.value)].min()
    assert np.linalg.norm(start.after(size_orders(start, Mandate(weights))).weights - weights) <= best * 1.05 + 0.004


@pytest.mark.parametrize(
    ("start", "weights", "options", "expected"),
    [
        (account([0, 0], 1000, [1, 1], fixed_fee=20), [0.5, 0.008], {}, [490, 0]),
        (account([0, 0], 1000, [0.01, 1]), [0.0002, 0.5], {}, [0, 500]),
        (account([3], 1000, [10], min_order=200), [-0.01], {}, [-3]),
        (account([48], 520, [10]), [0.5], {"band": 0.05, "buy_only": True}, [0]),
        (account([95], 50, [10]), [0.98], {"band": 0.05, "buy_only": True}, [3]),
        (account([0], 1000, [100], fee=0.01), [3], {}, [29]),
        (account([0], 1000, [99], fee=0.05), [3], {}, [26]),
    ],
    ids=[
        *("less than its fee", "a few cents", "a long position closes though the short is too small"),
        *("cash near its own target", "cash beyond it", "debt after fees", "debt after high fees"),
    ],
)
def test_small_orders_and_limits_on_cash(start, weights, options, expected):
    assert sized(start, weights, **options) == approx(expected)


def awkward_case(seed):
    """Shorts, fractions, leverage, high fees and large least orders."""
    random = np.random.default_rng(seed)
    count, least = random.integers(2, 7), random.choice([0, 150, 600])
    held, prices = random.uniform(-10, 40, count).round(random.choice([0, 2])), random.uniform(5, 200, count)
    start = account(held, 4000, prices, fee=random.choice([0, 0.02]), min_order=least, fixed_fee=random.choice([0, 9]))
    shares = random.dirichlet(np.ones(count)) * random.choice([1, 1.5])
    return start, shares * random.choice([1, 1, 1, 0, -0.3], count)


@settings(max_examples=200)
@given(st.integers(0, 10**9))
@example(32)  # refining closes a fraction of a share
@example(87)  # fees count only for orders that are large enough
@example(333)  # fees lower the debt that is allowed
@example(1244)  # refining adds to a sale
def test_no_order_is_too_small_overshoots_or_borrows_more_than_asked(seed):
    start, weights = awkward_case(seed)
    trades = size_orders(start, Mandate(weights))
    end = start.after(trades)
    partial = (trades != 0) & (end.quantities != 0)
    assert (np.abs(trades * start.prices)[partial] >= start.min_order - 1e-6).all() and not (trades[partial] % 1).any()
    assert end.cash >= -max(weights.sum() - 1, 0) * end.value - 1e-4
    gaps = [np.abs(state.quantities * start.prices - weights * end.value) for state in (start, end)]
    assert (gaps[1] <= gaps[0] + start.value - end.value + 1e-6).all()
    assert not size_orders(end, Mandate(weights)).any()


@given(st.integers(0, 10**9))
def test_no_cash_is_left_that_would_buy_a_share_nearer_to_the_target(seed):
    random = np.random.default_rng(seed)
    start, weights = account(np.zeros(60), 30_000, np.exp(random.uniform(2, 6, 60))), random.dirichlet(np.ones(60))
    end = start.after(size_orders(start, Mandate(weights)))
    short = weights * start.value - end.quantities * start.prices
    assert not ((short > start.prices / 2 + 0.01) & (start.prices <= end.cash)).any()
