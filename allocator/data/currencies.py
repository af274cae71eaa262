"""Conversion to the base currency."""

import re
from collections.abc import Mapping

import pandas as pd

from allocator.data.columns import Column
from allocator.data.settings import MarketSettings
from allocator.errors import InputError, format_key, listing

# Units in which exchanges quote shares: their currency, and their value in it.
_MINOR_UNITS = {"GBp": ("GBP", 0.01), "GBX": ("GBP", 0.01), "ZAc": ("ZAR", 0.01), "ILA": ("ILS", 0.01)}
_MINOR_UNITS["KWF"] = "KWD", 0.001
# The currencies that a sign may stand for, the likeliest first.
_SIGNS = {
    "$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN"),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY", "CNH"),
    "₹": ("INR",),
    "₩": ("KRW",),
}
_DOLLARS = {"US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "NZ$": "NZD", "HK$": "HKD", "R$": "BRL"}
_NAMES = {
    "euro": "EUR",
    "yen": "JPY",
    "(pound|sterling)": "GBP",
    "franc": "CHF",
    "canadian dollar": "CAD",
    "australian dollar": "AUD",
    r"u\.?s\.? dollar": "USD",
}

CURRENCY_CODE = (
    "(?:USD|EUR|GB[PpX]|JPY|CHF|CAD|AUD|NZD|HKD|SGD|CNY|CNH|TWD|KRW|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|TRY|ILS|ZAR|MXN"
    "|BRL|AED|SAR|THB|MYR|IDR)"
)
_STATED = re.compile(rf"(?<![A-Za-z])(?:{CURRENCY_CODE}(?![A-Za-z])|{'|'.join(map(re.escape, _DOLLARS))})")


def stated_currency(text: str) -> str:
    """The code that a cell or heading carries, or else its currency sign, or else nothing."""
    if match := _STATED.search(text):
        return _DOLLARS.get(match[0], match[0])
    return next((sign for sign in _SIGNS if sign in text), "")


def named_currency(text: str) -> str:
    """The code in a description of cash, or that of a currency which it spells out."""
    spelt = (code for name, code in _NAMES.items() if re.search(rf"\b{name}s?\b", text, re.IGNORECASE))
    return stated_currency(text) or next(spelt, "")


def is_currency(text: str) -> bool:
    return stated_currency(text.upper()) == text.upper()


def usual_code(stated: str) -> str:
    """The currency that a code, a quote unit or a sign most likely means."""
    return _SIGNS[stated][0] if stated in _SIGNS else major_unit(stated)[0]


def denotes(stated: str, code: str) -> bool:
    """Whether a code, a quote unit or a sign may stand for this currency."""
    return code in _SIGNS.get(stated, (major_unit(stated)[0],))


def minor_unit(code: str | None) -> float | None:
    """The value of the smaller unit, such as a penny, in which shares in this currency may be quoted."""
    return next((value for currency, value in _MINOR_UNITS.values() if currency == code), None)


def major_unit(code: str) -> tuple[str, float]:
    """The currency that a quote unit belongs to, and the unit's value in it: 7,500 GBp is 75 GBP."""
    return _MINOR_UNITS.get(code, (code, 1.0))


def foreign_currencies(settings: MarketSettings, columns: Mapping[str, Column]) -> dict[str, str]:
    """The currency of each asset that is not in the base currency."""
    stated = {name: asset.currency or columns[asset.column].currency for name, asset in settings.assets.items()}
    codes = {name: major_unit(code)[0] for name, code in stated.items() if code}
    if settings.data.currency is None and (len(set(codes.values())) > 1 or settings.currencies):
        raise InputError(
            f"The strategy uses {listing(sorted({*codes.values(), *settings.currencies}))}, but data.currency does not "
            "say which currency is the base. Set it, and give the others' exchange rates under [currencies]."
        )
    if settings.data.currency is None and len(codes) < len(stated):
        for name, code in codes.items():
            if settings.assets[name].currency or settings.facts(settings.assets[name].column).currency:
                raise InputError(f"{name} is in {code}, but data.currency does not name the base currency.")
    foreign = {name: code for name, code in codes.items() if code != (settings.data.currency or code)}
    for name, code in foreign.items():
        if code not in settings.currencies:
            raise InputError(
                f"{name} is in {code}, but [currencies] has no exchange rate for it. Name a series as "
                f"{format_key('currencies', code, 'per_base')} if it is in {code} per {settings.data.currency}, or as "
                f"{format_key('currencies', code, 'in_base')} for the reverse."
            )
        if settings.assets[name].hedged and not (settings.currencies[code].rate and settings.cash):
            raise InputError(f"{name} is hedged, which needs two interest rates: currencies.{code}.rate and [cash].")
    for name, asset in settings.assets.items():
        if asset.hedged and name not in foreign:
            raise InputError(
                f"{format_key('assets', name, 'hedged')} is true, but {name} is taken to be in the base currency, so "
                f"there is nothing to hedge. State its currency, or remove that key."
            )
    return foreign


def hedged(index: pd.Series, exchange: pd.Series, base_cash: pd.Series, foreign_cash: pd.Series) -> pd.Series:
    """An index in the base currency, with each period's opening value sold forward at the interest differential.

    `exchange` is the foreign currency's price, and the cash arguments are indices of the two deposits.
    """
    known = pd.concat([index, exchange, base_cash, foreign_cash], axis=1, ignore_index=True).dropna()
    local, spot, base, foreign = (growth for _, growth in (known / known.shift()).items())
    return (local * spot + base / foreign - spot).fillna(1).cumprod().reindex(index.index)
