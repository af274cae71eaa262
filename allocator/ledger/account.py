"""`[account]`: the money behind a backtest."""

import datetime
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from allocator.formulas.windows import Window
from allocator.periods import PER_YEAR, Frequency
from allocator.settings import Settings

MOST_MONEY = 1e15


def _date_or_span(value: Any) -> Any:
    if value is None or (isinstance(value, str) and Window.of_span(value)):
        return value
    try:
        if isinstance(value, datetime.date | str):
            return datetime.date.fromisoformat(str(value)[:10] if isinstance(value, datetime.date) else value.strip())
    except ValueError:
        pass
    raise ValueError(f'{value} is no date such as 2030-01-31, and no span from the start such as "20y".')


When = Annotated[datetime.date | str | None, BeforeValidator(_date_or_span)]


class Flow(Settings):
    """A deposit, or if negative a withdrawal. A span in place of a date counts from the account's start."""

    amount: float | None = Field(None, ge=-MOST_MONEY, le=MOST_MONEY)
    share: float | None = None  # of the value, each time
    every: Frequency | None = None
    date: When = None
    start: When = Field(None, alias="from")
    until: When = None
    indexed: bool | None = None  # by default, if the account has an inflation

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.amount is None) == (self.share is None):
            raise ValueError("give exactly one of amount, share. A negative one withdraws.")
        if (self.every is None) == (self.date is None):
            raise ValueError('give exactly one of every, such as "monthly", and date, for a single flow.')
        if self.date and (self.start or self.until):
            raise ValueError("from and until go with every, and not with the date of a single flow.")
        if self.share is not None and abs(self.share) > 1:
            raise ValueError(f"share is {self.share:g}, but it is a fraction of the value: taking out 4% is -0.04.")
        if self.share is not None and self.indexed:
            raise ValueError("a share follows the account's value, so it cannot be indexed too.")
        if self.start and self.until and type(self.start) is type(self.until):
            anchor = pd.Timestamp("2000-01-01")
            if _resolved(self.until, anchor) < _resolved(self.start, anchor):
                raise ValueError(f"until is {self.until}, before from, which is {self.start}.")
        return self

    def falls_on(self, opened: pd.Timestamp) -> pd.Timestamp:
        assert self.date is not None
        return _resolved(self.date, opened)

    def applies_on(self, dates: pd.DatetimeIndex, opened: pd.Timestamp) -> np.ndarray:
        """For a regular flow. One that lasts until "20y" and one from "20y" never meet."""
        applies = dates > opened
        if self.start:
            first = _resolved(self.start, opened)
            applies &= dates > first if isinstance(self.start, str) else dates >= first
        if self.until:
            applies &= dates <= _resolved(self.until, opened)
        return applies

    def __str__(self) -> str:
        size = self.share if self.amount is None else self.amount
        assert size is not None
        words = f"{abs(size):,.2f}".removesuffix(".00") if self.share is None else f"{abs(size) * 100:g}% of the value"
        words = f"{'Deposit' if size >= 0 else 'Withdraw'} {words}"
        if self.every is None:
            return f"{words} {'after' if isinstance(self.date, str) else 'on'} {self.date}"
        words += f" {self.every}"
        if self.share and self.every != "yearly":
            words += f" ({abs((1 + self.share) ** PER_YEAR[self.every] - 1):.1%} a year)"
        if self.start:
            words += f" {'after' if isinstance(self.start, str) else 'from'} {self.start}"
        return words + (f" until {self.until}" if self.until else "")


def _resolved(when: datetime.date | str, opened: pd.Timestamp) -> pd.Timestamp:
    if not isinstance(when, str):
        return pd.Timestamp(when)
    span = Window.of_span(when)
    assert span is not None
    return (
        opened + span.offset + pd.offsets.MonthEnd(0) if opened.is_month_end and span.months else opened + span.offset
    )


def _one_or_more(flows: Any) -> Any:
    return [flows] if isinstance(flows, dict | Flow) else flows


class AccountSettings(Settings):
    """Amounts are in the base currency."""

    start_value: float = Field(ge=0, le=MOST_MONEY)
    flows: Annotated[tuple[Flow, ...], BeforeValidator(_one_or_more)] = Field((), max_length=10_000)
    fee_bps: float = Field(0, ge=0, le=2000)
    inflation: float | str | None = None  # a yearly fraction, or the series of a price index

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.start_value and not any((flow.amount or 0) > 0 for flow in self.flows):
            raise ValueError("start_value is 0, and no flow deposits an amount, so there is never any money.")
        if isinstance(self.inflation, float) and not -0.1 <= self.inflation <= 0.3:
            raise ValueError(f"inflation is {self.inflation:g}, but it is a yearly fraction up to 0.3: 2% is 0.02.")
        if self.inflation is None and any(flow.indexed for flow in self.flows):
            raise ValueError('a flow is indexed, so give inflation: a price index such as "CPI", or a yearly fraction.')
        return self

    @property
    def price_index(self) -> str | None:
        return self.inflation if isinstance(self.inflation, str) else None

    def indexes(self, flow: Flow) -> bool:
        return self.inflation is not None and flow.share is None and flow.indexed is not False

    def described(self, flow: Flow) -> str:
        if self.inflation is None or flow.share is not None:
            return str(flow)
        return f"{flow}, {'growing' if self.indexes(flow) else 'not growing'} with inflation"
