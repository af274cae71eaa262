"""The sources of an account's gain, in money."""

import numpy as np
import pandas as pd

from allocator import periods
from allocator.ledger.ledger import Backtest
from allocator.simulation.plan import Plan


def attribute_gain(backtest: Backtest, plan: Plan) -> pd.Series:
    """Return the profit by (source, name), like `Backtest.attribution`. It adds up to the gain of the account.

    An asset's profit is its final position less its net purchases, plus the part of it that went into yearly fees,
    plus the settlement of any sale during a gap in its prices.
    """
    statement, account, holdings = backtest.statement, plan.strategy.account, backtest.holdings
    assert statement is not None and account is not None
    values = statement.values.to_numpy().copy()
    values[0] *= 1 - backtest.trading_costs[0]  # a statement starts before the opening trade
    positions = holdings.to_numpy() * values[:, None]
    if backtest.ruined:  # the last holdings are recorded as 0
        prices = plan.market.prices.ffill().loc[holdings.index[-2:]].to_numpy()
        positions[-1] = np.nan_to_num(positions[-2] * prices[1] / prices[0])

    trades, purchases = backtest.trades, np.zeros(positions.shape)
    cells = holdings.index.get_indexer(trades.index), holdings.columns.get_indexer(trades["symbol"])
    np.add.at(purchases, cells, np.where(trades["side"] == "buy", trades["value"], -trades["value"]))
    fee_factors = (1 - account.fee_bps / 1e4) ** -periods.years(backtest.pace, len(values) - 1) - 1
    fees = fee_factors @ (positions - purchases)[1:]
    cash_balances, settlements = values - positions.sum(axis=1), backtest.settlements

    profits = {
        "asset": settlements["profit"] + positions[-1] - purchases.sum(axis=0) + fees,
        "cash": pd.Series({"interest": cash_balances[:-1] @ backtest.cash_returns - settlements["interest"].sum()}),
        "cost": -pd.Series({source: cost for source, cost in statement.costs.items() if cost or source == "trading"}),
    }
    # The ledger records neither borrowing costs nor the debt after a ruin in money, so they are what remains.
    remainder = statement.metrics["gain"] - sum(amounts.sum() for amounts in profits.values())
    if backtest.ruined:
        profits["ruin"] = pd.Series({"debt": remainder})
    else:
        profits["cost"]["financing"] = round(remainder, 2)
    return pd.concat(profits)
