"""Generated accounts in one fund, whose true returns and flows are known, against closed forms and a separate XIRR."""

import itertools
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import brentq

import allocator
from allocator import InputError
from tests.worlds import walk

SEEDS = range(int(os.environ.get("ALLOCATOR_TEST_SEEDS", 1)))


def compute_xirr(cash_flows):
    """Return the yearly rate at which `cash_flows`, positive to the owner, have a present value of 0."""
    years = (cash_flows.index - cash_flows.index[0]).days.to_numpy() / 365.25
    return brentq(lambda rate: (cash_flows.to_numpy() / (1 + rate) ** years).sum(), -0.9, 10, xtol=1e-12)


def generate_fund(seed, volatility=0.16, row_count=800):
    return walk(row_count, "A", "B", seed, volatility=volatility, start="2015-01-30")["A"]


def generate_flows(fund, seed, count=12, min_share=-0.3, max_share=0.5):
    """Return an opening deposit, and flows that are random shares of the balance on random days."""
    random = np.random.default_rng([seed, 1])
    shares = np.zeros(len(fund))
    shares[random.choice(np.arange(1, len(fund)), count, replace=False)] = random.uniform(min_share, max_share, count)
    units = 10_000 / fund.iloc[0] * np.cumprod(1 + shares)
    return (np.diff(units, prepend=0) * fund).round(2)


def build_table(fund, flows, valued="B", charges=0.0):
    """Return the account's file. It has a value on the first row, and on the last row of each `valued` period."""
    values = (((flows - charges) / fund).cumsum() * fund).round(2)
    is_valued = ~fund.index.to_period(valued.replace("B", "D")).duplicated(keep="last")
    is_valued[0] = True
    return pd.DataFrame({"value": values.where(is_valued), "flow": flows.where(flows != 0), "fund": fund})


def report(table, **options):
    return allocator.tearsheet(table, **{"values": "value", "flows": "flow"} | options)


def get_total_growth(result):
    (row,) = [row for block in result.page.sections[3].blocks[:1] for row in block.rows if row[0] == "10,000 became"]
    return float(row[1].replace(",", "")) / 10_000


def assert_money_figures(measures, flows, final_value):
    flows = flows.dropna()[lambda flows: flows != 0]
    assert measures["paid_in"] == approx(flows.clip(lower=0).sum())
    assert measures["gain"] == approx(final_value.sum() - flows.sum(), abs=0.011)
    assert measures["money_weighted_return"] == approx(compute_xirr(pd.concat([-flows, final_value])), abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("valued", ["B", "W", "M", "Q", "Y"])
def test_money_figures_are_exact_and_the_same_flows_in_the_accounts_own_fund_reproduce_them(seed, valued):
    fund = generate_fund(seed)
    table = build_table(fund, generate_flows(fund, seed), valued)
    result = report(table, benchmark="fund")
    assert_money_figures(result.metrics, table["flow"], table["value"].iloc[-1:])
    for key in ("final_value", "money_weighted_return", "taken_out"):
        assert result.baselines["fund"][key] == approx(result.metrics[key], abs=1e-5, rel=1e-5)
    tolerance = {"B": 2e-4, "W": 0.03, "M": 0.06, "Q": 0.1, "Y": 0.3}[valued]
    assert get_total_growth(result) == approx(fund.iloc[-1] / fund.iloc[0], rel=tolerance)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("valued", ["M", "Y"])
def test_steady_growth_is_recovered_whatever_the_size_of_the_flows(seed, valued):
    dates = generate_fund(seed).index
    fund = pd.Series(1.07 ** ((dates - dates[0]).days / 365.25), dates)
    table = build_table(fund, generate_flows(fund, seed, 6, min_share=-0.9, max_share=4), valued)
    assert get_total_growth(report(table)) == approx(fund.iloc[-1], rel=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_deposits_and_a_final_value_give_the_money_weighted_return(seed):
    fund = generate_fund(seed, row_count=2500)
    table = build_table(fund, generate_flows(fund, seed, 30))
    table.iloc[:-1, 0] = np.nan
    result = report(table[["value", "flow"]].dropna(how="all"))
    assert_money_figures(result.metrics, table["flow"], table["value"].iloc[-1:])
    assert np.isnan([result.metrics[key] for key in ("annualized_return", "max_drawdown", "sharpe_ratio")]).all()
    assert f"{result.metrics['money_weighted_return']:.1%}"[:-2] in result.page.verdict.headline


def test_one_purchase_and_one_value_give_the_closed_form(cli):
    Path("account.csv").write_text("date,value,flow\n2020-01-01,,1000\n2024-01-01,1464.1,\n")
    assert "10.0% a year" in cli("report", "account.csv", "--values", "value", "--flows", "flow", "--out", "out").out
    measures = json.loads(Path("out/metrics.json").read_text())["strategy"]
    assert measures["money_weighted_return"] == approx(0.1) == measures["annualized_return"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("remainder", [0.0, 3.2])
@pytest.mark.parametrize("late_payment", ["none", "paid out", "left for a month", "after the last row"])
def test_an_account_that_is_emptied_in_mid_period_ends_there(seed, remainder, late_payment):
    fund = generate_fund(seed)
    closing_date = fund.index[600 + 3 * seed % 20]
    flows = generate_flows(fund, seed).where(fund.index < closing_date, 0.0)
    proceeds = build_table(fund, flows)["value"][closing_date]
    flows[closing_date] = remainder - proceeds
    table = build_table(fund, flows, "M")[["value", "flow"]]
    table.loc[table["value"].notna() & (table.index >= closing_date), "value"] = remainder
    later_dates, payment = table["value"].dropna()[closing_date:].index, round(0.01 * proceeds, 2)
    if late_payment == "after the last row" and not remainder:
        table.loc[table.index[-1] + pd.Timedelta(days=9), "flow"] = -payment
    elif late_payment != "none":
        table.loc[later_dates[2], "flow"] = -payment
        table.loc[later_dates[1], "value"] += payment * (late_payment == "left for a month")

    result = report(table)
    assert_money_figures(result.metrics, table["flow"], pd.Series(remainder, table.index[-1:]))
    with_daily_values = report(build_table(fund, flows)[:closing_date])
    assert result.page.subtitle.split(";")[0].endswith(f"{closing_date:%Y-%m-%d}")
    expected_growth = get_total_growth(with_daily_values) * (1 if late_payment == "none" else 1.01)
    assert get_total_growth(result) == approx(expected_growth, rel=0.07)


@pytest.mark.parametrize("share", [1.0, 0.999, 0.97])
@pytest.mark.parametrize("gain", [0.05, -0.1])
def test_a_withdrawal_early_in_a_period_does_not_magnify_its_return(share, gain):
    dates = pd.to_datetime(["2020-01-31", "2020-02-29", "2020-03-03", "2020-03-31", "2020-04-30", "2020-05-31"])
    remainder = 1000 * (1 + gain) * (1 - share)
    values = [1000, 1000, None, remainder, remainder + 1000, remainder + 1000]
    flows = [None, None, -1000 * (1 + gain) * share, None, 1000, None]
    table = pd.DataFrame({"value": values, "flow": flows}, dates, dtype=float)
    assert get_total_growth(report(table)) == approx(1 + gain, abs=0.7 * abs(gain) if share < 0.99 else 1e-3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("volatility", "charge"), [(0.0, 4.0), (0.1, 25.0), (0.2, 2500.0), (0.1, -20.0)])
def test_a_charge_on_a_large_deposit_is_borne_by_the_deposit(seed, volatility, charge):
    fund = generate_fund(seed, volatility)
    flows, charges = 0 * fund, 0 * fund
    flows.iloc[[0, 40 + seed]], charges.iloc[40 + seed] = [100, 50_000], charge
    growth = get_total_growth(report(build_table(fund, flows, charges=charges)))
    assert growth == approx(fund.iloc[-1] / fund.iloc[0] * (1 - charge / 50_100), rel=volatility / 4 + 1e-3)


@pytest.mark.parametrize("valued", ["B", "M"])
@pytest.mark.parametrize("fee", [4.95, 60.0])
def test_a_fee_before_the_first_deposit_or_after_closing_is_part_of_the_gain(valued, fee):
    fund = generate_fund(0)
    flows = 0 * fund
    flows.iloc[0] = 10_000
    table = build_table(fund, flows, valued, charges=flows / 10_000 * fee)
    before = pd.DataFrame({"value": -fee}, fund.index[0] - pd.to_timedelta([3, 2, 1], "D"))
    result = report(pd.concat([before, table]))
    assert_money_figures(result.metrics, table["flow"], table["value"].iloc[-1:])
    assert get_total_growth(result) == approx(table["value"].iloc[-1] / 10_000, abs=1e-4)

    table.iloc[-1, :2] = [0, -table["value"].iloc[-1]]
    table.loc[fund.index[-1] + pd.Timedelta(days=30), "value"] = -fee
    assert report(table).metrics["gain"] == approx(result.metrics["gain"] - fee)


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize(
    ("account_valued", "dating"),
    [
        *itertools.product("BM", ["last close", "calendar end", "first of its month", "gaps"]),
        ("M", "first of next month"),
    ],
)
def test_an_account_has_a_beta_of_one_against_its_own_fund(seed, account_valued, dating):
    fund = generate_fund(seed)[:"2018-01-31"]
    flows = 0 * fund
    flows.iloc[0] = 1e6
    prices = fund[~fund.index.to_period("M").duplicated(keep="last")]
    months = prices.index.to_period("M")
    prices = {
        "last close": prices,
        "calendar end": prices.set_axis(months.end_time.normalize()),
        "first of its month": prices.set_axis(months.start_time),
        "first of next month": prices.set_axis((months + 1).start_time),
        "gaps": fund.sample(frac=0.9, random_state=seed),
    }[dating]
    if dating == "gaps" and account_valued == "M":
        prices = fund[fund.index.isin(prices.index) | ~fund.index.to_period("M").duplicated(keep="last")]
    table = pd.concat([build_table(fund, flows, account_valued), prices.rename("index")], axis=1, sort=True)
    measures = report(table.drop(columns="fund"), benchmark="index").metrics
    assert (measures["beta"], measures["alpha"]) == approx((1, 0), abs=2e-3)


@pytest.mark.parametrize("exposure", [1.0, 0.8])
def test_a_crash_that_a_price_column_explains_is_a_return_and_a_withdrawal_hidden_in_one_is_not(exposure):
    fund = generate_fund(0)
    fund.iloc[400:] *= 0.6
    values = 1e4 * (1 + exposure * fund.pct_change().fillna(0)).cumprod()
    table = pd.DataFrame({"value": values, "fund": fund, "cost basis": 0.9 * values})
    with pytest.raises(InputError, match="looks like a deposit or withdrawal"):
        report(table, flows=())
    assert report(table.rename(columns={"fund": "fund price"}), flows=()).metrics["max_drawdown"] > 0.3
    assert report(table, flows=(), benchmark="fund", jumps=False).metrics["beta"] == approx(exposure)
    table.iloc[400:, 0] *= 0.5
    with pytest.raises(InputError, match="looks like a deposit or withdrawal"):
        report(table, flows=(), benchmark="fund")


@pytest.mark.parametrize(
    "heading", ["Withdrawals", "Paid out ($)", "Owner's withdrawal", "Entnahmen", "Transfers out", "Distributions"]
)
def test_an_unread_flow_column_is_refused_with_options_that_work_in_a_shell(cli, heading):
    fund = generate_fund(0)
    table = build_table(fund, generate_flows(fund, 0, min_share=-0.01, max_share=0.01))
    columns = {"Value": table["value"], "Deposits": table["flow"].clip(lower=0), heading: -table["flow"].clip(upper=0)}
    pd.DataFrame(columns).to_csv("account.csv")
    command = ["report", "account.csv", "--values", "Value", "--flows", "Deposits", "--out", "out"]
    refusal = cli(*command)
    assert refusal.code == 2
    counting, ignoring = re.search("(--withdrawals .*) to count it, or (--ignore .*) if it", refusal.err).groups()
    assert cli(*command, *shlex.split(ignoring)).code == 0 and cli(*command, *shlex.split(counting)).code == 0
    assert json.loads(Path("out/metrics.json").read_text())["strategy"] == approx(report(table).metrics)


def test_columns_that_restate_the_flows_are_not_refused():
    fund = generate_fund(0)
    table = build_table(fund, generate_flows(fund, 0))
    flows = table["flow"].fillna(0)
    extra_columns = {
        "Cumulative contributions": flows.cumsum(),
        "Total deposits": flows.clip(lower=0).cumsum(),
        "Withdrawals": -flows.clip(upper=0),
        "Transfers": 0 * flows,
        "Sunflower Corp": fund,
    }
    assert report(table.assign(**extra_columns)).metrics == report(table).metrics
    gross = table.assign(Deposits=flows.clip(lower=0) + 50, Withdrawals=50 - flows.clip(upper=0))
    assert report(gross).metrics == report(table).metrics


def test_earlier_flows_that_cannot_explain_the_first_value_are_named_and_can_be_vouched_for():
    dates = pd.to_datetime(["2024-01-15", "2024-01-31", "2024-02-29", "2024-03-31"])
    table = pd.DataFrame({"value": [None, 900, 910, 905], "flow": [500, None, None, None]}, dates, dtype=float)
    result = report(table)
    assert result.metrics["paid_in"] == 900 and "--jumps 2024-01-31" in result.notes[0]
    assert report(table, jumps=["2024-01-31"]).metrics["paid_in"] == 500
    with pytest.raises(InputError, match="Add the opening value"):
        report(table.assign(value=[None, None, None, 90_000]))
    with pytest.raises(InputError, match="is -500.00, but nothing was paid in"):
        report(table.assign(value=[None, None, None, 510], flow=-table["flow"]))


def test_a_monthly_benchmark_keeps_the_whole_record_in_money_and_is_interpolated_for_flows():
    dates = generate_fund(0).index
    fund = pd.Series(1.07 ** ((dates - dates[0]).days / 365.25), dates)
    table = build_table(fund, generate_flows(fund, 0))
    table["fund"] = fund[~dates.to_period("M").duplicated(keep="last")]
    table.iloc[-10:, :2] = np.nan
    result = report(table, benchmark="fund")
    assert_money_figures(result.metrics, table["flow"], table["value"].dropna().iloc[-1:])
    assert result.baselines["fund"]["final_value"] == approx(result.metrics["final_value"], rel=1e-4)
    assert any("interpolated" in note for note in result.notes)
