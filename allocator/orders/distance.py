"""The problem that orders over several accounts solve.

They minimize the money that is off its target, cash included, plus a toll on all that is traded. The toll is a tenth,
and up to three quarters more for a taxable sale, so taxes choose among the shortest ways to the target and never
lengthen one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from allocator.band import within_band
from allocator.orders.household import Household
from allocator.orders.program import Program
from allocator.orders.sizing import Mandate, aims

TOLL = 0.1
EXTRA_ORDER = 0.001  # of the value: what an order must gain if only rounding calls for it
CRUMB = 1e-6  # of money

_MAX_TRANCHE_COUNT = 75  # of a position; more lots are merged where their sale priorities are within 0.01
_DIVISIBLE = 0.25  # a lot worth less is solved for as money, and then rounded
_EVEN = 5e-4  # the extra weight of each level of a gap, by which the largest gaps close first
_IN_BAND = 0.02  # the weight of a gap inside the band: it steers cash, but is worth no trade
_BEYOND = 1000.0  # the weight of money that goes out of reach, which only a debt can be worth


class Orders(NamedTuple):
    """Possible ones. Amounts are money."""

    account: np.ndarray
    symbol: np.ndarray
    asset: np.ndarray
    side: np.ndarray  # 1 or -1
    lot: np.ndarray
    least: np.ndarray
    lower: np.ndarray  # an order that must be made has one above 0
    upper: np.ndarray
    closes: np.ndarray  # it sells all of an asset whose target is 0

    def only(self, chosen: np.ndarray) -> "Orders":
        return Orders(*(field[chosen] for field in self))


class Whole(NamedTuple):
    """How to solve in whole lots."""

    reach: tuple[np.ndarray, np.ndarray]  # by asset: the least and the most to buy on balance
    start: np.ndarray  # amounts that are feasible once they are rounded in favour of cash
    is_complete: bool  # the orders are few enough to search through
    margin: float = 0.0  # of cash to keep, against the solver's tolerance


class Distance:
    def __init__(self, household: Household, mandate: Mandate) -> None:
        self.household, self.terms, self.mandate, pooled = household, household.terms, mandate, household.pooled
        self.slope, offset = aims(pooled.weights, mandate)
        self.gaps = (self.slope + offset) * pooled.value - pooled.quantities * pooled.prices
        # How far each asset may end below its aim, and above it, and still be inside the band.
        is_inside = within_band(pooled.weights, mandate.weights, mandate.band) & (not mandate.buy_only)
        above, band = self.slope + offset - mandate.weights, 0.95 * mandate.band
        self.leeway = np.maximum([band + above, band - above], 0) * pooled.value * is_inside
        self._tranches: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def possible(self) -> Orders:
        household, terms, members = self.household, self.terms, self.household.members
        unwanted = self.mandate.weights[household.asset_of] == 0
        may_buy = np.array([member.may_buy for member in members]) & ~unwanted
        if not self.mandate.cash_moved:  # the change from selling a share must not buy its equivalent
            dearest = np.zeros((len(members), len(self.gaps)))
            np.maximum.at(dearest.T, household.asset_of, (terms.lots * terms.prices * (household.quantities > 0)).T)
            change = dearest[:, household.asset_of]
            may_buy &= (change <= terms.lots * terms.prices) | (change <= self.gaps[household.asset_of])
        may_sell = np.array([[member.may_sell and not self.mandate.buy_only] for member in members])
        account, symbol = np.hstack([np.nonzero(may_buy), np.nonzero(may_sell & (household.quantities > 0))])
        side = np.where(np.arange(len(account)) < may_buy.sum(), 1, -1)
        held = (household.quantities * terms.prices)[account, symbol]
        closes = unwanted[symbol] & (held * (1 - terms.costs.trade[symbol]) > terms.fixed_fee)
        lot, least = (terms.lots * terms.prices)[symbol], np.where(closes, 0, (terms.least * terms.prices)[symbol])
        upper = np.where(side > 0, np.inf, np.where(closes, held, np.floor(held / lot + 1e-9) * lot))
        orders = Orders(account, symbol, household.asset_of[symbol], side, lot, least, held * closes, upper, closes)
        return orders.only(upper > least - CRUMB)

    def loss(self, trades: np.ndarray) -> float:
        """Without the part of the toll that is for taxes."""
        fees, values = self.terms.fees(trades).sum(), trades * self.terms.prices
        gaps = self.gaps - self.slope * fees - self.household.by_asset(values)
        inside = np.minimum(np.abs(gaps), np.where(gaps > 0, *self.leeway)).sum()
        return float(
            np.abs(gaps).sum() - (1 - _IN_BAND) * inside + abs(gaps.sum()) + TOLL * np.abs(values).sum() + 2 * fees
        )

    def tranches(self, account: int, symbol: int) -> tuple[np.ndarray, np.ndarray]:
        """A position's lots as money, in the order of their sale, and the reluctance to sell each."""
        if (account, symbol) not in self._tranches:
            member, price = self.household.members[account], self.terms.prices[symbol]
            lots = self.household.lots_in_order(member, symbol)
            reluctance = [self.household.taxes.reluctance(lot, price) if member.taxable else 0.0 for lot in lots]
            # Lots that are sold oldest first may get cheaper to sell, but a linear program cannot express that.
            priorities, amounts = np.maximum.accumulate(reluctance), price * np.array([lot.quantity for lot in lots])
            if len(lots) > _MAX_TRANCHE_COUNT:
                priorities, indices = np.unique(priorities.round(2), return_inverse=True)
                amounts = np.bincount(indices, amounts)
            self._tranches[account, symbol] = amounts, priorities
        return self._tranches[account, symbol]

    def least_in_money(self, orders: Orders, all_made: bool = False) -> np.ndarray | None:
        """The best amounts, were every amount allowed. Fixed fees count only if the orders are `all_made`."""
        program, counts, cash, paid = self._program(orders, np.zeros(len(orders.side), dtype=bool), self._levels, 0.0)
        if all_made:
            self._charge(program, program.variables(np.zeros(len(counts)), 1, 1), cash[orders.account], paid)
            program.add(cash, program.variables(np.full(len(cash), _BEYOND)), -1)  # orders that cannot pay stay at 0
        values = program.solve()
        return None if values is None else values[counts]

    def least_in_lots(self, orders: Orders, how: Whole) -> np.ndarray | None:
        whole = ~orders.closes & (orders.lot >= _DIVISIBLE)
        unit, levels = np.where(whole, orders.lot, 1.0), self._levels if how.is_complete else [np.inf]
        program, counts, cash, paid = self._program(orders, whole, levels, how.margin)
        moves = program.rows(*how.reach)
        program.add(moves[orders.asset], counts, orders.side * unit)
        for sign in (1, -1):
            program.add(moves, program.variables(np.full(len(moves), _BEYOND)), sign)

        is_extra = how.start <= CRUMB
        own = np.flatnonzero(is_extra | (self.terms.fixed_fee > 0) | (orders.least > unit + CRUMB))
        is_made = program.variables(
            EXTRA_ORDER * self.household.pooled.value * is_extra[own], orders.lower[own] > 0, 1, True
        )
        for bound, ends in ((orders.upper + CRUMB, (-np.inf, 0)), (orders.least - CRUMB, (0, np.inf))):
            rows = program.rows(np.full(len(own), ends[0]), ends[1])
            program.add(rows, counts[own], 1)
            program.add(rows, is_made, -(bound / unit)[own])
        self._charge(program, is_made, cash[orders.account[own]], paid)

        rounded = np.abs(np.floor(orders.side * how.start / unit + 1e-7))
        start = np.r_[counts[whole], is_made], np.r_[rounded[whole], how.start[own] > CRUMB]
        values = program.solve(start, how.is_complete)
        return None if values is None else np.where(whole, np.round(values[counts]), values[counts]) * unit

    def _charge(self, program: Program, is_made: np.ndarray, cash: np.ndarray, paid: np.ndarray) -> None:
        program.add(cash, is_made, self.terms.fixed_fee)
        program.add(paid, is_made, self.terms.fixed_fee)

    def _program(
        self, orders: Orders, whole: np.ndarray, levels: list[float], margin: float
    ) -> tuple[Program, np.ndarray, np.ndarray, np.ndarray]:
        """With the variables that count each order, the rows of each account's cash, and the row of the fees."""
        program, rate, unit = Program(), self.terms.costs.trade[orders.symbol], np.where(whole, orders.lot, 1.0)
        lower, upper = (np.where(whole, np.floor(end / unit + 1e-7), end) for end in (orders.lower, orders.upper))
        counts, fees = program.variables(TOLL * unit, lower, upper, whole), program.variables(2.0)
        balances = self.household.cash
        cash = program.rows(-np.inf, np.where(balances < 0, balances - margin, np.maximum(balances - margin, 0)))
        program.add(cash[orders.account], counts, (orders.side + rate) * unit)
        paid = program.rows(0, 0)
        program.add(paid, np.r_[counts, fees], np.r_[rate * unit, -1])

        # Each gap that remains is the sum of its parts. That of cash is the others' together.
        gaps, of_cash = program.rows(self.gaps, self.gaps), program.rows(self.gaps.sum(), self.gaps.sum())
        for rows in (gaps[orders.asset], of_cash):
            program.add(rows, counts, orders.side * unit)
        program.add(np.r_[gaps, of_cash], fees, np.r_[self.slope, self.slope.sum()])
        for sign, leeway in zip((1, -1), self.leeway, strict=True):
            program.add(of_cash, program.variables(1.0), sign)
            program.add(gaps[leeway > 0], program.variables(_IN_BAND, 0, leeway[leeway > 0]), sign)
            for level, width in enumerate(levels):
                program.add(gaps, program.variables(np.full(len(gaps), 1 + _EVEN * level), 0, width), sign)

        for place in np.flatnonzero(orders.side < 0):
            amounts, reluctance = self.tranches(orders.account[place], orders.symbol[place])
            if reluctance.any():
                parts = program.variables(TOLL * reluctance, 0, amounts + CRUMB)
                program.add(program.rows(0, 0), np.r_[parts, counts[place]], np.r_[np.ones(len(parts)), -unit[place]])
        return program, counts, cash, paid

    @cached_property
    def _levels(self) -> list[float]:
        """The widths of a gap's parts. One ends where cash alone would leave the largest gaps."""
        gaps = np.sort(np.maximum(self.gaps, 0))[::-1]
        even = np.max((np.cumsum(gaps) - self.household.cash.sum()) / np.arange(1, len(gaps) + 1))
        return [*np.diff(np.sort(np.r_[np.linspace(0, np.abs(self.gaps).max(), 5), max(even, 0)])), np.inf]
