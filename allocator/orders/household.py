"""Accounts that share one target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from allocator.costs import CostRates
from allocator.data.holdings.lots import Lot
from allocator.orders.gains import Taxes, split
from allocator.orders.settings import LotMethod
from allocator.orders.sizing import Account


@dataclass(frozen=True)
class Member:
    """Arrays are by symbol."""

    name: str
    account: Account
    may_buy: np.ndarray
    may_sell: bool
    taxable: bool
    lots: Mapping[int, Sequence[Lot]]  # by symbol
    lot_method: LotMethod = "specific"

    @property
    def names_lots(self) -> bool:
        """Whether its sales name their lots. Otherwise the oldest are sold."""
        return self.taxable and self.lot_method == "specific"


@dataclass(frozen=True)
class Household:
    """Each asset has a symbol in its own place, and the equivalents follow. Trades are by account and symbol."""

    members: Sequence[Member]
    asset_of: np.ndarray  # by symbol
    taxes: Taxes

    @property
    def terms(self) -> Account:
        """The prices, lots and fees, which all accounts share."""
        return self.members[0].account

    @cached_property
    def quantities(self) -> np.ndarray:
        return np.array([member.account.quantities for member in self.members])

    @cached_property
    def cash(self) -> np.ndarray:
        return np.array([member.account.cash for member in self.members])

    def by_asset(self, values: np.ndarray) -> np.ndarray:
        """Sums of an array by symbol, or by account and symbol."""
        return np.bincount(self.asset_of, np.atleast_2d(values).sum(axis=0))

    @cached_property
    def pooled(self) -> Account:
        """As one account by asset, in which equivalents count as shares of the same value."""
        terms, own = self.terms, slice(self.asset_of.max() + 1)
        quantities = self.by_asset(self.quantities * (terms.prices / terms.prices[self.asset_of]))
        pooled = {"quantities": quantities, "prices": terms.prices[own], "lots": terms.lots[own]}
        return replace(terms, cash=float(self.cash.sum()), costs=for_symbols(terms.costs, own), **pooled)  # type: ignore[arg-type]

    def lots_in_order(self, member: Member, symbol: int) -> list[Lot]:
        return self.taxes.in_order(member.lots.get(symbol, ()), self.terms.prices[symbol], member.names_lots)

    def swaps_equivalents(self, trades: np.ndarray) -> bool:
        """Return whether `trades` reduce a position, and buy its asset under another symbol in the same account.

        The change from closing a position may buy the asset, as it would in the next rebalance.
        """
        is_reduced = (trades < 0) & (np.round(self.quantities + trades, 9) > 0)
        pairs = zip(trades > 0, is_reduced, strict=True)
        return any((self.by_asset(bought) * self.by_asset(reduced)).any() for bought, reduced in pairs)

    def permute(self, member_order: np.ndarray, symbol_order: np.ndarray) -> "Household":
        """Return the household with its accounts and symbols in these orders. The assets must still come first."""
        new_indices = np.argsort(symbol_order)
        terms = replace(
            self.terms,
            prices=self.terms.prices[symbol_order],
            lots=self.terms.lots[symbol_order],
            costs=for_symbols(self.terms.costs, symbol_order),
        )
        members = [
            replace(
                member,
                account=replace(terms, quantities=member.account.quantities[symbol_order], cash=member.account.cash),
                may_buy=member.may_buy[symbol_order],
                lots={int(new_indices[symbol]): lots for symbol, lots in member.lots.items()},
            )
            for member in (self.members[index] for index in member_order)
        ]
        return Household(members, new_indices[self.asset_of[symbol_order]], self.taxes)

    def with_flows(self, flows: Sequence[float]) -> "Household":
        members = [
            replace(member, account=replace(member.account, cash=member.account.cash + flow))
            for member, flow in zip(self.members, flows, strict=True)
        ]
        return replace(self, members=members)

    def after(self, trades: np.ndarray) -> "Household":
        members = []
        for member, own in zip(self.members, trades, strict=True):
            account, lots = member.account.after(own), dict(member.lots)
            for symbol in np.flatnonzero(own).tolist():
                if min(member.account.quantities[symbol], account.quantities[symbol]) < 0:
                    lots[symbol] = [Lot(account.quantities[symbol])]
                elif own[symbol] > 0:
                    lots[symbol] = [*lots.get(symbol, ()), Lot(own[symbol], account.prices[symbol], self.taxes.today)]
                else:
                    lots[symbol] = split(self.lots_in_order(member, symbol), -own[symbol])[1]
            members.append(replace(member, account=account, lots=lots))
        return replace(self, members=members)


def for_symbols(rates: CostRates, places: np.ndarray | slice) -> CostRates:
    return CostRates(*(rate[places] if np.ndim(rate) else rate for rate in rates))  # type: ignore[index, arg-type]
