"""What a sweep's trials have in common: with each other, and with trials that were stored."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import allocator
from allocator import periods
from allocator.beliefs.risk import RiskModel
from allocator.data.sources import Data
from allocator.market import Market
from allocator.pipeline.row_counts import FrequencyMixture, find_frequency_mixture, validate_windows
from allocator.pipeline.study import build_dating_key, open_study, read_columns
from allocator.strategy import Strategy

_LARGE = ("data", "series", "assets", "cash", "currencies")  # sections that seldom vary, and are slow to describe


class Prepared(NamedTuple):
    markets: dict[str, Market]  # as read, by data key
    paths: list[Path]
    data_keys: list[str]  # by trial
    file_names: dict[int, str]  # of the trials that can be kept
    forecast_keys: list[str]


def prepare(strategies: Sequence[Strategy], data: Data, offline: bool) -> Prepared:
    """Read each set of data once."""
    found, prints, large = Prepared({}, [], [], {}, []), {}, dict[tuple[int, ...], str]()
    mixtures: dict[str, FrequencyMixture | None] = {}
    for place, variant in enumerate(strategies):
        parts = tuple(id(item) for name in _LARGE for item in _parts(getattr(variant, name)))
        if parts not in large:
            large[parts] = _digest(variant.described(include=set(_LARGE)))
        rest = variant.described(exclude=set(_LARGE))
        files = {name: rest["signals"][name] for name, signal in variant.signals.items() if signal.file is not None}
        tables = [id(section.file) for section in variant.own_files if not isinstance(section.file, str)]
        outside = variant.outside and variant.outside.model_dump(include={"assets"})
        sources = [large[parts], sorted(read_columns(variant)), files, tables, outside, variant.has_impact]
        key = _digest([sources, build_dating_key(variant)])
        if key not in found.markets:
            study = open_study(variant, data, offline=offline)
            found.markets[key] = study.as_read.funded()
            found.paths.extend(study.paths)
            prints[key] = _fingerprint(found.markets[key])
            mixtures[key] = find_frequency_mixture(variant, study.columns)
        if mixture := mixtures[key]:
            validate_windows(variant, mixture)
        found.data_keys.append(key)
        found.forecast_keys.append(_digest([key, _training(variant, rest)]))
        if not variant.own_parts:  # what a user's own code does cannot be told from its settings
            found.file_names[place] = f"{_digest([large[parts], rest, prints[key], allocator.__version__])}.json"
    return found


def by_effort(strategy: Strategy) -> list[str]:
    """A sort key that brings trials with the same slow formulas together, since only some results can be kept."""
    formulas = sorted((item.formula for item in strategy.formulas.definitions.values()), key=lambda one: -one.effort)
    return [formula.text for formula in formulas]


def _parts(section: Any) -> Iterable[Any]:
    """The objects that a varied strategy has in common with its base, wherever it leaves them alone."""
    return [*section.keys(), *section.values()] if isinstance(section, dict) else [section]


def _training(strategy: Strategy, sections: Mapping[str, Any]) -> Any:
    """All that the forecasts of returns and of volatility depend on, beside the data."""
    if strategy.forecasting is None and strategy.believed.volatility is None:
        return None
    portfolio, names = strategy.portfolio, ["forecast", "walk_forward", "beliefs", "seed"]
    names += ["signals", "universe"] if strategy.forecasting else []
    objects = [id(part) for name in ("model", "prior") for part in strategy.own_parts.get(name, ())]
    risk = portfolio.rule.risk_model.model_dump(include=set(RiskModel.model_fields))  # views and some priors read it
    return [[sections.get(name) for name in names], objects, risk, portfolio.rebalance, portfolio.delay]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]


def _fingerprint(market: Market) -> str:
    """Of the data as it was understood, so that a change of unit or of dating counts as much as one of the numbers."""
    digest = hashlib.sha256(periods.day_numbers(market.dates).tobytes())
    for values in (*market.fields.values(), market.cash_returns, market.cash_rates, market.series):
        digest.update(np.nan_to_num(values.to_numpy(dtype=float), nan=-9e9).tobytes())
    digest.update(repr([market.default_delay, market.averaged.tolist(), market.cash_end, market.kinds]).encode())
    return digest.hexdigest()
