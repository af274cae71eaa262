"""The quotes that orders are sized on: the data's closes, adjusted by `[orders]` and by the holdings' own prices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from allocator.data.holdings.prices import HoldingsPrice
from allocator.data.quotes import Quote
from allocator.data.symbols import symbol_key
from allocator.errors import InputError, format_key, format_setting, suggestion
from allocator.market import Market
from allocator.strategy import Strategy

_PERCENT_OF_PAR_SCALE = 0.01
_MAX_REFERENCE_GAP = pd.Timedelta(days=7)  # between an equivalent's price and the asset's close that it is tied to
_MAX_EXTRAPOLATION_DAYS = 100  # a quarter; over longer spans, distributions and fees separate an equivalent's price


def apply_order_settings(strategy: Strategy, quotes: Sequence[Quote]) -> list[Quote]:
    """Return `quotes`, those of the assets first, with `orders.aliases` and `orders.price_basis` applied."""
    result = list(quotes)
    symbol_indices = {symbol_key(quote.symbol): index for index, quote in enumerate(quotes)}
    indices = {symbol_key(name): index for index, name in enumerate(strategy.assets)} | symbol_indices

    def find_index(name: str, key: str) -> int:
        if (index := indices.get(symbol_key(name))) is None:
            symbols = [quote.symbol for quote in quotes]
            raise InputError(f'{key} names "{name}", which is no asset or equivalent. {suggestion(name, symbols)}')
        return index

    for alias, name in strategy.orders.aliases.items():
        key = format_key("orders", "aliases", alias)
        index = find_index(name, key)
        if symbol_indices.setdefault(symbol_key(alias), index) != index:
            owner = quotes[symbol_indices[symbol_key(alias)]].symbol
            raise InputError(f'{key} is "{name}", but "{alias}" already stands for {owner}. Remove that alias.')
        result[index] = replace(result[index], aliases=(*result[index].aliases, alias))
    for name, basis in strategy.orders.price_basis.items():
        index = find_index(name, "orders.price_basis")
        quote, scale = result[index], _PERCENT_OF_PAR_SCALE if basis == "percent_of_par" else 1.0
        if quote.is_amount or (quote.priced_by_holdings and scale != 1):
            raise InputError(f'orders.price_basis names "{name}", which has no price in the data. Remove it there.')
        prices = quote.price * scale, quote.local_price * scale
        result[index] = replace(quote, price=prices[0], local_price=prices[1], price_scale=scale, has_price_basis=True)
    return result


def apply_holdings_prices(
    quotes: Sequence[Quote], asset_of: np.ndarray, prices: Mapping[str, HoldingsPrice], market: Market
) -> list[Quote]:
    """Return `quotes` at the holdings' `prices`. An equivalent's older price is moved with its asset since then."""
    result = []
    for quote, asset_index in zip(quotes, asset_of, strict=True):
        if (price := prices.get(quote.symbol)) is None:
            result.append(quote)
        elif quote.priced_by_holdings:
            growth, date = _extrapolate(price.date, quotes[asset_index], market.prices.iloc[:, asset_index])
            estimate = price.local_price * growth
            result.append(replace(quote, price=estimate, local_price=estimate, date=date))
        else:
            base_price = price.local_price * (quote.price / quote.local_price)
            result.append(replace(quote, price=base_price, local_price=price.local_price, date=price.date))
    return result


def _extrapolate(date: pd.Timestamp, asset_quote: Quote, market_prices: pd.Series) -> tuple[float, pd.Timestamp]:
    """Return the asset's growth from `date` to its last close, and the date of that close; or 1 and `date`."""
    closes = [support.values for support in asset_quote.supports if support.kind == "traded"]
    estimates = [(1.0, date)]
    for series in (market_prices.dropna(), *closes):
        earlier = series.loc[:date]
        if len(earlier) and date - earlier.index[-1] <= _MAX_REFERENCE_GAP:
            estimates.append((float(series.iloc[-1] / earlier.iloc[-1]), series.index[-1]))
    return max(estimates, key=lambda estimate: estimate[1])


def validate_equivalent_price_age(
    strategy: Strategy, quote: Quote, price: HoldingsPrice, market: Market, today: pd.Timestamp
) -> None:
    """Raise an InputError if the holdings' `price` of an equivalent is too old. `quote` already has that price."""
    is_extrapolated = quote.date is not None and quote.date > price.date
    max_age = strategy.orders.max_age(market.frequency)
    if is_extrapolated:
        max_age = max(max_age, _MAX_EXTRAPOLATION_DAYS)
    if (age := (today - price.date).days) > max_age:
        raise InputError(
            f"The holdings' price of {quote.symbol} is from {price.date:%Y-%m-%d}, {age} days before the orders, but "
            f"it may be at most {max_age} days old. Export the holdings again, or give the data a series named "
            f"{quote.symbol}. To accept the price, set {format_setting(['orders', 'max_age_days'], age)}."
        )
