"""`sweep`: a grid of settings and seeds, ranked with an allowance for having tried so many."""

import datetime
import itertools
import json
import math
import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from allocator.beliefs.priors import Equilibrium
from allocator.data.derived import with_formulas
from allocator.data.sources import Data, input_paths
from allocator.errors import InputError, suggestion
from allocator.evidence.ranking import Ranking, Rival, Trial, rank
from allocator.folders import FILES, check_results_folder, write_results
from allocator.forecast.walk_forward import Progress
from allocator.market import Market
from allocator.pipeline.parallel import run_tasks
from allocator.pipeline.sharing import by_effort, prepare
from allocator.pipeline.study import StrategySource, as_strategy
from allocator.pipeline.trials import read_trial, trial_text
from allocator.report.blocks import Page, Shown
from allocator.simulation.forecasting import forecast
from allocator.simulation.leak_detection import detect_leaks
from allocator.simulation.plan import schedule
from allocator.simulation.risk import forecast_risk
from allocator.simulation.tracks import buy_and_hold, compare
from allocator.storage import csv_text, json_text, write_files
from allocator.strategy import Strategy
from allocator.transactions import lock_directory

SWEEP_FORMAT = 1
MOST_TRIALS = 10_000
_TRIALS_PER_TASK = 16  # at the least; a large grid is cut into about _TASKS, since each task carries the data
_TASKS = 16


@dataclass(frozen=True, repr=False)
class Sweep(Ranking, Shown):
    name: str
    resumed: int  # trials that were read back and not run again
    paths: tuple[Path, ...] = ()  # that it was read from

    @cached_property
    def page(self) -> Page:
        from allocator.report.sweep_page import sweep_page

        return sweep_page(self.name, self)

    def __repr__(self) -> str:
        return f"{self.name}\n{self.ranking.to_string(float_format='{:.4g}'.format)}"

    def save(self, folder: str | os.PathLike[str]) -> Path:
        summary = {
            "format": SWEEP_FORMAT,
            "baseline": {"name": self.rival.name, **self.benchmark_metrics},
            "overfitting_probability": self.overfitting_probability,
            "spa_p_value": self.spa_p_value,
            "ranking": self.ranking.to_dict("records"),
        }
        files = {"sweep.html": self.page.html(), "sweep.csv": csv_text(self.trials), "sweep.json": json_text(summary)}
        return write_results(folder, files, inputs=self.paths)


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """The values of a key that is named twice are joined."""
    grid: dict[str, list[Any]] = {}
    for key, values in map(_parse_variation, texts):
        known = grid.setdefault(next((other for other in grid if other.lower() == key.lower()), key), [])
        for value in values:
            if value not in known:
                known.append(value)
    return grid


def _parse_variation(text: str) -> tuple[str, list[Any]]:
    """KEY=A,B with values in TOML; words and formulas need no quotes."""
    key, _, values = text.partition("=")
    if not key.strip() or not values.strip():
        raise InputError(f'--vary is "{text}", but it must look like forecast.horizon=3,6.')
    try:
        return key.strip(), tomllib.loads(f"values = [{values}]")["values"]
    except tomllib.TOMLDecodeError:
        depths = itertools.accumulate((character == "(") - (character == ")") for character in values)
        commas = [place for place, depth in enumerate(depths) if values[place] == "," and depth <= 0]
        return key.strip(), [values[a + 1 : b].strip() for a, b in itertools.pairwise([-1, *commas, len(values)])]


def sweep(
    strategy: StrategySource,
    vary: Mapping[str, Sequence[Any]],
    data: Data = None,
    *,
    folder: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Sweep:
    """Run every combination of the values in `vary`, whose keys are dotted, such as "forecast.horizon" or "seed".

    Finished trials are kept in `folder`, and not run again while their settings and data stay the same.
    """
    count = math.prod(map(len, vary.values())) if vary else 0
    if not 0 < count <= MOST_TRIALS:
        raise InputError(f"The grid has {count:,} trials, but it must have from 1 to {MOST_TRIALS:,}.")
    base = as_strategy(strategy)
    _refuse_idle_keys(base, vary)
    vary = {key: [v.item() if isinstance(v, np.generic) else v for v in values] for key, values in vary.items()}
    grid = [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]
    strategies = [base.varied(changes) for changes in grid]

    markets, sources, data_keys, names, forecast_keys = prepare(strategies, data, offline)
    paths = (*input_paths([strategy]), *sources)
    if folder is not None:
        check_results_folder(Path(folder), FILES["sweep"], paths)
    store = None if folder is None else Path(folder) / "trials"
    stored = {place: read_trial(store / name) for place, name in names.items() if store}
    trials = {place: trial for place, trial in stored.items() if trial is not None}
    resumed = len(trials)

    # Trials that differ only after the forecasts go together, and train once.
    groups: dict[str, list[int]] = {}
    for place in sorted(set(range(count)) - trials.keys(), key=lambda place: (by_effort(strategies[place]), place)):
        groups.setdefault(forecast_keys[place], []).append(place)
    size = max(_TRIALS_PER_TASK, -(-count // _TASKS))
    batches = [group[i : i + size] for group in groups.values() for i in range(0, len(group), size)]
    tasks = [(markets[data_keys[batch[0]]], [strategies[place] for place in batch]) for batch in batches]
    with closing(run_tasks(_run_trials, tasks, jobs, scheduler)) as results:
        for number, finished in results:
            trials |= zip(batches[number], finished, strict=True)
            if store and (kept := [place for place in batches[number] if place in names]):
                with lock_directory(store.parent):
                    write_files(store, {names[place]: trial_text(trials[place]) for place in kept})
            if progress:
                progress(len(trials), count)
    has_cash_rate = all(variant.cash for variant in strategies)
    ranked = rank(_labelled(vary), [trials[place] for place in range(count)], has_cash_rate, markets[data_keys[0]])
    best = strategies[place := ranked.ranking.index[0]]
    plan = schedule(best.detached(), with_formulas(markets[data_keys[place]], best.formulas))
    ranked = replace(ranked, leaks=[leak.description for leak in detect_leaks(plan)])
    return Sweep(**vars(ranked), name=base.name, resumed=resumed, paths=paths)


def _refuse_idle_keys(base: Strategy, keys: Iterable[str]) -> None:
    """Those under which all trials would earn the same."""
    for section, _, rest in (key.partition(".") for key in keys):
        if section.lower() in ("benchmark", "factors") and not isinstance(base.believed.prior, Equilibrium):
            raise InputError(f"{section} is what trials are measured by, so varying it changes none of them.")
        if section.lower() == "signals" and rest and (name := rest.partition(".")[0]) not in base.signals:
            hint = suggestion(name, base.signals) or "Define it under [signals] first."
            raise InputError(f'The strategy has no signal "{name}" to vary. {hint}')


def _run_trials(task: tuple[Market, Sequence[Strategy]]) -> list[Trial]:
    (market, strategies), trials = task, []
    market.settle()
    formulas, trained, held = dict[int, np.ndarray](), dict[bytes, tuple[Any, Any]](), dict[str, np.ndarray]()
    for strategy in strategies:
        plan = schedule(strategy.detached(), with_formulas(market, strategy.formulas, formulas))
        if (decisions := plan.decisions.tobytes()) not in trained:
            plan = forecast_risk(plan)
            trained[decisions] = plan.volatility, forecast(plan)
        volatility, forecasts = trained[decisions]
        compared = compare(replace(plan, volatility=volatility), forecasts, ["benchmark"])
        course = (plan.decisions[0], plan.delay, plan.last_row, plan.market.tradable[plan.decisions[0]].tobytes())
        if (
            key := repr([course, strategy.costs, strategy.portfolio.band, strategy.account, strategy.orders])
        ) not in held:
            held[key] = buy_and_hold(plan).backtest.returns.to_numpy()
        rows = slice(plan.decisions[0] + plan.delay + 1, plan.last_row + 1)
        returns = {name: track.backtest.returns.to_numpy() for name, track in compared.tracks.items()}
        returns |= {"buy_and_hold": held[key], "cash": market.cash_returns.to_numpy()[rows]}
        dates, benchmark, targets = market.dates[rows], compared.benchmark, compared.own.targets.to_numpy()
        returns = {name: np.r_[part, np.zeros(len(dates) - len(part))] for name, part in returns.items()}  # after ruin
        rival = Rival(benchmark.name, benchmark.holds) if benchmark else None
        net = float(targets.sum() / max(targets.any(axis=1).sum(), 1))
        trials.append(Trial(dates, returns, rival, net, compared.own.metrics.get("final_value")))
    return trials


def _labelled(vary: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """A row of settings for each trial. Objects that look alike are numbered, so that none is taken for another."""

    def label(value: Any) -> str:
        if isinstance(value, list | tuple | dict | None):
            return json.dumps(value, default=str)
        return getattr(value, "__name__", None) or (str(value) if isinstance(value, datetime.date) else repr(value))

    def labels(values: Sequence[Any]) -> list[Any]:
        texts = {place: label(value) for place, value in enumerate(values) if not isinstance(value, int | float | str)}
        counts = Counter(texts.values())
        texts = {place: f"{text} ({place + 1})" if counts[text] > 1 else text for place, text in texts.items()}
        return [texts.get(place, value) for place, value in enumerate(values)]

    return pd.DataFrame(itertools.product(*map(labels, vary.values())), columns=list(vary))
