"""When each value of a signal's file is in force. Every asset goes by the length of its own periods."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data.availability import SAFE_LAG
from allocator.data.calendars import is_dated_on_last_trading_days, longest_carry
from allocator.data.cutoffs import InformationCutoffs
from allocator.data.panels import Panel
from allocator.data.settings import SignalSettings
from allocator.errors import counted, format_setting, listing
from allocator.formulas.windows import Window
from allocator.periods import Frequency

_MONTH = periods.DAYS_A_YEAR / 12
_MAX_DAYS_BEFORE_MONTH_END = 4  # a weekend and a holiday


def known_on(
    panel: Panel, signal: SignalSettings, calendar: pd.DatetimeIndex, cutoffs: InformationCutoffs
) -> pd.DataFrame:
    """The values in force on each row."""
    found = np.full((len(calendar), len(panel.gaps)), np.nan)
    lengths = [_period(gap) for gap in panel.gaps]
    for period in set(lengths):
        assets = np.flatnonzero([length == period for length in lengths])
        values = panel.values.to_numpy()[:, assets]
        stated = ~np.isnan(values) | panel.ended[:, assets]
        if not len(rows := np.flatnonzero(stated.any(axis=1))):
            continue
        dates, lag = pd.DatetimeIndex(panel.values.index[rows]), _resolve_lag(panel, signal, period, calendar)
        days = periods.day_numbers(_known_from(dates, period, lag, _are_labels(dates, period, signal, panel)))
        cutoff_days = periods.day_numbers(_compute_cutoffs(dates, period, lag, calendar, cutoffs))
        order = np.argsort(days, kind="stable")
        days, values, stated = days[order], values[rows[order]], stated[rows[order]]
        latest = np.searchsorted(days, cutoff_days, side="right") - 1
        own = np.maximum.accumulate(np.where(stated, np.arange(len(days))[:, None], 0), axis=0)[latest]
        ages = periods.day_numbers(calendar)[:, None] - days[own]
        expired = (latest < 0)[:, None] | (ages > _lifetime(period, signal, panel.is_flags))
        found[:, assets] = np.where(expired, np.nan, np.take_along_axis(values, own, axis=0))
    return pd.DataFrame(found, calendar, panel.values.columns, copy=False)


def describe_dating(
    panels: Mapping[str, Panel],
    signals: Mapping[str, SignalSettings],
    calendar: pd.DatetimeIndex,
    cutoffs: InformationCutoffs,
) -> list[str]:
    """Return notes on the signals whose values count later than their dates, although no lag is stated."""
    notes, default_lags = [], {}
    for name, panel in panels.items():
        signal, dates = signals[name], pd.DatetimeIndex(panel.values.index)
        period = _period(float(np.median(panel.gaps)))
        lag, are_labels = _resolve_lag(panel, signal, period, calendar), _are_labels(dates, period, signal, panel)
        if signal.lag is None and any(lag):
            default_lags[name] = counted(lag.months, "month") if lag.months else counted(lag.days // 7, "week")
        if are_labels:
            notes.append(
                f"The signal {name} is dated on the first of its periods, and counts from their ends. If it is known "
                f"on those days, set {format_setting(['signals', name, 'sampling'], 'start')}."
            )
        elif period.months and cutoffs.delay == 0 and periods.infer_frequency(calendar) == "daily":
            notes += _describe_weekend_dates(name, dates, lag, calendar)
    if default_lags:
        notes.append(
            "Signals taken as published late, since no lag is stated: "
            f"{listing(f'{name} ({lag})' for name, lag in default_lags.items())}. For one that is known on its dates, "
            f"set {format_setting(['signals', next(iter(default_lags)), 'lag'], 0)}."
        )
    return notes


def _describe_weekend_dates(name: str, dates: pd.DatetimeIndex, lag: Window, calendar: pd.DatetimeIndex) -> list[str]:
    is_missed = dates.is_month_end & (dates.day_of_week > periods.FRIDAY) & ~dates.isin(calendar)
    if any(lag) or is_missed.mean() <= 0.1:
        return []
    return [
        f"{is_missed.sum()} dates of the signal {name} are month-ends on a weekend. With portfolio.delay = 0 that "
        "month's trade comes before them, so they count for the next decision."
    ]


def is_overdue(panel: Panel, date: pd.Timestamp) -> bool:
    """Whether flags that came at regular times have stopped coming, or every span of membership has ended."""
    dates = pd.DatetimeIndex(panel.values.index)
    if panel.has_only_closed_spans and dates[-1] <= date:
        return True
    if not (panel.is_flags and panel.is_periodic) or len(dates) < 12 or not periods.clock(dates).regular:
        return False
    return (date - dates[-1]).days > max(2 * panel.gaps[0], _MONTH)


def _period(gap: float) -> Window:
    """With rows of 1 for a trading day."""
    return Window(rows=1) if gap <= 4 else Window(days=7) if gap <= 20 else Window(months=max(round(gap / _MONTH), 1))


def _get_frequency(period: Window) -> Frequency:
    """Return the frequency of `period`, where any number of months counts as monthly."""
    return "daily" if period.rows else "weekly" if period.days else "monthly"


def _lifetime(period: Window, signal: SignalSettings, is_flags: bool) -> float:
    """In days."""
    if signal.carry and (span := Window.of_span(signal.carry)):
        return span.years * periods.DAYS_A_YEAR
    if is_flags:
        return np.inf
    if period.months > 1:
        return 1.5 * period.months * 31
    return longest_carry("monthly" if period.months else "daily").days


def _resolve_lag(panel: Panel, signal: SignalSettings, period: Window, calendar: pd.DatetimeIndex) -> Window:
    """Return the stated publication lag, or else the safe one that an input of the same frequency gets."""
    if isinstance(signal.lag, str):
        return Window.of_span(signal.lag) or Window()
    if signal.lag is not None:
        return Window(*(length * signal.lag for length in period))
    if panel.repeated_periods and signal.sampling != "start":
        return Window(months=panel.repeated_periods.compute_lag_months())
    is_on_every_row = period == _period(periods.DAYS_A_YEAR / periods.PER_YEAR[periods.infer_frequency(calendar)])
    is_decision = panel.holds_decisions and is_on_every_row and period.months <= 1
    if signal.sampling == "start" or panel.is_membership or not panel.is_periodic or is_decision:
        return Window()
    if period.months > 1:
        return Window(months=min(period.months, 12))
    return Window(*(length * SAFE_LAG[_get_frequency(period)] for length in period))


def _compute_cutoffs(
    dates: pd.DatetimeIndex, period: Window, lag: Window, calendar: pd.DatetimeIndex, cutoffs: InformationCutoffs
) -> pd.DatetimeIndex:
    if lag.months and period.months and is_dated_on_last_trading_days(dates, periods.period_ends(dates, "monthly")):
        cutoffs = replace(cutoffs, delay=1)  # the later month's end stands for its last close, at any delay
    return cutoffs.compute(calendar, _get_frequency(period))


def _are_labels(dates: pd.DatetimeIndex, period: Window, signal: SignalSettings, panel: Panel) -> bool:
    """Changes of flags that come at no regular times are dated by their days, whichever those are."""
    return bool(panel.is_periodic and period.months and signal.sampling != "start" and np.mean(dates.day == 1) > 0.8)


def _known_from(dates: pd.DatetimeIndex, period: Window, lag: Window, are_labels: bool) -> pd.DatetimeIndex:
    if are_labels:
        dates = dates.where(dates.day != 1, dates + period.offset - pd.Timedelta(days=1))
    if lag.rows:
        return periods.add_trading_days(dates, lag.rows)
    later = dates + lag.offset
    if not (lag.months and period.months):
        return later
    is_month_end = (periods.period_ends(dates, "monthly") - dates).days <= _MAX_DAYS_BEFORE_MONTH_END
    return later.where(~is_month_end, periods.period_ends(later, "monthly"))
