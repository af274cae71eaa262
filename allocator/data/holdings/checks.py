"""What must be true of a holdings file before money moves on it."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.data.currencies import denotes, minor_unit
from allocator.data.files.layout import word
from allocator.data.holdings import vocabulary
from allocator.data.holdings.columns import suggest_heading
from allocator.data.holdings.lines import Line
from allocator.data.holdings.tables import EXPORT_POSITIONS, NAME_ACCOUNTS
from allocator.data.quotes import Quote
from allocator.errors import InputError, format_setting, listing

_HAS_CENTS = re.compile(r"[.,]\d\d")
_TELLING = vocabulary.DERIVATIVE, vocabulary.SHORT, vocabulary.ACCOUNT, re.compile(r"(?i)\b(sell|sold|sale)\b")


def refuse_hinted_accounts(lines: Sequence[Line]) -> None:
    """`lines` are taken for one account's, which their notes may contradict."""
    if len(hints := {word(hint): hint for line in lines for hint in line.hinted_accounts}) > 1:
        raise InputError(
            f"{lines[0].source} seems to hold several accounts: {listing(hints.values())}. {NAME_ACCOUNTS}"
        )


def refuse_doubled(lines: Sequence[Line]) -> None:
    """Equal lots of one symbol happen, but not of every symbol and the cash."""
    counts = Counter((line.symbol, line.quantity.text, line.value.text) for line in lines if not line.is_dated_lot)
    if len(counts) > 1 and len(lines) == counts.total() and min(counts.values()) > 1:
        sources = listing(dict.fromkeys(line.source for line in lines))
        raise InputError(f"{sources} has every row twice, as if it had been pasted again. Keep each row once.")


def shares(line: Line, quote: Quote) -> float:
    """The signed quantity of a line that names one of the strategy's assets."""
    quantity = line.value if quote.is_amount and not line.quantity.known else line.quantity
    if not quantity.known:
        raise InputError(f"{line.place}: {line.symbol} has no quantity. Fill it in, with 0 for none.")
    if line.doubt:
        raise InputError(f"{line.place}: {line.symbol} cannot be counted, since {line.doubt}.")
    if "%" in quantity.text or (quantity.currency and not quote.is_amount):
        raise InputError(
            f'{line.place}: the quantity of {line.symbol} is "{quantity.text}", which is money or a weight. Give the '
            "number of shares, under the heading quantity."
        )
    if line.vague_heading and not (quote.is_amount or line.value.known):
        raise InputError(
            f'{line.source}: "{line.vague_heading}" may hold shares or money, and no value beside it settles that. If '
            f"it holds numbers of shares, {suggest_heading(line.vague_heading, 'quantity')}."
        )
    count = -abs(quantity.number) if line.sign < 0 else quantity.number
    if (line.sign > 0 and count < 0) or line.value.number < 0 < count:
        raise InputError(
            f"{line.place}: the side, quantity and value of {line.symbol} disagree on whether it is long or short. "
            "Give a short position a negative quantity, and a long one no minus sign at all."
        )
    return count


def refuse_unless_lots(lines: Sequence[Line], counts: Sequence[float]) -> None:
    """Several rows of one symbol add up only if nothing suggests that they are more than lots."""
    if len(lines) < 2:
        return
    undated = [count for line, count in zip(lines, counts, strict=True) if not line.is_dated_lot]
    distinct_notes = {line.notes for line in lines}
    marks = {tuple(bool(words.search(" ".join(notes))) for words in _TELLING) for notes in distinct_notes}
    if len({line.table for line in lines}) > 1:
        reason = f"in several tables, which may be accounts or snapshots. {NAME_ACCOUNTS}"
    elif min(counts) < 0 < max(counts):
        reason = f"with both signs, as in a list of trades. {EXPORT_POSITIONS}"
    elif len(undated) == 1 and math.isclose(2 * undated[0], math.fsum(counts)):
        reason = "and one of them seems to be the sum of the others. Keep either the lots or their sum."
    elif len({line.traits for line in lines if line.traits}) > 1 or len(marks) > 1:
        reason = "that describe it differently. If they are lots of one security in one account, add them up."
    elif lines[0].unknown_heading and undated:
        reason = (
            f'and the unknown column "{lines[0].unknown_heading}" may tell them apart. If they are lots, '
            f"{suggest_heading(lines[0].unknown_heading, 'ignored')}."
        )
    else:
        return
    rows = listing(line.row for line in lines)
    raise InputError(f"{lines[0].source}: {lines[0].symbol} stands in the rows {rows}, {reason}")


class PriceComparison(NamedTuple):
    """One figure of a line, as the price of a unit, beside the strategy's price in the same currency."""

    is_price: bool  # False if it is computed from the line's value
    file_price: float
    our_price: float
    rounding: float  # the most by which rounding may have changed `file_price`
    agrees: bool
    is_currency_ambiguous: bool  # it agrees both in the asset's currency and in the base currency

    @property
    def ratio(self) -> float:
        return self.file_price / self.our_price


def compare_prices(line: Line, count: float, quote: Quote, base: str | None) -> Iterator[PriceComparison]:
    """Yield a comparison for the line's price and for its value, where their currency allows one."""
    if math.isnan(quote.price):
        return
    own = quote.currency or base
    for is_price, figure, units in ((True, line.price, 1 / quote.price_scale), (False, line.value, abs(count))):
        if not abs(figure.number) > 0 or not units > 0:
            continue
        stated, our_prices = figure.currency, []
        if not stated or not own or denotes(stated, own):
            our_prices.append(quote.local_price)
            if (unit := minor_unit(own)) and (is_price or line.currency != own):
                our_prices.append(quote.local_price / unit)
        if not stated or (base and denotes(stated, base)):
            our_prices.append(quote.price)
        if not our_prices:
            continue
        file_price = abs(figure.number) / units
        matches = [price for price in our_prices if abs(math.log(file_price / price)) <= quote.tolerance]
        if is_price and len(matches) > 1 and line.currency:  # a currency column is that of the price
            matches = matches[:1] if own and denotes(line.currency, own) else matches[-1:]
        nearest = min(matches or our_prices, key=lambda price: abs(math.log(file_price / price)))
        rounding = (0.005 if _HAS_CENTS.search(figure.text) else 0.5) / units
        agrees = bool(matches) or abs(file_price - nearest) <= rounding
        yield PriceComparison(is_price, file_price, nearest, rounding, agrees, len(set(matches)) > 1)


def reconcile(line: Line, count: float, quote: Quote, base: str | None) -> float | None:
    """Refuse a price or value that disagrees with our price. Returns the file's price over ours, if it has one."""
    if quote.ended or not count:
        return None
    comparisons = list(compare_prices(line, count, quote, base))
    for comparison in comparisons:
        if not comparison.agrees:
            said = f"{count:g} shares worth {line.value.text}"
            if comparison.is_price:
                said = f"a price of {line.price.number:,.2f}"
            raise InputError(
                f"{line.place}: {line.symbol} has {said}, but the strategy's price is "
                f"{comparison.our_price / quote.price_scale:,.2f}{f' on {quote.date:%Y-%m-%d}' if quote.date else ''}. "
                f"{_likely_cause(line, count, comparison, quote)}"
            )
    return comparisons[0].ratio if comparisons else None


def _likely_cause(line: Line, count: float, comparison: PriceComparison, quote: Quote) -> str:
    ratio = comparison.ratio
    if not comparison.is_price and math.isclose(ratio, 0.01, rel_tol=0.15) and not minor_unit(quote.currency):
        setting = format_setting(["orders", "price_basis", quote.symbol], "percent_of_par")
        return f"If it is a bond, and the quantity is its face value, set {setting}."
    if math.isclose(abs(count), abs(line.value.number), rel_tol=0.01):
        return "The quantity seems to be money: give the number of shares."
    if line.value.currency not in ("", "$") and not line.stated_currency:
        return f"If the strategy's prices are not in {line.value.currency}, name their currency with data.currency."
    factor = max(ratio, 1 / ratio)
    if factor > 1.9 and abs(factor / round(factor) - 1) < 0.05:
        return f"That is a factor of {round(factor)}, as after a split or a bad tick: correct whichever is out of date."
    cause = "One of the two is wrong or old, or it is another security. Update the holdings and the prices."
    if comparison.is_price:
        cause += f" If the column holds what you paid, {suggest_heading(line.price_heading, 'cost per share')}."
    return cause
