"""One series as its source gave it, and the checks that depend on what it is said to hold."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data.settings import SeriesSettings
from allocator.errors import InputError, format_setting

_Values = TypeVar("_Values", pd.Series, pd.DataFrame)

_DIVISORS = {"fraction": 1, "percent": 100, "basis_points": 10_000, "log": 1, "log_percent": 100}
_MAX_LOG_RETURN = 100  # avoids overflow in a column that the unit check is about to refuse
_MAX_CASH_RATE = 0.22  # a year; bills in dollars and pounds have never paid more
LOG_UNITS = ("log", "log_percent")
# Whole names only: Mkt-RF is a stock market's return. BILL and CASH in upper case are stocks' tickers.
_CASH_NAME = re.compile(
    r"((?i:rf|t.?bills?|bills|risk.?free|money.?market)|[Cc]ash|BIL|SHV|SGOV)(?i:[\W_]*(ret|returns?))?"
)
# Such as log_return, LogRet, dailyLogReturn, ln(r) or return_log; but not catalog_return or ANALOG RET.
_LOG_RETURN_NAME = re.compile(
    r"(?:(?<![A-Za-z])(?i:log|ln)|(?<=[a-z])(?:Log|Ln))(?i:(?:arithmi\w+)?[\W_]*(?:(?:daily|weekly|monthly|excess|total)[\W_]*)*"
    r"(?:ret|rtn|rend|chg|change|diff|r(?![a-z])))"
    r"|(?i:(?<![a-z])(?:ret|returns?)[\W_]*(?:log|ln)(?![a-z])|continuously[\W_]*compounded|stetige[\W_]*rendite)"
)


@dataclass(frozen=True)
class Column:
    name: str
    values: pd.Series  # on ascending dates, without missing values
    source: str
    rows: pd.Series | None = None  # the file's row number by date
    percent: bool = False  # the cells carried a percent sign
    closes: pd.Series | None = None  # as quoted on the day, where `values` are adjusted
    currency: str | None = None
    splits: Mapping[pd.Timestamp, float] = field(default_factory=dict)  # after the last close: new shares for one old
    lag: int | None = None  # that of its file
    volumes: pd.Series | None = None  # the shares traded, at `closes` where there are any
    heading: str = ""  # of its values in their file, which `name` is not for a file's alias or a long table
    notes: tuple[str, ...] = ()  # on repairs that were made when it was downloaded

    def place(self, date: pd.Timestamp) -> str:
        row = "" if self.rows is None or date not in self.rows else f"row {self.rows[date]}, "
        return f"{self.source}, {row}{date:%Y-%m-%d}"

    def fingerprint(self) -> str:
        """SHA-256 of the dates and values, whatever file format they came in."""
        days = self.values.index.to_numpy().astype("datetime64[D]")
        return hashlib.sha256(days.tobytes() + self.values.to_numpy().tobytes()).hexdigest()


def unit_of(column: Column, role: str, facts: SeriesSettings) -> str:
    """Of a rate or of returns."""
    if facts.unit == "log" and column.percent:
        return "log_percent"
    return facts.unit or ("percent" if role == "rate" or column.percent else "fraction")


def convert_to_fractions(values: _Values, unit: str) -> _Values:
    """Return rates or returns in `unit` as fractions. Log returns become simple returns."""
    scaled = values / _DIVISORS[unit]
    return np.expm1(scaled.clip(upper=_MAX_LOG_RETURN)) if unit in LOG_UNITS else scaled


def in_fractions(column: Column, role: str, facts: SeriesSettings) -> pd.Series:
    """Prices and levels as they are; rates and simple returns as fractions, and a bill's discount as its yield."""
    if role not in ("rate", "returns"):
        return column.values
    values = convert_to_fractions(column.values, unit_of(column, role, facts))
    if role == "rate" and facts.discount_days:
        return 365 * values / (360 - values * facts.discount_days)
    return values


def seems_percent(returns: pd.Series) -> str | None:
    """Why returns are hard to believe as fractions, if they are."""
    if returns.min() < -1:
        return "a loss cannot pass 100%"
    per_year = periods.periods_per_year(pd.DatetimeIndex(returns.index))
    if returns.abs().median() > 0.25 * max(12 / per_year, 1) ** 0.5:
        return "that is too large for a return"
    if len(returns) < 10:
        return None
    mean, volatility, years = returns.mean() * per_year, returns.std() * per_year**0.5, len(returns) / per_year
    lasting = (years >= 0.5 and abs(mean) > 1) or (years >= 2 and abs(mean) > 0.5)
    steady = years >= 1 and returns.nunique() > 1 and mean > max(0.25, 4 * volatility)
    if volatility > 0.8 or lasting or steady:
        return f"as fractions they would average {mean:.0%} a year with a volatility of {volatility:.0%}"
    return None


def _explain_implausible_cash_returns(returns: pd.Series) -> str | None:
    """Return why `returns` are implausible as the returns of cash in fractions; None if they are plausible."""
    if len(returns) < 2:
        return None
    per_year = periods.periods_per_year(pd.DatetimeIndex(returns.index))
    quarter_rows = min(max(round(per_year / 4), 1), len(returns))
    peak_rate = returns.rolling(quarter_rows).mean().max() * per_year
    if peak_rate > _MAX_CASH_RATE:
        return f"as fractions, cash would earn up to {peak_rate:.0%} a year"
    # Returns in percent of a rate near 0 are small enough for fractions, but they are rounded too coarsely.
    increments = np.diff(np.unique(returns.round(9)))
    if len(increments) and per_year > 4 and (step := increments.min() * per_year) > 0.1:
        return f"as fractions, the cash rate would move in steps of {step:.0%} a year"
    if (volatility := returns.diff().std() * (per_year / 2) ** 0.5) > 0.05:
        return f"as fractions, cash would have a volatility of {volatility:.0%}"
    return None


def suggest_log_unit(column: Column) -> str | None:
    """Return the likely unit of a column that is named like logarithmic returns; None for any other column."""
    if not (_LOG_RETURN_NAME.search(column.name) or _LOG_RETURN_NAME.search(column.heading)):
        return None
    return "log_percent" if column.percent or _is_log_percent(column.values) else "log"


def _is_log_percent(log_returns: pd.Series) -> bool:
    """Return whether log returns are implausibly large. The limits are wide, since `unit` cannot override them."""
    if len(log_returns) < 2:
        return False
    per_year = periods.periods_per_year(pd.DatetimeIndex(log_returns.index))
    is_long = len(log_returns) >= 2 * per_year
    return bool(log_returns.std() * per_year**0.5 > 2.5 or (is_long and log_returns.mean() * per_year > 2))


def check_unit(
    column: Column, role: str, facts: SeriesSettings, unit_setting: str | None = None, is_cash: bool = False
) -> None:
    """Refuse returns or a rate that are implausible in their unit, or whose unit is in doubt.

    `unit_setting` is the command-line option that states the unit; by default the error suggests a key of `[series]`.
    """

    def suggest(unit: str) -> str:
        if unit_setting:
            return f"pass {unit_setting} {unit}"
        return f"set {format_setting(('series', column.name, 'unit'), unit)}"

    values = in_fractions(column, role, facts.replace(discount_days=0))
    size = values.abs()
    date, is_stated = size.idxmax(), facts.unit is not None or column.percent
    is_cash = is_cash or bool(_CASH_NAME.fullmatch(column.name))
    reason = None
    if role != "returns":
        if facts.unit in LOG_UNITS:
            reason = (
                f'it is a rate, and the unit "{facts.unit}" is for returns. If it is in percent, {suggest("percent")}'
            )
        elif values.min() < -0.5 or (size[date] > 1 and facts.unit is None):
            reason = f"that is no plausible rate in this unit. If it is in basis points, {suggest('basis_points')}"
        elif 0 < size[date] < 0.002 and not is_stated:
            reason = (
                f"that is its largest value, small for percent. If it is a fraction, {suggest('fraction')}; "
                f"otherwise {suggest('percent')}"
            )
    elif facts.unit in LOG_UNITS:
        if unit_of(column, role, facts) == "log" and _is_log_percent(column.values):
            reason = f"that is too large for a log return. If it is multiplied by 100, {suggest('log_percent')}"
    elif facts.unit != "fraction" and (log_unit := suggest_log_unit(column)):
        log_unit = "log_percent" if facts.unit == "percent" else log_unit
        raise InputError(
            f'{column.source}: "{column.heading or column.name}" is named like logarithmic returns, which do not '
            f"compound as simple returns do. If it holds them, {suggest(log_unit)}; if "
            f"it holds simple returns as fractions, {suggest('fraction')}."
        )
    elif values.min() < -1:
        date = values.idxmin()
        reason = f"a loss cannot pass 100%. If the column is in percent, {suggest('percent')}"
    elif not is_stated and (doubt := seems_percent(values) or (is_cash and _explain_implausible_cash_returns(values))):
        reason = f"{doubt}. If the column is in percent, {suggest('percent')}; otherwise {suggest('fraction')}"
        if values.min() > 0 and not is_cash:
            reason += f", or if it holds prices, declare it as {format_setting(['price'], column.name)}"
    if reason:
        raise InputError(f"{column.place(date)}: {column.name} is {column.values[date]:g}, but {reason}.")


def compounded(returns: pd.Series) -> pd.Series:
    """The index that earns these returns. A total loss leaves a trace, so that prices stay positive."""
    return np.maximum(1 + returns, 1e-12).cumprod()
