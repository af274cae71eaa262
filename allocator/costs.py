"""What trading and holding cost, for the ledger, the optimizer and the orders alike.

Each `Cost` adds to a set of rates, and the functions here turn the rates into charges. `at` picks the assets that the
amounts belong to. `xp` is NumPy for a number, also in compiled code, or cvxpy for an expression.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from allocator.errors import InputError, suggestion
from allocator.settings import Settings

BasisPoints = Annotated[float, Field(ge=0, le=2000)]
YearlyBasisPoints = Annotated[float, Field(ge=0, le=50_000)]

ALL = slice(None)


class CostRates(NamedTuple):
    """Fractions, the arrays by asset."""

    trade: np.ndarray  # of the value traded
    borrow: np.ndarray  # a year, of a short position
    hold: np.ndarray  # a year, of a long position
    margin: float  # a year, of borrowed cash, on top of the cash rate
    impact: np.ndarray  # of the value traded to the power 1.5; a multiple of the square-root law until `sized`
    fixed: float  # for each trade; money until `sized`

    @classmethod
    def free(cls, count: int) -> "CostRates":
        return cls(np.zeros(count), np.zeros(count), np.zeros(count), 0.0, np.zeros(count), 0.0)

    def plus(self, **more: Any) -> "CostRates":
        return self._replace(**{name: getattr(self, name) + rate for name, rate in more.items()})

    def sized(self, value: float, illiquidity: np.ndarray | float) -> "CostRates":
        """For trades stated as shares of an account of this value. One of 0 has no size, and pays neither charge."""
        return self._replace(impact=self.impact * illiquidity * value**0.5, fixed=self.fixed / value if value else 0.0)

    def spread_over(self, years: float) -> "CostRates":
        """With the charges on trades made yearly."""
        return self._replace(trade=self.trade / years, impact=self.impact / years, fixed=self.fixed / years)


def trading_cost(rates: CostRates, at: Any, trades: Any, xp: Any) -> Any:
    return xp.multiply(rates.trade[at], xp.abs(trades))


def impact_cost(rates: CostRates, at: Any, trades: Any, xp: Any) -> Any:
    return xp.multiply(rates.impact[at], xp.power(xp.abs(trades), 1.5))


def holding_cost(rates: CostRates, at: Any, positions: Any, xp: Any) -> Any:
    """A year."""
    long, short = xp.maximum(positions, 0.0), xp.maximum(-positions, 0.0)
    return xp.multiply(rates.hold[at], long) + xp.multiply(rates.borrow[at], short)


def debt_cost(rates: CostRates, cash: Any, xp: Any) -> Any:
    """A year."""
    return xp.multiply(rates.margin, xp.maximum(-cash, 0.0))


class AssetCosts(Settings):
    trade_bps: BasisPoints | None = None
    borrow_bps: YearlyBasisPoints | None = None


class Cost(Settings):
    """A base of `Costs`. Its fields are keys of `[costs]`, and both methods add to what the other bases give."""

    assets: dict[str, AssetCosts] = Field(default_factory=dict)

    def rates(self, assets: Sequence[str] | Any) -> CostRates:
        for name in self.assets:
            if name not in assets:
                raise InputError(f'costs.assets names "{name}", which is not an asset. {suggestion(name, assets)}')
        return CostRates.free(len(assets))

    def phrases(self) -> list[str]:
        """For a report's assumptions."""
        return []

    def _by_asset(self, key: str, assets: Sequence[str] | Any) -> np.ndarray | float:
        """The key's basis points as fractions, with the assets' own in their places."""
        own = {name: bps for name, costs in self.assets.items() if (bps := getattr(costs, key)) is not None}
        return (np.array([own.get(name, getattr(self, key)) for name in assets]) if own else getattr(self, key)) / 1e4


class TradeCost(Cost):
    trade_bps: BasisPoints = 10

    def rates(self, assets: Sequence[str] | Any) -> CostRates:
        return super().rates(assets).plus(trade=self._by_asset("trade_bps", assets))

    def phrases(self) -> list[str]:
        return [f"{self.trade_bps:g} bp of each trade", *super().phrases()]


class FinancingCost(Cost):
    borrow_bps: YearlyBasisPoints = 50
    margin_bps: YearlyBasisPoints = 150

    def rates(self, assets: Sequence[str] | Any) -> CostRates:
        return super().rates(assets).plus(borrow=self._by_asset("borrow_bps", assets), margin=self.margin_bps / 1e4)

    def phrases(self) -> list[str]:
        short = f"{self.borrow_bps:g} bp a year on short positions"
        return [short, f"{self.margin_bps:g} bp a year over cash on debt", *super().phrases()]


class ImpactCost(Cost):
    """A trade moves its price by `impact` daily volatilities, times the root of its share of a day's volume."""

    impact: float = Field(1, ge=0, le=100)

    def rates(self, assets: Sequence[str] | Any) -> CostRates:
        return super().rates(assets).plus(impact=self.impact)


class Costs(TradeCost, FinancingCost, ImpactCost):
    """`[costs]`, mostly in basis points. `assets` overrides the trade and borrow rates by asset."""
