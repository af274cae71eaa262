"""Holdings outside the strategy that may be one of its assets under another spelling, and would be bought again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from allocator.data.currencies import denotes, minor_unit
from allocator.data.holdings import vocabulary
from allocator.data.holdings.checks import compare_prices
from allocator.data.holdings.lines import Line
from allocator.data.quotes import Quote
from allocator.data.symbols import is_one_slip_from, is_respelt, is_ticker, list_similarity_keys
from allocator.errors import InputError, format_setting, listing

_MAX_REPORTED = 100
_MAX_SUGGESTED_ALIASES = 4
_SAME_PRICE_TOLERANCE = 1e-4
_FAR_PRICE_RATIO = 2  # beyond any quote's tolerance, and beyond the rounding of a price above 1


class NearMiss(NamedTuple):
    line: Line
    symbols: list[str]  # the strategy's symbols that the line may be
    is_similar: bool  # False if the line only lacks a ticker


def validate_symbols(
    lines: Iterable[Line],
    quotes: Sequence[Quote],
    listed_symbols: Collection[str],
    base: str | None,
    declared_outside: Iterable[str],
) -> None:
    """Raise an InputError that lists the near misses among `lines`, with the settings that resolve them."""
    near_misses = list(islice(find_near_misses(lines, quotes, listed_symbols, base), _MAX_REPORTED))
    if not near_misses:
        return
    line, symbols, is_similar = near_misses[0]
    if is_similar:
        problem = f'is not in the strategy. Did you mean "{symbols[0]}"?'
    else:
        problem = f"is no ticker, and may be the strategy's {listing(symbols, 4)}, which the holdings lack."
    aliases = " or ".join(_suggest_alias(line, symbol) for symbol in symbols[:_MAX_SUGGESTED_ALIASES])
    sentences = [
        f'{line.place}: "{line.symbol}" {problem}',
        f"If it is the same security, {aliases}.",
        "If it is another fund that should count as it, list it under the asset's equivalents.",
    ]
    for other in near_misses[1:]:
        if len(other.symbols) == 1:
            alias = _suggest_alias(other.line, other.symbols[0])
            sentences.append(f'If "{other.line.symbol}" is {other.symbols[0]}, {alias} too.')
        else:
            sentences.append(f'"{other.line.symbol}" may likewise be {listing(other.symbols, 4)}.')
    outside = dict.fromkeys([*declared_outside, *(near_miss.line.symbol for near_miss in near_misses)])
    subject = "it is something else" if len(near_misses) == 1 else "all of them are something else"
    sentences.append(f"If {subject}, set {format_setting(['orders', 'outside'], list(outside))}.")
    raise InputError(" ".join(sentences))


def _suggest_alias(line: Line, symbol: str) -> str:
    return f"set {format_setting(['orders', 'aliases', line.symbol], symbol)}"


def find_near_misses(
    lines: Iterable[Line], quotes: Sequence[Quote], listed_symbols: Collection[str], base: str | None
) -> Iterator[NearMiss]:
    """Yield each symbol among `lines` that may be one of `quotes`.

    The test is stricter for the quotes that are not among `listed_symbols`, which have a row under their own spelling.
    """
    index = _QuoteIndex([quote for quote in quotes if not quote.ended], listed_symbols, base)
    reported = set()
    for line in lines:
        if line.quantity.number == 0 or line.symbol in reported:
            continue
        symbols = [quote.symbol for quote in index.find_similar(line) if may_be_quoted_by(line, quote, base)]
        is_similar = bool(symbols)
        lacks_ticker = not (line.has_ticker and is_ticker(line.symbol)) or vocabulary.FUND.search(line.symbol)
        if not symbols and lacks_ticker and line.quantity.known:
            symbols = [
                quote.symbol
                for quote in index.find_unlisted_near_price(line, base)
                if may_be_quoted_by(line, quote, base)
            ]
        if symbols:
            reported.add(line.symbol)
            yield NearMiss(line, list(dict.fromkeys(symbols)), is_similar)


def may_be_quoted_by(line: Line, quote: Quote, base: str | None) -> bool:
    """Return False if the file's own price shows that `line` is another security than `quote`."""
    if quote.is_amount or not line.quantity.known:
        return True
    if line.stated_currency and not any(denotes(line.stated_currency, code) for code in (quote.currency, base) if code):
        return True  # at an unknown exchange rate, a price shows nothing
    return all(check.agrees for check in compare_prices(line, line.quantity.number, quote, base))


class _QuoteIndex:
    """Narrows the quotes that a line is compared with, so that the work is not rows times assets."""

    def __init__(self, quotes: Sequence[Quote], listed_symbols: Collection[str], base: str | None) -> None:
        self.quotes = quotes
        self.unlisted = [
            quote for quote in quotes if quote.symbol not in listed_symbols and not quote.priced_by_holdings
        ]
        self.unlisted_symbols = {quote.symbol for quote in self.unlisted}
        self.by_name = {quote.symbol.casefold(): quote for quote in quotes}
        self.indices_by_key = defaultdict(list)
        for index, quote in enumerate(quotes):
            for key in {key for name in (quote.symbol, *quote.aliases) for key in list_similarity_keys(name)}:
                self.indices_by_key[key].append(index)
        quoted_prices = [
            np.nan if quote.is_amount else quote.local_price / quote.price_scale for quote in self.unlisted
        ]
        # Pairs of a price and its index in `unlisted`. Two securities may well share a round price.
        self.distinctive_prices: list[tuple[float, int]] = sorted(
            (price, index) for index, price in enumerate(quoted_prices) if price > 0 and price != round(price, -1)
        )
        # By unlisted quote: its price in the base currency, in its own, and in its minor unit. NaN for an amount.
        self.comparable_prices = np.array(
            [
                np.array(
                    [quote.price, quote.local_price, quote.local_price / (minor_unit(quote.currency or base) or 1)]
                )
                / (np.nan if quote.is_amount else quote.price_scale)
                for quote in self.unlisted
            ]
        ).reshape(-1, 3)

    def find_unlisted_near_price(self, line: Line, base: str | None) -> list[Quote]:
        """Return the unlisted quotes, less those whose price is far from the line's in every unit."""
        currency, price = line.stated_currency, line.price.number
        if not self.unlisted or not price > 1 or (currency and not (base and denotes(currency, base))):
            return self.unlisted
        is_far = (self.comparable_prices > _FAR_PRICE_RATIO * price) | (
            price > _FAR_PRICE_RATIO * self.comparable_prices
        )
        return [self.unlisted[index] for index in np.flatnonzero(~is_far.all(axis=1))]

    def find_similar(self, line: Line) -> list[Quote]:
        """Return the quotes whose symbol resembles the line's, or which are unlisted and have exactly its price."""
        keys = list_similarity_keys(line.symbol)
        candidates = [self.quotes[i] for i in sorted({i for key in keys for i in self.indices_by_key.get(key, ())})]
        similar = [self.by_name[name.casefold()] for name in line.names if name.casefold() in self.by_name]
        similar += [
            quote
            for quote in candidates
            if any(is_respelt(line.symbol, name) for name in (quote.symbol, *quote.aliases))
        ]
        similar += [
            quote
            for quote in candidates
            if quote.symbol in self.unlisted_symbols and is_one_slip_from(line.symbol, quote.symbol)
        ]
        if line.price.known and self.unlisted:
            first = bisect_right(self.distinctive_prices, (line.price.number / (1 + _SAME_PRICE_TOLERANCE),))
            last = bisect_right(self.distinctive_prices, (line.price.number / (1 - _SAME_PRICE_TOLERANCE),))
            similar += [self.unlisted[index] for _, index in self.distinctive_prices[first:last]]
        return similar
