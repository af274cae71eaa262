"""Benchmarks, `compare`, and a sweep's baseline."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError, metrics
from allocator.evidence.bootstrap import joint_leads
from allocator.pipeline.study import open_study
from allocator.pipeline.sweep import parse_grid
from tests.worlds import stocks, strategy, walk, write_strategy

TABLE = walk(150, "ABCD").assign(bill=2.0)
CASH, EQUAL, FREE = {"cash": {"rate": "bill"}}, {"portfolio": {"rule": "equal"}}, {"costs": {"trade_bps": 0}}
RETURNS = TABLE.pct_change().iloc[1:]


@pytest.mark.parametrize(
    ("sections", "expected", "rival"),
    [
        ({"benchmark": "C"}, RETURNS["C"], " C"),
        ({"benchmark": "A"}, RETURNS["A"], " A"),
        ({"benchmark": {"returns": "gains"}}, RETURNS["D"], " gains"),
        ({"benchmark": {"A": 0.6, "D": 0.4}} | FREE, 0.6 * RETURNS["A"] + 0.4 * RETURNS["D"], "the benchmark"),
        ({"benchmark": "Cash"}, RETURNS["A"] * 0 + 1.02 ** (1 / 12) - 1, "holding cash"),
        ({"portfolio": {"weights": {"A": 1, "B": -1}}}, RETURNS["A"] * 0 + 1.02 ** (1 / 12) - 1, "holding cash"),
        (
            {"portfolio": {"weights": {"A": 0.9, "B": 0.1}}} | FREE,
            (TABLE[["A", "B"]] / TABLE[["A", "B"]].iloc[0] @ [0.9, 0.1]).pct_change().iloc[1:],
            "the same mix left alone",
        ),
    ],
)
def test_the_verdict_is_against_the_benchmark(sections, expected, rival):
    result = allocator.run(strategy(**CASH | EQUAL | sections), TABLE.assign(gains=TABLE["D"].pct_change().fillna(0)))
    np.testing.assert_allclose(result.baselines["benchmark"].backtest.returns, expected, atol=1e-12)
    assert rival in result.page.verdict.headline and "What each baseline holds" in result.page.html()
    assert next(iter(json.loads(result.files()["metrics.json"])["baselines"])) == "benchmark"


def test_a_book_with_no_net_position_needs_no_cash_rate_for_its_verdict():
    prices, value = stocks(assets=20)
    settings = strategy(
        list(prices), signals={"value": {"file": value, "lag": 0}}, portfolio={"signal": "value", "top": 4, "bottom": 4}
    )
    result = allocator.audit(settings, prices, shuffles=19, jobs=1)
    assert result.page.verdict.headline == "Better than holding cash for the risk taken." and not result.look_ahead
    swept = allocator.sweep(settings, {"portfolio.signal": ["value", "-value"]}, prices, jobs=1)
    assert swept.page.verdict.headline == "The best setting beats holding cash, allowing for all 2 tried."


def test_equal_weights_are_the_rival_if_most_assets_came_late():
    table = TABLE.copy()
    table.iloc[:20, 1:4] = np.nan
    result = allocator.run(strategy("ABCD", portfolio={"signal": "returns", "top": 1}, **CASH), table)
    assert "equal weights" in result.page.verdict.headline


@pytest.mark.parametrize(
    ("key", "message"), [("signals.momentun", 'Did you mean "momentum"'), ("benchmark", "measured by")]
)
def test_a_sweep_refuses_a_key_that_changes_nothing(key, message):
    with pytest.raises(InputError, match=message):
        allocator.sweep(strategy(signals={"momentum": "returns"}), {key: ["A", "B"]}, TABLE)


def test_bad_benchmarks_are_refused():
    with pytest.raises(InputError, match="a yield"):
        allocator.Strategy(**strategy(benchmark="DGS10"))
    with pytest.raises(InputError, match='benchmark names "Z", which is not an asset'):
        allocator.run(strategy(benchmark="Z", **EQUAL), TABLE)
    with pytest.raises(InputError, match="is monthly, but the assets are daily"):
        allocator.run(strategy(benchmark="Z", **EQUAL), [walk(500, freq="B"), walk(24, "Z")])


def test_formulas_are_worked_out_again_on_surrogates():
    seen = []

    def rule(situation):
        seen.append(np.allclose(situation["m"].iloc[-1], situation["price"].pct_change(3).iloc[-1], equal_nan=True))
        return [0.5, 0.5]

    assert not allocator.audit(
        strategy(signals={"m": "change(price, 3)"}), TABLE, rule=rule, shuffles=2, jobs=1
    ).look_ahead
    assert all(seen)
    trending = walk(300, volatility=0.08, drift=0).mul(np.exp(np.sin(np.arange(300) / 20)), axis=0)
    settings = strategy(portfolio={"signal": "change(price, 3)"})
    assert allocator.audit(settings, trending, shuffles=19, jobs=1).p_value == 0.05


def test_a_sweep_of_formulas_reads_once_matches_single_runs_and_lists_its_baseline(monkeypatch, tmp_path):
    portfolio = {"signal": "m", "top": 1, "hold_if": "m > limit"}
    settings = strategy("ABC", signals={"m": "returns", "limit": "0"}, benchmark="D", portfolio=portfolio, **CASH)
    vary = {"signals.m": [f"change(price, {rows})" for rows in (2, 5, 9)], "signals.limit": ["0", "-1"]}
    opened = []
    monkeypatch.setattr(
        "allocator.pipeline.sharing.open_study", lambda *a, **k: opened.append(1) or open_study(*a, **k)
    )
    swept = allocator.sweep(settings, vary, TABLE, jobs=1, folder=tmp_path)
    assert len(opened) == 1
    for place, changes in enumerate(swept.trials[list(vary)].to_dict("records")):
        alone = allocator.run(allocator.Strategy(**settings).varied(changes), TABLE).returns
        np.testing.assert_allclose(swept.returns[place], alone.loc[swept.returns.index])
    np.testing.assert_allclose(swept.benchmark, RETURNS["D"].loc[swept.returns.index], atol=1e-12)
    rows = swept.page.sections[0].blocks[0].rows
    assert [row[0] for row in rows].index("Baseline: D") == (
        swept.trials["sharpe_ratio"] > swept.benchmark_sharpe
    ).sum()
    again = allocator.sweep(settings, vary, TABLE, jobs=1, folder=tmp_path)
    assert again.resumed == 6 and again.page.html() == swept.page.html()


def test_compare_measures_on_the_common_span(cli, tmp_path):
    head = 'assets = { A.price = "A", B.price = "B" }\ncash.rate = "bill"\n'
    write_strategy(tmp_path, TABLE, head + 'portfolio.rule = "equal"').rename(tmp_path / "even.toml")
    write_strategy(tmp_path, TABLE, head + 'name = "<b>Trend</b>"\nportfolio.signal = "change(price, 20)"')
    done = cli("compare", "even.toml", "strategy.toml", "--out", "out")
    found = json.loads((tmp_path / "out/metrics.json").read_text())
    assert done.code == 0 and list(found) == ["even", "<b>Trend</b>"] and "more than luck" in done.out
    assert "<b>Trend" not in (tmp_path / "out/compare.html").read_text()
    for name, file in zip(found, ("even.toml", "strategy.toml"), strict=True):
        returns = allocator.run(file).returns.loc[TABLE.index[21] :]
        assert found[name]["sharpe_ratio"] == approx(metrics.sharpe_ratio(returns, 0.02))
        assert found[name]["max_drawdown"] == approx(metrics.max_drawdown(returns))


def test_a_daily_strategy_is_compared_with_its_monthly_self_on_months():
    table = walk(900, "A", "B").assign(bill=2.0)
    daily = strategy("A", **CASH | EQUAL | FREE)
    result = allocator.compare([daily, daily | {"data": {"frequency": "monthly"}}], table)
    assert list(result.metrics) == ["Strategy (1)", "Strategy (2)"] and len(result.returns) == 40
    np.testing.assert_allclose(result.returns.iloc[:, 0], result.returns.iloc[:, 1], atol=1e-12)


def test_a_real_difference_is_found():
    table = TABLE.assign(B=TABLE["A"] * np.exp(0.01 * np.arange(150)) * TABLE["B"] ** 0.2)
    result = allocator.compare({name: strategy(name, **CASH | EQUAL) for name in "AB"}, table)
    assert result.page.verdict.headline == "B is better than A for the risk taken."


def test_among_equals_a_difference_is_seldom_found():
    worlds = (pd.DataFrame(np.random.default_rng(seed).normal(0.005, 0.04, (120, 5))) for seed in range(100))
    alarms = [any(low > 0 or high < 0 for low, high in joint_leads(world, 12.0).values()) for world in worlds]
    assert 0.01 <= np.mean(alarms) <= 0.09


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"cash": None}, "Give them the same"),
        ({"data": {"currency": "EUR"}}, "cannot be compared"),
        ({"data": {"start": "1998-01-01"}}, "too few dates in common"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, message):
    first = strategy(data={"currency": "USD", "end": "1995-01-01"}, **CASH | EQUAL)
    with pytest.raises(InputError, match=message):
        allocator.compare([first, first | other], TABLE)


def test_formulas_on_the_command_line_need_no_quotes():
    grid = parse_grid(["signals.m=change(price, '3m'),mean(lag(price,1), 5), 0.1"])
    assert grid == {"signals.m": ["change(price, '3m')", "mean(lag(price,1), 5)", "0.1"]}
    assert allocator.Strategy(**strategy()).varied({"signals.limit": 0.1}).signals["limit"].formula == "0.1"
