"""The G7 strategy on month-end data in dollars, 1992 to 2017-11, after costs, beside three baselines.

The forecast, rule and costs are those of strategies/g7.toml.
"""

from pathlib import Path

import pandas as pd
from common import arguments, table
from markets import g7_table
from universes import g7_strategy, sixty_forty

import allocator
from allocator.report.formats import MEASURES, SUMMARY

STRATEGY = allocator.Strategy.from_file(Path(__file__).parents[1] / "strategies" / "g7.toml").replace(
    series={}, **g7_strategy(hedged=False)
)


def main() -> None:
    options = arguments(__doc__, seeds=10, data=True).parse_args()
    data = g7_table(options.data)
    runs = [allocator.run(STRATEGY, data, seed=seed) for seed in range(options.seeds)]
    seeds = pd.DataFrame([run.metrics for run in runs])
    columns = {
        "Networks, median": seeds.median(),
        "The prior alone": pd.DataFrame([run.baselines["prior"].metrics for run in runs]).median(),
        "Markowitz on historical means": runs[0].baselines["historical_mean"].metrics,
        "Equal weights": runs[0].baselines["equal_weights"].metrics,
        "60/40": allocator.run(STRATEGY.replace(forecast=None), data, rule=sixty_forty).metrics,
    }
    table(
        ["", *columns],
        ([MEASURES[key].label, *(MEASURES[key].show(c[key]) for c in columns.values())] for key in SUMMARY),
    )
    print(f"\nThe networks' Sharpe ratio ran from {seeds.sharpe_ratio.min():.2f} to {seeds.sharpe_ratio.max():.2f}.")


if __name__ == "__main__":
    main()
