"""The accounts of a rebalance: the holdings, with what the strategy and the request say of each."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from allocator.data.holdings import vocabulary
from allocator.data.holdings.accounts import find_account
from allocator.data.holdings.positions import HeldAccount, Holdings, Known
from allocator.data.quotes import Quote
from allocator.data.symbols import symbol_key
from allocator.errors import InputError, format_key, listing, suggestion
from allocator.orders.gains import Taxes, apply_lot_method
from allocator.orders.household import Household, Member, for_symbols
from allocator.orders.proposal import Amount, Request
from allocator.orders.settings import FRACTION, AccountLimits
from allocator.orders.sizing import Account
from allocator.simulation.plan import Plan
from allocator.strategy import Strategy

_CENT = 0.01
_BOND_DENOMINATION = 1000.0  # of face value; the usual smallest order
_CRYPTO_SYMBOL = re.compile(r"(?i)[a-z0-9]{2,6}[-/](USD[CT]?|EUR|GBP|CAD|AUD|JPY)|BTC|ETH|SOL|LTC|XRP")


class Accounts(NamedTuple):
    household: Household
    flows: list[float]
    labels: list[str]  # what else each is called; none for one account of which its quantities say all
    is_guessed: bool  # whether some account is taxable
    without_cash: list[str]  # for which none is shown or given
    crypto_only: list[str]  # taken for crypto accounts, which buy no securities


def known_beside(strategy: Strategy, request: Request) -> Known:
    accounts = strategy.orders.accounts
    ignored = [name for name, limits in accounts.items() if limits.ignore]
    cash_of = list(request.cash) if isinstance(request.cash, Mapping) else request.cash is not None
    return Known(
        outside=strategy.orders.outside,
        accounts=accounts,
        ignored=ignored,
        cash_of=cash_of,
        today=request.as_of,
        day_first=strategy.data.day_first,
        trades_crypto=bool(_find_crypto_assets(strategy).any()),
    )


def _find_crypto_assets(strategy: Strategy) -> np.ndarray:
    """Return a mask of the assets that are cryptocurrencies, by their class or their symbol."""
    return np.array(
        [
            "crypto" in (asset.asset_class or "").lower()
            or any(map(_CRYPTO_SYMBOL.fullmatch, (asset.instrument or name, asset.column)))
            for name, asset in strategy.assets.items()
        ]
    )


def open_accounts(
    plan: Plan, quotes: Sequence[Quote], asset_of: np.ndarray, held: Holdings, request: Request
) -> Accounts:
    """Those that hold something of the strategy's, or get money. `quotes` and `asset_of` are by symbol."""
    strategy, orders = plan.strategy, plan.strategy.orders
    amounts = {"--cash": request.cash, "--deposit": request.deposits, "--withdraw": request.withdrawals}
    named = {
        find_account(name, held.accounts, option)
        for option, amount in amounts.items()
        if isinstance(amount, Mapping)
        for name in amount
    }
    active = [one for one in held.accounts if one.lots or one.cash is not None or one in named] or list(held.accounts)
    cash, deposits, withdrawals = (_by_account(option, amount, active, held) for option, amount in amounts.items())
    stated = _limits(strategy, held)

    assets, share = list(strategy.assets.values()), FRACTION if orders.fractional else 1.0
    prices = np.array([quote.price for quote in quotes])
    lots = [
        _CENT if quote.is_amount else assets[asset].lot or (share if quote.price_scale == 1 else _BOND_DENOMINATION)
        for quote, asset in zip(quotes, asset_of, strict=True)
    ]
    terms = np.nan_to_num(prices, nan=1.0), np.array(lots), for_symbols(plan.rates, asset_of)
    places, members, labels = {quote.symbol: place for place, quote in enumerate(quotes)}, [], []
    crypto_only = []
    for one in active:
        key, limits = stated.get(one, ("", AccountLimits()))
        counts = one.quantities
        quantities = np.array([counts.get(quote.symbol, 0.0) for quote in quotes])
        account = Account(quantities, cash.get(one, one.cash or 0.0), *terms, orders.fixed_fee, orders.min_order)
        may_buy = _may_buy(strategy, key, limits, quotes, prices)
        if one.is_crypto and limits.assets is None:
            is_possible = _find_crypto_assets(strategy)[asset_of] | np.isin(list(places), list(one.lots))
            crypto_only += [one.name] if (may_buy & ~is_possible).any() else []
            may_buy &= is_possible
        taxable = not any(map(vocabulary.seems_sheltered, one.aliases)) if limits.taxable is None else limits.taxable
        method = limits.lot_method or orders.lot_method
        own_lots = {places[symbol]: apply_lot_method(own, method) for symbol, own in one.lots.items()}
        members.append(Member(one.name, account, may_buy, not limits.buy_only, taxable, own_lots, method))
        others = " ".join(alias for alias in one.aliases if alias != one.name)
        labels.append(key or others or one.name)
    household = Household(members, asset_of, Taxes(request.as_of, orders.long_term_before(request.as_of)))
    flows = [deposits.get(one, 0.0) - withdrawals.get(one, 0.0) for one in active]
    _refuse_unfunded(household, flows, held)
    if len(active) == 1 and not stated and not household.quantities[:, len(assets) :].any():
        labels = []
    guessed = any(stated.get(one, ("", AccountLimits()))[1].taxable is None for one in active)
    without_cash = [one.name for one in active if one.cash is None and one not in cash]
    return Accounts(household, flows, labels, guessed, without_cash, crypto_only)


def _by_account(
    option: str, amount: Amount | None, active: Sequence[HeldAccount], held: Holdings
) -> dict[HeldAccount, float]:
    if isinstance(amount, Mapping):
        found = {find_account(name, held.accounts, option): value for name, value in amount.items()}
        if len(found) < len(amount):
            raise InputError(f"{option} names one account twice, among {listing(amount)}.")
        return found
    if amount is None or (not amount and option != "--cash"):
        return {}
    if len(active) > 1:
        raise InputError(
            f"The holdings have several accounts: {listing(one.label for one in active)}. Say which one {option} is "
            f"for, as in {option} {shlex.quote(f'{active[0].name}={amount:.15g}')}."
        )
    return {active[0]: amount}


def _limits(strategy: Strategy, held: Holdings) -> dict[HeldAccount, tuple[str, AccountLimits]]:
    """Each described account's key and settings. One that is missing would leave the others off their target."""
    found: dict[HeldAccount, tuple[str, AccountLimits]] = {}
    for key, limits in strategy.orders.accounts.items():
        if limits.ignore:
            continue
        if (account := find_account(key, held.accounts, "orders.accounts")) in found:
            raise InputError(f'orders.accounts has "{found[account][0]}" and "{key}", which are one account.')
        found[account] = key, limits
    return found


def _may_buy(
    strategy: Strategy, key: str, limits: AccountLimits, quotes: Sequence[Quote], prices: np.ndarray
) -> np.ndarray:
    """By symbol. An equivalent is bought only where it is named."""
    count = len(strategy.assets)
    if limits.assets is None:
        return np.arange(len(quotes)) < count
    own = {name: place for place, name in enumerate(strategy.assets)}
    choices = {group: [own[name] for name in names] for group, names in strategy.groups.items()}
    choices |= {name: [place] for name, place in own.items()} | {
        quote.symbol: [place] for place, quote in enumerate(quotes)
    }
    by_key, allowed = {symbol_key(name): places for name, places in choices.items()}, np.zeros(len(quotes), dtype=bool)
    for name in limits.assets:
        if (places := by_key.get(symbol_key(name))) is None:
            raise InputError(
                f'{format_key("orders", "accounts", key, "assets")} names "{name}", which is no asset, group or '
                "equivalent. "
                f"{suggestion(name, choices)}"
            )
        if places[0] >= count and np.isnan(prices[places[0]]) and not quotes[places[0]].ended:
            raise InputError(f"{key} may buy {name}, which has no price. Give the data a series of that name.")
        allowed[places] = True
    return allowed


def _refuse_unfunded(household: Household, flows: Sequence[float], held: Holdings) -> None:
    for member, flow in zip(household.members, flows, strict=True):
        value, where = member.account.value, f' in "{member.name}"' if len(flows) > 1 else ""
        if flow < 0 and (0 < value <= -flow if len(flows) == 1 else value < -flow):
            raise InputError(
                f"The withdrawal is {-flow:,.2f}, but the strategy's holdings and cash{where} come to only "
                f"{value:,.2f}. Withdraw less."
            )
    if not 0 < (value := household.pooled.value + sum(flows)) < 1e13:
        left_out = listing(f"{symbol} ({item.reason})" for symbol, item in held.outside.items())
        raise InputError(
            f"The strategy's holdings and cash come to {value:,.2f}, which cannot be invested. "
            f"Check the holdings, --cash and --withdraw.{f' Left out: {left_out}.' if left_out else ''}"
        )
