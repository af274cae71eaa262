"""`forecast`: returns as departures from the strategy's prior, and what each decision then expects."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from allocator.beliefs.beliefs import Expectation
from allocator.beliefs.priors import Past, Prior
from allocator.errors import InputError
from allocator.forecast.forecasts import Forecasts, holding_years
from allocator.forecast.inputs import build_inputs
from allocator.forecast.samples import Target
from allocator.forecast.volatility import HALF_LIVES
from allocator.forecast.walk_forward import Progress, walk_forward
from allocator.portfolio.markowitz import Markowitz
from allocator.simulation.plan import Plan
from allocator.simulation.viewing import with_views
from allocator.view import View


def forecast(plan: Plan, jobs: int = 1, progress: Progress | None = None) -> Forecasts | None:
    """None if the strategy makes no forecasts."""
    strategy, market, history = plan.strategy, plan.market, plan.history
    if history is None or (settings := strategy.forecasting) is None:
        return None
    prior, cash, horizons = strategy.believed.prior, _included_cash(plan), market.periods_per_year / plan.horizon
    past = _pasts(plan)

    @cache
    def on_row(row: int) -> np.ndarray:
        mean, error = (_by_asset(plan, part) for part in prior.estimate(View(market, row), past(row)))
        return np.array([mean + cash[row], error], dtype=float) / horizons

    def baseline(fitted_on: int, rows: np.ndarray) -> np.ndarray:
        if prior.at_fits_only or (prior.slow and (rows < fitted_on).all()):
            return np.broadcast_to(on_row(fitted_on)[:, None], (2, len(rows), len(market.assets)))
        return np.stack([on_row(row) for row in rows], axis=1)

    inputs = partial(build_inputs, market, settings.inputs, settings.signals, settings.lookbacks)
    target = Target(history, baseline, inputs, trusted=not prior.at_fits_only)
    found = walk_forward(target, plan.decisions, plan.refit_every, settings, strategy.seed, jobs, progress)
    found = _as_given(plan, found, settings.given) if settings.given else found
    return with_views(plan, found, cash) if strategy.believed.views else found


def under_prior(plan: Plan, prior: Prior) -> tuple[Plan, Forecasts | None]:
    """The plan of an investor who believes this prior, and has neither a model nor views."""
    strategy, settings = plan.strategy, plan.strategy.forecasting
    assert settings is not None
    beliefs = strategy.believed.replace(prior=prior, views=())
    plan = replace(
        plan,
        strategy=strategy.replace(
            beliefs=beliefs, forecast=settings.replace(model="mean", network={}, given=None, lookbacks=None)
        ),
    )
    return plan, forecast(plan)


def expectations(plan: Plan, forecasts: Forecasts | None) -> list[Expectation] | list[None]:
    """One for each decision."""
    if forecasts is None:
        return [None] * len(plan.decisions)
    per_year, values = plan.market.periods_per_year, forecasts.values.to_numpy()
    cash, error = _included_cash(plan)[plan.decisions], np.hypot(forecasts.baseline_error, forecasts.spread).to_numpy()
    # Steadied weights are near their usual level all along, so a trade lasts only as long as a departure from it.
    steadied = plan.strategy.believed.prior.steadied
    moving = values - forecasts.values.expanding().mean().to_numpy() if steadied else values
    lasting = holding_years(moving, plan.decisions, max(plan.horizon, round(plan.rows_per_decision)), per_year)
    mean = values * per_year / plan.horizon - cash[:, None]
    made = partial(Expectation, steadied=steadied)
    prior_error = forecasts.baseline_error.to_numpy() * per_year / plan.horizon
    return list(map(made, mean, error * per_year / plan.horizon, lasting, cash, prior_error))


def latest_parts(plan: Plan, forecasts: Forecasts) -> pd.DataFrame:
    """By asset, the named shares of the last decision's yearly expected return."""
    row, prior, horizons = plan.decisions[-1], plan.strategy.believed.prior, plan.market.periods_per_year / plan.horizon
    believed = forecasts.baseline.iloc[-1].to_numpy() * horizons - _included_cash(plan)[row]
    viewed = np.zeros(len(believed)) if forecasts.viewed is None else forecasts.viewed.shifts[-1] * horizons
    parts = (
        {"Prior": believed - viewed} if prior.at_fits_only else prior.parts(View(plan.market, row), _pasts(plan)(row))
    )
    parts = {name: _by_asset(plan, part) for name, part in parts.items()} | {"Views": viewed}
    parts["Forecast"] = (forecasts.values - forecasts.baseline).iloc[-1].to_numpy() * horizons
    parts["Cash"] = np.full(len(believed), _included_cash(plan)[row])
    return pd.DataFrame(parts, plan.market.assets).where(forecasts.values.iloc[-1].notna(), axis=0)


def _by_asset(plan: Plan, values: np.ndarray) -> np.ndarray:
    """A user's prior may also answer by name, or with one number for all."""
    return values if isinstance(values, np.ndarray) else pd.Series(values, plan.market.assets).to_numpy()


def _pasts(plan: Plan) -> Callable[[int], Past]:
    market, history, cash = plan.market, plan.history, _included_cash(plan)
    assert history is not None
    per_year, returns, horizons = (
        market.periods_per_year,
        market.observed_returns,
        market.periods_per_year / plan.horizon,
    )
    usual, recent = map(returns.compute_exponential_variance, (5 * per_year, HALF_LIVES[market.frequency]))
    growth = np.nancumsum(np.log1p(np.maximum(returns.values, -0.999)), axis=0)

    def past(row: int) -> Past:
        mean, deviation, count = history.moments(row)
        window = mean * horizons - cash[row], deviation * horizons**0.5, count / per_year
        last_year = growth[row] - growth[max(row - round(per_year), 0)]
        return Past(
            *window,
            np.sqrt(usual[row] * per_year),
            np.sqrt(recent[row] * per_year),
            last_year,
            partial(plan.beliefs, row),
        )

    return past


def _as_given(plan: Plan, forecasts: Forecasts, signal: str) -> Forecasts:
    """An asset without a given forecast has none, and no prior either, so that the two are compared alike."""
    given = plan.market.fields[signal].iloc[plan.decisions].where(forecasts.baseline.notna())
    size, usual = (
        float(np.nanmedian(np.abs(table))) if table.notna().any(axis=None) else np.nan
        for table in (given, forecasts.outcomes)
    )
    if size > 5 * usual and isinstance(plan.strategy.portfolio.rule, Markowitz):
        raise InputError(
            f"forecast.given is typically {size:.3g}, but returns over its {plan.horizon} row(s) are typically "
            f"{usual:.3g}. Markowitz needs a fraction over that horizon: "
            f'for percent, write given = "{signal} / 100".'
        )
    tables = {"baseline": forecasts.baseline.where(given.notna()), "shrinkage": given * 0 + 1, "spread": given * 0}
    return replace(forecasts, values=given, members=given.to_numpy()[None], **tables)


def _included_cash(plan: Plan) -> np.ndarray:
    """On each row, the yearly rate by which a forecast exceeds a return over cash."""
    settings, rates = plan.strategy.forecasting, plan.market.cash_rates.to_numpy()
    return rates if settings is not None and settings.outcome == "total" else np.zeros(len(rates))
