"""Leaving out the trades that are not worth a fixed fee. `trading` explains `slope` and `offset`."""

from typing import Any

from allocator.costs import CostRates
from allocator.ledger.state import Positions, called
from allocator.ledger.trading import wanted, whole_cost

_SPARE = 1.25  # a seller must hold this much more than is needed, to pay for the larger sale


@called
def drop_small(
    held: Positions,
    rates: CostRates,
    account: Any,
    wealth: float,
    slope: Any,
    offset: Any,
    illiquidity: Any,
    change: Any,
) -> float:
    """Make no trade under the least order beside its fee, unless it closes a position or cash needs it.

    What those would have bought or sold on balance is pooled in the largest of them. The purchases that remain then
    take up the rest and the costs. Without any, sales do as far as cash cannot. `change` is room to work in.
    Returns the cash that would have been left had every trade been made.
    """
    least, fee = max(account.min_order, rates.fixed) / account.size, rates.fixed / account.size
    enough, count, rest, cash = least + fee, len(slope), 0.0, account.cash
    for i in range(count):
        change[i] = wanted(held, wealth, slope, offset, i)
        cash -= change[i]
        if abs(change[i]) < enough and not (_closes(held, change, i) and abs(change[i]) > 2 * fee):
            rest, change[i] = rest + change[i], 0.0
    step = enough if rest > 0 else -enough
    for _ in range(int(min(rest / step, count))):
        taker = _neediest(held, wealth, slope, offset, change, step)
        if taker < 0:
            break
        change[taker], rest = step, rest - step

    side = total = spare = 0.0
    is_short = False  # of cash, so that sellers have been added
    for _ in range(2 * count + 1):
        bought = sold = left = costs = 0.0
        for i in range(count):
            bought, sold = bought + max(change[i], 0.0), sold + _reducible(held, change, i)
            left += _left(held, change, i)
            costs += whole_cost(change[i], rates, i, account.size, illiquidity) if change[i] else 0.0
        spare = rest - costs
        side, total = (1.0, bought) if bought else (-1.0, sold if spare > 0 else left)
        if total and (bought or spare > 0):
            smallest = _smallest(held, change, side)
            if is_short or abs(change[smallest]) * (1 + side * spare / total) >= least * (1 - 1e-9):
                break
            rest, change[smallest] = rest + change[smallest], 0.0
        elif spare + max(cash, 0.0) > -1e-13 * wealth:
            total = 0.0
            break
        elif left > -spare * _SPARE:
            break
        else:
            needed = spare * _SPARE + left - fee
            seller = _neediest(held, wealth, slope, offset, change, needed)
            if seller < 0:  # no one position is large enough
                return cash
            change[seller], rest, is_short = needed / 2, rest - needed / 2, True

    for i in range(count):
        part = max(change[i], 0.0) if side > 0 else _reducible(held, change, i) if spare > 0 else _left(held, change, i)
        slope[i] = part / total if total else 0.0
        offset[i] = 0.0 if _closes(held, change, i) else held.units[i] * held.price[i] + change[i]
        offset[i] += slope[i] * (rest - wealth)
    return cash


@called
def _closes(held: Positions, change: Any, asset: int) -> bool:
    return abs(held.units[asset] * held.price[asset] + change[asset]) <= 1e-12 * abs(change[asset])


@called
def _left(held: Positions, change: Any, asset: int) -> float:
    """Of a long position that is being sold."""
    is_sold = change[asset] < 0 and not _closes(held, change, asset)
    return max(held.units[asset] * held.price[asset] + change[asset], 0.0) if is_sold else 0.0


@called
def _reducible(held: Positions, change: Any, asset: int) -> float:
    """A sale, unless it closes its position."""
    return 0.0 if _closes(held, change, asset) else max(-change[asset], 0.0)


@called
def _smallest(held: Positions, change: Any, side: float) -> int:
    found, smallest = -1, 1e300
    for i in range(len(change)):
        size = change[i] if side > 0 else _reducible(held, change, i)
        if 0 < size < smallest:
            found, smallest = i, size
    return found


@called
def _neediest(held: Positions, wealth: float, slope: Any, offset: Any, change: Any, step: float) -> int:
    """Of the assets that are not traded but could be by `step`, the one that most wanted to go that way, or -1."""
    found, most = -1, -1e300
    for i in range(len(change)):
        position, need = held.units[i] * held.price[i], wanted(held, wealth, slope, offset, i) * step
        is_free = change[i] == 0 and not held.missing[i] and position * (position + step) >= 0
        if is_free and need > most and (need > 0 or (step < 0 and position > 0)):
            found, most = i, need
    return found
