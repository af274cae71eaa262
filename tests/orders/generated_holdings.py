"""Generated holdings in several layouts, and a reader of `holdings_after.csv` that shares no code with allocator."""

import csv
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import allocator

TODAY = pd.Timestamp("2024-06-28")
ASSET_SYMBOLS = ["SPY", "TLT", "BRK.B", "0700.HK", "=GLD", "A B", "IE00B4L5Y983", "Ünï"]
OUTSIDE_SYMBOLS = ["AAPL", "Target Date 2050 Fund", "NOK", "-SPY240920P500", "US0378331005", "@X, Inc", 'Q"Q']
ACCOUNT_NAMES = ["Joint", "Roth IRA", "Kid's, 2", "=Trust", "0042", "Work 401k", "Zoë"]
EQUIVALENT = "FXAIX"


@dataclass(frozen=True)
class Row:
    account: str
    symbol: str
    quantity: float
    price: float | None = None
    cost: float | None = None  # of a share
    acquired: pd.Timestamp | None = None


@dataclass(frozen=True)
class Case:
    rows: list[Row]
    prices: pd.DataFrame
    weights: dict[str, float]
    orders: dict[str, Any]
    equivalent_of: str | None
    as_of: pd.Timestamp
    deposit: dict[str, float]
    band: float

    @property
    def ignored_accounts(self) -> set[str]:
        return {name for name, limits in self.orders.get("accounts", {}).items() if limits.get("ignore")}

    def is_traded(self, row: Row) -> bool:
        return row.account not in self.ignored_accounts and row.symbol in (*self.weights, EQUIVALENT, "CASH")

    def rebalance(self, holdings: Path, **options: Any) -> Any:
        assets = {name: {"price": name} for name in self.weights}
        if self.equivalent_of:
            assets[self.equivalent_of] |= {"equivalents": [EQUIVALENT]}
        portfolio = {"weights": self.weights, "band": self.band}
        strategy = {"assets": assets, "portfolio": portfolio, "orders": self.orders}
        return allocator.rebalance(strategy, holdings, self.prices, as_of=self.as_of, jobs=1, **options)


def generate_case(seed: int) -> Case:
    random = np.random.default_rng(seed)
    symbols = random.choice(ASSET_SYMBOLS, random.integers(1, 5), replace=False).tolist()
    dates = pd.bdate_range(end=TODAY, periods=30)
    growth = np.exp(np.cumsum(random.normal(0, 0.01, (len(dates), len(symbols))), axis=0))
    prices = pd.DataFrame(growth * random.uniform(60, 500, len(symbols)), dates, symbols).round(2)
    weights = random.dirichlet(np.ones(len(symbols))) * np.r_[1, random.random(len(symbols) - 1) < 0.8]
    as_of = TODAY + pd.Timedelta(days=int(random.choice([0, 0, 5])))
    has_costs, has_dates, has_prices = random.random(3) < [0.7, 0.7, 0.6]
    file_prices = (prices.iloc[-1] * random.uniform(0.97, 1.03, len(symbols))).round(2).to_dict()
    file_prices |= {symbol: round(random.uniform(3, 20), 2) for symbol in [*OUTSIDE_SYMBOLS, EQUIVALENT]}
    equivalent_of = symbols[0] if random.random() < 0.3 else None
    accounts = random.choice(ACCOUNT_NAMES, random.choice([1, 1, 2, 3]), replace=False).tolist()

    rows = []
    for account in accounts:
        held = [symbol for symbol in symbols if random.random() < 0.7]
        held += [symbol for symbol in OUTSIDE_SYMBOLS if random.random() < 0.2]
        held += [EQUIVALENT] if equivalent_of and random.random() < 0.7 else []
        for symbol in held:
            for _ in range(random.integers(1, 4) if has_dates else 1):
                price = file_prices[symbol]
                cost = round(price * random.uniform(0.4, 1.4), 2) if has_costs and random.random() < 0.9 else None
                acquired = TODAY - pd.Timedelta(days=int(random.choice([35, 900]) * random.random()))
                quantity = round(random.uniform(2, 200), int(random.choice([0, 0, 2])))
                shown_price = price if has_prices or symbol not in symbols else None
                rows.append(Row(account, symbol, quantity, shown_price, cost, acquired if has_dates else None))
        rows.append(Row(account, "CASH", round(random.exponential(4000) + 1, 2)))

    orders: dict[str, Any] = {"fractional": bool(random.random() < 0.2), "lot_method": "specific"}
    orders |= {"fixed_fee": float(random.choice([0, 0, 5])), "min_order": float(random.choice([0, 0, 200]))}
    orders["lot_method"] = str(random.choice(["specific", "specific", "fifo"]))
    if len(accounts) > 1 and random.random() < 0.5:
        limits = [{"ignore": True}, {"buy_only": True}, {"assets": symbols[:1]}, {"taxable": False}]
        orders["accounts"] = {accounts[-1]: limits[random.integers(len(limits))]}
    deposit = {accounts[0]: 2500.0} if random.random() < 0.3 else {}
    target = dict(zip(symbols, (weights / weights.sum()).tolist(), strict=True))
    return Case(rows, prices, target, orders, equivalent_of, as_of, deposit, float(random.choice([0, 0, 0.03])))


def rename_case(case: Case, names: dict[str, str]) -> Case:
    """Return `case` with the accounts and assets in `names` renamed, and the assets in reverse order."""

    def rename(name: str) -> str:
        return names.get(name, name)

    accounts = {
        rename(name): limits | ({"assets": list(map(rename, limits["assets"]))} if "assets" in limits else {})
        for name, limits in case.orders.get("accounts", {}).items()
    }
    return replace(
        case,
        rows=[replace(row, account=rename(row.account), symbol=rename(row.symbol)) for row in case.rows],
        prices=case.prices.rename(columns=rename).iloc[:, ::-1],
        weights={rename(name): weight for name, weight in reversed(case.weights.items())},
        orders=case.orders | {"accounts": accounts},
        equivalent_of=case.equivalent_of and rename(case.equivalent_of),
        deposit={rename(name): amount for name, amount in case.deposit.items()},
    )


def write_holdings(path: Path, rows: list[Row], seed: int) -> Path:
    """Write `rows` in a random order, with random headings, column order, separator and spelling of numbers."""
    random = np.random.default_rng(seed)
    separator, is_total = str(random.choice([",", ";", "\t"])), bool(random.random() < 0.5)
    date_format = str(random.choice(["%Y-%m-%d", "%d %b %Y", "%d.%m.%Y", "%Y%m%d;101500"]))

    def format_number(number: float | None, digits: int = 2) -> str:
        text = "" if number is None else f"{number:.{digits}f}"
        return text.replace(".", ",") if separator == ";" else text

    cost_heading = "Cost Basis Total" if is_total else "Average cost"
    columns = {
        str(random.choice(["Account", "Account Name", "portfolio"])): [row.account for row in rows],
        str(random.choice(["Symbol", "ticker"])): [row.symbol for row in rows],
        str(random.choice(["Quantity", "Shares", "Stück"])): [format_number(row.quantity) for row in rows],
        str(random.choice(["Last Price", "price"])): [format_number(row.price) for row in rows],
        cost_heading: [format_number(row.cost and row.cost * (row.quantity if is_total else 1), 4) for row in rows],
        "Date acquired": [row.acquired.strftime(date_format) if row.acquired else "" for row in rows],
    }
    table = pd.DataFrame(columns).sample(frac=1, random_state=random).sample(frac=1, axis=1, random_state=random)
    table.to_csv(path, sep=separator, index=False)
    return path


def read_holdings_after(path: Path) -> list[Row]:
    rows = []
    for cells in csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"))):
        quantity = float(cells["quantity"])
        cost = float(cells["cost per share"]) if cells.get("cost per share") else None
        cost = float(cells["total cost"]) / quantity if cells.get("total cost") else cost
        acquired = pd.Timestamp(cells["acquired"]) if cells.get("acquired") else None
        account, symbol = (cells.get(heading, "").removeprefix("'") for heading in ("account", "symbol"))
        rows.append(Row(account, symbol.removeprefix("$"), quantity, None, cost and round(cost, 2), acquired))
    return rows
