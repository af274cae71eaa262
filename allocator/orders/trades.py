"""Choosing the method that turns target weights into trades."""

from dataclasses import replace

import numpy as np

from allocator.orders.household import Household
from allocator.orders.sizing import Mandate, size_orders


def compute_trades(household: Household, mandate: Mandate) -> np.ndarray:
    """Return the signed quantity to trade, by account and symbol."""
    if not _needs_solver(household):
        return _size_single_account(household, mandate)
    from allocator.orders.spreading import spread_orders  # imported here because it loads HiGHS

    trades = spread_orders(household, mandate)
    if _needs_solver(household.after(trades)):
        return trades
    # The last equivalent is sold, so the next rebalance sizes without the solver. These orders must agree with it.
    equivalent_sales = trades * (np.arange(trades.shape[1]) >= len(mandate.weights))
    return equivalent_sales + _size_single_account(household.after(equivalent_sales), mandate)


def _needs_solver(household: Household) -> bool:
    """Return False for one account that may buy the assets themselves, and holds nothing else."""
    member, asset_count = household.members[0], household.asset_of.max() + 1
    has_equivalents = household.quantities[:, asset_count:].any() or member.may_buy[asset_count:].any()
    return bool(len(household.members) > 1 or has_equivalents or not member.may_buy[:asset_count].all())


def _size_single_account(household: Household, mandate: Mandate) -> np.ndarray:
    buy_only = mandate.buy_only or not household.members[0].may_sell
    trades = np.zeros(household.quantities.shape)
    trades[0, : len(mandate.weights)] = size_orders(household.pooled, replace(mandate, buy_only=buy_only))
    return trades
