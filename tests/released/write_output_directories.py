"""Writes each command's output directory from made-up data: `PYTHONPATH=RELEASE python THIS_FILE ARCHIVE`.

RELEASE is a checkout of the release's commit. `0.2.0-output.zip` is from b447661.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import allocator

STRATEGY = """
data.files = ["prices.csv"]
assets.A.price = "A"
portfolio.rule = "equal"
account.start_value = 1000
"""


def write_directories():
    dates = pd.date_range("2015-01-01", periods=30, freq="ME", name="date")
    log_returns = np.random.default_rng(0).normal(0.01, 0.04, len(dates))
    pd.DataFrame({"A": 100 * np.exp(log_returns.cumsum())}, dates).round(2).to_csv("prices.csv")
    Path("strategy.toml").write_text(STRATEGY)
    allocator.run("strategy.toml").save("run")
    allocator.audit("strategy.toml", shuffles=1, jobs=1).save("audit")
    allocator.rebalance("strategy.toml", {"A": 10}, cash=5000, as_of=dates[-1]).save("rebalance")
    allocator.sweep("strategy.toml", {"costs.trade_bps": [0, 20]}, folder="sweep", jobs=1).save("sweep")
    allocator.compare(["strategy.toml", "strategy.toml"]).save("compare")
    allocator.project("strategy.toml", years=1, paths=100).save("project")
    allocator.tearsheet("prices.csv", prices="A").save("report")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_directories()
        shutil.make_archive(str(archive).removesuffix(".zip"), "zip")
