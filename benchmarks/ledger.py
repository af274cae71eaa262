"""`backtest` and `backtest_signals` beside vectorbt's warm `from_orders`, on one thread."""

import numpy as np
import pandas as pd
import vectorbt
from common import random_prices, real_stocks, seconds, table

import allocator

ORDERS = {"size_type": "targetpercent", "freq": "1D"}


def portfolio(prices: pd.DataFrame, kind: str, every: int) -> list[str]:
    (rows, assets), dates = prices.shape, prices.index[::every]
    weights = pd.DataFrame(np.random.default_rng(1).dirichlet(np.ones(assets), len(dates)), dates, prices.columns)
    sizes = weights.reindex(prices.index)

    def peer(fees: float = 0.001) -> pd.Series:
        options = {"group_by": True, "cash_sharing": True, "call_seq": "auto"}
        return vectorbt.Portfolio.from_orders(prices, sizes, fees=fees, **options, **ORDERS).value()

    np.testing.assert_allclose(allocator.backtest(weights, prices, 0, delay=0).wealth, peer(0) / 100, rtol=1e-6)
    return row(
        f"`backtest`, {assets} {kind} × {rows:,} days, every {every}",
        seconds(peer, 3),
        seconds(lambda: allocator.backtest(weights, prices, delay=0).wealth, 15),
    )


def signals(rows: int, count: int) -> list[str]:
    prices = random_prices(rows, 1).iloc[:, 0]
    positions = pd.DataFrame({lag: (prices > prices.shift(lag % 1000 + 2)).astype(float) for lag in range(count)})

    def peer(fees: float = 0.001) -> tuple[pd.Series, pd.Series]:
        result = vectorbt.Portfolio.from_orders(prices, positions, fees=fees, **ORDERS)
        return result.sharpe_ratio(), result.max_drawdown()

    np.testing.assert_allclose(
        allocator.backtest_signals(positions, prices, 0, delay=0)["max_drawdown"], -peer(0)[1], rtol=1e-6
    )
    return row(
        f"`backtest_signals`, {count:,} × {rows:,} days",
        seconds(peer, 3),
        seconds(lambda: allocator.backtest_signals(positions, prices, delay=0), 15),
    )


def row(label: str, peer: float, ours: float) -> list[str]:
    return [label, f"{peer * 1e3:,.1f}", f"{ours * 1e3:,.2f}", f"{peer / ours:.0f}"]


if __name__ == "__main__":
    cases = [
        (portfolio, random_prices(8300, 20), "assets", 21),
        (portfolio, real_stocks(), "real stocks", 21),
        (portfolio, random_prices(5040, 500), "assets", 1),
        (signals, 5040, 1000),
    ]
    table(["Work", "vectorbt, ms", "allocator, ms", "Times faster"], (work(*sizes) for work, *sizes in cases))
