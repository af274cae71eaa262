"""Building a `Market` from columns and what the strategy says about them."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from allocator import periods
from allocator.data import availability, calendars, currencies
from allocator.data.bonds import bond_index
from allocator.data.calendars import Dated
from allocator.data.columns import Column, compounded, in_fractions, unit_of
from allocator.data.cutoffs import InformationCutoffs
from allocator.data.rates import convert_rate
from allocator.data.settings import AssetSettings, DataSettings, MarketSettings, SeriesSettings
from allocator.errors import InputError, format_key, listing
from allocator.market import Kind, Market
from allocator.metrics import period_rate
from allocator.periods import Clock


def build_market(
    settings: MarketSettings,
    columns: Mapping[str, Column],
    inputs: Iterable[str] = (),
    clock: Clock | None = None,
    cutoffs: InformationCutoffs | None = None,
) -> Market:
    """Date, align and convert the columns. `inputs` are the ones to carry along as `Market.series`.

    `clock` is that of a longer market, of which this one is to be a part. `cutoffs` say which row each value of the
    `inputs` counts for; by default they assume the default delay.
    """
    return _Assembly(settings, columns, clock).market(list(inputs), cutoffs or InformationCutoffs(settings, columns))


def exchange_rate(settings: MarketSettings, code: str, quotes: pd.Series) -> pd.Series:
    """The price of one unit of a currency in the base currency."""
    return 1 / quotes if settings.currencies[code].per_base else quotes


def known_values(data: DataSettings, facts: SeriesSettings, values: pd.Series, weekends: bool = False) -> Dated:
    """A series' values dated when they were known, from `data.start` to `data.end`."""
    return calendars.truncate_series(calendars.date_series(data, facts, values, weekends), data)


class _Assembly:
    def __init__(self, settings: MarketSettings, columns: Mapping[str, Column], clock: Clock | None) -> None:
        self.settings, self.columns = settings, columns
        self.notes: list[str] = []
        self.unconverted_spans: dict[tuple[str, str], list[str]] = {}  # assets, by currency and span of dates
        self.foreign = currencies.foreign_currencies(settings, columns)
        self.used = {column for _, column, _ in settings.uses()}
        self.facts = {name: settings.facts(name, column.heading) for name, column in columns.items()}
        for name, facts in self.facts.items():
            if columns[name].lag is not None and facts.lag is None:
                self.facts[name] = facts.replace(lag=columns[name].lag)
        self.weekends = False
        self.sources = {name: self._dated(asset.column, asset.role) for name, asset in settings.assets.items()}
        self.exchange = {code: self._dated(settings.currencies[code].column, "price") for code in self.foreign.values()}

        traded = {settings.assets[name].column: source for name, source in self.sources.items()}
        traded |= {settings.currencies[code].column: source for code, source in self.exchange.items()}
        for column in traded:
            if self.facts[column].lag:
                key = "data.lags" if columns[column].lag else format_key("series", column, "lag")
                raise InputError(
                    f"{key} is set, but {column} prices an asset, which would then trade at old prices. Remove the "
                    "lag; portfolio.delay makes trades later."
                )
        traded = {name: source for name, source in traded.items() if len(source.values)}
        if not traded or (settings.cash and self._dated(settings.cash.column, settings.cash.role).values.empty):
            span = f"{settings.data.start or 'its start'} and {settings.data.end or 'its end'}"
            raise InputError(f"Too little history: the data has no finished period between {span}.")
        deposits = {asset.column for asset in settings.assets.values() if asset.role == "rate"}
        quoted = {name: source for name, source in traded.items() if name not in deposits} or traded
        coarsest = min((source.frequency for source in quoted.values()), key=periods.PER_YEAR.__getitem__)
        exchanges = {currency.column for currency in settings.currencies.values()}
        if coarsest == "daily":  # days on which only currencies trade are no rows
            quoted = {name: source for name, source in quoted.items() if name not in exchanges} or quoted
        self.calendar, self.frequency = calendars.common_calendar(quoted, settings.data.frequency)
        if coarsest == "daily" != self.frequency and not settings.data.frequency:
            self.notes.append(f"A part of the history is only {self.frequency}, so all of it is taken that way.")
        self.off_calendar = [
            name for name, source in quoted.items() if calendars.is_off_calendar(source, self.calendar)
        ]
        if self.calendar.empty:
            raise InputError(f"Too little history: the data holds no finished {self.frequency} period.")
        self.clock = clock or periods.clock(self.calendar)
        self.pace = self.clock.pace(self.calendar)
        self.weekends = any(
            source.frequency == "daily" and periods.trades_on_weekends(source.values.index)
            for source in quoted.values()
        )
        self.cash = self._dated(settings.cash.column, settings.cash.role) if settings.cash else None

    def market(self, inputs: list[str], cutoffs: InformationCutoffs) -> Market:
        settings = self.settings
        self._settle_availability(inputs)
        prices = pd.DataFrame(
            {name: self._price(name, asset) for name, asset in settings.assets.items()}, self.calendar
        )
        fields, spreads = {"price": prices}, {}
        for name, asset in settings.assets.items():
            if asset.role in ("yield", "rate"):
                cash = self._short_rate(name) if asset.role == "yield" else self.quoted_cash_rates
                spreads[name] = calendars.known_on(self.sources[name], self.calendar) - cash
        if spreads:
            fields["yield_over_cash"] = pd.DataFrame(spreads, self.calendar, prices.columns, dtype=float)
        roles = {column: role for _, column, role in settings.uses() if role != "returns"}
        kinds: dict[str, Kind] = {name: self.facts[name].kind or roles.get(name, "level") for name in inputs}  # type: ignore[misc]
        series = {name: cutoffs.align(self._date_input(name), self.calendar) for name in inputs}
        averaged = frozenset(name for name in settings.assets if self._is_averaged(name))
        rows = self._rows(prices)
        self._describe(averaged, prices.iloc[rows])
        self._describe_units()
        return Market(
            fields={name: frame.iloc[rows] for name, frame in fields.items()},
            cash_returns=self.cash_returns.ffill().fillna(0).iloc[rows],
            cash_rates=self.cash_rates.ffill().fillna(0).iloc[rows],
            series=pd.DataFrame(series, self.calendar).iloc[rows],
            kinds=kinds,
            classes={name: asset.asset_class for name, asset in settings.assets.items()},
            averaged=prices.columns.isin(averaged),
            frequency=self.frequency,
            clock=self.clock,
            default_delay=int(self.frequency == "daily" or bool(averaged or self.off_calendar)),
            cash_end=self.cash
            and calendars.find_cash_end(self.cash, self.calendar, self.frequency, self._cash_is_index),
            notes=tuple(self.notes),
            starts={name: pd.Timestamp(asset.start) for name, asset in settings.assets.items() if asset.start},
            ends={name: pd.Timestamp(asset.end) for name, asset in settings.assets.items() if asset.end},
        )

    def _settle_availability(self, inputs: list[str]) -> None:
        series = {name: self.columns[name].values for name in [*self.used, *inputs]}
        lagged = []
        for name in inputs:
            lag, unit = availability.safe_lag(name, series[name], self.facts[name])
            if lag and name not in self.used:
                self.facts[name] = self.facts[name].replace(lag=lag)
                lagged.append(f"{name} ({lag} {unit})")
        if lagged:
            self.notes.append(
                f"Taken as published late, since no lag is stated: {listing(lagged)}. For an input that is known at "
                "its period's end, set lag = 0 under [series]."
            )
        traded = dict.fromkeys(asset.column for asset in self.settings.assets.values() if asset.role != "rate")
        availability.refuse_unclear_weeks(series, self.facts, traded)
        early = availability.perhaps_quoted_early(series, self.facts, traded, inputs)
        self.off_calendar = list(dict.fromkeys([*self.off_calendar, *early]))

    def _dated(self, name: str, role: str) -> Dated:
        values = in_fractions(self.columns[name], "rate" if role == "yield" else role, self.facts[name])
        index = compounded(values) if role == "returns" else values
        return known_values(self.settings.data, self.facts[name], index, self.weekends)

    def _date_input(self, name: str) -> Dated:
        """Date an input's values. They are not truncated at `data.end`, since each row's cutoff limits them."""
        values = in_fractions(self.columns[name], "level", self.facts[name])
        return calendars.date_series(self.settings.data, self.facts[name], values, self.weekends)

    @cached_property
    def cash_rates(self) -> pd.Series:
        """The effective annual rate known on each row."""
        if self.settings.cash and self.settings.cash.rate:
            return convert_rate(self.quoted_cash_rates, self.facts[self.settings.cash.rate])
        return self.quoted_cash_rates

    @cached_property
    def quoted_cash_rates(self) -> pd.Series:
        """The yearly rate known on each row, as it is quoted, for comparison with quoted yields."""
        if self.cash is None:
            return pd.Series(0.0, self.calendar)
        if self._cash_is_index:
            return (1 + self.cash_returns) ** self.pace - 1
        rates = self.cash.values
        if self.settings.cash and self.settings.cash.returns:
            # Coarse returns cannot be split over finer rows in advance, so the last one serves as the rate.
            rates = (rates / rates.shift(fill_value=1)) ** periods.PER_YEAR[self.cash.frequency] - 1
        return calendars.known_on(self.cash._replace(values=rates), self.calendar)

    @cached_property
    def cash_returns(self) -> pd.Series:
        if self.cash is not None and self._cash_is_index:
            return calendars.known_on(self.cash, self.calendar).pct_change()
        return period_rate(self.cash_rates.shift(), self.pace)

    @property
    def _cash_is_index(self) -> bool:
        """Whether cash is given as returns, for every row or more often."""
        if self.cash is None or not (self.settings.cash and self.settings.cash.returns):
            return False
        return periods.PER_YEAR[self.cash.frequency] >= periods.PER_YEAR[self.frequency]

    def _deposit(self, rates: Dated, column: str) -> pd.Series:
        """The value of a deposit, on the rows where its rate is known. `column` names the rate's series."""
        known = convert_rate(calendars.known_on(rates, self.calendar), self.facts[column])
        return (1 + period_rate(known.ffill().shift(), self.pace).fillna(0)).cumprod().where(known.notna())

    def _short_rate(self, asset: str) -> pd.Series:
        """The cash rate in the asset's own currency where that is given, and else in the base currency."""
        rate = self.settings.currencies[self.foreign[asset]].rate if asset in self.foreign else None
        return calendars.known_on(self._dated(rate, "rate"), self.calendar) if rate else self.quoted_cash_rates

    def _price(self, name: str, asset: AssetSettings) -> pd.Series:
        end = asset.end and pd.Timestamp(asset.end)
        if asset.role == "rate":
            index = self._deposit(self.sources[name], asset.column)
        else:
            index = calendars.quoted_on(calendars.ended(self.sources[name], end), self.calendar)
        if asset.maturity:
            yields = convert_rate(index, self.facts[asset.column], asset.coupons)
            index = bond_index(yields, asset.maturity, asset.coupons, self.pace)
        if code := self.foreign.get(name):
            align = calendars.known_on if self.frequency == "daily" else calendars.quoted_on
            exchange = exchange_rate(self.settings, code, align(self.exchange[code], self.calendar))
            local_index = index
            if asset.hedged:
                rate = str(self.settings.currencies[code].rate)
                deposit = self._deposit(self._dated(rate, "rate"), rate)
                index = currencies.hedged(index, exchange, (1 + self.cash_returns.fillna(0)).cumprod(), deposit)
            else:
                index = index * exchange
            self._record_unconverted_rows(name, local_index.loc[asset.start and pd.Timestamp(asset.start) : end], index)
        if end:
            index = index.iloc[: self.calendar.searchsorted(end) + 1].reindex(self.calendar)
        return index

    def _record_unconverted_rows(self, name: str, local_prices: pd.Series, converted_prices: pd.Series) -> None:
        """Record each span, longer than a holiday, in which the asset has prices that cannot be converted."""
        dates = local_prices.dropna().index
        is_lost = converted_prices[dates].isna().to_numpy()
        for first, stop in np.flatnonzero(np.diff(np.r_[False, is_lost, False])).reshape(-1, 2):
            if stop - first > (5 if self.frequency == "daily" else 0):
                span = f"from {dates[first]:%Y-%m-%d} to {dates[stop - 1]:%Y-%m-%d}"
                self.unconverted_spans.setdefault((self.foreign[name], span), []).append(name)

    def _is_averaged(self, name: str) -> bool:
        asset = self.settings.assets[name]
        columns = [] if asset.role == "rate" else [asset.column]
        if name in self.foreign and not asset.hedged:
            columns.append(self.settings.currencies[self.foreign[name]].column)
        return any(self.facts[column].sampling == "average" for column in columns)

    def _rows(self, prices: pd.DataFrame) -> slice:
        """From the first row with a price and a cash rate to the last with a price."""
        priced = prices.notna().any(axis=1).to_numpy()
        funded = np.ones(len(priced), dtype=bool)
        if self.cash is not None and self.settings.cash is not None:
            funded = calendars.known_on(self.cash, self.calendar).notna().to_numpy()
            inside = (self.calendar > self.cash.values.index[0]) & (self.calendar < self.cash.values.index[-1])
            if len(gaps := self.calendar[inside & ~funded & priced]):
                raise InputError(
                    f"The cash series {self.settings.cash.column} has a long gap at {gaps[0]:%Y-%m-%d}. Fill it, or "
                    "set data.start or data.end to leave it out."
                )
        if not (priced & funded).any():
            raise InputError("No date has an asset's price together with its exchange rate and the cash rate.")
        first = int(np.argmax(priced & funded))
        if priced[:first].any():
            self.notes.append(f"The data starts on {self.calendar[first]:%Y-%m-%d}, where the cash series does.")
        return slice(first, len(priced) - int(np.argmax(priced[::-1])))

    def _describe(self, averaged: frozenset[str], prices: pd.DataFrame) -> None:
        assets = self.settings.assets
        remarks = {
            "Priced by period averages, at which nobody can trade and which understate risk": sorted(averaged),
            "Price indices without dividends, which understate returns": [
                name for name, asset in assets.items() if not self.facts[asset.column].dividends
            ],
            "Perhaps quoted days before the rows they fall on, so trades wait a row by default": self.off_calendar,
            "Rows without a return are treated as days on which the market was closed": [
                name
                for name, asset in assets.items()
                if asset.returns
                and prices[name].loc[prices[name].first_valid_index() : prices[name].last_valid_index()].hasnans
            ],
        }
        self.notes += [f"{remark}: {listing(names)}." for remark, names in remarks.items() if names]
        if self.unconverted_spans:
            spans = [f"{listing(names, 4)} {span} ({code})" for (code, span), names in self.unconverted_spans.items()]
            self.notes.append(
                "Prices are left out where the exchange rate, or a hedge's interest rate, is missing: "
                f"{listing(spans, 6)}."
            )
        priced = prices.index[prices.notna().any(axis=1)]
        holes = np.diff(periods.day_numbers(priced))
        if len(holes) and holes.max() > max(15, 3.5 * 365 / self.clock.per_year):
            start, end = priced[holes.argmax() :][:2]
            self.notes.append(
                f"Nothing has a price between {start:%Y-%m-%d} and {end:%Y-%m-%d}, so any fall in between is unseen."
            )

    def _describe_units(self) -> None:
        units: dict[str, list[str]] = {}
        for name, role in {name: role for _, name, role in self.settings.uses() if role != "price"}.items():
            unit = unit_of(self.columns[name], role, self.facts[name]).replace("_", " ")
            read = f"returns in {unit}" if role == "returns" else f"{unit} a year"
            if unit.startswith("log"):
                read = "log returns" if unit == "log" else "log returns in percent"
            units.setdefault(read.replace("fraction", "fractions"), []).append(name)
        if units:
            self.notes.append(f"Units: {'; '.join(f'{listing(names, 4)} as {unit}' for unit, names in units.items())}.")
