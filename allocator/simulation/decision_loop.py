"""Stepping one rule and the ledger from decision to decision, for a backtest and for the replay before orders."""

from dataclasses import replace

import numpy as np

from allocator import periods
from allocator.beliefs.beliefs import Expectation
from allocator.ledger.ledger import Ledger
from allocator.portfolio.settings import PortfolioSettings
from allocator.portfolio.situation import Situation
from allocator.simulation.plan import Plan


class DecisionLoop:
    """The targets and the ledger of `portfolio` on `plan`. Decisions must be made in order."""

    def __init__(self, plan: Plan, portfolio: PortfolioSettings) -> None:
        self.plan, self.portfolio = plan, portfolio
        market, end = plan.market, plan.last_row + 1
        self.targets = np.zeros((len(plan.decisions), len(market.assets)))
        self.ledger = Ledger(
            prices=market.prices.iloc[:end],
            cash_returns=market.cash_returns.to_numpy()[:end],
            pace=periods.pace_of(market.pace, slice(end)),
            trade_rows=plan.decisions + plan.delay,
            targets=self.targets,
            rates=plan.rates,
            band=portfolio.band,
            exit_rows=market.exit_rows,
            funding=plan.funding,
            illiquidity=plan.illiquidity,
        )
        self._first_pending = np.searchsorted(self.ledger.trade_rows, plan.decisions, side="right")
        self._has_opened = False

    def build_situation(self, index: int, expectation: Expectation | None) -> Situation:
        """Run the ledger to decision `index`, and return what the rule knows there."""
        plan, rows = self.plan, self.plan.decisions
        waiting = [
            earlier for earlier in range(self._first_pending[index], index) if earlier not in self.ledger.cancelled
        ]
        pending = {plan.market.dates[rows[earlier]]: self.targets[earlier].copy() for earlier in waiting}
        drifted = self.ledger.holdings(rows[index])
        holdings = self.targets[waiting[-1]].copy() if waiting else drifted
        situation = plan.situation(rows[index], holdings, expectation, pending, self.portfolio, self.ledger.value())
        return replace(situation, has_opened=True) if self._has_opened and not holdings.any() else situation

    def decide(self, index: int, situation: Situation) -> str | None:
        """Ask the rule for decision `index`, schedule its trade, and return the rule's fallback, if any."""
        holdings = situation.holdings.copy()
        weights, fallback = self.portfolio.decide(situation)
        if weights is None:
            self.targets[index] = holdings
            self.ledger.cancel(index)
        else:
            self.targets[index] = weights
            self.ledger.release(index, index + 1)
            self._has_opened = self._has_opened or bool(weights.any())
        return fallback
