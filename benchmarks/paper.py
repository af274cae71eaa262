"""Zimmermann and Neuneier's German bond experiment, over many seeds, on month-end yields."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import arguments, table
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import allocator
from allocator import metrics

STRATEGY = allocator.Strategy.from_file(Path(__file__).parents[1] / "strategies" / "german_bond.toml")
HORIZON = 6
PUBLISHED = {"members": 1, "epochs": 300, "folds": 0, "sparsity": 0, "averaging": False, "noise_floor": 0}
# Both take the same step per pattern: the classical rule's 0.2 is on the mean gradient of 20.
MODELS: dict[str, dict[str, Any]] = {
    "Classical": {"model": "classical", "shrink": False, "network": PUBLISHED | {"learning_rate": 0.2}},
    "Unified": {"model": "unified", "shrink": False, "network": PUBLISHED | {"learning_rate": 0.01, "cleaning": 1}},
    "This project's default": {},
}


def forecasts(data: pd.DataFrame, outcome: str, model: dict[str, Any], seed: int) -> tuple[pd.Series, pd.Series]:
    strategy = STRATEGY.replace(
        assets={"bund": {"yield": "de_yield_10y_eom", "maturity": 10, "coupons": 1}},
        forecast=STRATEGY.forecast.replace(outcome=outcome, **model),
    )
    found = allocator.run(strategy, data, seed=seed, jobs=1).comparison.forecasts
    return found.values["bund"], found.outcomes["bund"]


def measures(forecast: Any, outcome: pd.Series) -> np.ndarray:
    profit = metrics.average_yearly_profit(forecast, outcome, HORIZON, 12)
    return 100 * np.array([metrics.hit_rate(forecast, outcome), metrics.realized_potential(forecast, outcome), profit])


def cell(values: np.ndarray) -> str:
    return "{:.0f} / {:.0f} / {:.1f}".format(*values)


def main() -> None:
    parser = arguments(__doc__, seeds=100, data=True)
    parser.add_argument("--chart", type=Path, default=Path("reports/paper.png"))
    options = parser.parse_args()
    data = allocator.read_table(options.data / "g7_monthly.csv")
    rows: dict[str, list[str]] = {"Paper, classical": ["66 / 44 / 4.5"] * 2, "Paper, unified": ["81 / 75 / 8.5"] * 2}
    figure = Figure(figsize=(10, 3.6), layout="constrained")

    for kind, axes in zip(("excess", "total"), figure.subplots(1, 2), strict=True):
        for colour, (name, model) in enumerate(MODELS.items()):
            runs = Parallel(-1)(delayed(forecasts)(data, kind, model, seed) for seed in range(options.seeds))
            seeds, outcome = np.array([forecast for forecast, _ in runs]), runs[0][1]
            scores = np.array([measures(forecast, outcome) for forecast in seeds])
            rows.setdefault(f"{name}, median", []).append(cell(np.median(scores, axis=0)))
            if model:
                rows.setdefault(f"{name}, luckiest seed", []).append(cell(scores[scores[:, 2].argmax()]))
                rows.setdefault(f"{name}, mean of the networks", []).append(cell(measures(seeds.mean(axis=0), outcome)))
            error = np.median(np.sqrt(np.mean((seeds - outcome.to_numpy()) ** 2, axis=1)))
            rows.setdefault(f"{name}, median RMS error", []).append(f"{100 * error:.2f}")
            paths = 100 * np.cumsum(np.where(seeds > 0, 1, -1) * outcome.to_numpy() / HORIZON, axis=1)
            low, middle, high = np.quantile(paths, [0.05, 0.5, 0.95], axis=0)
            axes.plot(outcome.index, middle, color=f"C{colour}", label=name)
            axes.fill_between(outcome.index, low, high, color=f"C{colour}", alpha=0.15, linewidth=0)
        rows.setdefault("Always long", []).append(cell(measures(1.0, outcome)))
        rows.setdefault("Perfect foresight", []).append(cell(measures(outcome, outcome)))
        axes.plot(100 * outcome.cumsum() / HORIZON, "k--", label="Always long")
        axes.set_title(f"Accumulated {kind} return, %: median and 90% of seeds", fontsize=10)
        axes.set_xticks(pd.date_range("1992", "1996", freq="YS"), range(1992, 1997))
    axes.legend(frameon=False)
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.chart, dpi=90)
    table(
        ["Hit rate / realized potential / yearly profit, %", "Excess return", "Total return"],
        ([name, *row] for name, row in rows.items()),
    )


if __name__ == "__main__":
    main()
