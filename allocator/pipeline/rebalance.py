"""`rebalance`: the strategy's decision on one date, turned into orders."""

import datetime
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from allocator.data.holdings.positions import Holdings, sort_holdings
from allocator.data.holdings.reading import HoldingsSources, each_source, read_lines
from allocator.data.panel_dates import is_overdue
from allocator.data.quotes import Quote, equivalent_quote, latest_quote
from allocator.data.settings import ReadSettings
from allocator.data.sources import Data, input_paths
from allocator.errors import InputError, listing
from allocator.folders import write_results
from allocator.forecast.forecasts import Forecasts
from allocator.forecast.walk_forward import Progress
from allocator.orders.household import Household
from allocator.orders.proposal import Amount, Proposal, Request
from allocator.orders.sizing import Mandate
from allocator.orders.trades import compute_trades
from allocator.periods import day_or_today
from allocator.pipeline.accounts import Accounts, known_beside, open_accounts
from allocator.pipeline.instruments import InstrumentRisk, compare_instruments
from allocator.pipeline.live_decision import decide_live
from allocator.pipeline.order_quotes import apply_holdings_prices, apply_order_settings, validate_equivalent_price_age
from allocator.pipeline.parallel import workers
from allocator.pipeline.pricing import latest_complete_row, refuse_doubtful_prices, too_old
from allocator.pipeline.run import manifest
from allocator.pipeline.study import OwnInputs, StrategySource, Study, open_study
from allocator.portfolio.situation import Situation
from allocator.report.blocks import Page, Shown
from allocator.simulation.coverage import lacking_at_last
from allocator.simulation.plan import Plan, schedule
from allocator.simulation.viewing import notes_on_beliefs
from allocator.storage import csv_text

_MAX_FRESH_PRICE_AGE = pd.Timedelta(days=7)


@dataclass(frozen=True, repr=False)
class Rebalance(Proposal, Shown):
    """Orders, and the decision that they follow."""

    study: Study
    plan: Plan
    forecasts: Forecasts | None
    situation: Situation
    instrument_risk: InstrumentRisk

    @cached_property
    def page(self) -> Page:
        from allocator.report.orders_page import InstrumentAdjustment, orders_page

        risk, weights = self.instrument_risk, self.weights
        ratios = [risk.measure_volatility_ratio(weights[name].to_numpy()) for name in ("current", "resulting")]
        adjustment = InstrumentAdjustment(risk.exposures, *ratios)
        return orders_page(self, self.plan, self.forecasts, self.situation, adjustment)

    def __repr__(self) -> str:
        return f"{self.study.strategy.name}, {self.date:%Y-%m-%d}\n{self.orders if len(self.orders) else 'No orders'}"

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the orders and their page. Earlier orders in the folder are replaced only with `overwrite`."""
        details = {
            "as_of": self.date.date(),
            "decided_on": self.situation.date.date(),
            "holdings": self.held.quantities,
            "cash": self.before.cash + self.request.flow,
            "deposit": self.request.deposit,
            "withdraw": self.request.withdraw,
            "buy_only": self.request.buy_only,
            "accounts": {
                member.name: {"taxable": member.taxable, "cash": member.account.cash} for member in self.start.members
            },
            "target_weights": self.targets.to_dict(),
            "notes": self.notes,
        }
        orders = self.orders.assign(quantity=self.orders["quantity"].map(_digits))
        holdings = self.holdings
        files = {
            "rebalance.html": self.page.html(),
            "holdings_after.csv": csv_text(holdings.reset_index() if isinstance(holdings, pd.Series) else holdings),
            **({"lots.csv": csv_text(self.lots)} if self.has_costs else {}),
            "orders.csv": csv_text(orders),  # last, so that it is never there without the rest
        }
        return write_results(folder, files, manifest(self.study, self.plan) | details, self.study.paths, overwrite)


def rebalance(
    strategy: StrategySource,
    holdings: HoldingsSources,
    data: Data = None,
    *,
    cash: Amount | None = None,
    deposit: Amount = 0.0,
    withdraw: Amount = 0.0,
    buy_only: bool = False,
    as_of: str | datetime.date | None = None,
    decimal: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    model: Any = None,
    rule: Any = None,
    inputs: OwnInputs | None = None,
    offline: bool = False,
) -> Rebalance:
    """Decide as the backtest would on `as_of`, by default today, but from these holdings, and size the orders.

    `holdings` is a file, a DataFrame laid out like one, or quantities by symbol; or a list of those, or a mapping to
    them from accounts. `cash` takes the place of any cash in it. With several accounts, `cash`, `deposit` and
    `withdraw` are by account. The other arguments are those of `run`.
    """
    date = day_or_today(as_of, "as-of")
    request = Request(date, cash, deposit, withdraw, buy_only)
    study = open_study(strategy, data, model=model, rule=rule, inputs=inputs, offline=offline, trading_on=date)
    settings = study.strategy
    study = replace(study.until(date), paths=study.paths + input_paths(source for _, source in each_source(holdings)))
    quotes = [latest_quote(study.strategy, study.columns, name, date) for name in settings.assets]
    market, stopped, notes = latest_complete_row(settings, study.market, study.columns, quotes, date)
    market = market.without(name for name, quote in zip(market.assets, quotes, strict=True) if quote.ended)

    currency = settings.data.currency or next((quote.currency for quote in quotes if quote.currency), None)
    twins = [
        (place, name, symbol)
        for place, (name, asset) in enumerate(settings.assets.items())
        for symbol in asset.equivalents
    ]
    asset_of = np.array([*range(len(quotes)), *(place for place, _, _ in twins)])
    quotes += [equivalent_quote(study.strategy, study.columns, name, symbol, date) for _, name, symbol in twins]
    quotes = apply_order_settings(settings, quotes)
    rows = read_lines(holdings, ReadSettings(decimal=decimal), settings.orders.columns)
    held = sort_holdings(rows, quotes, currency, known_beside(settings, request))
    quotes = apply_holdings_prices(quotes, asset_of, held.prices, market)
    risk = compare_instruments(study.strategy, market, quotes)
    plan = schedule(study.strategy, market, live=True)
    _refuse_old_signals(study, plan)
    accounts = open_accounts(plan, quotes, asset_of, held, request)
    start, funded = accounts.household, accounts.household.with_flows(accounts.flows)
    before = start.pooled
    for name, reason in stopped.items():
        if before.quantities[market.assets.get_loc(name)]:
            raise InputError(
                f"{reason}, and {name} is held. Give it a current series, or an end date to leave it alone."
            )

    account, funded_account = risk.convert_to_assets(before), risk.convert_to_assets(funded.pooled)
    decision = decide_live(plan, account, funded_account, request.flow, workers(jobs), progress)
    plan, forecasts, situation = decision.plan, decision.forecasts, decision.situation
    targets = risk.convert_to_instruments(decision.targets)
    _refuse_bad_prices(plan, quotes, start, targets, held, date)
    mandate = Mandate(targets, settings.portfolio.band, buy_only, cash_moved=any(accounts.flows))
    if decision.no_trade and not mandate.cash_moved and funded.cash.min() >= 0:
        trades = np.zeros(funded.quantities.shape)
    else:
        trades = compute_trades(funded, mandate)

    notes += [*plan.notes, *notes_on_beliefs(plan, forecasts, live=True), *_remarks(plan, quotes, held, accounts)]
    notes += _describe_old_prices(quotes, trades, date)
    notes += [*risk.list_notes(targets), *decision.notes]
    named = pd.Series(targets, market.assets, name="target")
    proposal = request, quotes, held, start, funded.after(trades), trades, named, accounts.labels, notes
    return Rebalance(*proposal, study, plan, forecasts, situation, risk)


def _refuse_bad_prices(
    plan: Plan, quotes: list[Quote], household: Household, targets: np.ndarray, held: Holdings, date: pd.Timestamp
) -> None:
    market, count = plan.market, len(targets)
    involved = household.quantities.any(axis=0) | np.any([member.may_buy for member in household.members], axis=0)
    involved[:count] = (targets != 0) | (household.pooled.quantities != 0)
    unpriced = np.isnan([quote.price for quote in quotes])
    unpriced[:count] |= market.prices.isna().all().to_numpy()
    needed = involved | np.r_[plan.strategy.portfolio.rule.required(market.assets), involved[count:]]
    if names := [
        quote.symbol for quote, lacks in zip(quotes, needed & unpriced, strict=True) if lacks and not quote.ended
    ]:
        raise InputError(f"{listing(names)} has no price by {date:%Y-%m-%d}, so the account cannot be rebalanced.")
    for quote, is_involved in zip(quotes[count:], involved[count:], strict=True):
        if is_involved and (reason := too_old(plan.strategy, quote, date)):
            raise InputError(f"{reason}. Update the data.")
        if is_involved and quote.priced_by_holdings and quote.symbol in held.prices:
            validate_equivalent_price_age(plan.strategy, quote, held.prices[quote.symbol], market, date)
    refuse_doubtful_prices(plan.strategy, quotes, involved, held.reconciled)


def _refuse_old_signals(study: Study, plan: Plan) -> None:
    date = plan.market.dates[-1]
    for key, signal in study.strategy.needed_signals.items():
        files = [
            name for kind, name in study.strategy.formulas.behind(signal) if kind == "signal" and name in study.panels
        ]
        if lacking := lacking_at_last(plan, signal) + [name for name in files if is_overdue(study.panels[name], date)]:
            raise InputError(
                f"{key} needs {listing(lacking)}, which on {date:%Y-%m-%d} has no current value, or one for too few "
                "assets. The orders would follow the gap and not the rule. Bring its data up to date."
            )


def _digits(quantity: float) -> str:
    return np.format_float_positional(quantity, trim="-")


def _describe_old_prices(quotes: list[Quote], trades: np.ndarray, date: pd.Timestamp) -> list[str]:
    """Return a note on the orders whose newest known price is old, as it may be in monthly data."""
    old = [
        f"{quote.symbol} ({(date - quote.date).days} days)"
        for quote, order_count in zip(quotes, np.count_nonzero(trades, axis=0), strict=True)
        if order_count and quote.date is not None and date - quote.date > _MAX_FRESH_PRICE_AGE
    ]
    if not old:
        return []
    return [
        f"No recent price is known for {listing(old)}. To size on today's, give the holdings a column of prices, and "
        "a row of quantity 0 for what you do not hold."
    ]


def _describe_holdings_prices(quotes: list[Quote], held: Holdings) -> list[str]:
    symbols_by_note: dict[str, list[str]] = {}
    for quote in quotes:
        if (price := held.prices.get(quote.symbol)) is None:
            continue
        if not price.is_dated:
            note = "Valued and ordered at the holdings' own prices, which have no date and must be current"
        elif quote.date != price.date:
            note = (
                f"Valued and ordered at the holdings' own prices of {price.date:%Y-%m-%d}, moved with their asset since"
            )
        else:
            note = f"Valued and ordered at the holdings' own prices of {price.date:%Y-%m-%d}"
        symbols_by_note.setdefault(note, []).append(quote.symbol)
    return [f"{note}: {listing(symbols)}." for note, symbols in symbols_by_note.items()]


def _remarks(plan: Plan, quotes: list[Quote], held: Holdings, accounts: Accounts) -> list[str]:
    market, remarks = plan.market, list(held.notes)
    if held.outside:
        remarks.append(f"Outside the strategy, so left alone and kept out of the budget: {listing(held.outside, 30)}.")
    if held.skipped:
        remarks.append(f"Not read as positions: {listing(held.skipped, 5)}.")
    if accounts.crypto_only:
        remarks.append(
            f"Taken for a crypto account, which buys no securities: {listing(accounts.crypto_only)}. The key assets "
            "under orders.accounts states what an account may buy."
        )
    if accounts.without_cash:
        whose = f" in {listing(accounts.without_cash)}" if len(accounts.flows) > 1 else ""
        remarks.append(
            f"The holdings show no cash to spend{whose}, so the balance is taken as 0. State it with --cash."
        )
    if accounts.is_guessed and len(accounts.flows) > 1:
        sheltered = listing(member.name for member in accounts.household.members if not member.taxable) or "none"
        remarks.append(
            f"Taken as sheltered, going by names: {sheltered}. The key taxable under orders.accounts corrects that."
        )
    remarks += _describe_holdings_prices(quotes, held)
    if ignored := [name for name, limits in plan.strategy.orders.accounts.items() if limits.ignore]:
        counted = listing(member.name for member in accounts.household.members)
        remarks.append(f"The strategy ignores {listing(ignored)}. The accounts that count are {counted}.")
    for quote in quotes:
        if quote.ended and quote.symbol in held.outside:
            remarks.append(f"{quote.symbol} ended on {quote.ended}, so it is not counted as money. Sell it yourself.")
        if quote.split != 1:
            remarks.append(
                f"{quote.symbol} has split {quote.split:g} for 1 since its last close. Its price allows for that, and "
                "the holdings must count the new shares."
            )
    if amounts := [quote.symbol for quote in quotes if quote.is_amount]:
        remarks.append(f"Without a tradable price, so quantities are amounts of money: {listing(amounts)}.")
    if hedged := [name for name, asset in plan.strategy.assets.items() if asset.hedged]:
        remarks.append(
            f"The backtest hedges the currency of {listing(hedged)}; these orders hold no forward contracts."
        )
    if market.cash_end is not None and (market.dates[-1] - market.cash_end).days > 95:
        remarks.append(f"The cash series ends on {market.cash_end:%Y-%m-%d}; its last rate is taken to hold since.")
    return remarks
