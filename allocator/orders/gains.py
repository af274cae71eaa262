"""Which lots to sell first, and what that realizes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from allocator.data.holdings.lots import Lot
from allocator.orders.settings import LotMethod

WASH_SALE_DAYS = 30  # 26 USC 1091(a): a purchase within this many days of a sale at a loss makes a wash sale

_CRUMB = 1e-9  # of a share


class Taxes(NamedTuple):
    """As much of them as the order of sales needs. There are no rates."""

    today: pd.Timestamp
    long_term_before: pd.Timestamp

    def term(self, lot: Lot) -> str:
        return "unknown" if lot.acquired is None else "long" if lot.acquired < self.long_term_before else "short"

    def reluctance(self, lot: Lot, price: float) -> float:
        """To sell it in a taxable account, from 0 to 1: losses, then long-term gains, then the rest, each by size."""
        gain = max(1 - lot.cost / price, -1)
        if math.isnan(lot.cost):
            return 0.7
        return (0.25 if gain < 0 else 0.3 if self.term(lot) == "long" else 0.55) + 0.2 * gain

    def in_order(self, lots: Sequence[Lot], price: float, names_lots: bool) -> list[Lot]:
        """Return `lots` in the order of their sale: the least taxed first if `names_lots`, and else the oldest."""
        oldest_first = sorted(lots, key=_get_age_key)
        return sorted(oldest_first, key=lambda lot: self.reluctance(lot, price)) if names_lots else oldest_first

    def has_recent_purchase(self, lots: Sequence[Lot]) -> bool:
        """Return whether any of `lots` was bought so recently that it makes a sale at a loss a wash sale."""
        earliest = self.today - pd.Timedelta(days=WASH_SALE_DAYS)
        return any(lot.quantity > 0 and lot.acquired is not None and lot.acquired >= earliest for lot in lots)


def _get_age_key(lot: Lot) -> tuple[int, float, float]:
    """Undated lots count as the oldest. Cost and quantity break ties, so that the order of rows does not matter."""
    return lot.acquired.toordinal() if lot.acquired else 0, -lot.cost if lot.cost >= 0 else 1, lot.quantity


def apply_lot_method(lots: Sequence[Lot], method: LotMethod) -> Sequence[Lot]:
    """Return `lots`, each at their average cost if `method` is "average" and all costs are known."""
    if method != "average" or not (held := [lot for lot in lots if lot.quantity > 0]):
        return lots
    average = math.fsum(lot.quantity * lot.cost for lot in held) / math.fsum(lot.quantity for lot in held)
    return lots if math.isnan(average) else [lot._replace(cost=average) for lot in lots]


def split(lots: Sequence[Lot], quantity: float) -> tuple[list[Lot], list[Lot]]:
    """The first so many shares, and the rest."""
    sold, kept = [], []
    for lot in lots:
        part = max(min(lot.quantity, quantity), 0.0)
        quantity -= part
        if not part and lot.quantity:
            kept.append(lot)
            continue
        if lot.stated_cost and lot.stated_cost.meaning != "each":
            lot = lot._replace(stated_cost=None)  # it may be the cost of the whole lot, and so not that of a part
        if part > _CRUMB:
            sold.append(lot._replace(quantity=round(part, 9)))
        if abs(lot.quantity - part) > _CRUMB:
            kept.append(lot._replace(quantity=round(lot.quantity - part, 9)))
    return sold, kept
