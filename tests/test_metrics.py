import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from allocator import InputError, metrics, periods


def dated(values, freq="ME"):
    return pd.Series(values, pd.date_range("2020-01-01", periods=len(values), freq=freq), dtype=float)


def test_drawdown_counts_from_starting_wealth():
    assert metrics.max_drawdown(dated([-0.10, 0.05])) == approx(0.10)


def test_a_missing_price_hides_no_drawdown():
    assert metrics.max_drawdown(metrics.price_returns(dated([100, None, 110, 99]))) == approx(0.10)


def test_weekly_returns_compound_to_a_year():
    assert metrics.annualized_return(dated([0.006] * 26, "W")) == approx(0.3649, abs=1e-4)


def test_small_prices_are_still_prices():
    assert list(metrics.price_returns(dated([0.85, 0.86, 0.84]))) == approx([0.0118, -0.0233], abs=5e-5)


def test_equal_returns_have_no_sharpe_ratio():
    assert math.isnan(metrics.sharpe_ratio(dated([0.01] * 10)))


def test_a_yearly_cash_rate_is_converted_to_the_period():
    returns = dated(np.random.default_rng(0).normal(0.0005, 0.01, 500), "B")
    expected = (returns.mean() - (1.05 ** (1 / 252) - 1)) / returns.std() * 252**0.5
    assert metrics.sharpe_ratio(returns, cash_rate=0.05) == approx(expected)
    with pytest.raises(InputError, match="5% is 0.05"):
        metrics.sharpe_ratio(returns, cash_rate=5)


def test_zero_forecasts_sell_and_zero_outcomes_are_left_out():
    forecast, outcome = [1, 0, -1, 1, np.nan], [0.02, -0.01, 0.03, 0, 0.5]
    assert metrics.hit_rate(forecast, outcome) == approx(2 / 3)
    assert metrics.realized_potential(forecast, outcome) == approx(0)
    assert metrics.average_yearly_profit([1, -1], [0.03, 0.01], horizon=6, periods_per_year=12) == approx(0.02)


def test_forecasts_meet_outcomes_by_label():
    forecast = dated([1, -1, 1, -1])
    assert metrics.hit_rate(forecast, forecast.iloc[::-1].iloc[:3]) == 1


def test_undefined_measures_are_nan():
    empty = dated([])
    values = [metrics.hit_rate([], []), metrics.realized_potential([1], [0]), metrics.max_drawdown(empty)]
    assert np.isnan([*values, metrics.annualized_return(empty), metrics.sharpe_ratio(dated([0.1]))]).all()


def test_ruin_is_final():
    returns = dated([0.1, -1.5, -3.0])
    assert (metrics.annualized_return(returns), metrics.max_drawdown(returns)) == (-1, 1)


def test_worst_drawdowns_are_separate_and_ranked():
    returns = dated([-0.1, 0.2, -0.2, -0.1, 0.05])
    worst = metrics.worst_drawdowns(returns)
    assert list(worst["depth"]) == approx([0.28, 0.1])
    assert worst.loc[0, "bottom"] == returns.index[3]
    assert pd.isna(worst.loc[0, "recovered"]) and worst.loc[1, "recovered"] == returns.index[1]


@pytest.mark.parametrize(("freq", "expected"), {"B": 252, "D": 365, "W": 52, "BME": 12, "QS": 4, "YE": 1}.items())
def test_periods_a_year_come_from_the_dates(freq, expected):
    assert periods.periods_per_year(pd.date_range("2000-01-01", periods=30, freq=freq)) == expected


@pytest.mark.parametrize(("last", "decides"), [("2024-08-29", False), ("2024-08-30", True)])
def test_a_period_under_way_is_no_decision(last, decides):
    dates = pd.bdate_range("2024-06-01", last)
    expected = ["2024-06-28", "2024-07-31"] + [last] * decides
    assert list(dates[periods.decision_rows(dates, "monthly")]) == list(pd.to_datetime(expected))


@pytest.mark.parametrize(
    ("returns", "level", "expected"),
    [
        ([-0.04, -0.02] + [0.0] * 97 + [0.01], 0.95, 0.06 / 5),
        ([-0.05] + [-0.01] * 29, 0.95, (0.05 + 0.5 * 0.01) / 1.5),
        ([-0.03, 0.01, 0.02], 0.95, 0.03),
        ([-0.03, 0.01, 0.05], 0, -0.01),
    ],
)
def test_expected_shortfall_is_the_mean_of_the_tail_whatever_the_ties(returns, level, expected):
    assert metrics.expected_shortfall(returns, level) == approx(expected)


def test_expected_shortfall_is_the_minimum_of_rockafellar_and_uryasev():
    losses = np.random.default_rng(0).normal(0, 0.01, (137, 3)).round(2)
    expected = [min(cut + np.maximum(column - cut, 0).mean() / 0.05 for cut in column) for column in losses.T]
    assert metrics.expected_shortfall(-losses) == approx(expected)
