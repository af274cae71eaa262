"""A verdict names the right strategy and its real cause, and an account's gain is explained in money."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator.report import formats
from allocator.report.attribution import attribute_gain
from tests.worlds import strategy, walk

CASH, EQUAL = {"cash": {"rate": "bill"}}, {"portfolio": {"rule": "equal"}}


def generate_market(frequency="B", row_count=1500):
    """Return prices beside a cash rate that moves slowly."""
    return walk(row_count, "ABC", frequency).assign(bill=3 + 2.5 * np.sin(np.linspace(0, 7, row_count)))


def charge_fee(fee_bps):
    return strategy(**CASH | EQUAL, account={"start_value": 1e5, "fee_bps": fee_bps})


@pytest.mark.parametrize(("frequency", "row_count"), [("B", 1500), ("ME", 240)])
@pytest.mark.parametrize(
    ("fee_bps", "expected"),
    [(100, "free is better than fee for"), (25, "free is better than fee for"), (1, "free and fee are tied")],
)
def test_a_strategy_with_a_fee_is_worse_than_itself_without_unless_the_fee_is_negligible(
    frequency, row_count, fee_bps, expected
):
    result = allocator.compare(
        {"fee": charge_fee(fee_bps), "free": charge_fee(0)}, generate_market(frequency, row_count)
    )
    assert result.page.verdict.headline.startswith(expected)


@pytest.mark.parametrize(("fee", "expected"), [(0.01, "Worse than A"), (0.0001, "Tied with A")])
def test_a_report_judges_a_fee_likewise(fee, expected):
    table = generate_market()
    table["fund"] = table["A"] * (1 - fee) ** (np.arange(len(table)) / 252)
    assert allocator.tearsheet(table, prices="fund", benchmark="A").page.verdict.headline.startswith(expected)


def test_a_runner_up_that_beats_a_third_is_not_named_as_the_leader():
    table = generate_market("ME", 120)
    table["C"] *= np.exp(0.004 * np.arange(120))
    table["B"] = table["A"] * np.exp(-0.002 * np.arange(120))
    result = allocator.compare({name: strategy(name, **CASH | EQUAL) for name in "ABC"}, table)
    assert result.table().loc["sharpe_ratio"].idxmax() == "C" and result.leads["C", "B"][1][0] < 0
    assert result.page.verdict.headline == "C leads, but is not shown to be better than any of the others."
    assert "A over B" in result.page.verdict.reasons[-1]


def test_a_ruined_strategy_does_not_lead_and_a_ruined_baseline_is_named():
    table = generate_market("ME", 120).assign(A=lambda table: table["A"] * np.exp(0.02 * np.arange(120)))
    table.iloc[110:, 0] *= 0.58
    leveraged = strategy("A", portfolio={"weights": {"A": 3}, "max_leverage": 3}, **CASH)
    result = allocator.compare({"leveraged": leveraged, "plain": strategy("B", **CASH | EQUAL)}, table)
    assert result.page.verdict.headline == "Only plain did not lose everything."
    against_ruin = allocator.tearsheet(result.returns, returns="plain", benchmark="leveraged", unit="fraction")
    assert against_ruin.page.verdict.headline == "Better than leveraged, which lost everything."


@pytest.mark.parametrize("benchmark", [None, "A"])
@pytest.mark.parametrize("cash_rate", [None, 0.06])
def test_autocorrelation_is_not_blamed_on_the_cash_rate(benchmark, cash_rate):
    table = walk(3000, "AB", "B")
    slow_returns = 0.002 + 0.003 * np.sin(np.arange(3000) / 150)
    table["B"] = table["B"] ** 0.2 * np.exp(slow_returns.cumsum())
    result = allocator.tearsheet(table, prices="B", benchmark=benchmark, cash_rate=cash_rate)
    assert "follow one another too closely" in result.page.verdict.headline


@pytest.mark.parametrize("fee_bps", [0, 150])
@pytest.mark.parametrize("amount", [-900, -100, 400])
def test_each_source_of_an_accounts_gain_matches_a_separate_calculation(fee_bps, amount):
    table = generate_market("ME", 90)
    account = {"start_value": 3e4, "fee_bps": fee_bps, "flows": [{"amount": amount, "every": "monthly"}]}
    portfolio = {"weights": {"A": 0.7, "B": -0.2, "C": 0.3}, "rebalance": "yearly"}
    result = allocator.run(strategy("ABC", account=account, portfolio=portfolio, **CASH), table)
    backtest = result.comparison.own.backtest
    values = result.account["value"].copy()
    values.iloc[0] -= result.trades.loc[[values.index[0]], "cost"].sum()
    positions = result.holdings.mul(values, axis=0).shift()

    attribution = attribute_gain(backtest, result.comparison.plan)
    expected = (positions * table[list("ABC")].pct_change()).sum()
    assert attribution["asset"].to_dict() == approx(expected.to_dict(), abs=0.01)
    assert attribution["cost", "trading"] == approx(-result.trades["cost"].sum())
    borrowing_cost = positions["B"].sum() * result.study.strategy.costs.borrow_bps / 1e4 / 12
    assert attribution["cost", "financing"] == approx(borrowing_cost, abs=0.02)
    assert attribution.sum() == approx(result.metrics["gain"], abs=0.01)


def test_a_halt_leaves_no_part_of_the_gain_unexplained():
    table = generate_market("B", 400)
    table.iloc[150:190, 0] = np.nan
    table.iloc[190:, 0] *= 0.8
    account = {"start_value": 3e4, "fee_bps": 50, "flows": [{"amount": 500, "every": "monthly"}]}
    result = allocator.run(strategy("ABC", account=account, **CASH | EQUAL), table)
    assert attribute_gain(result.comparison.own.backtest, result.comparison.plan)["cost", "financing"] == 0


def test_with_inflation_the_page_gives_the_real_return_and_calls_the_others_nominal():
    result = allocator.run(strategy(**EQUAL, account={"start_value": 1e4, "inflation": 0.025}), walk())
    table = result.page.sections[1].blocks[0]
    rows = pd.DataFrame(table.rows).set_index(0)[1]
    expected = (1 + result.metrics["annualized_return"]) / 1.025 - 1
    assert float(rows["Time-weighted return after inflation"][:-1]) == approx(100 * expected, abs=0.051)
    assert "nominal" in table.caption


def test_a_sweep_names_the_keys_that_changed_no_result():
    result = allocator.sweep(
        strategy(**EQUAL), {"costs.trade_bps": [0, 50], "costs.borrow_bps": [0, 90]}, walk(), jobs=1
    )
    assert result.page.verdict.reasons[-1] == "Varying costs.borrow_bps changed no result."


def test_a_sweep_calls_a_negligible_lead_a_tie():
    table = generate_market("ME", 240)
    table["C"] = table["A"] * (1 - 2e-4) ** (np.arange(240) / 12)
    settings = strategy("A", benchmark="C", costs={"trade_bps": 0}, **CASH | EQUAL)
    assert "tied with C" in allocator.sweep(settings, {"seed": [0]}, table, jobs=1).page.verdict.headline


def test_a_difference_of_rounding_adds_no_digits():
    assert formats.apart(formats.percent, [1.32719380, 1.32719382]) == ["132.7%", "132.7%"]


def test_missing_prices_do_not_lower_the_correlations_on_the_page():
    table = walk(1000, "AB", "B").assign(B=lambda table: table["A"] * table["B"] ** 0.25)
    expected = table.pct_change().corr().iloc[0, 1]
    table.iloc[5::4, 1] = np.nan
    sections = {section.title: section for section in allocator.run(strategy(**EQUAL), table).page.sections}
    assert float(sections["Holdings and costs"].blocks[-1].rows[0][2]) == approx(expected, abs=0.02)
