"""The headings and words that a list of positions is known to use. What is not here is not trusted."""

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache

from allocator.data.currencies import CURRENCY_CODE
from allocator.data.files.layout import word


class Role(IntEnum):
    """What a column says about its rows."""

    SYMBOL = auto()
    LABEL = auto()  # a symbol or a name, such as "Asset"
    IDENTIFIER = auto()  # ISIN and the like
    NAME = auto()
    QUANTITY = auto()
    AMOUNT = auto()  # shares or money
    PRICE = auto()
    VALUE = auto()
    COST = auto()
    COST_CURRENCY = auto()
    TYPE = auto()
    SIDE = auto()
    CURRENCY = auto()
    MULTIPLIER = auto()
    CONTRACT = auto()  # filled only for derivatives
    ACCOUNT = auto()
    LEVEL = auto()  # summary or lot
    ACQUIRED = auto()
    DATE = auto()  # of the snapshot
    PRICE_DATE = auto()
    HISTORY = auto()  # only a list of transactions has it
    TRAIT = auto()  # the same for all lots of one security
    NOTE = auto()
    FIGURE = auto()  # has no bearing on what is held
    UNKNOWN = auto()


_PAID = r"(cost|purchase|buy|entry|acquisition)"
# What a heading says that a cost is of. Brokers mean the whole by "basis", and people either.
COSTS = {
    "total": rf"total({_PAID}|book|tax)?(cost|basis|paid)(basis)?|cost(basis)?(total|money|value)|book(cost|value)"
    r"|amount(paid|invested)|(einstands|kauf)wert",
    "each": rf"(average|avg|ave|unit|share)({_PAID}(basis|price)?|price(paid)?)(per|a)?(share|unit)?"
    rf"|{_PAID}(basis)?price|pricepaid|(einstands|kauf)(kurs|preis)"
    r"|(cost|costbasis|basis|paid|purchaseprice)(per)?(share|unit)",
    "basis": r"(adjusted|adj|tax)?(cost)?basis",
    "": r"(adjusted|adj)?cost|paid|einstand",
}

_HEADINGS = {
    Role.SYMBOL: r"(ticker|stock|security|equity|fund|trading)?(symbol|ticker)s?(cusip|isin|id)?|sym|epic|slice|kürzel"
    r"|(symbool|symbole|s[ií]mbolo)(isin)?",
    Role.LABEL: r"asset|(financial)?instrument|security|code|stock|etf|fund|investment|product|wertpapier|titel|titre"
    r"|produkt|producto|produit|prodotto|produto",
    Role.IDENTIFIER: r"isin|cusip|sedol|wkn|figi|valor|conid|(security|instrument|asset)id",
    Role.NAME: r"(investment|fund|security|company|stock|asset|instrument|product|full)?(name|description)|company"
    r"|bezeichnung|nom|libellé|nombre|naam|nome",
    Role.QUANTITY: r"(current|total|open|owned)?(qty|quantity|shares|units)(held|owned)?"
    r"|(n|no|nr|num|number)?(of)?(shares|units)"
    r"|(share|unit)(count|quantity|balance)|anzahl|stück(e|zahl)?|stueck|stk|menge|quantité|cantidad|aantal|quantità"
    r"|quantidade",
    Role.AMOUNT: r"positions?|pos|positionsize|holdings?|held|amount|balance|size|count|number|bestand|nominale?",
    Role.PRICE: r"(last|latest|current|market|mkt|mark|share|unit|close|closing)?price(pershare)?|last|close|mark|nav"
    r"|(aktueller|schluss)?kurs|preis|cours|precio|(slot)?koers|prezzo|preço",
    Role.VALUE: r"(current|total|position|local)?(market|mkt)?val(ue)?|valuation|worth|(markt|kurs)?wert|valeur"
    r"|waarde|valore",
    Role.COST: "|".join(COSTS.values()),
    Role.COST_CURRENCY: r"cost(basis)?(currency|ccy)",
    Role.TYPE: r"(asset|security|sec|instrument|investment|product|position|holding)?(type|kind)|typ|art|gattung",
    Role.SIDE: r"(position)?(side|direction)|long(or)?short|ls",
    Role.CURRENCY: r"(trading|price|local|quote)?(currency|ccy)(code|primary)?|curr?|währung|waehrung|devise|moneda",
    Role.MULTIPLIER: r"(contract)?mult(iplier)?|contractsize",
    Role.CONTRACT: r"strike(price)?|exp(iry|iration|ires)?(date)?|putcall|callput|right|optiontype|dte",
    Role.ACCOUNT: r"(fund|client|sub)?(account|acct|portfolio|depot|konto)(number|no|nr|num|nummer|name|id|type|alias"
    r"|nickname|registration)*|broker(age)?|custodian|institution|platform|owner|compte|cuenta",
    Role.LEVEL: r"datadiscriminator|levelofdetail",
    Role.ACQUIRED: r"(date)?(acquired|purchased|bought|opened)(on|date)?|(acquisition|purchase|buy|lot|open|entry)date"
    r"(time)?|dateof(purchase|acquisition)|open|kaufdatum|(tax)?lot(id|no|number)?|holdingperiod(start)?date(time)?",
    Role.DATE: r"(asof|report|statement|snapshot|position|valuation)?date(time)?|asof|datum|fecha|day|month|timestamp",
    Role.PRICE_DATE: r"(price|quote)date",
    Role.HISTORY: r"(trade|trans|transaction|settle|settlement|run|activity|order|execution|process|sale|sell|close)"
    r"(date|type|code|time|id)|transaction|actions?|activity|buy(or)?sell|bs|date(sold|closed)|aktion|transaktion"
    r"|buchungs?(tag|art|datum)|operation|(sale|sell|sold|exit)price|proceeds",
    Role.TRAIT: r"(asset|sub|fund|morningstar)?(class|category)|(gics)?(sector|industry)|region|country|style|theme"
    r"|(listing|primary)?exchange|market|börse|issuer|provider|underlying(symbol)?|(last)?updated"
    r"|mic|(asset)?strategy|bucket|sleeve|role|risk|benchmark",
    Role.NOTE: r"notes?|comments?|memo|remarks?|tags?|basket(name)?|bemerkung|kommentar|notiz",
    Role.FIGURE: r"term|holdingperiod|duration|time|high|low|bid|ask|volume|beta|pe(ratio)?|eps|ter|rank|row|index|no"
    r"|(ex|pay|record)date|drip|link|url|ignored"
    # Fields of Interactive Brokers' Flex queries.
    r"|fxratetobase|securityidtype|underlying(conid|securityid|listingexchange)|issuercountrycode|openprice|vestingdate"
    r"|principaladjustfactor|originating(order|transaction)id|serialnumber|(delivery|commodity)type|fineness|model",
}
_FIGURE_WORDS = re.compile(
    r"%|percent|pct|weight|alloc|target|cost|basis|paid|purchase|avg|average|gain|loss|profit|p ?[&/n]? ?l\b|return"
    r"|chng|change|yield|dividend|\bdiv\b|income|rating|reinvest|ratio|fee|commission|prior|previous|52|accrued"
    r"|market cap|earnings|einstand|kaufkurs|gewinn|anteil",
    re.IGNORECASE,
)
_MONEY_SUFFIX = re.compile(rf"(\b(in )?{CURRENCY_CODE}\b|[$€£¥#])")


@lru_cache(maxsize=1024)
def role(heading: str) -> Role:
    """The role of a heading, which may carry a currency, or its long form in brackets."""
    plain = _MONEY_SUFFIX.sub("", heading)
    known = _known_role(plain)
    if known is not None and "%" not in heading:
        return known
    if _FIGURE_WORDS.search(heading.replace("_", " ")):
        return Role.FIGURE
    parts = {_known_role(part) for part in re.split(r"[()/]", plain) if word(part)}
    if len(parts) == 1 and (known := parts.pop()) is not None:
        return known
    return Role.UNKNOWN


@lru_cache(maxsize=1024)
def cost_meaning(heading: str) -> str:
    """A key of COSTS, for a heading with that role."""
    return next(key for key, form in COSTS.items() if re.fullmatch(form, word(_MONEY_SUFFIX.sub("", heading))))


def _known_role(heading: str) -> Role | None:
    return next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, word(heading))), None)


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", re.IGNORECASE)


LONG = _words(r"long( positions?)?|l")
SHORT = _words(r"short( positions?| sales?| stocks?)?|shorts|sold short")
ACTION = _words(
    r"buy|sell|bought|sold|purchase|sale|bot|sld|dividend|reinvest(ment)?|transfer|deposit|withdrawal|split"
    r"|(ver)?kauf|achat|vente|compra|venta"
)
DERIVATIVE = _words(
    r"(put|call|option|opt|future|fut|fop|warrant|cfd|forward|swap|derivative|right)s?|options?schein\w*|optionen"
)
FUND = _words(r"(etf|etn|etc|etp|fund|fonds|trust)s?")
SECURITY = _words(
    r"(stock|share|bond|etf|etn|etc|etp|cef|fund|reit|adr|bill|note|metal|alternative)s?|equit(y|ies)|commodit(y|ies)"
    r"|treasur(y|ies)|stk|common|preferred|index|fixed income|gold|real estate|crypto\w*|cash|margin|money market"
    r"|currency|balances|financing|core|satellite|aktien?|fonds|anleihen?|rohstoffe?"
)
ACCOUNT = _words(r"account|ira|roth|taxable|401|403|isa|sipp|rrsp|tfsa|brokerage|joint|depot|konto")
_SHELTERED = _words(
    r"ira|roth|401 ?\(?k|4(03|57) ?\(?b|529|hsa|health savings|tsp|thrift savings|brokerage ?link|l?isa|sipp|rrsp|rrif"
    r"|tfsa|pension|superannuation|sheltered|tax.(free|deferred|exempt)|non.?taxable"
    r"|contributory|rollover|(?-i:SEP|SIMPLE|ESA|PEA|RESP|LIRA)|401 ?\(?a|keogh|pcra|coverdell|education savings"
    r"|profit.sharing|retirement (savings )?plan|deferred compensation|jisa|fhsa|rdsp"
)
CRYPTO_ACCOUNT = _words(r"crypto(currency)?|krypto|coinbase|kraken|binance")
NOT_KNOWN = re.compile(r"(?i)unknown|various|multiple|incomplete|pending|not .*|inherited|gift(ed)?|long|short")
HISTORY_TITLE = _words(r"transactions?|trades|(trade|order|account) (history|log|activity)|umsätze")
TOTAL = re.compile(
    r"((account|positions?|portfolio|grand|sub) ?)?totals?( value)?:?|summe|gesamt|.*buying power|net liquidation.*"
    r"|subtotal (of|for) .*",
    re.IGNORECASE,
)

# An option's or a future's own symbol: SPY240920P00500000, -SPY240920P500, SPY 09/20/2024 500.00 P, /ESU24.
DERIVATIVE_SYMBOL = re.compile(
    r".*\d{6} ?[CP]\d.*|\S+ .*\d.* (C|P|call|put)s?|(call|put) .*\d.*|\S+ (call|put)s?( .*)?|/\w+|.* \(derivative\)",
    re.IGNORECASE,
)
# Words of a contract beside a day or a year, which a fund of covered calls does not have.
EXPIRY = re.compile(
    r"\d\d?/\d\d?/\d\d|\d{4}-\d\d-\d\d|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* ?'?\d", re.I
)

# After any currency code has been taken out.
CASH = re.compile(
    r"\$?cash( ?(&|and) .*| balance)?:?|(\w+ )?cash account|.+\*\*|vmfxx|settlement fund|\$|pending activity|bargeld"
    r"|margin balance|.* (cash|deposit) (sweep|progra?m)",
    re.IGNORECASE,
)
# Limits on what may be spent, which repeat a part of the cash.
FREE_CASH = re.compile(r"(available|free|settled|uninvested) cash|cash available( to trade| to invest)?", re.IGNORECASE)
# Owed, whatever the sign.
DEBT = re.compile(
    r"(margin (loan|debit|debt)|debit|overdraft)( balance)?|loan"
    r"|(pending|unsettled) (withdrawal|order|purchase|buy|debit|payment)s?",
    re.IGNORECASE,
)
# Owed if it is negative, and else not yet free to spend.
UNSETTLED = re.compile(r"(pending|unsettled) .*|margin", re.IGNORECASE)


ALIAS_SEPARATOR = " | "  # between several names of one account in one cell


def seems_sheltered(name: str) -> bool:
    """From an account's name. Ira and Lisa are people too."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z]{2}|\d)", " ", name)
    if re.search(r"(?i)\b(non.?(ira|isa|roth|pension|sheltered)|(?<!non.)taxable)\b", name):
        return False
    return bool(_SHELTERED.search(re.sub(r"^(Ira|Isa|Lisa)\b(?=.)|\b(Ira|Isa|Lisa)'s", "", name)))


def spellings(names: Iterable[str]) -> set[str]:
    """The words by which an account goes. "Joint ...123" is also "Joint" and "123"."""
    names = list(names)
    parts = [part for name in names for part in re.split(r"\s*(?:\.\.\.|[Xx*]{3,}-?)\s*(?=\d+$)", name)]
    return {word(name) for name in [*names, *parts, " ".join(names)]} - {""}


def names_account(text: str) -> bool:
    """Whether a line or a sheet's name is that of an account, such as "Roth IRA" or "Joint ...123", and not a day's."""
    numbered = re.search(r"(\.\.\.|[Xx*]{3,}-?) ?\d{3,}$", text)
    dated = EXPIRY.search(text) or re.search(r"(?i)\b(20\d\d|old|new|before|after|last|previous|copy|total)\b", text)
    return bool(numbered or ((ACCOUNT.search(text) or seems_sheltered(text)) and not dated)) and len(text.split()) < 7
