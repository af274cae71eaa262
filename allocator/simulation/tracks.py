"""`simulate`: one rule through the ledger. `compare`: the strategy beside its baselines."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from allocator import metrics
from allocator.beliefs.priors import HistoricalMean
from allocator.forecast.forecasts import Forecasts
from allocator.ledger.ledger import Backtest
from allocator.portfolio.function_state import run_from_initial_state
from allocator.portfolio.settings import PortfolioSettings
from allocator.simulation.benchmarks import Benchmark, benchmark_for, benchmark_plan
from allocator.simulation.decision_loop import DecisionLoop
from allocator.simulation.forecasting import expectations, under_prior
from allocator.simulation.plan import Plan


@dataclass(frozen=True)
class Track:
    """One rule's way through the backtest."""

    targets: pd.DataFrame  # by decision date
    backtest: Backtest
    fallbacks: Mapping[str, int]  # how many decisions had each
    metrics: dict[str, float]
    volatility: pd.DataFrame | None  # yearly, as each decision assumed it, if risk is estimated
    no_trade_indices: tuple[int, ...] = ()  # of the decisions that made no trade; `targets` has the holdings there


@dataclass(frozen=True)
class Comparison:
    plan: Plan
    forecasts: Forecasts | None
    own: Track
    baselines: dict[str, Track]  # the first is the one to beat
    benchmark: Benchmark | None

    @property
    def tracks(self) -> dict[str, Track]:
        return {"strategy": self.own, **self.baselines}


def simulate(
    plan: Plan, portfolio: PortfolioSettings, forecasts: Forecasts | None = None, record_risk: bool = False
) -> Track:
    """Decide on each row from what the ledger holds there."""
    market, rows, loop = plan.market, plan.decisions, DecisionLoop(plan, portfolio)
    fallbacks, volatility = Counter[str](), []
    record_risk &= plan.strategy.believed.volatility is not None
    steps = list(enumerate(expectations(plan, forecasts)))
    if portfolio.decides_in_one_step and not record_risk:
        loop.targets[:], fallback = portfolio.decide(plan.situation(rows, np.empty(0), None, {}, portfolio))
        if not fallback:  # which would have to be counted row by row
            loop.ledger.release()
            steps = []
    for index, expectation in steps:
        situation = loop.build_situation(index, expectation)
        if fallback := loop.decide(index, situation):
            fallbacks[fallback] += 1
        if record_risk:
            volatility.append(situation.beliefs.volatility)
    backtest, labels = loop.ledger.finish(), (market.dates[rows], market.assets)
    assumed = pd.DataFrame(np.array(volatility), *labels) if record_risk else None
    targets = pd.DataFrame(loop.targets, *labels, copy=False)
    return Track(targets, backtest, dict(fallbacks), backtest.metrics, assumed, tuple(sorted(loop.ledger.cancelled)))


def equal_weights(plan: Plan) -> Track:
    return simulate(plan, PortfolioSettings(rule="equal", band=plan.strategy.portfolio.band))


def buy_and_hold(plan: Plan) -> Track:
    return equal_weights(plan.left_alone())


def compare(
    plan: Plan, forecasts: Forecasts | None, only: Collection[str] | None = None, benchmark: Benchmark | None = None
) -> Comparison:
    """With every baseline that applies, or `only` some. `benchmark` takes the place of the one that would be chosen."""
    strategy, prior = plan.strategy, plan.strategy.believed.prior.track

    def wanted(name: str) -> bool:
        return only is None or name in only

    fed = [name for name in dict.fromkeys([prior, HistoricalMean.track]) if forecasts and wanted(name)]
    # Each track gets a fresh rule. A function itself runs the strategy's, so what it records is of that one.
    portfolio, twins = strategy.detached(functions=False).portfolio, [strategy.detached().portfolio for _ in fed]
    track = run_from_initial_state(portfolio, partial(simulate, plan, forecasts=forecasts, record_risk=True))
    own, baselines = _scored(track, forecasts), {}
    benchmark = benchmark or benchmark_for(plan, own.targets)
    evenly = cache(partial(equal_weights, plan))
    if benchmark and wanted("benchmark"):
        rival = evenly() if benchmark.kind == "equal" else simulate(*benchmark_plan(plan, benchmark))
        baselines["benchmark"] = _scored(rival, None)
    if wanted("buy_and_hold"):
        baselines["buy_and_hold"] = _scored(buy_and_hold(plan), forecasts, always_long=True)
    for name, twin in zip(fed, twins, strict=True):
        assert forecasts is not None
        its_plan, unskilled = (
            (plan, forecasts.without_model()) if name == prior else under_prior(plan, HistoricalMean())
        )
        baselines[name] = _scored(simulate(its_plan, twin, unskilled), unskilled, prior=forecasts.baseline)
    if wanted("equal_weights") and len(plan.market.assets) > 1:
        equal = _scored(evenly(), forecasts, always_long=True)
        if portfolio.chosen_name != "equal" or not equal.targets.equals(own.targets):
            baselines["equal_weights"] = equal
    return Comparison(plan, forecasts, own, baselines, benchmark)


def _scored(
    track: Track, forecasts: Forecasts | None, always_long: bool = False, prior: pd.DataFrame | None = None
) -> Track:
    """With the measures of its forecasts. Always long is a side and no number, so it has no squared error."""
    forecast = outcome = baseline = np.empty(0)
    if forecasts is not None:
        forecast, outcome, baseline = (t.to_numpy() for t in (forecasts.values, forecasts.outcomes, forecasts.baseline))
    if prior is not None:
        baseline = prior.to_numpy()
    if always_long:
        forecast, baseline = forecast * 0 + 1, baseline * np.nan
    horizon, per_year = forecasts.horizon if forecasts else 1, track.backtest.periods_per_year
    measures = {
        "hit_rate": metrics.hit_rate(forecast, outcome),
        "realized_potential": metrics.realized_potential(forecast, outcome),
        **track.metrics,
        "average_yearly_profit": metrics.average_yearly_profit(forecast, outcome, horizon, per_year),
        "out_of_sample_r2": metrics.out_of_sample_r2(forecast, outcome, baseline),
    }
    return replace(track, metrics=measures)
