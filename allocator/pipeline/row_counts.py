"""Settings that count rows, on assets of mixed frequencies.

A market takes its coarsest asset's frequency by default. That must not turn a window of 200 days into 200 months.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from allocator import periods
from allocator.data.calendars import find_coarsest_frequency
from allocator.data.columns import Column
from allocator.errors import InputError, format_setting
from allocator.periods import PER_YEAR, Frequency
from allocator.strategy import Strategy

_RECENT_ROW_COUNT = 60


class FrequencyMixture(NamedTuple):
    frequency: Frequency  # that the market takes by default
    is_temporary: bool  # whether every asset has daily prices for a part of its history
    description: str


def collect_windows(strategy: Strategy) -> dict[str, int]:
    """Return, by key, the longest window in rows of each formula that has one, and the forecast's horizon."""
    formulas = strategy.formulas
    windows = {key: formula.max_window_rows for key, formula in formulas.definitions.values()}
    for item, (key, _) in formulas.definitions.items():
        if isinstance(lag := strategy.lag_of(item.kind, item.name), int):
            windows[f"{key}.lag"] = lag
    windows["forecast.horizon"] = (strategy.forecast and strategy.forecast.horizon) or 0
    return {key: row_count for key, row_count in windows.items() if row_count}


def collect_row_count_keys(strategy: Strategy) -> list[str]:
    """Return the keys whose meaning depends on the length of a row."""
    portfolio, risk_model = strategy.portfolio, strategy.portfolio.rule.risk_model
    other_settings = {
        "forecast.lookbacks": strategy.forecast and strategy.forecast.lookbacks,
        "walk_forward.window": strategy.walk_forward.window,
        "walk_forward.min_history": strategy.walk_forward.min_history,
        "portfolio.lookback": risk_model.lookback,
        "portfolio.half_life": risk_model.half_life,
        "portfolio.delay": portfolio.delay,
        "portfolio.rebalance": portfolio.rebalance == "daily",
        "portfolio.rule": "rule" in strategy.own_parts,
    }
    return [*collect_windows(strategy), *(key for key, value in other_settings.items() if value)]


def resolve_mixed_frequencies(
    strategy: Strategy, columns: Mapping[str, Column], function_names: Collection[str] = ()
) -> tuple[dict[str, Column], list[str]]:
    """Return `columns` on which the strategy's counts of rows are unambiguous, and notes; or raise `InputError`.

    `function_names` are those of the user's input functions, which may count rows too.
    """
    keys = [*collect_row_count_keys(strategy), *(f"the input {name}" for name in function_names)]
    if not keys or (mixture := find_frequency_mixture(strategy, columns)) is None:
        return dict(columns), []
    if mixture.is_temporary:
        return _drop_coarse_history(strategy, columns, keys[0], mixture.frequency)
    validate_windows(strategy, mixture)
    unit = mixture.frequency.removesuffix("ly")
    return dict(columns), [f"{mixture.description}, so the rows that {keys[0]} counts are {unit}s."] if collect_windows(
        strategy
    ) else []


def find_frequency_mixture(strategy: Strategy, columns: Mapping[str, Column]) -> FrequencyMixture | None:
    """Return why the market is coarser than some of its prices; None if it is not, or `data.frequency` says so."""
    if strategy.data.frequency or not (indexes := _select_quote_dates(strategy, columns)):
        return None
    (first_name, first_dates), *others = indexes.items()  # most assets share their dates, so those are tested once
    indexes = {first_name: first_dates} | {name: dates for name, dates in others if not dates.equals(first_dates)}
    frequencies = {name: periods.infer_frequency(dates) for name, dates in indexes.items()}
    coarsest_name, coarsest = find_coarsest_frequency(indexes, frequencies)
    if coarsest == "daily":
        return None
    finest = {
        name: max(frequencies[name], periods.infer_frequency(dates[-_RECENT_ROW_COUNT:]), key=PER_YEAR.__getitem__)
        for name, dates in indexes.items()
    }
    finest_name = max(finest, key=lambda name: PER_YEAR[finest[name]])
    if finest[finest_name] == coarsest:
        return None
    description = f"{finest_name} is {finest[finest_name]}, but {coarsest_name} is only {coarsest}"
    return FrequencyMixture(coarsest, all(frequency == "daily" for frequency in finest.values()), description)


def _select_quote_dates(strategy: Strategy, columns: Mapping[str, Column]) -> dict[str, pd.DatetimeIndex]:
    """Return the dates from `data.start` to `data.end` of each column that prices an asset other than a deposit."""
    start, end = (date and pd.Timestamp(date) for date in (strategy.data.start, strategy.data.end))
    names = sorted({asset.column for asset in strategy.assets.values() if asset.role != "rate"})
    indexes = {name: pd.DatetimeIndex(columns[name].values.index) for name in names}
    if start or end:
        indexes = {name: dates[dates.slice_indexer(start, end)] for name, dates in indexes.items()}
    return {name: dates for name, dates in indexes.items() if len(dates) > 1}


def validate_windows(strategy: Strategy, mixture: FrequencyMixture) -> None:
    """Refuse a window of over a year of the coarse rows, which was probably meant in the finer asset's."""
    frequency, unit = mixture.frequency, mixture.frequency.removesuffix("ly")
    for key, row_count in collect_windows(strategy).items():
        if row_count > PER_YEAR[frequency]:
            raise InputError(
                f"{key} counts {row_count} rows. {mixture.description}, so those would be {row_count} {unit}s. "
                f"If that is meant, set {format_setting(['data', 'frequency'], frequency)}. Otherwise count in "
                f"{unit}s, or write a formula's window as a span such as '10m'."
            )


def _drop_coarse_history(
    strategy: Strategy,
    columns: Mapping[str, Column],
    key: str,
    frequency: Frequency,
) -> tuple[dict[str, Column], list[str]]:
    """Return `columns` without the quotes up to the end of their coarse stretches, which must precede the backtest."""
    indexes = _select_quote_dates(strategy, columns)
    stretches = {name: periods.find_coarse_stretch(dates) for name, dates in indexes.items()}
    spans = {name: stretch for name, stretch in stretches.items() if stretch is not None}
    if not spans:
        return dict(columns), []
    last_name = max(spans, key=lambda name: spans[name][1])
    first_date, last_date = min(start for start, _ in spans.values()), spans[last_name][1]
    backtest_start, ends_coarse = strategy.walk_forward.start, last_date == indexes[last_name][-1]
    if backtest_start is None or backtest_start < last_date.date() or ends_coarse:
        bound = (["data", "end"], first_date.date()) if ends_coarse else (["data", "start"], last_date.date())
        raise InputError(
            f"{key} counts rows, but {last_name} has no daily prices for a time between "
            f"{spans[last_name][0]:%Y-%m-%d} and {last_date:%Y-%m-%d}, which makes every row {frequency}. To count "
            f"days, set {format_setting(*bound)}. To count {frequency.removesuffix('ly')}s, set "
            f"{format_setting(['data', 'frequency'], frequency)}."
        )
    trimmed = {name: replace(columns[name], values=columns[name].values.loc[end:]) for name, (_, end) in spans.items()}
    notes = [
        f"{name} is used from {end:%Y-%m-%d}. Its earlier prices are not all daily, and {key} counts days."
        for name, (_, end) in spans.items()
    ]
    return {**columns, **trimmed}, notes
