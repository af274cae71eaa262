"""Dating each series by when it was known, and joining series on one calendar without reading ahead."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data.settings import DataSettings, SeriesSettings
from allocator.errors import InputError
from allocator.periods import CARRY_ROWS, FRIDAY, MAX_CLOSURE_DAYS, MONDAY, PER_YEAR, SUNDAY, Frequency

DAYS_A_ROW = {"daily": 1.4, "weekly": 7, "monthly": 31, "quarterly": 92, "yearly": 366}

# A series whose last value is older than this at `data.end` has stopped, so that date says nothing about holidays.
_MAX_STALENESS_DAYS = 80


class Dated(NamedTuple):
    values: pd.Series
    frequency: Frequency
    at_period_ends: bool  # False for snapshots that stay on their own dates
    on_last_trading_days: bool = False  # whether the source dates each period on its last close
    source_dates: pd.Series | None = None  # by period end, unless the series is lagged
    data_end: pd.Timestamp | None = None  # the date at which `values` were truncated, such as that of a rebalance
    continues: bool = False  # whether the source has values after `data_end`


def date_series(data: DataSettings, facts: SeriesSettings, values: pd.Series, weekends: bool = False) -> Dated:
    """Return the `values` from `data.start` on, each dated when it was known."""
    start, end = (date and pd.Timestamp(date) for date in (data.start, data.end))
    selected = values.loc[start:] if start else values
    series = dated(selected if len(selected) else values, facts, pd.Timestamp.today().normalize(), weekends, end)
    return series._replace(values=series.values.loc[start:]) if start else series


def truncate_series(series: Dated, data: DataSettings) -> Dated:
    """Return the part of `series` that is known at the close of `data.end`."""
    if data.end is None:
        return series
    end = last_date = pd.Timestamp(data.end)
    if series.at_period_ends and end.day_of_week >= FRIDAY:  # a period that ends on a weekend is complete on Friday
        last_date = end + pd.Timedelta(days=SUNDAY - end.day_of_week)
    values = series.values.loc[:last_date]
    return series._replace(values=values, data_end=end, continues=len(values) < len(series.values))


def is_period_complete(series: Dated, period_end: pd.Timestamp) -> bool:
    """Return whether `series` can get no further value up to `period_end`."""
    dates = pd.DatetimeIndex(series.values.index)
    earliest = None
    if series.data_end is not None and series.continues:
        earliest = series.data_end + pd.Timedelta(days=1)
    elif _may_end_in_closure(dates[-1], period_end, series.data_end):
        earliest = series.data_end  # the close of that day itself may be yet to come
    return periods.predict_next_date(dates, earliest) > period_end


def _may_end_in_closure(last_date: pd.Timestamp, period_end: pd.Timestamp, data_end: pd.Timestamp | None) -> bool:
    """Return whether a holiday can explain that a series has no value between `last_date` and `period_end`."""
    is_current = data_end is not None and (data_end - last_date).days <= _MAX_STALENESS_DAYS
    return is_current and (period_end - last_date).days <= MAX_CLOSURE_DAYS


def dated(
    values: pd.Series,
    facts: SeriesSettings,
    today: pd.Timestamp,
    weekends: bool = False,
    data_end: pd.Timestamp | None = None,
) -> Dated:
    """Move each period's value to the period's end and then `lag` periods on; drop an unfinished last one.

    `weekends` says that a week which starts on Monday trades until Sunday. A last period that lacks only its final
    days is finished once `data_end` is past it.
    """
    dates = values.index
    frequency = periods.infer_frequency(dates)
    regular = frequency != "daily" and periods.clock(dates).per_year == PER_YEAR[frequency]
    if frequency == "daily" or not regular or facts.sampling == "start":
        if facts.lag:
            step = periods.step(dates)
            if not regular and frequency != "daily":  # bars of two weeks or half a year are late by their own length
                step = pd.Timedelta(days=np.quantile(np.diff(periods.day_numbers(dates)), 0.9, method="higher"))
            is_daily = frequency == "daily"
            values = values.set_axis(
                periods.add_trading_days(dates, facts.lag) if is_daily else dates + step * facts.lag
            )
            values = values[~values.index.duplicated(keep="last")]
        return Dated(values, frequency, False)

    week_end = usual_weekday(dates)
    if frequency == "weekly" and (facts.week_dated or ("start" if week_end == MONDAY else "end")) == "start":
        dates = dates + pd.Timedelta(days=1 if week_end == SUNDAY else 0)
        week_end = FRIDAY if week_end in (SUNDAY, MONDAY) and not weekends else (week_end - 1) % 7
    ends = periods.period_ends(dates, frequency, week_end)
    early = (ends - dates).days.to_numpy()
    days_left = len(pd.bdate_range(dates[-1] + pd.Timedelta(days=1), ends[-1]))
    # A file that dates its periods at their ends, but its last one sooner, was saved in mid-period.
    cut_short = len(early) > 2 and np.median(early) <= 3 and days_left > 1
    under_way = dates[-1] <= today <= ends[-1] and days_left > 0
    is_past = data_end is not None and len(pd.bdate_range(data_end, ends[-1])) == 0
    is_finished = not (cut_short or under_way) or (is_past and _may_end_in_closure(dates[-1], ends[-1], data_end))
    on_last_trading_days = is_dated_on_last_trading_days(values.index, ends)
    source_dates = None if facts.lag else pd.Series(values.index, ends)[~ends.duplicated(keep="last")]
    if facts.lag:
        ends = periods.period_ends(ends + periods.step(dates) * facts.lag, frequency, week_end)
    values = values.set_axis(ends)[~ends.duplicated(keep="last")]
    return Dated(values if is_finished else values.iloc[:-1], frequency, True, on_last_trading_days, source_dates)


def is_dated_on_last_trading_days(dates: pd.DatetimeIndex, period_ends: pd.DatetimeIndex) -> bool:
    """Return whether `dates` are their periods' last trading days, as opposed to the calendar's `period_ends`."""
    days_early = (period_ends - dates).days.to_numpy()
    return bool(np.median(days_early) <= 1 and days_early.any() and (dates.day_of_week <= FRIDAY).all())


def ended(series: Dated, end: pd.Timestamp | None) -> Dated:
    """The values up to `end`. The period in which that falls keeps its value, and with it the last loss."""
    if end is None:
        return series
    dates = series.values.index
    count = dates.searchsorted(end) + 1 if series.at_period_ends else dates.searchsorted(end, side="right")
    return series._replace(values=series.values.iloc[:count])


def common_calendar(assets: Mapping[str, Dated], wanted: Frequency | None) -> tuple[pd.DatetimeIndex, Frequency]:
    """The rows of a market in these series, by default at the frequency of the coarsest."""
    indexes = {name: asset.values.index for name, asset in assets.items()}
    coarsest_name, coarsest = find_coarsest_frequency(indexes, {name: assets[name].frequency for name in assets})
    frequency = wanted or coarsest
    if PER_YEAR[frequency] > PER_YEAR[coarsest]:
        is_partial = assets[coarsest_name].frequency == "daily"
        since = " over a part of its history. Set data.start and data.end around the rest" if is_partial else ""
        raise InputError(f'data.frequency is "{frequency}", but {coarsest_name} is only {coarsest}{since}.')
    native = [name for name, asset in assets.items() if asset.frequency == frequency]

    if native and not any(assets[name].at_period_ends for name in native):
        join = join_trading_days if frequency == "daily" else _union
        return join([indexes[name] for name in native]), frequency

    week_end = FRIDAY
    if frequency == "weekly" and native:
        week_end = max(usual_weekday(indexes[name]) for name in native)
    elif frequency == "weekly":
        week_end = periods.infer_closing_weekday(join_trading_days(list(indexes.values())))
    first, last = min(dates[0] for dates in indexes.values()), max(dates[-1] for dates in indexes.values())
    ends = periods.period_ends(pd.date_range(first, last), frequency, week_end).unique()
    is_complete = all(is_period_complete(assets[name], ends[-1]) for name in assets if indexes[name][-1] == last)
    is_complete = is_complete and not any(_awaits_value(series, ends[-1]) for series in assets.values())
    return (ends if is_complete else ends[:-1]), frequency


def _awaits_value(series: Dated, period_end: pd.Timestamp) -> bool:
    """Return whether `series` was truncated before its last value of the period that ends on `period_end`."""
    if not series.continues or series.data_end is None or series.data_end >= period_end:
        return False
    is_closing_series = series.frequency == "daily" or series.at_period_ends
    return is_closing_series and not is_period_complete(series, period_end)


def find_coarsest_frequency(
    indexes: Mapping[str, pd.DatetimeIndex], frequencies: Mapping[str, Frequency]
) -> tuple[str, Frequency]:
    """Return the name of the series that limits a market's frequency, and that frequency."""
    coarsest_name = min(indexes, key=lambda name: PER_YEAR[frequencies[name]])
    coarsest = frequencies[coarsest_name]
    if coarsest == "daily":  # a history may have been monthly before it turned daily
        coarsest = periods.coarsest_stretch(_union(list(indexes.values())))
        for name, dates in indexes.items():  # one asset's weeks can be carried, but not its months
            if PER_YEAR[stretch := periods.coarsest_stretch(dates)] < min(PER_YEAR[coarsest], PER_YEAR["weekly"]):
                coarsest_name, coarsest = name, stretch
    return coarsest_name, coarsest


def join_trading_days(indexes: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    """Return the union of daily calendars. A seven-day calendar adds no weekday on which all the others are closed."""
    dates = _union(indexes)
    if dates.day_of_week.max() <= FRIDAY:
        return dates
    masks = [periods.infer_trading_weekdays(index) for index in indexes if not periods.trades_on_weekends(index)]
    return dates[np.any(masks, axis=0)[dates.day_of_week]] if 0 < len(masks) < len(indexes) else dates


def find_cash_end(cash: Dated, calendar: pd.DatetimeIndex, frequency: Frequency, is_index: bool) -> pd.Timestamp:
    """Return the date up to which `cash` gives the interest of every row of `calendar`, which has `frequency`.

    A rate earns over the row that follows it, whereas an index of returns must cover the row's whole period.
    """
    dates = pd.DatetimeIndex(cash.values.index)
    if dates[-1] >= calendar[-1]:
        return dates[-1]
    if frequency == "daily":  # a seven-day market keeps the weekend after the last weekday's value
        return periods.predict_next_date(dates) - pd.Timedelta(days=1) if cash.frequency == "daily" else dates[-1]
    period_end = calendar[calendar.searchsorted(dates[-1])]
    return period_end if not is_index or is_period_complete(cash, period_end) else dates[-1]


def known_on(series: Dated, calendar: pd.DatetimeIndex) -> pd.Series:
    """The latest value on each row, carried forward for a bounded time."""
    return series.values.reindex(calendar, method="ffill", tolerance=longest_carry(series.frequency))


def longest_carry(frequency: Frequency) -> pd.Timedelta:
    spare = 1.5 if frequency in ("quarterly", "yearly") else 1
    return pd.Timedelta(days=DAYS_A_ROW[frequency] * CARRY_ROWS[frequency] * spare)


def quoted_on(series: Dated, calendar: pd.DatetimeIndex) -> pd.Series:
    """The last quote in the period that each row ends; NaN where the period has none."""
    if series.values.index.equals(calendar):
        return series.values
    if series.values.empty:
        return pd.Series(np.nan, calendar)
    latest = np.searchsorted(series.values.index.to_numpy(), calendar.to_numpy(), side="right") - 1
    fresh = np.diff(latest, prepend=-1) > 0
    if series.frequency == "daily" and periods.infer_frequency(calendar) == "daily":
        fresh = series.values.index.to_numpy()[latest] == calendar.to_numpy()
    return pd.Series(np.where(fresh, series.values.to_numpy()[latest], np.nan), calendar)


def is_off_calendar(series: Dated, calendar: pd.DatetimeIndex) -> bool:
    """Whether quotes are days older than their rows, so that a row's other data already knows what followed."""
    if series.frequency == "daily":
        return False
    rows = calendar[(calendar >= series.values.index[0]) & (calendar <= series.values.index[-1])]
    return len(rows) > 0 and rows.isin(series.values.index).mean() < 0.5


def usual_weekday(dates: pd.DatetimeIndex) -> int:
    return int(np.bincount(dates.day_of_week).argmax())


def _union(indexes: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    others = [dates for dates in indexes[1:] if not dates.equals(indexes[0])]
    return pd.DatetimeIndex(pd.unique(np.concatenate([indexes[0], *others])), name="date").sort_values()
