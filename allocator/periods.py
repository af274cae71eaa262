"""Time: frequencies, how long each period lasts, period ends and rebalance schedules."""

import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from allocator.errors import InputError

Frequency = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]

# Periods a year: one number for regular dates, and else one for each period, from the days that it lasts.
Pace: TypeAlias = float | np.ndarray

DAYS_A_YEAR = 365.25
PER_YEAR: dict[Frequency, int] = {"daily": 252, "weekly": 52, "monthly": 12, "quarterly": 4, "yearly": 1}

# Rows for which a missing value is carried forward. After that an input is unknown and an asset is sold.
CARRY_ROWS: dict[Frequency, int] = {"daily": 10, "weekly": 2, "monthly": 2, "quarterly": 1, "yearly": 1}

MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6
MAX_CLOSURE_DAYS = 10  # the longest holiday of an exchange, such as the Lunar New Year

_MIN_WEEKDAY_SHARE = 0.07  # of the rows; a weekday with fewer has only special sessions
_RECENT_ROW_COUNT = 40  # exchanges change their trading week, so only the latest rows predict the next one
_STRETCH_GAP_COUNT = 5  # fewer consecutive long gaps are missing rows, and no change of frequency
_LONGEST_GAP: dict[Frequency, int] = {"daily": 4, "weekly": 20, "monthly": 70, "quarterly": 250}
_USUAL_GAP = {"weekly": (6, 8), "monthly": (27, 34), "quarterly": (87, 95), "yearly": (360, 370)}
_HOLIDAYS = 0.05  # the share of weekdays that a regular daily calendar may lack
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}


def day_or_today(given: str | datetime.date | None, name: str) -> pd.Timestamp:
    today = pd.Timestamp.today().normalize()
    try:
        return today if given is None else pd.Timestamp(datetime.date.fromisoformat(str(given)[:10]))
    except ValueError:
        raise InputError(f'{name} is "{given}", but it must be a date such as {today:%Y-%m-%d}.') from None


def day_numbers(dates: pd.DatetimeIndex) -> np.ndarray:
    """Days since 1970-01-01, a Thursday, on the dates' own clock."""
    local = dates if dates.tz is None else dates.tz_localize(None)
    return local.asi8 // _TICKS_A_DAY[local.unit]


def weekdays(days: np.ndarray) -> np.ndarray:
    """0 for Monday to 6 for Sunday."""
    return (days + 3) % 7


def _usual_gap(days: np.ndarray) -> float:
    gaps = np.diff(days)
    middle = (len(gaps) - 1) // 2
    if np.count_nonzero(gaps == 1) > middle >= 0 and gaps.min() == 1:  # counting is far quicker than sorting
        return 1.0
    return float(np.partition(gaps, middle)[middle]) if len(gaps) else 1.0


def infer_frequency(dates: pd.DatetimeIndex) -> Frequency:
    """The frequency nearest to the median gap between dates."""
    return _frequency(_usual_gap(day_numbers(dates)))


def _frequency(gap: float) -> Frequency:
    return next((name for name, longest in _LONGEST_GAP.items() if gap <= longest), "yearly")


def trades_on_weekends(dates: pd.DatetimeIndex) -> bool:
    """Return whether a daily calendar has a seven-day week: Friday, Saturday and Sunday are all trading days."""
    return bool(infer_trading_weekdays(dates)[FRIDAY:].all())


def _count_weekdays(dates: pd.DatetimeIndex) -> np.ndarray:
    return np.bincount(weekdays(day_numbers(dates)), minlength=7)


def infer_trading_weekdays(dates: pd.DatetimeIndex) -> np.ndarray:
    """Return a mask of the weekdays, from Monday to Sunday, on which a daily calendar regularly has rows."""
    is_trading = _count_weekdays(dates) > _MIN_WEEKDAY_SHARE * len(dates)
    if not is_trading[SATURDAY:].any():
        return np.arange(7) < SATURDAY
    # Fewer than two weeks of rows cannot show that a weekday is closed.
    return is_trading if len(dates) >= 10 else is_trading | (np.arange(7) < SATURDAY)


def infer_week_end(dates: pd.DatetimeIndex) -> int:
    """Return the weekday that ends each week, such that no week boundary splits a run of trading days."""
    fridays, saturdays, sundays = _count_weekdays(dates)[FRIDAY:]
    if infer_frequency(dates) != "daily":
        return SUNDAY
    if saturdays > 2 * fridays:  # Saturday to Wednesday, or to Thursday
        return FRIDAY
    return SATURDAY if sundays > 2 * saturdays else SUNDAY


def infer_closing_weekday(dates: pd.DatetimeIndex) -> int:
    """Return the weekday of a daily calendar's last close in each week; Friday for a seven-day week."""
    if trades_on_weekends(dates):
        return FRIDAY
    is_trading = infer_trading_weekdays(dates) | infer_trading_weekdays(dates[-_RECENT_ROW_COUNT:])
    return int(np.flatnonzero(is_trading[: infer_week_end(dates) + 1])[-1])


def add_trading_days(dates: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    """Return each of the daily `dates` moved `count` trading weekdays later."""
    days = day_numbers(dates).astype("datetime64[D]")
    later_days = np.busday_offset(days, count, roll="backward", weekmask=infer_trading_weekdays(dates))
    return dates + (later_days - days)


def predict_next_date(dates: pd.DatetimeIndex, earliest: pd.Timestamp | None = None) -> pd.Timestamp:
    """Return the date on which the row after the last of `dates` is due, which is not before `earliest`."""
    if infer_frequency(dates) != "daily":
        return dates[-1] + step(dates)
    start = dates[-1] + pd.Timedelta(days=1)
    start = start if earliest is None else max(start, earliest)
    is_trading = infer_trading_weekdays(dates[-_RECENT_ROW_COUNT:])
    return start + pd.Timedelta(days=int(np.roll(is_trading, -start.day_of_week).argmax()))


class Clock(NamedTuple):
    """How some dates count time. Regular ones keep the trade's convention, by which all periods are equally long."""

    per_year: float  # 252, 365, 52, 12, 4 or 1; for any other spacing, as many of its usual rows as a year holds
    regular: bool

    def pace(self, dates: pd.DatetimeIndex) -> Pace:
        """For the period that ends on each date. The first, whose start is unknown, counts like those after it."""
        if self.regular or len(dates) < 2:
            return self.per_year
        gaps = np.diff(day_numbers(dates))
        return DAYS_A_YEAR / np.r_[gaps[:4].mean(), gaps]


def clock(dates: pd.DatetimeIndex) -> Clock:
    days = day_numbers(dates)
    gaps, gap = np.diff(days), _usual_gap(days)
    if len(gaps) and gaps.min() < 1:
        raise InputError(
            f"{dates[gaps.argmin()]:%Y-%m-%d} has several rows, but the finest frequency is daily. Keep one row a day."
        )
    frequency = _frequency(gap)
    if frequency == "daily":
        return _daily_clock(days, gaps)
    shortest, longest = _USUAL_GAP[frequency]
    four_weekly = len(gaps) > 2 and gaps.max() == 28
    if four_weekly or not shortest <= gap <= longest:
        return Clock(DAYS_A_YEAR / gap, False)
    length = DAYS_A_YEAR / PER_YEAR[frequency]
    # A holiday moves a row by some days, but those must not add up.
    even = (
        np.abs(gaps - length).max() <= min(length / 2 + 1, 8)
        and abs(gaps.sum() - len(gaps) * length) <= 7 + gaps.sum() / 200
    )
    return Clock(PER_YEAR[frequency], bool(even))


def _daily_clock(days: np.ndarray, gaps: np.ndarray) -> Clock:
    if len(days) < 2:
        return Clock(252, True)
    used, elapsed = np.count_nonzero(np.bincount(weekdays(days))), days[-1] - days[0]
    if used == 7 and len(gaps) >= 0.99 * elapsed:
        return Clock(365, True)
    if used <= 5 and gaps.max() <= 12 and len(gaps) >= (1 - _HOLIDAYS) * elapsed * 5 / 7 - 3:
        return Clock(252, True)
    rows_a_week = float(np.median(np.bincount((days - days[0]) // 7)[-105:-1])) if elapsed >= 14 else 5
    return Clock({5: 252, 7: 365}.get(round(rows_a_week), max(rows_a_week, 1) * DAYS_A_YEAR / 7), False)


def periods_per_year(dates: pd.DatetimeIndex) -> float:
    """How many rows a year such dates have, on average if they are irregular."""
    return mean_pace(pace(dates))


def pace(dates: pd.DatetimeIndex) -> Pace:
    """Periods a year, for the period that ends on each date."""
    return clock(dates).pace(dates)


def mean_pace(pace: Pace) -> Any:
    """Periods over years, for each column if the columns have paces of their own."""
    if not np.ndim(pace):
        return pace
    mean = np.size(pace, 0) / np.sum(1 / pace, axis=0)
    return mean if mean.ndim else float(mean)


def pace_of(pace: Pace, rows: slice | np.ndarray) -> Pace:
    """The pace of some of the periods."""
    return pace[rows] if isinstance(pace, np.ndarray) else pace


def years(pace: Pace, count: int) -> np.ndarray:
    """The length of each of `count` periods."""
    return np.zeros(count) + 1 / pace


def coarsest_stretch(dates: pd.DatetimeIndex) -> Frequency:
    """The frequency of the dates, or a coarser one if five rows in a row are that far apart."""
    days = day_numbers(dates)
    gaps, found = np.diff(days), _frequency(_usual_gap(days))
    if np.count_nonzero(gaps > _LONGEST_GAP["daily"]) < _STRETCH_GAP_COUNT:
        return found
    stretch = _frequency(sliding_window_view(gaps, _STRETCH_GAP_COUNT).min(axis=1).max())
    return min(found, stretch, key=PER_YEAR.__getitem__)


def find_coarse_stretch(dates: pd.DatetimeIndex) -> tuple[pd.Timestamp, pd.Timestamp] | None:
    """Return the start of the first stretch of weekly or slower rows and the end of the last; None without any."""
    is_coarse = np.diff(day_numbers(dates)) > _LONGEST_GAP["daily"]
    if is_coarse.sum() < _STRETCH_GAP_COUNT:
        return None
    starts = np.flatnonzero(sliding_window_view(is_coarse, _STRETCH_GAP_COUNT).all(axis=1))
    return (dates[starts[0]], dates[starts[-1] + _STRETCH_GAP_COUNT]) if len(starts) else None


def period_ends(dates: pd.DatetimeIndex, frequency: Frequency, week_end: int = 4) -> pd.DatetimeIndex:
    """The last calendar day of each date's period. Weeks end on `week_end`, by default Friday."""
    days = day_numbers(dates)
    if frequency == "weekly":
        days = days + (week_end - weekdays(days)) % 7
    elif frequency != "daily":
        length = _MONTHS[frequency]
        months = days.astype("datetime64[D]").astype("datetime64[M]").view(np.int64)
        days = ((months // length + 1) * length).astype("datetime64[M]").astype("datetime64[D]") - 1
    return pd.DatetimeIndex(days.astype("datetime64[D]").astype("datetime64[us]"), name="date")


def step(dates: pd.DatetimeIndex) -> pd.offsets.BaseOffset:
    """From one row of such dates to the next."""
    frequency = infer_frequency(dates)
    if frequency == "daily":
        return pd.offsets.Day() if trades_on_weekends(dates) else pd.offsets.BDay()
    return pd.offsets.Day(7) if frequency == "weekly" else pd.DateOffset(months=_MONTHS[frequency])


def levels_on(levels: pd.DataFrame, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """The last row by each date. NaN outside the rows' span, though a weekend or holiday may follow the last."""
    slack = 0 if infer_frequency(dates) == "daily" else 3
    inside = dates <= levels.index[-1] + pd.Timedelta(days=slack)
    return levels.reindex(dates, method="ffill").where(pd.Series(inside, dates), axis=0)


def decision_rows(dates: pd.DatetimeIndex, rebalance: Frequency) -> np.ndarray:
    """The last row of each rebalance period; a last period that expects another row is left out."""
    if PER_YEAR[rebalance] >= PER_YEAR[infer_frequency(dates)]:
        return np.arange(len(dates))
    ends = period_ends(dates.append(pd.DatetimeIndex([predict_next_date(dates)])), rebalance, infer_week_end(dates))
    return np.flatnonzero(ends[1:] != ends[:-1])


def exchange_day_shift(days: np.ndarray, hours: np.ndarray, utc: bool) -> np.ndarray:
    """By how many days each stamp lies before its exchange's day, where stamps are on a foreign clock: 1, 0 or -1.

    Midnights in the east fall on the evening before: Sunday to Thursday, a week's Sunday, or a month's last day even
    on weekends. Closes in the west fall on the morning after: Tuesday to Saturday. A stamp of 23:59 ends its own day.
    """
    # Exchanges that really trade from Sunday to Thursday close by 17:30 on their own clocks, and some at noon in UTC.
    late = (hours >= (13 if utc else 18)) & (hours <= 23.5) & (hours % 0.5 == 0)
    counts = np.bincount(weekdays(days[late]), minlength=7)
    following = (days[late] + 1).astype("datetime64[D]")
    month_ends = counts[5:].any() and (following == following.astype("datetime64[M]")).all()
    if month_ends or (counts[6] and not counts[4:6].any()):
        return late.astype(np.int64)
    counts = np.bincount(weekdays(days), minlength=7)
    early = ((hours > 0) & (hours < 11)).all() and counts[5] and counts[1] and not counts[0] and not counts[6]
    return np.full(len(days), -int(bool(early)))
