"""Every command and public function at a usual size and at ten times that, each in a process of its own.

Commands are timed whole, and functions after one warm-up call on a small input.
"""

import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import process, random_prices, table

import allocator

DAYS = 5040
COMMANDS = {
    "inspect": "inspect prices.csv",
    "init": "init prices.csv --out drafted.toml",
    "run": "run strategy.toml",
    "rebalance": "rebalance strategy.toml --holdings held.csv --cash 1e7 --as-of {last}",
    "audit, 19 shuffles": "audit strategy.toml --shuffles 19",
    "sweep, 8 trials": "sweep strategy.toml --vary seed=0,1 --vary portfolio.risk_aversion=2,5,10,20",
    "run, a ranking rule": "run ranking.toml",
    "compare, that and the default": "compare ranking.toml strategy.toml",
    "report": "report prices.csv --prices A0 --benchmark A1",
}


def workspace(folder: Path, assets: int) -> str:
    """Twenty daily years, the default portfolio and a ranking rule. Returns the last date."""
    folder.mkdir()
    (prices := random_prices(DAYS, assets).round(4)).to_csv(folder / "prices.csv")
    lines = [f'{name}.price = "{name}"' for name in prices]
    head = 'data.files = ["prices.csv"]\nportfolio = { rule = "markowitz" }\n[assets]\n'
    (folder / "strategy.toml").write_text(head + "\n".join(lines), encoding="utf-8")
    ranking = head.replace('rule = "markowitz"', 'signal = "change(price, 252)", top = 0.1')
    (folder / "ranking.toml").write_text(ranking + "\n".join(lines), encoding="utf-8")
    (folder / "held.csv").write_text("symbol,quantity\nA0,100\n", encoding="utf-8")
    return f"{prices.index[-1]:%Y-%m-%d}"


def backtest(assets: int) -> Callable[[], object]:
    prices = random_prices(DAYS, assets)
    weights = prices.iloc[::21] * 0 + 1 / assets
    return lambda: (result := allocator.backtest(weights, prices), result.metrics, result.weights)


def backtest_signals(count: int) -> Callable[[], object]:
    prices = random_prices(DAYS, 1).iloc[:, 0]
    positions = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (DAYS, count)), prices.index, copy=False)
    return lambda: allocator.backtest_signals(positions, prices)


def measures(rows: int) -> Callable[[], object]:
    returns, functions = random_prices(rows, 1).iloc[:, 0].pct_change(), allocator.metrics
    single = functions.annualized_return, functions.max_drawdown, functions.sharpe_ratio
    paired = functions.hit_rate, functions.realized_potential
    return lambda: ([measure(returns) for measure in single], [measure(returns.shift(), returns) for measure in paired])


def markowitz(assets: int) -> Callable[[], object]:
    returns, rule = random_prices(505, assets).pct_change().iloc[1:], allocator.Markowitz(max_weight=0.1)
    return lambda: rule.weights(returns.mean() * 252, allocator.estimate_covariance(returns))


def cleaning(rows: int) -> Callable[[], object]:
    x = np.random.default_rng(0).standard_normal((rows, 40))
    return lambda: (
        allocator.CleaningForecaster(random_state=0).fit(x[:, 1:], x[:, 0] + x[:, 1] * x[:, 2]).predict(x[:, 1:])
    )


def vgbp(rows: int) -> Callable[[], object]:
    from chaotic_series import mackey_glass

    series = mackey_glass(17, rows)
    return lambda: allocator.VGBPForecaster(random_state=0).fit(series).forecast(series)


def sizing(assets: int) -> Callable[[], object]:
    from allocator.costs import CostRates
    from allocator.orders.sizing import Account, Mandate, size_orders

    random, ones = np.random.default_rng(0), np.ones(assets)
    account = Account(
        random.integers(0, 30, assets) * ones,
        1e4,
        random.uniform(5, 500, assets),
        ones,
        CostRates.free(assets).plus(trade=1e-3),
        1.0,
    )
    mandates = [Mandate(weights) for weights in random.dirichlet(ones, 10)]  # cash binds for only some
    return lambda: [size_orders(account, mandate) for mandate in mandates]


FUNCTIONS = {
    "`backtest`, assets": (backtest, 50),
    "`backtest_signals`, signals": (backtest_signals, 1000),
    "five `metrics`, days": (measures, DAYS),
    "`estimate_covariance` and `Markowitz.weights`, assets": (markowitz, 100),
    "`CleaningForecaster`, rows of 39 inputs": (cleaning, 1000),
    "`VGBPForecaster`, points": (vgbp, 500),
    "sizing orders for ten targets, assets": (sizing, 500),
}


def cell(seconds: float, megabytes: float) -> str:
    return f"{seconds:.3g} s, {megabytes:,.0f} MB"


def commands(root: Path) -> Iterator[list[str]]:
    last = [workspace(root / str(assets), assets) for assets in (31, 310, 500)][-1]

    def timed(line: str, assets: int) -> str:
        return cell(
            *process([sys.executable, "-m", "allocator", *shlex.split(line.format(last=last))], root / str(assets))[:2]
        )

    timed("demo", 31)  # compiles
    yield ["`import allocator`", cell(*process([sys.executable, "-c", "import allocator"], root)[:2]), ""]
    yield from ([f"`{line}`", timed(line, 31), ""] for line in ("--help", "demo", "fetch strategy.toml"))
    yield from ([f"`{name}`", timed(line, 31), timed(line, 310)] for name, line in COMMANDS.items())
    yield ["`run`, 500 assets", "", timed(COMMANDS["run"], 500)]


def functions() -> Iterator[list[str]]:
    for name, (_, size) in FUNCTIONS.items():
        runs = (
            process([sys.executable, Path(__file__).name, name, count], Path(__file__).parent)
            for count in (size, 10 * size)
        )
        yield [f"{name}: {size:,}", *(cell(float(output), megabytes) for _, megabytes, output in runs)]


if __name__ == "__main__" and len(sys.argv) > 1:
    prepare = FUNCTIONS[sys.argv[1]][0]
    prepare(60)()
    work, start = prepare(int(sys.argv[2])), time.perf_counter()
    work()
    print(time.perf_counter() - start)
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        table(["Command, on 20 daily years", "31 assets", "310 assets"], commands(Path(name)))
    table(["Function and usual size", "Usual", "Ten times"], functions())
