"""Writes what a release stores, from made-up data: `PYTHONPATH=RELEASE python write.py RELEASE ARCHIVE`.

RELEASE is a checkout of the release's commit. `0.1.0.zip` is from f3f6a4d.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import allocator
from allocator.data.downloads import cache

STRATEGY = """
data.files = ["prices.csv"]
assets = { A.price = "A", B.price = "B" }
forecast.model = "ridge"
walk_forward.min_history = 24
portfolio = { rule = "markowitz", max_weight = 0.7 }
"""


def write(release):
    random = np.random.default_rng(0)
    dates = pd.date_range("2015-01-01", periods=60, freq="ME", name="date")
    prices = pd.DataFrame(100 * np.exp(random.normal(0.01, 0.04, (60, 2)).cumsum(axis=0)), dates, ["A", "B"]).round(2)
    prices.to_csv("prices.csv")
    Path("strategy.toml").write_text(STRATEGY)
    allocator.run("strategy.toml").save("run")
    allocator.audit("strategy.toml", shuffles=2, jobs=1).save("audit")
    allocator.rebalance("strategy.toml", {"A": 10}, cash=5000, as_of=dates[-1]).save("orders")
    allocator.sweep("strategy.toml", {"costs.trade_bps": [0, 20]}, folder="sweep", jobs=1).save("sweep")

    os.environ["ALLOCATOR_CACHE"] = "cache"
    replies = {"yahoo": pd.DataFrame({"value": prices["A"], "close": 2 * prices["A"]}), "fred": prices[["B"]] / 50}
    replies["yahoo"].attrs["currency"], replies["fred"].columns = "USD", ["value"]
    for service, reply in replies.items():
        with mock.patch(f"allocator.data.downloads.{service}.download", return_value=reply):
            cache.fetch(service, "X")

    rows, series = random.standard_normal((60, 3)), np.sin(np.arange(80) / 3)
    cleaning = allocator.CleaningForecaster(hidden=3, members=2, epochs=20, shrink=False, random_state=0)
    cleaning.fit(rows, rows[:, 0] * rows[:, 1]).save("cleaning.safetensors")
    vgbp = allocator.VGBPForecaster(lags=3, hidden=3, steps=50, restarts=1, random_state=0).fit(series)
    vgbp.save("vgbp.safetensors")
    answers = {"rows": rows[:5], "cleaning": cleaning.predict(rows[:5]), "series": series}
    answers["vgbp"] = vgbp.forecast(series, 5)
    Path("answers.json").write_text(json.dumps({name: values.tolist() for name, values in answers.items()}))

    shutil.copytree(release / "strategies", "strategies", ignore=shutil.ignore_patterns("__pycache__"))
    Path("docs").mkdir()
    for page in [release / "README.md", *(release / "docs").glob("*.md")]:
        if "```" in page.read_text("utf-8"):
            shutil.copy(page, "docs")


if __name__ == "__main__":
    checkout, archive = (Path(argument).absolute() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write(checkout)
        shutil.make_archive(str(archive).removesuffix(".zip"), "zip")
