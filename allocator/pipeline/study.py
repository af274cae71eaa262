"""A strategy together with its data."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from allocator.data.assembly import build_market
from allocator.data.calendars import Dated
from allocator.data.columns import Column
from allocator.data.currency_checks import resolve_currencies
from allocator.data.cutoffs import InformationCutoffs
from allocator.data.derived import with_formulas
from allocator.data.factors import Factors, load_factors
from allocator.data.liquidity import with_volumes
from allocator.data.panel_dates import describe_dating, known_on
from allocator.data.panels import Panel, load_panels
from allocator.data.references import with_references
from allocator.data.sources import Data, MissingColumnError, input_paths, load_columns, sources_of
from allocator.errors import InputError
from allocator.forecast.settings import ForecastSettings
from allocator.frames import on_local_dates
from allocator.ledger.account import AccountSettings
from allocator.market import Market
from allocator.periods import Clock, infer_frequency
from allocator.pipeline.row_counts import collect_row_count_keys, resolve_mixed_frequencies
from allocator.pipeline.suggestions import adapt_suggestions
from allocator.strategy import Strategy

OwnInputs = Mapping[str, Callable[[pd.DataFrame], pd.Series]]
StrategySource = Strategy | str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    strategy: Strategy
    columns: Mapping[str, Column]
    own_inputs: OwnInputs = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()  # the files and folders that it was read from
    clock: Clock | None = None  # of the whole study, if this is a part of it
    panels: Mapping[str, Panel] = field(default_factory=dict)  # the signals that are read, not worked out
    factors: Factors | None = None

    @cached_property
    def cutoffs(self) -> InformationCutoffs:
        return InformationCutoffs(self.strategy, self.columns, self.strategy.portfolio.delay)

    @cached_property
    def as_read(self) -> Market:
        """The market before formulas and the user's functions."""
        strategy = self.strategy
        # A user's function may read any column, so then all are carried along.
        names = self.columns if self.own_inputs else read_columns(strategy)
        market = with_references(
            build_market(strategy, self.columns, names, self.clock, self.cutoffs), strategy.outside, self.columns
        )
        if strategy.has_impact:
            market = with_volumes(market, strategy, self.columns)
        signals = {
            name: known_on(panel, strategy.signals[name], market.dates, self.cutoffs)
            for name, panel in self.panels.items()
        }
        notes = [
            *self.notes,
            *market.notes,
            *describe_dating(self.panels, strategy.signals, market.dates, self.cutoffs),
        ]
        return replace(market, fields={**market.fields, **signals}, notes=tuple(notes))

    @cached_property
    def market(self) -> Market:
        return self.worked_out(self.as_read)

    def with_account(self, account: AccountSettings) -> "Study":
        return replace(self, strategy=self.strategy.model_copy(update={"account": account}))

    def until(self, date: pd.Timestamp) -> "Study":
        """The study on what was known at the close of `date`."""
        return replace(self, strategy=_until(self.strategy, date))

    def part_until(self, date: pd.Timestamp) -> Market:
        """The market built afresh from what was known on `date`, with the whole one's frequency, clock and delay."""
        whole, past = self.market, _until(self.strategy, date)
        past = past.replace(data=past.data.replace(frequency=whole.frequency))
        return replace(replace(self, strategy=past, clock=whole.clock).market, default_delay=whole.default_delay)

    def worked_out(self, market: Market) -> Market:
        """A market like `as_read`, with the formulas and the user's functions of its series."""
        market = with_formulas(market, self.strategy.formulas)
        if not self.own_inputs:
            return market
        series = market.series.drop(columns=list(self.own_inputs), errors="ignore")
        made = {}
        for name, function in self.own_inputs.items():
            values = on_local_dates(function(series.copy()))
            if not isinstance(values, pd.Series) or not isinstance(values.index, pd.DatetimeIndex):
                raise InputError(f"The input {name} must return a pandas Series with dates.")
            if values.index.has_duplicates or values.index.hasnans:
                raise InputError(
                    f"The input {name} must return one value for each date, but a date is repeated or NaT."
                )
            finite = values.astype(float).replace([np.inf, -np.inf], np.nan).sort_index()
            frequency = infer_frequency(pd.DatetimeIndex(finite.index)) if len(finite) > 1 else market.frequency
            made[name] = self.cutoffs.align(Dated(finite, frequency, at_period_ends=False), market.dates)
        return market.extended({}, made, dict.fromkeys(made, "level"))


def read_columns(strategy: Strategy, more: Iterable[str] = ()) -> list[str]:
    """The columns that the model's inputs, the formulas, inflation and `more` series come from."""
    named = [*(strategy.forecast.inputs if strategy.forecast else ()), *more]
    if strategy.account and strategy.account.price_index:
        named.append(strategy.account.price_index)
    return list(
        dict.fromkeys([*(name for name in named if not strategy.facts(name).formula), *strategy.formulas.columns])
    )


def build_dating_key(strategy: Strategy) -> list[Any]:
    """Return the settings outside the data's sections on which `Study.as_read` depends."""
    delay, counts_rows = strategy.portfolio.delay, bool(collect_row_count_keys(strategy))
    return [
        None if delay is None else delay > 0,
        counts_rows and str(strategy.walk_forward.start),
        sorted(_find_universe_signals(strategy)),
        strategy.universe if strategy.universe in strategy.signals else None,
        strategy.forecast and strategy.forecast.given,
    ]


def _find_universe_signals(strategy: Strategy) -> set[str]:
    return {
        name
        for kind, name in strategy.formulas.behind(strategy.universe)
        if kind == "signal" and name in strategy.signals
    }


def _until(strategy: Strategy, date: pd.Timestamp) -> Strategy:
    end = min(date.date(), strategy.data.end or date.date())
    return strategy.replace(data=strategy.data.replace(end=end))


def as_strategy(source: StrategySource) -> Strategy:
    if isinstance(source, Strategy):
        return source
    return Strategy(**source) if isinstance(source, Mapping) else Strategy.from_file(source)


def open_study(
    strategy: StrategySource,
    data: Data = None,
    *,
    seed: int | None = None,
    model: Any = None,
    rule: Any = None,
    inputs: OwnInputs | None = None,
    offline: bool = False,
    trading_on: pd.Timestamp | None = None,
) -> Study:
    """Read the strategy, apply the caller's changes and load its data. `trading_on` is the date of a rebalance."""
    source, strategy, inputs = strategy, as_strategy(strategy), dict(inputs or {})
    if seed is not None:
        strategy = strategy.replace(seed=seed)
    if rule is not None:
        strategy = strategy.replace(portfolio=strategy.portfolio.replace(rule=rule))
    if model is not None or inputs:
        forecast = strategy.forecast or ForecastSettings()
        changes = {} if model is None else {"model": model, "network": {}}
        strategy = strategy.replace(
            forecast=forecast.replace(inputs=[*dict.fromkeys([*forecast.inputs, *inputs])], **changes)
        )
    paths = input_paths([source, *sources_of(strategy, data), *(section.file for section in strategy.own_files)])
    with adapt_suggestions(source):
        columns, notes = _load_study_columns(strategy, data, inputs, offline, trading_on)
        given_forecast = strategy.forecast.given if strategy.forecast else None
        panels, remarks = load_panels(strategy, _find_universe_signals(strategy), given_forecast)
        factors = load_factors(strategy.factors, strategy.data) if strategy.factors else None
    return Study(strategy, columns, inputs, (*notes, *remarks), paths, panels=panels, factors=factors)


def _load_study_columns(
    strategy: Strategy, data: Data, inputs: OwnInputs, offline: bool, trading_on: pd.Timestamp | None
) -> tuple[dict[str, Column], list[str]]:
    """Return the validated columns that the strategy and its benchmark read, and notes on them."""
    named = [name for name in read_columns(strategy, strategy.series if inputs else ()) if name not in inputs]
    known = strategy if trading_on is None else _until(strategy, trading_on)
    if strategy.outside:
        known = known.replace(assets={**known.assets, **strategy.outside.assets})
    try:
        columns, notes = load_columns(known, named, data, "never" if offline else "if_stale", trading_on is not None)
    except MissingColumnError as error:
        raise _reworded(error, strategy) from None
    columns, currency_notes = resolve_currencies(strategy, strategy.outside, columns)
    columns, frequency_notes = resolve_mixed_frequencies(strategy, columns, inputs)
    return columns, [*notes, *currency_notes, *frequency_notes]


def _reworded(error: MissingColumnError, strategy: Strategy) -> InputError:
    if error.name in (column for _, column, _ in strategy.uses()):
        return error
    if error.name in (strategy.benchmark_mix or ()):
        return InputError(f'benchmark names "{error.name}", which is not an asset, and {error.lack}')
    if strategy.account and error.name == strategy.account.price_index:
        return InputError(f'account.inflation is "{error.name}", but {error.lack}')
    if error.name in strategy.signals:
        return InputError(f'forecast.inputs names "{error.name}", which is a signal. Put it in forecast.signals.')
    return strategy.formulas.unknown_name(error.name, error.known) or error
