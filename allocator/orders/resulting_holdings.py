"""The holdings after the orders, in the form that the next rebalance reads."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from allocator.data.files.layout import word
from allocator.data.holdings import vocabulary
from allocator.data.holdings.accounts import Named
from allocator.data.holdings.lots import Lot, StatedCost
from allocator.data.holdings.near_misses import find_near_misses
from allocator.data.holdings.own_format import CASH, COST_HEADINGS, HEADINGS
from allocator.data.holdings.positions import NAMESAKE, Holdings
from allocator.data.holdings.untraded import UntradedRow
from allocator.data.quotes import Quote
from allocator.orders.household import Household, Member

_Row: TypeAlias = dict[str, Any]


def build_resulting_holdings(
    held: Holdings, quotes: Sequence[Quote], end: Household, labels: Sequence[str]
) -> pd.Series | pd.DataFrame:
    """Return quantities by symbol where those say all, and else a row for each lot of each account.

    `held` are the holdings that were read, `end` the accounts after the orders, and `labels` as in `Proposal`.
    """
    table = pd.DataFrame(list(_RowBuilder(held, quotes, end, labels).build_rows()), columns=HEADINGS)
    table = table.mask(table == "").dropna(axis=1, how="all")
    if list(table) == ["symbol", "quantity"] and table["symbol"].is_unique:
        return table.set_index("symbol")["quantity"]
    return table


class _RowBuilder:
    def __init__(self, held: Holdings, quotes: Sequence[Quote], end: Household, labels: Sequence[str]) -> None:
        self.held, self.quotes, self.end = held, quotes, end
        self.accounts = {account.name: account for account in held.accounts}
        self.labels = dict(zip((member.name for member in end.members), labels, strict=False))
        untraded_accounts = {row.account.name for row in held.untraded_rows if row.account}
        self.names_accounts = bool(
            labels
            or len({*self.accounts, *untraded_accounts}) > 1
            or any(account.is_named_in_file or account.is_crypto for account in held.accounts)
            or not end.members[0].taxable
        )
        lots = [lot for account in held.accounts for lots in account.lots.values() for lot in lots]
        lots += [row.lot for row in held.untraded_rows]
        self.lists_lots = any(lot.cost >= 0 or lot.stated_cost or lot.acquired or lot.acquired_text for lot in lots)
        self.states_currency = held.is_currency_inferred and (
            held.currency != "USD" or any(row.currency not in ("", "$") for row in held.untraded_rows)
        )
        self.symbols_to_list = self._find_closed_symbols_to_list()

    def build_rows(self) -> Iterator[_Row]:
        untraded_by_account: dict[str | None, list[UntradedRow]] = {}
        for row in self.held.untraded_rows:
            untraded_by_account.setdefault(row.account.name if row.account else None, []).append(row)
        for member in self.end.members:
            account_cells = self._format_account(self.accounts[member.name])
            yield from (account_cells | row for row in self._build_position_rows(member))
            yield from self._build_untraded_rows(untraded_by_account.pop(member.name, []))
            yield account_cells | {"symbol": CASH, "quantity": round(member.account.cash, 9)}
        for rows in untraded_by_account.values():
            yield from self._build_untraded_rows(rows)

    def _find_closed_symbols_to_list(self) -> set[str]:
        """Return the symbols that nobody holds any more, but which the next rebalance needs a row of quantity 0 for.

        That row carries the symbol's price, or shows that a similar holding outside the strategy is something else.
        """
        is_held, listed = np.count_nonzero(self.end.quantities, axis=0) > 0, self.held.quantities
        closed = [
            quote for quote, held in zip(self.quotes, is_held, strict=True) if not held and quote.symbol in listed
        ]
        has_namesakes = any(outside.reason == NAMESAKE for outside in self.held.outside.values())
        if closed and (
            has_namesakes or any(find_near_misses(self.held.undeclared_lines, closed, (), self.held.currency))
        ):
            return {quote.symbol for quote in closed}
        return {quote.symbol for quote in closed if quote.symbol in self.held.prices}

    def _format_account(self, account: Named | None) -> _Row:
        if account is None or not self.names_accounts:
            return {}
        aliases = [alias for alias in account.aliases if alias != account.name]
        label = self.labels.get(account.name, account.name)
        is_label_covered = word(label) in vocabulary.spellings([account.name, *aliases]) | {word(" ".join(aliases))}
        aliases += [] if is_label_covered else [label]
        is_crypto = account.name in self.accounts and self.accounts[account.name].is_crypto
        if is_crypto and not any(map(vocabulary.CRYPTO_ACCOUNT.search, account.aliases)):
            aliases.append("crypto")
        return {"account": account.name, "account name": vocabulary.ALIAS_SEPARATOR.join(aliases)}

    def _build_position_rows(self, member: Member) -> Iterator[_Row]:
        for index, lots in sorted(member.lots.items()):
            quote, quantity = self.quotes[index], member.account.quantities[index]
            cells = {"symbol": quote.symbol} | self._format_price(quote)
            if quantity and self.lists_lots:
                for number, lot in enumerate([lot for lot in lots if lot.quantity], start=1):
                    yield cells | {"lot": str(number)} | _format_lot(lot, self._state_cost(lot, quote))
            elif quantity or quote.symbol in self.symbols_to_list:
                yield cells | {"quantity": quantity}

    def _state_cost(self, lot: Lot, quote: Quote) -> StatedCost | None:
        if math.isnan(lot.cost) or quote.is_amount:
            return lot.stated_cost
        is_foreign = quote.currency not in (None, self.held.currency)
        return StatedCost(lot.cost / quote.price_scale, "each", (self.held.currency or "") if is_foreign else "")

    def _format_price(self, quote: Quote) -> _Row:
        """Return the cells for the price that the holdings gave, and for the position's currency where it matters."""
        price = self.held.prices.get(quote.symbol)
        currency = self.held.currency if quote.priced_by_holdings else quote.currency or self.held.currency
        needs_currency = self.states_currency or (price and quote.currency not in (None, self.held.currency))
        cells: _Row = {"currency": currency} if needs_currency else {}
        if price:
            cells |= {"last price": _round(price.local_price / quote.price_scale), "price date": price.date.date()}
        return cells

    def _build_untraded_rows(self, rows: Sequence[UntradedRow]) -> Iterator[_Row]:
        lot_counts: Counter[str] = Counter()
        account_cells = {account: self._format_account(account) for account in {row.account for row in rows}}
        for row in rows:
            lot_counts[row.symbol] += 1
            cells = account_cells[row.account] | {
                "symbol": row.symbol,
                "lot": str(lot_counts[row.symbol]) if self.lists_lots and row.lot.quantity > 0 else "",
                "last price": row.price,
                "value": row.value,
                "currency": "" if row.currency == "$" and self.held.currency in (None, "USD") else row.currency,
                "description": row.description,
                "security id": row.identifier,
            }
            yield cells | _format_lot(row.lot, row.lot.stated_cost)


def _format_lot(lot: Lot, cost: StatedCost | None) -> _Row:
    cells: _Row = {"quantity": lot.quantity, "acquired": lot.acquired_text or (lot.acquired and lot.acquired.date())}
    if cost:
        cells[COST_HEADINGS[cost.meaning]] = _round(cost.amount)
        cells["cost currency"] = "" if cost.currency == "$" else cost.currency
    return cells


def _round(number: float) -> float:
    """Return `number` without the noise of floating-point arithmetic."""
    return float(f"{number:.14g}")
