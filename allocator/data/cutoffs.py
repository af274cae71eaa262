"""The information cutoff of each row: the latest date of an input or signal that a decision on that row may use.

It is the row's own date, with two exceptions. A row that labels a period of daily prices reads daily inputs at the
period's last close. And a weekly or monthly value that is dated after its period's last close, on a weekend or a
holiday, counts for that close if the trade is delayed until the market has reopened.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data import calendars
from allocator.data.calendars import Dated
from allocator.data.columns import Column
from allocator.data.settings import MarketSettings
from allocator.periods import MAX_CLOSURE_DAYS, Frequency


@dataclass(frozen=True)
class InformationCutoffs:
    """The cutoffs of a market in `settings.assets`. `delay` is `portfolio.delay`, or None for the default."""

    settings: MarketSettings
    columns: Mapping[str, Column]
    delay: int | None = None

    @cached_property
    def _trading_days(self) -> pd.DatetimeIndex | None:
        """All trading days and the next one that is due; None unless the assets are quoted daily.

        The days after `data.end` are included, because an exchange publishes its holidays in advance.
        """
        assets, data_end = self.settings.assets.values(), self.settings.data.end
        quoted_assets = [asset for asset in assets if asset.role != "rate"] or assets
        indexes = [pd.DatetimeIndex(self.columns[asset.column].values.index) for asset in quoted_assets]
        indexes = [indexes[0], *(index for index in indexes if not index.equals(indexes[0]))]
        if any(periods.infer_frequency(index) != "daily" for index in indexes):
            return None
        days = calendars.join_trading_days(indexes)
        next_day = periods.predict_next_date(days, data_end and pd.Timestamp(data_end))
        return days.append(pd.DatetimeIndex([next_day]))

    def compute(self, calendar: pd.DatetimeIndex, frequency: Frequency) -> pd.DatetimeIndex:
        """Return the cutoff of each row of `calendar` for values of `frequency`."""
        is_daily_market = periods.infer_frequency(calendar) == "daily"
        is_delayed = is_daily_market if self.delay is None else self.delay > 0
        is_adjusted = not is_daily_market if frequency == "daily" else is_delayed
        if not is_adjusted or (days := self._trading_days) is None:
            return calendar
        close_indexes = np.clip(days.searchsorted(calendar, side="right") - 1, 0, len(days) - 2)
        last_closes, next_closes = days[close_indexes], days[close_indexes + 1]
        if frequency == "daily":
            return calendar.where(last_closes > calendar, last_closes)
        if frequency == "weekly":
            ends = periods.period_ends(last_closes, "weekly", periods.infer_week_end(days))
        else:
            ends = periods.period_ends(last_closes, "monthly")
        is_closed_until_end = (ends < next_closes) & ((ends - last_closes).days <= MAX_CLOSURE_DAYS)
        return calendar.where(~is_closed_until_end | (ends < calendar), ends)

    def align(self, series: Dated, calendar: pd.DatetimeIndex) -> pd.Series:
        """Return the latest value of `series` at each row's cutoff, carried forward for a bounded time."""
        cutoffs = self
        if series.on_last_trading_days and series.source_dates is not None:
            series = series._replace(values=series.values.set_axis(series.source_dates.loc[series.values.index]))
        elif series.on_last_trading_days:
            cutoffs = replace(self, delay=1)  # the later period's end stands for its last close, at any delay
        return calendars.known_on(series, cutoffs.compute(calendar, series.frequency)).set_axis(calendar)
