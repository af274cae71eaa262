"""One trade in the ledger: what it aims at, and what it costs.

Each new position is stated as `slope * V' + offset`, where V' is wealth after costs. `illiquidity` is the row's, by
asset. `log`, if it has rows, gets each trade and its cost in money. Without an account both are None, and
Numba then compiles none of what needs them.
"""

from typing import Any

import numpy as np

from allocator.band import idle_cash, rest_in_band, within_band
from allocator.costs import CostRates, impact_cost, trading_cost
from allocator.ledger.state import Positions, called, inlined

for _shared in (within_band, idle_cash, trading_cost, impact_cost):
    inlined(_shared)
called(rest_in_band)

_CRUMB = 1e-13  # of wealth


@inlined
def cost_of(change: float, slope: float, rates: CostRates, asset: int) -> tuple[float, float]:
    """What a trade costs, and how that grows with V', wealth after costs, if the position does so by `slope`."""
    return trading_cost(rates, asset, change, np), trading_cost(rates, asset, 1.0, np) * (
        slope if change > 0 else -slope
    )


@inlined
def after_costs(guess: float, wealth: float, cost: float, steepness: float) -> float:
    """Newton's step for V' = V - cost(V'). It is exact unless a trade changes its side, which a lone one cannot."""
    return guess + (wealth - cost - guess) / max(1 + steepness, 0.01)


@inlined
def whole_cost(change: float, rates: CostRates, asset: int, size: float, illiquidity: Any) -> float:
    """With the charges that only an account with a size pays."""
    cost = trading_cost(rates, asset, change, np)
    if illiquidity is not None and size > 0:
        cost += impact_cost(rates, asset, change, np) * illiquidity[asset] * size**0.5 + rates.fixed / size
    return cost


@inlined
def record(log: Any, asset: int, change: float, cost: float, size: float) -> None:
    if log is not None and len(log):
        log[asset, 0] += change * size
        log[asset, 1] += cost * size


@inlined
def aim(
    target: Any, held: Positions, wealth: float, band: float, cash_moved: bool, current: Any, slope: Any, offset: Any
) -> tuple[bool, float]:
    """Fill in `slope` and `offset`, and return whether a position cannot be traded, and the targets' sum.

    A position without a price stays, and its `target` becomes NaN.
    """
    total = unfilled = 0.0
    for i in range(len(target)):
        value, weight, unpriced = held.units[i] * held.price[i], target[i], held.missing[i] > 0
        slope[i], offset[i] = (0.0, value) if unpriced else (weight, 0.0)
        held.unfilled[i] = unpriced & ((value != 0) | (weight != 0))
        unfilled, total = unfilled + held.unfilled[i], total + weight
        target[i] = np.nan if unpriced else weight
    if band:
        for i in range(len(target)):
            current[i] = held.units[i] * held.price[i] / wealth
        rest_in_band(current, target, band, cash_moved, slope, offset)
        for i in range(len(target)):
            offset[i] *= 1.0 if held.missing[i] else wealth
    return unfilled > 0, total


@inlined
def shrink_longs(
    held: Positions,
    rates: CostRates,
    wealth: float,
    most: float,
    slope: Any,
    offset: Any,
    size: float,
    illiquidity: Any,
) -> None:
    """Keep the positions' sum within `most` times wealth, by shrinking the long ones that have a price."""
    slopes = offsets = longs = costs = 0.0
    for i in range(len(slope)):
        slopes, offsets = slopes + slope[i], offsets + offset[i]
        if illiquidity is not None:
            costs += whole_cost(wanted(held, wealth, slope, offset, i), rates, i, size, illiquidity)
        longs += 0.0 if held.missing[i] else max(slope[i] * wealth + offset[i], 0.0)
    excess = (slopes - most) * wealth + offsets
    if excess <= -max(0.001 * longs, costs):  # any nearer, and the costs could tip it over
        return
    for i in range(len(slope)):
        position = slope[i] * wealth + offset[i]
        if position <= 0 or held.missing[i]:
            continue
        if excess < longs:
            slope[i] -= position / longs * (slopes - most)
            offset[i] -= position / longs * offsets
        else:
            slope[i] = offset[i] = 0.0


@inlined
def wanted(held: Positions, wealth: float, slope: Any, offset: Any, asset: int) -> float:
    return slope[asset] * wealth + offset[asset] - held.units[asset] * held.price[asset]


@called
def _is_traded(held: Positions, wealth: float, slope: Any, offset: Any, asset: int) -> bool:
    return abs(slope[asset]) > _CRUMB or abs(offset[asset] - held.units[asset] * held.price[asset]) > _CRUMB * wealth


@inlined
def trade(
    held: Positions, rates: CostRates, wealth: float, slope: Any, offset: Any, size: float, illiquidity: Any, log: Any
) -> tuple[float, float, float]:
    """Solve for wealth after costs, and trade. Returns that wealth, the positions' value and the volume."""
    after = wealth
    for _ in range(50):  # two or three rounds in practice
        cost = steepness = 0.0
        for i in range(len(slope)):
            own, rise = cost_of(slope[i] * after + offset[i] - held.units[i] * held.price[i], slope[i], rates, i)
            cost, steepness = cost + own, steepness + rise
        if illiquidity is not None:
            for i in range(len(slope) if size > 0 else 0):
                change = wanted(held, after, slope, offset, i)
                impact = impact_cost(rates, i, change, np) * illiquidity[i] * size**0.5
                cost += impact + rates.fixed / size * _is_traded(held, wealth, slope, offset, i)
                steepness += 1.5 * impact * slope[i] / change if change != 0 else 0.0
        guess, after = after, after_costs(after, wealth, cost, steepness)
        if abs(wealth - cost - guess) <= 1e-14 * wealth:
            break
    if log is not None:
        for i in range(len(log)):
            if _is_traded(held, wealth, slope, offset, i):
                change = wanted(held, after, slope, offset, i)
                record(log, i, change, whole_cost(change, rates, i, size, illiquidity), size)
    invested = volume = 0.0
    for i in range(len(slope)):
        position = slope[i] * after + offset[i]
        change = abs(position - held.units[i] * held.price[i])
        volume += change if change > 1e-14 * abs(position) else 0.0
        invested += position
        held.units[i] = position / held.price[i] if position != 0 else 0.0
    return after, invested, volume
