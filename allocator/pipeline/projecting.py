"""`project`: will the money last?"""

import datetime
import numbers
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.beliefs.priors import RiskPremium
from allocator.data.sources import Data
from allocator.errors import InputError, listing
from allocator.evidence import projection
from allocator.evidence.projection import Outcomes, Outlook, Past
from allocator.folders import write_results
from allocator.forecast.walk_forward import Progress
from allocator.ledger.ledger import Backtest
from allocator.pipeline.run import Run, manifest, run_study
from allocator.pipeline.study import StrategySource, as_strategy, open_study
from allocator.report.blocks import Page, Shown
from allocator.simulation.leak_detection import detect_leaks
from allocator.storage import json_text

PROJECTION_FORMAT = 1
MOST_YEARS, MOST_PATHS = 100, 200_000
PERCENTILES = (5, 10, 25, 50, 75, 90, 95)

_FEWEST_STEPS, _FEWEST_YEARS = 10, 2


@dataclass(frozen=True, repr=False)
class Projection(Outlook, Shown):
    """Money is at the prices of the start, if the account has an inflation."""

    run: Run  # the backtest, without the flows and at the account's usual size

    @property
    def success_rate(self) -> float:
        """The share of paths on which every withdrawal was paid."""
        return self.own.success_rate

    @property
    def safe_withdrawal(self) -> float:
        """The regular withdrawals, a year, that nine paths in ten can pay."""
        return self.own.safe_withdrawal

    @property
    def percentiles(self) -> pd.DataFrame:
        """Of the value, by year."""
        return self.own.value_percentiles[list(PERCENTILES)].rename_axis("year")

    @cached_property
    def notes(self) -> list[str]:
        notes = []
        if unused := self.schedule.unused:
            notes.append(f"Flows with no date in the {self.years} years ahead, so never made: {listing(unused, 4)}.")
        return notes + self.run.notes

    @cached_property
    def page(self) -> Page:
        from allocator.report.projection_page import projection_page

        comparison = self.run.comparison
        leaks = [leak.description for leak in detect_leaks(comparison.plan, comparison.own)]
        return projection_page(self, comparison, self.notes, leaks)

    def __repr__(self) -> str:
        chance = f"{self.success_rate:.1%} of the paths last {self.years} years"
        return f"{self.run.study.strategy.name}: {chance}\n{self.percentiles.round()}"

    def save(self, folder: str | os.PathLike[str]) -> Path:
        starts = self.starts
        whole = starts[starts["years"] == self.years]
        summary = {
            "format": PROJECTION_FORMAT,
            **_summary(self.own),
            "years": self.years,
            "paths": len(self.own.ran_out),
            "start": self.start.date(),
            "in_todays_money": self.account.inflation is not None,
            "expected_return": self.past.growth - self.lowered_by,
            "standard_error": self.past.error,
            "percentiles": self.percentiles.to_dict("list"),
            "baselines": {name: _summary(one) for name, one in list(self.outcomes.items())[1:]},
            "with_lower_return": {f"{by:g}": _summary(one) for by, one in self.variants.items()},
            "without_error_in_mean": _summary(self.certain),
            "historical_success_rate": whole["ran_out_after"].isna().mean(),
            "historical_starts": starts.assign(start=starts.index.date).to_dict("records"),
        }
        study = self.run.study
        details: dict[str, Any] = manifest(study, self.run.comparison.plan) | {"notes": self.notes}
        details["settings"]["account"] = self.account.model_dump(by_alias=True, exclude_none=True)
        files = {"projection.html": self.page.html(), "projection.json": json_text(summary)}
        return write_results(folder, files, details, study.paths)


def _summary(outcomes: Outcomes) -> dict[str, float]:
    return {
        "success_rate": outcomes.success_rate,
        "safe_withdrawal": outcomes.safe_withdrawal,
        "median_final_value": float(np.median(outcomes.values[-1])),
    }


def project(
    strategy: StrategySource,
    data: Data = None,
    *,
    years: int,
    lower_by: float = 0.0,
    paths: int = 10_000,
    start: str | datetime.date | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Projection:
    """Follow the strategy's `[account]` for `years` from `start`, by default today, along resampled returns.

    `lower_by` is a fraction to take off the yearly return. The other keywords are those of `run`.
    """
    for name, count, least, most in (("years", years, 1, MOST_YEARS), ("paths", paths, 100, MOST_PATHS)):
        if not isinstance(count, numbers.Integral) or not least <= count <= most:
            raise InputError(f"{name} is {count}, but it must be a whole number from {least} to {most:,}.")
    if not 0 <= lower_by <= 0.3:
        raise InputError(f"The return is to be lowered by {lower_by:g}, but that must be from 0 to 0.3: 2% is 0.02.")
    today = periods.day_or_today(start, "start")
    if (account := as_strategy(strategy).account) is None:
        raise InputError(
            "A projection needs money to follow. Add [account] with start_value = 500000 and, for an income, "
            'flows = [{ amount = -1500, every = "monthly" }].'
        )
    study = open_study(strategy, data, **changes)
    size = projection.schedule_flows(account, today, years, 12).usual_size
    run = run_study(study.with_account(account.model_copy(update={"flows": (), "start_value": size})), jobs, progress)
    own, (rival, baseline) = run.comparison.own.backtest, next(iter(run.baselines.items()))
    if own.ruined:
        raise InputError(f"The backtest loses everything on {own.wealth.index[-1]:%Y-%m-%d}, so it has no future.")
    past, seed = _past(own), study.strategy.seed
    schedule = projection.schedule_flows(account, today, years, past.per_year)

    def outcomes(past: Past, lower: float, with_error: bool = True, by_year: bool = False) -> Outcomes:
        steps = projection.resampled(past.lowered(lower), schedule.steps, paths, seed, with_error)
        return projection.follow(schedule, steps, paths, by_year)

    tracks = {"strategy": outcomes(past, lower_by, by_year=True)}
    if not baseline.backtest.ruined:
        tracks[rival] = outcomes(_past(baseline.backtest), lower_by)
    luck = _beyond_usual(own, past) if run.comparison.plan.market.has_cash_rate else 0.0
    return Projection(
        account=account,
        start=today,
        schedule=schedule,
        past=past,
        lowered_by=lower_by,
        outcomes=tracks,
        variants={more: outcomes(past, lower_by + more) for more in (0.01, 0.02)},
        certain=outcomes(past, lower_by, with_error=False),
        modest=(past.growth - luck, outcomes(past, luck)) if luck > lower_by + 0.002 else None,
        history=projection.follow(schedule, projection.replayed(past, schedule.steps), len(past.real)),
        run=run,
    )


def _past(backtest: Backtest) -> Past:
    """By whole months, or by the data's own rows if those are longer."""
    statement, dates = backtest.statement, pd.DatetimeIndex(backtest.wealth.index)
    assert statement is not None
    level = np.ones(len(dates)) if statement.price_level is None else statement.price_level.to_numpy()
    rows, per_year = periods.decision_rows(dates, "monthly"), min(periods.PER_YEAR[periods.infer_frequency(dates)], 12)
    ends, logs = dates[rows], np.log([backtest.wealth.to_numpy() / level, level])[:, rows]
    days = periods.day_numbers(ends)
    count = round((days[-1] - days[0]) / periods.DAYS_A_YEAR * per_year) if len(days) else 0
    if count < max(_FEWEST_STEPS, _FEWEST_YEARS * per_year):
        raise InputError(
            f"Too little history: the backtest runs from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, but a projection "
            f"needs {_FEWEST_YEARS} years and {_FEWEST_STEPS} returns. Supply more data."
        )
    if count != len(days) - 1:  # rows are missing, or are no whole months apart
        even = np.linspace(days[0], days[-1], count + 1)
        logs = np.array([np.interp(even, days, values) for values in logs])
        ends = pd.DatetimeIndex(even.round().astype("datetime64[D]"))
    real, inflation = np.diff(logs)
    return Past(real, inflation, ends, per_year)


def _beyond_usual(backtest: Backtest, past: Past) -> float:
    """The part of the yearly return that came from a Sharpe ratio above the default prior's."""
    measures = backtest.metrics
    beyond = np.nan_to_num((measures["sharpe_ratio"] - RiskPremium().sharpe) * measures["volatility"])
    return float((1 + past.growth) * -np.expm1(-beyond))
