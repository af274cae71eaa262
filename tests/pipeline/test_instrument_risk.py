"""Orders for an asset that is traded through an instrument with another risk."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError

DATES = pd.bdate_range("2022-01-03", periods=400)
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0, [0.005, 0.01], (400, 2)), DATES, ["index", "stock"])


def rebalance(multiple, choice=None, holdings=None, weights=None):
    prices = 100 * (1 + RETURNS.assign(FUND=multiple * RETURNS["index"])).cumprod()
    strategy = {
        "assets": {"my bond": {"price": "index", "instrument": "FUND"}, "stock": {"price": "stock"}},
        "portfolio": {"weights": weights or {"my bond": 0.6, "stock": 0.1}},
        "orders": {"fractional": True, "instrument_risk": {"my bond": choice} if choice else {}},
    }
    return allocator.rebalance(strategy, holdings or {"CASH": 1e6}, prices, as_of=DATES[-1])


def read_volatilities(result):
    """Return the page's current, target and resulting volatility."""
    return [float(cell.rstrip("%")) / 100 for cell in result.page.sections[1].blocks[0].rows[0][1:]]


def compute_volatility(bond_exposure):
    return float(np.std(RETURNS @ [bond_exposure, 0.1]) * np.sqrt(260))


@pytest.mark.parametrize(("multiple", "can_match"), [(2, True), (3, True), (0.3, False), (-1, False)])
def test_a_large_mismatch_is_refused_with_the_settings_that_work(multiple, can_match):
    with pytest.raises(InputError, match='set orders.instrument_risk."my bond" = "accept"') as error:
        rebalance(multiple)
    assert ('= "match"' in str(error.value)) == can_match
    if not can_match:
        with pytest.raises(InputError, match='= "accept"'):
            rebalance(multiple, "match")


@pytest.mark.parametrize(("multiple", "choice"), [(2, "accept"), (0.3, "accept"), (-1, "accept"), (1.2, None)])
def test_the_resulting_volatility_is_the_instruments(multiple, choice):
    result = rebalance(multiple, choice)
    _, target, resulting = read_volatilities(result)
    assert result.weights["resulting"].tolist() == approx([0.6, 0.1], abs=1e-4)
    assert resulting == approx(compute_volatility(0.6 * multiple), rel=0.1)
    assert target == approx(compute_volatility(0.6), rel=0.1)


def test_matching_orders_the_risk_of_the_asset():
    result = rebalance(2, "match")
    _, target, resulting = read_volatilities(result)
    assert result.weights["resulting"].tolist() == approx([0.3, 0.1], abs=1e-4) and resulting == target
    repeated = rebalance(2, "match", result.holdings.to_dict())
    assert repeated.orders.empty and repeated.situation.holdings == approx([0.6, 0.1], abs=1e-4)


def test_a_mismatched_instrument_without_a_target_is_sold():
    assert rebalance(2, holdings={"FUND": 10}, weights={"stock": 1}).orders["effect"].tolist() == ["close", "open"]
