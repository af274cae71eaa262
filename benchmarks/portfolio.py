"""The default portfolio beside equal weights and its peers, after 10 bp costs. Needs the peers' environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import arguments, table
from joblib import Parallel, delayed
from skfolio.optimization import HierarchicalRiskParity, MeanRisk
from universes import Universe, eight, others, sixty_forty

import allocator
from allocator import metrics
from allocator.ledger.ledger import Backtest
from allocator.portfolio.situation import Situation

DEFAULT = {"portfolio": {"rule": "markowitz"}}
HISTORICAL = DEFAULT | {"beliefs": {"prior": "historical", "volatility": "window"}}
LATER_STARTS = (1, 2, 3, 5)  # years
SPANS = ("Whole", "First half", "Second half")
EQUAL = "Equal weights"


def peer(optimizer: Callable[[], Any]) -> Callable[[Situation], np.ndarray]:
    """An skfolio optimizer as it comes, on our window of returns, for the assets that fill half of it or more."""

    def rule(situation: Situation) -> np.ndarray:
        window = situation["return"].iloc[-situation.beliefs.risk_model.window(situation.periods_per_year) :]
        chosen = situation.listed & (window.count() >= len(window) / 2).to_numpy()
        weights = np.zeros(len(chosen))
        weights[chosen] = optimizer().fit(window.loc[:, chosen].dropna()).weights_
        return weights

    return rule


def measures(backtest: Backtest) -> pd.DataFrame:
    """By span and measure."""
    count, per_year, found = len(backtest.returns), backtest.periods_per_year, {}
    for span, rows in zip(SPANS, (slice(None), slice(count // 2), slice(count // 2, None)), strict=True):
        returns = backtest.returns.to_numpy()[rows]
        excess = returns - backtest.cash_returns[rows]
        found[span] = {
            "sharpe": metrics.sharpe_ratio(excess, periods_per_year=per_year),
            "worth": metrics.certainty_equivalent(excess, periods_per_year=per_year),
            "growth": metrics.annualized_return(returns, periods_per_year=per_year),
            "drawdown": metrics.max_drawdown(returns),
            "turnover": backtest.turnover.to_numpy()[:-1][rows].mean() * per_year,
            "invested": backtest.holdings.to_numpy()[:-1][rows].sum(axis=1).mean(),
        }
    return pd.DataFrame(found).T


def over_seeds(universe: Universe, seeds: int) -> tuple[dict[str, pd.DataFrame], Any]:
    """Median measures of the default and its baselines, and its first decision."""
    runs = [allocator.run(universe.strategy | DEFAULT, universe.data, seed=seed, jobs=1) for seed in range(seeds)]
    names = {"Default": "strategy", "Its prior alone": "prior", EQUAL: "equal_weights"}
    medians = {
        label: pd.concat(measures(run.comparison.tracks[name].backtest) for run in runs).groupby(level=0).median()
        for label, name in names.items()
    }
    return medians, runs[0].weights.index[0].date()


def contest(universe: Universe, seeds: int) -> pd.DataFrame:
    """By portfolio and span."""
    found, start = over_seeds(universe, seeds)
    same_dates = universe.strategy | {"walk_forward": {"start": start}}
    rivals: dict[str, tuple[dict[str, Any], Any]] = {
        "Historical means and window": (HISTORICAL, None),
        "Inverse volatility, window": ({"beliefs": {"volatility": "window"}}, "inverse_volatility"),
        "skfolio's mean-risk": ({}, peer(MeanRisk)),
        "skfolio's HRP": ({}, peer(HierarchicalRiskParity)),
    }
    if {"equity", "bond"} <= allocator.Strategy(**universe.strategy).groups.keys():
        rivals["60/40"] = {}, sixty_forty
    for name, (settings, rule) in rivals.items():
        tried = range(seeds if rule is None else 1)  # only Markowitz reads the networks
        runs = (allocator.run(same_dates | settings, universe.data, rule=rule, seed=seed, jobs=1) for seed in tried)
        found[name] = pd.concat(measures(run.comparison.own.backtest) for run in runs).groupby(level=0).median()
    return pd.concat(found)


def started_later(universe: Universe, years: int, seeds: int) -> pd.DataFrame:
    """With the first years of data gone, and a stated start as much later."""
    strategy, later = universe.strategy, pd.DateOffset(years=years)
    first = allocator.run(strategy | {"portfolio": {"rule": "equal"}}, universe.data).comparison.plan.market.dates[0]
    changes = {"data": strategy.get("data", {}) | {"start": (first + later).date()}}
    if "walk_forward" in strategy:
        changes["walk_forward"] = {"start": (pd.Timestamp(strategy["walk_forward"]["start"]) + later).date()}
    return pd.concat(over_seeds(universe._replace(strategy=strategy | changes), seeds)[0])


def against_equal(results: pd.DataFrame, name: str, span: str) -> list[str]:
    """Means over the universes that have this portfolio."""
    own = results.xs((name, span), level=(1, 2))
    equal = results.xs((EQUAL, span), level=(1, 2)).loc[own.index]
    lead = own - equal
    return [
        f"{lead.sharpe.mean():+.2f}",
        f"{(lead.sharpe > 0).sum()} of {len(own)}",
        f"{100 * lead.worth.mean():+.1f}",
        f"{100 * lead.growth.mean():+.1f}",
        f"{(own.drawdown / equal.drawdown).mean():.2f}",
        f"{own.turnover.mean():.0%}",
        f"{own.invested.mean():.0%}",
    ]


def by_universe(results: pd.DataFrame) -> None:
    sharpe = results.sharpe.xs("Whole", level=2).unstack(sort=False).drop(columns="Its prior alone")
    leads = (results.xs("Default", level=1) - results.xs(EQUAL, level=1)).sharpe.unstack(sort=False)
    rows = (
        [name, *("" if np.isnan(x) else f"{x:.2f}" for x in row), *(f"{leads.loc[name, s]:+.2f}" for s in SPANS[1:])]
        for name, row in sharpe.iterrows()
    )
    table(["Sharpe ratio", *sharpe, "Lead, first half", "Lead, second half"], rows)


def main() -> None:
    options = arguments(__doc__, seeds=5, data=True).parse_args()
    header = ["Sharpe ratio", "Ahead on", "Certainty equivalent", "Return", "Drawdown", "Turnover", "Invested"]

    def on_each(universes: dict[str, Universe], work: Any, *more: int) -> pd.DataFrame:
        calls = (delayed(work)(universe, *more, options.seeds) for universe in universes.values())
        return pd.concat(Parallel(-1)(calls), keys=list(universes))

    universes = eight(options.data)
    results = on_each(universes, contest)
    rows = [[f"Default, {span.lower()}", *against_equal(results, "Default", span)] for span in SPANS]
    for years in LATER_STARTS:
        later = on_each(universes, started_later, years)
        rows.append([f"Default, without the first {years} y", *against_equal(later, "Default", "Whole")])
    rivals = results.index.unique(level=1).drop(["Default", EQUAL])
    rows += [[name, *against_equal(results, name, "Whole")] for name in rivals]
    unseen = on_each(others(options.data), contest)
    rows += [[f"Other universes, {span.lower()}", *against_equal(unseen, "Default", span)] for span in SPANS]
    table(["Against equal weights", *header], rows)
    by_universe(pd.concat([results, unseen]))


if __name__ == "__main__":
    main()
