"""How much of each asset is traded, and so how far a trade moves its price."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data.assembly import exchange_rate, known_values
from allocator.data.columns import Column
from allocator.data.currencies import foreign_currencies, major_unit
from allocator.data.settings import MarketSettings
from allocator.errors import InputError, listing
from allocator.market import VOLUME, Market

_QUARTER = 63  # trading days
_FEWEST_ROWS = 24
_USUAL_MOVE = 0.01  # a day, for an asset that has yet to show its own


def with_volumes(market: Market, settings: MarketSettings, columns: Mapping[str, Column]) -> Market:
    """With the money that was traded on an average day of the quarter up to each row, if that is known of any asset."""
    foreign, volumes = foreign_currencies(settings, columns), {}
    for name, asset in settings.assets.items():
        if isinstance(asset.volume, float):
            volumes[name] = pd.Series(asset.volume, market.dates)
        elif len(traded := _traded(settings, columns, name)):
            if code := foreign.get(name):
                quotes = columns[settings.currencies[code].column].values
                traded = traded * exchange_rate(settings, code, quotes).reindex(traded.index, method="ffill")
            dated = known_values(settings.data, settings.facts(asset.column), traded)
            days = periods.PER_YEAR["daily"] / periods.PER_YEAR[dated.frequency]
            usual = dated.values.rolling(max(round(_QUARTER / days), 1), min_periods=1).mean() / days
            volumes[name] = usual[usual > 0].reindex(market.dates, method="ffill")
    field = pd.DataFrame(volumes, market.dates, market.assets, dtype=float)
    if field.isna().all(axis=None):
        return market
    lacking = field.columns[(field.isna() & market.prices.notna()).any()]
    notes = (f"No market impact where the volume is unknown: {listing(lacking)}.",) if len(lacking) else ()
    return market.extended({VOLUME: field}, {}, {}, notes)


def _traded(settings: MarketSettings, columns: Mapping[str, Column], name: str) -> pd.Series:
    """By date, in the asset's currency."""
    asset = settings.assets[name]
    prices = columns[asset.column]
    shares = prices.volumes if asset.price else None
    if isinstance(asset.volume, str):
        shares = columns[asset.volume].values
        if shares.min() < 0:
            place = columns[asset.volume].place(shares.idxmin())
            raise InputError(f"{place}: {asset.volume} is {shares.min():g}, but a volume cannot be negative.")
    if shares is None:
        return pd.Series()
    closes = prices.values if prices.closes is None else prices.closes
    unit = major_unit(prices.currency or asset.currency or "")[1]
    return (shares * closes.reindex(shares.index, method="ffill") * unit).dropna()


def illiquidity(market: Market) -> np.ndarray | None:
    """By row and asset: daily volatility over the root of a day's volume, and 0 where that is unknown."""
    if VOLUME not in market.fields:
        return None
    days = max(periods.PER_YEAR["daily"] / market.periods_per_year, 1)
    window = pd.DataFrame(market.excess_returns**2).rolling(max(round(_QUARTER / days), _FEWEST_ROWS), min_periods=5)
    variance = (window.mean() / days).fillna(_USUAL_MOVE**2).to_numpy()
    return np.ascontiguousarray(np.nan_to_num(np.sqrt(variance / market.fields[VOLUME].to_numpy())))
