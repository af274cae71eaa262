"""Checks that exchange rates are used and declared in the right direction, and that a benchmark can be converted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from allocator.data.columns import Column
from allocator.data.currencies import foreign_currencies, major_unit
from allocator.data.published import CurrencyPair, parse_currency_pair
from allocator.data.settings import MarketSettings
from allocator.errors import InputError, format_key, format_setting, listing

_MAX_SUGGESTIONS = 20
_OFFSHORE_CURRENCIES = {"CNH": "CNY"}


def resolve_currencies(
    settings: MarketSettings, benchmark: MarketSettings | None, columns: Mapping[str, Column]
) -> tuple[dict[str, Column], list[str]]:
    """Return `columns` with the currency of each part of the benchmark, and notes on what was assumed.

    The assets of `benchmark` are the benchmark's parts that are not assets of the strategy.
    """
    resolved = dict(columns)
    foreign = foreign_currencies(settings, columns)
    combined = settings
    if benchmark is not None:
        resolved |= _resolve_benchmark_columns(settings, benchmark, columns, foreign) if foreign else {}
        combined = settings.model_copy(update={"assets": settings.assets | benchmark.assets})
        foreign = foreign_currencies(combined, resolved)
    for code, currency in settings.currencies.items():
        _validate_direction(settings, code, columns[currency.column])
    return resolved, _check_usage(combined, resolved, foreign) if settings.currencies else []


def _resolve_benchmark_columns(
    settings: MarketSettings, benchmark: MarketSettings, columns: Mapping[str, Column], foreign: Mapping[str, str]
) -> dict[str, Column]:
    """Give each part without a currency that of the asset which reads the same column. Refuse any other such part."""
    resolved, unknown = {}, []
    for part in benchmark.assets.values():
        if part.currency or columns[part.column].currency:
            continue
        codes = {
            asset.currency or settings.data.currency
            for asset in settings.assets.values()
            if asset.column == part.column
        }
        if len(codes) == 1:
            resolved[part.column] = replace(columns[part.column], currency=codes.pop())
        else:
            unknown.append(part.column)
    if unknown:
        code = min(foreign.values())
        suggestions = _suggest_currency("series", unknown, code)
        raise InputError(
            f"The currency of the benchmark's {listing(unknown)} is unknown, and the assets are converted to "
            f"{settings.data.currency}. If it is {code}, {suggestions}. Otherwise write its own code there, such as "
            f'"{settings.data.currency}".'
        )
    return resolved


def _suggest_currency(section: str, names: Sequence[str], code: str) -> str:
    return " and ".join(f"set {format_setting((section, name, 'currency'), code)}" for name in names)


def _validate_direction(settings: MarketSettings, code: str, column: Column) -> None:
    """Refuse a well-known exchange rate that is declared upside down, or that is one of other currencies."""
    currency, base = settings.currencies[code], str(settings.data.currency)
    pairs = (parse_currency_pair(series_id) for series_id in settings.list_ids(currency.column, column.heading))
    if (pair := next(filter(None, pairs), None)) is None:
        return
    declared = CurrencyPair(code, base) if currency.in_base else CurrencyPair(base, code)
    actual_codes, declared_codes = (
        [_OFFSHORE_CURRENCIES.get(code, code) for code in codes] for codes in (pair, declared)
    )
    if actual_codes == declared_codes:
        return
    cause = (
        f'{format_key("currencies", code, currency.role)} is "{currency.column}", which must then be in '
        f"{declared.quote} per {declared.base}, but that series is in {pair.quote} per {pair.base}."
    )
    if actual_codes == declared_codes[::-1]:
        raise InputError(f"{cause} Replace {currency.role} by {'per_base' if currency.in_base else 'in_base'}.")
    raise InputError(
        f"{cause} Use a rate between {code} and {base}, such as Yahoo's {declared.base}{declared.quote}=X."
    )


def _check_usage(settings: MarketSettings, columns: Mapping[str, Column], foreign: Mapping[str, str]) -> list[str]:
    """Refuse an exchange rate that converts nothing while some asset's currency is not stated."""
    base = settings.data.currency
    unstated = [
        name for name, asset in settings.assets.items() if not (asset.currency or columns[asset.column].currency)
    ]
    # Orders convert an instrument's prices. A backtest does not load them, so it cannot know a download's currency.
    instruments = [settings.facts(asset.instrument) for asset in settings.assets.values() if asset.instrument]
    used_codes = {*foreign.values(), *(major_unit(facts.currency)[0] for facts in instruments if facts.currency)}
    has_downloaded_instrument = any(facts.yahoo for facts in instruments)
    interest_codes = {
        code for name, code in foreign.items() if settings.assets[name].hedged or settings.assets[name].yield_
    }
    notes = []
    for code, currency in settings.currencies.items():
        key = format_key("currencies", code)
        if code in used_codes or has_downloaded_instrument:
            if currency.rate and code not in interest_codes:
                notes.append(f"{key}.rate has no effect, since no asset in {code} is hedged or made from a yield.")
        elif unstated and code != base:
            example = _suggest_currency("assets", unstated, code) if len(unstated) <= _MAX_SUGGESTIONS else ""
            raise InputError(
                f"{key} converts nothing, because no asset is stated to be in {code}: {listing(unstated)} would be "
                f"taken as {base}. State the currency of each asset that is in {code}, or remove {key}."
                + (example and f" If all are in {code}, {example}.")
            )
        else:
            notes.append(f"{key} has no effect, since no asset is converted from {code}.")
    if foreign and unstated:
        notes.append(f"Taken to be in {base}, since no currency is stated: {listing(unstated)}.")
    return notes
