"""A ranking strategy from prices to wealth, beside bt and vectorbt; a sweep of it; and alphalens's figures."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import alphalens
import bt
import numpy as np
import pandas as pd
import vectorbt
from common import process, random_prices, real_stocks, seconds, table

import allocator

DAYS, LOOKBACK = 5040, 252


def strategy(prices: pd.DataFrame, top: int, cost_bps: float = 10) -> dict[str, Any]:
    return {
        "assets": {name: {"price": name} for name in prices},
        "signals": {"momentum": f"change(price, {LOOKBACK})"},
        "portfolio": {"rule": "rank", "signal": "momentum", "top": top, "delay": 0},
        "costs": {"trade_bps": cost_bps},
    }


def weights(prices: pd.DataFrame, top: int) -> pd.DataFrame:
    """The quickest way that we know to give either peer its targets."""
    month_ends = prices.index[:-1][prices.index.month[1:] != prices.index.month[:-1]]
    momentum = (prices.loc[month_ends] / prices.shift(LOOKBACK).loc[month_ends]).dropna(how="all")
    return (momentum.rank(axis=1, ascending=False) <= top) / top


def in_vectorbt(prices: pd.DataFrame, top: int, fees: float = 0.001) -> pd.Series:
    options = {"size_type": "targetpercent", "group_by": True, "cash_sharing": True, "call_seq": "auto", "freq": "1D"}
    return vectorbt.Portfolio.from_orders(
        prices, weights(prices, top).reindex(prices.index), fees=fees, **options
    ).value()


def in_bt(prices: pd.DataFrame, top: int, fees: float = 0.001) -> pd.Series:
    steps = [bt.algos.WeighTarget(weights(prices, top).replace(0, np.nan)), bt.algos.Rebalance()]
    options = {
        "initial_capital": 100.0,
        "integer_positions": False,
        "commissions": (lambda count, price: fees * abs(count) * price) if fees else None,
    }
    test = bt.Backtest(bt.Strategy("rank", steps), prices, **options)
    test.run()
    return test.strategy.prices


def race(label: str, prices: pd.DataFrame, top: int) -> list[str]:
    ours = allocator.run(strategy(prices, top, 0), prices).wealth
    for peer in (in_vectorbt, in_bt):
        np.testing.assert_allclose(peer(prices, top, 0).loc[ours.index] / 100, ours, rtol=1e-6)
    own = seconds(lambda: allocator.run(strategy(prices, top), prices).metrics, 9)
    peers = [seconds(lambda: in_bt(prices, top), 3), seconds(lambda: in_vectorbt(prices, top))]
    return [label, f"{own:.3f}", *(f"{peer:.2f} ({peer / own:.1f} times)" for peer in peers)]


def sweep(assets: int) -> list[str]:
    """The whole command, with its page and stored trials."""
    momentum = ",".join(f'"change(price, {10 * step})"' for step in range(2, 42))
    trend = ",".join(f'"price > mean(price, {10 * step})"' for step in range(2, 27))
    with tempfile.TemporaryDirectory() as name:
        (prices := random_prices(DAYS, assets).round(4)).to_csv((folder := Path(name)) / "prices.csv")
        lines = ['data.files = "prices.csv"', f'portfolio = {{ signal = "price", top = {max(assets // 10, 3)} }}']
        (folder / "s.toml").write_text("\n".join([*lines, *(f'assets.{one}.price = "{one}"' for one in prices)]))
        varied = ["--vary", f"portfolio.signal={momentum}", "--vary", f"portfolio.hold_if={trend}"]
        elapsed, megabytes, _ = process([sys.executable, "-m", "allocator", "sweep", "s.toml", *varied], folder)
    return [str(assets), f"{elapsed:.1f} s", f"{megabytes:,.0f} MB"]


def check_against_alphalens(prices: pd.DataFrame) -> None:
    result = allocator.run(strategy(prices, 4), prices)
    ours, dates = result.evidence.signals["momentum"], result.weights.index
    days = pd.bdate_range("2000", periods=len(dates))  # it needs a regular calendar
    signal, traded = (frame.loc[dates].set_axis(days) for frame in (result.signals["momentum"], prices))
    with contextlib.redirect_stdout(io.StringIO()):
        data = alphalens.utils.get_clean_factor_and_forward_returns(
            signal.stack(), traded, periods=[1], filter_zscore=None
        )
    found = alphalens.performance
    np.testing.assert_allclose(found.factor_information_coefficient(data).mean(), ours.information[1].value)
    np.testing.assert_allclose(12 * found.mean_return_by_quantile(data)[0].iloc[:, 0], ours.quantiles)
    np.testing.assert_allclose(found.quantile_turnover(data["factor_quantile"], 5).mean(), ours.turnover)


if __name__ == "__main__":
    check_against_alphalens(real_stocks())
    cases = [
        ("500 assets × 5,040 days, top 50", random_prices(DAYS, 500), 50),
        ("20 real stocks × 8,313 days, top 4", real_stocks(), 4),
    ]
    table(["Seconds", "allocator", "bt", "vectorbt"], (race(*case) for case in cases))
    table(["1,000 formula variants; assets", "Time", "Memory"], map(sweep, (31, 500)))
