"""`[orders]`."""

from typing import Literal, TypeAlias

import pandas as pd
from pydantic import Field, field_validator

from allocator.formulas.windows import Window
from allocator.periods import Frequency
from allocator.settings import Names, Settings

FRACTION = 1e-4  # the smallest part of a share that is traded

LotMethod: TypeAlias = Literal["specific", "fifo", "average"]

# In days. A slow series stays the latest until the next period is over, and has been published.
_MAX_AGE: dict[Frequency, int] = {"daily": 7, "weekly": 14, "monthly": 80, "quarterly": 150, "yearly": 450}


class AccountLimits(Settings):
    assets: Names | None = None  # the assets, groups and equivalents that it may buy
    taxable: bool | None = None  # by default, unless its name says otherwise
    buy_only: bool = False
    ignore: bool = False
    lot_method: LotMethod | None = None  # by default, that of `[orders]`


class OrderSettings(Settings):
    """Amounts are in the base currency. The proportional fee is `costs.trade_bps`."""

    fractional: bool = False
    min_order: float = Field(0, ge=0)
    fixed_fee: float = Field(0, ge=0)
    max_age_days: int | None = Field(None, ge=0)
    outside: Names = ()  # holdings that are no part of the strategy, however alike their symbols
    accounts: dict[str, AccountLimits] = Field(default_factory=dict)
    long_term: str = "1y"  # a gain is long-term on a lot held longer than this
    lot_method: LotMethod = "specific"
    aliases: dict[str, str] = Field(default_factory=dict)  # from the holdings' spelling to the strategy's symbol
    columns: dict[str, str] = Field(default_factory=dict)  # from a heading in the holdings to the one it is read as
    price_basis: dict[str, Literal["percent_of_par", "per_unit"]] = Field(default_factory=dict)  # by symbol
    instrument_risk: dict[str, Literal["match", "accept"]] = Field(default_factory=dict)  # by asset

    @field_validator("columns")
    @classmethod
    def _validate_headings(cls, headings: dict[str, str]) -> dict[str, str]:
        from allocator.data.holdings import vocabulary  # imported on use, since compiling its patterns slows every run

        for heading, meaning in headings.items():
            if vocabulary.role(meaning) is vocabulary.Role.UNKNOWN:
                raise ValueError(
                    f'"{heading}" is mapped to "{meaning}", which is not a known heading. Use one such as "symbol", '
                    '"quantity", "price", "value", "account", "acquired", "cost per share" or "ignored".'
                )
        return headings

    @field_validator("long_term")
    @classmethod
    def _check_span(cls, span: str) -> str:
        if not Window.of_span(span):
            raise ValueError(f'"{span}" is no span such as "1y", "6m" or "365d".')
        return span

    def long_term_before(self, date: pd.Timestamp) -> pd.Timestamp:
        span = Window.of_span(self.long_term)
        assert span is not None
        return date - span.offset

    def max_age(self, frequency: Frequency) -> int:
        return _MAX_AGE[frequency] if self.max_age_days is None else self.max_age_days
