"""Whole lots that come as near to the target as cash allows.

The distance is the root of the summed squared gaps between each position's value and its target. Given a
shadow price of cash, each asset's best trade is independent of the others, so that price is found by
bisection; leftover cash is then spent greedily, and the worst roundings are tried the other way.
"""

import bisect
from dataclasses import dataclass, replace

import numpy as np

from allocator.band import idle_cash, rest_in_band, within_band
from allocator.costs import ALL, CostRates, trading_cost
from allocator.errors import InputError

_CRUMB = 1e-9  # of money, or of a lot
_RETRIED = 2000  # the assets whose rounding is tried the other way, times the number of assets
_ROUNDS = 12
_LEVELS = 2**36  # of the shadow price, evenly spaced in its logarithm


@dataclass(frozen=True)
class Account:
    """Arrays are by asset; prices and amounts are in one currency."""

    quantities: np.ndarray
    cash: float
    prices: np.ndarray
    lots: np.ndarray
    costs: CostRates
    fixed_fee: float = 0.0
    min_order: float = 0.0

    @property
    def value(self) -> float:
        return float(self.quantities @ self.prices + self.cash)

    @property
    def weights(self) -> np.ndarray:
        """All 0 if the account is worth nothing."""
        return self.quantities * self.prices / (self.value if self.value > 0 else np.inf)

    @property
    def least(self) -> np.ndarray:
        """The smallest order. One of a few cents, or of less than its own fee, brings nothing."""
        return np.ceil(max(self.min_order, self.fixed_fee, 0.5) / (self.prices * self.lots) - _CRUMB) * self.lots

    def fees(self, trades: np.ndarray) -> np.ndarray:
        return trading_cost(self.costs, ALL, trades * self.prices, np) + self.fixed_fee * (trades != 0)

    def outlay(self, trades: np.ndarray) -> np.ndarray:
        return trades * self.prices + self.fees(trades)

    def after(self, trades: np.ndarray) -> "Account":
        cash = self.cash - float(self.outlay(trades).sum())
        return replace(
            self, quantities=np.round(self.quantities + trades, 9), cash=max(cash, 0) if cash > -1e-6 else cash
        )


@dataclass(frozen=True)
class Mandate:
    """What the orders are to reach, and what they may do for it."""

    weights: np.ndarray
    band: float = 0.0
    buy_only: bool = False
    cash_moved: bool = False  # by a deposit or withdrawal, which no band leaves idle


def aims(current: np.ndarray, mandate: Mandate) -> tuple[np.ndarray, np.ndarray]:
    """From the current weights, each new one as a slope on wealth after fees, and an offset."""
    slope, offset = mandate.weights.copy(), np.zeros(len(mandate.weights))
    if not mandate.band:
        return slope, offset
    targets = mandate.weights
    if mandate.buy_only:  # nothing can be sold, so only the cash at hand can stir the positions in the band
        spare = targets.sum() - current.sum()
        if mandate.cash_moved or spare >= idle_cash(mandate.band, 1 - targets.sum()):
            return slope, offset
        resting = within_band(current, targets, mandate.band)
        return np.where(resting, 0, slope), np.where(resting, current, 0)
    rest_in_band(current, targets, mandate.band, mandate.cash_moved, slope, offset)
    return slope, offset


def size_orders(account: Account, mandate: Mandate) -> np.ndarray:
    """The signed quantity to trade of each asset.

    Cash ends at 0 or more, unless the weights add up to more than 1, and only a negative weight sells short.
    A weight of 0 closes a position whatever its size. No position ends further from its target than it was,
    unless a debt cannot be paid otherwise. The answer is refined until the resulting account would give no orders.
    """
    first = _Sizing(account, mandate)
    trades = first.best()
    for _ in range(_ROUNDS if trades.any() else 0):
        more = _Sizing(account.after(trades), replace(mandate, cash_moved=False)).best()
        merged = np.round(trades + more, 9)
        if not more.any() or not first.allows(merged):
            break
        trades = merged
    return trades + 0.0


class _Sizing:
    def __init__(self, account: Account, mandate: Mandate) -> None:
        self.account, self.weights = account, mandate.weights
        held, prices, weights = account.quantities, account.prices, mandate.weights
        self.least = account.least
        self.closing = np.where((weights == 0) | (held * weights < 0), -held, 0.0)
        self.borrowed = max(round(weights.sum() - 1, 8), 0.0)  # as a share of wealth

        low, high = np.where(weights >= 0, -held, -np.inf), np.where(weights <= 0, -held, np.inf)
        if mandate.buy_only:
            low, high = np.zeros(len(held)), np.maximum(high, 0)
        self.widest = low, high
        slope, offset = aims(account.weights, mandate)
        # Debt that has drifted past its target is not overdrawn, if the band or buy_only says to leave it.
        left = mandate.buy_only or not slope.any()
        self.standing_debt = -account.cash if left and not mandate.cash_moved else 0.0
        wealth = account.value
        for _ in range(3):  # weights are shares of wealth after fees
            wanted = np.clip((slope * wealth + offset * account.value) / prices - held, low, high)
            wealth = account.value - account.fees(np.where(np.abs(wanted) >= self.least / 2, wanted, 0)).sum()
        self.wanted = (slope * wealth + offset * account.value) / prices - held

        # Beyond twice its gap, a position is further from the target on the other side.
        mirrored = 2 * (weights * wealth / prices - held)
        self.nearer = np.clip(np.minimum(mirrored, 0), low, high), np.clip(np.maximum(mirrored, 0), low, high)
        resting = (slope == 0) & (offset != 0)
        self.low, self.high = (np.where(resting, 0, bound) for bound in self.nearer)

    def allows(self, trades: np.ndarray) -> bool:
        closes = np.abs(trades + self.account.quantities) < _CRUMB
        whole = np.abs(trades / self.account.lots - np.round(trades / self.account.lots)) < 1e-6
        return bool(
            ((trades == 0) | closes | (whole & (np.abs(trades) >= self.least - _CRUMB))).all()
            and ((trades >= self.nearer[0] - _CRUMB) & (trades <= self.nearer[1] + _CRUMB)).all()
            and self._spare(trades) >= 0
        )

    def best(self) -> np.ndarray:
        for low, high in ((self.low, self.high), self.nearer, self.widest):  # a debt may take the wider ones
            if (trades := self._solve(low, high)) is not None:
                self.low, self.high = low, high
                break
        else:
            raise InputError(
                f"Cash would be overdrawn: the balance is {self.account.cash:,.2f}, and the sales that are allowed "
                "cannot cover that with their fees. Withdraw less, or allow sales."
            )
        if trades.any() or len(trades) < 50:
            trades = self._reconsidered(trades)
        nothing = np.zeros(len(trades))
        # Fees move the targets a little, so a gain below that could be undone by the next run.
        trifle = 0.005 + np.linalg.norm(self.weights) * self.account.fees(trades).sum()
        may_rest = self._spare(nothing) >= 0 and (self.low <= 0).all() and (self.high >= 0).all()
        return nothing if may_rest and self._distance(nothing) - self._distance(trades) < trifle else trades

    def _distance(self, trades: np.ndarray) -> float:
        return float(np.linalg.norm((trades - self.wanted) * self.account.prices))

    def _spare(self, trades: np.ndarray) -> float:
        account = self.account
        spare = account.cash - float(account.outlay(trades).sum()) + _CRUMB * (1 + 1e-6 * account.value)
        if not self.borrowed:
            return spare
        credit = self.borrowed * (account.value - float(account.fees(trades).sum()))
        return spare + max(credit, self.standing_debt)

    def _options(self, aim: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """For each asset, the permitted trades on either side of `aim`; NaN where there is none."""
        lots, least = self.account.lots, self.least
        below = np.floor(np.clip(aim, low, high) / lots + _CRUMB) * lots
        options = np.array([0 * aim, below, below + lots, least, -least, -self.account.quantities])
        small = np.abs(options) < least - _CRUMB
        small[0], small[-1] = False, self.closing == 0
        return np.where(small | (options < low - _CRUMB) | (options > high + _CRUMB), np.nan, options)

    def _at_price(self, shadow: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        account = self.account
        aim = self.wanted - shadow / account.prices
        aim -= shadow * account.costs.trade * np.sign(aim) / account.prices
        options = self._options(aim, low, high)
        loss = ((options - self.wanted) * account.prices) ** 2 / 2 + shadow * account.outlay(options)
        return options[np.argmin(np.nan_to_num(loss, nan=np.inf), axis=0), np.arange(len(aim))]

    def _solve(self, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
        trades = self._at_price(0.0, low, high)
        if self._spare(trades) >= 0:
            return trades
        cheap, dear = 1e-3, 1e3 * (abs(self.account.value) + np.abs(self.wanted) @ self.account.prices)

        def at_level(level: int) -> np.ndarray:
            return self._at_price(cheap * (dear / cheap) ** (level / _LEVELS), low, high)

        if not self._spare(at_level(_LEVELS)) >= 0:
            return None
        least = bisect.bisect(range(_LEVELS), False, key=lambda level: self._spare(at_level(level)) >= 0)
        return self._filled(at_level(least), low, high)

    def _filled(self, trades: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Spend what is left, each time where it gains most."""
        account = self.account
        for _ in range(2 * len(trades)):
            spare, spent = self._spare(trades), account.outlay(trades)
            reach = trades + (spare - account.fixed_fee * (trades == 0)) / (account.prices * (1 + account.costs.trade))
            options = self._options(np.minimum(self.wanted, reach), low, high)
            gain = ((trades - self.wanted) ** 2 - (options - self.wanted) ** 2) * account.prices**2
            gain = np.where(account.outlay(options) - spent <= spare, gain, 0)
            if gain.max() <= 1e-6:
                break
            option, asset = np.unravel_index(gain.argmax(), gain.shape)
            trades[asset] = options[option, asset]
        return trades

    def _reconsidered(self, trades: np.ndarray) -> np.ndarray:
        """Hold one asset on the other side of its target, solve for the rest, and keep what is nearer."""
        for _ in range(3):
            before = trades
            gaps = np.abs(trades - self.wanted) * self.account.prices
            if np.array_equal(trades, self._at_price(0.0, self.low, self.high)):
                break  # cash is no constraint
            for asset in np.argsort(-gaps, kind="stable")[: min(max(_RETRIED // len(trades), 2), 8)]:
                sides = self._options(self.wanted, self.low, self.high)[:, asset]
                sides = np.unique(sides[np.isfinite(sides) & (sides != trades[asset])])
                for side in sides[np.argsort(np.abs(sides - self.wanted[asset]))[:2]]:
                    low, high = self.low.copy(), self.high.copy()
                    low[asset] = high[asset] = side
                    tried = self._solve(low, high)
                    if tried is not None and self._distance(tried) < self._distance(trades) - 0.005:
                        trades = tried
            if trades is before:
                break
        return trades
