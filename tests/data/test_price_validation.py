"""Seeded properties of the price checks: planted faults are found, and crashes are not refused."""

import re

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError
from allocator.comovement import PeerPrices
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

SEEDS = range(6)
DROP = {"data": {"on_bad_tick": "drop"}, "portfolio": {"rule": "equal"}}


def generate_returns(random, asset_count, row_count=300, row_volatility=0.01):
    """Return log returns with one market factor, and each asset's beta."""
    betas = random.uniform(0.6, 1.5, asset_count)
    market = random.normal(0, row_volatility, (row_count, 1))
    return market * betas + random.normal(0, 0.7 * row_volatility, (row_count, asset_count)), betas


def compound(log_returns, freq="B"):
    dates = pd.date_range("2015-01-02", periods=len(log_returns), freq=freq, name="date")
    return pd.DataFrame(100 * np.exp(log_returns.cumsum(axis=0)), dates).add_prefix("S")


def plant_exact_move(table, name, row, factor):
    table.loc[table.index[row] :, name] *= factor * table[name].iloc[row - 1] / table[name].iloc[row]


@pytest.mark.parametrize("seed", SEEDS)
def test_all_planted_ticks_are_listed_and_dropped(seed):
    random = np.random.default_rng(seed)
    clean = compound(generate_returns(random, 20)[0])
    table, expected = clean.copy(), clean.copy()
    ticks = list(zip(random.choice(clean.columns, 5, replace=False), random.integers(30, 270, 5), strict=True))
    ticks[1] = ticks[1][0], ticks[0][1]  # two stocks on one date
    ticks.append((ticks[2][0], ticks[2][1] + random.integers(2, 5)))  # two ticks of one stock, close together
    for name, row in ticks:
        table.loc[table.index[row], name] *= random.choice([0, 0.01, 0.5, 0.7, 1.4, 100])
        expected.loc[table.index[row], name] = np.nan

    with pytest.raises(InputError, match="6 prices look wrong") as error:
        open_study(strategy(list(table)), table)
    study = open_study(strategy(list(table), **DROP), table)
    pd.testing.assert_frame_equal(study.market.prices, expected, check_freq=False)
    for name, row in ticks:
        date = table.index[row]
        assert f"{date:%Y-%m-%d}: {name} " in str(error.value)
        assert f"{name} {table.loc[date, name]:g} on {date:%Y-%m-%d}" in study.notes[0]


def test_report_lists_dropped_ticks_and_equals_a_run_without_them():
    table = walk(200, freq="B")
    table.iloc[[50, 51], 0] *= [0.6, 1.5]
    result = allocator.run(strategy(**DROP), table)
    table.iloc[[50, 51], 0] = np.nan
    assert result.returns.equals(allocator.run(strategy(**DROP), table).returns)
    assert "Bad ticks, treated as missing prices: A " in result.page.html()


def test_drop_does_not_hide_a_split_or_a_final_zero():
    table = walk(200, freq="B")
    table.iloc[100:, 0] /= 2
    with pytest.raises(InputError, match="2-for-1"):
        open_study(strategy(**DROP), table)
    table.iloc[-1, 1] = 0
    with pytest.raises(InputError, match="B is 0"):
        open_study(strategy("B", **DROP), table)


@pytest.mark.parametrize("seed", SEEDS)
def test_planted_split_is_refused_at_any_volatility(seed):
    random = np.random.default_rng(seed)
    table = compound(generate_returns(random, 4, row_volatility=random.uniform(0.005, 0.04))[0])
    row, ratio = random.integers(1, 300), random.choice([2, 3, 4, 10, 1 / 5])
    plant_exact_move(table, "S0", row, (1 + random.uniform(-0.01, 0.01)) / ratio)
    with pytest.raises(InputError, match=f"{table.index[row]:%Y-%m-%d}: S0 .* split"):
        open_study(strategy(list(table)), table)


def test_funds_that_split_on_one_date_do_not_confirm_each_other():
    table = compound(generate_returns(np.random.default_rng(0), 3)[0])
    table.iloc[150:] /= [2, 3, 4]
    with pytest.raises(InputError, match="3 prices look wrong"):
        open_study(strategy(list(table)), table)


def test_raw_closes_confirm_a_halving_only_if_they_show_it(tmp_path):
    table = walk(300, freq="B", volatility=0.6)
    unchanged_closes = table["A"] * 1.1
    plant_exact_move(table, "A", 150, 0.5)
    settings = {"assets": {"A": {"price": "A"}}}
    pd.DataFrame({"Close": table["A"] * 1.1, "Adj Close": table["A"]}).to_csv(tmp_path / "A.csv")
    assert "A -50%" in open_study(settings, tmp_path / "A.csv").notes[0]
    assert "A -50%" in open_study({"assets": {"A": {"price": "A", "close": "C"}}}, table.assign(C=table["A"])).notes[0]
    pd.DataFrame({"Close": unchanged_closes, "Adj Close": table["A"]}).to_csv(tmp_path / "A.csv")
    with pytest.raises(InputError, match="2-for-1"):
        open_study(settings, tmp_path / "A.csv")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rebound", [0, 0.95])
def test_market_wide_crash_is_not_refused(seed, rebound):
    random = np.random.default_rng(seed)
    returns, betas = generate_returns(random, random.integers(4, 40))
    row, crash = random.integers(5, 290), random.uniform(0.12, 0.4)
    returns[row] -= crash * betas
    returns[row + 1] += rebound * crash * betas
    table = compound(returns, random.choice(["B", "W-FRI"]))
    for names in (list(table), ["S0"]):  # columns that the strategy does not use confirm a crash too
        prices = open_study(strategy(names), table).market.prices
        assert prices["S0"].iloc[row] == table["S0"].iloc[row]


def test_sector_crash_is_confirmed_by_correlated_peers_only():
    random = np.random.default_rng(0)
    table = compound(np.hstack([generate_returns(random, 3)[0], generate_returns(random, 40)[0]]))
    plant_exact_move(table, "S0", 150, 0.5)
    unrelated, related = table.copy(), table.copy()
    unrelated.iloc[150:, [10, 11]] *= 0.75
    related.iloc[150:, [1, 2]] *= 0.75
    assert "S0 -50%" in open_study(strategy(list(table)), related).notes[0]
    with pytest.raises(InputError, match="S0 jumps"):
        open_study(strategy(list(table)), unrelated)


def test_reversal_amid_other_large_moves_is_no_tick():
    returns = np.random.default_rng(0).normal(0, 0.005, (200, 1))
    returns[100:102, 0] = -0.15, 0.145
    with pytest.raises(InputError, match="bad tick"):
        open_study(strategy(["S0"]), compound(returns))
    returns[[99, 103], 0] = -0.07, 0.06
    assert open_study(strategy(["S0"]), compound(returns)).notes == ()


@pytest.mark.parametrize(("withdrawn_share", "expected"), [(0, True), (0.25, False)])
def test_benchmark_explains_a_crash_but_not_a_withdrawal_during_it(withdrawn_share, expected):
    returns, _ = generate_returns(np.random.default_rng(0), 2)
    returns[:, 1] = 1.2 * returns[:, 0] + 0.1 * returns[:, 1]
    returns[200] += -0.25, -0.3 + np.log(1 - withdrawn_share)
    table = compound(returns)
    assert PeerPrices(lambda: [table["S0"]]).explains_move(table["S1"], 200) is expected


@pytest.mark.parametrize("seed", SEEDS)
def test_order_and_names_of_rows_and_columns_have_no_effect(seed, tmp_path):
    """The file has gaps, a late listing, and sharp moves in some columns, which may or may not be refused."""
    random = np.random.default_rng(seed)
    returns, betas = generate_returns(random, 40, 150)
    returns[75:77] += np.outer([-0.3, 0.29], betas * (np.arange(40) < random.integers(1, 35)))
    returns[100, : random.integers(1, 15)] -= random.uniform(0.3, 0.75)
    table = compound(returns).mask(random.random(returns.shape) < 0.02)
    table.iloc[:20, 5] = np.nan
    new_names = dict(zip(table, (f"{name} x.y" for name in random.permutation(table.columns)), strict=True))
    shuffled = (
        table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed).rename(columns=new_names)
    )

    def build_prices(frame):
        frame.to_csv(tmp_path / "p.csv")
        try:
            return open_study(strategy(list(frame), **(DROP if seed % 2 else {})), tmp_path / "p.csv").market.prices
        except InputError as error:
            return sorted(re.findall(r"from \S+ to \S+", str(error)))

    expected, actual = build_prices(table), build_prices(shuffled)
    if isinstance(expected, list):
        assert expected and actual == expected
    else:
        pd.testing.assert_frame_equal(actual, expected.rename(columns=new_names), check_like=True)


def test_reversed_halving_of_a_very_volatile_stock_is_a_tick_and_no_split():
    table = walk(200, "A", "B", volatility=1.8)
    plant_exact_move(table, "A", 100, 0.5)
    plant_exact_move(table, "A", 101, 2.1)
    assert open_study(strategy("A", **DROP), table).market.dates.equals(table.index.delete(100))
