"""From lines to the strategy's positions, the cash that is free to spend, and what is left alone."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from allocator.data.currencies import CURRENCY_CODE, denotes, usual_code
from allocator.data.files.layout import word
from allocator.data.holdings import cash, checks, vocabulary
from allocator.data.holdings.accounts import AccountLines, Named, by_account
from allocator.data.holdings.bonds import validate_price_basis
from allocator.data.holdings.dates import parse_date
from allocator.data.holdings.details import LotDetails
from allocator.data.holdings.lines import HoldingsRows, Line
from allocator.data.holdings.lots import Lot, LotReader, Priced
from allocator.data.holdings.near_misses import validate_symbols
from allocator.data.holdings.own_format import CASH
from allocator.data.holdings.prices import HoldingsPrice, find_equivalent_price, find_newer_price
from allocator.data.holdings.untraded import Outside, UntradedRow, get_signed_quantity, read_untraded_row, sum_by_name
from allocator.data.quotes import Quote
from allocator.data.symbols import symbol_key
from allocator.errors import InputError, format_setting, listing

NAMESAKE = "in another currency"  # why a holding with a symbol of the strategy is outside it
_CRYPTO_CASH = "USD***"  # Fidelity's symbol for the cash of a crypto account, whatever the account is called

_SYMBOL_WITH_CURRENCY = re.compile(rf"(.+?) *\(({CURRENCY_CODE})\)")
_CURRENCY_BALANCE = re.compile(rf"(cash\W*(?:in )?)?({CURRENCY_CODE})(\W+(cash|balance))*\W*", re.IGNORECASE)
_OLD_PRICE_TOLERANCE = math.log(1.8)  # a price that is dated before our close can only reveal a split
# Interactive Brokers appends a letter for the exchange. The excluded ones mark preferred shares, rights and the like.
_EXCHANGE_SUFFIX = re.compile(r"([A-Z0-9]{2,})[a-oqstvx-z]")


@dataclass(frozen=True)
class HeldAccount(Named):
    lots: Mapping[str, Sequence[Lot]] = field(compare=False)  # by the strategy's symbols
    cash: float | None  # None if the file shows none
    is_crypto: bool = False  # it cannot buy securities

    @property
    def quantities(self) -> dict[str, float]:
        return {symbol: math.fsum(lot.quantity for lot in lots) for symbol, lots in self.lots.items()}


@dataclass(frozen=True)
class Holdings:
    accounts: Sequence[HeldAccount]  # also those that hold nothing of the strategy's
    outside: Mapping[str, Outside]  # by a name that a later run also takes as outside
    currency: str | None  # the strategy's, or else the one that the file shows it to be
    is_currency_inferred: bool  # from the file
    reconciled: Mapping[str, float]  # the file's price over ours, for the symbols where it has one
    prices: Mapping[str, HoldingsPrice]  # the file's, where the data has none or an older one
    date: str  # as the file spells it, if it has one
    notes: Sequence[str]
    untraded_rows: Sequence[UntradedRow]  # the rows behind `outside`, and those of ignored accounts
    undeclared_lines: Sequence[Line]  # those of `outside` that only their symbol and price tell from the assets
    ignored_lots: Mapping[str, Sequence[Lot]]  # of the strategy's symbols in ignored accounts
    skipped: Sequence[str]  # descriptions of the rows and sheets that are not read as positions

    @property
    def quantities(self) -> dict[str, float]:
        """Of all accounts together."""
        by_symbol = defaultdict(list)
        for account in self.accounts:
            for symbol, quantity in account.quantities.items():
                by_symbol[symbol].append(quantity)
        return {symbol: math.fsum(quantities) for symbol, quantities in by_symbol.items()}

    @property
    def cash(self) -> float | None:
        shown = [account.cash for account in self.accounts if account.cash is not None]
        return math.fsum(shown) if shown else None


class Known(NamedTuple):
    """What the user has said beside the holdings."""

    outside: Collection[str] = ()  # symbols that are no part of the strategy
    accounts: Collection[str] = ()
    ignored: Collection[str] = ()  # accounts
    cash_of: bool | Collection[str] = False  # the accounts whose cash is given, or true for all
    today: pd.Timestamp = pd.Timestamp("2200-01-01")
    day_first: bool | None = None
    trades_crypto: bool = False  # some asset of the strategy is a cryptocurrency


def sort_holdings(rows: HoldingsRows, quotes: Sequence[Quote], currency: str | None, known: Known) -> Holdings:
    """Sort the `rows` into the strategy's positions, cash, and what is left alone, by account."""
    return _HoldingsBuilder(rows, quotes, currency, known).build()


class _OutsideLine(NamedTuple):
    line: Line
    name: str  # in `Holdings.outside`
    reason: str
    symbol: str  # under which it is written out again


class _Sorted(NamedTuple):
    candidates: dict[str, list[Line]]  # by the strategy's symbols
    balances: list[Line]
    outside: list[_OutsideLine]
    strangers: list[Line]  # those of the outside lines that nothing says are something else


class _HoldingsBuilder:
    def __init__(self, rows: HoldingsRows, quotes: Sequence[Quote], currency: str | None, known: Known) -> None:
        self.rows, self.quotes, self.known, self.strategy_currency = rows, quotes, known, currency
        self.by_key = _by_key(quotes)
        self.details = LotDetails(rows.lines)
        self.lot_reader = LotReader(rows.lines, known.today, known.day_first)
        self.included_lines, self.ignored_lines = _split_off_ignored(rows.lines, known)
        self.sorted = _sorted(self.included_lines, self.by_key, known)
        self.base = currency or _currency_of(self.sorted.candidates)
        self.positions = _without_namesakes(self.sorted.candidates, self.by_key, self.base, self.sorted.outside)
        self.symbols = {id(line): symbol for symbol, lines in self.positions.items() for line in lines}
        self.prices = self._find_prices()
        self.reconciled: dict[str, float] = {}
        self.untraded_rows: list[UntradedRow] = []
        self.outside_entries: list[tuple[str, float, str]] = []

    def build(self) -> Holdings:
        counted = [line for lines in self.positions.values() for line in lines] + self.sorted.balances
        lines = [*counted, *(outside.line for outside in self.sorted.outside)]
        lines.sort(key=lambda line: (line.file, line.table, line.row))
        grouped = by_account(lines, counted, self.known.accounts)
        grouped = grouped or {Named("holdings", ("holdings",), False): AccountLines([], [])}
        self._keep_outside({id(line): named for named, own in grouped.items() for line in own.others})
        accounts = self._read_accounts(grouped)
        ignored_lots = self._keep_ignored()
        validate_symbols(self.sorted.strangers, self.quotes, self.positions, self.base, self.known.outside)
        return Holdings(
            accounts=accounts,
            outside=sum_by_name(self.outside_entries),
            currency=self.base,
            is_currency_inferred=self.base != self.strategy_currency,
            reconciled=self.reconciled,
            prices=self.prices,
            date=next((line.date for line in counted if line.date), ""),
            notes=[*self.details.notes, *self.lot_reader.notes],
            untraded_rows=self.untraded_rows,
            undeclared_lines=self.sorted.strangers,
            ignored_lots=ignored_lots,
            skipped=self.rows.skipped,
        )

    def _find_prices(self) -> dict[str, HoldingsPrice]:
        prices = {}
        for symbol, lines in self.positions.items():
            quote = self.by_key[symbol_key(symbol)]
            find_price = find_equivalent_price if quote.priced_by_holdings else find_newer_price
            if not quote.ended and (
                price := find_price(lines, quote, self.base, self.known.today, self.known.day_first)
            ):
                prices[symbol] = price
        return prices

    def _read_accounts(self, grouped: Mapping[Named, AccountLines]) -> list[HeldAccount]:
        accounts, priced_rows, destinations = [], [], []
        for named, account_lines in grouped.items():
            lines_by_symbol = defaultdict(list)
            for line in account_lines.counted:
                lines_by_symbol[self.symbols.get(id(line))].append(line)
            balances = lines_by_symbol.pop(None, [])
            is_crypto = _is_crypto_account(named, balances)
            is_unusable = is_crypto and not (lines_by_symbol or self.known.trades_crypto or self._is_described(named))
            free_cash = self._read_cash(named, balances, is_unusable)
            lots: dict[str, list[Lot]] = {}
            for symbol in filter(None, lines_by_symbol):
                for row in self._read_position(named, symbol, lines_by_symbol[symbol]):
                    priced_rows.append(row)
                    destinations.append(lots.setdefault(symbol, []))
            accounts.append(HeldAccount(named.name, named.aliases, named.is_named_in_file, lots, free_cash, is_crypto))
        for destination, lot in zip(destinations, self.lot_reader.read_lots(priced_rows), strict=True):
            destination.append(lot)
        return accounts

    def _is_described(self, account: Named) -> bool:
        return any(map(account.is_called, self.known.accounts))

    def _read_cash(self, account: Named, balances: Sequence[Line], is_unusable: bool) -> float | None:
        """Return the account's free cash, and keep the balances that the strategy cannot spend."""
        cash_of = self.known.cash_of
        if cash_of if isinstance(cash_of, bool) else any(map(account.is_called, cash_of)):
            free, foreign = None, cash.sum_foreign_cash(balances, self.base)
        else:
            free, foreign = cash.free_cash(balances, self.base)
        for code, amount in foreign.items():
            setting = format_setting(["data", "currency"], code)
            reason = "cash in another currency" if self.base else f"cash; set {setting} if prices are in it"
            self.outside_entries.append((f"Cash ({code})", amount, reason))
            self.untraded_rows.append(UntradedRow(account, f"Cash ({code})", Lot(amount)))
        if is_unusable and free is not None:
            self.outside_entries.append((f"Cash in {account.name}", free, "in a crypto account"))
            self.untraded_rows.append(UntradedRow(account, CASH, Lot(free)))
            return None
        return free

    def _read_position(self, account: Named, symbol: str, lines: Sequence[Line]) -> list[Priced]:
        """Validate one account's `lines` of one symbol, and return a row for each of its lots."""
        quote = self.by_key[symbol_key(symbol)]
        if quote.priced_by_holdings and (price := self.prices.get(symbol)):
            quote = replace(quote, price=price.local_price, local_price=price.local_price)
        shares = [checks.shares(line, quote) for line in lines]
        checks.refuse_unless_lots(lines, shares)
        lot_lines = self.details.expand(lines)
        if quote.ended:
            self.outside_entries.append((symbol, math.fsum(shares), f"past its end, {quote.ended}"))
            self.untraded_rows += [read_untraded_row(line, symbol, account, self.lot_reader) for line in lot_lines]
            return []
        for line, count in zip(lines, shares, strict=True):
            validate_price_basis(line, count, quote)
            self._reconcile(line, count, quote)
        if lot_lines != list(lines):
            shares = [checks.shares(line, quote) for line in lot_lines]
        return [_priced(line, count, quote, self.base) for line, count in zip(lot_lines, shares, strict=True)]

    def _reconcile(self, line: Line, count: float, quote: Quote) -> None:
        price_date = parse_date(line.price_date, self.known.today, self.known.day_first)
        if price_date and quote.date and price_date < quote.date:
            checks.reconcile(line, count, replace(quote, tolerance=_OLD_PRICE_TOLERANCE), self.base)
        elif (ratio := checks.reconcile(line, count, quote, self.base)) and not quote.priced_by_holdings:
            self.reconciled.setdefault(quote.symbol, ratio)

    def _keep_outside(self, accounts_by_line: Mapping[int, Named]) -> None:
        lines_by_position = defaultdict(list)
        for line, name, reason, symbol in self.sorted.outside:
            self.outside_entries.append((name, get_signed_quantity(line), reason))
            lines_by_position[accounts_by_line.get(id(line)), symbol].append(line)
        for (account, symbol), lines in lines_by_position.items():
            for line in self.details.expand(lines):
                self.untraded_rows.append(read_untraded_row(line, symbol, account, self.lot_reader))

    def _keep_ignored(self) -> dict[str, list[Lot]]:
        """Keep the rows of ignored accounts, and return their lots of the strategy's symbols."""
        lots = defaultdict(list)
        for line in self.details.expand(self.ignored_lines):
            if not line.has_figures or vocabulary.TOTAL.fullmatch(line.symbol):
                continue
            names = _list_account_names(line)
            symbol = _name_derivative(line) if line.is_derivative else line.symbol
            row = read_untraded_row(line, symbol, Named(names[0], names, True), self.lot_reader)
            self.untraded_rows.append(row)
            if not line.is_derivative and (quote := _find_quote(line, self.by_key)):
                lots[quote.symbol].append(row.lot)
        return lots


def _list_account_names(line: Line) -> tuple[str, ...]:
    return tuple(line.accounts.values()) or tuple(filter(None, (line.sheet, line.origin)))


def _split_off_ignored(lines: Sequence[Line], known: Known) -> tuple[list[Line], list[Line]]:
    """Return the positions of the accounts that count, and those of the ignored accounts."""
    positions = [line for line in lines if not line.is_detail]
    if not (ignored := set(map(word, known.ignored))):
        return positions, []
    account_names = [_list_account_names(line) for line in positions]
    is_ignored = {names: not ignored.isdisjoint(vocabulary.spellings(names)) for names in set(account_names)}
    pairs = list(zip(positions, account_names, strict=True))
    return [line for line, names in pairs if not is_ignored[names]], [
        line for line, names in pairs if is_ignored[names]
    ]


def _is_crypto_account(account: Named, balances: Sequence[Line]) -> bool:
    has_crypto_name = account.is_named_in_file and any(map(vocabulary.CRYPTO_ACCOUNT.search, account.aliases))
    return has_crypto_name or any(line.symbol == _CRYPTO_CASH for line in balances)


def _find_quote(line: Line, by_key: Mapping[str, Quote]) -> Quote | None:
    for key in map(symbol_key, (line.symbol, *line.identifiers)):
        if key in by_key:
            return by_key[key]
    # The line's price confirms the match, or else shows another security.
    if (match := _EXCHANGE_SUFFIX.fullmatch(line.symbol)) and (quote := by_key.get(symbol_key(match[1]))):
        comparisons = list(checks.compare_prices(line, line.quantity.number, quote, None))
        if comparisons and all(comparison.agrees for comparison in comparisons):
            return quote
    return None


def _name_derivative(line: Line) -> str:
    """Return a name that is read as a derivative without any other column."""
    if vocabulary.DERIVATIVE_SYMBOL.fullmatch(line.symbol):
        return line.symbol
    return " ".join([line.symbol, *line.contract, "(derivative)"])


def _sorted(lines: Sequence[Line], by_key: Mapping[str, Quote], known: Known) -> _Sorted:
    declared = {symbol_key(symbol) for symbol in known.outside}
    if both := [by_key[key].symbol for key in sorted(declared) if key in by_key]:
        raise InputError(f"orders.outside names {listing(both)}, which the strategy trades. Remove it there.")
    found, written = _Sorted(defaultdict(list), [], [], []), {symbol_key(line.symbol) for line in lines}
    for line in lines:
        if symbol_key(line.symbol) not in by_key and line.symbol != _CRYPTO_CASH:
            line = _without_currency_suffix(line)
        is_declared = symbol_key(line.symbol) in declared
        quote = None if is_declared else _find_quote(line, by_key)
        if quote is None and (_is_total(line, written) or not line.has_figures):
            continue
        if quote is None and not is_declared and cash.is_balance(line):
            found.balances.append(line)
        elif line.is_derivative:
            found.outside.append(_OutsideLine(line, _name_derivative(line), "a derivative", _name_derivative(line)))
        elif quote is not None:
            found.candidates[quote.symbol].append(line)
        else:
            name = f"{line.symbol} shares" if cash.names_cash(line.symbol) else line.symbol
            declared_identifiers = tuple(text for text in line.identifiers if symbol_key(text) in declared)
            if declared_identifiers:  # it must be the identifier that is written out again
                line = line._replace(identifiers=declared_identifiers)
            elif not is_declared:
                found.strangers.append(line)
            found.outside.append(_OutsideLine(line, name, "not in the strategy", line.symbol))
    return found


def _priced(line: Line, quantity: float, quote: Quote, base: str | None) -> Priced:
    stated = line.cost.currency or line.currency or quote.currency or ""
    is_foreign = stated and base and not denotes(stated, base)
    if stated in ("GBp", "GBX") or is_foreign:
        return Priced(line, quantity, math.nan, stated)
    return Priced(line, quantity, math.nan if quote.is_amount else quote.price, "", quote.price_scale)


def _by_key(quotes: Sequence[Quote]) -> dict[str, Quote]:
    by_key = {symbol_key(quote.symbol): quote for quote in quotes}
    if len(by_key) < len(quotes):
        raise InputError(f"Two assets would be ordered under one symbol, among {listing(q.symbol for q in quotes)}.")
    return {symbol_key(alias): quote for quote in quotes for alias in quote.aliases} | by_key


def _without_currency_suffix(line: Line) -> Line:
    """Take the currency out of "GLD (CAD)", "Cash EUR", "EUR" or "US Dollar"."""
    if match := _SYMBOL_WITH_CURRENCY.fullmatch(line.symbol):
        return line._replace(symbol=match[1], currency=match[2])
    match = _CURRENCY_BALANCE.fullmatch(line.symbol)
    if (match or re.fullmatch(r"(?i)u\.?s\.? dollars?", line.symbol)) and cash.is_money(line):
        return line._replace(symbol="Cash", currency=match[2].upper() if match else "USD")
    return line


def _is_total(line: Line, symbols: Collection[str]) -> bool:
    """Of the account, or of one symbol's other rows."""
    subtotal = re.fullmatch(r"(?i)(?:sub)?total (.+)|(.+) (?:sub)?total", line.symbol)
    if subtotal and symbol_key(subtotal[1] or subtotal[2]) in symbols:
        return True
    return bool(vocabulary.TOTAL.fullmatch(line.symbol))


def _currency_of(candidates: Mapping[str, list[Line]]) -> str | None:
    """For a strategy that names none: the one currency in which every one of its positions is held."""
    stated = [{usual_code(line.stated_currency) for line in lots} for lots in candidates.values()]
    codes = set().union(*stated) - {""}
    if not codes or all("" in own for own in stated):
        return None
    common = [code for code in codes if all(code in own or own == {""} for own in stated)]
    if len(common) != 1:
        source = next(iter(candidates.values()))[0].source
        raise InputError(
            f"{source} holds the strategy's symbols in {listing(sorted(codes))}, but the strategy does not say which "
            'currency its prices are in. For example, set data.currency = "USD".'
        )
    return common[0]


def _without_namesakes(
    candidates: Mapping[str, list[Line]], by_key: Mapping[str, Quote], base: str | None, outside: list[_OutsideLine]
) -> dict[str, list[Line]]:
    """A symbol in another currency than the asset's is another security."""
    positions, namesakes = {}, []
    for symbol, lines in candidates.items():
        own = by_key[symbol_key(symbol)].currency or base
        lots = [line for line in lines if not line.stated_currency or (own and denotes(line.stated_currency, own))]
        if not lots and base:  # a broker may show every position in the account's currency
            lots = [line for line in lines if denotes(line.stated_currency, base)]
            for line in lots:
                if not (line.price.known or line.value.known or by_key[symbol_key(symbol)].is_amount):
                    raise InputError(
                        f"{line.place}: {symbol} is in {base} here, but the strategy's is in {own}. If it is the same "
                        f"security, write {own}; if not, delete the row."
                    )
        if lots:
            positions[symbol] = lots
        kept = set(map(id, lots))
        namesakes += [line for line in lines if id(line) not in kept]
    for line in namesakes:
        code = usual_code(line.stated_currency)
        if not positions and line.quantity.number:
            raise InputError(
                f"{line.place}: {line.symbol} is in {code}, like all of the strategy's symbols there, but the strategy "
                f"is in {base}. Use a strategy in the account's currency, or delete the rows if they are other "
                "securities."
            )
        outside.append(_OutsideLine(line._replace(currency=code), f"{line.symbol} ({code})", NAMESAKE, line.symbol))
    return positions
