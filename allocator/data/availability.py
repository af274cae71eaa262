"""Where a series' dates leave open when its values were known: take the safe reading, or refuse."""

import math
from calendar import day_name
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data import published
from allocator.data.calendars import usual_weekday
from allocator.data.settings import SeriesSettings
from allocator.errors import InputError
from allocator.periods import FRIDAY, MONDAY, PER_YEAR, Frequency

# Periods within which statistics such as production or consumer prices are published.
SAFE_LAG: dict[Frequency, int] = {"daily": 0, "weekly": 1, "monthly": 2, "quarterly": 1, "yearly": 1}

_MIN_DISTINCT_VALUE_COUNT = 13  # more than a calendar variable, such as the month's number, has values


class RepeatedPeriods(NamedTuple):
    """Describes values of a slow frequency that a file repeats on each of its faster rows."""

    frequency: Frequency
    starts_early: bool  # whether a value appears on its period's first row, and so perhaps a whole period too early

    def compute_lag_months(self, is_published_late: bool = True) -> int:
        period_count = self.starts_early + SAFE_LAG[self.frequency] * is_published_late
        return period_count * 12 // PER_YEAR[self.frequency]


def detect_repeated_periods(
    values: pd.Series | pd.DataFrame, frequencies: Sequence[Frequency]
) -> RepeatedPeriods | None:
    """Return the first of `frequencies` at whose period boundaries alone `values` change, as after a forward fill."""
    dates, cells = pd.DatetimeIndex(values.index), values.to_numpy().reshape(len(values), -1)
    change_rows = np.flatnonzero((np.abs(np.diff(cells, axis=0)) > 0).any(axis=1)) + 1
    if 2 * len(change_rows) > len(dates) or pd.Series(cells[change_rows].ravel()).nunique() < _MIN_DISTINCT_VALUE_COUNT:
        return None
    for frequency in frequencies:
        is_new_period = np.diff(periods.day_numbers(periods.period_ends(dates, frequency))) > 0
        first_row_share = np.r_[False, is_new_period][change_rows].mean()
        last_row_share = np.r_[is_new_period, True][change_rows].mean()
        # On daily rows, a value that is dated on a weekend first appears in the next period.
        is_daily = periods.infer_frequency(dates) == "daily"
        boundary_share = first_row_share + last_row_share if is_daily else max(first_row_share, last_row_share)
        has_several_rows = 2 * is_new_period.sum() < len(dates)
        if has_several_rows and boundary_share >= 0.95 and len(change_rows) >= max(0.6 * is_new_period.sum(), 4):
            return RepeatedPeriods(frequency, bool(last_row_share < 0.2))
    return None


def safe_lag(name: str, values: pd.Series, facts: SeriesSettings) -> tuple[int, str]:
    """For an input: the lag to add, and its unit. It is 0 if one is stated, or the series is known to be a quote."""
    frequency = periods.infer_frequency(pd.DatetimeIndex(values.index))
    rate = published.as_yield(facts.fred or name)
    if facts.lag is not None or facts.sampling == "start":
        return 0, ""
    is_quote = bool(rate and rate.certain)
    if repeated := detect_repeated_periods(values, ("yearly", "quarterly", "monthly")):
        row_count = PER_YEAR[frequency]
        if frequency == "daily":  # a lag counts holidays too
            row_count = 52 * int(periods.infer_trading_weekdays(pd.DatetimeIndex(values.index)).sum())
        lag = math.ceil(repeated.compute_lag_months(is_published_late=not is_quote) * row_count / 12)
        return lag, f"rows, as it repeats {repeated.frequency} values"
    if is_quote:
        return 0, ""
    lag = SAFE_LAG[frequency]
    return lag, frequency.removesuffix("ly") + ("s" if lag > 1 else "")


def refuse_unclear_weeks(
    series: Mapping[str, pd.Series], facts: Mapping[str, SeriesSettings], traded: Collection[str]
) -> None:
    """A date other than Monday or Friday starts the week for some publishers, and ends it for others.

    That matters beside an asset that is dated otherwise, unless a lag of a week covers both readings.
    """
    indexes = {name: values.index for name, values in series.items()}
    days = {
        name: usual_weekday(dates) if periods.infer_frequency(dates) == "weekly" else None
        for name, dates in indexes.items()
    }
    for name, day in days.items():
        if (
            day in (None, MONDAY, FRIDAY)
            or facts[name].week_dated
            or facts[name].lag
            or facts[name].sampling == "start"
        ):
            continue
        if any(days[other] != day for other in traded):
            raise InputError(
                f"{name} is weekly and dated on {day_name[day or 0]}s, which may start or end its weeks. "
                f'Set series.{name}.week_dated to "start" or "end".'
            )


def may_be_snapshots(values: pd.Series, facts: SeriesSettings) -> bool:
    """Whether `calendars.dated` takes dates for labels of periods, though they may as well be the days of the quotes.

    The first of a month is a label, and a period's last days need no moving. Mondays and other days may be either.
    """
    dates = values.index
    frequency = periods.infer_frequency(dates)
    if frequency == "daily" or facts.week_dated or "sampling" in facts.model_fields_set:
        return False
    if periods.clock(dates).per_year != PER_YEAR[frequency]:
        return False
    if frequency == "weekly":
        return usual_weekday(dates) == MONDAY
    early = (periods.period_ends(dates, frequency) - dates).days
    return bool(np.median(early) > 3 and np.mean(dates.day == 1) < 0.8)


def perhaps_quoted_early(
    series: Mapping[str, pd.Series], facts: Mapping[str, SeriesSettings], traded: Collection[str], inputs: Sequence[str]
) -> list[str]:
    """The traded series that may be moved to their periods' ends past data that already knows what followed.

    A delay of one row makes that safe. Beside another asset it would also hide how the two move together.
    """
    doubtful = [name for name in traded if may_be_snapshots(series[name], facts[name])]
    certain, early = [name for name in traded if name not in doubtful], []
    for name in doubtful:
        dates = pd.DatetimeIndex(series[name].index)
        unlike = [
            other
            for other in [*certain, *inputs]
            if not facts[other].lag and series[other].index.isin(dates).mean() < 0.5
        ]
        if unlike and unlike[0] in certain and periods.infer_frequency(dates) != "weekly":
            raise InputError(
                f"{name} is dated inside its periods, such as on {dates[-1]:%Y-%m-%d}, and {unlike[0]} otherwise. Set "
                f'series.{name}.sampling to "start" if those are the days of its prices, or to "end" if they only '
                "label periods."
            )
        if unlike:
            early.append(name)
    return early
