"""`layers`: a result built up from equal weights, one part of the strategy at a time."""

from allocator.beliefs.priors import RiskPremium
from allocator.ledger.ledger import Backtest
from allocator.portfolio.settings import PortfolioSettings
from allocator.simulation.forecasting import under_prior
from allocator.simulation.tracks import Comparison, equal_weights, simulate


def layers(comparison: Comparison) -> dict[str, Backtest]:
    """Each includes those before it, and only the last pays costs. Empty if there is nothing to tell apart."""
    plan, own = comparison.plan, comparison.own
    portfolio, prior = plan.strategy.portfolio, plan.strategy.believed.prior
    uses_forecasts = comparison.forecasts is not None and portfolio.reads_forecasts
    if not (uses_forecasts or portfolio.estimates_risk):
        return {}
    tracks = {"equal_weights": comparison.baselines.get("equal_weights") or equal_weights(plan)}
    if portfolio.is_scaled and not portfolio.rule.estimates_risk:
        scaled = {
            key: getattr(portfolio, key) for key in ("asset_volatility", "target_volatility", "max_leverage", "band")
        }
        tracks["risk_model"] = simulate(plan, PortfolioSettings(rule="equal", **scaled))
    elif portfolio.rule.estimates_risk and uses_forecasts:
        flat, forecasts = under_prior(plan, (prior if isinstance(prior, RiskPremium) else RiskPremium()).flat())
        tracks["risk_model"] = simulate(flat, plan.strategy.detached().portfolio, forecasts)
    elif portfolio.rule.estimates_risk and portfolio.formulas:
        tracks["risk_model"] = simulate(plan, PortfolioSettings(rule="inverse_volatility", band=portfolio.band))
    elif portfolio.rule.estimates_risk:
        tracks["risk_model"] = own
    if uses_forecasts:
        tracks |= {"prior": comparison.baselines[prior.track], "forecasts": own}
    elif not tracks["risk_model"].targets.equals(own.targets):
        tracks["rule"] = own
    return {name: track.backtest.without_costs() for name, track in tracks.items()} | {"costs": own.backtest}
