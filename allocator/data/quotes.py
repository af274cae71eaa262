"""The latest price at which each asset can be ordered, and the series that it rests on."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from allocator.anomalies import usual_move
from allocator.data.assembly import exchange_rate, known_values
from allocator.data.calendars import DAYS_A_ROW
from allocator.data.columns import Column
from allocator.data.currencies import major_unit
from allocator.data.settings import AssetSettings, MarketSettings
from allocator.errors import InputError
from allocator.periods import Frequency

_TOLERANCE = 0.10, 0.25  # the least and most by which a broker's log price may differ; a 4:3 split is 0.29


@dataclass(frozen=True)
class Support:
    """A series that a quote rests on, as far as it was known."""

    name: str
    kind: Literal["history", "traded", "exchange"]
    values: pd.Series
    frequency: Frequency
    raw: pd.Series | None = None  # the closes as quoted, where `values` are adjusted

    @property
    def last(self) -> pd.Timestamp:
        return (self.values if self.raw is None else self.raw).index[-1]


@dataclass(frozen=True)
class Quote:
    symbol: str
    ended: datetime.date | None  # the asset's `end`, once that has come
    supports: tuple[Support, ...]
    is_amount: bool = True  # it has no tradable price, and is ordered as money at a price of 1
    aliases: tuple[str, ...] = ()  # other names that a holdings file may use
    price: float = 1.0  # in the base currency; NaN if it has not listed
    local_price: float = 1.0  # in `currency`
    currency: str | None = None
    date: pd.Timestamp | None = None
    split: float = 1.0  # new shares for each old one since that date, which the prices allow for
    tolerance: float = 0.01  # by how much a broker's log price may differ
    priced_by_holdings: bool = False  # it is an equivalent that the data lacks
    price_scale: float = 1.0  # `price` over the price as it is quoted: 0.01 for a percentage of face value
    has_price_basis: bool = False  # the strategy states `price_scale`


def equivalent_quote(
    settings: MarketSettings, columns: Mapping[str, Column], name: str, symbol: str, date: pd.Timestamp
) -> Quote:
    """Of a symbol that counts as the asset `name`."""
    asset = settings.assets[name]
    if symbol not in columns:
        ended, code = asset.end if asset.end and asset.end <= date.date() else None, major_unit(asset.currency or "")[0]
        return Quote(
            symbol,
            ended,
            (),
            False,
            (),
            math.nan,
            math.nan,
            code or None,
            tolerance=_TOLERANCE[0],
            priced_by_holdings=True,
        )
    twin = AssetSettings(price=symbol, currency=asset.currency, end=asset.end)
    return latest_quote(settings.model_copy(update={"assets": {symbol: twin}}), columns, symbol, date)


def latest_quote(settings: MarketSettings, columns: Mapping[str, Column], name: str, date: pd.Timestamp) -> Quote:
    """The raw close of the asset or its instrument. `data.end` says what is known, and `date` when to trade."""
    asset, base = settings.assets[name], settings.data.currency
    ended = asset.end if asset.end and asset.end <= date.date() else None

    def support(series: str, kind: Literal["history", "traded", "exchange"], adjusted: str | None = None) -> Support:
        column = columns[series]
        known = known_values(settings.data, settings.facts(series), columns[adjusted or series].values)
        raw = column.values if adjusted and column.closes is None else column.closes
        has_closes = raw is not None and kind == "traded"
        closes = known_values(settings.data, settings.facts(series), raw).values if has_closes else None
        return Support(series, kind, known.values, known.frequency, closes)

    def exchange(code: str | None) -> list[Support]:
        foreign = base and code != base and code in settings.currencies
        return [support(settings.currencies[str(code)].column, "exchange")] if foreign else []

    def known(*supports: Support) -> tuple[Support, ...]:
        return tuple(item for item in supports if len(item.values) and (item.raw is None or len(item.raw)))

    history = support(asset.column, "history")
    tradable = asset.price if asset.price and settings.facts(asset.price).sampling != "average" else None
    series = asset.close or asset.instrument or tradable
    if series is None:
        return Quote(name, ended, known(history, *exchange(asset.currency and major_unit(asset.currency)[0])))

    column = columns[series]
    code, unit = major_unit(column.currency or asset.currency or base or "")
    if base is None and asset.instrument and code not in ("", columns[asset.column].currency or code):
        raise InputError(f"{series} is in {code}, but data.currency does not name the base currency.")
    if base and code != base and code not in settings.currencies:
        raise InputError(f"{series} is in {code}, but [currencies] has no exchange rate for it.")
    traded, rates = support(series, "traded", adjusted=asset.close and (asset.instrument or tradable)), exchange(code)
    symbol, supports = asset.instrument or name, known(traded, *rates, history)
    aliases = tuple(filter(None, [settings.facts(asset.instrument or asset.column).yahoo]))
    if len(known(traded, *rates)) <= len(rates):
        return Quote(symbol, ended, supports, False, aliases, math.nan, math.nan, code or None)

    split = math.prod(ratio for day, ratio in column.splits.items() if traded.last < day <= date)
    local = price = float((traded.values if traded.raw is None else traded.raw).iloc[-1]) * unit / split
    for rate in rates:
        price *= float(exchange_rate(settings, code, rate.values).iloc[-1])
    tolerance = _tolerance(traded, date)
    return Quote(symbol, ended, supports, False, aliases, price, local, code or None, traded.last, split, tolerance)


def _tolerance(traded: Support, date: pd.Timestamp) -> float:
    """Five standard deviations of the move since our price, within bounds."""
    days = DAYS_A_ROW[traded.frequency]
    usual = usual_move(np.diff(np.log(traded.values.to_numpy()))[:-1])
    usual = 0.01 * math.sqrt(days) if math.isnan(usual) else usual
    return float(np.clip(5 * usual * math.sqrt(max((date - traded.last).days / days, 1)), *_TOLERANCE))
