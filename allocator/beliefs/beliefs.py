"""What one decision takes the coming returns to be."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from allocator.beliefs.gaps import impute_scenarios
from allocator.beliefs.risk import RiskModel
from allocator.view import View


class Expectation(NamedTuple):
    """The prior, moved by the forecast. Yearly, by asset, and NaN where there is none."""

    mean: np.ndarray  # over cash
    error: np.ndarray  # its standard error
    holding_years: float = 1.0  # how long a position taken on such forecasts tends to last
    cash_rate: float = 0.0  # that was taken off a forecast of total returns
    prior_error: np.ndarray | float = 0.0  # the part of `error` that is not the model's
    steadied: bool = False  # whether the optimizer by default allows for the error


@dataclass(frozen=True)
class Beliefs:
    """The rule, the orders and their page all read these. Risk is estimated when it is first asked for."""

    view: View
    risk_model: RiskModel
    expectation: Expectation | None = None  # if the strategy forecasts
    forecast_volatility: np.ndarray | None = None  # yearly, by asset, in place of the window's
    outside_universe: np.ndarray | None = None  # a mask of assets that are usable although they are no members

    @cached_property
    def usable(self) -> np.ndarray:
        """Which assets can be traded, have enough history for their risk, and a mean if any has."""
        listed = self.view.listed if self.outside_universe is None else self.view.listed | self.outside_universe
        usable = listed & self.risk_model.has_history(self.view)
        return usable if self.expectation is None else usable & ~np.isnan(self.expectation.mean)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Yearly, of the usable assets."""
        if not self.usable.any():
            return np.zeros((0, 0))
        returns = self.risk_model.returns(self.view, self.usable)
        yearly = None if self.forecast_volatility is None else self.forecast_volatility[self.usable]
        return self.risk_model.estimate(returns, self.view.periods_per_year, yearly)

    @property
    def full_covariance(self) -> np.ndarray:
        """Of all assets, with 0 for those that are not usable."""
        if self.usable.all():
            return self.covariance
        covariance = np.zeros((len(self.usable), len(self.usable)))
        covariance[np.ix_(self.usable, self.usable)] = self.covariance
        return covariance

    @cached_property
    def volatility(self) -> np.ndarray:
        """Yearly, by asset; NaN for those that are not usable."""
        if self.forecast_volatility is not None:
            return np.where(self.usable, self.forecast_volatility, np.nan)
        volatility = np.full(len(self.usable), np.nan)
        volatility[self.usable] = np.sqrt(self.covariance.diagonal())
        return volatility

    @property
    def scenarios(self) -> np.ndarray:
        """Past returns of the usable assets, less their means and scaled to a year's spread."""
        observed = self.risk_model.returns(self.view, self.usable)
        returns = observed.mask_gaps()
        counts = np.maximum(np.count_nonzero(~np.isnan(returns), axis=0), 1)
        centered = returns - np.nansum(returns, axis=0) / counts
        scale = self.view.periods_per_year**0.5
        if self.forecast_volatility is not None:
            deviation = np.sqrt(np.nansum(centered**2, axis=0) / counts)
            scale = self.forecast_volatility[self.usable] / np.maximum(deviation, 1e-9)
        scenarios = (centered * scale)[~np.isnan(returns).all(axis=1)]
        if not np.isnan(scenarios).any():
            return scenarios
        covariance = RiskModel().estimate(observed, self.view.periods_per_year, self.volatility[self.usable])
        return impute_scenarios(scenarios, covariance)

    @property
    def has_known_risk(self) -> np.ndarray:
        """Which assets are usable, or have a constant price and so no risk."""
        return self.usable | self.view.constant

    def risk(self, weights: np.ndarray) -> float:
        """A portfolio's yearly volatility; NaN if it holds an asset whose risk is unknown."""
        if weights[~self.has_known_risk].any():
            return np.nan
        held = weights[self.usable]
        return float(np.sqrt(max(held @ self.covariance @ held, 0)))
