"""Every interface gives the same figures for one portfolio, and each page agrees with its JSON and its tables."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator.report.blocks import Table
from allocator.report.formats import DASH, MEASURES, TRACKS
from tests.worlds import strategy, walk

SEEDS = range(int(os.environ.get("ALLOCATOR_TEST_SEEDS", 3)))
NUMBER = r"[-+]?[\d,]*\d(?:\.\d+)?%?"
PORTFOLIOS = [
    {"rule": "equal"},
    {"weights": {"A": 0.5, "B": 0.3}, "rebalance": "quarterly"},
    {"rule": "inverse_volatility"},
    {"signal": "change(price, 6)", "top": 1},
    {"weights": {"A": 1.3, "B": 0.4, "C": -0.5}, "max_leverage": 3},
    {"rule": "sign", "signal": "change(price, 3)"},
    {"weights": {"C": 1}},
]


def generate_case(seed):
    """Return the settings of a strategy, and prices on a calendar with holidays, gaps or a trend that differs."""
    random = np.random.default_rng([seed, 5])
    frequency = ["ME", "B", "W-FRI", "BME", "D"][seed % 5]
    prices = walk(500 if frequency in "BD" else 130, "ABC", frequency, seed)
    years = (prices.index - prices.index[0]).days / 365.25
    prices["C"] *= np.exp(random.choice([-0.4, 0, 0.4]) * years)
    if frequency == "B":
        prices = prices[random.random(len(prices)) > random.choice([0.03, 0.1])]
    if random.random() < 0.4:
        prices.iloc[random.integers(40, 100), 1] = np.nan
    settings = strategy("ABC", portfolio=PORTFOLIOS[random.integers(len(PORTFOLIOS))])
    if random.random() < 0.5:
        settings["cash"] = {"rate": "bill"}
    return settings, prices.assign(bill=3.0)


def get_cash_rate(result):
    """Return the constant yearly rate that the run's cash earned, or None if it has none."""
    backtest = result.comparison.own.backtest
    yearly_rates = (1 + backtest.cash_returns) ** backtest.pace - 1
    return float(yearly_rates.mean()) if result.study.strategy.cash else None


def assert_shows(text, value):
    """Assert that `text` is `value`, rounded to the digits that it shows."""
    if text == DASH:
        assert value is None
        return
    digits, scale = text.rstrip("%").replace(",", ""), 100 if text.endswith("%") else 1
    assert float(digits) == approx(scale * value, abs=0.501 * 10 ** -len(digits.partition(".")[2]))


def find_table(page, title):
    blocks = (block for section in page.sections for block in section.blocks)
    return next(block for block in blocks if isinstance(block, Table) and block.title == title)


def assert_tables_show(page, measures_by_heading):
    """Assert that every cell with a measure's label and a track's heading shows the figure in the JSON."""
    keys, cell_count = {measure.label: key for key, measure in MEASURES.items()}, 0
    keys |= {"Time-weighted return": "annualized_return", "Gain": "gain", "Final value": "final_value"}
    for table in (block for section in page.sections for block in section.blocks if isinstance(block, Table)):
        for label, *cells in table.cells:
            for heading, cell in zip(table.header[1:], cells, strict=False):
                if keys.get(label.text) in measures_by_heading.get(heading, {}):
                    assert_shows(cell.text, measures_by_heading[heading][keys[label.text]])
                    cell_count += 1
    assert cell_count >= 6 * len(measures_by_heading)


def assert_verdict_follows(verdict, sharpe_ratio, lead, interval):
    headline, sentence = verdict.headline, " ".join(verdict.reasons)
    if match := re.search(rf"Sharpe ratio is ({NUMBER}); its lead over .* is ({NUMBER}), with", sentence):
        assert_shows(match[1], sharpe_ratio)
        assert_shows(match[2], lead)
    if match := re.search(rf"interval from ({NUMBER}) to ({NUMBER})", sentence):
        assert_shows(match[1], interval[0])
        assert_shows(match[2], interval[1])
    if not headline.startswith("No verdict"):
        is_significant = interval[0] > 1e-9 or interval[1] < -1e-9
        expected = "Tied" if abs(lead) < 0.01 else "Better" if lead > 0 else "Worse"
        assert headline.startswith(expected if is_significant else "Not distinguishable")


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("seed", SEEDS)
def test_run_backtest_report_compare_and_sweep_give_the_same_figures(seed, tmp_path):
    settings, prices = generate_case(seed)
    result = allocator.run(settings, prices)
    cash_rate, directory = get_cash_rate(result), result.save(tmp_path / "run")
    swept = allocator.sweep(settings, {"seed": [0]}, prices, jobs=1).trials.iloc[0]
    figures = {
        "backtest": allocator.backtest(result.weights, prices[list("ABC")], cash_rate=cash_rate or 0).metrics,
        "report on wealth": allocator.tearsheet(result.wealth.to_frame(), prices="wealth", cash_rate=cash_rate).metrics,
        "report on returns": allocator.tearsheet(
            directory / "returns.csv", returns="return", unit="fraction", cash_rate=cash_rate
        ).metrics,
        "compare": allocator.compare({"a": settings, "b": result}, prices).metrics["a"],
        "sweep": swept[["sharpe_ratio", "annualized_return", "max_drawdown"]].to_dict(),
    }
    is_regular = np.ndim(result.comparison.own.backtest.pace) == 0
    for interface, measures in figures.items():
        # A file of returns does not say when the first began, which matters on irregular dates.
        tolerance = 1e-8 if is_regular or interface != "report on returns" else 0.02
        assert measures == approx({key: result.metrics[key] for key in measures}, rel=tolerance), interface


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_of_a_run_or_an_audit_agrees_with_its_json(seed, tmp_path):
    settings, prices = generate_case(seed)
    if seed % 2:
        flows = [{"amount": [-150, 200][seed // 2 % 2], "every": "monthly"}]
        settings["account"] = {"start_value": 10_000, "fee_bps": 40, "flows": flows}
    result = allocator.run(settings, prices) if seed % 3 else allocator.audit(settings, prices, shuffles=2, jobs=1)
    directory = result.save(tmp_path)
    measures, evidence = read_json(directory / "metrics.json"), read_json(directory / "evidence.json")
    tracks = {"strategy": measures["strategy"], **measures["baselines"]}
    assert_tables_show(result.page, {TRACKS[name]: figures for name, figures in tracks.items()})

    baseline, lead = next(iter(evidence["comparisons"].items()))
    sharpe_ratio, verdict = measures["strategy"]["sharpe_ratio"], result.page.verdict
    assert lead["sharpe_gain"] == approx(sharpe_ratio - (tracks[baseline]["sharpe_ratio"] or 0))
    assert_verdict_follows(verdict, sharpe_ratio, lead["sharpe_gain"], lead["interval"])
    assert "cash earned" not in verdict.headline or "cash" not in settings
    if result.luck:
        assert_shows(re.search(rf"\(p = ({NUMBER})", " ".join(verdict.reasons))[1], result.p_value)
        assert read_json(directory / "audit.json")["p_value"] == result.p_value
    if "account" in settings:
        match = re.search(rf"Paid in ({NUMBER}).* ended with ({NUMBER}): ({NUMBER})", verdict.reasons[-1])
        for text, key in zip(match.groups(), ["paid_in", "final_value", "money_weighted_return"], strict=True):
            assert_shows(text, measures["strategy"][key])
        *parts, total = (row[-1] for row in find_table(result.page, "Where the profit came from").rows)
        assert_shows(total, measures["strategy"]["gain"])
        assert sum(float(part.replace(",", "")) for part in parts) == approx(measures["strategy"]["gain"], abs=4)
        assert "leave out deposits and withdrawals" in find_table(result.page, "The five worst drawdowns").caption


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_of_a_report_agrees_with_its_json(seed, tmp_path):
    _, prices = generate_case(seed)
    result = allocator.tearsheet(prices, prices="C", benchmark="A", cash_rate=0.01 if seed % 2 else None)
    measures = read_json(result.save(tmp_path) / "metrics.json")
    tracks = {"C": measures["strategy"], **measures["baselines"]}
    assert_tables_show(result.page, tracks)
    interval = [float(bound) for bound in find_table(result.page, "Lead in Sharpe ratio").rows[0][2].split(" to ")]
    lead = tracks["C"]["sharpe_ratio"] - tracks["A"]["sharpe_ratio"]
    verdict = result.page.verdict._replace(reasons=[result.page.verdict.reasons[0].partition("interval")[0]])
    assert_verdict_follows(verdict, tracks["C"]["sharpe_ratio"], lead, interval)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_headline_of_a_comparison_agrees_with_its_table(seed, tmp_path):
    settings, prices = generate_case(seed)
    indices = np.random.default_rng(seed).choice(len(PORTFOLIOS), 4)
    strategies = {f"S{number}": settings | {"portfolio": PORTFOLIOS[index]} for number, index in enumerate(indices)}
    result = allocator.compare(strategies, prices)
    measures = read_json(result.save(tmp_path) / "metrics.json")
    assert_tables_show(result.page, measures)

    ratios = pd.Series({name: figures["sharpe_ratio"] for name, figures in measures.items()})
    headline, named = result.page.verdict.headline, re.findall(r"S\d", result.page.verdict.headline)
    assert not named or ratios[named[0]] == ratios.max()
    for other in named[1:]:
        lead, (low, _) = result.leads[named[0], other]
        assert lead == approx(ratios.max() - ratios[other])
        assert lead < 0.01 if "tied" in headline else lead >= 0.01 and low > 0
    if headline.startswith("None"):
        assert not any(lead >= 0.01 and low > 0 for lead, (low, _) in result.leads.values()) or "cash" not in settings


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_of_a_sweep_agrees_with_its_json(seed, tmp_path):
    settings, prices = generate_case(seed)
    settings["portfolio"] = {"signal": "change(price, 6)", "top": 1}
    result = allocator.sweep(settings, {"portfolio.top": [1, 2], "costs.trade_bps": [0, 30]}, prices, jobs=1)
    summary, verdict = read_json(result.save(tmp_path) / "sweep.json"), result.page.verdict
    rows = [row for row in find_table(result.page, "Settings, the best first").cells if "Baseline" not in row[0].text]
    for row, figures in zip(rows, summary["ranking"], strict=True):
        for cell, key in zip(row[1:], ["sharpe_ratio", "annualized_return", "max_drawdown"], strict=True):
            assert_shows(cell.text, figures[key])
    leads = [figures["sharpe_ratio"] - summary["baseline"]["sharpe_ratio"] for figures in summary["ranking"]]
    assert leads[0] == max(leads) and rows[0][0].text in verdict.reasons[0]
    assert verdict.reasons[1].startswith(f"{sum(lead > 0 for lead in leads)} of 4")
    if not verdict.headline.startswith("No verdict"):
        assert ("beats" in verdict.headline) == (summary["spa_p_value"] <= 0.05 and leads[0] >= 0.01)


def test_report_accepts_the_returns_of_a_run_across_a_closure(tmp_path):
    prices = walk(400, "AB", "B")
    result = allocator.run(strategy(portfolio={"rule": "equal"}), prices.drop(prices.index[100:160]))
    measures = allocator.tearsheet(result.save(tmp_path) / "returns.csv", returns="return").metrics
    assert measures["annualized_return"] == approx(result.metrics["annualized_return"], rel=0.01)
    with pytest.raises(allocator.InputError, match="has no returns since"):
        allocator.tearsheet(result.returns.reindex(prices.index).to_frame(), returns="return")
