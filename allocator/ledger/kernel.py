"""The ledger's compiled loop. `state` explains its units."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from allocator import anomalies
from allocator.band import within_band
from allocator.compiling import compiled
from allocator.costs import CostRates, debt_cost, holding_cost
from allocator.ledger import flows, forced_sales, small_trades, state, trading
from allocator.ledger.state import ACCOUNT, AWAITED, NO_TRADE, SUMS_ANY_ORDER, Money, Positions, Totals, called, inlined

inlined(holding_cost)
inlined(debt_cost)

TABLE = types.Array(types.float64, 2, "A", readonly=True)
COLUMN = types.Array(types.float64, 1, "C", readonly=True)
RATES = numba.typeof(CostRates.free(0))


@inlined
def carry_of(cash: float, cash_return: float, fees: float, rates: CostRates, years: float) -> tuple[float, float]:
    """A period's interest on cash, and its financing costs, given the positions' `holding_cost`."""
    return cash * cash_return, (fees + debt_cost(rates, cash, np)) * years


@inlined
def _is_suspect(price: float, last: float) -> bool:
    """Whether a known price needs a closer look, given the one before it, which is 0 at first."""
    return (price * anomalies.SHARP <= last) | ((price >= last * anomalies.SHARP) & (last > 0)) | (price == np.inf)


@inlined
def _drift(quotes: Any, held: Positions, account: Any, rates: CostRates, cash_return: float, years: float) -> float:
    """Move to the next close, paying and earning interest on the way. Returns the value of the positions."""
    fees = invested = 0.0
    for i in range(len(quotes)):
        units, last, missing = held.units[i], held.price[i], quotes[i] != quotes[i]
        price = last if missing else quotes[i]
        held.suspect[i] += _is_suspect(quotes[i], last)
        fees += holding_cost(rates, i, units * last, np)
        invested += units * price
        held.profit[i] += units * (price - last)
        held.price[i] = price
        held.missing[i] = held.missing[i] + 1 if missing else 0.0
    interest, financing = carry_of(account.cash, cash_return, fees, rates, years)
    account.interest += interest
    account.financing_costs += financing
    account.cash += interest - financing
    return invested


@called
def _take_flow(
    due: Any, row: int, held: Positions, account: Any, rates: CostRates, totals: Totals, illiquidity: Any, log: Any
) -> float:
    """Book the row's flow, and return it in units. A withdrawal that leaves nothing to invest closes the account."""
    wealth, amount, share = totals.wealth[row], due[row, 0], due[row, 1]
    value, due[row] = account.size * wealth, 0.0
    flow = amount + share * value
    if value > 0 and flows.must_wait(held, wealth, flow / account.size):
        if row + 1 < len(due):
            due[row + 1, 0], due[row + 1, 1] = due[row + 1, 0] + amount, due[row + 1, 1] + share
        return 0.0
    if flow < 0:
        closing = flows.cost_of_closing(held, rates, account.size, illiquidity, log[:0])
        if value + flow <= closing + rates.fixed * len(held.units):
            totals.flow[row] = min(closing - value, 0.0)
            totals.paid_for_trades[row] += value + totals.flow[row]
            flows.cost_of_closing(held, rates, account.size, illiquidity, log)
            if amount < 0 and totals.flow[row] > flow + 0.005 and not account.ran_out:
                account.ran_out = row
            account.size = 0.0
            return 0.0
    totals.flow[row] = flow
    return flows.book(held, account, wealth, flow) if flow != 0 else 0.0


@cache
def advance(with_money: bool) -> Any:
    """The compiled `_advance`. Most backtests have no account, and need not wait for its code to compile."""
    money = types.NamedTuple([types.float64[:, ::1], types.float64[:, ::1], types.float64[:, :, ::1]], Money)
    signature = types.void(
        *(TABLE, COLUMN, COLUMN, TABLE, types.int64[::1], money if with_money else types.none),
        *(RATES, types.float64, types.int64),
        types.NamedUniTuple(types.float64[::1], len(Positions._fields), Positions),
        numba.from_dtype(ACCOUNT)[::1],
        *(types.NamedUniTuple(types.float64[::1], len(Totals._fields), Totals), types.float64[:, ::1], types.int64),
    )
    uses = [within_band, anomalies, holding_cost, state, trading, small_trades, flows, forced_sales]
    return compiled(signature, uses=uses, fastmath=SUMS_ANY_ORDER, error_model="numpy")(_advance)


def _advance(
    prices: np.ndarray,
    cash_returns: np.ndarray,
    years: np.ndarray,
    targets: np.ndarray,
    pending: np.ndarray,
    money: Money | None,
    rates: CostRates,
    band: float,
    carry: int,
    held: Positions,
    accounts: np.ndarray,
    totals: Totals,
    holdings: np.ndarray,
    stop: int,
) -> None:
    """Run to the close of row `stop`. `pending` has, per row, the row of `targets` to trade there.

    `holdings`, if it has rows, receives the weights as held at each close.
    """
    count, account = prices.shape[1], accounts[0]
    row_values, current, slope, offset = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    resumed = account.row
    for row in range(max(resumed, 0), stop + 1):
        if account.ruined:
            return
        illiquidity = None if money is None else money.illiquidity[min(row, len(money.illiquidity) - 1)]
        log = None if money is None else money.log[min(row, len(money.log) - 1)]
        must_rebalance = False
        if row == resumed:
            wealth = totals.wealth[row]
        else:
            for i in range(count):
                row_values[i] = prices[row, i]
            invested = _drift(row_values, held, account, rates, cash_returns[row], years[row])
            if money is not None and account.fee and row:  # like a fund's, it is taken from all that is held
                kept = (1 - account.fee) ** years[row]
                fee, invested = (account.cash + invested) * (1 - kept), invested * kept
                flows.rescale(held, account, kept)
                account.fees, totals.paid_in_fees[row] = account.fees + fee, fee * account.size
            account.cash_growth *= 1 + cash_returns[row]
            account.cash_index *= 1 + cash_returns[row]
            restored = restored_volume = 0.0
            if account.unsettled_count:
                restored, restored_volume, must_rebalance = forced_sales.settle_sales(held, account, carry, row, log)
            net, volume, cost = forced_sales.sell_unpriced(held, account, rates, carry, row, illiquidity, log)
            invested, volume = invested + restored, volume + restored_volume
            account.cash += net - cost
            account.trading_costs += cost
            wealth = account.cash + invested - net
            totals.turnover[row] = volume / wealth if wealth > 0 else 0.0
            totals.trading_costs[row] = cost / wealth if wealth > 0 else 0.0
            totals.paid_for_trades[row] = cost * account.size

        chosen, flow = pending[row], 0.0
        # A flow waits for a decision that is traded on its row, so that the two are netted.
        if money is not None and (money.due[row, 0] or money.due[row, 1]) and (chosen != AWAITED or row < stop):
            for i in range(count):
                current[i] = held.units[i] * held.price[i] / wealth
            totals.wealth[row] = wealth
            flow = _take_flow(money.due, row, held, account, rates, totals, illiquidity, log) if wealth > 0 else 0.0
        if account.open_target >= 0 and (chosen >= 0 or row - account.open_since > carry):
            account.open_target = -1
            for i in range(count):
                held.given_up[i] += held.unfilled[i] * (held.missing[i] > carry)
        if chosen >= 0:
            pending[row], account.open_since, account.target, account.cash_growth = NO_TRADE, row, chosen, 1.0
        elif must_rebalance:
            chosen = account.target
        elif account.open_target >= 0:
            for i in range(count):
                if held.unfilled[i] and not held.missing[i]:
                    chosen = account.open_target  # an asset that missed its trade has a price again

        if (chosen >= 0 or flow) and wealth > 0:
            left = wealth + min(flow, 0.0)
            for i in range(count):
                target = targets[account.target, i]
                row_values[i] = 0.0 if (target != target) | (row >= held.exit_row[i]) else target
            if chosen >= 0:
                unfilled, total = trading.aim(row_values, held, left, band, flow != 0, current, slope, offset)
                account.open_target = chosen if unfilled else -1
                if unfilled:
                    trading.shrink_longs(held, rates, left, max(total, 1.0), slope, offset, account.size, illiquidity)
            elif money is not None:
                if not account.rebalances:
                    opening, traded = prices[account.open_since], targets[account.target]
                    flows.let_drift(held, account.cash_growth, carry, row, opening, traded, row_values)
                flows.place(held, account, left, flow, row_values, current, slope, offset)
            planned_cash = np.inf
            if money is not None and account.size > 0 and (rates.fixed or account.min_order):
                planned_cash = small_trades.drop_small(held, rates, account, left, slope, offset, illiquidity, current)
            after, invested, volume = trading.trade(held, rates, left, slope, offset, account.size, illiquidity, log)
            cost, account.cash = left - after, after - invested
            account.unplaced = max(account.cash - planned_cash, 0.0)
            account.trading_costs += cost
            totals.turnover[row] += volume / wealth
            totals.trading_costs[row] += cost / wealth
            totals.paid_for_trades[row] += cost * account.size
            wealth = wealth - cost if flow < 0 and after > 0 else after
            if money is not None and flow < 0 and after > 0:  # what is left of each unit makes fewer whole ones
                flows.rescale(held, account, wealth / after)
                account.size *= after / wealth

        account.row, account.ruined, totals.wealth[row] = row, not wealth > 0, wealth
        totals.value[row] = max(wealth, 0.0) * account.size
        if len(holdings):
            per_wealth = 1 / wealth if wealth > 0 else 0.0
            for i in range(count):
                holdings[row, i] = held.units[i] * held.price[i] * per_wealth
