"""Projections, against closed forms and the ledger."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import allocator
from allocator import InputError
from allocator.evidence import projection
from allocator.ledger.account import AccountSettings
from tests.worlds import strategy, walk, write_strategy

DATES = pd.date_range("1999-12-31", periods=241, freq="ME", name="date")
STEADY = pd.DataFrame({"A": 100 * 1.004 ** np.arange(241), "CPI": 1.001 ** np.arange(241)}, DATES)


def settings(**account):
    sections = {
        "portfolio": {"weights": {"A": 1}},
        "costs": {"trade_bps": 0},
        "account": {"start_value": 1e6} | account,
    }
    return strategy("A", **sections, **({"series": {"CPI": {"lag": 0}}} if account.get("inflation") == "CPI" else {}))


def project(table, years=30, options=(), **account):
    return allocator.project(settings(**account), table, years=years, **({"paths": 200} | dict(options)))


def annuity(growth, count):
    return (1 - growth**-count) / (growth - 1)


@pytest.mark.parametrize(
    ("inflation", "indexed", "growth"), [(None, None, 1.004), ("CPI", False, 1.004), ("CPI", None, 1.004 / 1.001)]
)
def test_sure_returns_pay_the_annuity_and_no_more(inflation, indexed, growth):
    payment = 1e6 / annuity(growth, 360)
    for factor, rate in ((0.999, 1), (1.001, 0)):
        flows = [{"amount": -payment * factor, "every": "monthly", "indexed": indexed}]
        result = project(STEADY, flows=flows, inflation=inflation)
        assert result.success_rate == rate and result.safe_withdrawal == pytest.approx(12 * payment)


def test_a_savers_value_is_in_todays_money_and_can_be_lowered():
    real = 1.004**12 / 1.001**12
    for lower in (0, 0.02):
        result = project(STEADY, 20, {"lower_by": lower}, flows=[{"amount": 5000, "every": "yearly"}], inflation="CPI")
        growth = real - lower
        assert result.percentiles.loc[20].to_numpy() == pytest.approx(growth**20 * (1e6 + 5000 * annuity(growth, 20)))
    assert result.page.verdict.headline.startswith("After 20 years the median path has")


def test_a_small_start_does_not_give_a_large_account_its_costs():
    account = {"flows": [{"amount": 2000, "every": "monthly"}]}
    sized = [
        settings(start_value=start, **account) | {"orders": {"fixed_fee": 5, "min_order": 600}} for start in (0, 500)
    ]
    growths = [allocator.project(one, STEADY, years=20, paths=100).past.growth for one in sized]
    assert growths == pytest.approx([1.004**12 - 1] * 2, abs=1e-5)


def test_dated_flows_count_from_the_start_of_the_projection():
    flows = [{"amount": 100, "every": "monthly", "until": "2y"}, {"amount": -50, "every": "quarterly", "from": "2y"}]
    flows += [{"amount": 7, "date": "2033-06-01"}, {"amount": 9, "date": "2001-01-01"}]
    result = project(STEADY.assign(A=100.0), 4, {"start": "2030-01-15"}, flows=flows, start_value=0)
    assert result.percentiles[50].tolist() == pytest.approx([0, 1200, 2400, 2200, 2007])
    assert "Deposit 9 on 2001-01-01" in result.notes[0]


def test_the_spread_is_that_of_a_lognormal_with_an_uncertain_mean():
    table = walk(1201, "A", seed=3, start="1900")
    logs, result = np.log(table["A"]).diff().dropna(), project(table, 30, {"paths": 20_000})
    for outcomes, variance in ((result.certain, 360), (result.own, 360 + 360**2 / 1200)):
        ends = np.log(outcomes.values[-1] / 1e6)
        assert ends.mean() == pytest.approx(360 * logs.mean(), abs=0.02)
        assert ends.std() == pytest.approx(logs.std() * variance**0.5, rel=0.08)


def test_the_chance_of_ruin_is_that_of_the_reciprocal_gamma_law():
    """The present value of a perpetuity under lognormal returns, by Dufresne."""
    steps = np.random.default_rng(0).standard_normal(200_000)
    logs = 0.07 / 12 + 0.16 / 12**0.5 * (steps - steps.mean()) / steps.std()
    past = projection.Past(logs, 0 * logs, DATES, 12)
    account = AccountSettings(start_value=100, flows=[{"amount": -5 / 12, "every": "monthly"}])
    schedule = projection.schedule_flows(account, DATES[0], 150, 12)
    outcomes = projection.follow(schedule, projection.resampled(past, 1800, 8000, 0, with_error=False), 8000)
    law = stats.gamma(2 * 0.07 / 0.16**2, scale=0.16**2 / 2)
    assert outcomes.success_rate == pytest.approx(law.sf(0.05), abs=0.015)
    assert outcomes.safe_withdrawal == pytest.approx(100 * law.ppf(0.1), rel=0.04)


def test_the_safe_withdrawal_is_safe_nine_times_in_ten_though_the_past_was_lucky_or_not():
    random, held = np.random.default_rng(0), {True: [], False: []}
    account = AccountSettings(start_value=1, flows=[{"amount": -1, "every": "yearly"}])
    schedule = projection.schedule_flows(account, DATES[0], 30, 4)
    futures = np.exp(random.normal(0.05 / 4, 0.08, (120, 4000)))
    truth = projection.follow(schedule, ((growth, np.ones(4000)) for growth in futures), 4000).most_income
    for seed in range(150):
        past = projection.Past(random.normal(0.05 / 4, 0.08, 80), np.zeros(80), DATES, 4)
        for with_error, rates in held.items():
            found = projection.follow(schedule, projection.resampled(past, 120, 400, seed, with_error), 400)
            rates.append(np.mean(truth >= found.safe_withdrawal))
    assert np.mean(held[True]) == pytest.approx(0.9, abs=0.035) and np.mean(held[False]) < 0.84


def test_the_first_start_date_is_the_backtest_itself():
    table = walk(241, "A", start="1999-12-31").assign(CPI=STEADY["CPI"])
    flows = [{"amount": -2000, "every": "monthly"}, {"share": -0.01, "every": "yearly"}]
    flows += [{"amount": 900, "every": "quarterly", "indexed": False}]
    account = {"flows": flows, "inflation": "CPI", "fee_bps": 40}
    starts, backtest = project(table, 10, **account).starts, allocator.run(settings(**account), table)
    assert starts["final_value"].iloc[0] == pytest.approx(backtest.account["value"].iloc[120] / 1.001**120)
    assert len(starts) == 240 and starts["final_value"].count() == (starts["years"] == 10).sum() == 121


@pytest.mark.parametrize("freq", ["B", "W-FRI", "QE", "YE"])
def test_any_frequency_gives_the_same_sure_result(freq):
    dates = pd.date_range("1990", "2020", freq=freq)
    result = project(pd.DataFrame({"A": 1.05 ** ((dates - dates[0]).days / 365.25)}, dates), 10)
    assert result.percentiles.loc[10, 50] == pytest.approx(1e6 * 1.05**10, rel=3e-3)


def test_the_command_writes_its_page_and_figures(cli, tmp_path):
    text = 'assets.A.price = "A"\nportfolio.rule = "equal"\naccount.start_value = 1e6\n'
    path = write_strategy(tmp_path, walk(), text + 'account.flows = [{ amount = -4000, every = "monthly" }]')
    outcome = cli("project", path, "--years", 30, "--out", "out")
    found = json.loads((tmp_path / "out/projection.json").read_text())
    assert f"lasts 30 years in {found['success_rate']:.0%}" in outcome.out and "No inflation is given" in outcome.out
    assert found["with_lower_return"]["0.02"]["success_rate"] < found["success_rate"]
    assert found["historical_success_rate"] is None and len(found["historical_starts"]) == 239
    assert "Error in the mean" in (tmp_path / "out/projection.html").read_text()
    assert cli("project", path, "--years", 30, "--out", "out").out == outcome.out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"years": 0}, "years is 0"),
        ({"years": 1000}, "from 1 to 100"),
        ({"paths": 10**9}, "paths is"),
        ({"lower_by": 2}, "2% is 0.02"),
        ({"start": "soon"}, 'start is "soon"'),
        ({"strategy": strategy("A")}, r"Add \[account\]"),
        ({"data": STEADY.iloc[:20]}, "needs 2 years"),
    ],
)
def test_a_bad_request_gets_one_clear_error(changes, message):
    with pytest.raises(InputError, match=message):
        allocator.project(**{"strategy": settings(), "data": STEADY, "years": 10} | changes)
