"""Periods that end on weekends and holidays, and trading weeks other than Monday to Friday."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import allocator
from allocator.pipeline.sharing import prepare
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

EQUAL = {"rule": "equal"}


def generate_prices(dates, assets="A", seed=0):
    return walk(len(dates), assets, "B", seed).set_axis(dates)


def find_decision_date(prices, frequency, as_of):
    settings = strategy("A", data={"frequency": frequency}, portfolio=EQUAL, orders={"max_age_days": 30})
    return f"{allocator.rebalance(settings, {}, prices, cash=1000, as_of=as_of).situation.date:%Y-%m-%d}"


@pytest.mark.parametrize(
    ("frequency", "last_close", "as_of", "expected"),
    [
        ("monthly", "2024-03-28", "2024-04-01", "2024-03-31"),  # Good Friday
        ("monthly", "2024-03-28", "2024-03-30", "2024-03-31"),
        ("weekly", "2024-03-28", "2024-04-01", "2024-03-29"),
        ("quarterly", "2024-03-28", "2024-04-01", "2024-03-31"),
        ("monthly", "2025-01-27", "2025-02-05", "2025-01-31"),  # the Lunar New Year
        ("monthly", "2024-05-30", "2024-05-31", "2024-04-30"),  # the last close is yet to come
        ("monthly", "2024-03-14", "2024-04-01", "2024-02-29"),  # no holiday is that long
    ],
)
def test_period_is_complete_once_order_date_is_past_it(frequency, last_close, as_of, expected):
    assert find_decision_date(generate_prices(pd.bdate_range("2023", last_close)), frequency, as_of) == expected


def test_monthly_file_keeps_a_month_that_ends_in_a_long_holiday():
    dates = pd.date_range("2023", "2024-12-31", freq="BME").append(pd.to_datetime(["2025-01-27"]))
    assert find_decision_date(generate_prices(dates), "monthly", "2025-02-05") == "2025-01-31"


def test_data_end_on_a_holiday_keeps_its_month():
    prices = generate_prices(pd.bdate_range("2023", "2025-02-10").drop("2024-12-31"))
    result = allocator.run(strategy("A", data={"frequency": "monthly", "end": "2024-12-31"}, portfolio=EQUAL), prices)
    assert result.returns.index[-1] == pd.Timestamp("2024-12-31")


@pytest.mark.parametrize(
    ("role", "frequency", "cash_end", "expected"),
    [
        ("rate", "monthly", "2023-04-28", "2023-04-30"),
        ("rate", "monthly", "2023-04-27", "2023-04-30"),  # April earns the rate known in March
        ("returns", "monthly", "2023-04-28", "2023-04-30"),
        ("returns", "monthly", "2023-04-12", "2023-03-31"),
        ("rate", "monthly", "2022-12-30", "2022-12-31"),
        ("rate", "daily", "2023-04-12", "2023-04-12"),
    ],
)
def test_backtest_keeps_every_period_that_cash_covers(role, frequency, cash_end, expected):
    table = generate_prices(pd.bdate_range("2021", "2023-04-28"))
    table.loc[:cash_end, "bill"] = 2.0 if role == "rate" else 1e-4
    settings = strategy("A", data={"frequency": frequency}, cash={role: "bill"}, portfolio=EQUAL)
    result = allocator.run(settings, table)
    assert result.returns.index[-1] == pd.Timestamp(expected)
    assert any("where the cash series does" in note for note in result.notes) == (expected != "2023-04-30")


@pytest.mark.parametrize(
    ("weekmask", "sections", "expected"),
    [
        ("Sun Mon Tue Wed Thu", {}, "Thursday"),
        ("Sun Mon Tue Wed Thu", {"data": {"frequency": "weekly"}}, "Thursday"),
        ("Sat Sun Mon Tue Wed", {}, "Wednesday"),
        ("Mon Tue Wed Thu Fri Sat", {}, "Saturday"),
        ("Mon Tue Wed Thu Fri Sat Sun", {}, "Sunday"),
        ("Mon Tue Wed Thu Fri", {}, "Friday"),
    ],
)
def test_weekly_decision_falls_on_last_close_of_trading_week(weekmask, sections, expected):
    prices = generate_prices(pd.bdate_range("2022", "2022-06-14", freq="C", weekmask=weekmask))
    weights = allocator.run(strategy("A", portfolio=EQUAL | {"rebalance": "weekly"}, **sections), prices).weights
    assert set(weights.index[1:].day_name()) == {expected}


def test_weekly_decisions_follow_a_change_of_trading_week():
    earlier = pd.bdate_range("2025-06-01", "2026-01-01", freq="C", weekmask="Sun Mon Tue Wed Thu")
    prices = generate_prices(earlier.append(pd.bdate_range("2026-01-05", "2026-04-01")))
    weights = allocator.run(strategy("A", portfolio=EQUAL | {"rebalance": "weekly"}), prices).weights.iloc[1:]
    assert list(weights.index.day_name()) == ["Thursday" if date in earlier else "Friday" for date in weights.index]


def test_late_seven_day_asset_adds_no_weekend_rows():
    weekdays = pd.bdate_range("2010", "2020")
    tables = [generate_prices(weekdays), generate_prices(pd.date_range("2019-03-01", "2020"), "B")]
    assert open_study(strategy(portfolio=EQUAL), tables).market.dates.equals(weekdays)


PRICES = generate_prices(pd.bdate_range("2019", "2021-12-31").drop(["2021-05-31", "2020-12-31"]), "ABC")
LAST_CLOSES = PRICES.index[np.diff(PRICES.index.month, append=0) != 0]
SCORES = walk(36, "ABC", seed=2, volatility=2, start="2019-01-01")


def run_ranking(source, dates, **portfolio):
    """Rank the assets by `SCORES` on `dates`, which come from a signal's file or from three series."""
    scores, portfolio = SCORES.set_axis(dates), {"signal": "score", "top": 1, **portfolio}
    if source == "file":
        return allocator.run(
            strategy("ABC", signals={"score": {"file": scores, "lag": 0}}, portfolio=portfolio), PRICES
        )
    signals = {"score": "where(price == A, of_A, where(price == B, of_B, of_C))"}
    settings = strategy(
        "ABC", signals=signals, series={f"of_{name}": {"lag": 0} for name in scores}, portfolio=portfolio
    )
    return allocator.run(settings, [PRICES, scores.add_prefix("of_")])


@pytest.mark.parametrize("source", ["file", "series"])
@pytest.mark.parametrize(("dates", "delay"), [(SCORES.index, 1), (LAST_CLOSES, 1), (LAST_CLOSES, 0)])
def test_month_end_value_counts_for_its_own_month(source, dates, delay):
    weights = run_ranking(source, dates, delay=delay).weights
    assert list(weights.idxmax(axis=1)) == list(SCORES.idxmax(axis=1))


def test_weekend_value_does_not_count_for_an_undelayed_trade():
    signal = run_ranking("file", SCORES.index, delay=0).signals["score"]
    assert_frame_equal(signal, SCORES.reindex(PRICES.index, method="ffill"), check_names=False, check_freq=False)


def test_sweep_over_delay_dates_each_trial_separately():
    settings = strategy("ABC", signals={"score": {"file": SCORES, "lag": 0}}, portfolio={"signal": "score", "top": 1})
    trials = [allocator.Strategy(**settings).varied({"portfolio.delay": delay}) for delay in (1, 0)]

    prepared = prepare(trials, PRICES, offline=True)
    for trial, key in zip(trials, prepared.data_keys, strict=True):
        assert_frame_equal(prepared.markets[key].fields["score"], open_study(trial, PRICES).market.fields["score"])


def test_audit_accepts_weekend_month_end_values():
    signals = {"score": {"file": SCORES, "lag": 0}, "total": "score + level"}
    settings = strategy("ABC", signals=signals, series={"level": {"lag": 0}}, portfolio={"signal": "total", "top": 1})
    result = allocator.audit(settings, [PRICES, SCORES["A"].rename("level")], shuffles=1, jobs=1)
    assert pd.Timestamp("2019-11-29") in result.checked and not result.look_ahead
