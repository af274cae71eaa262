"""The no-trade band, written once for the ledger and the orders. The functions also compile with Numba."""

from typing import Any

import numpy as np


def within_band(current: Any, target: Any, band: float) -> Any:
    """Whether a weight is near enough to be left alone. Opening or closing a position never is."""
    return (abs(target - current) < band) & (current * target > 0)


def idle_cash(band: float, cash_target: float) -> float:
    """How far cash may lie above its target weight. A fully invested portfolio allows only crumbs."""
    return max(min(band, abs(cash_target)), band / 10)


def rest_in_band(
    current: np.ndarray, target: np.ndarray, band: float, cash_moved: bool, slope: np.ndarray, offset: np.ndarray
) -> None:
    """State each new weight as `slope * v + offset`, where v is wealth after costs over wealth before.

    A position outside the band goes to its target. Those inside rest, except that they take up the cash which
    that leaves over or short: all that are off target on the needed side move the same part of the way to it.
    Cash thus ends on its target, unless nothing else trades, it is near enough, and `cash_moved` is false.
    A target of NaN marks an asset that cannot be traded; its `slope` and `offset` are not written.
    """
    held = wanted = under = over = 0.0
    cash_target, trades = 1.0, cash_moved
    for i in range(len(target)):
        if target[i] != target[i]:
            continue
        cash_target -= target[i]
        if within_band(current[i], target[i], band):
            held, wanted = held + current[i], wanted + target[i]
            under += max(target[i] - current[i], 0.0)
            over += max(current[i] - target[i], 0.0)
            slope[i], offset[i] = 0.0, current[i]
        else:
            trades |= target[i] != current[i]
            slope[i], offset[i] = target[i], 0.0

    spare = wanted - held
    if not trades and -min(band, abs(cash_target)) - 1e-12 < spare < idle_cash(band, cash_target):
        return
    for i in range(len(target)):
        if not within_band(current[i], target[i], band):
            continue
        gap = target[i] - current[i]
        if min(under, over) == 0 and abs(spare) < 1e-12:  # all are on target, and share the costs of the others
            slope[i], offset[i] = target[i], 0.0
        elif (gap > 0) == (spare > 0):
            share = gap / under if spare > 0 else -gap / over
            slope[i], offset[i] = share * wanted, current[i] - share * held
