"""Checks of a strategy's columns against the way in which it uses them."""

import datetime
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from allocator import periods
from allocator.comovement import PeerPrices
from allocator.data import published
from allocator.data.columns import LOG_UNITS, Column, check_unit
from allocator.data.files.tables import Table
from allocator.data.settings import MarketSettings
from allocator.errors import InputError, format_key, format_setting
from allocator.price_validation import PriceValidator, suggest_jumps_settings

_MAX_HOLIDAY_DAYS = 27  # holidays at the lunar new year, and pauses in thin markets, last up to several weeks
_NON_PRICE_HEADING = re.compile(r"(?i)vol(ume|\b)|shares|turnover|flow|dividend|split")


def collect_prices(tables: Sequence[Table]) -> Iterator[pd.DataFrame]:
    """Yield the columns of `tables` that may hold prices. A table about one asset gives only its main column."""
    for table in tables:
        names = [table.main] if table.main else list(table.frame)
        yield table.frame[[name for name in names if not (_NON_PRICE_HEADING.search(name) or published.as_yield(name))]]


def validate_prices(
    settings: MarketSettings,
    columns: Mapping[str, Column],
    raw_closes: Mapping[str, pd.Series],
    tables: Sequence[Table],
) -> tuple[dict[str, Column], list[str]]:
    """Refuse faults on the dates that are used. Return `columns` without the bad ticks that are dropped, and notes.

    `raw_closes` are the unadjusted closes of those columns that have any. All `tables` can confirm a crash.
    """
    start, end = (date and pd.Timestamp(date) for date in (settings.data.start, settings.data.end))
    asset_ends: dict[str, pd.Timestamp] = {}
    for asset in settings.assets.values():
        for name in filter(None, [asset.price, asset.instrument]):
            asset_end = pd.Timestamp(asset.end) if asset.end else pd.Timestamp.max
            asset_ends[name] = max(asset_end, asset_ends.get(name, asset_end))
    used_prices = {}
    for name, column in columns.items():
        prices = column.values if start is None and end is None else column.values.loc[start:end]
        has_end = asset_ends.get(name, pd.Timestamp.max) < pd.Timestamp.max
        used_prices[name] = prices.loc[: asset_ends[name]] if has_end else prices

    def load_peer_prices() -> list[pd.Series | pd.DataFrame]:
        file_sources = {table.source for table in tables}
        downloads = [column.values for column in columns.values() if column.source not in file_sources]
        return [prices.loc[start:end] for prices in (*collect_prices(tables), *downloads)]

    validator = PriceValidator(
        locate=lambda name, date: columns[name].place(date),
        suggest_jumps=suggest_jumps_settings,
        get_jumps=lambda name: settings.facts(name).jumps,
        peers=PeerPrices(load_peer_prices),
        last_date=max((p.index[-1] for name, p in used_prices.items() if name in asset_ends and len(p)), default=None),
        raw_closes=raw_closes,
        on_bad_tick=settings.data.on_bad_tick,
        checks_frozen=True,
    )
    dropped_dates, notes = validator.validate(used_prices, non_assets=columns.keys() - asset_ends.keys())
    cleaned = {}
    for name, column in columns.items():
        # The row after an asset's end may still value it, so values that cannot be prices must not remain there.
        is_invalid = column.values.to_numpy() <= 0
        dates = [*dropped_dates.get(name, ()), *(column.values.index[is_invalid] if is_invalid.any() else ())]
        cleaned[name] = drop_dates(column, dates) if dates else column
    return cleaned, notes


def drop_dates(column: Column, dates: Collection[pd.Timestamp]) -> Column:
    """Return `column` without its values and raw closes on `dates`."""
    closes = None if column.closes is None else column.closes[~column.closes.index.isin(dates)]
    return replace(column, values=column.values[~column.values.index.isin(dates)], closes=closes)


def validate_rates_and_returns(
    settings: MarketSettings, columns: Mapping[str, Column], uses: Sequence[tuple[str, str, str]]
) -> None:
    """Refuse doubtful units, real yields that price an asset, and missing returns. `uses` are (key, column, role)."""
    for key, name, role in uses:
        is_pricing = key != "forecast.inputs"
        if role == "price" and name in settings.series and settings.series[name].unit in LOG_UNITS:
            raise InputError(
                f'{format_key("series", name, "unit")} is "{settings.series[name].unit}", which is a unit of returns, '
                f"but {key} uses the series as prices. Declare it as {format_setting(['returns'], name)}."
            )
        if role not in ("rate", "returns"):
            continue
        column = columns[name]
        if role == "rate" and is_pricing and any(map(published.is_real_yield, settings.list_ids(name, column.heading))):
            raise make_real_yield_error(name)
        check_unit(column, role, settings.facts(name), is_cash=key == "cash.returns")

    for asset in settings.assets.values():
        if asset.returns:
            _validate_no_missing_returns(settings, columns[asset.returns], asset.start, asset.end)
    if settings.cash and settings.cash.returns:
        _validate_cash_unit(settings, columns, settings.cash.returns)
        _validate_no_missing_returns(settings, columns[settings.cash.returns], None, None)


def make_real_yield_error(name: str) -> InputError:
    """Return the error for the real yield `name` as the yield of a bond or a deposit."""
    return InputError(
        f"{name} is a real yield, as of an inflation-indexed bond. Priced like a nominal bond, it would earn none of "
        "the inflation. Use the prices of a fund of such bonds, such as TIP, or a nominal yield, such as DGS10. A real "
        "yield can still be an input of a forecast or a formula."
    )


def _validate_cash_unit(settings: MarketSettings, columns: Mapping[str, Column], name: str) -> None:
    """Refuse cash returns without a unit beside returns in percent: at rates near 0, their size does not show it."""
    if settings.facts(name).unit or columns[name].percent:
        return
    for asset in settings.assets.values():
        is_same_file = asset.returns and columns[asset.returns].source == columns[name].source
        if is_same_file and settings.facts(asset.column).unit in ("percent", "log_percent"):
            percent, fraction = (format_setting(("series", name, "unit"), unit) for unit in ("percent", "fraction"))
            raise InputError(
                f"{columns[name].source}: {asset.column} is in percent, but the unit of the cash returns {name} is not "
                f"stated. If they are in percent too, set {percent}; otherwise set {fraction}."
            )


def _validate_no_missing_returns(
    settings: MarketSettings, column: Column, asset_start: datetime.date | None, asset_end: datetime.date | None
) -> None:
    """Refuse a gap that no holiday explains. Unlike after a missing price, the move during it is never recovered."""
    returns = column.values
    for start, end in ((settings.data.start, settings.data.end), (asset_start, asset_end)):
        if start or end:
            returns = returns.loc[start and pd.Timestamp(start) : end and pd.Timestamp(end)]
    if settings.facts(column.name).missing_returns == "zero":
        return
    for before, after in find_return_gaps(pd.DatetimeIndex(returns.index)):
        raise InputError(
            f"{column.place(after)}: {column.name} has no returns since {before:%Y-%m-%d}, so any gain or loss in "
            "between would be left out. Fill them in, or exclude the gap with the asset's start or end. If the "
            "market was closed and the next return covers the gap, set "
            f"{format_setting(('series', column.name, 'missing_returns'), 'zero')}."
        )


def find_return_gaps(dates: pd.DatetimeIndex) -> Iterator[tuple[pd.Timestamp, pd.Timestamp]]:
    """Yield the dates before and after each interval that is too long for a holiday and for its neighbours."""
    intervals = np.diff(periods.day_numbers(dates))
    if len(intervals) < 3:
        return
    for index in np.flatnonzero(intervals > max(_MAX_HOLIDAY_DAYS, 1.6 * np.median(intervals))):
        # The frequency may change within a history, so the interval is also compared with those on each side.
        sides = (intervals[max(index - 5, 0) : index], intervals[index + 1 : index + 6])
        if intervals[index] > 1.6 * max(np.median(side) for side in sides if len(side)):
            yield dates[index], dates[index + 1]
