"""Backward-looking windows, of rows or of calendar time."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from allocator import periods
from allocator.errors import InputError

MOST_ROWS = 100_000

# Each unit's names, and its length in months and days.
_UNITS = {
    ("d", "day"): (0, 1),
    ("w", "week"): (0, 7),
    ("m", "mo", "month"): (1, 0),
    ("q", "quarter"): (3, 0),
    ("y", "year"): (12, 0),
}


class Window(NamedTuple):
    """Only one of the three is not 0."""

    rows: int = 0
    months: int = 0
    days: int = 0

    @classmethod
    def of_span(cls, text: str) -> "Window | None":
        """From a span such as "10m" or "2 years"."""
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*([a-z]+?)s?\s*", text.lower())
        for names, (months, days) in _UNITS.items():
            if match and match[2] in names and int(match[1]) * months <= 2400:
                return cls(0, int(match[1]) * months, int(match[1]) * days)
        return None

    @property
    def years(self) -> float:
        return self.months / 12 + self.days / periods.DAYS_A_YEAR

    @property
    def offset(self) -> pd.DateOffset:
        return pd.DateOffset(months=self.months, days=self.days)


class Reach(NamedTuple):
    """For each row."""

    before: np.ndarray  # the last row that lies a whole window earlier; negative if there is none
    complete: np.ndarray  # whether the data holds all of the window's rows, which are those after that one


def reach(window: Window, dates: pd.DatetimeIndex) -> Reach:
    if not window.years:
        before = np.arange(len(dates)) - window.rows
        return Reach(before, before >= -1)
    frequency, days = periods.infer_frequency(dates), periods.day_numbers(dates)
    if frequency != "daily" and window.years * periods.PER_YEAR[frequency] < 0.9:
        raise InputError(f"a window is shorter than one {frequency} row. Lengthen it, or give a number of rows")
    if window.months and periods.PER_YEAR[frequency] <= 12:  # months differ in length, and so do their last days
        times = days.astype("datetime64[D]").astype("datetime64[M]").view(np.int64)
        starts, step = times - window.months, 12 // periods.PER_YEAR[frequency]
    else:
        times, step = days, 7 if frequency == "weekly" else 1
        starts = periods.day_numbers(dates - window.offset)
    return Reach(np.searchsorted(times, starts, side="right") - 1, starts >= times[0] - step)


def lagged(values: np.ndarray, rows: Reach) -> np.ndarray:
    earlier = values[np.maximum(rows.before, 0)]
    earlier[rows.before < 0] = np.nan
    return earlier


class _Bounds(pd.api.indexers.BaseIndexer):
    def get_window_bounds(
        self, num_values: int = 0, min_periods: Any = None, center: Any = None, closed: Any = None, step: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.index_array


def rolled(values: np.ndarray, rows: Reach, statistic: str) -> np.ndarray:
    """A pandas statistic of each window; unknown unless all of its values are known."""
    starts = np.maximum(rows.before + 1, 0)
    bounds = _Bounds(index_array=(starts, np.arange(1, len(values) + 1)))
    found = np.array(getattr(pd.DataFrame(values, copy=False).rolling(bounds, min_periods=1), statistic)())
    found[~rows.complete] = np.nan
    if (gaps := np.isnan(values)).any():
        last_gap = np.maximum.accumulate(np.where(gaps, np.arange(len(values), dtype=np.int32)[:, None], -1), axis=0)
        found[last_gap >= starts[:, None]] = np.nan
    return found
