"""What a strategy has to beat: the benchmark that it names, or else the one that suits it."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from allocator.costs import CostRates
from allocator.errors import listing
from allocator.market import reference_name
from allocator.portfolio.rules import EqualWeights, FixedWeights
from allocator.portfolio.settings import PortfolioSettings
from allocator.simulation.plan import Plan
from allocator.weights import MOST_LEVERAGE

_MOST_NET = 0.5  # of long plus short positions, in a book that is long and short


class Benchmark(NamedTuple):
    kind: Literal["series", "mix", "left alone", "cash", "equal"]
    weights: dict[str, float]

    @property
    def name(self) -> str:
        """As a verdict speaks of it."""
        names = {
            "mix": "the benchmark",
            "left alone": "the same mix left alone",
            "cash": "holding cash",
            "equal": "equal weights",
        }
        return names.get(self.kind) or next(iter(self.weights))

    @property
    def holds(self) -> str:
        mix = listing((f"{weight * 100:g}% {name}" for name, weight in self.weights.items()), 20)
        return {
            "series": f"{self.name}, held throughout, without costs.",
            "mix": f"{mix}, rebalanced on the strategy's dates and at its costs.",
            "left alone": f"{mix} at the start, and never rebalanced.",
            "cash": "Only cash.",
            "equal": "Equal weights, since most of the assets came too late for buy-and-hold.",
        }[self.kind]


def benchmark_for(plan: Plan, targets: pd.DataFrame) -> Benchmark | None:
    """None leaves it to buy-and-hold."""
    strategy, rule = plan.strategy, plan.strategy.portfolio.rule
    if (mix := strategy.benchmark_mix) is not None:
        return Benchmark("mix" if isinstance(strategy.benchmark, dict) else "series" if mix else "cash", mix)
    weights = targets.to_numpy()
    if weights.min() < 0 < weights.max() and abs(weights.sum()) < _MOST_NET * np.abs(weights).sum():
        return Benchmark("cash", {})
    if isinstance(rule, FixedWeights) and any(rule.weights.values()):
        return Benchmark("left alone", {name: weight for name, weight in rule.weights.items() if weight})
    counts = plan.market.tradable[plan.decisions].sum(axis=1)
    if counts[0] < np.median(counts) / 2 and not isinstance(rule, EqualWeights):
        return Benchmark("equal", {})
    return None


def benchmark_plan(plan: Plan, benchmark: Benchmark) -> tuple[Plan, PortfolioSettings]:
    """A mix is held on a market of the benchmark's own parts, which no universe limits."""
    market, costs = plan.market, plan.strategy.costs
    weights = benchmark.weights or {market.assets[0]: 0.0}
    parts = {
        name: market.prices[name] if name in market.assets else market.series[reference_name(name)] for name in weights
    }
    names = pd.Index(parts)
    starts, ends = ({name: dates[name] for name in names if name in dates} for dates in (market.starts, market.ends))
    prices, averaged = pd.DataFrame(parts), np.zeros(len(names), dtype=bool)
    market = replace(market, fields={"price": prices}, averaged=averaged, starts=starts, ends=ends)
    rates = costs.replace(assets={name: own for name, own in costs.assets.items() if name in names}).rates(names)
    plan = replace(plan, rates=rates.plus(fixed=plan.rates.fixed))
    if plan.illiquidity is not None:
        table = pd.DataFrame(plan.illiquidity, columns=plan.market.assets)
        plan = replace(plan, illiquidity=table.reindex(columns=names, fill_value=0.0).to_numpy(copy=True))
    if benchmark.kind in ("series", "cash"):
        plan = replace(plan, rates=CostRates.free(len(names)), funding=plan.funding and plan.funding.without_costs())
    if benchmark.kind == "left alone":
        plan = plan.left_alone()
    band, total = plan.strategy.portfolio.band, sum(weights.values())
    leverage = MOST_LEVERAGE if plan.strategy.portfolio.borrows and total > 1 else None
    portfolio = PortfolioSettings(weights=weights, band=band, max_leverage=leverage)
    return replace(plan, market=market), portfolio
