"""The market as it was known at one close."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from allocator.errors import InputError, suggestion
from allocator.market import Market
from allocator.observed_returns import ObservedReturns


@dataclass(frozen=True)
class View:
    """All that a prior, a risk model or a rule gets of the market. Tables end at `date`, and arrays are by asset."""

    _market: Market = field(repr=False)
    _row: Any  # a number; or many in an array, which gives all arrays a first axis

    def __getitem__(self, name: str) -> pd.DataFrame:
        """A field, such as "price" or a signal; or "return", which is over cash; or "series", the inputs."""
        if name == "return":
            return pd.DataFrame(self.returns, self._market.dates[1 : self._row + 1], self.assets, copy=False)
        tables = {"series": self._market.series, **self._market.fields}
        if name not in tables:
            raise InputError(f'The market has no "{name}". {suggestion(name, ["return", *tables])}')
        return tables[name].iloc[: self._row + 1]

    def latest(self, name: str) -> np.ndarray:
        """A field's values on `date`; NaN if the market has no such field."""
        field = self._market.fields.get(name)
        return np.full(len(self.assets), np.nan) if field is None else field.to_numpy()[self._row]

    @property
    def date(self) -> pd.Timestamp:
        return self._market.dates[self._row if np.ndim(self._row) == 0 else self._row[0]]

    @property
    def assets(self) -> pd.Index:
        return self._market.assets

    @property
    def periods_per_year(self) -> float:
        return self._market.periods_per_year

    @property
    def returns(self) -> np.ndarray:
        """Over cash, from the second row on; NaN where the asset has no value."""
        return self._market.excess_returns[1 : self._row + 1]

    @property
    def observed_returns(self) -> ObservedReturns:
        """Like `returns`, but between real prices, with the number of rows that each covers."""
        return self._market.observed_returns.select(slice(1, self._row + 1))

    @property
    def listed(self) -> np.ndarray:
        return self._market.tradable[self._row]

    @property
    def available(self) -> np.ndarray:
        """`listed`, whether in the universe or not."""
        return self._market.available[self._row]

    @property
    def stale(self) -> np.ndarray:
        return self._market.stale[self._row]

    @property
    def constant(self) -> np.ndarray:
        """Which assets are available at a price that has never moved, and so have no risk."""
        return self._market.constant[self._row] & self.available

    @property
    def excluded(self) -> np.ndarray:
        """Which assets the strategy itself rules out: they are outside the universe, or past their stated end."""
        return ~self._market.members[self._row] | (self._row >= self._market.exit_rows)

    @property
    def averaged(self) -> np.ndarray:
        return self._market.averaged
