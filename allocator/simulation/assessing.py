"""`assess`: the evidence that every run gets."""

from dataclasses import replace

import numpy as np

from allocator import metrics
from allocator.data.factors import Factors
from allocator.evidence import bootstrap, edge, leaks, significance
from allocator.evidence.assessment import Assessment, Lead
from allocator.evidence.regression import regress
from allocator.forecast.forecasts import Forecasts
from allocator.simulation.leak_detection import detect_leaks
from allocator.simulation.plan import Plan
from allocator.simulation.signal_evaluation import evaluate_signals
from allocator.simulation.tracks import Comparison, Track


def assess(comparison: Comparison, factors: Factors | None = None) -> Assessment:
    plan, own, forecasts = comparison.plan, comparison.own, comparison.forecasts
    rivals = {name: track.backtest.returns.to_numpy() for name, track in comparison.baselines.items()}
    returns, cash = own.backtest.returns.to_numpy(), own.backtest.cash_returns
    invested = None if plan.market.has_cash_rate else own.backtest.holdings.to_numpy()[:-1].sum(axis=1)
    intervals, margins, doubted = bootstrap.return_intervals(returns, cash, rivals, own.backtest.pace, invested)
    leads = {
        name: Lead(
            gain(own, track),
            margins[name],
            break_even_bps=1e4 * edge.break_even_cost(own.backtest, track.backtest),
            is_baseline_ruined=track.backtest.ruined,
        )
        for name, track in comparison.baselines.items()
    }
    found = Assessment(
        intervals, leads, leaks=detect_leaks(plan, own), doubted=doubted, signals=evaluate_signals(comparison)
    )
    if factors is not None:
        bills = None if plan.market.has_cash_rate else factors.cash
        found = replace(found, factors=regress(own.backtest, factors.returns, bills))
    if plan.delay == 0 and (
        forecasts is not None or plan.strategy.portfolio.formulas or "rule" in plan.strategy.own_parts
    ):
        found = replace(found, likely_averages=likely_averages(plan))
    if forecasts is None:
        return found
    values, prior, outcomes = (frame.to_numpy() for frame in (forecasts.values, forecasts.baseline, forecasts.outcomes))
    p_values = {
        "pesaran_timmermann": significance.pesaran_timmermann(values, outcomes, forecasts.overlap).p_value,
        "clark_west": significance.clark_west(values, prior, outcomes, forecasts.overlap).p_value,
        "diebold_mariano": significance.diebold_mariano(values, prior, outcomes, forecasts.overlap).p_value,
    }
    intervals |= bootstrap.forecast_intervals(values, outcomes, forecasts.overlap) if intervals else {}
    return replace(found, intervals=intervals, p_values=p_values, members=_member_spread(forecasts))


def likely_averages(plan: Plan) -> list[str]:
    """The assets that behave like period averages, unless the strategy says how their series are sampled."""
    strategy, suspects = plan.strategy, leaks.undeclared_averages(plan.market)
    return [name for name in suspects if "sampling" not in strategy.facts(strategy.assets[name].column).stated()]


def gain(track: Track, baseline: Track) -> float:
    return edge.sharpe_gain(track.metrics["sharpe_ratio"], baseline.metrics["sharpe_ratio"])


def _member_spread(forecasts: Forecasts) -> dict[str, list[float]]:
    if len(forecasts.members) < 2:
        return {}
    outcomes, prior = forecasts.outcomes.to_numpy(), forecasts.baseline.to_numpy()
    scores = {
        "hit_rate": [metrics.hit_rate(one, outcomes) for one in forecasts.members],
        "realized_potential": [metrics.realized_potential(one, outcomes) for one in forecasts.members],
        "out_of_sample_r2": [metrics.out_of_sample_r2(one, outcomes, prior) for one in forecasts.members],
    }
    return {key: np.quantile(values, [0, 0.5, 1]).tolist() for key, values in scores.items()}
