"""The risk of the instruments that orders trade in place of assets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.data.assembly import exchange_rate
from allocator.data.quotes import Quote
from allocator.errors import InputError, format_key, format_setting, listing, suggestion
from allocator.market import Market
from allocator.orders.sizing import Account
from allocator.periods import DAYS_A_YEAR
from allocator.strategy import Strategy

MAX_VOLATILITY_RATIO = 1.4
MIN_VOLATILITY = 0.02  # yearly; below this, as for money funds, even a large ratio is little risk
MIN_CORRELATION = -0.5  # below this, the instrument is an inverse of the asset
_WINDOW = pd.DateOffset(years=3)
_MIN_RETURN_COUNT = 10
_MAX_PRICE_AGE = pd.Timedelta(days=4)  # for an instrument's close to count for a row of the market
_AVERAGING_FACTOR = math.sqrt(2 / 3)  # the volatility of a random walk's period averages, over that of its closes
_LEVERAGE_TOLERANCE = 1e-8


class RiskComparison(NamedTuple):
    """An instrument beside its asset, over the same recent periods. Volatilities are yearly."""

    asset_volatility: float
    instrument_volatility: float
    correlation: float
    return_count: int

    @property
    def is_mismatch(self) -> bool:
        lower, higher = sorted([self.asset_volatility, self.instrument_volatility])
        standard_error = math.sqrt(max(1 - self.correlation**2, 0) / self.return_count)  # of the ratio's logarithm
        max_ratio = MAX_VOLATILITY_RATIO * math.exp(2 * standard_error)
        return higher > MIN_VOLATILITY and (higher > max_ratio * lower or self.correlation < MIN_CORRELATION)

    @property
    def can_be_matched(self) -> bool:
        return min(self.asset_volatility, self.instrument_volatility) > 0 and self.correlation > 0


@dataclass(frozen=True)
class InstrumentRisk:
    """Compares each asset with its instrument. Arrays are by asset, and prices are in the base currency."""

    strategy: Strategy
    asset_prices: pd.DataFrame
    instrument_prices: dict[str, pd.Series]  # by asset, on the rows of `asset_prices`
    comparisons: dict[str, RiskComparison]  # by asset; only where both have enough returns

    @property
    def exposures(self) -> np.ndarray:
        """The weight in each asset that a weight of 1 in its instrument counts as."""
        exposures = pd.Series(1.0, self.asset_prices.columns)
        for name, comparison in self.comparisons.items():
            if self.strategy.orders.instrument_risk.get(name) == "match":
                exposures[name] = comparison.instrument_volatility / comparison.asset_volatility
        return exposures.to_numpy()

    def convert_to_assets(self, account: Account) -> Account:
        """Return an account of the same value, whose weights are the exposures to the assets."""
        quantities = account.quantities * self.exposures
        return replace(
            account,
            quantities=quantities,
            cash=account.cash - float((quantities - account.quantities) @ account.prices),
        )

    def convert_to_instruments(self, targets: np.ndarray) -> np.ndarray:
        """Return the weights to order for the strategy's `targets`. An unresolved mismatch raises an InputError."""
        names = self.asset_prices.columns
        mismatched = [
            name
            for name, comparison in self.comparisons.items()
            if comparison.is_mismatch
            and targets[names.get_loc(name)]
            and name not in self.strategy.orders.instrument_risk
        ]
        if mismatched:
            raise InputError(" ".join(self._explain_mismatch(name, targets) for name in mismatched))
        weights = targets / self.exposures
        if self._needs_leverage(weights, targets):
            enlarged = names[np.abs(weights) > np.abs(targets)]
            settings = " and ".join(f"set {_format_choice(name, 'accept')}" for name in enlarged)
            raise InputError(
                f"Matching the risk of {listing(enlarged)} takes {np.abs(weights).sum():.0%} of the account, which "
                f"needs more leverage than the strategy's targets. Choose a more volatile instrument, or {settings}."
            )
        return weights

    def measure_volatility_ratio(self, weights: np.ndarray) -> float:
        """Return the volatility of `weights` in the instruments, over that of their exposures in the assets."""
        names = self.asset_prices.columns[weights != 0]
        replaced = {name: self.instrument_prices[name] for name in names if name in self.instrument_prices}
        if not replaced:
            return 1.0
        assets = self.asset_prices[names]
        instruments = pd.DataFrame(dict(assets.items()) | replaced)
        asset_returns, instrument_returns = _compute_common_returns(assets, instruments)
        if len(asset_returns) < _MIN_RETURN_COUNT:
            return math.nan
        asset_deviation = np.std(asset_returns @ (weights * self.exposures)[weights != 0])
        return float(np.std(instrument_returns @ weights[weights != 0]) / (asset_deviation or math.nan))

    def list_notes(self, weights: np.ndarray) -> list[str]:
        """Return a sentence on each instrument with a target in `weights` whose risk differs or is unknown."""
        notes = []
        for name in self.asset_prices.columns[weights != 0].intersection(list(self.instrument_prices)):
            instrument, comparison = self.strategy.assets[name].instrument, self.comparisons.get(name)
            if comparison is None:
                notes.append(f"{instrument} has too few prices to compare its risk with that of {name}.")
            elif self.strategy.orders.instrument_risk.get(name) == "match":
                factor = comparison.asset_volatility / comparison.instrument_volatility
                notes.append(f"{self._describe(name)} Its target is {factor:.2f} times that of {name}.")
            elif comparison.is_mismatch:
                notes.append(f"{self._describe(name)} It is ordered at the weight of {name}, as the strategy states.")
        return notes

    def _describe(self, name: str) -> str:
        asset_volatility, instrument_volatility, correlation, _ = self.comparisons[name]
        return (
            f"{self.strategy.assets[name].instrument}, the instrument of {name}, has a volatility of "
            f"{instrument_volatility:.1%} against {asset_volatility:.1%} for {name}, and a correlation of "
            f"{correlation:.2f} with it."
        )

    def _explain_mismatch(self, name: str, targets: np.ndarray) -> str:
        comparison = self.comparisons[name]
        cures = f"To order it at the weight of {name}, set {_format_choice(name, 'accept')}."
        if comparison.can_be_matched:
            weights = targets / self.exposures
            weights[self.asset_prices.columns.get_loc(name)] *= (
                comparison.asset_volatility / comparison.instrument_volatility
            )
            if not self._needs_leverage(weights, targets):
                cures = f"To size it to the risk of {name}, set {_format_choice(name, 'match')}. {cures}"
        return f"{self._describe(name)} The orders would not have the risk of the backtest. {cures}"

    @staticmethod
    def _needs_leverage(weights: np.ndarray, targets: np.ndarray) -> bool:
        return bool(np.abs(weights).sum() > max(np.abs(targets).sum(), 1) + _LEVERAGE_TOLERANCE)


def compare_instruments(strategy: Strategy, market: Market, quotes: Sequence[Quote]) -> InstrumentRisk:
    """Compare each asset that has an instrument with it, on the last years of `market`. `quotes` are by asset."""
    choices = strategy.orders.instrument_risk
    names = [name for name, asset in strategy.assets.items() if asset.instrument]
    for name in choices:
        if name not in names:
            raise InputError(
                f"{format_key('orders', 'instrument_risk', name)} is set, but no asset of that name has an "
                f"instrument. {suggestion(name, names) or 'Remove the setting.'}"
            )
    asset_prices = market.prices.loc[market.dates[-1] - _WINDOW :]
    instrument_prices, comparisons = {}, {}
    for name, quote in zip(strategy.assets, quotes, strict=False):
        if name not in names or quote.ended or math.isnan(quote.price):
            continue
        instrument_prices[name] = _align_instrument_prices(strategy, quote, pd.DatetimeIndex(asset_prices.index))
        is_averaged = bool(market.averaged[market.assets.get_loc(name)])
        if comparison := _compare(asset_prices[name], instrument_prices[name], is_averaged):
            comparisons[name] = comparison
        if choices.get(name) == "match" and not (comparison and comparison.can_be_matched):
            raise InputError(
                f"{quote.symbol} cannot be sized to the risk of {name}: that takes {_MIN_RETURN_COUNT} returns of "
                f"both, with a positive correlation. Choose another instrument, or "
                f"set {_format_choice(name, 'accept')}."
            )
    return InstrumentRisk(strategy, asset_prices, instrument_prices, comparisons)


def _format_choice(name: str, choice: str) -> str:
    return format_setting(["orders", "instrument_risk", name], choice)


def _align_instrument_prices(strategy: Strategy, quote: Quote, dates: pd.DatetimeIndex) -> pd.Series:
    """Return the instrument's adjusted prices in the base currency on `dates`."""
    prices = pd.Series(1.0, dates)
    for support in quote.supports:
        if support.kind == "traded":
            prices *= support.values.reindex(dates, method="ffill", tolerance=_MAX_PRICE_AGE)
        elif support.kind == "exchange":
            prices *= exchange_rate(strategy, str(quote.currency), support.values).reindex(dates, method="ffill")
    return prices


def _compute_common_returns(first: pd.DataFrame, second: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the returns of both frames between the rows on which both have every price."""
    is_complete = (first.notna().all(axis=1) & second.notna().all(axis=1)).to_numpy()
    first_prices, second_prices = first.to_numpy()[is_complete], second.to_numpy()[is_complete]
    return first_prices[1:] / first_prices[:-1] - 1, second_prices[1:] / second_prices[:-1] - 1


def _compare(asset_prices: pd.Series, instrument_prices: pd.Series, is_averaged: bool) -> RiskComparison | None:
    returns = np.hstack(_compute_common_returns(asset_prices.to_frame(), instrument_prices.to_frame()))
    if len(returns) < _MIN_RETURN_COUNT:
        return None
    dates = asset_prices.index[asset_prices.notna() & instrument_prices.notna()]
    covariance = np.cov(returns.T) * len(returns) / ((dates[-1] - dates[0]).days / DAYS_A_YEAR)
    asset_volatility, instrument_volatility = np.sqrt(covariance.diagonal()).tolist()
    correlation = covariance[0, 1] / (asset_volatility * instrument_volatility or math.inf)
    if is_averaged:
        asset_volatility /= _AVERAGING_FACTOR
    return RiskComparison(asset_volatility, instrument_volatility, float(correlation), len(returns))
