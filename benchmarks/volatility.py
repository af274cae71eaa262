"""QLIKE of next month's variance over that of an exponential average, walking forward. Needs the peers' environment."""

import warnings

import numpy as np
import pandas as pd
from arch import arch_model
from common import arguments, table
from joblib import Parallel, delayed
from scipy.optimize import nnls
from universes import Universe, eight, stocks

import allocator
from allocator.forecast.volatility import qlike

PRIOR_ALONE = {"forecast": {"model": "mean"}, "portfolio": {"rule": "markowitz"}}


def har(squares: pd.Series, outcomes: pd.Series, rows: np.ndarray, wait: int, daily: bool) -> np.ndarray:
    """Corsi's regression on three trailing means, with no negative coefficient, fitted once a year."""
    means = np.column_stack([squares.rolling(span).mean() for span in ((1, 5, 22) if daily else (1, 3, 12))])
    inputs, forecasts = np.column_stack([np.full(len(means), 1e-6), means]), np.full(len(rows), np.nan)
    for first in range(0, len(rows), 12):
        known = np.flatnonzero(np.isfinite(inputs.sum(axis=1) + outcomes.to_numpy())[: rows[first] - wait + 1])
        if len(known) >= 24:
            forecasts[first : first + 12] = (
                inputs[rows[first : first + 12]] @ nnls(inputs[known], outcomes.iloc[known])[0]
            )
    return forecasts


def garch(returns: pd.Series, rows: np.ndarray, horizon: int, delay: int) -> np.ndarray:
    """GARCH(1,1) by the arch package, fitted once a year."""
    forecasts, returns = np.full(len(rows), np.nan), returns.dropna()
    for first in range(0, len(rows), 12):
        past, block = returns.loc[: rows[first]], rows[first : first + 12]
        if len(past) < 24:
            continue
        model = arch_model(returns.loc[: block[-1]].to_numpy() / past.std(), mean="Zero", rescale=False)
        with warnings.catch_warnings(action="ignore"):
            fit = model.fit(last_obs=len(past), disp="off", show_warning=False)
            ahead = fit.forecast(horizon=delay + horizon, start=len(past) - 1).variance.iloc[:, delay:].mean(axis=1)
        forecasts[first : first + 12] = ahead.set_axis(returns.index[ahead.index]).reindex(block) * past.var()
    return forecasts


def ratios(universe: Universe, seeds: int) -> dict[str, float]:
    strategy = universe.strategy | PRIOR_ALONE
    runs = [allocator.run(strategy, universe.data, seed=seed, jobs=1) for seed in range(seeds)]
    window = allocator.run(strategy | {"beliefs": {"volatility": "window"}}, universe.data).volatility
    plan = runs[0].comparison.plan
    rows, per_year, daily = plan.decisions, plan.market.periods_per_year, plan.market.frequency == "daily"
    returns = pd.DataFrame(plan.market.excess_returns)
    outcomes = (returns**2).rolling(plan.horizon).mean().shift(-plan.horizon - plan.delay)
    rivals = {
        "HAR": np.column_stack(
            [har(returns[i] ** 2, outcomes[i], rows, plan.horizon + plan.delay, daily) for i in returns]
        ),
        "GARCH": np.column_stack([garch(returns[i], rows, plan.horizon, plan.delay) for i in returns]),
        "Window": window.to_numpy() ** 2 / per_year,
    }
    scored = np.where(np.all([forecast > 0 for forecast in rivals.values()], axis=0), outcomes.iloc[rows], np.nan)

    def ratio(forecasts: np.ndarray, half_life: int = 21 if daily else 6, part: slice = slice(None)) -> float:
        average = (returns**2).ewm(halflife=half_life).mean().to_numpy()[rows]
        return qlike(forecasts[part], scored[part]) / qlike(average[part], scored[part])

    def learned(**options: object) -> float:
        return float(np.median([ratio(run.volatility.to_numpy() ** 2 / per_year, **options) for run in runs]))

    return {
        "Learned": learned(),
        "First half": learned(part=slice(len(rows) // 2)),
        "Second half": learned(part=slice(len(rows) // 2, None)),
        **{name: ratio(forecasts) for name, forecasts in rivals.items()},
        "Learned, over a half-life of one month": learned(half_life=plan.horizon),
    }


def main() -> None:
    options = arguments(__doc__, seeds=5, data=True).parse_args()
    universes = eight(options.data) | {"20 stocks": stocks(options.data)}
    found = pd.DataFrame(
        Parallel(-1)(delayed(ratios)(one, options.seeds) for one in universes.values()), list(universes)
    )
    means = {"**Four daily**": found.iloc[:4].mean(), "**All eight**": found.iloc[:8].mean()}
    found = pd.concat([found.iloc[:8], pd.DataFrame(means).T, found.iloc[8:]])
    table(["", *found], ([name, *(f"{value:.2f}" for value in row)] for name, row in found.iterrows()))


if __name__ == "__main__":
    main()
