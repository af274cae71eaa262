"""A deposit or withdrawal in the ledger. `trading` explains `slope`, `offset`, `illiquidity` and `log`."""

from typing import Any

from allocator.costs import CostRates
from allocator.ledger.state import Positions, called
from allocator.ledger.trading import record, whole_cost

_NEARLY_ALL = 0.9  # of the account; a larger withdrawal leaves no mix worth steering


@called
def rescale(held: Positions, account: Any, factor: float) -> None:
    account.cash, account.unplaced = account.cash * factor, account.unplaced * factor
    for i in range(len(held.units)):
        held.units[i] *= factor
        held.unsettled_units[i] *= factor


@called
def must_wait(held: Positions, wealth: float, flow: float) -> bool:
    """Whether too much has no price for the rest to take the flow."""
    unpriced = 0.0
    for i in range(len(held.units)):
        unpriced += abs(held.units[i] * held.price[i]) if held.missing[i] else 0.0
    return unpriced > (wealth + min(flow, 0.0)) / 2 and unpriced > 0


@called
def cost_of_closing(held: Positions, rates: CostRates, size: float, illiquidity: Any, log: Any) -> float:
    """In money."""
    total = 0.0
    for i in range(len(held.units)):
        if held.units[i] != 0:
            change = -held.units[i] * held.price[i]
            cost = min(whole_cost(change, rates, i, size, illiquidity), abs(change))
            record(log, i, change, cost, size)
            total += cost
    return total * size


@called
def book(held: Positions, account: Any, wealth: float, flow: float) -> float:
    """Put money into cash or take it out. Returns the flow in units; a deposit makes those larger."""
    if flow > 0:
        size = account.size + flow / wealth
        rescale(held, account, account.size / size)
        account.size = size
    account.cash += flow / account.size
    return flow / account.size


@called
def let_drift(
    held: Positions, cash_growth: float, carry: int, row: int, opening: Any, traded: Any, target: Any
) -> None:
    """Put into `target` what the weights `traded` at the `opening` prices have become, had nothing touched them."""
    whole = cash_growth
    for i in range(len(target)):
        weight = traded[i] if traded[i] == traded[i] else 0.0
        target[i] = weight * held.price[i] / opening[i] if opening[i] > 0 else weight
        whole += target[i] - weight * cash_growth
    for i in range(len(target)):
        is_gone = held.missing[i] > carry or row >= held.exit_row[i] or held.sold_on[i] > 0
        target[i] = 0.0 if is_gone or whole <= 0 else target[i] / whole


@called
def place(
    held: Positions, account: Any, wealth: float, flow: float, target: Any, weights: Any, slope: Any, offset: Any
) -> None:
    """Aim to invest or raise a booked flow, with any unplaced cash, and to trade nothing else.

    A deposit goes to what is below its target and a withdrawal comes from what is above, cash included, each moving
    the same part of the way. With shorts or debt, or with too little room for that, all keep their `weights`.
    """
    flow += account.unplaced
    side, before = (1.0 if flow > 0 else -1.0), wealth - flow
    steers, cash_target, room = -flow < _NEARLY_ALL * before, 1.0, 0.0
    for i in range(len(slope)):
        position = held.units[i] * held.price[i]
        steers = steers and target[i] >= 0 and position >= 0
        cash_target -= 0.0 if held.missing[i] and position == 0 else target[i]
        slope[i] = 0.0 if held.missing[i] else max(side * (target[i] * wealth - position), 0.0)
        room += slope[i]
    room += max(side * (cash_target * wealth - account.cash + flow), 0.0)
    if not (steers and cash_target > -1e-9 and room > abs(flow) * (1 - 1e-9)):
        room = 1.0
        for i in range(len(slope)):
            slope[i] = 0.0 if held.missing[i] else weights[i]
            room -= weights[i] - slope[i]
    for i in range(len(slope)):
        slope[i] /= room
        offset[i] = held.units[i] * held.price[i] - slope[i] * before
