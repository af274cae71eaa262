"""Recognizing an individual bond, whose price is a percentage of its face value."""

import math
import re

from allocator.data.holdings import vocabulary
from allocator.data.holdings.lines import Line
from allocator.data.quotes import Quote
from allocator.data.symbols import is_ticker
from allocator.errors import InputError, format_setting

_PERCENT_OF_PAR_RANGE = 5, 250
_COUPON = re.compile(r"\d ?%|(?<![\d.,/])\d\d?([.,]\d{1,5}| \d/\d)(?![\d.,/])")
_MATURITY_DATE = re.compile(
    r"\d\d?[/.]\d\d?[/.]\d\d|\d{4}-\d\d-\d\d|\d\d?[- ]?[A-Za-z]{3}[- ]?\d\d|[A-Za-z]{3}\d\d'\d\d"
)
_MATURITY_YEAR = re.compile(r"\b20\d\d\b|(?<!\d)\d\d/\d\d(?!\d)")
_BOND_WORD = re.compile(r"(?i)\b(t.?)?(bond|note|bill|gilt|treas\w*|strips?|cd|\w*anleihe|obligation)s?\b")
_US_TREASURY_ID = re.compile(r"(?i)(US)?912[78]\w{5}\d?")


def validate_price_basis(line: Line, quantity: float, quote: Quote) -> None:
    """Raise an InputError if `line` seems to be a bond, and the strategy does not say how its price is quoted.

    The quantity may then be a face value or a number of bonds, and only the user knows which.
    """
    lowest, highest = _PERCENT_OF_PAR_RANGE
    if quote.is_amount or quote.has_price_basis or not quantity or not lowest < quote.local_price < highest:
        return
    value_ratio = abs(line.value.number / quantity) / quote.local_price
    if math.isclose(value_ratio, 1, rel_tol=0.5) or not _describes_bond(line):
        return
    key = ["orders", "price_basis", quote.symbol]
    raise InputError(
        f"{line.place}: {line.symbol} seems to be a bond, so its price of {quote.local_price:,.2f} may be a percentage "
        f"of its face value. If the quantity {quantity:,.10g} is the face value, set "
        f"{format_setting(key, 'percent_of_par')}. If one unit costs that price, set "
        f"{format_setting(key, 'per_unit')} instead."
    )


def _describes_bond(line: Line) -> bool:
    if any(map(_US_TREASURY_ID.fullmatch, (line.symbol, *line.identifiers))):
        return True
    texts = line.symbol, *line.names, *line.notes
    if any(map(vocabulary.FUND.search, (*texts, *line.contract))):
        return False
    for text in texts:
        has_date = _MATURITY_DATE.search(text)
        has_coupon = _COUPON.search(_MATURITY_DATE.sub(" ", text))
        if (has_coupon and (has_date or _MATURITY_YEAR.search(text))) or (
            (has_date or has_coupon) and _BOND_WORD.search(text)
        ):
            return True
    has_bond_type = any(_BOND_WORD.fullmatch(text) or text.casefold() == "fixed income" for text in line.contract)
    return has_bond_type and not is_ticker(line.symbol)
