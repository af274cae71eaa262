"""Invariants of the market over generated calendars."""

import os

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from allocator.market import Market
from allocator.pipeline.study import open_study
from tests.data.calendar_scenarios import ASSETS, Scenario, generate_scenario

# Seed 9 has a monthly asset in a market that trades from Sunday to Thursday.
SEEDS = sorted({*range(int(os.environ.get("ALLOCATOR_TEST_SEEDS", 6))), 9})
ONE_DAY = pd.Timedelta(days=1)


def build_market(scenario: Scenario, as_of: pd.Timestamp | None = None) -> Market:
    """Return the market of a backtest, or that of a rebalance on `as_of`."""
    study = open_study(scenario.build_strategy(), scenario.series, trading_on=as_of)
    return (study if as_of is None else study.until(as_of)).market


def flatten_market(market: Market) -> pd.DataFrame:
    cash = pd.DataFrame({"rate": market.cash_rates})
    return pd.concat({**market.fields, "series": market.series, "cash": cash}, axis=1)


def sample_dates(scenario: Scenario, seed: int) -> list[pd.Timestamp]:
    """Return a month's last close that precedes a closure, any month's last close, and any trading day."""
    random, days = np.random.default_rng(seed), scenario.trading_days[-330:-30]
    month_ends = days[:-1][np.diff(days.month) != 0]
    earliest_month_end = month_ends[np.argmax(month_ends.days_in_month - month_ends.day)]
    return [earliest_month_end, month_ends[random.integers(len(month_ends))], days[random.integers(len(days))]]


def find_next_trading_day(scenario: Scenario, date: pd.Timestamp) -> pd.Timestamp:
    return scenario.trading_days[scenario.trading_days > date][0]


@pytest.mark.parametrize("seed", SEEDS)
def test_rebalance_market_equals_backtest_market(seed):
    scenario = generate_scenario(seed)
    backtest = flatten_market(build_market(scenario))
    for date in sample_dates(scenario, seed):
        for as_of in (date, date + 2 * ONE_DAY):
            live = flatten_market(build_market(scenario, as_of))
            assert len(live) >= len(backtest.loc[:as_of]) and live.index[-1] <= as_of + 3 * ONE_DAY
            expected = backtest.iloc[: len(live)].copy()
            # The cash rate of a period that ends after its last close may have been quoted after `as_of`.
            expected.loc[expected.index > as_of, ("cash", "rate")] = live["cash", "rate"]
            assert_frame_equal(live, expected, check_freq=False, check_exact=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_rebalance_before_the_open_needs_no_later_data(seed):
    scenario = generate_scenario(seed)
    backtest = flatten_market(build_market(scenario))
    for date in sample_dates(scenario, seed):
        trade_date = find_next_trading_day(scenario, date)
        truncated = scenario.transform_data(lambda data, end=trade_date - ONE_DAY: data.loc[:end])
        live = flatten_market(build_market(truncated, trade_date))
        assert_frame_equal(live, backtest.loc[: trade_date - ONE_DAY], check_freq=False, check_exact=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_row_is_independent_of_data_dated_at_or_after_its_trade(seed):
    scenario = generate_scenario(seed)
    market = build_market(scenario)
    delay = scenario.settings["portfolio"]["delay"]
    for date in sample_dates(scenario, seed):
        row_date = market.dates[market.dates <= date][-1]
        is_delayed = (market.default_delay if delay is None else delay) > 0
        cutoff = find_next_trading_day(scenario, row_date) - ONE_DAY if is_delayed else row_date

        def change_future(data, cutoff=cutoff):
            is_flags = data.isin([0, 1]).all(axis=None)
            return pd.concat([data.loc[:cutoff], (1 - data if is_flags else data * 1.01).loc[cutoff + ONE_DAY :]])

        changed = flatten_market(build_market(scenario.transform_data(change_future)))
        assert_frame_equal(changed.loc[:row_date], flatten_market(market).loc[:row_date], check_freq=False)
        assert not changed.equals(flatten_market(market))


@pytest.mark.parametrize("seed", SEEDS)
def test_permuting_and_renaming_permutes_the_market(seed):
    scenario, random = generate_scenario(seed), np.random.default_rng(seed)
    names = dict(zip(ASSETS, random.permutation(["ZED", "BRK.B", "MID"]).tolist(), strict=True))

    def shuffle_table(table):
        renamed = table.rename(columns=names).rename_axis(index="date", columns="ticker")
        if seed % 2:
            return renamed.stack().rename("value").reset_index().sample(frac=1, random_state=seed)
        return renamed.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)

    assets = {name: {"price": name} for name in random.permutation(list(names.values())).tolist()}
    permuted = Scenario(
        scenario.settings | {"assets": assets},
        {names.get(name, name): values for name, values in reversed(scenario.series.items())},
        {name: shuffle_table(table) for name, table in scenario.signals.items()},
        scenario.trading_days,
    )
    expected = flatten_market(build_market(scenario)).rename(columns=names, level=1)
    actual = flatten_market(build_market(permuted))
    assert_frame_equal(actual, expected, check_like=True, check_freq=False, check_exact=True)
