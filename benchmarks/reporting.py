"""`allocator report` beside quantstats, as whole processes, on 30 years of daily data with a benchmark."""

import statistics
import sys
import tempfile
from pathlib import Path

import empyrical
import numpy as np
import quantstats
from common import process, random_prices, table

import allocator

PEER = """
import logging, warnings, pandas, quantstats
warnings.simplefilter("ignore")
logging.disable()
returns = pandas.read_csv("prices.csv", index_col=0, parse_dates=True).pct_change().dropna()
quantstats.reports.html(returns["A0"], returns["A1"], output="peer.html")
"""


def main() -> None:
    prices = random_prices(7560, 2)
    own, other = (prices[name].pct_change().dropna() for name in prices)
    expected = {
        "annualized_return": empyrical.annual_return(own),
        "max_drawdown": -empyrical.max_drawdown(own),
        "volatility": empyrical.annual_volatility(own),
        "sharpe_ratio": quantstats.stats.sharpe(own),
        "sortino_ratio": quantstats.stats.sortino(own),
        "calmar_ratio": empyrical.calmar_ratio(own),
        "value_at_risk": -empyrical.value_at_risk(own),
        # empyrical rounds the tail to whole periods, so it gets a sample whose twentieth is a whole number.
        "expected_shortfall": -empyrical.conditional_value_at_risk(np.repeat(own.to_numpy(), 20)),
        "alpha": empyrical.alpha(own, other),
        "beta": empyrical.beta(own, other),
    }
    found = allocator.tearsheet(prices, prices="A0", benchmark="A1").metrics
    np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), rtol=1e-9)
    print(f"All {len(expected)} measures agree with empyrical's or quantstats'.")

    commands = {
        "peer.html": ["-c", PEER],
        "out/report.html": [
            "-m",
            "allocator",
            "report",
            "prices.csv",
            "--prices",
            "A0",
            "--benchmark",
            "A1",
            "--out",
            "out",
        ],
    }
    with tempfile.TemporaryDirectory() as name:
        prices.to_csv((folder := Path(name)) / "prices.csv")
        peer, ours = (
            statistics.median(process([sys.executable, *command], folder)[0] for _ in range(5))
            for command in commands.values()
        )
        sizes = [(folder / page).stat().st_size / 1000 for page in commands]
    table(
        ["quantstats", "allocator", "Times faster"],
        [[f"{peer:.2f} s, {sizes[0]:.0f} KB", f"{ours:.2f} s, {sizes[1]:.0f} KB", f"{peer / ours:.1f}"]],
    )


if __name__ == "__main__":
    main()
