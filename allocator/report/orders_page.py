"""The page of a rebalance."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.beliefs.beliefs import Beliefs
from allocator.errors import counted, listing
from allocator.forecast.forecasts import Forecasts
from allocator.orders.household import Household
from allocator.orders.proposal import Proposal
from allocator.portfolio.situation import Situation
from allocator.report.accounts import MAX_TABLE_ROWS, accounts_table, gains_in_words, lots_table
from allocator.report.assumptions import assumptions, prior_name
from allocator.report.blocks import MOST_UNFOLDED, Block, Cell, Notes, Page, Section, Table, Verdict
from allocator.report.forecasting import quality_table
from allocator.report.formats import number, percent, quantity
from allocator.report.reasons import reasons_table
from allocator.simulation.plan import Plan

_NEAR = 0.01  # of the account: a distance from the target that needs no explaining


class InstrumentAdjustment(NamedTuple):
    """How the instruments that are held differ from the assets that the strategy decides on."""

    exposures: np.ndarray  # by asset: the weight that a weight of 1 in its instrument counts as
    current_volatility_ratio: float  # of the current holdings, over that of their exposures
    resulting_volatility_ratio: float


def orders_page(
    result: Proposal, plan: Plan, forecasts: Forecasts | None, situation: Situation, adjustment: InstrumentAdjustment
) -> Page:
    beliefs = situation.beliefs
    before = _positions("Before the orders", result, result.start)
    after = _positions("After the orders", result, result.end)
    blocks: list[Block] = [_what_was_read(result), before, _orders(result)]
    if result.has_costs and len(result.lots):
        blocks.append(lots_table(result))
    blocks += [after, accounts_table(result)] if result.labels else [after]
    if outside := result.held.outside:
        rows = [
            [symbol, quantity(item.quantity), item.reason] for symbol, item in islice(outside.items(), MAX_TABLE_ROWS)
        ]
        caption = f"holdings_after.csv has all {len(outside):,}." if len(outside) > len(rows) else ""
        header = ["", "Quantity", "Why"]
        blocks.append(Table("Left alone", header, rows, caption, wide=True, folded=len(rows) > MOST_UNFOLDED))
    blocks.append(Notes("Notes", result.notes))
    sections = [Section("", blocks), Section("What to expect", [_expectations(result, beliefs, adjustment)])]
    asset_targets = result.targets * adjustment.exposures
    sections.append(Section("Why these weights", [reasons_table(asset_targets, plan, forecasts, situation)]))
    if forecasts is not None:
        quality = quality_table(forecasts, prior_name(plan))
        sections.append(Section("Forecasts, and how such forecasts have fared", [quality]))
    sections.append(Section("How this was worked out", [assumptions(plan)]))

    currency = f"; in {result.held.currency}" if result.held.currency else ""
    subtitle = f"Orders for {result.date:%Y-%m-%d}, decided on data to {beliefs.view.date:%Y-%m-%d}{currency}"
    return Page(plan.strategy.name, subtitle, _verdict(result, plan.strategy.portfolio.band), sections)


def _what_was_read(result: Proposal) -> Table:
    held, request, before = result.held, result.request, result.before
    count = np.count_nonzero(result.start.quantities)
    positions = f"{count} in the strategy, worth {number(before.value - before.cash)}."
    if len(result.labels) > 1:
        positions += f" There are {len(result.labels)} accounts."
    if held.date:
        positions += f" The file is dated {held.date}."
    if agreeing := held.reconciled.keys() - held.prices.keys():
        positions += f" The file's prices or values agree with ours for {len(agreeing)} of them."
    origin = (
        "as given" if request.cash is not None else "from the holdings" if held.cash is not None else "none is shown"
    )
    left_out = [*held.outside, *held.skipped]
    rows = [
        ("Positions", positions),
        ("Left out", f"{len(left_out)}: {listing(left_out)}." if left_out else "Nothing."),
        ("Cash", f"{number(before.cash)}, {origin}."),
    ]
    flows = {"Deposit": request.deposit, "Withdrawal": request.withdraw}
    rows += [(label, f"{number(amount)}.") for label, amount in flows.items() if amount]
    by_date: dict[pd.Timestamp, list[str]] = {}
    from_holdings = []
    for quote, shown in zip(result.quotes, _shown(result), strict=True):
        if shown and quote.symbol in held.prices:
            from_holdings.append(quote.symbol)
        elif shown and quote.date is not None:
            by_date.setdefault(quote.date, []).append(quote.symbol)
    closes = [
        f"{date:%Y-%m-%d}" if len(by_date) == 1 and not from_holdings else f"{date:%Y-%m-%d} for {listing(symbols, 4)}"
        for date, symbols in sorted(by_date.items(), reverse=True)
    ]
    sources = [f"The closes of {'; '.join(closes)}."] if closes else []
    sources += [f"The holdings' own for {listing(from_holdings, 4)}."] if from_holdings else []
    rows.append(("Prices", " ".join(sources) or "None: quantities are money."))
    return Table("What was read", (), rows, wide=True, prose=True)


def _shown(result: Proposal) -> np.ndarray:
    """By symbol."""
    shown = np.count_nonzero(np.r_[result.start.quantities, result.end.quantities], axis=0) > 0
    shown[: len(result.targets)] |= (result.before.quantities != 0) | (result.targets.to_numpy() != 0)
    return shown


def _positions(title: str, result: Proposal, household: Household) -> Table:
    account, targets, shown = household.pooled, result.targets.to_numpy(), _shown(result)
    weights, counts, rows = account.weights, household.quantities.sum(axis=0), []
    values = counts * household.terms.prices
    for i in np.flatnonzero(shown[: len(targets)]):
        symbols = np.flatnonzero(shown & (household.asset_of == i))
        whole = [number(values[symbols].sum()), percent(weights[i]), percent(targets[i])]
        if len(symbols) == 1:
            rows.append([result.quotes[i].symbol, quantity(counts[i]), *whole])
            continue
        rows.append([f"{result.quotes[i].symbol} and equivalents", "", *whole])
        rows += [
            [f"of which {result.quotes[j].symbol}", quantity(counts[j]), number(values[j]), "", ""] for j in symbols
        ]
    total = 1.0 if account.value > 0 else math.nan
    rows.append(["Cash", "", number(account.cash), percent(total - weights.sum()), percent(1 - targets.sum())])
    rows.append(["Total", "", number(account.value), percent(total), percent(1)])
    return Table(title, ["", "Shares", "Value", "Weight", "Target"], rows, wide=True, folded=len(rows) > MOST_UNFOLDED)


def _orders(result: Proposal) -> Table:
    quotes, several = {quote.symbol: quote for quote in result.quotes}, len(result.labels) > 1
    rows: list[list[str | Cell]] = []
    held_quantities = result.held.quantities
    for order in result.orders.itertuples(index=False):
        quote, side = quotes[order.symbol], order.side
        if order.effect == "short":
            held = held_quantities.get(order.symbol, 0)
            side = f"sell {quantity(held)}, and the rest short" if held > 0 else "sell short"
        elif order.effect == "cover":
            side = "buy to cover"
        is_local = quote.local_price != quote.price and not quote.priced_by_holdings
        price = Cell(
            number(order.price, 2 if order.price >= 10 else 4),
            f"{quote.local_price:,.4f} {quote.currency}" if is_local else "",
        )
        if quote.price_scale != 1:
            price = Cell(number(quote.local_price / quote.price_scale, 3), "% of par")
        row = [order.symbol, *([order.account] if several else []), side, quantity(order.quantity), price]
        row += [number(order.value), number(order.fee)]
        if result.has_costs:
            row.append(
                Cell(number(order.gain), "possible wash sale" if order.wash_sale else "")
                if order.side == "sell"
                else ""
            )
        rows.append(row)
    caption = "At the last known prices. Prices will have moved when you trade." if rows else "None."
    header = ["Symbol", *(["Account"] if several else []), "Side", "Quantity", "Price", "Value", "Fee"]
    header += ["Gain"] if result.has_costs else []
    return Table("Orders, sells first", header if rows else [], rows, caption, wide=True)


def _verdict(result: Proposal, band: float) -> Verdict:
    orders, after = result.orders, result.after
    gaps = after.weights - result.targets.to_numpy()
    distance = (np.abs(gaps).sum() + abs(gaps.sum())) / 2  # the share of the account that would have to move
    if len(orders):
        sums = orders.groupby("side", sort=False)["value"].sum()
        sides = " and ".join(f"{side} {number(value)}" for side, value in sums.items())
        headline = f"{counted(len(orders), 'order')}: {sides}."
    elif distance > _NEAR:
        headline = f"No orders, but {percent(distance)} of the account is off its target."
    else:
        headline = (
            f"No orders: the account is within {percent(math.ceil(distance * 1000 + 1e-6) / 1000)} of its target."
        )
    cash = f"{number(-after.cash)} is borrowed" if after.cash < 0 else f"{number(after.cash)} is left in cash"
    fees = f"Fees are {number(orders['fee'].sum())}, and " if len(orders) else ""
    reasons = [f"{fees}{cash}, of {number(after.value)} in all."]
    if distance > _NEAR:
        worst = int(np.abs(gaps).argmax())
        remains = f"{percent(distance)} of the account stays off its target. " if len(orders) else ""
        reasons.append(
            f"{remains}{result.quotes[worst].symbol} is furthest, at {percent(after.weights[worst])} for a target of "
            f"{percent(result.targets.iloc[worst])}. {_obstacle(result, gaps, band)}"
        )
    return Verdict(headline, reasons + gains_in_words(result))


def _obstacle(result: Proposal, gaps: np.ndarray, band: float) -> str:
    """Why the account can come no nearer to its target."""
    after, targets = result.after, result.targets.to_numpy()
    if result.request.buy_only and (gaps * after.value > after.prices * after.lots).any():
        mend = "Allow sales"
        if (targets[gaps > 0] > 0).all():
            needed = (after.weights[gaps > 0] / targets[gaps > 0]).max() * after.value - after.value
            mend += f", or deposit about {number(needed, 0)}{' more' if result.request.deposit else ''}"
        return f"With --buy-only nothing is sold, and {number(after.cash)} in cash buys nothing that helps. {mend}."
    if band and np.abs(gaps).max() < band:
        return f"That is inside the no-trade band of {percent(band)}."
    if any(not member.may_sell or not member.may_buy[: len(gaps)].all() for member in result.end.members):
        return "The accounts' limits and whole lots allow no nearer fit."
    limits = "Whole lots, orders.min_order and fees" if after.min_order else "Whole lots and fees"
    return f"{limits} allow no nearer fit."


def _expectations(result: Proposal, beliefs: Beliefs, adjustment: InstrumentAdjustment) -> Table:
    weights = result.weights.to_numpy().T * adjustment.exposures
    ratios = adjustment.current_volatility_ratio, 1.0, adjustment.resulting_volatility_ratio
    expected = np.full(len(beliefs.usable), np.nan) if beliefs.expectation is None else beliefs.expectation.mean
    rows = [
        ["Expected volatility", *(percent(beliefs.risk(w) * ratio) for w, ratio in zip(weights, ratios, strict=True))],
        ["Expected return over cash", *(percent(w[w != 0] @ expected[w != 0]) for w in weights)],
    ]
    caption = "Yearly. A dash means that there is no forecast, or too little history."
    if any(ratio != 1 for ratio in ratios):
        caption += " The current and resulting volatilities are those of the instruments; the rest is of the assets."
    return Table("Risk and return", ["", "Current", "Target", "Resulting"], rows, caption)
