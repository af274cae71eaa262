"""Orders over several accounts or equivalent funds.

The problem in `distance` is solved twice: in money, which says where to trade, and then in whole lots near that.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from allocator.errors import InputError, SolverError
from allocator.orders.distance import CRUMB, Distance, Orders, Whole
from allocator.orders.household import Household
from allocator.orders.sizing import Mandate

_ROUNDS = 30
_FEW = 24  # orders to choose from, for which the search is complete
_TRIFLE = 0.5  # of money: a gain that is worth no order


def spread_orders(household: Household, mandate: Mandate) -> np.ndarray:
    """The signed quantity to trade, by account and symbol. It is refined until the result would give no orders."""
    if mandate.weights.min() < 0 or mandate.weights.sum() > 1 + 1e-8 or household.quantities.min() < 0:
        raise InputError(
            "Short positions and borrowing work only in one account without limits or equivalents. Rebalance that "
            "account on its own."
        )
    trades = _solve_in_canonical_order(household, mandate)
    follow_up = replace(mandate, cash_moved=False)
    for _ in range(_ROUNDS if trades.any() else 0):
        result = household.after(trades)
        more = _solve_in_canonical_order(result, follow_up)
        if household.swaps_equivalents(np.round(trades + more, 9)):
            more = _solve_in_canonical_order(_forbid_swaps(result, trades), follow_up)
        merged = np.round(trades + more, 9)
        if not more.any() or not _is_allowed(household, merged):
            break
        trades = merged
    return trades + 0.0


def _forbid_swaps(household: Household, trades: np.ndarray) -> Household:
    """Return `household` with no account buying another symbol of an asset that it sells in `trades`."""
    members = [
        replace(member, may_buy=member.may_buy & ((household.by_asset(own < 0)[household.asset_of] == 0) | (own < 0)))
        for member, own in zip(household.members, trades, strict=True)
    ]
    return replace(household, members=members)


def _solve_in_canonical_order(household: Household, mandate: Mandate) -> np.ndarray:
    """Solve with accounts and symbols sorted by their contents, so that neither order nor names break ties."""
    prices, asset_count = household.terms.prices, len(mandate.weights)
    values = (household.quantities * prices).round(2)
    is_equivalent = np.arange(len(prices)) >= asset_count
    symbol_order = np.lexsort((values.sum(axis=0).round(2), mandate.weights[household.asset_of], prices, is_equivalent))
    may_buy = np.array([member.may_buy for member in household.members])
    flags = np.array([(member.taxable, member.may_sell) for member in household.members])
    contents = np.c_[flags, may_buy[:, symbol_order], values[:, symbol_order], household.cash.round(2)]
    member_order = np.lexsort(contents.T)
    permuted_mandate = replace(mandate, weights=mandate.weights[symbol_order[:asset_count]])
    trades = _best(Distance(household.permute(member_order, symbol_order), permuted_mandate))
    return trades[np.argsort(member_order)][:, np.argsort(symbol_order)]


def _is_allowed(household: Household, trades: np.ndarray) -> bool:
    """Rounds that add up must leave no order too small, and swap no equivalents."""
    small = (trades != 0) & (np.abs(trades) < household.terms.least - 1e-9) & (trades != -household.quantities)
    return not small.any() and not household.swaps_equivalents(trades)


def _best(distance: Distance) -> np.ndarray:
    household, orders = distance.household, distance.possible
    nothing, must_trade = np.zeros(household.quantities.shape), orders.closes.any() or household.cash.min() < -CRUMB
    orders, rough = _rough(distance, orders)
    if not (rough > CRUMB).any():
        return nothing
    start = _large_enough(distance, orders, rough)
    orders = _as_lightly_taxed(distance, orders, rough, start)
    choices = (rough > CRUMB) | (start > 0) | _may_help(distance, orders, rough)
    room = max(orders.lot[rough > CRUMB].max(), orders.least.max()) + orders.lot
    if is_complete := bool(np.count_nonzero(choices) <= _FEW):
        bought, sold = _by_asset(distance, orders, np.maximum(rough, start))
        most = np.where(orders.side > 0, np.maximum(bought, distance.gaps)[orders.asset], sold[orders.asset])
        orders = orders._replace(upper=np.minimum(orders.upper, most + room))
    else:
        choices, rough = start > 0, start
        lower = np.maximum(orders.lower, np.maximum(start - room, orders.least))
        orders = orders._replace(lower=lower, upper=np.minimum(orders.upper, start + room))
    orders, how = orders.only(choices), Whole(_reach(distance, orders, rough), start[choices], is_complete)
    answers = (distance.least_in_lots(orders, how._replace(margin=margin)) for margin in (0.0, 0.01))
    for amounts in chain(answers, [how.start]) if choices.any() else ():
        if amounts is not None:
            trades = _in_lots(household, orders, amounts)
            if household.after(trades).cash.min() >= 0:
                return trades if must_trade or distance.loss(trades) < distance.loss(nothing) - _TRIFLE else nothing
    if must_trade:
        raise _overdrawn(household)
    return nothing


def _rough(distance: Distance, orders: Orders) -> tuple[Orders, np.ndarray]:
    """The best amounts, of the orders that remain once no asset moves between accounts by less than a lot."""
    while True:
        if (rough := distance.least_in_money(orders)) is None:
            raise _overdrawn(distance.household)
        moved = np.minimum(*_by_asset(distance, orders, rough))[orders.asset]
        is_petty = (moved > CRUMB) & (moved < orders.lot[rough > CRUMB].max(initial=0))
        is_needed = orders.closes | ((orders.side < 0) & (distance.household.cash[orders.account] < 0))
        if not (away := is_petty & (distance.gaps[orders.asset] * orders.side <= 0) & ~is_needed).any():
            return orders, rough
        orders = orders.only(~away)


def _overdrawn(household: Household) -> Exception:
    if not (owing := [member for member in household.members if member.account.cash < 0]):
        return SolverError("The solver found no orders.")
    member = min(owing, key=lambda one: (one.may_sell, one.account.value))
    return InputError(
        f'Cash in "{member.name}" would be overdrawn: the balance is {member.account.cash:,.2f}, and the sales that '
        "are allowed there cannot cover that with their fees. Withdraw less, or allow sales."
    )


def _by_asset(distance: Distance, orders: Orders, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What is bought, and what is sold."""
    bought, sold = (np.bincount(orders.asset, amounts * (orders.side == side), len(distance.gaps)) for side in (1, -1))
    return bought, sold


def _large_enough(distance: Distance, orders: Orders, rough: np.ndarray) -> np.ndarray:
    """Amounts that pay their fixed fees and are no smaller than allowed. The smaller half of the rest goes each time.

    An account with a debt keeps its sales, and makes them larger.
    """
    amounts, is_needed = rough, (orders.side < 0) & (distance.household.cash[orders.account] < 0)
    kept = rough > CRUMB
    orders = orders._replace(lower=np.maximum(orders.lower, orders.least * (is_needed & kept)))
    while kept.any():
        amounts = np.zeros(len(rough))
        if (found := distance.least_in_money(orders.only(kept), all_made=True)) is None:
            raise _overdrawn(distance.household)
        amounts[kept] = found
        small = kept & (amounts < orders.least - CRUMB) & ~is_needed
        if not small.any():
            break
        order = np.flatnonzero(small)[np.argsort((amounts + 1e-9 * rough)[small], kind="stable")]
        kept[order[: (len(order) + 1) // 2]] = False
        if not distance.terms.fixed_fee:  # which alone could have kept an order at 0
            kept &= ~small | (amounts > CRUMB)
    return amounts * kept


def _as_lightly_taxed(distance: Distance, orders: Orders, rough: np.ndarray, start: np.ndarray) -> Orders:
    """With bounds by which rounding neither spares a lot that is better to sell, nor adds more than one worse share."""
    sales = np.flatnonzero(orders.side < 0)
    tranches = [distance.tranches(orders.account[place], orders.symbol[place]) for place in sales]
    best, worst = np.full(len(distance.gaps), np.inf), np.zeros(len(distance.gaps))
    for place, (amounts, reluctance) in zip(sales, tranches, strict=True):
        asset, is_sold = orders.asset[place], np.cumsum(amounts) - amounts < rough[place] - CRUMB
        best[asset], worst[asset] = min(best[asset], reluctance[0]), reluctance[is_sold].max(initial=worst[asset])
    lower, upper, worst = orders.lower.copy(), orders.upper.copy(), np.maximum(worst, best)
    for place, (amounts, reluctance) in zip(sales, tranches, strict=True):
        start_in_lots = min(np.ceil(start[place] / orders.lot[place] - 1e-7) * orders.lot[place], upper[place])
        better = min(amounts[reluctance < worst[orders.asset[place]]].sum(), start_in_lots)
        lower[place] = max(lower[place], better if better >= orders.least[place] else 0)
        as_good = max(amounts[reluctance <= worst[orders.asset[place]]].sum(), start[place])
        upper[place] = min(upper[place], as_good and as_good + orders.lot[place])
    return orders._replace(lower=lower, upper=upper)


def _may_help(distance: Distance, orders: Orders, rough: np.ndarray) -> np.ndarray:
    """The orders toward the target that rounding may use too."""
    pairs = (1 + orders.account * len(distance.gaps) + orders.asset) * orders.side
    is_opposed = np.isin(-pairs, pairs[rough > CRUMB])  # by an order for the same asset in the same account
    # That would be harmless, but for equivalents, which it could swap, and a least order, which it could undercut.
    is_opposed &= (np.bincount(distance.household.asset_of)[orders.asset] > 1) | (orders.least > orders.lot + CRUMB)
    return (distance.gaps[orders.asset] * orders.side > 0) & ~is_opposed & (orders.upper > 0)


def _reach(distance: Distance, orders: Orders, rough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By asset, how far it may move: toward its target, and past it by no more than half its cheapest lot.

    So it ends no further away, and no later run turns back. One that moves between accounts gets a lot's room.
    """
    (bought, sold), count = _by_asset(distance, orders, rough), len(distance.gaps)
    cheapest, dearest = distance.terms.lots[:count] * distance.terms.prices[:count], np.zeros(count)
    np.minimum.at(cheapest, orders.asset, orders.lot)
    np.maximum.at(dearest, orders.asset, orders.lot)
    gaps = distance.gaps - distance.slope * (distance.terms.costs.trade[orders.symbol] @ rough)
    reach = gaps + np.sign(gaps) * np.minimum(np.abs(gaps), cheapest / 2)
    room = np.where(np.minimum(bought, sold) > CRUMB, dearest, CRUMB)
    ends = np.array([reach, bought - sold, 0 * reach])
    return ends.min(axis=0) - room, ends.max(axis=0) + room


def _in_lots(household: Household, orders: Orders, amounts: np.ndarray) -> np.ndarray:
    """Rounding never takes from cash."""
    terms, held = household.terms, household.quantities[orders.account, orders.symbol]
    quantities = np.floor(orders.side * amounts / orders.lot + 1e-7) * terms.lots[orders.symbol]
    least = terms.least[orders.symbol]
    quantities = np.where(np.abs(quantities) < least - 1e-9, np.minimum(orders.side * least, 0), quantities)
    quantities = np.where(orders.closes, -held, np.maximum(quantities, -held) * (amounts > 0.005))
    trades = np.zeros(household.quantities.shape)
    np.add.at(trades, (orders.account, orders.symbol), quantities)
    return np.round(trades, 9)
