"""`audit`: a run, retrained on surrogate data to test for luck, and rerun without its future."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from allocator.data.panels import changed_after
from allocator.data.sources import Data
from allocator.errors import InputError
from allocator.evidence import leaks
from allocator.evidence.assessment import Assessment, LuckTest
from allocator.evidence.surrogates import SHUFFLES, luck_p_value, stopping_point, surrogate
from allocator.forecast.forecasts import Forecasts
from allocator.forecast.walk_forward import Progress
from allocator.periods import infer_frequency
from allocator.pipeline.parallel import run_tasks
from allocator.pipeline.run import Run, run_study
from allocator.pipeline.study import StrategySource, Study, open_study
from allocator.simulation.assessing import assess, gain
from allocator.simulation.benchmarks import Benchmark
from allocator.simulation.forecasting import forecast
from allocator.simulation.plan import Plan, schedule
from allocator.simulation.risk import forecast_risk
from allocator.simulation.tracks import Comparison, Track, compare, simulate
from allocator.storage import json_text

AUDIT_FORMAT = 1
MOST_SHUFFLES = 100_000
_CHECKED_AT = (0.3, 0.6, 0.9)  # of the way through the decisions

Stages = dict[str, pd.DataFrame]


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(Run):
    luck: LuckTest = field()
    differences: tuple[leaks.Leak, ...]  # found by rerunning
    checked: tuple[pd.Timestamp, ...]

    @property
    def p_value(self) -> float:
        return self.luck.p_value

    @property
    def look_ahead(self) -> bool:
        return bool(self.evidence.leaks)

    @cached_property
    def evidence(self) -> Assessment:
        found = assess(self.comparison, self.study.factors)
        return replace(found, leaks=[*self.differences, *found.leaks], out_of_reach=_out_of_reach(self.study))

    def files(self) -> dict[str, str | bytes]:
        summary = {
            "format": AUDIT_FORMAT,
            "look_ahead": self.look_ahead,
            "p_value": self.p_value,
            "leaks": [leak._asdict() | {"date": leak.date and leak.date.date()} for leak in self.evidence.leaks],
            "out_of_reach": self.evidence.out_of_reach,
            "checked_dates": [date.date() for date in self.checked],
            "warnings": self.warnings,
            "baseline": self.luck.baseline,
            "sharpe_gain": self.luck.gain,
            "stopped_early": self.luck.stopped_early,
            "surrogate_gains": self.luck.by_luck.tolist(),
        }
        return super().files() | {"audit.json": json_text(summary)}


def audit(
    strategy: StrategySource,
    data: Data = None,
    *,
    shuffles: int | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Audit:
    """`run`, whose other keywords it takes, with the luck test and the look-ahead test.

    The luck test has so many `shuffles`; by default up to 99, stopping once luck is the answer.
    `scheduler` is the address of a Dask cluster. The result is the same there and on any number of cores.
    """
    if shuffles is not None and not 1 <= shuffles <= MOST_SHUFFLES:
        raise InputError(f"shuffles is {shuffles}, but it must be from 1 to {MOST_SHUFFLES:,}.")
    study = open_study(strategy, data, **changes)
    unused = replace(study, strategy=study.strategy.detached())
    real = run_study(study, jobs).comparison
    decided = real.own.targets.index
    dates = list(dict.fromkeys(decided[int(share * len(decided))] for share in _CHECKED_AT))
    reruns = [(date, how) for date in dates for how in ("cut off", "changed")]

    rival = _no_skill(real.plan, real.benchmark)
    observed, ready, stop = _gain(real, rival), 0, None
    tasks, results = [*reruns, *range(shuffles or SHUFFLES)], dict[int, Any]()

    with closing(run_tasks(partial(_task, unused, real.benchmark), tasks, jobs, scheduler)) as finished:
        for place, result in finished:
            results[place] = result
            if progress:
                progress(len(results), len(tasks))
            while ready in results:  # they count in their own order, so that nothing depends on which finish first
                ready += 1
            if not shuffles and (stop := stopping_point(observed, _in_order(results, len(reruns), ready))):
                break
    whole = _stages(real.plan, real.forecasts, real.own)
    found = [leaks.first_difference(whole, results[place], *rerun) for place, rerun in enumerate(reruns)]
    differences = sorted(filter(None, found), key=lambda leak: (list(whole).index(leak.stage), leak.date))[:1]
    by_luck = _in_order(results, len(reruns), ready)[:stop]
    luck = LuckTest(rival, observed, by_luck, luck_p_value(observed, by_luck, stopped=bool(stop)), bool(stop))
    return Audit(study, real, luck=luck, differences=tuple(differences), checked=tuple(dates))


def _in_order(results: dict[int, Any], start: int, stop: int) -> np.ndarray:
    return np.array([results[place] for place in range(start, stop)])


def _out_of_reach(study: Study) -> list[str]:
    """The test cuts only the data that allocator reads."""
    strategy, limits = study.strategy, ["a lag that is too short", "revised figures", "assets chosen in hindsight"]
    own = [f"your own {part}" for part in [*strategy.own_parts, *(["inputs"] if study.own_inputs else [])]]
    return [f"data read elsewhere by {' or '.join(own)}", *limits] if own else limits


def _task(study: Study, benchmark: Benchmark | None, task: int | tuple[pd.Timestamp, str]) -> Any:
    strategy = study.strategy.detached()
    if isinstance(task, int):
        market = surrogate(study.as_read.funded(), np.random.default_rng([strategy.seed, task]))
        plan = forecast_risk(schedule(strategy, study.worked_out(market)))
        rival = _no_skill(plan, benchmark)
        return _gain(compare(plan, forecast(plan), [rival], benchmark), rival)
    date, how = task
    if how == "cut off":
        # The dates of flows come from the trading calendar, which is known in advance.
        funding = schedule(strategy, study.market.funded()).funding if strategy.account else None
        plan = replace(schedule(strategy, study.part_until(date), live=True), funding=funding)
    else:
        plan = schedule(strategy, _changed_after(study, date).market.funded())
        compared = plan.market.dates[plan.decisions] <= date
        plan = replace(plan, decisions=plan.decisions[: max(compared.sum(), 1)])
    plan = forecast_risk(plan)
    forecasts = forecast(plan)
    return _stages(plan, forecasts, simulate(plan, strategy.portfolio, forecasts, record_risk=True))


def _no_skill(plan: Plan, benchmark: Benchmark | None) -> str:
    """The baseline to gain over: the same rule on the prior, or if it reads no forecasts the one to beat."""
    portfolio = plan.strategy.portfolio
    if plan.history and (portfolio.reads_forecasts or not portfolio.formulas):
        return plan.strategy.believed.prior.track
    return "benchmark" if benchmark else "buy_and_hold"


def _gain(comparison: Comparison, rival: str) -> float:
    return gain(comparison.own, comparison.baselines[rival])


def _changed_after(study: Study, date: pd.Timestamp) -> Study:
    """The raw values after `date`, each moved by up to a tenth, which keeps prices and rates plausible."""
    random, columns, dates = np.random.default_rng(0), {}, study.market.dates
    # A weekly or slower value that is dated on the weekend or holiday after `date` may count for that row.
    slow_cutoff = max(study.cutoffs.compute(dates, name)[dates.get_loc(date)] for name in ("weekly", "monthly"))
    for name, column in study.columns.items():
        cutoff = date if infer_frequency(column.values.index) == "daily" else slow_cutoff
        factors = np.where(column.values.index > cutoff, random.uniform(0.9, 1.1, len(column.values)), 1)
        columns[name] = replace(column, values=column.values * factors)
    return replace(
        study,
        columns=columns,
        panels={name: changed_after(panel, slow_cutoff, random) for name, panel in study.panels.items()},
    )


def _stages(plan: Plan, forecasts: Forecasts | None, track: Track) -> Stages:
    market = plan.market
    fields = [
        frame.iloc[plan.decisions].add_suffix(f"'s {name.replace('_', ' ')}")
        for name, frame in market.fields.items()
        if name != "price"
    ]
    inputs = pd.concat(fields, axis=1) if fields else market.prices.iloc[:0]
    return {
        "data": pd.concat([market.prices, market.cash_returns.rename("the cash rate")], axis=1),
        "inputs": market.series,
        "signals": inputs,
        "volatilities": market.prices.iloc[:0] if track.volatility is None else track.volatility,
        "forecasts": market.prices.iloc[:0] if forecasts is None else forecasts.values,
        "weights": track.targets,
    }
