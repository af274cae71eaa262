import json
import os
import subprocess
import sys

import numpy as np
from pytest import approx
from scipy import stats

import allocator
from tests.worlds import walk


def test_report_measures_anyones_returns(cli, tmp_path):
    returns = walk(7560, ["Mine", "Index"], "B").pct_change().dropna()
    (100 * returns).to_csv("returns.csv")
    command = "report", "returns.csv", "--returns", "mine", "--benchmark", "Index", "--out", "out"
    assert "--unit" in cli(*command).err
    assert "Not distinguishable from Index" in cli(*command, "--unit", "percent").out
    found, own = json.loads((tmp_path / "out/metrics.json").read_text())["strategy"], returns["Mine"]
    line, cut = stats.linregress(returns["Index"], own), own.quantile(0.05)
    assert found == approx(
        found
        | {
            "annualized_return": stats.gmean(1 + own) ** 252 - 1,
            "sortino_ratio": own.mean() / np.sqrt((own.clip(upper=0) ** 2).mean()) * 252**0.5,
            "value_at_risk": -cut,
            "expected_shortfall": -np.sort(np.repeat(own, 20))[: len(own)].mean(),
            "alpha": (1 + line.intercept) ** 252 - 1,
            "beta": line.slope,
        }
    )
    assert (tmp_path / "out/report.html").stat().st_size < 700_000


def test_a_benchmark_with_other_holidays_loses_no_return():
    table = walk(60, freq="B")
    table.iloc[[10, 20], 1] = np.nan
    result = allocator.tearsheet(table, prices="A", benchmark="B")
    assert (1 + result.metrics["annualized_return"]) ** (57 / 252) == approx(table["A"].iloc[-1] / table["A"].iloc[0])


def test_report_is_light_and_writes_utf_8_in_any_locale(tmp_path):
    walk(40, ["A", "東京"]).to_csv(tmp_path / "p.csv")
    code = (
        "import sys, allocator.cli; sys.argv[1:] = ['report', 'p.csv', '--prices', '\\u6771\\u4eac']\n"
        "try: allocator.cli.main()\n"
        "finally: assert not {'arch', 'numba', 'torch'} & set(sys.modules)"
    )
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "cp1252"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | legacy, check=True)
    assert "<h1>東京</h1>" in (tmp_path / "reports/p/report.html").read_text("utf-8")
