"""A gap creates no profit, and changes a risk estimate or a weight only as much as the missing data must."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator.beliefs.gaps import sum_over_common_spans
from allocator.observed_returns import compute_observed_returns
from tests.invariants.markets import ASSETS, HALTED_ASSET, STRATEGIES, generate_case, generate_prices
from tests.worlds import strategy, walk


@pytest.mark.parametrize("rule_name", STRATEGIES)
def test_profit_is_units_held_times_the_true_move(rule_name, seed):
    """A collapse during a halt costs exactly the position that was held when the halt began."""
    case = generate_case(seed, rule_name, ("halt",))
    halted_rows = np.flatnonzero(case.prices[HALTED_ASSET].isna())
    before, resumed = case.prices.index[[halted_rows[0] - 1, halted_rows[-1] + 1]]
    collapsed = case.prices.copy()
    collapsed.loc[resumed:, HALTED_ASSET] *= 0.4
    settings = case.settings | {"series": {HALTED_ASSET: {"jumps": True}}, "costs": {"trade_bps": 0}}
    plain, result = (allocator.run(settings, prices, jobs=1) for prices in (case.prices, collapsed))
    assert result.weights.loc[: resumed - pd.Timedelta(days=1)].equals(
        plain.weights.loc[: resumed - pd.Timedelta(days=1)]
    )
    if before in plain.holdings.index:
        position = plain.holdings.loc[before, HALTED_ASSET] * plain.wealth[before]
        loss = 0.6 * position * case.prices.loc[resumed, HALTED_ASSET] / case.prices.loc[before, HALTED_ASSET]
        assert plain.wealth[resumed] - result.wealth[resumed] == pytest.approx(loss, abs=1e-9)


@pytest.mark.parametrize(
    "rule_name", [name for name in STRATEGIES if name.startswith(("f", "eq", "inv", "risk", "min"))]
)
def test_gaps_change_risk_based_weights_little(rule_name, seed):
    complete, gapped = (generate_case(seed, rule_name, defects).run() for defects in ((), ("holidays", "gaps", "halt")))
    is_priced = generate_prices(seed)[HALTED_ASSET].notna()
    dates = complete.weights.index.intersection(gapped.weights.index)
    differences = (gapped.weights - complete.weights).loc[dates[is_priced[dates]]].abs()
    assert differences.mean().max() < 0.05


@pytest.mark.parametrize("model", ["mean", "ridge"])
@pytest.mark.parametrize("sections", [{}, {"window": 100}, {"refit_every": "never"}])
def test_asset_is_back_with_its_next_price(model, sections):
    case = generate_case(0, "utility", ())
    walk_forward = {"min_history": 100, "refit_every": 4, "start": "2019-08-01"} | sections
    settings = case.settings | {"forecast": {"model": model}, "walk_forward": walk_forward}
    refit_date = allocator.run(settings, case.prices).weights.index[0 if "refit_every" in sections else 4]
    row = case.prices.index.get_loc(refit_date)
    case.prices.iloc[row - 13 : row + 3, ASSETS.index("D")] = np.nan
    forecasts = allocator.run(settings, case.prices).forecasts["D"]
    assert list(forecasts.index[forecasts.isna()]) == [refit_date]


def test_fixed_weight_is_restored_with_the_next_price():
    prices = walk(300, "AB", "B")
    prices.iloc[50:80, 1] = np.nan
    result = allocator.run(strategy(portfolio={"weights": {"A": 0.5, "B": 0.5}, "rebalance": "quarterly"}), prices)
    assert result.holdings["B"].iloc[81] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("pattern", ["scattered", "alternate", "both"])
@pytest.mark.parametrize("covariance", ["ledoit_wolf", "sample", "exponential"])
def test_missing_prices_leave_correlation_and_volatility(pattern, covariance, seed):
    random = np.random.default_rng(seed)
    returns = random.normal(0, 0.01, (520, 1)) * [1, 1, 0] + random.normal(0, 1, (520, 3)) * [0.001, 0.001, 0.01]
    prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), pd.bdate_range("2018", periods=520), list("ABC"))
    is_missing = np.zeros((520, 3), dtype=bool)
    is_missing[:, 1] = np.arange(520) % 2 if pattern == "alternate" else random.random(520) < 0.33
    is_missing[:, 0] = (pattern == "both") & (random.random(520) < 0.2)
    settings = strategy("ABC", portfolio={"rule": "risk_parity", "covariance": covariance, "lookback": 504})
    plans = [allocator.run(settings, table).comparison.plan for table in (prices, prices.mask(is_missing))]
    expected, beliefs = (plan.beliefs(plan.decisions[-1]) for plan in plans)
    correlations = [one.covariance[0, 1] / one.volatility[:2].prod() for one in (expected, beliefs)]
    assert correlations[1] == pytest.approx(correlations[0], abs=0.03)
    np.testing.assert_allclose(beliefs.volatility, expected.volatility, rtol=0.15)
    assert np.corrcoef(beliefs.scenarios.T)[0, 1] > 0.9


def test_common_span_sums_equal_a_pairwise_loop(seed):
    random = np.random.default_rng(seed)
    log_prices = random.standard_normal((60, 4)).cumsum(axis=0)
    is_priced = random.random((60, 4)) < 0.7
    scores, spans, expected = np.zeros((60, 4)), np.zeros((60, 4)), np.zeros((2, 4, 4))
    intervals = [set(pairwise(rows)) for rows in map(np.flatnonzero, is_priced.T)]
    for first in range(4):
        for start, end in intervals[first]:
            scores[end, first], spans[end, first] = log_prices[end, first] - log_prices[start, first], end - start
        for second in range(4):
            for start, end in intervals[first] | intervals[second]:
                if is_priced[np.ix_([start, end], [first, second])].all():
                    moves = log_prices[end] - log_prices[start]
                    expected[:, first, second] += moves[first] * moves[second], moves[first] ** 2
    np.testing.assert_allclose(sum_over_common_spans(scores, spans, np.ones(60)), expected, atol=1e-10)


def test_variance_stays_during_a_gap_and_counts_the_move_across_it():
    prices = pd.DataFrame(100 * np.cumprod(1 + 0.01 * (-1.0) ** np.arange(200)))
    prices.iloc[150:170], prices.iloc[170:] = np.nan, prices.iloc[170:] / 2
    carried_returns = prices.ffill(limit=10).pct_change().to_numpy()
    variance = compute_observed_returns(prices.to_numpy(), carried_returns, np.zeros(200)).compute_exponential_variance(
        21
    )
    np.testing.assert_allclose(variance[149:170], 1e-4)
    assert variance[170, 0] > 0.25 / 21 / 3


def test_late_listing_keeps_its_tail_risk():
    prices = walk(600, "AB", "B")
    prices.iloc[:500, 1] = np.nan
    plan = allocator.run(strategy(portfolio={"rule": "risk_parity", "lookback": 504}), prices).comparison.plan
    np.testing.assert_allclose(plan.beliefs(plan.decisions[-1]).scenarios.std(axis=0), 0.16, rtol=0.2)


@pytest.mark.parametrize("scaling", ["target_volatility", "asset_volatility"])
def test_constant_price_has_no_risk(scaling):
    prices = walk(400, "AB", "B").assign(B=1.0)
    result = allocator.run(strategy(portfolio={"weights": {"A": 0.6, "B": 0.4}, scaling: 0.05}), prices)
    scale = 0.05 / result.volatility["A"] / (0.6 if scaling == "target_volatility" else 1)
    np.testing.assert_allclose(result.weights["A"], 0.6 * scale)
    np.testing.assert_allclose(result.weights["B"], 0.4 * scale if scaling == "target_volatility" else 0.4)
