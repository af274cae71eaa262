"""What release 0.1.0 stored still opens, and the programs that it showed still run."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator.data.downloads.cache import fetch
from allocator.pipeline.trials import read_trial
from tests.examples import run_examples, stand_in
from tests.worlds import HISTORICAL, walk


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def upgrade():
    """The changelog's step."""
    with Path("strategy.toml").open("a") as file:
        file.write('\n[beliefs]\nprior = "historical"\nvolatility = "window"\n')


def table(path):
    return pd.read_csv(path, index_col=0, parse_dates=True)


def test_models_predict_the_same():
    answers = json.loads(Path("answers.json").read_text())
    cleaning, vgbp = (
        allocator.CleaningForecaster.load("cleaning.safetensors"),
        allocator.VGBPForecaster.load("vgbp.safetensors"),
    )
    np.testing.assert_allclose(cleaning.predict(answers["rows"]), answers["cleaning"], rtol=1e-9)
    np.testing.assert_allclose(vgbp.forecast(answers["series"], 5), answers["vgbp"], rtol=1e-9)


def test_the_cache_is_read_whole():
    prices, yahoo, fred = table("prices.csv"), fetch("yahoo", "X", "never").column, fetch("fred", "X", "never").column
    assert list(yahoo.values) == list(prices["A"]) == list(yahoo.closes / 2) and yahoo.currency == "USD"
    assert list(fred.values) == list(prices["B"] / 50) and fred.values.index.equals(prices.index)


@pytest.mark.parametrize("folder", ["run", "audit", "orders"])
def test_a_manifest_repeats_its_run(folder):
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    manifest["settings"]["beliefs"] = HISTORICAL
    if folder == "orders":
        options = {"cash": manifest["cash"], "as_of": manifest["as_of"]}
        again = allocator.rebalance(manifest["settings"], manifest["holdings"], **options)
        assert again.targets.to_dict() == pytest.approx(manifest["target_weights"], abs=1e-9)
        assert list(again.orders["quantity"]) == list(pd.read_csv("orders/orders.csv")["quantity"])
        return
    again = allocator.run(manifest["settings"])
    for name, values in {
        "weights": again.weights,
        "forecasts": again.forecasts,
        "returns": again.returns.to_frame(),
    }.items():
        np.testing.assert_allclose(values, table(f"{folder}/{name}.csv"), atol=1e-9)


def test_folders_serve_as_inputs_and_take_new_results(cli):
    upgrade()
    assert cli("report", "run/returns.csv", "--returns", "return").code == 0
    orders = "rebalance", "strategy.toml", "--holdings", "orders/holdings_after.csv", "--as-of", "2019-12-31"
    assert "No orders" in cli(*orders).out
    assert "exists already" in cli(*orders, "--out", "orders").err
    assert "results of `allocator audit`" in cli("run", "strategy.toml", "--out", "audit").err
    Path("run/weights.csv").write_text("edited")
    assert cli("run", "strategy.toml", "--out", "run").code == 0
    assert [path.read_text() for path in Path("run").glob("backup-*/weights.csv")] == ["edited"]


def test_a_users_holdings_in_a_run_folder_are_not_taken_for_results(cli):
    Path("run/holdings.csv").write_text("A,10")
    assert "holdings.csv, which is an input or a file of your own" in cli("run", "strategy.toml", "--out", "run").err
    assert Path("run/holdings.csv").read_text() == "A,10"


def test_a_sweep_goes_on_in_its_folder_and_keeps_its_trials():
    upgrade()
    stored, before = sorted(Path("sweep/trials").iterdir()), pd.read_csv("sweep/sweep.csv")
    result = allocator.sweep("strategy.toml", {"costs.trade_bps": [0, 20]}, folder="sweep", jobs=1)
    result.save("sweep")
    np.testing.assert_allclose(result.trials[before.columns], before, atol=1e-9)
    growths = sorted((1 + read_trial(path).returns["strategy"]).prod() for path in stored)
    assert growths == pytest.approx(sorted((1 + result.returns).prod()))


@pytest.mark.parametrize("page", ["README", "python", "strategy", "tutorial"])
def test_the_manuals_examples_run(page, cli):
    Path("strategy.toml").unlink()
    assert run_examples(Path("docs", f"{page}.md"), cli)


def test_the_strategies_run(monkeypatch):
    for path in Path("strategies").glob("*.toml"):
        strategy = allocator.Strategy.from_file(path)
        quick = strategy.varied({"forecast.model": "ridge", "forecast.network": {}}) if strategy.forecast else strategy
        assert np.isfinite(allocator.run(quick, stand_in(strategy)).metrics["annualized_return"])
    np.log(walk(1800, ["SPY", "DGS10", "DGS3MO"], "B")).to_csv("data.csv")
    monkeypatch.setattr(sys, "argv", ["", "data.csv"])
    for path in Path("strategies").glob("*.py"):
        runpy.run_path(str(path))
        assert Path("reports", path.stem, "report.html").exists()
