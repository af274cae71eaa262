import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError
from allocator.data.calendars import dated
from allocator.data.settings import SeriesSettings
from allocator.pipeline.study import open_study
from tests.worlds import daily, strategy, walk


def market(tables, assets="A", inputs=(), **sections):
    named = strategy(assets) if isinstance(assets, str) else {"assets": assets}
    return open_study(named | {"forecast": {"inputs": list(inputs)}} | sections, tables).market


def days(index):
    return list(index.strftime("%Y-%m-%d"))


def counter(name, start, rows, freq):
    return pd.DataFrame({name: np.arange(1.0, rows + 1)}, pd.date_range(start, periods=rows, freq=freq))


@pytest.mark.parametrize(
    ("freq", "facts", "first"),
    [
        ("MS", {}, "2024-01-31"),
        ("BME", {"lag": 1}, "2024-02-29"),
        ("MS", {"sampling": "start"}, "2024-01-01"),
        ("QS", {"lag": 1}, "2024-06-30"),
        ("YS", {}, "2024-12-31"),
        ("W-MON", {}, "2024-01-05"),
        ("W-WED", {}, "2024-01-03"),
        ("W-SUN", {"week_dated": "start"}, "2024-01-12"),
        ("B", {"lag": 5}, "2024-01-08"),
    ],
)
def test_values_are_dated_when_they_are_known(freq, facts, first):
    series = counter("A", "2024-01-01", 6, freq)["A"]
    assert days(dated(series, SeriesSettings(**facts), pd.Timestamp("2040-01-01")).values.index)[0] == first


def test_unfinished_periods_are_dropped():
    starts = counter("A", "2024-01-01", 6, "MS")["A"]
    assert len(dated(starts, SeriesSettings(), pd.Timestamp("2024-06-20")).values) == 5
    ends = pd.concat([counter("A", "2024-01-01", 5, "BME"), counter("A", "2024-06-14", 1, "D")])
    assert days(market(ends).dates)[-1] == "2024-05-31"
    assert days(market(counter("A", "2024-01-01", 50, "B"), data={"frequency": "monthly"}).dates) == [
        "2024-01-31",
        "2024-02-29",
    ]


def test_slower_series_are_carried_forward_for_a_bounded_time():
    data = [walk(400, "A", "B", start="2024-01-01"), counter("cpi", "2024-01-01", 4, "MS")]
    known = market(data, inputs=["cpi"], series={"cpi": {"lag": 1}}).series["cpi"]
    assert known.first_valid_index() == pd.Timestamp("2024-02-29")
    assert list(known["2024-03-28":"2024-04-01"]) == [1, 2, 2]
    assert pd.Timestamp("2024-07-15") < known.last_valid_index() < pd.Timestamp("2024-09-01")


def test_mixed_assets_meet_at_the_coarsest_frequency():
    found = market([counter("A", "2024-01-01", 90, "B"), counter("B", "2024-01-01", 4, "MS")], "AB")
    assert (found.frequency, found.default_delay) == ("monthly", 0)
    assert found.prices.loc["2024-03-31"].tolist() == [65, 3]


def test_quotes_from_earlier_in_the_period_force_a_delay():
    data = [counter("A", "2024-01-01", 6, "MS"), counter("B", "2024-01-01", 6, "ME")]
    assert market(data, "AB", series={"A": {"sampling": "start"}}).default_delay == 1


def test_holidays_and_time_zones_join():
    london = daily(A=[1, 2, 3, 4]).drop(pd.Timestamp("2024-01-02")).tz_localize("Europe/Berlin")
    prices = market([london, daily(B=[1, 2, None, 4])], "AB").prices
    assert days(prices.index)[0] == "2024-01-01" and prices.isna().sum().tolist() == [1, 1]


def test_weekends_count_only_if_every_asset_trades_on_them():
    data = [walk(60, "A", "D"), walk(40, "B", "B")]
    assert (market(data).periods_per_year, market(data, "AB").periods_per_year) == (365, 252)


def test_returns_become_an_index():
    table = pd.DataFrame({"r": [1.0, 10, -50]}, pd.date_range("2024", periods=3, freq="ME"))
    found = market(table, {"A": {"returns": "r"}}, series={"r": {"unit": "percent"}})
    assert list(found.excess_returns[1:, 0]) == approx([0.1, -0.5])


FOREIGN = pd.DataFrame(
    {"A": [100, 110, 99], "per": [0.8, 1.0, 0.5], "eur": 2.0, "usd": 5.0}, pd.date_range("2021", periods=3, freq="YE")
).assign(price=lambda table: 1 / table["per"])


@pytest.mark.parametrize("quote", [{"per_base": "per"}, {"in_base": "price"}])
def test_conversion_unhedged_hedged_and_of_cash(quote):
    assets = {"open": {"price": "A"}, "hedged": {"price": "A", "hedged": True}, "euro": {"rate": "eur"}}
    sections = {"data": {"currency": "USD"}, "cash": {"rate": "usd"}, "currencies": {"EUR": quote | {"rate": "eur"}}}
    found = market(FOREIGN, {name: asset | {"currency": "EUR"} for name, asset in assets.items()}, **sections)
    forward = 1.05 / 1.02
    assert list(found.prices.pct_change().iloc[1]) == approx([1.1 * 0.8 - 1, forward - 1 + 0.1 * 0.8, 1.02 * 0.8 - 1])


def test_an_averaged_exchange_rate_makes_an_asset_averaged():
    sections = {"data": {"currency": "USD"}, "currencies": {"EUR": {"per_base": "per"}}}
    found = market(
        FOREIGN, {"A": {"price": "A", "currency": "EUR"}}, series={"per": {"sampling": "average"}}, **sections
    )
    assert found.averaged.all() and found.default_delay == 1


def test_assets_list_late_and_end_early():
    table = walk(24, "ABC")
    table.iloc[:6, 1], table.iloc[12:, 2] = np.nan, np.nan
    result = allocator.run(strategy("ABC", portfolio={"rule": "equal"}), table)
    assert list((result.weights > 0).sum()) == [24, 18, 14]
    assert (
        result.returns.notna().all()
        and "dropped: C on 1990-12-31" in result.notes[0]
        and "Sold to cash" in result.notes[1]
    )


def test_a_hole_in_the_data_is_pointed_out():
    table = walk(200, "A", "B")
    assert "between 1990-03-09 and 1990-07-30" in market(table.drop(table.index[50:150])).notes[0]


BOND = {"A": {"yield": "A", "maturity": 10}}


@pytest.mark.parametrize(
    ("data", "assets", "sections", "message"),
    [
        (daily(A=[609.6, 5.854, 590.1]), "A", {}, "row 3, 2024-01-02: A goes from 609.6 to 5.854.*change of unit"),
        (daily(A=[0.04, 0.05]), BOND, {}, "series.A.unit"),
        (daily(A=[400, 410]), BOND, {}, "series.A.unit"),
        (daily(A=[2.5, -3.1]), {"A": {"returns": "A"}}, {}, 'series.A.unit = "percent"'),
        (daily(A=[100, 101]), {"A": {"returns": "A"}}, {}, 'price = "A"'),
        (daily(A=[1, 2]), "A", {"series": {"A": {"lag": 1}}}, "lag"),
        (daily(A=[1, 2]), "A", {"series": {"AA": {"lag": 1}}}, 'Did you mean "A"'),
        (daily(A=[1, 2], B=None), "AB", {}, "B has no values"),
        (walk(9), "A", {"data": {"frequency": "daily"}}, "only monthly"),
        (daily(A=[1, 2]), {"A": {"price": "A", "currency": "EUR"}}, {"data": {"currency": "USD"}}, "no exchange rate"),
        ([daily(A=[1, 2]), daily(A=[1, 3])], "A", {}, "file:column"),
        ([walk(9, "A", "W"), walk(40, "B", "B")], "AB", {}, "week_dated"),
        (
            pd.concat([walk(12, "A"), walk(99, "A", "B", start="1991")]),
            "A",
            {"data": {"frequency": "daily"}},
            "only monthly over a part",
        ),
    ],
)
def test_implausible_data_is_refused(data, assets, sections, message):
    with pytest.raises(InputError, match=message):
        market(data, assets, **sections)


@pytest.mark.parametrize("frequency", ["daily", "monthly"])
def test_an_asset_keeps_its_last_loss_and_is_cash_from_its_end_on(frequency):
    prices = pd.DataFrame({"A": 100.0}, pd.bdate_range("2008-06-02", "2009-01-30"))
    prices.loc["2008-10-15":], prices.loc["2008-10-31":] = 76, 70
    sections = {"data": {"frequency": frequency}, "portfolio": {"weights": {"A": 1}}, "costs": {"trade_bps": 0}}
    result = allocator.run({"assets": {"A": {"price": "A", "end": "2008-10-30"}}, **sections}, prices)
    assert list(result.wealth["2008-10-31":]) == approx([0.76] * len(result.wealth["2008-10-31":]))
    assert not result.comparison.own.backtest.holdings["2008-10-31":].any(axis=None)
    assert not result.weights["2008-10-31":].any(axis=None) and "at its end" in result.notes[0]


@pytest.mark.parametrize("rule", ["sign", "markowitz", "risk_parity"])
def test_an_asset_is_held_from_its_start_and_earlier_rows_train(rule):
    assets = strategy("A")["assets"] | {"B": {"price": "B", "start": "2003-06-15"}}
    sections = {"forecast": {"model": "mean"}, "portfolio": {"rule": rule}}
    result = allocator.run({"assets": assets, **sections}, walk(180, drift=0.2))
    assert result.weights.index[result.weights["B"] > 0][0] == pd.Timestamp("2003-06-30")
    assert result.forecasts["B"].first_valid_index() == pd.Timestamp("2003-06-30")
