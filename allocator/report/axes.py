"""Where values lie on a chart's axis, and which of them are marked."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Format = Callable[[float], str]

_LARGE = ((1e12, " tn"), (1e9, " bn"), (1e6, " m"), (1e3, " k"))
_MOST_TICKS = 6
# For dates: a frequency of pandas, its length in days, and how its ticks are written.
_DATE_STEPS = (
    *((f"{days}D", days, "%d %b") for days in (1, 2, 7, 14)),
    *((f"{months}MS", 30.5 * months, "%b %Y") for months in (1, 2, 3, 6)),
)


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]  # value and label
    is_log: bool = False

    def place(self, values: Any) -> np.ndarray:
        """From 0 at the low end to 1 at the high one."""
        values, ends = np.asarray(values, dtype=float), np.array([self.low, self.high])
        values, (low, high) = (np.log(values), np.log(ends)) if self.is_log else (values, ends)
        return (values - low) / (high - low)

    def marks(self) -> list[tuple[float, str]]:
        """Each tick's place in percent, and its label."""
        return [(round(100 * float(self.place(value)), 2), label.replace("-", "−")) for value, label in self.ticks]


def plain(value: float) -> str:
    return f"{round(value, 9):z,.10g}"


def share(value: float) -> str:
    return f"{100 * value:z,.7f}".rstrip("0").rstrip(".") + "%"


def short_money(value: float) -> str:
    size, mark = next((unit for unit in _LARGE if abs(value) >= unit[0]), (1, ""))
    return f"{value / size:z,.6g}{mark}" if abs(value) < 1e15 else f"{value:.3g}"


def linear(values: Any, show: Format = plain, margin: float = 0.04, whole: bool = False) -> Axis:
    """Around the finite `values`, with round ticks that are `whole` numbers if asked."""
    known = np.asarray(values, dtype=float)
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    if high - low <= 1e-7 * max(abs(low), 1):
        low, high = low - max(abs(low), 0.1) / 10, high + max(abs(high), 0.1) / 10
    low, high = low - margin * (high - low), high + margin * (high - low)
    unit = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= _MOST_TICKS + 1e-9)
    step = max(step, 1) if whole else step
    ticks = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(low, high, [(tick, show(tick)) for tick in ticks])


def logarithmic(low: float, high: float, show: Format) -> Axis:
    powers = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = np.outer(10.0**powers, (1, 2, 5) if high < 300 * low else (1,)).ravel()
    margin = (high / low) ** 0.04
    ticks = ticks[(ticks >= low / margin) & (ticks <= high * margin)]
    return Axis(low / margin, high * margin, [(tick, show(tick)) for tick in ticks[:: len(ticks) // 9 + 1]], True)


def days(dates: Any) -> np.ndarray:
    return np.asarray(dates, dtype="datetime64[D]").astype(float)


def calendar(dates: pd.DatetimeIndex) -> Axis:
    """In `days`, with ticks at the starts of days, months or years."""
    first, last = dates[0], max(dates[-1], dates[0] + pd.Timedelta(days=1))
    for frequency, length, pattern in _DATE_STEPS:
        if (last - first).days / length < _MOST_TICKS - 1.5:
            ticks = [(date, f"{date:{pattern}}") for date in pd.date_range(first, last, freq=frequency)]
            break
    else:
        years = linear([first.year, last.year], margin=0, whole=True).ticks
        starts = (pd.Timestamp(round(year), 1, 1) for year, _ in years)
        ticks = [(date, str(date.year)) for date in starts if first <= date <= last]
    low, high = days([first, last])
    return Axis(low, high, [(float(days(date)), label) for date, label in ticks])
