"""The orders for one account or several, with what they were made from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from allocator.data.holdings.positions import Holdings
from allocator.data.quotes import Quote
from allocator.errors import InputError
from allocator.orders.gains import split
from allocator.orders.household import Household
from allocator.orders.resulting_holdings import build_resulting_holdings
from allocator.orders.sizing import Account

Amount: TypeAlias = float | Mapping[str, float]  # for the only account, or by account


@dataclass(frozen=True)
class Request:
    """What the user asked of one rebalance."""

    as_of: pd.Timestamp
    cash: Amount | None  # in place of the holdings' own
    deposits: Amount
    withdrawals: Amount
    buy_only: bool

    def __post_init__(self) -> None:
        flows = [*_each(self.deposits), *_each(self.withdrawals)]
        if not math.isfinite(sum(flows) + sum(_each(self.cash or 0))) or min(flows, default=0) < 0:
            raise InputError("cash, deposit and withdraw must be finite amounts, and the last two not negative.")

    @property
    def deposit(self) -> float:
        return sum(_each(self.deposits))

    @property
    def withdraw(self) -> float:
        return sum(_each(self.withdrawals))

    @property
    def flow(self) -> float:
        return self.deposit - self.withdraw


def _each(amount: Amount) -> list[float]:
    return list(amount.values()) if isinstance(amount, Mapping) else [amount]


@dataclass(frozen=True, repr=False)
class Proposal:
    """Money is in the base currency."""

    request: Request
    quotes: list[Quote]  # by symbol
    held: Holdings
    start: Household  # as held now, without any deposit or withdrawal
    end: Household
    trades: np.ndarray  # by account and symbol
    targets: pd.Series
    labels: list[str]  # what else each account is called; none for one account of which its quantities say all
    notes: list[str]

    @property
    def date(self) -> pd.Timestamp:
        return self.request.as_of

    @property
    def before(self) -> Account:
        return self.start.pooled

    @property
    def after(self) -> Account:
        return self.end.pooled

    @cached_property
    def has_costs(self) -> bool:
        lots = (lot for member in self.start.members for own in member.lots.values() for lot in own)
        return any(not math.isnan(lot.cost) for lot in lots)

    @cached_property
    def orders(self) -> pd.DataFrame:
        """symbol, side, quantity, price, value, fee, effect and account; sells first, and the largest first.

        Where the holdings give costs, also a sale's gain, and whether it may be a wash sale.
        """
        places = np.nonzero(self.trades)
        accounts, symbols = (part.tolist() for part in places)
        trades, terms = self.trades[places], self.start.terms
        table = pd.DataFrame(
            {
                "symbol": pd.array([self.quotes[symbol].symbol for symbol in symbols], "str"),
                "side": np.where(trades > 0, "buy", "sell"),
                "quantity": np.abs(trades),
                "price": terms.prices[symbols],
                "value": np.abs(trades) * terms.prices[symbols],
                "fee": terms.fees(self.trades)[places],
                "effect": pd.array(
                    list(map(_effect, self.start.quantities[places], self.end.quantities[places])), "str"
                ),
                "account": pd.array([self.start.members[account].name for account in accounts], "str"),
            }
        )
        if self.has_costs:
            sold, keys = (
                self.lots.groupby(["account", "symbol"]),
                pd.MultiIndex.from_frame(table[["account", "symbol"]]),
            )
            table["gain"] = sold["gain"].sum(skipna=False).reindex(keys).where(trades < 0, 0.0).to_numpy()
            table["wash_sale"] = sold["wash_sale"].any().reindex(keys, fill_value=False).to_numpy()
        return table.sort_values(["side", "value"], ascending=False, kind="stable", ignore_index=True).round(9)

    @cached_property
    def lots(self) -> pd.DataFrame:
        """The lots to sell. `wash_sale` marks a taxable loss on an asset that is bought now or was bought lately."""
        start, rows = self.start, []
        is_bought = (start.by_asset(self.trades > 0) > 0) | self._find_recently_bought_assets()
        for account, symbol in zip(*np.nonzero(self.trades < 0), strict=True):
            member, price = start.members[account], start.terms.prices[symbol]
            for lot in split(start.lots_in_order(member, symbol), -self.trades[account, symbol])[0]:
                gain = lot.quantity * (price - lot.cost)
                is_washed = bool(member.taxable and gain < 0 and is_bought[start.asset_of[symbol]])
                term = start.taxes.term(lot) if member.taxable else "sheltered"
                rows.append(
                    (
                        member.name,
                        self.quotes[symbol].symbol,
                        lot.quantity,
                        lot.acquired,
                        lot.quantity * lot.cost,
                        gain,
                        term,
                        is_washed,
                    )
                )
        kinds = {"account": "str", "symbol": "str", "quantity": float, "acquired": "datetime64[s]", "cost": float}
        kinds |= {"gain": float, "term": "str", "wash_sale": bool}
        return pd.DataFrame(rows, columns=list(kinds)).astype(kinds).round(dict.fromkeys(["cost", "gain"], 9))

    def _find_recently_bought_assets(self) -> np.ndarray:
        """Return a mask of the assets of which any account, even an ignored one, keeps a lot of the last 30 days."""
        has_recent_lot = np.zeros(len(self.quotes), dtype=bool)
        for index, quote in enumerate(self.quotes):
            kept = [member.lots.get(index, ()) for member in self.end.members]
            kept.append(self.held.ignored_lots.get(quote.symbol, ()))
            has_recent_lot[index] = any(map(self.end.taxes.has_recent_purchase, kept))
        return self.end.by_asset(has_recent_lot) > 0

    def compute_oldest_first_gain(self) -> float:
        """Return the known taxable gain if no lots are named, so that the broker sells the oldest."""
        start, gains = self.start, []
        for account, symbol in zip(*np.nonzero(self.trades < 0), strict=True):
            member, price = start.members[account], start.terms.prices[symbol]
            lots = start.taxes.in_order(member.lots.get(symbol, ()) if member.taxable else (), price, names_lots=False)
            gains += [lot.quantity * (price - lot.cost) for lot in split(lots, -self.trades[account, symbol])[0]]
        return float(np.nansum(gains))

    @property
    def weights(self) -> pd.DataFrame:
        """Current, target and resulting weights by asset. The current ones are before any deposit or withdrawal."""
        columns = {"current": self.before.weights, "target": self.targets, "resulting": self.after.weights}
        return pd.DataFrame(columns, self.targets.index)

    @property
    def cash(self) -> float:
        """What is left after the orders and their fees."""
        return self.after.cash

    @property
    def outside(self) -> Mapping[str, float]:
        """The quantities that are left alone."""
        return {symbol: item.quantity for symbol, item in self.held.outside.items()}

    @property
    def holdings(self) -> pd.Series | pd.DataFrame:
        """What is held after the orders, with cash, in the form that the next rebalance takes.

        That is quantities by symbol where those say all, and else a row for each lot of each account.
        """
        return build_resulting_holdings(self.held, self.quotes, self.end, self.labels)


def _effect(before: float, after: float) -> str:
    """What an order does to its position."""
    if after < min(before, 0):
        return "short"
    if before < 0:
        return "cover"
    if before == 0:
        return "open"
    if after == 0:
        return "close"
    return "add" if after > before else "reduce"
