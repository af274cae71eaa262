"""An account's record in money, from a backtest or from its owner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from allocator import metrics
from allocator.periods import DAYS_A_YEAR


@dataclass(frozen=True)
class Statement:
    """A flow is included in the value of its date. Deposits are positive, and the first value is what was there."""

    values: pd.Series
    flows: pd.Series  # also on dates without a value
    price_level: pd.Series | None = None  # 1 at the start
    ran_out: pd.Timestamp | None = None  # when a withdrawal first could not be paid in full
    costs: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> dict[str, float]:
        paid_in, taken_out, value = (float(sums.iloc[-1]) for sums in (self.paid_in, self.taken_out, self.values))
        return {
            "money_weighted_return": metrics.money_weighted_return(self.values, self.flows),
            "paid_in": paid_in,
            "taken_out": taken_out,
            "gain": value + taken_out - paid_in,
            "final_value": value,
        }

    @property
    def paid_in(self) -> pd.Series:
        """So far, with the first value."""
        return self.values.iloc[0] + self.flows.clip(lower=0).cumsum()[self.values.index]

    @property
    def taken_out(self) -> pd.Series:
        return self.flows.clip(upper=0).abs().cumsum()[self.values.index]

    @property
    def real_final_value(self) -> float:
        return float(self.values.iloc[-1] / (1 if self.price_level is None else self.price_level.iloc[-1]))

    def deflate_return(self, yearly_return: float) -> float:
        """Return the nominal `yearly_return` net of the mean inflation over the record."""
        years = (self.values.index[-1] - self.values.index[0]).days / DAYS_A_YEAR
        price_growth = 1.0 if self.price_level is None else self.price_level.iloc[-1] / self.price_level.iloc[0]
        return (1 + yearly_return) / (1 + metrics.yearly_growth(price_growth, years, 1)) - 1

    def between(self, start: pd.Timestamp, end: pd.Timestamp) -> "Statement":
        """As if it had opened with the value of `start`."""
        flows = self.flows.loc[start:end]
        return Statement(self.values.loc[start:end], flows.where(flows.index > start, 0.0))

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"value": self.values, "flow": self.flows})
