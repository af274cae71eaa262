"""The prices in a holdings file, where they are the only ones or newer than the strategy's closes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from allocator.data.currencies import denotes
from allocator.data.holdings.checks import compare_prices
from allocator.data.holdings.dates import parse_date
from allocator.data.holdings.lines import Line
from allocator.data.quotes import Quote
from allocator.errors import InputError

_MAX_ROUNDING_ERROR = 1e-3  # of a price that is computed from a rounded value


class HoldingsPrice(NamedTuple):
    """The price of one unit according to the holdings."""

    local_price: float  # in the quote's currency; for an equivalent that the data lacks, in the base currency
    date: pd.Timestamp
    is_dated: bool  # False if the file gives no date, and `date` is that of the orders


def find_newer_price(
    lines: Sequence[Line], quote: Quote, base: str | None, today: pd.Timestamp, day_first: bool | None
) -> HoldingsPrice | None:
    """Return the newest price in `lines` if it is newer than `quote`, and not after `today`.

    An undated file counts as of `today`, unless `quote` is the close of the previous business day: a price that was
    typed by hand is then more likely to be the older one.
    """
    if quote.date is None or quote.ended or quote.date >= today:
        return None
    is_previous_close = quote.date >= today - pd.offsets.BDay()
    candidates = []
    for line in lines:
        date = parse_date(line.price_date or line.date, today, day_first)
        if is_previous_close if date is None else not quote.date < date <= today:
            continue
        for check in compare_prices(line, line.quantity.number, quote, base):
            is_precise = check.is_price or check.rounding < _MAX_ROUNDING_ERROR * check.file_price
            if check.agrees and is_precise and not check.is_currency_ambiguous:
                local_price = float(f"{quote.local_price * check.ratio:.12g}")
                rank = date or today, check.is_price, -check.rounding, local_price
                candidates.append((rank, HoldingsPrice(local_price, date or today, date is not None)))
    return max(candidates)[1] if candidates else None


def find_equivalent_price(
    lines: Sequence[Line], quote: Quote, base: str | None, today: pd.Timestamp, day_first: bool | None
) -> HoldingsPrice | None:
    """Return the newest price in `lines` of an equivalent that the data lacks. None if it is unpriced and unheld."""
    candidates = []
    for line in lines:
        date = parse_date(line.price_date or line.date, today, day_first)
        quantity = abs(line.quantity.number)
        by_value = abs(line.value.number) / quantity if quantity else math.nan
        for figure, price, precision in ((line.price, line.price.number, math.inf), (line.value, by_value, quantity)):
            stated = figure.currency or line.currency or quote.currency
            if price > 0 and (not stated or not base or denotes(stated, base)) and stated not in ("GBp", "GBX"):
                rank = date or today, precision, price
                candidates.append((rank, HoldingsPrice(price, date or today, date is not None)))
    if candidates:
        return max(candidates)[1]
    if not any(line.quantity.number and line.quantity.known for line in lines):
        return None  # none is held, or its quantity is missing, which is refused later
    raise InputError(
        f"{lines[0].place}: {quote.symbol} is an equivalent, but it has no price{f' in {base}' if base else ''}. Give "
        f"the holdings a column of prices or values, or the data a series named {quote.symbol}."
    )
