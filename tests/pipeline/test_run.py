import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from tests.worlds import HISTORICAL, ROOT, strategy, walk, write_strategy

ASSETS = '[assets]\nA = { price = "A" }\nB = { price = "B" }\n'
FILES = {"report.html", "metrics.json", "returns.csv", "weights.csv", "forecasts.csv", "manifest.json", "evidence.json"}


def test_run_writes_files_that_agree(cli, tmp_path):
    table = walk(100)
    done = cli("run", write_strategy(tmp_path, table, ASSETS), "--out", "out", "--seed", 3)
    assert done.code == 0 and "Buy and hold" in done.out and "12 periods a year" in done.out
    assert {path.name for path in (tmp_path / "out").iterdir()} == FILES | {"holdings.csv"}
    measures, manifest = (
        json.loads((tmp_path / "out" / name).read_text("utf-8")) for name in ("metrics.json", "manifest.json")
    )
    returns, weights = (allocator.read_table(tmp_path / "out" / name) for name in ("returns.csv", "weights.csv"))
    assert {"buy_and_hold", "historical_mean"} <= measures["baselines"].keys()
    assert measures["strategy"]["annualized_return"] == approx(allocator.metrics.annualized_return(returns["return"]))
    np.testing.assert_allclose(allocator.backtest(weights, table).returns, returns["return"], atol=1e-12)
    assert weights.index[-1] == table.index[-1] and manifest["seed"] == 3 and len(manifest["data"]["A"]["sha256"]) == 64


def test_letter_case_in_a_strategy_does_not_matter():
    typed = {
        "Assets": {"A": {"Price": "a"}},
        "Forecast": {"Model": "Ridge"},
        "PORTFOLIO": {"Rule": "Markowitz", "rebalance": "Quarterly"},
    }
    clean = strategy("A", forecast={"model": "ridge"}, portfolio={"rule": "markowitz", "rebalance": "quarterly"})
    assert allocator.run(typed, walk(90)).weights.equals(allocator.run(clean, walk(90)).weights)


def test_the_manifest_repeats_the_run(tmp_path):
    sections = {
        "forecast": {"model": "ridge"},
        "portfolio": {"rule": "markowitz", "constraints": [{"type": "cash", "min": 0.1}]},
    }
    first = allocator.run(strategy(**sections), walk(90))
    settings = json.loads((first.save(tmp_path) / "manifest.json").read_text("utf-8"))["settings"]
    assert allocator.run(settings, walk(90)).weights.equals(first.weights)


def test_the_demo_runs_from_any_folder(cli, tmp_path):
    done = cli("demo")
    assert done.code == 0 and "period averages" in done.out and "trades 1 month after" in done.out
    assert len(allocator.read_table(tmp_path / "reports" / "demo" / "returns.csv")) > 12 * 50


def test_buy_and_hold_starts_equal_and_drifts():
    table = walk(50)
    held = allocator.run(strategy(portfolio={"rule": "equal"}, costs={"trade_bps": 0}), table).baselines["buy_and_hold"]
    np.testing.assert_allclose(held.backtest.wealth, (table / table.iloc[0]).mean(axis=1))


@pytest.mark.parametrize(("long_only", "low"), [(False, -0.5), (True, 0)])
def test_the_sign_rule_holds_the_side_of_the_forecast(long_only, low):
    result = allocator.run(
        strategy(forecast={"model": "ridge", "shrink": False}, portfolio={"long_only": long_only}), walk(150, drift=0)
    )
    np.testing.assert_array_equal(result.weights, np.where(result.forecasts > 0, 0.5, low))
    assert result.weights.min().min() == low


def test_forecasts_and_risk_meet_in_yearly_units():
    table = walk(400, "A")
    sections = {
        "portfolio": {"rule": "markowitz", "risk_aversion": 8},
        "costs": {"trade_bps": 0},
        "beliefs": HISTORICAL,
    }
    result = allocator.run(strategy("A", forecast={"model": "mean", "horizon": 6}, **sections), table)
    variance = table["A"].pct_change().iloc[-120:].var() * 12
    assert 0 < result.weights["A"].iloc[-1] == approx(result.forecasts["A"].iloc[-1] * 2 / (8 * variance))


def test_rules_see_the_drifted_holdings_and_only_the_past():
    table, seen = walk(6), []

    def rule(situation):
        seen.append(situation)
        return {"A": 0.5, "B": 0.5}

    allocator.run(strategy(), table, rule=rule)
    grown = table.iloc[3] / table.iloc[2]
    assert seen[3].holdings == approx((grown / grown.sum()).to_numpy())
    np.testing.assert_allclose(seen[3].returns, table.pct_change().iloc[1:4])


def test_cash_earns_the_rate_known_a_row_before_and_ends_the_run():
    table = walk(12, "A").assign(rate=[5, 5, 2, 2, 2, 2, 2, 2, None, None, None, None])
    result = allocator.run(strategy("A", cash={"rate": "rate"}, portfolio={"weights": {"A": 0}}), table)
    assert list(result.returns) == approx([1.05 ** (1 / 12) - 1] * 2 + [1.02 ** (1 / 12) - 1] * 5)
    assert "where the cash series does" in result.notes[0] and np.isnan(result.metrics["sharpe_ratio"])


@pytest.mark.parametrize(
    ("text", "table", "message"),
    [
        (ASSETS + "[forecast]\nhorizn = 3", walk(), 'unknown key "horizn". Did you mean "horizon"?'),
        (ASSETS + "[portfolio]\nrebalanse = 3", walk(), 'Did you mean "rebalance"?'),
        (ASSETS + "[portfolio]\nrule = 'markowitz'\nmax_weight = 50", walk(), "max_weight is 50"),
        (ASSETS + "[costs]\ntrade_bps = true", walk(), "no switch"),
        (ASSETS + "[forecast]\nhorizon = 0", walk(), "forecast.horizon is 0"),
        (ASSETS + "[forecast.network]\nhiden = 3", walk(), 'Did you mean "hidden"?'),
        (ASSETS + "[walk_forward]\nstart = 1992", walk(), "1992 is not a date"),
        (ASSETS + "[walk_forward]\nstart = 1990-06-01", walk(), "Too little history"),
        (ASSETS + "[walk_forward]\nstart = 2090-06-01", walk(), "2090-06-01"),
        (ASSETS + "[portfolio]\nweights = { A = 60, B = 40 }", walk(), "60% is 0.6"),
        (ASSETS, walk(assets="AC"), 'assets.B.price is "B", but prices.csv has no such column'),
        (ASSETS, walk(20), "Too little history"),
        (ASSETS, walk().assign(B=lambda t: t["B"].mask(t.index == "1990-03-31", -3.2)), "row 4, 1990-03-31: B is -3.2"),
        ("[assets]\nA = { yield = 'A' }", walk(), "yield and maturity"),
        ("[assets\n", walk(), "not valid TOML"),
        ("", walk(), "assets is missing"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_bad_input_exits_2_and_names_the_cause(cli, tmp_path, text, table, message):
    done = cli("run", write_strategy(tmp_path, table, text))
    assert done.code == 2 and message in done.err and len(done.err.strip().splitlines()) == 1
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize(
    ("text", "unneeded"),
    [
        ("[forecast]\nmodel = 'ridge'", []),
        ("[portfolio]\nrule = 'markowitz'\n[forecast]\nmodel = 'unified'", []),
        ("[portfolio]\nrule = 'equal'", ["joblib", "scipy.special", "scipy.linalg"]),
    ],
)
def test_no_heavy_library_is_loaded_before_it_is_needed(tmp_path, text, unneeded):
    path = write_strategy(tmp_path, walk(80), ASSETS + text)
    code = (
        "import sys, allocator, allocator.cli; assert 'numpy' not in sys.modules;"
        f"allocator.run({str(path)!r}).save({str(tmp_path / 'out')!r}); print(*sys.modules)"
    )
    for _ in range(2):  # compiling the kernels loads more
        loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert not {"torch", "sklearn", "cvxpy", "highspy", "yfinance", *unneeded} & set(loaded)


def test_the_german_bond_strategy_has_the_papers_shape(shared):
    result = allocator.run(ROOT / "strategies" / "german_bond.toml", shared / "data" / "g7_monthly.csv")
    learned = result.models["bond"]
    assert len(learned.inputs) == 39 and len(result.study.columns) == 16
    assert list(result.weights.index[[0, -1]]) == list(pd.to_datetime(["1992-01-31", "1996-05-31"]))
    assert list(learned.corrections.index[[0, -1]]) == list(pd.to_datetime(["1974-04-30", "1991-06-30"]))
