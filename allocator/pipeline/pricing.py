"""Which row a rebalance decides on, and whether its prices can be trusted with money."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator import anomalies
from allocator.comovement import PeerPrices
from allocator.data.columns import Column
from allocator.data.quotes import Quote, Support
from allocator.errors import InputError, format_setting, listing
from allocator.market import Market
from allocator.price_validation import suggest_jumps_settings
from allocator.strategy import Strategy

_MOST_STOPPED = 0.25  # of the assets; if more have stopped, the data is simply old
_MAX_CONFIRMED_MOVE = math.log(3.5)  # no other series confirms a larger last move
_GROSS = math.log(1.8)  # a move that would distort the other weights, even if its own asset is not traded


class CompleteRow(NamedTuple):
    market: Market  # up to that row
    stopped: dict[str, str]  # by asset: why it is left out
    notes: list[str]


def latest_complete_row(
    strategy: Strategy, market: Market, columns: Mapping[str, Column], quotes: Sequence[Quote], date: pd.Timestamp
) -> CompleteRow:
    """The market up to the row to decide on. Old prices are refused.

    That is the last row, with a missing price carried forward as in the backtest. If a weekly or slower series is
    not yet published for that row, it is the last row on which every current asset has a price.

    An asset that is ordered as an amount of money has no price to go stale. If its series has stopped while the
    others go on, it is left out, as in the backtest. So is any asset that `date` finds in a long halt.
    """
    current = {name: quote for name, quote in zip(market.assets, quotes, strict=True) if not quote.ended}
    if not current:
        raise InputError(f"Every asset is past its end on {date:%Y-%m-%d}. Remove an end, or pass --as-of.")
    stopped = {name: reason for name, quote in current.items() if (reason := too_old(strategy, quote, date))}
    for name, reason in stopped.items():
        # A later price shows that this is a halt and not an outdated file. The backtest has dropped the asset by now.
        has_later_price = columns[strategy.assets[name].column].values.index[-1] > date
        if has_later_price and not market.valued[-1, market.assets.get_loc(name)]:
            continue
        if not current[name].is_amount or len(stopped) > _MOST_STOPPED * len(current):
            end = strategy.data.end
            mend = f"Remove data.end = {end}" if end and end < date.date() else "Update the data"
            raise InputError(f"{reason}. {mend}, or pass --as-of. If {name} no longer trades, give it an end date.")

    prices = market.prices[[name for name in current if name not in stopped]]
    missing = (prices.isna() & prices.notna().cummax()).loc[prices.notna().any(axis=1)]
    complete = missing.index[~missing.any(axis=1)]
    if complete.empty:
        raise InputError(f"No asset has a price by {date:%Y-%m-%d}, so the account cannot be rebalanced.")
    row, notes = complete[-1], []
    late, last_row = missing.columns[missing.iloc[-1]], missing.index[-1]
    is_carried = market.valued[market.dates.get_loc(last_row), market.assets.get_indexer(late)].all()
    is_published = all(columns[strategy.assets[name].column].values.index[-1] > last_row for name in late)
    if len(late) and is_carried and (market.frequency == "daily" or is_published):
        row = last_row
        notes.append(f"{listing(late)} has no price on {row:%Y-%m-%d}, so its last one is used, as in the backtest.")
    elif len(late):
        if (date - row).days > strategy.orders.max_age(market.frequency):
            raise InputError(
                f"The last row with every price is {row:%Y-%m-%d}, too old on {date:%Y-%m-%d}: {listing(late)} has "
                f"none on {missing.index[-1]:%Y-%m-%d}. Fill the prices in, or pass --as-of."
            )
        notes.append(
            f"{listing(late)} has no price on {missing.index[-1]:%Y-%m-%d}, so the weights are decided on "
            f"{row:%Y-%m-%d}, the latest complete row. Orders are sized on each asset's own last close."
        )
    notes += [f"{name} is left out, and gets no weight. {reason}." for name, reason in stopped.items()]
    return CompleteRow(market.until(row).without(stopped), stopped, notes)


def too_old(strategy: Strategy, quote: Quote, date: pd.Timestamp) -> str | None:
    for support in quote.supports:
        # Central banks publish daily exchange rates once a week.
        weekly = support.kind == "exchange" and support.frequency == "daily"
        limit = strategy.orders.max_age("weekly" if weekly else support.frequency)
        if (date - support.last).days > limit:
            return (
                f"The last value of {support.name} is from {support.last:%Y-%m-%d}, too old on {date:%Y-%m-%d} for a "
                f"{support.frequency} series, which may be {limit} days old"
            )
    return None


def refuse_doubtful_prices(
    strategy: Strategy, quotes: Sequence[Quote], involved: np.ndarray, reconciled: Mapping[str, float]
) -> None:
    """Refuse a last price that is frozen or a probable bad tick. `involved` marks what is held or wanted.

    `reconciled` has the broker's price over ours, which is a second source for a move.
    """
    priced = [
        (quote, support, anomalies.last_move(support.values), bool(traded))
        for quote, traded in zip(quotes, involved, strict=True)
        if not quote.ended and not quote.is_amount
        for support in quote.supports
        if support.kind != "history"
    ]
    stirred = {(support.name, support.last) for _, support, move, _ in priced if move.surprise > 4}
    any_moves = any(not math.isnan(move.usual) for _, _, move, _ in priced)
    peers = PeerPrices(lambda: {item.name: item.values for quote in quotes for item in quote.supports}.values())
    for quote, support, move, traded in priced:
        if anomalies.is_vouched(strategy.facts(support.name).jumps, support.last):
            continue
        gap = abs(math.log(reconciled[quote.symbol])) if quote.symbol in reconciled else math.inf
        if traded and support.kind == "traded":
            _refuse_frozen(quote, support, any_moves)
        with_others = any(name != support.name and day == support.last for name, day in stirred)
        for values, size in _suspect_moves(support, move, with_others):
            if gap <= abs(size) / 2 or not (traded or abs(size) > _GROSS):
                continue
            may_be_confirmed = values is support.values and abs(size) < _MAX_CONFIRMED_MOVE
            if not (may_be_confirmed and peers.confirms_move(values, len(values) - 1)):
                dates = [*anomalies.list_accepted_dates(strategy.facts(support.name).jumps), f"{support.last:%Y-%m-%d}"]
                raise InputError(
                    f"{support.name} moves from {values.iloc[-2]:g} to {values.iloc[-1]:g} on {support.last:%Y-%m-%d}, "
                    "its last row, which is so unlike it that it may be a bad tick or an unadjusted split. Correct the "
                    f"prices. If the move is real, {suggest_jumps_settings({support.name: dates})}."
                )


def _suspect_moves(support: Support, move: anomalies.LastMove, with_others: bool) -> list[tuple[pd.Series, float]]:
    found = [(support.values, move.size)] if move.is_suspect(with_others) else []
    if support.raw is not None and len(support.raw) > 1:
        # A raw close may jump alone at a split or a dividend, and then it ends nearer to the adjusted one.
        raw = anomalies.LastMove(anomalies.last_move(support.raw).size, move.usual)
        before, after = np.abs(np.log(support.raw / support.values.reindex(support.raw.index)).iloc[-2:])
        alone = anomalies.LastMove(raw.size - move.size, move.usual)
        if alone.is_suspect(False) and not after < before:
            found.append((support.raw, alone.size))
    return found


def _refuse_frozen(quote: Quote, support: Support, any_moves: bool) -> None:
    closes = support.values if support.raw is None else support.raw
    still = anomalies.unchanged_rows(closes)
    never_moved = any_moves and still == len(closes) - 1 >= 20
    if (anomalies.has_frozen(closes) or never_moved) and closes.iloc[-1] != 1:  # money funds stay at 1
        raise InputError(
            f"{support.name} has stood at {closes.iloc[-1]:g} since {closes.index[-still - 1]:%Y-%m-%d}, so its price "
            f"seems frozen or stale. Update the data. If {quote.symbol} no longer trades, give it an end date; if the "
            f"price is real, set {format_setting(['series', support.name, 'jumps'], True)}."
        )
