"""Backtest a ten-year Treasury from FRED's yields: python bond_backtest.py [FILE with DGS10 and DGS3MO]."""

import sys

import allocator

strategy = allocator.Strategy(
    name="Ten-year Treasury",
    data={"frequency": "monthly"},
    series={"DGS10": {"fred": "DGS10"}, "DGS3MO": {"fred": "DGS3MO"}},
    assets={"treasury": {"yield": "DGS10", "maturity": 10}},
    cash={"rate": "DGS3MO"},
    forecast={"horizon": 6},
    portfolio={"rule": "sign", "long_only": False},
)
result = allocator.run(strategy, data=sys.argv[1:] or None)
print(result)
print("Report in", result.save("reports/bond_backtest"))
