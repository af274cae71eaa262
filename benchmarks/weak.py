"""Strategies on many weak quarterly predictors: the networks' out-of-sample R² beside ridge regression's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import arguments, table
from joblib import Parallel, delayed
from scipy.signal import lfilter
from statsmodels.datasets import macrodata

import allocator

Case = tuple[dict[str, Any], pd.DataFrame]
INPUTS, QUARTERS = 15, 280


def strategy(inputs: list[str], series: dict[str, Any], lookbacks: list[int]) -> dict[str, Any]:
    return {
        "assets": {"stocks": {"returns": "stocks"}},
        "cash": {"returns": "bills"},
        "series": dict.fromkeys(inputs, series),
        "forecast": {"inputs": inputs, "lookbacks": lookbacks},
        "walk_forward": {"start": "1980-01-01"},
    }


def real(folder: Path) -> Iterator[Case]:
    """Each of twelve US industries, on eleven series of the US economy that are a quarter old."""
    economy = macrodata.load_pandas().data.drop(columns=["year", "quarter", "pop"])
    economy.index = pd.date_range("1959-03-31", periods=len(economy), freq="QE")
    returns = (1 + allocator.read_table(folder / "us_portfolios_monthly.csv")).resample("QE").prod() - 1
    for industry in returns.loc[:, "NoDur":"Other"]:
        data = economy.assign(stocks=returns[industry], bills=returns["RF"])
        yield strategy(list(economy), {"lag": 1}, [4]), data


def generated(share: float, worlds: int) -> Iterator[Case]:
    """Persistent, correlated inputs that together explain `share` of the variance."""
    for seed in range(worlds):
        random = np.random.default_rng(seed)
        shocks = random.standard_normal((QUARTERS, INPUTS)) + 0.7 * random.standard_normal((QUARTERS, 1))
        inputs = pd.DataFrame(lfilter([1], [1, -0.9], shocks, axis=0)).add_prefix("x")
        signal = (inputs @ random.standard_normal(INPUTS)).shift(fill_value=0)
        returns = signal / signal.std() * share**0.5 + random.standard_normal(QUARTERS) * (1 - share) ** 0.5
        data = inputs.assign(stocks=0.02 + 0.07 * returns, bills=0.005)
        dates = pd.date_range("1950-03-31", periods=QUARTERS, freq="QE")
        yield strategy(list(inputs), {"lag": 0, "kind": "given"}, []), data.set_axis(dates)


def r2(case: Case, model: str) -> float:
    return allocator.run(*case, model=model, jobs=1).metrics["out_of_sample_r2"]


def main() -> None:
    options = arguments(__doc__, seeds=12, data=True).parse_args()
    groups = {"US industries on the economy": real(options.data)}
    groups |= {f"Generated, {share:.0%} predictable": generated(share, options.seeds) for share in (0.05, 0.1)}

    def row(name: str, cases: list[Case]) -> list[str]:
        own, ridge = (
            np.array(Parallel(-1)(delayed(r2)(case, model) for case in cases)) for model in ("unified", "ridge")
        )
        return [name, *(f"{value:z.1%}" for value in (np.median(own), np.median(ridge), (own - ridge).min()))]

    table(
        ["Predictors", "Default", "Ridge", "Worst shortfall"], (row(name, list(each)) for name, each in groups.items())
    )


if __name__ == "__main__":
    main()
