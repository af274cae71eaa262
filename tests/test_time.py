"""Yearly figures come from the calendar, whatever the rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import Costs, InputError, metrics, periods
from tests.worlds import strategy, walk

DAYS = pd.date_range("2011-01-03", "2020-01-03")
CALENDARS = {
    "monthly, then daily": pd.date_range("2010-12-31", "2018-12-31", freq="ME").append(pd.bdate_range("2019", "2020")),
    "daily, then monthly": pd.bdate_range("2011", "2011-12-31").append(pd.date_range("2012", "2020", freq="ME")),
    "six days a week": DAYS[DAYS.day_of_week < 6],
    "twice a week": DAYS[DAYS.day_of_week.isin([1, 4])],
    "many holidays": pd.bdate_range("2011", "2020").delete(slice(None, None, 12)),
    "every four weeks": DAYS[::28],
    "twice a month": pd.date_range("2011", "2020", freq="SME"),
    "a hole": DAYS[(DAYS.day_of_week < 5) & (DAYS.year != 2015)],
}
calendars = pytest.mark.parametrize("dates", CALENDARS.values(), ids=list(CALENDARS))


def growing(dates, rate=0.1):
    return pd.Series((1 + rate) ** ((dates - dates[0]).days / 365.25), dates, name="A")


@calendars
def test_ten_percent_a_year_is_ten_percent_everywhere(dates):
    prices = growing(dates)
    held, returns = prices.iloc[:1] * 0 + 1, metrics.price_returns(prices).to_frame()
    found = [
        allocator.backtest(held, prices, 0).metrics["annualized_return"],
        allocator.backtest_signals(held, prices, 0)["annualized_return"].iloc[0],
        allocator.tearsheet(prices, prices="A").metrics["annualized_return"],
        allocator.tearsheet(returns, returns="A").metrics["annualized_return"],
        allocator.run(strategy("A", portfolio={"rule": "equal"}, costs={"trade_bps": 0}), prices).metrics[
            "annualized_return"
        ],
        metrics.annualized_return(returns["A"]),
    ]
    assert found == approx([0.1] * 6, abs=3e-4)


@calendars
def test_cash_bonds_and_fees_accrue_by_the_day(dates):
    flat, years = pd.DataFrame({"A": 1.0, "y": 6.0}, dates), (dates[-1] - dates[0]).days / 365.25
    in_cash = allocator.backtest(flat[["A"]].iloc[:1] * 0, flat, delay=0, cash_rate=0.05)
    assert in_cash.wealth.iloc[-1] == approx(1.05**years)
    short = allocator.backtest(-flat[["A"]].iloc[:1], flat, Costs(trade_bps=0, borrow_bps=100), delay=0)
    assert short.wealth.iloc[-1] == approx(1 - 0.01 * years) and short.metrics["turnover"] == approx(1 / years)
    bond = {"assets": {"bond": {"yield": "y", "maturity": 10}}, "costs": {"trade_bps": 0}, "cash": {"rate": "y"}}
    for weight, rate in ((1, 1.03**2 - 1), (0, 0.06)):
        result = allocator.run(bond | {"portfolio": {"weights": {"bond": weight}}}, flat)
        assert result.metrics["annualized_return"] == approx(rate, abs=1e-5)


@calendars
def test_risk_and_signals_on_irregular_dates(dates):
    years = np.diff(dates).astype("timedelta64[D]").astype(float) / 365.25
    shocks = np.random.default_rng(0).standard_normal((len(years), 200))
    returns = pd.DataFrame(0.08 * years[:, None] + 0.1 * years[:, None] ** 0.5 * shocks, dates[1:])
    assert metrics.volatility(returns).mean() == approx(0.1, rel=0.02)
    assert metrics.sharpe_ratio(returns).mean() == approx(0.8, abs=0.07)

    prices, positions = (1 + returns[0]).cumprod(), returns.iloc[5:, 1:3] * 20
    scores = allocator.backtest_signals(positions, prices, cash_rate=0.03)
    alone = allocator.backtest(positions[2], prices, cash_rate=0.03).metrics
    assert scores.loc[2].to_dict() == approx({key: alone[key] for key in scores})


def test_regular_dates_keep_their_convention():
    business = pd.bdate_range("2020", "2023")
    sunday_to_thursday = pd.bdate_range("2020", "2023", freq="C", weekmask="Sun Mon Tue Wed Thu")
    fridays = pd.date_range("2020", "2023", freq="W-FRI")
    good_friday = fridays.where(fridays != "2020-04-10", pd.Timestamp("2020-04-09"))
    paces = [periods.pace(dates) for dates in (business.delete(slice(None, None, 28)), sunday_to_thursday, good_friday)]
    assert paces == [252, 252, 52]


@pytest.mark.parametrize("hours", [[10, 16], [0, 6, 12, 18]])
def test_several_bars_a_day_are_refused(hours):
    prices = growing(pd.DatetimeIndex(sorted(day + pd.Timedelta(hours=h) for day in DAYS[:30] for h in hours)))
    prices *= np.linspace(1, 1.01, len(prices))
    for call in (lambda: allocator.backtest(prices * 0 + 1, prices), lambda: allocator.tearsheet(prices, prices="A")):
        with pytest.raises(InputError, match="one row"):
            call()


def test_one_asset_that_was_monthly_makes_the_market_monthly():
    table = walk(1500, freq="B")
    table.loc[(table.index.year < 1993) & ~table.index.is_month_end, "B"] = np.nan
    result = allocator.run(strategy(portfolio={"rule": "equal"}), table)
    assert result.comparison.plan.market.frequency == "monthly" and "only monthly" in result.notes[0]


@pytest.mark.parametrize("role", ["prices", "returns"])
@pytest.mark.parametrize("fund_is_own", [True, False])
def test_a_monthly_fund_equal_to_its_daily_benchmark_has_no_alpha(role, fund_is_own):
    index = walk(1305, ["Index"], "B", start="2014-12-31")["Index"]
    both = {"Index": index, "Fund": index.resample("ME").last()}
    table = both if role == "prices" else {name: metrics.price_returns(values) for name, values in both.items()}
    own, other = ("Fund", "Index") if fund_is_own else ("Index", "Fund")
    result = allocator.tearsheet(table, **{role: own}, benchmark=other)
    assert (result.metrics["alpha"], result.metrics["beta"]) == approx((0, 1), abs=1e-9)
    assert (1 + result.metrics["annualized_return"]) ** 5 == approx(index.iloc[-1] / index.iloc[0])


def test_the_look_ahead_test_keeps_the_clock_of_a_calendar_that_changes():
    dates = DAYS[(DAYS.day_of_week < 5) | ((DAYS.day_of_week == 5) & (DAYS.year > 2017))]
    table = walk(len(dates), freq="B").set_axis(dates).assign(rate=3.0)
    settings = strategy(cash={"rate": "rate"}, portfolio={"rule": "risk_parity", "rebalance": "yearly"})
    assert not allocator.audit(settings, table, shuffles=1, jobs=1).look_ahead


@pytest.mark.parametrize("rebalance", ["monthly", "quarterly", "yearly"])
def test_a_rule_without_forecasts_starts_on_the_first_row_that_it_can(rebalance):
    table = walk(800, freq="B")
    fixed = strategy(portfolio={"weights": {"A": 0.6, "B": 0.4}, "rebalance": rebalance})
    assert allocator.run(fixed, table).weights.index[0] == table.index[0]
    later = allocator.run(fixed | {"walk_forward": {"start": "1991-01-05"}}, table)
    assert later.weights.index[0] == pd.Timestamp("1991-01-07")
    risky = strategy(portfolio={"rule": "risk_parity", "rebalance": rebalance})
    assert allocator.run(risky, table).weights.index[0] == table.index[60]


def test_the_look_ahead_test_keeps_the_frequency_of_a_history_that_turns_monthly():
    table = walk(2600, "A", "B")
    table = pd.concat([table[:"1998"], table["1999":].resample("BME").last()])
    assert not allocator.audit(strategy("A", forecast={"model": "ridge"}), table, shuffles=1, jobs=1).look_ahead
