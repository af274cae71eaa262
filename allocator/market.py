"""The data that every later stage works on: one calendar, one currency, nothing dated before it was known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from allocator.observed_returns import ObservedReturns, compute_observed_returns
from allocator.periods import CARRY_ROWS, Clock, Frequency, Pace

Kind = Literal["price", "rate", "level", "given"]

UNIVERSE = "(universe)"  # the field that is above 0 where an asset is a member
VOLUME = "(volume)"  # the field of the money traded on a usual day
_OF_PRICES = (
    "dates",
    "exit_rows",
    "carried_prices",
    "valued",
    "available",
    "stale",
    "excess_returns",
    "pace",
    "observed_returns",
    "constant",
)


def reference_name(name: str) -> str:
    """Among the series, that of a benchmark's part which is no asset."""
    return f"the benchmark's {name}"


@dataclass(frozen=True)
class Market:
    """All frames share one index. Rates and returns are fractions.

    `fields` are frames of dates by assets, and whatever cuts, shuffles or compares a market treats all of them alike.
    "price" is the total-return index in the base currency, NaN where there is no quote. "yield_over_cash" is there
    if some asset is made from a yield or rate. The others are signals.
    """

    fields: Mapping[str, pd.DataFrame]
    cash_returns: pd.Series  # earned from the row before to this one
    cash_rates: pd.Series  # the yearly rate known on each row
    series: pd.DataFrame  # the named series, as they were known on each row
    kinds: Mapping[str, Kind]  # of each series
    classes: Mapping[str, str | None]  # of each asset; a class can share a model
    averaged: np.ndarray  # by asset: whether it is priced by period averages
    frequency: Frequency
    clock: Clock
    default_delay: int = 0
    cash_end: pd.Timestamp | None = None
    cut_at_cash_end: bool = False  # later rows have been left out
    notes: tuple[str, ...] = ()
    starts: Mapping[str, pd.Timestamp] = field(default_factory=dict)  # of the assets that may not be held before
    ends: Mapping[str, pd.Timestamp] = field(default_factory=dict)  # of those that are sold then, at their last price

    @property
    def prices(self) -> pd.DataFrame:
        return self.fields["price"]

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.prices.index)

    @property
    def periods_per_year(self) -> float:
        """The usual number, for counting rows. Interest and measures go by `pace`."""
        return self.clock.per_year

    @cached_property
    def pace(self) -> Pace:
        return self.clock.pace(self.dates)

    @property
    def has_cash_rate(self) -> bool:
        return self.cash_end is not None

    @property
    def assets(self) -> pd.Index:
        return self.prices.columns

    @cached_property
    def exit_rows(self) -> np.ndarray:
        """For each asset, the first row on or after its end; the number of rows if there is none."""
        rows = np.full(len(self.assets), len(self.prices))
        for name, end in self.ends.items():
            rows[self.assets.get_loc(name)] = self.dates.searchsorted(end)
        return rows

    @cached_property
    def carried_prices(self) -> np.ndarray:
        """Prices with short gaps filled from the past."""
        carried = np.array(self.prices, order="C")
        if len(gappy := np.flatnonzero(np.isnan(carried).any(axis=0))):
            carried[:, gappy] = self.prices.iloc[:, gappy].ffill(limit=CARRY_ROWS[self.frequency])
        for place in self.assets.get_indexer(list(self.ends)):
            carried[self.exit_rows[place] + 1 :, place] = np.nan
        return carried

    @cached_property
    def valued(self) -> np.ndarray:
        """By row and asset: whether it has a current price."""
        return ~np.isnan(self.carried_prices)

    @cached_property
    def available(self) -> np.ndarray:
        """By row and asset: whether it is valued, and within its dates."""
        available = self.valued & (np.arange(len(self.prices))[:, None] < self.exit_rows)
        for name, start in self.starts.items():
            available[: self.dates.searchsorted(start), self.assets.get_loc(name)] = False
        available.flags.writeable = False
        return available

    @cached_property
    def members(self) -> np.ndarray:
        """By row and asset: whether it is in the universe."""
        if UNIVERSE in self.fields:
            return self.fields[UNIVERSE].to_numpy() > 0
        return np.broadcast_to(True, self.prices.shape)

    @cached_property
    def tradable(self) -> np.ndarray:
        """By row and asset: whether a decision there may choose it."""
        tradable = self.available & self.members if UNIVERSE in self.fields else self.available
        tradable.flags.writeable = False
        return tradable

    @cached_property
    def stale(self) -> np.ndarray:
        """By row and asset: whether its price has not moved in a year, or ever, while another's has."""
        prices, year = self.carried_prices, round(self.periods_per_year)
        moves = np.zeros(prices.shape, dtype=np.int32)
        np.cumsum(np.abs(prices[1:] - prices[:-1]) > 0, axis=0, out=moves[1:])
        still = moves == 0
        still[year:] = moves[year:] == moves[:-year]
        settled = np.cumsum(self.valued, axis=0, dtype=np.int32) > 3  # a new listing has had no time to move
        return still & settled & ~still.all(axis=1, keepdims=True)

    @cached_property
    def constant(self) -> np.ndarray:
        """By row and asset: whether it is stale and its price has never moved, like a money fund's. It has no risk."""
        if not self.stale.any():
            return self.stale
        prices = self.carried_prices
        return self.stale & (np.fmax.accumulate(prices, axis=0) == np.fmin.accumulate(prices, axis=0))

    @cached_property
    def observed_returns(self) -> ObservedReturns:
        """Returns over cash between real prices, for estimates that a carried price would distort."""
        return compute_observed_returns(self.prices.to_numpy(), self.excess_returns, self.cash_returns.to_numpy())

    @cached_property
    def excess_returns(self) -> np.ndarray:
        """Each row's return over cash; NaN where the asset is not valued."""
        prices, returns = self.carried_prices, np.full(self.prices.shape, np.nan)
        returns[1:] = prices[1:] / prices[:-1] - 1 - self.cash_returns.to_numpy()[1:, None]
        returns.flags.writeable = False
        return returns

    def outcomes(self, origins: np.ndarray, horizon: int, delay: int, excess: bool = True) -> np.ndarray:
        """What a decision at each origin could earn, from origin + delay for `horizon` rows; NaN until known."""
        last = len(self.prices) - 1
        start, end = np.minimum(origins + delay, last), np.minimum(origins + delay + horizon, last)
        cash = np.cumprod(1 + self.cash_returns.to_numpy() * excess)
        earned = self.carried_prices[end] / self._find_entry_prices(start, end) - (cash[end] / cash[start])[:, None]
        return np.where((origins + delay + horizon <= last)[:, None], earned, np.nan)

    def _find_entry_prices(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the prices of trades on the rows `start`. Without a real price, a trade waits for one up to `end`."""
        entry_prices, prices = self.carried_prices[start], self.prices.to_numpy()
        origins, assets = np.nonzero(np.isnan(prices[start]) & ~np.isnan(entry_prices))
        for wait in range(CARRY_ROWS[self.frequency], 0, -1) if len(origins) else ():
            later = prices[np.minimum(start[origins] + wait, end[origins]), assets]
            entry_prices[origins, assets] = np.where(np.isnan(later), entry_prices[origins, assets], later)
        return entry_prices

    def settle(self) -> None:
        """Work out now what every extension of this market will need."""
        self.available, self.pace  # noqa: B018

    def extended(
        self,
        fields: Mapping[str, pd.DataFrame],
        series: Mapping[str, Any],
        kinds: Mapping[str, Kind],
        notes: tuple[str, ...] = (),
    ) -> "Market":
        """With more fields and series. What has been worked out from the prices is kept."""
        table = self.series.assign(**series) if series else self.series
        fields, kinds = {**self.fields, **fields}, {**self.kinds, **kinds}
        market = replace(self, fields=fields, series=table, kinds=kinds, notes=self.notes + notes)
        vars(market).update({name: vars(self)[name] for name in _OF_PRICES if name in vars(self)})
        return market

    def until(self, date: pd.Timestamp) -> "Market":
        """The rows up to and including `date`."""
        others = {name: getattr(self, name).loc[:date] for name in ("cash_returns", "cash_rates", "series")}
        return replace(self, fields={name: frame.loc[:date] for name, frame in self.fields.items()}, **others)

    def funded(self) -> "Market":
        """As far as the cash series goes."""
        if self.cash_end is None or self.cash_end >= self.dates[-1]:
            return self
        return replace(self.until(max(self.cash_end, self.dates[0])), cut_at_cash_end=True)

    def without(self, assets: Iterable[str]) -> "Market":
        """The market in which these assets may no longer be held on the last row."""
        last = self.dates[-1]
        earliest_ends = {name: min(self.ends.get(name, last), last) for name in assets}
        return replace(self, ends=dict(self.ends) | earliest_ends)
