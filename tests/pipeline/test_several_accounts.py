"""Orders across accounts, equivalents and lots, from the files that users bring."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError
from allocator.data.holdings.vocabulary import seems_sheltered
from tests.worlds import ROOT, walk

TODAY = "2024-06-28"
FAULTS = ROOT / "tests/faults/holdings"


def prices(**last):
    table = walk(130, list(last), "B", start="2024-01-01")
    return table / table.iloc[-1] * pd.Series(last)


def rebalance(holdings, orders=(), data=None, **options):
    """Half in VTI at 100, for which ITOT and VOO count, and half in BND at 50."""
    if isinstance(holdings, str):
        Path("held.csv").write_text(holdings)
    assets = {"VTI": {"price": "VTI", "equivalents": ["ITOT", "VOO"]}, "BND": {"price": "BND", "class": "bond"}}
    settings = {"assets": assets, "portfolio": {"rule": "equal"}, "costs": {"trade_bps": 0}, "orders": dict(orders)}
    source = "held.csv" if isinstance(holdings, str) else holdings
    data = prices(VTI=100, BND=50) if data is None else data
    result = allocator.rebalance(settings, source, data, as_of=TODAY, **options)
    after = result.save("out", overwrite=True) / "holdings_after.csv"
    assert allocator.rebalance(settings, after, data, as_of=TODAY, buy_only="buy_only" in options).orders.empty
    return result


def trades(result):
    orders = result.orders
    signed = orders["quantity"] * np.where(orders["side"] == "buy", 1, -1)
    return dict(zip(zip(orders["account"], orders["symbol"], strict=True), signed, strict=True))


@pytest.fixture(autouse=True)
def _in_a_folder(cli):
    pass


def test_no_account_pays_for_another(cli):
    options = "rebalance", FAULTS / "strategy.toml", "--as-of", TODAY, "--holdings"
    done = cli(*options, FAULTS / "two_accounts.csv", "--out", "out")
    orders = pd.read_csv("out/orders.csv")
    spent = (
        (orders["value"] * np.where(orders["side"] == "buy", 1, -1) + orders["fee"]).groupby(orders["account"]).sum()
    )
    assert -100 < spent["X1"] <= 0 and 19_900 < spent["X2"] <= 20_000
    assert orders["gain"].iloc[0] == pytest.approx(orders["quantity"].iloc[0] * (533 - 200))
    assert "ROLLOVER IRA" in done.out and "sheltered" in done.out and done.out.count("not a tax return") == 1
    assert "No orders" in cli(*options, "out/holdings_after.csv").out
    assert "--deposit X1=500" in cli(*options, FAULTS / "two_accounts.csv", "--deposit", 500).err
    done = cli(*options, "out/holdings_after.csv", "--deposit", "rollover ira=5000", "--out", "more")
    assert set(pd.read_csv("more/orders.csv")["account"]) == {"X2"}


SCHWAB = """"Positions for All-Accounts as of 09:00 AM ET, 2024/06/28"

"Joint ...123"
"Symbol","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis"
"VTI","30","$100.00","$3,000.00","$900.00"
"Cash & Cash Investments","--","--","$0.00","--"
"Account Total","--","--","$3,000.00","$900.00"

"Roth IRA ...456"
"Symbol","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis"
"VTI","30","$100.00","$3,000.00","$2,000.00"
"Cash & Cash Investments","--","--","$1,000.00","--"
"Account Total","--","--","$4,000.00","$2,000.00"
"""
VANGUARD = """Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,
111,TOTAL STOCK,VTI,30,100,3000,

222,TOTAL STOCK,VTI,30,100,3000,
222,FEDERAL MONEY MARKET,VMFXX,1000,1,1000,
"""


def sheets():
    with pd.ExcelWriter("held.xlsx") as book:
        pd.DataFrame({"symbol": ["VTI"], "quantity": [30]}).to_excel(book, sheet_name="Taxable", index=False)
        pd.DataFrame({"symbol": ["VTI", "CASH"], "quantity": [30, 1000]}).to_excel(book, sheet_name="Roth", index=False)
    return Path("held.xlsx")


def files():
    Path("joint.csv").write_text("symbol,quantity\nVTI,30\n")
    Path("my ira.csv").write_text("symbol,quantity\nVTI,30\nCASH,1000\n")
    return [Path("joint.csv"), Path("my ira.csv")]


@pytest.mark.parametrize(
    ("holdings", "orders", "sheltered"),
    [
        (lambda: SCHWAB, {}, "Roth IRA ...456"),
        (lambda: VANGUARD, {"accounts": {"222": {"taxable": False}}}, "222"),
        (lambda: "Broker;Account;Symbol;Qty\nA;IRA;VTI;30\nA;IRA;Cash;1000\nA;Own;VTI;30\n", {}, "IRA"),
        (lambda: {"Own": {"VTI": 30}, "=401k": {"VTI": 30, "CASH": 1000}}, {}, "=401k"),
        (sheets, {}, "Roth"),
        (files, {}, "my ira"),
    ],
)
def test_every_layout_trades_in_the_sheltered_account(holdings, orders, sheltered):
    assert trades(rebalance(holdings(), orders)) == {(sheltered, "VTI"): -25, (sheltered, "BND"): 70}


def test_names_that_say_whether_an_account_is_sheltered():
    sheltered = ["RothIRA", "My401k", "401(k) Plan", "Health Savings Account", "Rollover Ira", "ira", "Non-taxable"]
    taxable = ["Non-IRA brokerage", "Ira Smith Brokerage", "Lisa's stocks", "Z40123", "Spiral", "Taxable (not Roth)"]
    assert all(map(seems_sheltered, sheltered)) and not any(map(seems_sheltered, taxable))


def test_an_account_goes_by_its_name_or_its_number():
    for name in ("Joint", "123", "...123", "joint ...123"):
        assert rebalance(SCHWAB, deposit={name: 5000}).end.members[0].account.value == pytest.approx(8000)


def test_equivalents_count_and_are_sold_only_when_there_is_too_much():
    held = "symbol,quantity,price\nITOT,25,120\nVOO,4,500\nBND,{},50\nCASH,{},\n"
    assert not trades(rebalance(held.format(100, 0)))
    assert trades(rebalance(held.format(100, 2000))) == {("held", "VTI"): 10, ("held", "BND"): 20}
    result = rebalance(held.format(40, 0))
    assert set(result.orders["symbol"]) <= {"ITOT", "VOO", "BND"} and result.after.weights == pytest.approx(
        0.5, abs=0.01
    )
    assert "of which ITOT" in result.page.html() and any("own prices" in note for note in result.notes)
    assert set(rebalance("symbol,quantity,value\nVOO,10,5000\nBND,100,5000", withdraw=1100).orders["side"]) == {"sell"}


def test_an_account_buys_only_what_it_may():
    held = "account,symbol,quantity\nWork,CASH,2000\nOwn,VTI,20\nKid,CASH,99\nKid,VTY,1\n"
    accounts = {"work": {"assets": "voo"}, "Own": {"assets": ["bond", "VTI"]}, "Kid": {"ignore": True}}
    result = rebalance(held, {"accounts": accounts}, prices(VTI=100, BND=50, VOO=500))
    assert trades(result) == {("Own", "VTI"): -20, ("Own", "BND"): 40, ("Work", "VOO"): 4}
    accounts["Own"]["buy_only"] = True
    assert ("Own", "VTI") not in trades(rebalance(held, {"accounts": accounts}, prices(VTI=100, BND=50, VOO=500)))


LOTS = """Symbol,Quantity,{},Date acquired
VTI,10,{},2024-03-01
VTI,10,{},2020-03-01
VTI,10,{},2023-06-28
VTI,10,{},2023-06-27
"""


@pytest.mark.parametrize(
    ("heading", "costs"),
    [
        ("Cost per share", [110, 20, 99, 60]),
        ("Avg Cost ($)", [110, 20, 99, 60]),
        ("Cost Basis Total", ['"1,100"', 200, 990, 600]),
        ("cost", [1100, 200, 990, 600]),
        ("cost_basis", [110, 20, 99, 60]),
    ],
)
def test_losses_are_sold_first_and_then_long_term_gains(heading, costs):
    result = rebalance(LOTS.format(heading, *costs), withdraw=1000)
    assert result.lots[["quantity", "gain", "term"]].to_numpy().tolist() == [
        [10, -100, "short"],
        [10, 400, "long"],
        [5, 400, "long"],
    ]
    assert result.orders["gain"].tolist() == [700, 0] and not result.orders["wash_sale"].any()
    assert "800.00 long-term, and -100.00 short-term" in result.page.verdict.reasons[-1]
    assert pd.read_csv("out/lots.csv")["acquired"].tolist() == ["2024-03-01", "2023-06-27", "2020-03-01"]


def test_what_a_file_leaves_open_never_flatters_a_gain():
    result = rebalance("symbol,quantity,total cost,acquired\nVTI,10,500,03/07/2023\n")
    assert result.lots["term"].tolist() == ["short"]
    result = rebalance("symbol,quantity,cost\nVTI,2,140\n")
    assert "gain" not in result.orders and any("cost per share" in note for note in result.notes)
    result = rebalance("symbol,quantity,total cost,acquired\nVTI,4,500,Various\nVTI,16,--,2020-01-01\n")
    assert result.orders["gain"].isna().iloc[0] and "an unknown amount on VTI" in result.page.verdict.reasons[-1]


def test_a_spreadsheets_day_number_is_a_date_and_a_bond_is_no_missing_equivalent():
    result = rebalance("symbol,quantity,total cost,acquired\nVTI,10,500,43831\nBND,1,50,\n912828XX9,5,500,\n")
    assert result.lots["acquired"].tolist() == [pd.Timestamp("2020-01-01")]


def test_a_statements_lots_take_the_place_of_their_summary():
    statement = """Account Information,Header,Field Name,Field Value
Account Information,Data,Account,U77
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Open,Quantity,Cost Price,Cost Basis,Close Price
Open Positions,Data,Summary,Stocks,USD,VTI,-,20,75,1500,100
Open Positions,Data,Lot,Stocks,USD,VTI,"2019-05-01, 10:00:00",10,40,400,100
Open Positions,Data,Lot,Stocks,USD,VTI,"2024-05-01, 10:00:00",10,110,1100,100
"""
    assert rebalance(statement).orders.loc[0, ["account", "quantity", "gain"]].tolist() == ["U77", 10, -100]


def test_a_loss_is_flagged_when_the_fund_or_its_twin_is_bought():
    held = "account,symbol,quantity,price,cost per share\nOwn,ITOT,50,100,130\nIRA,BND,100,50,60\n"
    result = rebalance(held, withdraw={"Own": 2000})
    assert trades(result) == {("Own", "ITOT"): -20, ("IRA", "BND"): -20, ("IRA", "VTI"): 10}
    assert result.orders.loc[result.orders["wash_sale"], "symbol"].tolist() == ["ITOT"]
    assert "Possible wash sale: ITOT" in result.page.verdict.reasons[-1]


TWO = "account,symbol,quantity\nOwn,VTI,10\nIRA,BND,10\n"


@pytest.mark.parametrize(
    ("holdings", "options", "message"),
    [
        (TWO, {"cash": 5}, "Say which one --cash is for"),
        (TWO, {"deposit": {"IRS": 5}}, 'Did you mean "IRA"'),
        (TWO, {"deposit": {"IRA": -5}}, "not negative"),
        (TWO, {"withdraw": {"IRA": 600}}, 'in "IRA" come to only 500.00'),
        (TWO, {"withdraw": {"IRA": 60}, "buy_only": True}, 'Cash in "IRA" would be overdrawn'),
        (TWO, {"orders": {"accounts": {"Roth": {}}}}, 'names "Roth", which is no account'),
        (TWO, {"orders": {"accounts": {"IRA": {"assets": "BMD"}}}}, 'Did you mean "BND"'),
        (TWO, {"orders": {"accounts": {"IRA": {"assets": "VOO"}}}}, "may buy VOO, which has no price"),
        (TWO, {"orders": {"long_term": "a year"}}, "is no span"),
        (TWO + "Own,BND,-5\n", {}, "Short positions and borrowing"),
        ("symbol,quantity,value\nITOT,,500\n", {}, "ITOT has no quantity"),
        ("symbol,quantity\nITOT,5\n", {}, "ITOT is an equivalent, but it has no price"),
        ("symbol,quantity,price,value\nITOT,5,120,6000\n", {}, "5 shares worth 6000"),
        ("symbol,quantity,total cost\nVTI,5,-400\n", {}, 'row 2: the cost of VTI is "-400"'),
        ("symbol,quantity,total cost\nVTI,5,lots\n", {}, 'row 2: the cost of VTI is "lots"'),
        ("symbol,quantity,total cost,acquired\nVTI,5,400,2025-01-01\n", {}, "which is after 2024-06-28"),
        ("symbol,quantity,total cost,acquired\nVTI,5,400,2020-02-30\n", {}, '"2020-02-30" is not a date'),
        ("symbol,quantity,total cost,acquired\nVTI,5,400,last spring\n", {}, "which is no date"),
    ],
)
def test_bad_accounts_and_lots_get_one_clear_error(holdings, options, message):
    with pytest.raises(InputError, match=message):
        rebalance(holdings, **options)


def test_one_account_never_counts_twice():
    Path("a.csv").write_text(VANGUARD)
    Path("b.csv").write_text("Account number,Account name,Symbol,Quantity\n111,Joint,VTI,31\n")
    Path("c.csv").write_text("symbol,quantity\nVTI,3\nCASH,5\n")
    Path("d.csv").write_text("symbol,quantity\nVTI,3\nCASH,5\n")
    for names, message in (("ab", '"111" is in the holdings twice'), ("cc", "twice"), ("cd", "every row twice")):
        with pytest.raises(InputError, match=message):
            rebalance([Path(f"{name}.csv") for name in names])


def test_an_equivalent_belongs_to_one_asset():
    with pytest.raises(InputError, match='has "b", which already counts as B'):
        allocator.Strategy(assets={"A": {"price": "A", "equivalents": "b"}, "B": {"price": "B"}})
