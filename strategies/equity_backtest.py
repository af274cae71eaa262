"""Backtest being in or out of SPY on Yahoo's prices: python equity_backtest.py [FILE with SPY]."""

import sys

import allocator

strategy = allocator.Strategy(
    name="S&P 500, long or flat",
    series={"SPY": {"yahoo": "SPY"}},
    assets={"SPY": {"price": "SPY"}},
    portfolio={"rule": "sign", "long_only": True},
)
result = allocator.run(strategy, data=sys.argv[1:] or None)
print(result)
print("Report in", result.save("reports/equity_backtest"))
