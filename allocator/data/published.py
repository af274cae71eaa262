"""What is known of well-known series from their IDs at FRED or Yahoo, and of yields from their names."""

import re
from typing import Any, NamedTuple

_TERM = re.compile(
    r"(?<![\d.])(\d\d?(?:\.\d+)?)[ _-]?(y(?:r|ear|[a-z]{2}y)?|m(?:o|th|onth)?|w(?:k|eek)?)s?(?![a-z\d])", re.I
)
_YEARS = {"y": 1, "m": 1 / 12, "w": 1 / 52}
_RATE_NAME = re.compile(
    r"yield|(^|[\W_])rate|(interest|funds|bill|cash)rate|rendite|zins|t-?bill|euribor|libor", re.IGNORECASE
)
_NO_INTEREST = re.compile(
    r"unemploy|jobless|inflation|growth|exchange|fx|dividend|earnings|saving|high.?yield|spread|t\d+y\d", re.I
)

# Each ID's maturity in years; 0 is overnight. A group in the pattern counts these units.
_MATURITIES = {
    r"[DW]?GS(\d\d?)MO?": 1 / 12,
    r"[DW]?(?:GS|FII)(\d\d?)(?:YR)?": 1,
    r"[DW]?TB(\d)(?:MS)?": 1 / 12,
    r"[DW]?TB4WK": 4 / 52,
    r"[DW]?TB1YR": 1,
    r"\^IRX|IR3T\w*": 0.25,
    r"\^FVX": 5,
    r"\^TNX|IRLT\w*": 10,
    r"\^TYX": 30,
    r"FEDFUNDS|DFF|EFFR|OBFR|IORB|SOFR|IUDSOIA|ECBDFR|ECBESTRVOLWGTTRMDMNRT|IRSTCI\w*": 0,
}
_KNOWN_RATES = re.compile("|".join(_MATURITIES), re.IGNORECASE)
# Money-market rates on a 360-day year. OECD IDs carry a country code.
_ACTUAL_360 = re.compile(
    r"FEDFUNDS|DFF|EFFR|OBFR|IORB|SOFR|ECB\w+|(IRSTCI|IR3TIB)01(US|EZ|DE|FR|IT|ES|NL|BE|AT|FI|IE|PT|CH|SE|DK|NO)\w+",
    re.IGNORECASE,
)
_REAL_YIELDS = re.compile(r"[DW]?FII\d+|[DW]?LTIIT|[DW]?TP\d+[A-Z]\d\d|REAINTRATREARAT\w+", re.IGNORECASE)
_DISCOUNTED = re.compile(r"[DW]?TB(\d(MS)?|4WK|1YR)|\^IRX", re.IGNORECASE)
_AVERAGES = re.compile(
    r"(IRLT|IR3T|IRSTCI|SPASTT|CCUSMA)\w*|GS\d\d?M?|WGS\d\d?(YR|MO)|W?FII\d+|W?TB(\dMS|4WK|1YR)|FEDFUNDS"
    r"|A?EX(US[A-Z]{2}|[A-Z]{2}US)|WTISPLC|[WM]COIL(WTICO|BRENTEU)|W(AAA|BAA)",
    re.IGNORECASE,
)
# These FRED IDs are tickers too, so their facts apply only to a download from FRED.
_FRED_ONLY_FACTS: dict[str, dict[str, Any]] = {
    "FF": {"sampling": "average", "week_dated": "end", "compounding_days": 1, "day_count": 360},
    "AAA": {"sampling": "average"},
    "BAA": {"sampling": "average"},
}
# The Federal Reserve's country codes in the IDs of exchange rates, and the OECD's.
_FED_CURRENCIES = {
    "US": "USD", "EU": "EUR", "UK": "GBP", "JP": "JPY", "CA": "CAD", "AL": "AUD", "NZ": "NZD", "SZ": "CHF",
    "SD": "SEK", "NO": "NOK", "DN": "DKK", "CH": "CNY", "HK": "HKD", "SI": "SGD", "TA": "TWD", "KO": "KRW",
    "IN": "INR", "TH": "THB", "MA": "MYR", "SL": "LKR", "SF": "ZAR", "BZ": "BRL", "MX": "MXN",
}  # fmt: skip
_OECD_CURRENCIES = {
    "EZ": "EUR", "GB": "GBP", "JP": "JPY", "CA": "CAD", "AU": "AUD", "NZ": "NZD", "CH": "CHF", "SE": "SEK",
    "NO": "NOK", "DK": "DKK", "CN": "CNY", "KR": "KRW", "IN": "INR", "ZA": "ZAR", "BR": "BRL", "MX": "MXN",
}  # fmt: skip
_WITHOUT_DIVIDENDS = re.compile(
    r"SP500|DJIA|NASDAQCOM|NASDAQ100|NIKKEI225|SPASTT\w+|\^(GSPC|SPX|DJI|IXIC|NDX|RUT|N225|FTSE|FCHI|STOXX50E|HSI)",
    re.I,
)


class Yield(NamedTuple):
    maturity: float | None  # in years; 0 is overnight, and None unknown
    certain: bool  # it is known by its ID, and not just named like one


def as_yield(name: str) -> Yield | None:
    """What a series of this ID or name is the yield of, if it is an interest rate."""
    if (maturity := _get_known_maturity(name)) is not None:
        return Yield(maturity, True)
    if _NO_INTEREST.search(name):
        return None
    if term := _TERM.search(name):
        tenor = re.fullmatch(r"(?i)(us|ust|usgg|uk|gb|de|bc|tb)?[ _-]?", name[: term.start()])
        if tenor or _RATE_NAME.search(name) or term[2].lower().startswith("y"):
            return Yield(float(term[1]) * _YEARS[term[2][0].lower()], False)
    for part in name.split() if " " in name.strip() else ():
        if (rate := as_yield(part)) and rate.certain:
            return Yield(rate.maturity, False)
    if re.search(r"(?i)fed.?funds|overnight|policy.?rate|deposit facility", name):
        return Yield(0, False)
    if re.search(r"(?i)bill", name) and _RATE_NAME.search(name):
        return Yield(0.25, False)
    return Yield(None, False) if _RATE_NAME.search(name) else None


class CurrencyPair(NamedTuple):
    """An exchange rate's meaning: the price of one unit of `base`, in `quote`."""

    base: str
    quote: str


def parse_currency_pair(symbol: str) -> CurrencyPair | None:
    """Return the currencies of a FRED or Yahoo exchange rate, such as DEXUSUK or GBPUSD=X; None for other symbols."""
    symbol = symbol.upper()
    if match := re.fullmatch(r"([A-Z]{3})?([A-Z]{3})=X", symbol):
        return CurrencyPair(match[1] or "USD", match[2])
    match = re.fullmatch(r"[AD]?EX(\w\w)(\w\w)", symbol)
    if match and "US" in match.groups() and _FED_CURRENCIES.keys() >= {*match.groups()}:
        return CurrencyPair(_FED_CURRENCIES[match[2]], _FED_CURRENCIES[match[1]])
    if (match := re.fullmatch(r"CCUSMA02(\w\w)[MQA]618N", symbol)) and match[1] in _OECD_CURRENCIES:
        return CurrencyPair("USD", _OECD_CURRENCIES[match[1]])
    return None


def is_real_yield(symbol: str) -> bool:
    """Return whether `symbol` is FRED's ID of a yield over inflation, such as that of an inflation-indexed bond."""
    return bool(_REAL_YIELDS.fullmatch(symbol))


def _get_rate_convention(symbol: str) -> dict[str, Any]:
    """Return the `[series]` keys that say how a known interest rate accrues."""
    maturity = _get_known_maturity(symbol)
    if maturity is None or symbol.upper().startswith("IRLT"):  # long rates follow each country's convention
        return {}
    term_days = max(round(maturity * 364), 1)
    if _DISCOUNTED.fullmatch(symbol):
        return {"discount_days": term_days, "compounding_days": term_days}
    if maturity >= 1:  # Treasury yields compound twice a year
        return {"compounding_days": 365 / 2}
    return {"compounding_days": term_days} | ({"day_count": 360} if _ACTUAL_360.fullmatch(symbol) else {})


def _get_known_maturity(symbol: str) -> float | None:
    if not _KNOWN_RATES.fullmatch(symbol):
        return None
    for pattern, years in _MATURITIES.items():
        if match := re.fullmatch(pattern, symbol, re.IGNORECASE):
            return years * (int(match[1]) if match.groups() else 1)
    return None


def known_facts(symbol: str, is_from_fred: bool = False) -> dict[str, Any]:
    """Defaults for the keys of `[series]`."""
    facts = _get_rate_convention(symbol) | (_FRED_ONLY_FACTS.get(symbol.upper(), {}) if is_from_fred else {})
    if _AVERAGES.fullmatch(symbol):
        facts["sampling"] = "average"
    if _WITHOUT_DIVIDENDS.fullmatch(symbol):
        facts["dividends"] = False
    return facts
