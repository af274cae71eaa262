import runpy
import sys

import numpy as np
import pandas as pd
import pytest

import allocator
from tests.examples import stand_in
from tests.worlds import ROOT, walk


def quotes(rows, seed=0):
    close = walk(rows, ["Close"], "B", seed)["Close"]
    return pd.DataFrame({"Open": close, "Close": close * 2, "Adj Close": close, "Volume": 1000})


@pytest.mark.parametrize(
    ("files", "role", "rule"),
    [
        ({"wide.csv": walk(100, ['S&P "500"', "Zürich"])}, "price", "markowitz"),
        ({"SPY.csv": quotes(800), "my tlt.csv": quotes(800, 1)}, "price", "markowitz"),
        ({"short.csv": quotes(60)}, "price", "equal"),
        ({"fred.csv": walk(100, ["DGS10"], "MS") / 30}, "yield", "markowitz"),
        ({"factors.csv": walk(100).pct_change() * 100}, "returns", "markowitz"),
    ],
)
def test_two_commands_lead_from_a_file_to_a_report(cli, tmp_path, files, role, rule):
    for name, table in files.items():
        table.to_csv(tmp_path / name, sep=";", decimal=",")
    assert cli("init", *files, "--out", "mine/first.toml").code == 0
    written = allocator.Strategy.from_file("mine/first.toml")
    assert {asset.role for asset in written.assets.values()} == {role} and written.portfolio.chosen_name == rule
    assert cli("run", "mine/first.toml").code == 0 and (tmp_path / "reports/first/report.html").exists()
    assert "exists already" in cli("init", *files, "--out", "mine/first.toml").err


@pytest.mark.parametrize("path", sorted((ROOT / "strategies").glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_strategies_name_public_sources_and_run(path):
    strategy = allocator.Strategy.from_file(path)
    assert all(facts.download for facts in strategy.series.values())
    assert np.isfinite(allocator.run(strategy, stand_in(strategy)).metrics["annualized_return"])


@pytest.mark.parametrize("name", ["bond_backtest", "equity_backtest"])
def test_shipped_scripts_run(name, tmp_path, monkeypatch, capsys):
    np.log(walk(1800, ["SPY", "DGS10", "DGS3MO"], "B")).to_csv(tmp_path / "data.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, "data.csv"])
    runpy.run_path(str(ROOT / "strategies" / f"{name}.py"))
    assert "buy_and_hold" in capsys.readouterr().out and (tmp_path / "reports" / name / "report.html").exists()


def test_the_etf_strategy_runs_on_real_data(shared):
    files = [shared / "data" / name for name in ("etf_daily_adjclose.csv", "us_yields_daily.csv")]
    weights = allocator.run(ROOT / "strategies" / "etf_markowitz.toml", files).weights
    assert len(weights) > 200 and weights.max().max() <= 0.3 and weights[["GLD", "DBC"]].sum(axis=1).max() < 0.2 + 1e-8
