"""The sections of a strategy file that describe its data."""

import os
from collections.abc import Collection, Sized
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from allocator.data.published import known_facts
from allocator.data.symbols import symbol_key
from allocator.formulas.parsing import FormulaText
from allocator.formulas.windows import Window
from allocator.frames import as_frame, is_table
from allocator.market import Kind
from allocator.periods import Frequency
from allocator.settings import Date, Names, Settings

BUILT_IN_NAMES = ("price", "returns", "cash", "yield_over_cash")  # in formulas
MAX_ASSET_COUNT = 10_000

Lag = Annotated[int, Field(ge=0, le=1000)]
Currency = Annotated[str, BeforeValidator(lambda code: code if code in ("GBp", "ZAc") else str(code).upper())]


class ReadSettings(Settings):
    """How to read what a file itself leaves open."""

    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def added_up(self) -> Collection[str]:
        """The columns whose values on one date add up, in lower case."""
        return ()


class DataSettings(ReadSettings):
    files: Names = ()
    lags: dict[str, Lag] = Field(default_factory=dict)  # by file, for the columns that state none
    frequency: Frequency | None = None
    currency: Currency | None = None
    start: Date | None = None
    end: Date | None = None
    on_bad_tick: Literal["error", "drop"] = "error"


class SeriesSettings(Settings):
    """A download, and facts about a column."""

    yahoo: str | None = Field(None, min_length=1)
    fred: str | None = Field(None, pattern=r"^\w+$")
    formula: FormulaText | None = None
    kind: Kind | None = None
    sampling: Literal["end", "average", "start"] = "end"
    week_dated: Literal["start", "end"] | None = None
    lag: Lag | None = None
    unit: Literal["percent", "fraction", "basis_points", "log", "log_percent"] | None = None
    currency: Currency | None = None
    discount_days: int = Field(0, ge=0, le=366)  # the life of a bill whose rate is quoted as a discount
    compounding_days: float = Field(0, ge=0, le=366)  # the term of a simple rate; 0 for an effective annual rate
    day_count: Literal[360, 365] = 365  # the days in a simple rate's year
    missing_returns: Literal["error", "zero"] = "error"
    dividends: bool = True
    jumps: bool | tuple[Date, ...] = False

    @model_validator(mode="before")
    @classmethod
    def _from_formula_alone(cls, values: Any) -> Any:
        return {"formula": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.yahoo and self.fred:
            raise ValueError("give yahoo or fred, not both.")
        if self.formula and (others := self.model_fields_set - {"formula", "kind", "lag"}):
            raise ValueError(
                f"a formula goes only with kind and lag. State {min(others)} for the series that it reads."
            )
        return self

    @property
    def download(self) -> tuple[str, str] | None:
        """The service and its symbol."""
        return ("yahoo", self.yahoo) if self.yahoo else ("fred", self.fred) if self.fred else None


class OwnFile(ReadSettings):
    """A section that names a file, or from Python holds a table. `[data]` says how to read it, unless this does."""

    file: Any = None

    @field_validator("file")
    @classmethod
    def _check_file(cls, file: Any) -> str | pd.DataFrame | None:
        if file is None or isinstance(file, str | os.PathLike):
            return file and os.fspath(file)
        if not is_table(file):
            raise ValueError("it must name a file, or be a table.")
        return as_frame(file, "the table")

    @field_serializer("file")
    def _name_file(self, file: Any) -> str | None:
        return "(a table)" if isinstance(file, pd.DataFrame) else file

    def reading(self) -> dict[str, Any]:
        return {key: value for key, value in self.stated().items() if key in ReadSettings.model_fields}


class SignalSettings(OwnFile):
    """A value for each asset and date."""

    formula: FormulaText | None = None
    column: str | None = None
    lag: Lag | str | None = None
    carry: str | None = None
    sampling: Literal["end", "start"] = "end"

    @model_validator(mode="before")
    @classmethod
    def _from_source_alone(cls, values: Any) -> Any:
        if isinstance(values, str) and values.lower().endswith((".csv", ".xlsx", ".parquet", ".tsv", ".txt")):
            raise ValueError(f'text alone is a formula. For a file, write {{ file = "{values}" }}.')
        if isinstance(values, str | int | float):
            return {"formula": str(values)}
        return {"file": values} if isinstance(values, pd.DataFrame) else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.file is None) == (self.formula is None):
            raise ValueError("give exactly one of formula, file.")
        if self.formula and (self.column or self.carry or self.sampling != "end" or self.reading()):
            raise ValueError("a formula goes only with lag.")
        for key, span in (("lag", self.lag), ("carry", self.carry)):
            if isinstance(span, str) and not Window.of_span(span):
                raise ValueError(f'{key} is "{span}", but a span is written like "45d", "3m" or "1y".')
        return self


class _OneSource(Settings):
    roles: ClassVar[tuple[str, ...]]  # the keys of which one names the column

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if sum(column is not None for column in map(self.stated().get, self.roles)) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.roles)}.")
        return self

    @cached_property
    def role(self) -> str:
        return next(key for key, column in self.stated().items() if key in self.roles and column is not None)

    @cached_property
    def column(self) -> str:
        return self.stated()[self.role]


class AssetSettings(_OneSource):
    roles = ("price", "returns", "yield", "rate")
    price: str | None = None
    returns: str | None = None
    yield_: str | None = Field(None, alias="yield")
    rate: str | None = None  # a deposit, such as foreign cash
    maturity: float | None = Field(None, gt=0, le=100)
    coupons: int = Field(2, ge=1, le=12)
    currency: Currency | None = None
    hedged: bool = False
    start: Date | None = None
    end: Date | None = None
    instrument: str | None = None  # the series that orders trade in the asset's place
    close: str | None = None  # the series of raw closes, where `price` is adjusted
    lot: float | None = Field(None, ge=1e-8)
    equivalents: Names = ()  # other symbols that count as this asset where they are held
    volume: Annotated[float, Field(gt=0)] | str | None = None  # money on a usual day, or the series of shares traded
    class_: str | None = Field(None, alias="class")
    groups: Names = ()

    @model_validator(mode="after")
    def _check_maturity(self) -> Self:
        if (self.yield_ is None) != (self.maturity is None):
            raise ValueError("yield and maturity, in years, go together.")
        if isinstance(self.volume, str) and not self.price:
            raise ValueError("volume names a series of shares, which needs a price. Give the money traded a day.")
        return self

    @property
    def asset_class(self) -> str | None:
        return self.class_ or {"yield": "bond", "rate": "cash"}.get(self.role)


class CashSettings(_OneSource):
    roles = ("rate", "returns")
    rate: str | None = None
    returns: str | None = None


class CurrencySettings(_OneSource):
    """An exchange rate, in units of this currency `per_base` or as its price `in_base`, and its interest rate."""

    roles = ("per_base", "in_base")
    per_base: str | None = None
    in_base: str | None = None
    rate: str | None = None


class MarketSettings(Settings):
    data: DataSettings = Field(default_factory=DataSettings)
    series: dict[str, SeriesSettings] = Field(default_factory=dict)
    assets: dict[str, AssetSettings] = Field(min_length=1)
    cash: CashSettings | None = None
    currencies: dict[Currency, CurrencySettings] = Field(default_factory=dict)
    signals: dict[str, SignalSettings] = Field(default_factory=dict, max_length=200)
    universe: FormulaText | None = None

    @field_validator("assets", mode="before")
    @classmethod
    def _check_asset_count(cls, assets: Any) -> Any:
        if isinstance(assets, Sized) and len(assets) > MAX_ASSET_COUNT:
            raise ValueError(f"there are {len(assets):,} assets, but the limit is {MAX_ASSET_COUNT:,}. Name fewer.")
        return assets

    @model_validator(mode="after")
    def _check_signals(self) -> Self:
        for name in self.signals:
            if name.lower() in (*BUILT_IN_NAMES, "return", "series") or name in self.series or name in self.assets:
                raise ValueError(f'signals.{name}: "{name}" already names something else. Choose another name.')
            if not name.isidentifier():
                raise ValueError(f'signals.{name}: a name has letters, digits and "_", so that formulas can use it.')
        made = {name for name, series in self.series.items() if series.formula}
        for key, column, _ in self.uses() if made else ():
            if column in made:
                raise ValueError(f'{key} is "{column}", which is a formula, but only real data can price anything.')
        return self

    @model_validator(mode="after")
    def _check_equivalents(self) -> Self:
        twins = [(name, symbol) for name, asset in self.assets.items() for symbol in asset.equivalents]
        owners = {symbol_key(asset.instrument or name): name for name, asset in self.assets.items() if twins}
        for name, symbol in twins:
            if owner := owners.get(symbol_key(symbol)):
                raise ValueError(f'assets.{name}.equivalents has "{symbol}", which already counts as {owner}.')
            owners[symbol_key(symbol)] = name
        return self

    def lag_of(self, kind: str, name: str) -> int | str | None:
        """Of a "series" or a "signal"."""
        stated = self.series.get(name) if kind == "series" else self.signals.get(name)
        return stated.lag if stated else None

    def facts(self, column: str, heading: str = "") -> SeriesSettings:
        """Return what the strategy states about `column`, completed by what is known of a series with its ID.

        `heading` is the column's heading in its file, which holds the ID where `column` is the file's name.
        """
        stated = self.series.get(column) or _NO_FACTS
        if stated.formula:
            return stated
        known = {
            key: value
            for series_id in reversed(self.list_ids(column, heading))
            for key, value in known_facts(series_id, is_from_fred=bool(stated.fred)).items()
            if key not in stated.model_fields_set
        }
        return stated.replace(**known) if known else stated

    def list_ids(self, column: str, heading: str = "") -> list[str]:
        """Return the names that may be the FRED or Yahoo ID of `column`, the likeliest first."""
        stated = self.series.get(column) or _NO_FACTS
        if stated.download:
            return [stated.download[1]]
        file_name, _, name = column.rpartition(":")
        if file_name and name.casefold() in ("close", "adj close", "value"):  # a download that was saved as a file
            return [file_name]
        return [name, heading] if heading and heading != name else [name]

    def uses(self) -> list[tuple[str, str, str]]:
        """(key, column, role) for each use of a column; the role is price, returns or rate."""
        uses = [(f"assets.{name}.{asset.role}", asset.column, asset.role) for name, asset in self.assets.items()]
        if self.cash:
            uses.append((f"cash.{self.cash.role}", self.cash.column, self.cash.role))
        for code, currency in self.currencies.items():
            uses.append((f"currencies.{code}.{currency.role}", currency.column, "price"))
            if currency.rate:
                uses.append((f"currencies.{code}.rate", currency.rate, "rate"))
        return [(key, column, "rate" if role == "yield" else role) for key, column, role in uses]


_NO_FACTS = SeriesSettings()
