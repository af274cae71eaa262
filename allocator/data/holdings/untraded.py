"""The holdings that the orders leave alone, kept whole so that they can be written out again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allocator.data.holdings.accounts import Named
from allocator.data.holdings.lines import Line
from allocator.data.holdings.lots import Lot, LotReader


@dataclass(frozen=True)
class Outside:
    quantity: float  # NaN where the file gives only a value
    reason: str


class UntradedRow(NamedTuple):
    """A lot or a balance that is no part of the strategy. Its price and names are what tells it from an asset."""

    account: Named | None  # None if the file does not say
    symbol: str
    lot: Lot
    price: float = math.nan
    value: float = math.nan
    currency: str = ""
    description: str = ""
    identifier: str = ""


def read_untraded_row(line: Line, symbol: str, account: Named | None, reader: LotReader) -> UntradedRow:
    """Return what `line` states, under the name `symbol`."""
    quantity = get_signed_quantity(line)
    currency = line.stated_currency or line.value.currency
    value = line.value.number if line.value.currency in ("", currency) or not line.quantity.known else math.nan
    if not any(figure.known for figure in (line.quantity, line.price, line.value, line.cost)):
        value = line.only_figure.number
    if line.sign < 0:
        value = -abs(value)
    lot = reader.read_stated_lot(line, quantity, line.cost.currency)
    description = next((name for name in line.names if name != line.symbol), "")
    identifier = next((identifier for identifier in line.identifiers if identifier != line.symbol), "")
    return UntradedRow(account, symbol, lot, line.price.number, value, currency, description, identifier)


def get_signed_quantity(line: Line) -> float:
    """Return the line's quantity, which is negative for a short position."""
    return -abs(line.quantity.number) if line.sign < 0 else line.quantity.number


def sum_by_name(entries: Sequence[tuple[str, float, str]]) -> dict[str, Outside]:
    """Return the total quantity of each name among `entries`, which are (name, quantity, reason)."""
    totals: dict[str, Outside] = {}
    for name, quantity, reason in entries:
        if quantity != 0:
            totals[name] = Outside(quantity + (totals[name].quantity if name in totals else 0), reason)
    return totals
