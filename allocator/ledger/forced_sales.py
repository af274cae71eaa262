"""Sales of positions that have reached their end or have no price, and their settlement if prices resume.

Nobody can know during a gap whether prices will resume. So the position is sold at its last price, and the rule goes on
as after a delisting. The next real price settles that sale: the account bears the whole move across the gap, and
returns the interest that the proceeds earned. `trading` explains `illiquidity` and `log`.
"""

from typing import Any

from allocator.costs import CostRates
from allocator.ledger.state import Positions, called, inlined
from allocator.ledger.trading import record, whole_cost


@inlined
def sell_unpriced(
    held: Positions, account: Any, rates: CostRates, carry: int, row: int, illiquidity: Any, log: Any
) -> tuple[float, float, float]:
    """Close the positions that have ended, or lacked a price for over `carry` rows.

    Returns their net value, their gross value and the cost of the sales.
    """
    net = gross = costs = 0.0
    for i in range(len(held.units)):
        if ((held.missing[i] > carry) | (row >= held.exit_row[i])) and held.units[i] != 0:
            value = held.units[i] * held.price[i]
            cost = min(whole_cost(value, rates, i, account.size, illiquidity), abs(value))
            record(log, i, -value, cost, account.size)
            held.units[i], held.sold_on[i] = 0.0, row
            if row < held.exit_row[i] and value != cost:
                # As many units as the net proceeds pay for, so that restoring the position takes no other cash.
                held.unsettled_units[i] = (value - cost) / held.price[i]
                held.sale_price[i], held.sale_cash_index[i] = held.price[i], account.cash_index
                account.unsettled_count += 1
            net, gross, costs = net + value, gross + abs(value), costs + cost
    return net, gross, costs


@called
def settle_sales(held: Positions, account: Any, carry: int, row: int, log: Any) -> tuple[float, float, bool]:
    """Settle each forced sale whose asset has a price on `row`.

    If no target was traded during the gap, the position is restored, as if it had been held throughout. Otherwise the
    sale is settled in cash, and the current target must be traded again, because the proceeds may have been spent.
    Returns the net and gross value of the restored positions, and whether to trade the current target.
    """
    net = gross = 0.0
    must_rebalance = False
    for i in range(len(held.units)):
        units = held.unsettled_units[i]
        if units == 0 or held.missing[i]:
            continue
        profit = units * (held.price[i] - held.sale_price[i])
        interest = units * held.sale_price[i] * (account.cash_index / held.sale_cash_index[i] - 1)
        held.profit[i] += profit
        held.settled_profit[i] += profit * account.size
        held.settled_interest[i] += interest * account.size
        account.interest -= interest
        account.cash += profit - interest
        first_missing_row = held.sold_on[i] - carry
        if account.open_since < first_missing_row and row < held.exit_row[i]:
            value = units * held.price[i]
            record(log, i, value, 0.0, account.size)
            held.units[i] = units
            account.cash -= value
            net, gross = net + value, gross + abs(value)
        else:
            must_rebalance = True
        held.unsettled_units[i], held.sold_on[i], held.settled_on[i] = 0.0, 0.0, row
        account.unsettled_count -= 1
    return net, gross, must_rebalance
