"""Finding each column that a strategy names, in its files or by download."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from allocator.data.columns import Column
from allocator.data.currencies import major_unit
from allocator.data.downloads.cache import Policy, fetch
from allocator.data.files.tables import Table, expand, read_file, read_frame, stem
from allocator.data.series_checks import validate_prices, validate_rates_and_returns
from allocator.data.settings import MarketSettings, ReadSettings
from allocator.data.unused_settings import describe_unused_settings
from allocator.errors import InputError, format_key, listing, suggestion

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | Mapping[str, Any]  # or Arrow, or polars
Data: TypeAlias = Source | Sequence[Source] | None


class MissingColumnError(InputError):
    """With what it takes to word it for another use of the column."""

    def __init__(self, message: str, name: str = "", known: Sequence[str] = (), lack: str = "") -> None:
        super().__init__(message)
        self.name, self.known, self.lack = name, list(known), lack


class Catalogue:
    """The columns of some tables by name. A file about one asset also goes by the file's name."""

    def __init__(self, sources: Sequence[Source], reading: ReadSettings, lags: Mapping[str, int] | None = None) -> None:
        """`lags` are by file."""
        self.tables: list[Table] = []
        self.lags: dict[str, int] = {}  # by table
        unused = dict.fromkeys(lags or ())
        self.entries: dict[str, list[tuple[Table, str]]] = {}
        for source in sources:
            if isinstance(source, str | os.PathLike):
                for path in expand([source]):
                    self._add(read_file(path, reading), stem(path))
                    for file, lag in (lags or {}).items():
                        if Path(file).name.casefold() in (path.name.casefold(), stem(path).casefold()):
                            self.lags[self.tables[-1].source] = lag
                            unused.pop(file, None)
            else:
                self._add(read_frame(source, "data", reading), "data")
        if unused:
            raise InputError(
                f"data.lags names {listing(unused)}, which is not among the files that are read, so its lag would be "
                "lost. Correct the name, or state each column's lag under [series]."
            )

    def _add(self, table: Table, file: str) -> None:
        self.tables.append(table)
        names = {name: name for name in table.frame} | {f"{file}:{name}": name for name in table.frame}
        for alias, name in ({file: table.main} | names if table.main else names).items():
            self.entries.setdefault(alias, []).append((table, str(name)))

    def find(self, name: str) -> Column | None:
        """The column of this name, or failing that of this name in another letter case."""
        entries = self.entries.get(name) or [
            entry for alias, found in self.entries.items() if alias.casefold() == name.casefold() for entry in found
        ]
        columns = [table.column(column) for table, column in entries]
        if any(not column.values.equals(columns[0].values) for column in columns[1:]):
            raise InputError(
                f'"{name}" could be a column of {listing(column.source for column in columns)}. Name it as '
                '"file:column", with the file\'s name less its ending.'
            )
        return replace(columns[0], lag=self.lags.get(columns[0].source)) if columns else None

    def missing(self, key: str, name: str) -> InputError:
        known = [name for table in self.tables for name in table.frame]
        if self.tables:
            lack = f"{listing(table.source for table in self.tables)} has no such column. {suggestion(name, known)}"
        else:
            lack = "there is no data. Set data.files, or a download in [series]."
        return MissingColumnError(f'{key} is "{name}", but {lack}', name, known, lack)


def sources_of(settings: MarketSettings, data: Data) -> Sequence[Source]:
    """`data` takes the place of the strategy's files."""
    if data is None:
        return settings.data.files
    return data if isinstance(data, Sequence) and not isinstance(data, str) else [data]


def input_paths(sources: Iterable[object]) -> tuple[Path, ...]:
    """Those of the sources that are files or folders."""
    return tuple(Path(source).absolute() for source in sources if isinstance(source, str | os.PathLike))


def load_columns(
    settings: MarketSettings,
    inputs: Iterable[str],
    data: Data = None,
    policy: Policy = "if_stale",
    trading: bool = False,
) -> tuple[dict[str, Column], list[str]]:
    """The checked columns that the market and the `inputs` need, and notes on them.

    `data` takes the place of the strategy's files, and of each download that it has a column for. `trading` adds
    the columns that only orders need.
    """
    catalogue = Catalogue(sources_of(settings, data), settings.data, settings.data.lags)
    uses = settings.uses() + [("forecast.inputs", name, settings.facts(name).kind or "level") for name in inputs]
    for name, asset in settings.assets.items():
        uses += [(f"assets.{name}.volume", asset.volume, "level")] if isinstance(asset.volume, str) else []
    for name, asset in settings.assets.items() if trading else ():
        quotes = {"instrument": asset.instrument, "close": asset.close}
        uses += [(f"assets.{name}.{key}", column, "price") for key, column in quotes.items() if column]
        known = [symbol for symbol in asset.equivalents if settings.facts(symbol).download or catalogue.find(symbol)]
        uses += [(f"assets.{name}.equivalents", symbol, "price") for symbol in known]

    found: dict[str, Column] = {}
    wanted: dict[str, tuple[str, str]] = {}
    for key, name in {name: (key, name) for key, name, _ in reversed(uses)}.values():
        download = settings.facts(name).download
        column = catalogue.find(name) if download is None or data is not None else None
        if column is None and download and data is not None:
            column = catalogue.find(download[1])
        if column is not None:
            found[name] = column
        elif download:
            wanted[name] = download
        else:
            raise catalogue.missing(key, name)
    for name, facts in settings.series.items():
        if name not in found and not (facts.download or facts.formula) and catalogue.find(name) is None:
            raise catalogue.missing("A key of [series]", name)  # a misspelt name would lose its lag or sampling

    notes = [note for table in catalogue.tables for note in table.notes]
    downloads = {name: fetch(*wanted[name], policy) for name in reversed(wanted)}
    found |= {name: download.column for name, download in downloads.items()}
    if downloads and policy == "never":
        hours = max(download.age for download in downloads.values()) / pd.Timedelta(hours=1)
        age = f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"
        notes.append(f"Offline: the cached downloads are up to {age} old.")
    notes += [note for download in downloads.values() for note in download.column.notes]

    columns = {name: _apply_settings(found[name], name, settings) for _, name, _ in uses}
    for name, column in columns.items():
        if column.values.empty:
            raise InputError(f"{column.source}: {name} has no values.")
    validate_rates_and_returns(settings, columns, uses)
    prices = {name: columns[name] for _, name, role in uses if role == "price"}
    raw_closes = {name: column.closes for name, column in prices.items() if column.closes is not None}
    for asset in settings.assets.values():
        if asset.close and (closes := catalogue.find(asset.close)) is not None:
            raw_closes[asset.instrument or asset.column] = closes.values
    prices, price_notes = validate_prices(settings, prices, raw_closes, catalogue.tables)
    return columns | prices, notes + price_notes + describe_unused_settings(settings, uses)


def _apply_settings(column: Column, name: str, settings: MarketSettings) -> Column:
    """Return `column` under the strategy's `name` for it, and in the currency that `[series]` states."""
    stated = settings.series[name].currency if name in settings.series else None
    if stated and column.currency and major_unit(stated)[0] != column.currency:
        raise InputError(
            f'{format_key("series", name, "currency")} is "{stated}", but {column.source} is quoted in '
            f"{column.currency}. Remove that key."
        )
    return replace(column, name=name, currency=column.currency or stated)
