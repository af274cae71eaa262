"""`run`: a strategy in, a scored backtest out."""

import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import allocator
from allocator import periods
from allocator.data.columns import Column
from allocator.data.demo import demo_table
from allocator.data.panels import Panel
from allocator.data.sources import Data
from allocator.errors import listing
from allocator.evidence.assessment import Assessment, LuckTest
from allocator.folders import write_results
from allocator.forecast.fitted import FittedModel
from allocator.forecast.walk_forward import Progress
from allocator.ledger.ledger import Backtest
from allocator.pipeline.parallel import workers
from allocator.pipeline.study import OwnInputs, StrategySource, Study, open_study
from allocator.report.blocks import Page, Shown
from allocator.simulation.assessing import assess, likely_averages
from allocator.simulation.coverage import notes_on_signals
from allocator.simulation.forecasting import forecast
from allocator.simulation.layers import layers
from allocator.simulation.plan import Plan, schedule
from allocator.simulation.risk import forecast_risk
from allocator.simulation.tracks import Comparison, Track, compare
from allocator.simulation.unused_settings import describe_unused_by_backtest
from allocator.simulation.viewing import notes_on_beliefs
from allocator.storage import csv_text, json_text

RUN_FORMAT = 1
_LIBRARIES = ("numpy", "pandas", "numba", "torch", "scikit-learn", "cvxpy", "daqp")


@dataclass(frozen=True, repr=False)
class Run(Shown):
    """A finished backtest with its baselines."""

    study: Study
    comparison: Comparison
    luck: LuckTest | None = None

    @property
    def metrics(self) -> dict[str, float]:
        return self.comparison.own.metrics

    @property
    def baselines(self) -> dict[str, Track]:
        return self.comparison.baselines

    @property
    def wealth(self) -> pd.Series:
        return self.comparison.own.backtest.wealth

    @property
    def returns(self) -> pd.Series:
        return self.comparison.own.backtest.returns

    @property
    def weights(self) -> pd.DataFrame:
        """Target weights by decision date. A row of NaN is a decision to make no trade."""
        track = self.comparison.own
        if not track.no_trade_indices:
            return track.targets
        weights = track.targets.copy()
        weights.iloc[list(track.no_trade_indices)] = float("nan")
        return weights

    @property
    def forecasts(self) -> pd.DataFrame:
        """Expected returns over the horizon by decision date; all NaN if the strategy makes none."""
        forecasts = self.comparison.forecasts
        return self.weights * float("nan") if forecasts is None else forecasts.values

    @property
    def volatility(self) -> pd.DataFrame | None:
        """The yearly volatility that each decision assumed, if the strategy estimates risk."""
        return self.comparison.own.volatility

    @property
    def holdings(self) -> pd.DataFrame:
        """The weights as held at each close."""
        return self.comparison.own.backtest.holdings

    @property
    def account(self) -> pd.DataFrame | None:
        """Its value after each close's flow, and that flow, if the strategy has an account."""
        statement = self.comparison.own.backtest.statement
        return statement and statement.table()

    @property
    def trades(self) -> pd.DataFrame:
        """The account's purchases and sales."""
        return self.comparison.own.backtest.trades

    @property
    def signals(self) -> dict[str, pd.DataFrame]:
        """Each signal as it was known on every row."""
        return {name: self.comparison.plan.market.fields[name] for name in self.study.strategy.signals}

    @property
    def models(self) -> Mapping[str, FittedModel]:
        """The latest model of each class or asset; "all" if they share one."""
        return {} if self.comparison.forecasts is None else self.comparison.forecasts.models

    @cached_property
    def layers(self) -> dict[str, Backtest]:
        """From equal weights to the strategy, adding one part at a time."""
        with threadpool_limits(1):
            return layers(self.comparison)

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the data and the run."""
        plan, own, benchmark = self.comparison.plan, self.comparison.own, self.baselines.get("benchmark")
        notes = [
            *plan.notes,
            *notes_on_signals(plan),
            *notes_on_beliefs(plan, self.comparison.forecasts),
            *own.backtest.notes,
        ]
        for whose, track in (("", own), ("In the benchmark: ", benchmark)):
            for what, count in track.fallbacks.items() if track else ():
                notes.append(f"{whose}{what} ({count} of {len(own.targets)} decisions).")
        notes += describe_unused_by_backtest(plan.strategy, own.targets.to_numpy())
        return notes + self._on_the_account + self.warnings

    @property
    def _on_the_account(self) -> list[str]:
        statement, fee, notes = self.comparison.own.backtest.statement, self.study.strategy.orders.fixed_fee, []
        if statement and statement.ran_out:
            notes.append(
                f"From {statement.ran_out:%Y-%m-%d}, while the account is empty, the returns are the strategy's alone."
            )
        if statement and fee and len(self.trades) and (share := fee / self.trades["value"].median()) > 0.01:
            notes.append(
                f"The fixed fee takes {share:.0%} of the median trade. Set orders.min_order to pool small ones."
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        """Ways in which the run may be fooling itself."""
        plan, warnings = self.comparison.plan, []
        if suspects := likely_averages(plan):
            warnings.append(
                f"The returns of {listing(suspects)} follow the one before, as those of period averages do. If that is "
                'what the series holds, set sampling = "average" under [series], and else "end".'
            )
        if plan.delay < plan.market.default_delay and plan.market.frequency != "daily":
            warnings.append("The delay is 0, so trades are made at prices that were already out of date.")
        return warnings

    @cached_property
    def evidence(self) -> Assessment:
        """Intervals, tests and signs of look-ahead."""
        return assess(self.comparison, self.study.factors)

    def table(self) -> pd.DataFrame:
        """The measures, with a column for the strategy and one for each baseline."""
        return pd.DataFrame({name: track.metrics for name, track in self.comparison.tracks.items()})

    def __repr__(self) -> str:
        return f"{self.study.strategy.name}\n{self.table().to_string(float_format='{:.4g}'.format)}"

    @cached_property
    def page(self) -> Page:
        from allocator.report.run_page import run_page

        factors = self.study.factors.description if self.study.factors else None
        return run_page(self.comparison, self.layers, self.notes, self.evidence, self.luck, factors)

    def files(self) -> dict[str, str | bytes]:
        baselines = {name: track.metrics for name, track in self.baselines.items()}
        layered = {name: backtest.metrics for name, backtest in self.layers.items()}
        measures: dict[str, Any] = {"strategy": self.metrics, "baselines": baselines, "layers": layered}
        if self.account is not None:
            dates = {name: track.backtest.statement for name, track in self.comparison.tracks.items()}
            measures["ran_out"] = {name: one and one.ran_out and one.ran_out.date() for name, one in dates.items()}
        files: dict[str, str | bytes] = {
            "report.html": self.page.html(),
            "metrics.json": json_text(measures),
            "evidence.json": json_text(asdict(self.evidence)),
            "returns.csv": csv_text(self.returns.to_frame()),
            "weights.csv": csv_text(self.weights),
            "holdings.csv": csv_text(self.holdings),
            "forecasts.csv": csv_text(self.forecasts),
        }
        if self.volatility is not None:
            files["volatility.csv"] = csv_text(self.volatility)
        if self.account is not None:
            files |= {"account.csv": csv_text(self.account), "trades.csv": csv_text(self.trades)}
        return files

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report and its data files in place of the folder's earlier results, and return the folder."""
        details = manifest(self.study, self.comparison.plan) | {"notes": self.notes}
        return write_results(folder, self.files(), details, self.study.paths)


def run(
    strategy: StrategySource,
    data: Data = None,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    model: Any = None,
    rule: Any = None,
    inputs: OwnInputs | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Backtest a strategy file, dictionary or `Strategy`.

    `data`, files or DataFrames, takes the place of the strategy's files and of downloads with the same names.
    `model` may be any scikit-learn regressor, and `rule` a rule object or a function of a `Situation`.
    `inputs` maps names to functions from the table of series to one more series.
    """
    study = open_study(strategy, data, seed=seed, model=model, rule=rule, inputs=inputs, offline=offline)
    return run_study(study, jobs, progress)


def demo(seed: int | None = None, jobs: int | None = None, progress: Progress | None = None) -> Run:
    """The built-in example, which needs no files and no network."""
    with as_file(files("allocator") / "demo.toml") as path:
        return run(path, demo_table(), seed=seed, jobs=jobs, progress=progress)


def run_study(study: Study, jobs: int | None = None, progress: Progress | None = None) -> Run:
    plan = schedule(study.strategy, study.market.funded())
    with threadpool_limits(1):
        plan = forecast_risk(plan, workers(jobs))
        return Run(study, compare(plan, forecast(plan, workers(jobs), progress)))


def manifest(study: Study, plan: Plan) -> dict[str, Any]:
    """What it takes to repeat a run."""
    read: dict[str, Column | Panel] = {**study.columns, **{f"signals.{name}": p for name, p in study.panels.items()}}
    return {
        "format": RUN_FORMAT,
        "settings": study.strategy.described(),
        "seed": study.strategy.seed,
        "delay": plan.delay,
        "horizon": plan.horizon if plan.history else None,
        "periods_per_year": periods.mean_pace(plan.market.pace),
        "versions": {"allocator": allocator.__version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        "data": {
            name: {
                "source": column.source,
                "first": column.values.index[0].date(),
                "last": column.values.index[-1].date(),
                "sha256": column.fingerprint(),
            }
            for name, column in read.items()
        },
    }
