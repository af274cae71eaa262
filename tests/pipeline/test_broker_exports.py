"""Broker layouts, special accounts, and the settings that messages about holdings suggest."""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import allocator
from allocator import InputError
from allocator.data.holdings.vocabulary import seems_sheltered
from allocator.data.symbols import is_one_slip_from, is_respelt, list_similarity_keys
from tests.worlds import walk

TODAY = "2024-06-28"
SETTING = re.compile(r'[Ss]et ((?:orders|series|data)\.(?:"(?:[^"\\]|\\.)*"|[^ "])+ = (?:"[^"]*"|\[.*?\]|\w+))')


@pytest.fixture(autouse=True)
def _use_temporary_directory(cli):
    pass


def generate_prices(last_prices):
    table = walk(130, list(last_prices), "B", start="2024-01-01")
    return table / table.iloc[-1] * pd.Series(last_prices)


def merge_tables(first, second):
    return first | {
        key: merge_tables(first.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in second.items()
    }


def rebalance(*texts, last_prices=None, settings="", prices=None, as_of=TODAY, **options):
    """Rebalance to equal weights without costs, and check that the resulting holdings give no further orders."""
    paths = [Path(f"held{index}.csv") for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    prices = generate_prices(last_prices or {"VTI": 100, "BND": 50}) if prices is None else prices
    strategy = {"assets": {name: {"price": name} for name in prices}, "portfolio": {"rule": "equal"}}
    strategy = merge_tables(strategy | {"costs": {"trade_bps": 0}}, tomllib.loads(settings))
    result = allocator.rebalance(strategy, paths, prices, as_of=as_of, **options)
    assert allocator.rebalance(strategy, result.holdings, prices, as_of=as_of).orders.empty
    return result


def find_suggested_settings(*texts, **options):
    with pytest.raises(InputError) as error:
        rebalance(*texts, **options)
    return SETTING.findall(str(error.value))


def get_trades(result):
    return {order.symbol: order.quantity * (1 if order.side == "buy" else -1) for order in result.orders.itertuples()}


DEGIRO_ROWS = """CASH & CASH FUND & FTX CASH (EUR),,,,EUR,"500,00","500,00"
CASH & CASH FUND & FTX CASH (USD),,,,USD,"22,00","20,00"
WORLD EQUITY UCITS ETF,IE0000000011,30,"110,00",USD,"3300,00","3000,00"
GLOBAL BOND UCITS ETF,IE0000000029,10,"50,00",EUR,"500,00","500,00"
"""
DEGIRO_HEADERS = [
    "Product,Symbol/ISIN,Quantity,Closing,Local value,,Value in EUR",
    "Product,Symbool/ISIN,Aantal,Slotkoers,Lokale waarde,,Waarde in EUR",
    "Producto,Symbol/ISIN,Cantidad,Precio de,Valor local,,Valor en EUR",
    "Produit,Ticker/ISIN,Quantité,Clôture,Devise,,Montant en EUR",
    "Produkt,Symbol/ISIN,Suma,Kurs,Lokalna wartość,,Wartość w EUR",
]


@pytest.mark.parametrize("header", DEGIRO_HEADERS)
def test_degiro_is_read_in_any_language_with_the_suggested_aliases(header):
    text, currency = f"{header}\n{DEGIRO_ROWS}", 'data.currency = "EUR"\n'
    *aliases, _ = find_suggested_settings(text, settings=currency)
    result = rebalance(text, settings=currency + "\n".join(aliases))
    assert get_trades(result) == {"VTI": -10, "BND": 30} and result.outside == {"Cash (USD)": 22}


@pytest.mark.parametrize(
    ("symbol", "spelling"),
    [
        ("0700.HK", "700"),
        ("0700.HK", "HK.00700"),
        ("0005.HK", "SEHK:5"),
        ("000001.SZ", "sz000001"),
        ("5930", "005930"),
        ("BRK.B", 'BRK.B "B" $hares'),
        ("VWCE", "VWCEd"),
    ],
)
def test_a_near_miss_is_resolved_by_either_suggested_setting(symbol, spelling):
    text = pd.DataFrame({"symbol": [spelling, "BND"], "quantity": [10, 20]}).to_csv(index=False)
    options = {"last_prices": {symbol: 100, "BND": 50}}
    alias, outside = find_suggested_settings(text, **options)
    assert get_trades(rebalance(text, settings=alias, **options)) == {}
    assert get_trades(rebalance(text, settings=outside, **options)) == {symbol: 5, "BND": -10}


def test_another_numeric_ticker_is_no_near_miss():
    result = rebalance("symbol,quantity\n388,10\n9988.HK,20\n", last_prices={"0700.HK": 100, "9988.HK": 50})
    assert result.outside == {"388": 10}


def test_the_suggested_outside_list_keeps_the_declared_symbols():
    text = "symbol,quantity\nVTII,1\nBDN,1\nVTI.L,1\nCASH,1000\n"
    outside = find_suggested_settings(text, settings='orders.outside = ["VTII"]')[-1]
    assert rebalance(text, settings=outside).outside.keys() == {"VTII", "BDN", "VTI.L"}


def test_similar_symbols_share_an_index_key():
    random = np.random.default_rng(0)
    symbols = ["".join(random.choice(list("AB05. "), random.integers(1, 6))) for _ in range(120)]
    similar = [(a, b) for a in symbols for b in symbols if is_respelt(a, b) or is_one_slip_from(a, b)]
    assert len(similar) > 500 and all(list_similarity_keys(a) & list_similarity_keys(b) for a, b in similar)


@pytest.mark.parametrize(("symbol", "price", "quantity"), [("VTId", 101, 10), ("VTIl", 99, 10), ("VTIp", 25, 0)])
def test_an_exchange_suffix_counts_only_at_the_assets_price(symbol, price, quantity):
    assert rebalance(f"symbol,quantity,price\n{symbol},10,{price}\nBND,20,50\n").before.quantities[0] == quantity


@pytest.mark.parametrize(
    "text",
    [
        "symbol,quantity,Flag\nVTI,10,A\nBND,20,B\n",
        "symbol,quantity,Tax status\nVTI,10,A\nBND,20,B\n",
        "symbol,quantity,Kind\nVTI,10,Zertifikat\nBND,20,Zertifikat\n",
        "symbol,quantity,Shares\nVTI,10,8\nBND,20,20\n",
        "symbol,Shares,Quantity\nVTI,10,8\nBND,20,20\n",
        "symbol,Position\nVTI,10\nBND,20\n",
        "symbol,quantity,Price\nVTI,10,70\nBND,20,35\n",
        "symbol,quantity,Date\nVTI,10,2020-01-02\nBND,20,2021-01-04\n",
        "symbol,quantity,My.Score\nVTI,4,0.5\nVTI,6,0.7\nBND,20,0.1\n",
    ],
)
def test_an_unclear_column_is_resolved_by_the_suggested_setting(text):
    (setting,) = find_suggested_settings(text)
    assert rebalance(text, settings=setting).before.quantities.tolist() == [10, 20]


def test_the_decimal_mark_of_an_export_does_not_apply_to_holdings_after():
    result = rebalance("symbol;quantity\nVTI;1,125\nBND;2\n", decimal=",")
    holdings_after = (result.save("out") / "holdings_after.csv").read_text()
    assert rebalance(holdings_after, decimal=",").before.quantities.tolist() == [1.125, 2]


def test_unknown_headings_can_be_mapped():
    settings = 'orders.columns = { Tunnus = "symbol", "Määrä" = "quantity" }'
    assert rebalance("Tunnus;Määrä\nVTI;10\nBND;20\n", settings=settings).before.quantities.tolist() == [10, 20]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('orders.columns.A = "colour"', "not a known heading"),
        ('orders.aliases.X = "VTY"', 'Did you mean "VTI"'),
        ('orders.aliases.BND = "VTI"', "already stands for BND"),
        ('orders.price_basis.X = "per_unit"', "no asset or equivalent"),
        ('orders.instrument_risk.VTI = "match"', "no asset of that name has an instrument"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        rebalance("symbol,quantity\nVTI,10\n", settings=settings)


def test_the_suggested_deposit_option_survives_the_shell():
    name = '$HOME\'s "IRA"'
    text = pd.DataFrame({"account": [name, "B"], "symbol": "VTI", "quantity": [10, 20]}).to_csv(index=False)
    with pytest.raises(InputError) as error:
        rebalance(text, deposit=500)
    assert shlex.split(str(error.value).partition("as in ")[2].removesuffix(".")) == ["--deposit", f"{name}=500"]


SCHWAB_POSITIONS = """"Positions for All-Accounts as of 09:00 PM ET, 06/28/2024"

"Individual ...123"
"Symbol","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis"
"VTI","30","100","$3,000.00","$2,600.00"

"Joint Tenant ...456"
"Symbol","Qty (Quantity)","Price","Mkt Val (Market Value)","Cost Basis"
"VTI","2","100","$200.00","$20.00"
"""
SCHWAB_LOTS = """"VTI Lot Details for XXXX-9123 as of 09:05 PM ET, 06/28/2024"

"Open Date","Quantity","Price","Cost/Share","Market Value","Cost Basis","Holding Period",
"02/03/2020","10","$100.00","$40.00","$1,000.00","$400.00","Long Term",
"01/02/2024","20","$100.00","$110.00","$2,000.00","$2,200.00","Short Term",
"Total","30","--","$86.67","$3,000.00","$2,600.00","--",
"""


def test_schwab_lot_details_replace_the_position_of_their_account():
    lots = rebalance(SCHWAB_LOTS, SCHWAB_POSITIONS).lots
    expected = ["Individual ...123", 16, pd.Timestamp("2024-01-02"), -160]
    assert lots[["account", "quantity", "acquired", "gain"]].to_numpy().tolist() == [expected]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([SCHWAB_LOTS], "Also pass the broker's export"),
        ([SCHWAB_POSITIONS, SCHWAB_LOTS, SCHWAB_LOTS], "add up to 60 shares, but the position has 30"),
        ([SCHWAB_POSITIONS, SCHWAB_LOTS.replace('"20"', '"21"')], "add up to 31 shares"),
        (["Symbol/CUSIP,Quantity,Price,Beginning Value,Ending Value\nZ1\nVTI,1,100,9,100\n"], "Export the account's"),
    ],
)
def test_exports_that_do_not_state_the_positions_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        rebalance(*texts)


FLEX_QUERY = """ClientAccountID,FXRateToBase,Symbol,IssuerCountryCode,Quantity,CostBasisMoney,LevelOfDetail,\
OpenDateTime,HoldingPeriodDateTime,OriginatingOrderID
U1,1,VTI,US,20,1500,SUMMARY,,,
U1,1,VTI,US,10,600,LOT,"20240301;101500","20230104;093000",7
U1,1,VTI,US,10,900,LOT,"20240301;101500","20240301;101500",7
U1,1,ASML,NL,3,900,SUMMARY,,,
U1,1,ASML,NL,3,900,LOT,"2021-05-06;10:15:00","2021-05-06;10:15:00",8
"""


def test_flex_query_lots_are_dated_by_their_holding_period():
    result = rebalance(FLEX_QUERY)
    assert result.lots[["quantity", "gain", "term"]].to_numpy().tolist() == [[10, 400, "long"]]
    outside = result.holdings.set_index("symbol").loc["ASML"]
    assert (outside["cost per share"], str(outside["acquired"])) == (300, "2021-05-06")


def test_retirement_accounts_are_recognized_by_name_or_customer_type():
    assert all(map(seems_sheltered, ["Contributory ...767", "Rollover ...1", "SEP ...2", "SIMPLE ...3", "PCRA Trust"]))
    assert not any(map(seems_sheltered, ["Joint Tenant ...1", "Simple savings", "Sep purchases", "Custodial ...4"]))
    statement = (
        "Account Information,Header,Field Name,Field Value\nAccount Information,Data,Account,U7\n"
        "Account Information,Data,Customer Type,IRA-Roth New\nOpen Positions,Header,Symbol,Quantity,Cost Price\n"
        "Open Positions,Data,VTI,10,50\n"
    )
    result = rebalance(statement)
    assert result.lots[["account", "term"]].to_numpy().tolist() == [["U7", "sheltered"]]
    assert rebalance(result.holdings.to_csv(index=False), withdraw=300).lots["term"].eq("sheltered").all()


CRYPTO = "Account Name,Symbol,Quantity,Current Value\nOwn,VTI,20,2000\n{0},{1},,400\n{0},BTC/USD,0.02,600\n"


@pytest.mark.parametrize(
    ("name", "cash_symbol"), [("Fidelity Crypto®", "USD***"), ("Coins", "USD***"), ("Kraken", "USD")]
)
def test_a_crypto_account_buys_only_cryptocurrencies(name, cash_symbol):
    text = CRYPTO.format(name, cash_symbol)
    result = rebalance(text)
    assert get_trades(result) == {"VTI": -10, "BND": 20} and result.outside[f"Cash in {name}"] == 400
    options = {"last_prices": {"VTI": 100, "BTC-USD": 30_000}, "settings": "orders.fractional = true"}
    orders = rebalance(text.replace("VTI,20,2000", "VTI,2,200"), **options).orders
    assert not ((orders["account"] == name) & (orders["symbol"] == "VTI")).any()


def test_an_account_with_crypto_in_its_name_buys_the_assets_that_are_stated():
    settings = 'orders.accounts."Crypto funds".assets = ["VTI", "BND"]'
    assert rebalance(CRYPTO.format("Crypto funds", "CASH"), settings=settings).cash == 0


@pytest.mark.parametrize(
    "row",
    [
        "US TREASURY NOTE 4.375% 05/15/2034,10000,",
        "ACME CORP 5.25 2031,10000,",
        "UNITED STATES TREAS BILLS 03/20/2025,10000,",
        ",10000,9850",
    ],
)
def test_a_bond_needs_its_price_basis(row):
    text = f"symbol,description,quantity,value,cost per share\nT34,{row},96\nVTI,,40,,\n"
    options = {"last_prices": {"T34": 98.5, "VTI": 100}}
    result = rebalance(text, settings=find_suggested_settings(text, **options)[0], **options)
    assert result.before.value == approx(13_850) and get_trades(result) == {"T34": -3000, "VTI": 29}
    assert result.lots["gain"].tolist() == approx([75])


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ("ISHARES 20+ YEAR TREASURY BOND,100,", ""),
        ("iShares iBonds Dec 2025 Term Treasury ETF,100,", ""),
        ("BULLETSHARES 2027 CORPORATE BOND,100,", ""),
        ("ACME 5.25% NOTES DUE 2051,100,9850", ""),
        ("ACME 5.25% NOTES DUE 2051,100,", 'orders.price_basis.T34 = "per_unit"'),
    ],
)
def test_bond_funds_and_notes_priced_per_unit_count_as_shares(row, settings):
    text = f"symbol,description,quantity,value\nT34,{row}\n"
    assert rebalance(text, last_prices={"T34": 98.5}, settings=settings).before.value == approx(9850)


def test_a_closed_position_still_shows_that_a_similar_holding_is_something_else():
    settings = 'portfolio = { rule = "fixed", weights = { VTI = 1, BND = 0 } }'
    result = rebalance("symbol,quantity\nVTI,10\nBND,20\nBNDX,5\nTarget Date Fund,3\n", settings=settings)
    assert result.holdings.to_dict() == {"VTI": 20, "BND": 0, "BNDX": 5, "Target Date Fund": 3, "$CASH": 0}


def test_costs_and_dates_that_give_no_gain_are_kept():
    prices = generate_prices({"VTI": 100, "SAP": 50, "fx": 1.0}).assign(fx=1.25)
    strategy = {
        "assets": {"VTI": {"price": "VTI"}, "SAP": {"price": "SAP", "currency": "EUR"}},
        "data": {"currency": "USD"},
        "currencies": {"EUR": {"in_base": "fx"}},
        "portfolio": {"rule": "equal"},
    }
    Path("held.csv").write_text(
        "symbol,quantity,total cost,acquired,value\nSAP,4,160,03/07/2023,\nVTI,20,,Various,\nArt,,700,,900\nEUR,8,,,\n"
    )
    first = allocator.rebalance(strategy, "held.csv", prices, as_of=TODAY, cash=0)
    second = allocator.rebalance(strategy, first.save("out") / "holdings_after.csv", prices, as_of=TODAY)
    assert second.orders.empty and second.outside.keys() == {"Art", "Cash (EUR)"}
    table = second.holdings.set_index("symbol")
    assert table.loc["SAP", ["cost per share", "cost currency"]].to_numpy().tolist() == [[40, "EUR"], [62.5, "USD"]]
    assert table["acquired"].dropna().astype(str).tolist() == ["Various", "03/07/2023", TODAY]
    assert table.loc["Art", ["total cost", "value"]].tolist() == [700, 900]


LOTS = "account,symbol,quantity,cost per share,acquired\nOwn,VTI,30,130,2023-01-03\n{},VTI,2,{},{}\n"


@pytest.mark.parametrize(
    ("account", "cost", "acquired", "is_wash_sale"),
    [
        ("Own", 90, "2024-05-29", True),
        ("Own", 90, "2024-05-28", False),
        ("Own", "", "2024-06-20", True),
        ("Own", 150, "2024-06-20", False),  # this lot is sold too
        ("Ignored IRA", 90, "2024-06-20", True),
    ],
)
def test_a_kept_lot_of_the_last_30_days_marks_a_loss(account, cost, acquired, is_wash_sale):
    result = rebalance(LOTS.format(account, cost, acquired), settings='orders.accounts."Ignored IRA".ignore = true')
    assert result.orders["wash_sale"].tolist() == [is_wash_sale, False]


@pytest.mark.parametrize(("method", "gain"), [("specific", -100), ("fifo", 600), ("average", 250)])
def test_the_gain_follows_the_lot_method(method, gain):
    text = "symbol,quantity,cost per share,acquired\nVTI,10,110,2024-01-02\nVTI,10,40,2020-01-02\n"
    result = rebalance(text, settings=f'orders.lot_method = "{method}"')
    assert result.lots["gain"].tolist() == [gain]
    assert ("the total is 600.00" in result.page.verdict.reasons[-1]) == (method == "specific")


@pytest.mark.parametrize(
    ("text", "as_of", "price"),
    [
        ("date,symbol,quantity,price\n2024-07-01,VTI,10,108\n", "2024-07-01", 108),
        ("date,symbol,quantity,value\n2024-07-01,VTI,10,1080.00\n", "2024-07-02", 108),
        ("symbol,quantity,price\nVTI,10,108\n\nDate downloaded Jul-01-2024 5:00 p.m ET\n", "2024-07-01", 108),
        ("Positions for account A as of 09:00 PM ET 07/01/2024\nsymbol,qty,price\nVTI,10,108\n", "2024-07-01", 108),
        ("symbol,quantity,price\nVTI,10,108\n", "2024-07-03", 108),
        ("symbol,quantity,price\nVTI,0,108\n", "2024-07-03", 108),
        ("symbol,quantity,price\nVTI,10,108\n", "2024-07-01", 100),  # the close is of the business day before
        ("date,symbol,quantity,price\n2024-06-27,VTI,10,108\n", "2024-07-03", 100),
        ("date,symbol,quantity,price\n2024-07-05,VTI,10,108\n", "2024-07-03", 100),  # not known on that date
    ],
)
def test_orders_are_sized_on_the_newest_known_price(text, as_of, price):
    orders = rebalance(text, last_prices={"VTI": 100}, as_of=as_of, cash=10_800).orders
    assert orders[["price", "quantity"]].to_numpy().tolist() == [approx([price, 10_800 / price])]


def test_an_equivalents_price_follows_its_asset_until_it_is_too_old():
    text, settings = "date,symbol,quantity,price\n{},VOO,10,400\n", 'assets.VTI.equivalents = ["VOO"]\n'
    prices = generate_prices({"VTI": 100, "BND": 50})
    result = rebalance(text.format("2024-05-01"), settings=settings)
    assert result.before.value == approx(4000 * 100 / prices.loc["2024-05-01", "VTI"])
    (max_age,) = find_suggested_settings(text.format("2024-02-01"), settings=settings)
    result = rebalance(text.format("2024-02-01"), settings=settings + max_age)
    assert result.before.value == approx(4000 * 100 / prices.loc["2024-02-01", "VTI"])


@pytest.mark.parametrize("rows", [slice(-1, None), slice(-9, None)], ids=["last move", "frozen"])
def test_a_doubtful_price_is_accepted_with_the_suggested_setting(rows):
    prices = generate_prices({"BRK.B": 100, "BND": 50})
    prices.iloc[rows, 0] = 78 if rows.start == -1 else prices.iloc[-10, 0]
    (setting,) = find_suggested_settings("symbol,quantity\nBND,90\n", prices=prices)
    assert "BRK.B" in get_trades(rebalance("symbol,quantity\nBND,90\n", prices=prices, settings=setting))


def test_a_rule_that_returns_none_gives_orders_only_for_a_flow():
    strategy = {"assets": {name: {"price": name} for name in ("VTI", "BND")}, "costs": {"trade_bps": 0}}
    holdings = {"Own": {"VTI": 30, "BND": -2, "CASH": 100}, "IRA": {"BND": 22}}
    options = {"data": generate_prices({"VTI": 100, "BND": 50}), "as_of": TODAY, "rule": lambda situation: None}
    assert allocator.rebalance(strategy, holdings, **options).orders.empty
    result = allocator.rebalance(strategy, {"VTI": 30, "BND": 20}, withdraw=400, **options)
    assert get_trades(result) == {"VTI": -3, "BND": -2}


def test_a_last_move_of_over_30_percent_is_confirmed_by_other_assets():
    prices = generate_prices({"A": 100, "B": 50, "C": 70})
    prices.iloc[-1] *= [0.6, 0.85, 0.88]
    assert get_trades(rebalance("symbol,quantity\nB,90\n", prices=prices))["A"] == approx(90 * 42.5 / 3 / 60, abs=1)
