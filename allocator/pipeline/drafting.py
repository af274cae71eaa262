"""`allocator init`: a first strategy file from files or symbols."""

import os
import re
import shlex
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from allocator.data import published
from allocator.data.columns import LOG_UNITS, Column, seems_percent, suggest_log_unit
from allocator.data.downloads.cache import fetch
from allocator.data.files.grids import COMPRESSED, SUFFIXES
from allocator.data.files.layout import FIELDS, word
from allocator.data.files.tables import expand, read_file, stem
from allocator.data.series_checks import make_real_yield_error
from allocator.data.settings import ReadSettings
from allocator.errors import DownloadError, InputError, listing, printable, suggestion
from allocator.pipeline.study import Study
from allocator.simulation.plan import schedule
from allocator.storage import write_files
from allocator.strategy import STRATEGY_FORMAT, Strategy

ROLES = ("price", "returns", "yield")

# FRED's short rate for each currency, or several to try in turn. ^IRX is Yahoo's.
_BILL_RATES = {
    "USD": ("FRED:DGS3MO", "^IRX"),
    "EUR": ("FRED:ECBDFR",),
    "GBP": ("FRED:IUDSOIA",),
    "JPY": ("FRED:IRSTCI01JPM156N",),
    "CAD": ("FRED:IR3TIB01CAM156N",),
    "AUD": ("FRED:IR3TIB01AUM156N",),
    "CHF": ("FRED:IR3TIB01CHM156N",),
}
_FIRST_DGS3MO = pd.Timestamp("1981-09-01")  # DTB3 goes back to 1954
_NO_ASSET = re.compile(r"(?i)(^|[\W_])(volume|vix|cpi|spread|t10y\d[ym]|t\d+y(iem?|ifrm?|ff)|breakeven)($|[\W_])")
_REAL_YIELD_NAME = re.compile(r"(?i)(?<![a-z])(tips|real|linkers?|inflation.?(indexed|linked))(?![a-z])")
_FACTOR = re.compile(r"mkt.?rf|smb|hml|rmw|cma|mom|umd", re.IGNORECASE)  # Kenneth French's, which are over cash already

_NO_CASH = '# [cash]\n# rate = "a column" # percent a year; without it a verdict may be withheld\n'
_FORECAST = """[forecast]
model = "unified" # or classical, vgbp, ridge, mean
# horizon = 6 # rows ahead; by default up to the next rebalance
# inputs = ["a column"] # beside each asset's own history
"""
_BELIEFS = """[beliefs]
# prior = "risk_premium" # or historical, or equilibrium with a benchmark
# volatility = "learned" # or exponential, window
# views = [{ assets = { A = 1, B = -1 }, return = 0.02, confidence = 0.5, from = 2030-01-01 }]
"""
_COMMENTS = {
    "series": "downloads, and facts about a column",
    "assets": "check each: price (with dividends), returns, or yield",
    "portfolio.rule": "or sign, rank, markowitz, equal, risk_parity, or fixed with weights = { ... }",
    "portfolio.risk_aversion": "higher holds less risk, and more cash",
    "portfolio.rebalance": "or daily, weekly, quarterly, yearly",
}


@dataclass
class Draft:
    files: list[str] = field(default_factory=list)
    series: dict[str, dict[str, Any]] = field(default_factory=dict)
    assets: dict[str, dict[str, Any]] = field(default_factory=dict)
    currencies: dict[str, dict[str, Any]] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    cash: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    real_yields: list[str] = field(default_factory=list)  # which are left out

    def add(self, name: str, key: str, column: Column | None, role: str | None) -> None:
        """An asset from the series `key`. What it is taken for is written out, for the user to check."""
        if name in self.assets:
            raise InputError(f"Two of the sources have an asset named {name}. Rename one, or leave it out.")
        values = pd.Series(dtype=float) if column is None else column.values
        names = [name] if column is None else [name, column.name]
        role = role or _likely_role(names, values)
        if role is None or (column is not None and values.empty):
            self.notes.append(f"{name} looks like neither prices, returns nor yields, and is left out.")
            return
        if role == "yield" and any(published.is_real_yield(n) or _REAL_YIELD_NAME.search(n) for n in names):
            self.notes.append(f"{name} is a real yield, which cannot be priced without inflation, and is left out.")
            self.real_yields.append(name)
            return
        self.assets[name] = {role: key}
        facts = {key: value for known in names for key, value in _get_written_facts(known).items()}
        if role == "yield":
            maturity = next((rate.maturity for rate in _yields(names) if rate.maturity is not None), None)
            if maturity is None:
                self.notes.append(f"The name {name} shows no maturity, so 10 years is written. Check that.")
            self.assets[name] = {"rate": key} if maturity == 0 else {role: key, "maturity": round(maturity or 10, 4)}
            by_id = any(rate.certain for rate in _yields(names))
            facts["unit"] = "fraction" if values.abs().max() < 0.2 and not by_id else "percent"
        elif role == "returns" and column and (log_unit := suggest_log_unit(column)):
            facts["unit"] = log_unit
        elif role == "returns":
            facts["unit"] = "percent" if column and (column.percent or seems_percent(values)) else "fraction"
        self.series[key] = self.series.get(key, {}) | facts
        if column is not None:
            self.columns[key] = column

    def take_cash(self) -> None:
        """The rate nearest to three months becomes `[cash]`, or else a bill's returns. It stays an only asset."""
        bills = {
            name: abs(asset.get("maturity", 0) - 0.25)
            for name, asset in self.assets.items()
            if "rate" in asset or asset.get("maturity", 1) < 1
        }
        if bills:
            name = min(bills, key=bills.__getitem__)
            self.cash = {"rate": self.assets[name].get("rate") or self.assets[name]["yield"]}
        else:
            name = next(
                (name for name, asset in self.assets.items() if "returns" in asset and name.upper() == "RF"), ""
            )
            factors = list(filter(_FACTOR.fullmatch, self.assets))
            if not name:
                return
            if len(factors) + 1 == len(self.assets) > 1:
                self.notes.append(f"{name} is left out, since the other returns are over cash already.")
                del self.series[self.assets.pop(name)["returns"]]
                return
            self.cash = {"returns": self.assets[name]["returns"]}
            if factors:
                self.notes.append(f"{listing(factors)}: returns over cash, and no assets, so left out.")
            for factor in factors:
                del self.series[self.assets.pop(factor)["returns"]]
        if len(self.assets) > 1:
            del self.assets[name]

    def text(self, path: Path, forecast: bool) -> str:
        rule = {"rule": "markowitz", "risk_aversion": 5} if forecast else {"rule": "equal"}
        head = tomlkit.dumps({"format": STRATEGY_FORMAT, "name": listing(self.assets, 4)})
        parts = [
            f"# Run it with: {printable(format_run_command(path))}\n{head}",
            _section("data", {"files": self.files, **self.data} if self.files else self.data),
            _section("series", {name: facts for name, facts in self.series.items() if facts}),
            _section("currencies", self.currencies),
            _section("assets", self.assets),
            _section("cash", self.cash) or _NO_CASH,
            _FORECAST if forecast else re.sub(r"(?m)^(?=[^#])", "# ", _FORECAST),
            _BELIEFS if forecast else "",
            _section("portfolio", rule | {"rebalance": "monthly"}),
            _section("costs", {"trade_bps": 10}),
        ]
        return "\n".join(filter(None, parts))


def format_run_command(path: Path) -> str:
    """Return the shell command that runs the strategy file at `path`."""
    argument = str(path)
    if argument.startswith("-"):  # it would be parsed as an option
        argument = f"./{argument}"
    return shlex.join(["allocator", "run", argument])


def init(sources: Sequence[str], path: Path, role: str | None = None, reading: ReadSettings | None = None) -> Draft:
    """Write a strategy for these files, folders, Yahoo symbols and FRED:IDs. No file is overwritten."""
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name with --out.")
    if role is not None and role not in ROLES:
        raise InputError(f'--as is "{role}". {suggestion(role, ROLES)}')
    reading = reading or ReadSettings()
    draft, online = Draft(data=reading.model_dump(exclude_none=True)), True
    for source in sources:
        if (
            Path(source).exists()
            or source.lower().endswith((*SUFFIXES, *COMPRESSED))
            or not re.fullmatch(r"(fred:)?[\w^.=&-]+", source, re.I)
        ):
            for file in expand([source]):
                _add_file(draft, file, path, role, reading)
        else:
            online = _add_symbol(draft, source.upper(), role, online)
    if draft.real_yields and not draft.assets:
        raise make_real_yield_error(draft.real_yields[0])
    if not draft.assets:
        raise InputError(f"{listing(sources)} has no column that looks like prices. Say what it holds with --as.")
    _add_currencies(draft)
    draft.take_cash()
    if not draft.cash:
        _add_bill_rate(draft, online)

    text = draft.text(path, forecast=True)
    if online and _obstacle(text, draft):
        text = draft.text(path, forecast=False)
        if obstacle := _obstacle(text, draft):
            draft.notes.append(f"The strategy will not run as it is. {obstacle}")
        else:
            draft.notes.append("The history is too short to train a model, so the strategy holds equal weights.")
    write_files(path.parent, {path.name: text})
    return draft


def _add_file(draft: Draft, file: Path, strategy: Path, role: str | None, reading: ReadSettings) -> None:
    table = read_file(file, reading)
    same_drive = file.absolute().anchor == strategy.absolute().anchor
    draft.files.append(Path(os.path.relpath(file, strategy.parent) if same_drive else file.absolute()).as_posix())
    draft.notes += table.notes
    if table.main and (table.frame.shape[1] > 1 or word(table.main) in FIELDS):
        draft.add(stem(file), f"{stem(file)}:{table.main}", table.column(table.main), role)
        return
    # CRSP's prices are unadjusted, and its returns stand beside them.
    names = [name for name in table.frame if not (name.endswith(" PRC") and f"{name[:-3]}RET" in table.frame)]
    if role is None and len(names) > 1 and set(table.frame.iloc[0]) in ({1}, {100}, {1000}, {10_000}):
        role = "price"  # the growth of one sum in each
    guesses = [_likely_role([name], table.column(name).values) for name in names]
    mostly_returns = role is None and 2 * guesses.count("returns") > len(guesses)
    for name, guess in zip(names, guesses, strict=True):
        # A bill's returns never change sign.
        draft.add(name, name, table.column(name), "returns" if mostly_returns and guess != "yield" else role)
    units = [draft.series[name] for name in names if "returns" in draft.assets.get(name, ())]
    units = [facts for facts in units if facts["unit"] not in LOG_UNITS]
    if 2 * sum(facts["unit"] == "percent" for facts in units) >= len(units):  # one file has one unit
        for facts in units:
            facts["unit"] = "percent"


def _add_symbol(draft: Draft, source: str, role: str | None, online: bool) -> bool:
    """Returns whether downloads are still worth trying."""
    service, symbol = _download(source)
    if published.is_real_yield(symbol):
        raise make_real_yield_error(symbol)
    draft.series[symbol], column = {service: symbol}, None
    try:
        column = fetch(service, symbol).column if online else None
    except DownloadError as error:
        draft.notes.append(f"{error} The file is written without a look at the data.")
    draft.add(symbol, symbol, column, role)
    return column is not None


def _download(source: str) -> tuple[str, str]:
    return ("fred", source[5:]) if source.startswith("FRED:") else ("yahoo", source)


def _add_bill_rate(draft: Draft, online: bool) -> None:
    """For a strategy of downloads in a known currency. One that reads only files stays offline."""
    symbols = [
        facts.get("yahoo") or facts["fred"] for facts in draft.series.values() if facts.keys() & {"yahoo", "fred"}
    ]
    quoted = next((column.currency for column in draft.columns.values() if column.currency), None)
    american = symbols and all(
        re.fullmatch(r"[A-Z]{1,5}(-[A-Z]|-USD)?|D?GS\d+|SP500|\^(GSPC|[FT][NVY]X)", s) for s in symbols
    )
    sources = _BILL_RATES.get(quoted or ("USD" if american else ""), ())
    if sources[:1] == ("FRED:DGS3MO",) and any(c.values.index[0] < _FIRST_DGS3MO for c in draft.columns.values()):
        sources = ("FRED:DTB3", "^IRX")
    for service, symbol in map(_download, sources):
        with suppress(DownloadError):
            if online:
                draft.columns[symbol] = fetch(service, symbol).column
            draft.series[symbol] = {service: symbol, "unit": "percent"} | _get_written_facts(symbol)
            draft.cash = {"rate": symbol}
            return
    draft.notes.append(
        "No bill rate was found, so cash earns nothing, and a verdict that depends on it is withheld. To add one, name "
        "it beside the other sources: a file, or for dollars FRED:DGS3MO."
    )


def _add_currencies(draft: Draft) -> None:
    """Convert to the first asset's currency at Yahoo's exchange rates."""
    base, *others = [*dict.fromkeys(column.currency for column in draft.columns.values() if column.currency)] or [""]
    for code in others:
        symbol = f"{code}{base}=X"
        draft.data["currency"] = base
        draft.currencies[code], draft.series[symbol] = {"in_base": symbol}, {"yahoo": symbol}
        draft.columns[symbol] = fetch("yahoo", symbol).column


def _get_written_facts(symbol: str) -> dict[str, Any]:
    """Return the known facts that the file shows. A rate's compounding applies without being written."""
    facts = published.known_facts(symbol)
    return {key: value for key, value in facts.items() if key not in ("compounding_days", "day_count")}


def _yields(names: Sequence[str]) -> list[published.Yield]:
    return [rate for name in names if (rate := published.as_yield(name))]


def _likely_role(names: Sequence[str], values: pd.Series) -> str | None:
    """`names` are the asset's and its column's."""
    if any(rate.certain for rate in _yields(names)) and not values.median() > 30:  # SOFR is a fund's ticker too
        return "yield"
    changes_sign = values.min() < 0 < values.max()
    if changes_sign and len(values) > 5 and values.diff().std() > 0.8 * values.std():
        return "returns"
    if re.search(r"(?i)(^|[\W_])(ret|returns?)$", names[-1]) and values.abs().max() < 1:
        return "returns"
    if _yields(names) and not values.max() > 30:
        return "yield"
    return None if values.min() <= 0 or _NO_ASSET.search(names[-1]) else "price"


def _obstacle(text: str, draft: Draft) -> str | None:
    """Why the strategy could not start, if it could not."""
    try:
        study = Study(Strategy(**tomllib.loads(text)), draft.columns)
        plan = schedule(study.strategy, study.market)
    except InputError as error:
        return str(error)
    return "Too few decisions." if plan.history is not None and len(plan.decisions) < 6 else None


def _section(name: str, entries: dict[str, Any]) -> str:
    """A table with a line for each entry; nothing if there are none."""
    table = tomlkit.table()
    if name in _COMMENTS:
        table.comment(_COMMENTS[name])
    for key, value in entries.items():
        item: Any = tomlkit.item(value)
        if isinstance(value, dict):
            item = tomlkit.inline_table()
            item.update(value)
        table[key] = item.comment(_COMMENTS[f"{name}.{key}"]) if f"{name}.{key}" in _COMMENTS else item
    return tomlkit.dumps({name: table}) if entries else ""
