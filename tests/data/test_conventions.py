"""Interest conventions, units of returns, currencies, and limits on a strategy's data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError
from allocator.data.settings import MAX_ASSET_COUNT
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

STERLING = {"data": {"currency": "GBP"}, "currencies": {"USD": {"in_base": "X"}}}
DOLLAR_ASSET = {"A": {"price": "A", "currency": "USD"}}


def build_market(table, **sections):
    return open_study(sections, table).market


def get_annual_return(index):
    """For an index with one row a month."""
    return index.iloc[13] / index.iloc[1] - 1


@pytest.mark.parametrize(
    ("name", "facts", "expected"),
    [
        ("DTB3", {}, (1 - 0.08 * 91 / 360) ** (-365 / 91) - 1),
        ("TB6MS", {}, (1 - 0.08 * 182 / 360) ** (-365 / 182) - 1),
        ("DGS3MO", {}, (1 + 0.08 * 91 / 365) ** (365 / 91) - 1),
        ("DGS1", {}, 1.04**2 - 1),
        *((name, {}, (1 + 0.08 / 360) ** 365 - 1) for name in ("DFF", "FEDFUNDS", "SOFR", "ECBDFR")),
        ("IUDSOIA", {}, (1 + 0.08 / 365) ** 365 - 1),
        ("bills", {"discount_days": 28}, (1 - 0.08 * 28 / 360) ** (-365 / 28) - 1),
        ("libor", {"compounding_days": 30, "day_count": 360}, (1 + 0.08 * 30 / 360) ** (365 / 30) - 1),
        ("DGS3MO", {"compounding_days": 0}, 0.08),
        ("savings", {}, 0.08),
    ],
)
def test_rate_earns_what_its_convention_pays(name, facts, expected):
    assets = {"deposit": {"rate": name}, "bill": {"yield": name, "maturity": 0.25}}
    market = build_market(walk(30).assign(**{name: 8.0}), assets=assets, cash={"rate": name}, series={name: facts})
    assert get_annual_return((1 + market.cash_returns).cumprod()) == approx(expected)
    assert get_annual_return(market.prices["deposit"]) == approx(expected)
    assert get_annual_return(market.prices["bill"]) == approx(1.04**2 - 1 if expected == 0.08 else expected)


def test_file_named_otherwise_keeps_the_facts_of_its_heading(tmp_path):
    walk(30).assign(DFF=8.0)[["DFF"]].to_csv(tmp_path / "rate.csv")
    market = build_market(tmp_path / "rate.csv", assets={"deposit": {"rate": "rate"}})
    assert get_annual_return(market.prices["deposit"]) == approx((1 + 0.08 / 360) ** 365 - 1)


@pytest.mark.parametrize(("name", "expected"), [("WGS10YR", True), ("WGS6MO", True), ("DGS10", False)])
def test_weekly_treasury_series_are_averages(name, expected):
    table = np.log(walk(60, [name], "W-FRI"))
    market = build_market(table, assets={"bond": {"yield": name, "maturity": 10}})
    assert (market.averaged[0], market.default_delay) == (expected, expected)


def test_real_yield_is_refused_as_a_bond_and_accepted_as_an_input(cli, tmp_path):
    table = walk(60).assign(DFII10=np.linspace(1, 2, 60))
    with pytest.raises(InputError, match="DFII10 is a real yield"):
        build_market(table, assets={"bond": {"yield": "DFII10", "maturity": 10}})
    settings = strategy(forecast={"inputs": ["DFII10"]}, series={"DFII10": {"kind": "rate"}})
    assert "DFII10" in build_market(table, **settings).series
    assert "real yield" in cli("init", "FRED:DFII5").err
    table.to_csv(tmp_path / "p.csv")
    assert "DFII10 is a real yield" in cli("init", "p.csv").out
    assert list(allocator.Strategy.from_file("strategy.toml").assets) == ["A", "B"]


@pytest.mark.parametrize("name", ["log_return", "SPY Log Returns", "dailyLogRet", "ret_ln", "ln(r)"])
@pytest.mark.parametrize(("unit", "scale"), [("log", 1), ("log_percent", 100)])
def test_log_returns_need_their_unit_and_then_restore_the_prices(name, unit, scale):
    prices = walk(60)["A"]
    table = (scale * np.log(prices).diff()).dropna().to_frame(name)
    with pytest.raises(InputError, match=f'unit = "{unit}"'):
        build_market(table, assets={"A": {"returns": name}})
    market = build_market(table, assets={"A": {"returns": name}}, series={name: {"unit": unit}})
    assert market.prices["A"].tolist() == approx((prices / prices.iloc[0]).iloc[1:].tolist())


@pytest.mark.parametrize(
    "name", ["catalog_return", "ANALOG RET", "LOGI", "return_logistics", "Lincoln return", "Mkt-RF", "Cash Cows"]
)
def test_other_names_are_simple_returns(name):
    table = walk(30)["A"].pct_change().dropna().to_frame(name)
    assert build_market(table, assets={"A": {"returns": name}}).prices["A"].iloc[0] == 1 + table.iloc[0, 0]


def test_log_heading_of_a_long_file_counts_for_runs_and_init(cli, tmp_path):
    returns = np.log(walk(30)).diff().dropna().rename_axis(columns="ticker").stack().rename("log_return")
    returns.to_csv(tmp_path / "p.csv")
    with pytest.raises(InputError, match='"log_return" is named like'):
        build_market(tmp_path / "p.csv", assets={"A": {"returns": "A"}})
    assert cli("init", "p.csv").code == 0
    assert allocator.Strategy.from_file("strategy.toml").series["B"].unit == "log"


def test_log_factors_need_their_unit():
    factors = np.log(walk(30, ["log_return"])).diff().dropna()
    with pytest.raises(InputError, match='factors.unit = "log"'):
        open_study(strategy(factors={"file": factors}), walk(30))
    study = open_study(strategy(factors={"file": factors, "unit": "log"}), walk(30))
    assert study.factors.returns.to_numpy() == approx(np.exp(factors.to_numpy()) - 1)


@pytest.mark.parametrize(
    ("freq", "returns", "is_refused"),
    [
        ("B", np.full(100, 0.0012), True),
        ("ME", np.linspace(0.01, 0.04, 100), True),
        ("ME", np.arange(100) % 7 // 6 * 0.01, True),  # percent, rounded, at a rate near 0
        ("ME", np.linspace(0.002, 0.0135, 100), False),  # up to 17% a year
        ("B", np.linspace(0, 0.0002, 100).round(5), False),
    ],
)
def test_cash_returns_in_percent_need_their_unit(freq, returns, is_refused):
    table, settings = walk(100, freq=freq).assign(R=returns), strategy(cash={"returns": "R"})
    if is_refused:
        with pytest.raises(InputError, match='series.R.unit = "percent"'):
            build_market(table, **settings)
        settings["series"] = {"R": {"unit": "percent"}}
    assert build_market(table, **settings).cash_returns.iloc[-1] == approx(returns[-1] / (100 if is_refused else 1))


def test_cash_returns_beside_returns_in_percent_need_their_unit():
    table = (100 * walk(60).pct_change()).assign(R=0.004)
    with pytest.raises(InputError, match="A is in percent"):
        build_market(table, assets={"A": {"returns": "A"}}, series={"A": {"unit": "percent"}}, cash={"returns": "R"})


@pytest.mark.parametrize(("freq", "gap", "is_refused"), [("ME", 1, True), ("B", 20, True), ("B", 6, False)])
def test_missing_returns_are_refused_unless_a_holiday_explains_them(freq, gap, is_refused):
    table = walk(100, freq=freq).pct_change()
    table.iloc[40 : 40 + gap, 0] = np.nan
    assets = {"A": {"returns": "A"}, "B": {"returns": "B"}}
    if is_refused:
        with pytest.raises(InputError, match=f"A has no returns since {table.index[39]:%Y-%m-%d}"):
            build_market(table, assets=assets)
        assets["A"]["start"] = table.index[40 + gap].date()
    assert build_market(table, assets=assets).prices["A"].count() == 99 - gap


@pytest.mark.parametrize(
    ("base", "code", "series", "key"),
    [
        ("USD", "GBP", "DEXUSUK", "in_base"),
        ("GBP", "USD", "DEXUSUK", "per_base"),
        ("USD", "JPY", "EXJPUS", "per_base"),
        ("EUR", "GBP", "EURGBP=X", "per_base"),
        ("CHF", "USD", "CHF=X", "in_base"),
    ],
)
def test_known_exchange_rate_must_have_its_direction(base, code, series, key):
    table = walk(30, ["A", series])
    sections = {"data": {"currency": base}, "assets": {"A": {"price": "A", "currency": code}}}
    prices = build_market(table, **sections, currencies={code: {key: series}}).prices["A"]
    assert prices.tolist() == approx((table["A"] * table[series] ** (1 if key == "in_base" else -1)).tolist())
    wrong_key = "per_base" if key == "in_base" else "in_base"
    with pytest.raises(InputError, match=f"Replace {wrong_key} by {key}"):
        build_market(table, **sections, currencies={code: {wrong_key: series}})


def test_exchange_rate_of_other_currencies_is_refused():
    with pytest.raises(InputError, match="USD per EUR.*GBPUSD=X"):
        currencies = {"USD": {"per_base": "DEXUSEU"}}
        build_market(walk(30, ["A", "DEXUSEU"]), **STERLING | {"currencies": currencies}, assets=DOLLAR_ASSET)


def test_unused_exchange_rate_is_refused_unless_every_currency_is_stated():
    table = walk(30, "ABX")
    with pytest.raises(InputError, match='currencies.USD converts nothing.*assets.A.currency = "USD"'):
        build_market(table, **strategy(**STERLING))
    market = build_market(table, **STERLING, assets={"A": {"price": "A", "currency": "GBP"}})
    assert market.notes == ("currencies.USD has no effect, since no asset is converted from USD.",)
    with pytest.raises(InputError, match="assets.A.hedged is true"):
        build_market(table, assets={"A": {"price": "A", "hedged": True}})


def test_short_exchange_rate_gets_a_note():
    table = walk(60, "AX")
    table.iloc[[*range(10), *range(50, 60)], 1] = np.nan
    (note,) = build_market(table, **STERLING, assets=DOLLAR_ASSET).notes
    assert "A from 1990-01-31 to 1990-10-31 (USD), A from 1994-03-31 to 1994-12-31 (USD)" in note


@pytest.mark.parametrize("benchmark", ["B", {"B": 0.6, "A": 0.4}, {"price": "B"}])
def test_benchmark_beside_a_foreign_asset_needs_its_currency(benchmark):
    table, sections = walk(30, "ABX"), STERLING | {"assets": DOLLAR_ASSET, "benchmark": benchmark}
    with pytest.raises(InputError, match='series.B.currency = "USD"'):
        build_market(table, **sections)
    for code, expected in (("USD", table["B"] * table["X"]), ("GBP", table["B"])):
        market = build_market(table, **sections, series={"B": {"currency": code}})
        assert market.series["the benchmark's B"].tolist() == approx(expected.tolist())


def test_benchmark_takes_the_currency_of_the_asset_with_its_column():
    table = walk(30, "AX")
    market = build_market(table, **STERLING, assets={"us": DOLLAR_ASSET["A"]}, benchmark="A")
    assert market.series["the benchmark's A"].tolist() == approx((table["A"] * table["X"]).tolist())


def test_keys_without_effect_are_named():
    series = {"A": {"unit": "percent"}, "C": {"lag": 1}, "B": {"jumps": True}}
    assets = {"A": {"price": "A"}, "B": {"price": "B", "coupons": 1}}
    (note,) = build_market(walk(30, "ABC"), assets=assets, series=series).notes
    assert note.endswith(": series.A.unit, series.C, assets.B.coupons.")


def test_asset_count_has_a_limit():
    names = [f"S{index}" for index in range(MAX_ASSET_COUNT + 1)]
    with pytest.raises(InputError, match="10,001 assets, but the limit is 10,000"):
        allocator.run(strategy(names), pd.DataFrame())


def test_price_index_as_benchmark_must_be_acknowledged():
    table, settings = walk(30, ["A", "^GSPC"]), strategy("A", benchmark="^GSPC")
    with pytest.raises(InputError, match=r'series."\^GSPC".dividends = false'):
        build_market(table, **settings)
    assert "without dividends" in build_market(table, **settings, series={"^GSPC": {"dividends": False}}).notes[0]


def test_asset_that_is_named_like_cash_is_checked_like_cash():
    table = (100 * walk(100, ["BIL"], "B", drift=0, volatility=0.002).pct_change()).dropna()
    with pytest.raises(InputError, match="cash would"):
        build_market(table, assets={"BIL": {"returns": "BIL"}})
