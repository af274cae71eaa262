"""No value is used before it was known, no unit or cash rate is assumed, and rounding hides nothing."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

import allocator
from allocator import InputError, metrics
from allocator.pipeline.study import open_study
from allocator.portfolio.rules import Rule
from allocator.portfolio.situation import Decision
from allocator.report import formats
from tests.worlds import planted, strategy, walk, write_strategy


def known(tables, facts, name="x"):
    settings = strategy("A", forecast={"inputs": name}, series={name: facts})
    return open_study(settings, tables).market.series[name]


@pytest.mark.parametrize("facts", [{}, {"week_dated": "start", "lag": 0}, {"lag": 1}])
@pytest.mark.parametrize("day", ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"])
@pytest.mark.parametrize("freq", ["B", "D"])
def test_a_weekly_bar_dated_on_its_first_day_is_not_known_before_its_close(freq, day, facts):
    rows = pd.DataFrame({"A": np.arange(1.0, 301)}, pd.date_range("2020", periods=300, freq=freq))
    bars = rows["A"].resample(f"W-{day}", closed="left", label="left").last().rename("x").iloc[:-1]
    seen = known([rows, bars], facts).dropna()
    assert len(seen) > 250 and (seen <= rows["A"][seen.index]).all()


def test_a_week_that_may_start_or_end_on_its_date_is_refused_where_no_lag_covers_it():
    tables = [walk(300, "A", "B"), walk(60, "x", "W-TUE")]
    with pytest.raises(InputError, match="Tuesdays.*week_dated"):
        known(tables, {"lag": 0})
    assert known(tables, {"lag": 0, "week_dated": "end"})["1990-01-02"] == tables[1]["x"].iloc[0]


@pytest.mark.parametrize(
    ("name", "freq", "facts", "first"),
    [
        ("production", "MS", {}, "1990-03-31"),
        ("production", "MS", {"lag": 0}, "1990-01-31"),
        ("cpi", "ME", {"kind": "price"}, "1990-03-31"),
        ("unemployment_rate", "MS", {"kind": "rate"}, "1990-03-31"),
        ("gdp", "QS", {}, "1990-06-30"),
        ("GS10", "MS", {}, "1990-01-31"),
        ("vix", "B", {}, "1990-01-31"),
    ],
)
def test_an_input_that_may_be_published_late_gets_a_safe_lag(name, freq, facts, first):
    assert known([walk(24, "A"), walk(40, [name], freq) / 20], facts, name).first_valid_index() == pd.Timestamp(first)


def test_no_skill_is_claimed_from_a_value_that_was_not_yet_published():
    settings = strategy(forecast={"model": "ridge", "inputs": "signal"})
    assert allocator.run(settings, planted()).evidence.p_values["clark_west"] < 0.001
    late = allocator.run(settings | {"series": {}}, planted())
    assert not late.evidence.p_values["clark_west"] < 0.05 and "published late" in late.notes[0]


def bills():
    """A stock, a bond, a bill fund and the rate that it earns."""
    table = walk(2500, ["SPY", "TLT"], "B", drift=0.03)
    table["rate"] = 4 + np.log(walk(2500, "r", "B", seed=3, drift=0, volatility=0.5)["r"] / 100)
    noise = np.random.default_rng(0).normal(0, 2e-5, 2500)
    return table.assign(BIL=90 * np.cumprod(1 + (table["rate"].shift().fillna(4) - 0.6) / 25_200 + noise))


@pytest.mark.parametrize("sections", [{}, {"cash": {"rate": "rate"}}, {"data": {"frequency": "monthly"}}])
def test_a_bill_fund_with_its_rate_as_an_input_raises_no_alarm(sections):
    settings = strategy(["SPY", "BIL"], forecast={"model": "ridge", "inputs": "rate"}, **sections)
    assert not allocator.audit(settings, bills(), shuffles=1, jobs=1).look_ahead


def test_a_rule_that_reads_its_own_table_is_found_or_said_to_be_out_of_reach(tmp_path):
    table = walk(1500, "ABC", "B")
    ahead = table.shift(-21) / table

    def audited(rule):
        return allocator.audit(strategy("ABC"), table, rule=rule, shuffles=1, jobs=1)

    assert audited(lambda now: {ahead.fillna(1).loc[now.date].idxmax(): 1}).look_ahead
    honest = audited(lambda now: {"ABC"[np.nansum(now.returns[-63:], axis=0).argmax()]: 1})
    assert not honest.look_ahead and "elsewhere by your own rule" in honest.page.verdict.reasons[-1]
    assert "your own rule" in json.loads(honest.files()["audit.json"])["out_of_reach"][0]


def test_no_verdict_is_given_that_a_missing_cash_rate_could_overturn():
    settings = strategy(["SPY", "BIL", "TLT"], portfolio={"rule": "risk_parity"})
    assert "No verdict" in allocator.run(settings, bills()).page.verdict.headline
    assert "Better" not in allocator.run(settings | {"cash": {"rate": "rate"}}, bills()).page.verdict.headline
    grid = {"portfolio.rule": ["risk_parity", "equal"]}
    assert "No verdict" in allocator.sweep(settings, grid, bills(), jobs=1).page.verdict.headline
    calm = walk(240, "A", drift=0.04, volatility=0.03)
    assert "depends on what cash earned" in allocator.tearsheet(calm, prices="A").page.verdict.headline
    assert "Better" in allocator.tearsheet(calm, prices="A", cash_rate=0).page.verdict.headline


def test_skill_that_period_averages_could_fake_gets_no_verdict_until_the_sampling_is_stated():
    table, ridge = walk(20_000, "A", "B").resample("ME").mean().iloc[:-1], {"model": "ridge", "horizon": 1}
    table = table.set_axis(pd.date_range("1940", periods=len(table), freq="ME"))
    assert "period averages" in allocator.run(strategy("A", forecast=ridge), table).page.verdict.headline
    stated = allocator.run(strategy("A", forecast=ridge, series={"A": {"sampling": "average"}}), table)
    assert stated.page.verdict.headline.startswith("Not distinguishable") and not stated.warnings


@pytest.mark.parametrize(
    ("freq", "drift", "volatility"), [("B", 0.009, 0.014), ("B", 0.015, 0.004), ("ME", 0.01, 0.01)]
)
def test_a_calm_funds_returns_in_percent_are_not_taken_as_fractions(freq, drift, volatility):
    returns = metrics.price_returns(walk(600, "A", freq, drift=drift, volatility=volatility)["A"])
    for call in (
        lambda: allocator.tearsheet(100 * returns, returns="A"),
        lambda: allocator.run({"assets": {"A": {"returns": "A"}}, "portfolio": {"rule": "equal"}}, 100 * returns),
    ):
        with pytest.raises(InputError, match='unit (= ")?percent'):
            call()
    stated, plain = (
        allocator.tearsheet(100 * returns, returns="A", unit="percent"),
        allocator.tearsheet(returns, returns="A"),
    )
    assert (
        stated.metrics == approx(plain.metrics) and "in percent" in stated.notes[0] and "in fractions" in plain.notes[0]
    )


def test_known_series_bring_their_facts():
    table = walk(30, ["SP500"]).assign(TB3MS=5.0)
    settings = strategy(["SP500"], cash={"rate": "TB3MS"}, portfolio={"weights": {"SP500": 0}})
    result = allocator.run(settings, table)
    assert result.metrics["annualized_return"] == approx((1 - 0.05 * 91 / 360) ** (-365 / 91) - 1)
    assert "without dividends" in result.notes[0] and result.notes[-1] == "Units: TB3MS as percent a year."
    plain = allocator.run(settings | {"series": {"TB3MS": {"discount_days": 0, "compounding_days": 0}}}, table)
    assert plain.metrics["annualized_return"] == approx(0.05)


def test_markowitz_takes_cash_off_total_returns():
    table = walk(300, "A", drift=0.08).assign(rate=5.0)
    sections = {"cash": {"rate": "rate"}, "portfolio": {"rule": "markowitz"}, "costs": {"trade_bps": 0}}
    excess, total = (
        allocator.run(strategy("A", forecast={"model": "mean", "outcome": outcome}, **sections), table).weights
        for outcome in ("excess", "total")
    )
    assert 0.1 < excess["A"].mean() < 0.9 and total.to_numpy() == approx(excess.to_numpy(), abs=0.015)


@pytest.mark.parametrize("scale", [1, 10_000])
def test_expected_returns_in_percent_are_refused(scale):
    covariance = pd.DataFrame(np.diag([0.16, 0.05]) ** 2 * scale, ["A", "B"], ["A", "B"])
    with pytest.raises(InputError, match="7% is 0.07"):
        allocator.Markowitz().weights(pd.Series({"A": 7.0, "B": 2.0}), covariance)
    assert allocator.Markowitz().weights(pd.Series({"A": 1.2, "B": 0.02}), covariance * 30 / scale)["A"] > 0


def test_minimum_variance_does_not_depend_on_risk_aversion():
    first, second = (
        allocator.run(strategy(portfolio={"rule": "markowitz", "objective": "min_variance", **more}), walk(80)).weights
        for more in ({}, {"risk_aversion": 500})
    )
    assert first.equals(second) and first["A"].nunique() > 20


def test_the_order_of_prices_does_not_matter():
    prices = walk(30, "A")["A"]
    assert metrics.price_returns(prices[::-1]).equals(metrics.price_returns(prices))


def test_the_break_even_cost_does_not_depend_on_the_costs_that_were_paid():
    table = planted().assign(C=walk(300, "C", seed=4)["C"])
    timing = {"rule": lambda now: {"A": float(table["signal"][now.date] > 0)}}
    found = [
        allocator.run(strategy("ABC", portfolio=timing, costs=costs), table).evidence.comparisons["buy_and_hold"]
        for costs in ({}, {"assets": {"C": {"trade_bps": 300}}}, {"assets": {"A": {"trade_bps": 40}}})
    ]
    assert [item.break_even_bps for item in found] == approx([found[0].break_even_bps] * 3, rel=3e-3)


def test_intervals_that_resampling_cannot_give_are_absent():
    found = allocator.run(strategy(["BIL"], portfolio={"rule": "equal"}), bills()).evidence.intervals
    assert "max_drawdown" not in found and np.isnan(found["annualized_return"]).all()


def test_a_sweep_never_returns_another_trials_figures(cli, tmp_path):
    returns = (walk(60, "A", volatility=0.05).pct_change().dropna()).round(4)
    text = 'assets.A.returns = "A"\nportfolio.rule = "equal"\n'
    command = "sweep", "strategy.toml", "--jobs", 1, "--out", "out", "--vary", "seed=0", "--vary", "Seed=1,0"
    write_strategy(tmp_path, returns, text)
    cli(*command)
    first = pd.read_csv("out/sweep.csv")
    write_strategy(tmp_path, returns.map("{}%".format), text)
    assert "read back" not in cli(*command).out and list(first["seed"]) == [0, 1]
    assert pd.read_csv("out/sweep.csv")["max_drawdown"][0] < first["max_drawdown"][0] / 50


def test_own_rules_and_models_are_told_apart_in_a_sweep(tmp_path):
    class First(Rule):
        def decide(self, situation):
            return Decision(np.array([1.0, 0]))

    class Second(Rule):
        def decide(self, situation):
            return Decision(np.array([0, 1.0]))

    for rules in ([First(), Second()], [Second(), First()]):
        result = allocator.sweep(strategy(), {"portfolio.rule": rules}, walk(40), folder=tmp_path, jobs=1)
        assert len(result.ranking) == 2 and not result.resumed
        assert result.returns[1].equals(allocator.run(strategy(), walk(40), rule=rules[1]).returns.rename(1))

    class Nameless(Ridge):
        def __repr__(self):
            return "Nameless"

    settings, models = strategy(forecast={"inputs": "signal", "shrink": False}), [Nameless(1), Nameless(1e9)]
    assert allocator.sweep(settings, {"forecast.model": models}, planted(), jobs=1).trials["sharpe_ratio"].is_unique


def test_rounding_hides_no_sign_and_makes_no_tie():
    assert [formats.number(value) for value in (-0.004, 0.0004, -1e-7, 1e-15, 0.456)] == [
        *("-0.004", "0.0004", "-0.00", "0.00", "0.46")
    ]
    assert formats.percent(-0.0002) == "-0.02%" and formats.p_value(0.0504) == "0.0504"
    assert formats.apart(formats.number, [0.451, 0.449, 0.449]) == ["0.451", "0.449", "0.449"]
    assert formats.apart(formats.percent, [0.07, 0.07 + 1e-15, np.nan]) == ["7.0%", "7.0%", formats.DASH]


SNAPSHOTS = {
    "Mondays": lambda dates: dates.day_of_week == 0,
    "first trading days": lambda dates: dates.month != np.roll(dates.month, 1),
    "mid-month": lambda dates: (dates.day >= 15) & (np.roll(dates.day, 1) < 15),
}


@pytest.mark.parametrize("chosen", SNAPSHOTS.values(), ids=list(SNAPSHOTS))
def test_a_price_dated_inside_its_period_never_meets_the_days_after_it(chosen):
    index = walk(4000, "x", "B")["x"]
    tables = [index[chosen(index.index)].rename("A"), index]
    forecast = {"model": "ridge", "inputs": "x", "horizon": 1, "lookbacks": [1]}
    result = allocator.run(strategy("A", forecast=forecast, portfolio={"rebalance": "weekly"}), tables)
    assert result.comparison.plan.delay == 1 and result.metrics["out_of_sample_r2"] < 0.02
    beside = allocator.tearsheet(pd.concat(tables, axis=1, sort=True), prices="A", benchmark="x").metrics
    assert (beside["alpha"], beside["beta"]) == approx((0, 1), abs=1e-9)


def test_a_monthly_snapshot_beside_a_daily_asset_needs_its_sampling():
    index = walk(900, "B", "B")["B"]
    tables, equal = [index[SNAPSHOTS["mid-month"](index.index)].rename("A"), index], {"rule": "equal"}
    with pytest.raises(InputError, match="series.A.sampling"):
        allocator.run(strategy(portfolio=equal), tables)
    prices = allocator.run(
        strategy(portfolio=equal, series={"A": {"sampling": "start"}}), tables
    ).comparison.plan.market.prices
    assert list(prices["A"]) == list(prices["B"])


@pytest.mark.parametrize("length", ["2W-FRI", "SMS", "6MS"])
def test_bars_of_other_lengths_are_late_by_their_own(length):
    rows = pd.DataFrame({"A": np.arange(1.0, 1501)}, pd.bdate_range("2020", periods=1500))
    bars = rows["A"].resample(length, closed="left", label="left").last().rename("x").iloc[:-1]
    seen = known([rows, bars], {}).dropna()
    assert len(seen) > 900 and (seen <= rows["A"][seen.index]).all()


def test_timing_a_bill_fund_without_a_cash_rate_gets_no_verdict():
    verdict = allocator.run(strategy(["BIL"], forecast={"model": "ridge", "inputs": "rate"}), bills()).page.verdict
    assert "Better" not in verdict.headline and "information" not in " ".join(verdict.reasons)


@pytest.mark.parametrize(("rows", "freq", "drift"), [(260, "B", 0.55), (12, "YE", 0.25)])
def test_good_years_as_fractions_need_no_unit(rows, freq, drift):
    steps = np.random.default_rng(0).standard_normal(rows)
    per_year = 252 if freq == "B" else 1
    returns = pd.Series(drift / per_year + 0.2 * (steps - steps.mean()) / per_year**0.5, walk(rows, freq=freq).index)
    assert allocator.tearsheet(returns.rename("A"), returns="A").metrics["annualized_return"] > 0.2
