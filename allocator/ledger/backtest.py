"""`backtest`: the ledger for weights that the caller has already chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.anomalies import Vouched
from allocator.costs import Costs
from allocator.errors import InputError, listing, suggestion
from allocator.ledger import arguments
from allocator.ledger.account import AccountSettings
from allocator.ledger.funding import fund
from allocator.ledger.ledger import Backtest, Ledger


def backtest(
    weights: pd.DataFrame | pd.Series,
    prices: pd.DataFrame | pd.Series,
    cost_bps: float | Mapping[str, float] | Costs | None = None,
    delay: int | None = None,
    *,
    cash_rate: float | pd.Series = 0.0,
    band: float = 0.0,
    jumps: Vouched = False,
    account: Mapping[str, Any] | AccountSettings | None = None,
) -> Backtest:
    """Trade to `weights` at the close `delay` rows after their dates, and let holdings drift in between.

    By default `delay` is that of a strategy file: daily prices are traded at the first close after the weights' date,
    since weights that were computed from a close cannot be traded at it. On slower data it is 0.

    Weights are shares of wealth after costs; the rest is cash, which earns `cash_rate`, a fraction a year.
    A row of NaN is no trade, and NaN beside other weights is 0. A position within `band` of its target is
    left alone. `prices` must include dividends for the result to. The default costs are those of a strategy file,
    borrowing included; a number for `cost_bps` is the cost of a trade, and the only cost. Unadjusted splits
    and bad ticks are refused; `jumps` lists dates on which they are real, or is true for all. `account` has the keys of
    `[account]`, and its `inflation` may name a column of `prices`.
    """
    if isinstance(weights, pd.Series) and isinstance(prices, pd.Series):
        weights = weights.rename(prices.name)
    weights, prices = arguments.dated_alike(weights, "weights", prices)
    account = AccountSettings(**account) if isinstance(account, Mapping) else account
    if (inflation := account and account.price_index) and inflation not in prices:
        raise InputError(f'inflation is "{inflation}", but prices has no such column. {suggestion(inflation, prices)}')
    index = prices[inflation] if inflation else None
    if not weights.columns.equals(prices.columns):
        for name in weights.columns.difference(prices.columns):
            raise InputError(f'weights has a column "{name}", but prices has not. {suggestion(name, prices.columns)}')
        prices = prices[weights.columns]
    if not 0 <= band < 1:
        raise InputError(f"band is {band}, but it must be a share of wealth from 0 to 1.")
    prices, notes = arguments.until_cash_ends(prices, cash_rate)

    targets = weights.to_numpy()
    if not np.isfinite(targets.sum()):
        if np.isinf(targets).any() or np.isnan(targets).all():
            raise InputError("weights must hold finite numbers.")
        weights = weights.dropna(how="all")
        targets = weights.to_numpy()
    rows = arguments.trade_rows(weights.index, prices.index, delay)

    pace = periods.pace(pd.DatetimeIndex(prices.index))
    cash = arguments.cash_returns(cash_rate, prices.index, rows[0], pace)
    rates = arguments.as_costs(cost_bps).rates(prices.columns)
    funding = fund(account, pd.DatetimeIndex(prices.index), rows[0], len(prices) - 1, index) if account else None
    ledger = Ledger(prices, cash, pace, rows, targets, rates, band, source=weights, funding=funding)
    ledger.release()
    result = ledger.finish()
    if len(suspects := prices.columns[ledger.positions.suspect > 0]):
        notes += arguments.refuse_wrong_prices(prices.iloc[max(ledger.first - 60, 0) :], suspects, jumps)
    if len(unfilled := prices.columns[ledger.positions.given_up > 0]):
        notes.append(f"No price came in time to trade {listing(unfilled)} on some date, so that weight was not met.")
    return replace(result, notes=(*notes, *result.notes)) if notes else result
