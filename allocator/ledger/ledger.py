"""The ledger, which can be stepped from one decision to the next, and its result."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from allocator import metrics, periods
from allocator.costs import CostRates
from allocator.errors import listing
from allocator.ledger.funding import Funding
from allocator.ledger.kernel import advance
from allocator.ledger.state import ACCOUNT, AWAITED, NO_TRADE, Money, Positions, Totals
from allocator.money import Statement
from allocator.periods import CARRY_ROWS, Pace, infer_frequency


@dataclass
class Ledger:
    """Holdings through time. Row `d` of `targets` is traded on `trade_rows[d]`, once it has been released."""

    prices: pd.DataFrame
    cash_returns: np.ndarray
    pace: Pace
    trade_rows: np.ndarray
    targets: np.ndarray
    rates: CostRates
    band: float = 0.0
    exit_rows: np.ndarray | float = np.inf  # each asset is sold there, and not bought from there on
    source: pd.DataFrame | None = None  # `targets` may be a view of it; while it is referenced, pandas copies on write
    funding: Funding | None = None
    illiquidity: np.ndarray | None = None  # by row and asset: daily volatility over the root of a day's volume
    cancelled: set[int] = field(default_factory=set)  # the rows of `targets` for which no trade is made

    def __post_init__(self) -> None:
        self.first = int(min(self.trade_rows[0], len(self.prices)))  # the state's rows count from here
        self.carry = CARRY_ROWS[infer_frequency(pd.DatetimeIndex(self.prices.index))]
        self._quotes = self.prices.to_numpy(dtype=float)[self.first :]
        self._interest = self.cash_returns[self.first :].copy()
        self._interest[:1] = 0
        self._years = periods.years(self.pace, len(self.prices))[self.first :]
        self._pending = np.full(len(self._quotes), NO_TRADE, dtype=np.int64)
        self._history = np.empty((0, 0))
        self._accounts = np.zeros(1, ACCOUNT)
        self.account = self._accounts[0]
        self.account["cash"], self.account["row"], self.account["open_target"] = 1, -1, -1
        self.account["cash_index"] = 1
        self.positions = Positions(*np.zeros((len(Positions._fields), self.prices.shape[1])))
        self.positions.exit_row[:] = self.exit_rows - self.first
        self.totals = Totals(*np.zeros((len(Totals._fields), len(self._quotes))))
        self._money = self.funding and self._opened(self.funding)

    def _opened(self, funding: Funding) -> Money:
        rows = slice(self.first, len(self.prices))
        self._pending[self.trade_rows[self.trade_rows < len(self.prices)] - self.first] = AWAITED
        self.account["size"], self.account["fee"] = funding.start_value, funding.fee
        self.account["min_order"], self.account["rebalances"] = funding.min_order, funding.rebalances
        illiquidity = np.zeros((1, self.prices.shape[1])) if self.illiquidity is None else self.illiquidity[rows]
        due = np.stack([funding.amounts[rows], funding.shares[rows]], axis=1)
        return Money(due, np.ascontiguousarray(illiquidity), np.empty((1, 0, 2)))

    def release(self, start: int = 0, stop: int | None = None) -> None:
        """Let targets `start` to `stop` be traded. Of several for one row, the last counts."""
        rows = self.trade_rows[start:stop] - self.first
        rows = rows[rows < len(self._pending)]
        self._pending[rows] = np.arange(start, start + len(rows))
        for index in self.cancelled.intersection(range(start, start + len(rows))) if self.cancelled else ():
            self.cancel(index)

    def cancel(self, index: int) -> None:
        """Make no trade for row `index` of `targets`, also when the ledger is replayed."""
        self.cancelled.add(index)
        if (row := self.trade_rows[index] - self.first) < len(self._pending):
            self._pending[row] = NO_TRADE

    def holdings(self, row: int) -> np.ndarray:
        """Run to the close of `row`, and give the weights that the positions have drifted to."""
        course = self._quotes, self._interest, self._years, self.targets, self._pending, self._money
        state = self.positions, self._accounts, self.totals, self._history
        advance(self._money is not None)(*course, self.rates, self.band, self.carry, *state, row - self.first)
        if row < self.first or self.account["ruined"]:
            return np.zeros(self.prices.shape[1])
        return self.positions.units * self.positions.price / self.totals.wealth[row - self.first]

    def value(self) -> float:
        """The money in the account at the last close reached, or at its start; 0 without one."""
        row = self.account["row"]
        return float(self.totals.value[row] if row >= 0 else self.account["size"])

    def replayed_holdings(self) -> np.ndarray:
        """At every close. They take far more memory than wealth, so they are recorded in a second run."""
        again = replace(self)
        again._history = np.zeros(self._quotes.shape)
        return again._run()._history

    def replayed_trades(self) -> np.ndarray:
        """Likewise: by row and asset, each trade and its cost in money."""
        again, log = replace(self), np.zeros((*self._quotes.shape, 2))
        again._money = again._money and again._money._replace(log=log)
        again._run()
        return log

    def _run(self) -> Self:
        self.release()
        self.holdings(len(self.prices) - 1)
        return self

    def finish(self) -> "Backtest":
        """Run to the last row."""
        self.holdings(len(self.prices) - 1)
        count = max(self.account["row"] + 1, min(2, len(self._quotes)))  # ruin at once still has a return
        dates, wealth = self.prices.index[self.first : self.first + count], self.totals.wealth[:count].copy()
        notes = self._forced_sales()
        if self.account["ruined"]:
            wealth[-1] = 0
            notes.append(f"Ruin: all wealth was lost on {dates[-1]:%Y-%m-%d}, and the run ends there at -100%.")
        if self.funding:
            notes += self.funding.notes
        wealth[:1] = 1
        return Backtest(
            pd.Series(wealth, dates, name="wealth", copy=False),
            pd.Series(wealth[1:] / wealth[:-1] - 1, dates[1:], name="return", copy=False),
            self._interest[1:count],
            periods.pace_of(self.pace, slice(self.first + 1, self.first + count)) if count > 1 else np.nan,
            tuple(notes),
            self.totals.trading_costs[:count],
            self,
        )

    def _forced_sales(self) -> list[str]:
        sold_on, dates, names = self.positions.sold_on.astype(int), self.prices.index, self.prices.columns
        at_end, notes = sold_on >= self.positions.exit_row, []
        for chosen, reason in ((at_end, "at its end"), (~at_end, f"after {self.carry} rows without one")):
            places = np.flatnonzero(chosen & (sold_on > 0))
            if sold := [f"{names[i]} on {dates[self.first + sold_on[i]]:%Y-%m-%d}" for i in places]:
                notes.append(f"Sold to cash at the last price, {reason}: {listing(sold)}.")
        settled_on = self.positions.settled_on.astype(int)
        if settled := [
            f"{names[i]} on {dates[self.first + settled_on[i]]:%Y-%m-%d}" for i in np.flatnonzero(settled_on)
        ]:
            notes.append(
                f"Prices resumed after more than {self.carry} rows without one, and the position bore the whole move "
                f"across the gap: {listing(settled)}."
            )
        return notes


@dataclass(frozen=True)
class Backtest:
    """What a sequence of target weights earned, from the first trade date on."""

    wealth: pd.Series  # 1 on the first trade date, and after costs on every later one
    returns: pd.Series  # the opening trade's cost falls in the first
    cash_returns: np.ndarray = field(repr=False)  # over the same periods as `returns`
    pace: Pace = field(repr=False)  # likewise
    notes: tuple[str, ...]
    trading_costs: np.ndarray = field(repr=False)  # on each date of `wealth`, as a share of it
    _ledger: Ledger = field(repr=False)

    @property
    def periods_per_year(self) -> float:
        return periods.mean_pace(self.pace)

    @property
    def ruined(self) -> bool:
        return bool(self.wealth.iloc[-1] == 0)

    @property
    def cash_index(self) -> pd.Series:
        """What 1 in cash grew to, on the dates of `wealth`."""
        return pd.Series(np.cumprod(np.r_[1, 1 + self.cash_returns]), self.wealth.index)

    def without_costs(self) -> "Backtest":
        """The same targets, had trading, holding and borrowing been free."""
        ledger = self._ledger
        funding = ledger.funding and ledger.funding.without_costs()
        free = replace(ledger, rates=CostRates.free(ledger.prices.shape[1]), funding=funding)
        free.release()
        return free.finish()

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """The weights as held at each close, after any trade. The rest is cash."""
        held = self._ledger.replayed_holdings()[: len(self.wealth)]
        return pd.DataFrame(held, self.wealth.index, self._ledger.prices.columns, copy=False)

    @property
    def weights(self) -> pd.DataFrame:
        """`holdings`, under the name that the manual gives them."""
        return self.holdings

    @cached_property
    def statement(self) -> Statement | None:
        """The account's money, if there is an account."""
        ledger, count, dates = self._ledger, len(self.wealth), self.wealth.index
        if (funding := ledger.funding) is None:
            return None
        totals, level, ran_out = ledger.totals, funding.price_level, ledger.account["ran_out"]
        return Statement(
            values=pd.Series(np.r_[funding.start_value, totals.value[1:count]], dates),
            flows=pd.Series(totals.flow[:count] + 0.0, dates),
            price_level=None if level is None else pd.Series(level[ledger.first :][:count], dates),
            ran_out=dates[ran_out] if ran_out else None,
            costs={"trading": totals.paid_for_trades.sum(), "fee": totals.paid_in_fees.sum()},
        )

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Every purchase and sale by date: symbol, side, value and cost, in money. Empty without an account."""
        logs = self._ledger.replayed_trades()
        rows, assets = np.nonzero(np.abs(logs[..., 0]) > 1e-12 * self._ledger.totals.value[:, None] + 1e-9)
        changes, costs = logs[rows, assets].T
        columns = {"symbol": self._ledger.prices.columns[assets], "side": np.where(changes > 0, "buy", "sell")}
        return pd.DataFrame(columns | {"value": np.abs(changes), "cost": costs}, self.wealth.index[rows])

    @cached_property
    def traded(self) -> pd.DataFrame:
        """Each purchase, or as a negative number each sale, as a share of the wealth that the day ended with."""
        ledger, count = self._ledger, len(self.wealth)
        wealth, value = ledger.totals.wealth[:count, None], ledger.totals.value[:count, None]
        prices = ledger.prices.ffill().to_numpy(dtype=float)[ledger.first :][:count]
        units = np.nan_to_num(self.holdings.to_numpy() * wealth / prices)
        changes = units.copy()
        changes[1:] -= units[:-1] * (1 - ledger.account["fee"]) ** ledger._years[1:count, None]
        shares = np.divide(np.nan_to_num(changes * prices), wealth, out=np.zeros(units.shape), where=wealth > 0)
        if ledger.funding:  # flows change the units too; once the money has run out, the strategy goes on alone
            np.divide(ledger.replayed_trades()[:count, :, 0], value, out=shares, where=value > 0)
            shares *= ledger.totals.turnover[:count, None] > 0
        return pd.DataFrame(np.where(np.abs(shares) > 1e-12, shares, 0.0), self.wealth.index, ledger.prices.columns)

    @cached_property
    def turnover(self) -> pd.Series:
        """Purchases plus sales on each date, as a share of wealth."""
        return pd.Series(self._ledger.totals.turnover[: len(self.wealth)], self.wealth.index, name="turnover")

    @property
    def settlements(self) -> pd.DataFrame:
        """By asset, in money: the `profit` across gaps in its prices, and the `interest` that was returned for them."""
        positions = self._ledger.positions
        columns = {"profit": positions.settled_profit, "interest": positions.settled_interest}
        return pd.DataFrame(columns, self._ledger.prices.columns)

    @cached_property
    def attribution(self) -> pd.Series:
        """Profit by (source, name), in units of starting wealth. It adds up to final wealth less 1."""
        ledger, account = self._ledger, self._ledger.account
        profits = {
            "asset": pd.Series(ledger.positions.profit, ledger.prices.columns),
            "cash": pd.Series({"interest": account["interest"]}),
            "cost": -pd.Series({"trading": account["trading_costs"], "financing": account["financing_costs"]}),
        }
        if account["fees"]:
            profits["cost"]["fee"] = -account["fees"]
        if account["ruined"]:
            profits["ruin"] = pd.Series({"debt": -ledger.totals.wealth[account["row"]]})
        return pd.concat(profits)

    @cached_property
    def metrics(self) -> dict[str, float]:
        returns = self.returns.to_numpy()
        years = len(returns) / self.periods_per_year or np.nan
        measures = metrics.summary(returns, self.cash_returns, self.pace)
        measures["turnover"] = float(self._ledger.totals.turnover.sum() / years)
        return measures | (self.statement.metrics if self.statement else {})
