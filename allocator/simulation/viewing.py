"""An investor's views on each decision, and the notes on what they did."""

from dataclasses import replace
from itertools import compress

import numpy as np

from allocator.beliefs.beliefs import Expectation
from allocator.beliefs.views import shifts
from allocator.forecast.forecasts import Forecasts, Viewed
from allocator.simulation.plan import Plan


def with_views(plan: Plan, forecasts: Forecasts, cash: np.ndarray) -> Forecasts:
    """Views move the prior as they do the forecasts, so that no model is credited with them.

    `cash` is the yearly rate that a forecast on each row includes.
    """
    horizons = plan.market.periods_per_year / plan.horizon
    both = np.stack([forecasts.values, forecasts.baseline], axis=1)
    views, moved = plan.strategy.believed.views, np.zeros(both.shape)
    applied = np.zeros((len(both), len(views)), dtype=bool)
    for place, row in enumerate(plan.decisions):
        means = both[place] * horizons - cash[row]
        risk = plan.beliefs(row, Expectation(means[0], 0 * means[0]))
        applied[place] = [view.applies(risk) for view in views]
        moved[place] = shifts(list(compress(views, applied[place])), risk, means) / horizons
    values, baseline, members = forecasts.values + moved[:, 0], forecasts.baseline + moved[:, 1], forecasts.members
    viewed = Viewed(moved[:, 1], applied)
    return replace(forecasts, values=values, baseline=baseline, members=members + moved[:, 0], viewed=viewed)


def notes_on_beliefs(plan: Plan, forecasts: Forecasts | None, live: bool = False) -> list[str]:
    """What became of the views, and of beliefs that nothing reads. `live` asks about the last decision alone."""
    stated, dates = plan.strategy.beliefs, plan.market.dates[plan.decisions]
    if forecasts is None or not plan.strategy.portfolio.reads_forecasts:
        unread = stated.views or plan.strategy.believed.prior != plan.strategy.usual_prior
        return ["The prior and any views move no weight, since the rule reads no expected returns."] if unread else []
    notes, needs = [], "It needs a decision within its dates, and enough history of its assets."
    for view, applied in zip(stated.views, () if forecasts.viewed is None else forecasts.viewed.applied.T, strict=True):
        if not (applied[-1] if live else applied.any()):
            notes.append(f"A view has no effect {'on' if live else 'up to'} {dates[-1]:%Y-%m-%d}: {view}. {needs}")
        elif not live:
            caution = "If it was formed after its date, what it gained is hindsight."
            notes.append(f"A view held at {applied.sum()} of {len(dates)} decisions: {view}. {caution}")
    return notes
