"""The page of a run or an audit."""

from collections.abc import Mapping, Sequence

from allocator import metrics
from allocator.errors import counted
from allocator.evidence.assessment import Assessment, LuckTest
from allocator.ledger.ledger import Backtest
from allocator.report import forecasting, formats, money, performance, research
from allocator.report.assumptions import assumptions, prior_name
from allocator.report.blocks import Block, Notes, Page, Section, Table
from allocator.report.evidence import evidence_section, rival_name, verdict
from allocator.report.holdings import holdings_section
from allocator.report.sources import sources_section
from allocator.report.words import strategy_in_words
from allocator.simulation.tracks import Comparison


def run_page(
    comparison: Comparison,
    layers: Mapping[str, Backtest],
    notes: Sequence[str],
    found: Assessment,
    luck: LuckTest | None,
    factors: str | None,
) -> Page:
    """`factors` says where the factors' returns came from, if there are any."""
    plan, forecasts, own = comparison.plan, comparison.forecasts, comparison.own.backtest
    tracks, prior = {formats.TRACKS[name]: track for name, track in comparison.tracks.items()}, prior_name(plan)
    returns = {name: track.backtest.returns for name, track in tracks.items()}
    excess = {name: track.backtest.returns - track.backtest.cash_returns for name, track in tracks.items()}
    benchmark, measures = comparison.benchmark.name if comparison.benchmark else "", {}
    against = "benchmark" if comparison.benchmark and comparison.benchmark.kind != "cash" else "buy_and_hold"
    for name, track in tracks.items():
        alpha, beta = metrics.alpha_beta(excess[name], excess[formats.TRACKS[against]], own.periods_per_year)
        measures[name] = track.metrics | {"alpha": alpha, "beta": beta}

    keys, caption = list(formats.SUMMARY[2:]), "After costs; small figures are 95% intervals."
    if forecasts is not None:
        keys = [*formats.SUMMARY, "out_of_sample_r2"]
    statements = {name: track.backtest.statement for name, track in tracks.items() if track.backtest.statement}
    if statements:
        keys.insert(keys.index("annualized_return") + 1, "money_weighted_return")
    has_flows = bool(own.statement and own.statement.flows.any())
    if has_flows:
        caption += f" {performance.FLOWS_CAVEAT}"
    wealth, wide = {name: track.backtest.wealth for name, track in tracks.items()}, len(tracks) > 3
    opening: list[Block] = [
        formats.measure_table("Results beside the baselines", measures, keys, found.intervals, caption, wide, prior),
        performance.growth(wealth),
        *([performance.relative_growth(wealth)] if wide else []),
        _baselines(comparison),
        Notes("Read this first", notes),
    ]
    sections = [
        Section("", opening),
        money.money_section(statements, measures),
        performance.calendar_section(returns, measures, own.periods_per_year),
        performance.risk_section(
            returns, plan.market.cash_returns, measures, own.pace, formats.TRACKS[against], has_flows
        ),
        sources_section(comparison, layers),
        evidence_section(found, luck, prior, benchmark),
        research.signals_section(found.signals),
        research.factors_section(found.factors, factors),
        holdings_section(own, plan),
        *(() if forecasts is None else forecasting.forecast_sections(forecasts, prior, plan)),
        Section("How this was worked out", [assumptions(plan)]),
    ]
    span, assets = f"{own.wealth.index[0]:%Y-%m-%d} to {own.wealth.index[-1]:%Y-%m-%d}", len(plan.market.assets)
    subtitle = f"{span}; {counted(assets, 'asset')}; {own.periods_per_year:.4g} periods a year"
    judged = verdict(found, own.metrics["sharpe_ratio"], own.ruined, luck, prior, benchmark)
    if own.statement and not found.leaks:
        judged = money.with_money(judged, own.statement)
    rival = next(iter(comparison.baselines))
    named, holds = rival_name(rival, benchmark), _holds(comparison)[rival].rstrip(".").replace("Equal ", "equal ")
    is_plain = comparison.benchmark is not None and comparison.benchmark.kind in ("series", "cash")
    against = f"It is measured against {named}{'' if is_plain else f' ({holds})'}."
    return Page(plan.strategy.name, subtitle, judged, sections, f"{strategy_in_words(plan)} {against}")


def _holds(comparison: Comparison) -> dict[str, str]:
    chosen = "in the universe" if comparison.plan.strategy.universe else "with a price"
    return {
        "benchmark": comparison.benchmark.holds if comparison.benchmark else "",
        "buy_and_hold": f"Equal amounts of every asset {chosen} at the start, never rebalanced.",
        "prior": "The strategy's own rule, fed the returns to expect with no forecast, and any views.",
        "historical_mean": "The strategy's own rule, fed each asset's mean return so far in place of the forecasts.",
        "equal_weights": f"Equal amounts of every asset {chosen}, rebalanced on the strategy's dates.",
    }


def _baselines(comparison: Comparison) -> Table:
    holds = _holds(comparison)
    rows = [(formats.TRACKS[name], holds[name]) for name in comparison.baselines]
    return Table("What each baseline holds", (), rows, "The verdict is against the first.", wide=True, prose=True)
