"""`compare`: strategies side by side."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

import allocator
from allocator.data.currencies import major_unit
from allocator.data.sources import Data
from allocator.errors import InputError
from allocator.evidence.contest import Contest, contest
from allocator.folders import write_results
from allocator.forecast.walk_forward import Progress
from allocator.pipeline.run import Run, manifest, run_study
from allocator.pipeline.study import StrategySource, open_study
from allocator.pipeline.suggestions import adapt_suggestions
from allocator.report.blocks import Page, Shown
from allocator.simulation.assessing import likely_averages
from allocator.simulation.leak_detection import detect_leaks
from allocator.storage import csv_text, json_text

COMPARISON_FORMAT = 1
MOST_STRATEGIES = 12


@dataclass(frozen=True, repr=False)
class Compared(Contest, Shown):
    runs: dict[str, Run]  # each over all of its own dates

    @cached_property
    def notes(self) -> list[str]:
        """Those that all runs have stand once."""
        counts = Counter(note for run in self.runs.values() for note in dict.fromkeys(run.notes))
        shared = [note for note, count in counts.items() if count == len(self.runs)]
        return shared + [
            f"{name}: {note}" for name, run in self.runs.items() for note in run.notes if note not in shared
        ]

    @cached_property
    def page(self) -> Page:
        from allocator.report.compare_page import compare_page
        from allocator.report.money import sums_table

        doubts = []
        for name, run in self.runs.items():
            plan, own = run.comparison.plan, run.comparison.own
            doubts += [f"{name}: {leak.description}" for leak in detect_leaks(plan, own)]
            if likely_averages(plan) and not plan.delay:
                doubts.append(
                    f"{name}: its prices may be period averages, which cannot be traded. State their sampling."
                )
        backtests = {name: run.comparison.own.backtest for name, run in self.runs.items()}
        statements = {name: backtest.statement for name, backtest in backtests.items() if backtest.statement}
        accounts = (
            sums_table(statements, {name: backtests[name].metrics for name in statements}) if statements else None
        )
        plans = {name: run.comparison.plan for name, run in self.runs.items()}
        return compare_page(self, plans, self.notes, doubts, accounts)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.metrics)

    def __repr__(self) -> str:
        return self.table().to_string(float_format="{:.4g}".format)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        files = {
            "compare.html": self.page.html(),
            "metrics.json": json_text(self.metrics),
            "returns.csv": csv_text(self.returns),
        }
        details = {
            "format": COMPARISON_FORMAT,
            "versions": {"allocator": allocator.__version__},
            "runs": {name: manifest(run.study, run.comparison.plan) for name, run in self.runs.items()},
        }
        return write_results(folder, files, details, [path for run in self.runs.values() for path in run.study.paths])


def compare(
    strategies: Sequence[StrategySource | Run] | Mapping[str, StrategySource | Run],
    data: Data = None,
    *,
    jobs: int | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Compared:
    """Backtest strategies, or take finished runs, and measure them on their common span. A mapping names them."""
    sources = list(strategies.values() if isinstance(strategies, Mapping) else strategies)
    if isinstance(strategies, str) or not 2 <= len(sources) <= MOST_STRATEGIES:
        raise InputError(f"Give from 2 to {MOST_STRATEGIES} strategies to compare. A sweep ranks more.")
    studies = []
    for source in sources:
        with adapt_suggestions(source):
            studies.append(source.study if isinstance(source, Run) else open_study(source, data, offline=offline))
    names = _distinct(
        list(strategies) if isinstance(strategies, Mapping) else [study.strategy.name for study in studies], sources
    )
    currencies = {}
    for name, study in zip(names, studies, strict=True):
        quoted = (study.columns[asset.column].currency for asset in study.strategy.assets.values())
        if code := study.strategy.data.currency or next(filter(None, quoted), None):
            currencies[major_unit(code)[0]] = name
    if len(currencies) > 1:
        found = " and ".join(f"{name} is in {code}" for code, name in currencies.items())
        raise InputError(f"{found}, so their returns cannot be compared. Give them one data.currency.")
    funded = {name: study.strategy.cash is not None for name, study in zip(names, studies, strict=True)}
    if len(set(funded.values())) > 1:
        raise InputError(
            f"{max(funded, key=funded.__getitem__)} has [cash] and {min(funded, key=funded.__getitem__)} has none, "
            "which would flatter its Sharpe ratio. Give them the same [cash]."
        )
    runs = {}
    for name, source, study in zip(names, sources, studies, strict=True):
        with adapt_suggestions(source):
            runs[name] = source if isinstance(source, Run) else run_study(study, jobs)
        if progress:
            progress(len(runs), len(sources))
    found_all = contest({name: run.comparison.own.backtest for name, run in runs.items()}, all(funded.values()))
    return Compared(**vars(found_all), runs=runs)


def _distinct(names: list[str], sources: Sequence[object]) -> list[str]:
    """Strategies of one name go by their files, or else by numbers."""
    stems = [
        Path(item).stem if isinstance(item, str | os.PathLike) else name
        for name, item in zip(names, sources, strict=True)
    ]
    names = [stem if names.count(name) > 1 else name for name, stem in zip(names, stems, strict=True)]
    return [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, start=1)]
