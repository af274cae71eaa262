"""Priors: the returns to expect with no forecast. Forecasts depart from them, and shrink to them."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from allocator.beliefs.beliefs import Beliefs
from allocator.settings import Settings
from allocator.view import View
from allocator.weights import Mix, by_asset

_CASH_VOLATILITY = 0.01
_EQUILIBRIUM_ERROR = 0.1  # of a Sharpe ratio; the root of Black and Litterman's τ


class Past(NamedTuple):
    """By asset, yearly and over cash. The first three are of the complete outcomes in the training window."""

    mean: np.ndarray
    volatility: np.ndarray
    years: np.ndarray
    usual_volatility: np.ndarray  # an exponential average with a half-life of five years
    recent_volatility: np.ndarray  # a fast one
    last_year: np.ndarray  # the log return
    risk: Callable[[], Beliefs]  # for a `slow` prior: the covariance that a decision on this row assumes


class Prior(Settings):
    track: ClassVar[str] = "prior"  # the name of the baseline that is fed this prior alone
    at_fits_only: ClassVar[bool] = False  # worked out when the model is fitted, and kept until the next fit
    slow: ClassVar[bool] = False  # so that training rows get the estimate of the fit, and not each its own
    steadied: ClassVar[bool] = True  # whether the optimizer by default allows for its error

    def estimate(self, view: View, past: Past) -> tuple[np.ndarray, np.ndarray]:
        """Each asset's yearly return over cash, NaN if it cannot say, and the standard error of that."""
        raise NotImplementedError

    def parts(self, view: View, past: Past) -> dict[str, np.ndarray]:
        """Named shares of the estimate, which add up to it."""
        return {"Prior": self.estimate(view, past)[0]}


class RiskPremium(Prior):
    """Returns in proportion to risk, at one Sharpe ratio that carry, history and trend each move a little."""

    sharpe: float = Field(0.3, ge=0, le=2)
    carry: float = Field(0.5, ge=0, le=1)
    history: bool = True
    prior_years: float = Field(100, gt=0)
    trend: float = Field(0.15, ge=0, le=2)

    def estimate(self, view: View, past: Past) -> tuple[np.ndarray, np.ndarray]:
        mean = np.sum(list(self.parts(view, past).values()), axis=0)
        return mean, past.usual_volatility / np.sqrt(self.prior_years + self.history * past.years)

    def parts(self, view: View, past: Past) -> dict[str, np.ndarray]:
        usual = np.maximum(past.usual_volatility, 1e-9)
        yields = view.latest("yield_over_cash")
        carry = self.carry * np.nan_to_num(np.clip(yields / usual, -1, 1) - self.sharpe)
        trust = self.history * past.years / (past.years + self.prior_years)
        history = trust * (np.clip(past.mean / usual, -3, 3) - self.sharpe - carry)
        trend = self.trend * np.clip(past.last_year / usual, -1, 1)
        # The reward for risk follows it only part of the way, so a storm cuts a position.
        risk = np.sqrt(past.usual_volatility * past.recent_volatility)
        ratios = {"Risk": self.sharpe, "Carry": carry, "History": history, "Trend": trend}
        # What a bill or deposit earns is interest, which is known, and no reward for risk.
        is_cash = (past.volatility < _CASH_VOLATILITY) & (self.carry > 0)
        interest = np.where(np.isnan(yields), past.last_year, yields)
        parts = {name: np.where(is_cash, 0.0, ratio * risk) for name, ratio in ratios.items()}
        return parts | {"Carry": np.where(is_cash, interest, parts["Carry"])}

    def flat(self) -> "RiskPremium":
        """The same Sharpe ratio for every asset at all times."""
        return self.replace(carry=0, history=False, trend=0)


class HistoricalMean(Prior):
    track = "historical_mean"
    at_fits_only = True
    steadied = False

    def estimate(self, view: View, past: Past) -> tuple[np.ndarray, np.ndarray]:
        return past.mean, past.volatility / np.sqrt(past.years)


class Equilibrium(Prior):
    """The returns at which an investor of this risk aversion would hold these weights: δΣw."""

    slow = True
    steadied = False  # the weights are an anchor already

    weights: Mix | None = None
    risk_aversion: float | None = Field(None, gt=0, le=1e9)

    def estimate(self, view: View, past: Past) -> tuple[np.ndarray, np.ndarray]:
        assert self.weights is not None
        risk, mean = past.risk(), np.full(len(view.assets), np.nan)
        weights = by_asset(self.weights, view.assets, "beliefs.weights")
        mean[risk.usable] = self.risk_aversion * risk.covariance @ weights[risk.usable]
        return mean, _EQUILIBRIUM_ERROR * risk.volatility


PRIORS: dict[str, type[Prior]] = {"risk_premium": RiskPremium, "historical": HistoricalMean, "equilibrium": Equilibrium}
