from dataclasses import replace

import pandas as pd
import pytest

from allocator import InputError
from allocator.data.holdings.positions import Known, sort_holdings
from allocator.data.holdings.reading import read_lines
from allocator.data.quotes import Quote
from allocator.data.settings import ReadSettings

FIDELITY = """\ufeffAccount number,Account name,Symbol,Description,Quantity,Last price,Current value,\
Percent of account,Type
X1,Joint,SPAXX**,HELD IN MONEY MARKET,,,"$1,300.50",0.2%,Cash,
X1,Joint,SPY,S&P 500 FUND,"1,000",$500.00,"$500,000.00",98%,Cash,
X1,Joint,SPY,S&P 500 FUND,10.5,$500.00,$5250.00,1%,Margin,
X1,Joint,BRK.B,BERKSHIRE,3,$400.00,$1200.00,0.2%,Cash,
X1,Joint,OTHER,OTHER INC,7,$1.00,$7.00,0%,Cash,
X1,Joint,Pending Activity,,,,$-100.00,,,

"The figures here are for information, and may lag."

"Date downloaded Jan-05-2024 9:00 a.m ET"
"""
SCHWAB = """"Positions for account Joint ...123 as of 09:00 AM ET, 2024/01/05"

"Symbol","Description","Qty (Quantity)","Price","Price Chng $ (Price Change $)","Mkt Val (Market Value)",\
"Gain % (Gain/Loss %)","Ratings","Reinvest?","% of Acct (% of Account)","Security Type",
"SPY","S&P 500 FUND","1,010.5","$500.00","$1.00","$505,250.00","3%","--","No","99%","ETFs & Closed End Funds",
"BRK/B","BERKSHIRE","3","$400.00","-$2.00","$1,200.00","1%","B","Yes","0.2%","Equity",
"OTHER","OTHER INC","7","N/A","N/A","N/A","N/A","--","No","N/A","Equity",
"Cash & Cash Investments","--","--","--","--","$1,200.50","--","--","--","0.2%","Cash and Money Market",
"Account Total","--","--","--","--","$507,650.50","2%","--","--","--","--",
"""
INTERACTIVE = """Statement,Header,Field Name,Field Value
Account Information,Data,Base Currency,USD
Net Asset Value,Header,Asset Class,Prior Total,Current Long,Current Short,Current Total,Change
Net Asset Value,Data,Cash ,900,1200.5,0,1200.5,300.5
Net Asset Value,Data,Stock,1,506457,0,506457,1
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Open,Quantity,Mult,Close Price,Value,Code
Open Positions,Data,Summary,Stocks,USD,SPY,-,1010.5,1,500,505250,
Open Positions,Data,Lot,Stocks,USD,SPY,"2023-01-03, 10:00:00",1010.5,1,500,505250,ST
Open Positions,Data,Summary,Stocks,USD,BRK B,-,3,1,400,1200,
Open Positions,Data,Summary,Stocks,EUR,OTHER,-,7,1,1,7,
Open Positions,Total,,Stocks,USD,,,,,,506457,
Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Date/Time,Quantity
Trades,Data,Order,Stocks,USD,SPY,"2024-01-02, 10:00:00",99
"""
VANGUARD = """Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,
1,S&P 500 FUND,SPY,1010.5,500,505250,
1,VANGUARD FEDERAL MONEY MARKET,VMFXX,1200.5,1,1200.5,
1,BERKSHIRE,BRK B,3,400,1200,
1,OTHER,null,7,1,7,


Account Number,Trade Date,Settlement Date,Transaction Type,Investment Name,Symbol,Shares,Share Price,
1,2024-01-02,2024-01-04,Buy,S&P 500 FUND,SPY,99,500,

Account Number,Trade Date,Run Date,Transaction Activity,Investment Name,Share Price,Transaction Shares,
"""
PLAIN = "My account\n\nQuantity;TICKER\n1.000;spy\n10,5; SPY\n\n3;BRK-B\n7;OTHER\n1.200,50 $;Cash\n"
BARE = "SPY,1010.5\nBRK-B,3\nOTHER,7\nCASH,1200.5\n"
LOTS = """Ticker,Date acquired,Shares,Cost per share,Term,Notes
SPY,2019-03-04,1000,270.10,Long,first purchase
SPY,2024-01-02,10.5,470,Short,bought with a bonus
BRK.B,2020-05-06,3,180,Long,
OTHER,2020-05-06,7,1,Long,
USD,,1200.5,,,
"""
SNAPSHOT = """As of,Asset class,Sector,Symbol,Position,Market Value (USD),Why I hold it,Sharpe
2024-01-05,US Large Cap,Broad,SPY,1010.5,512000,It is the whole market,0.51
2024-01-05,US Large Cap,Financials,BRK.B,3,1190,They know what they do,0.62
2024-01-05,Managed Futures,Other,OTHER,7,7,Just to try it out,0.1
2024-01-05,Cash,,Cash balance,,1200.5,,
"""
SECTIONS = (
    "Stocks and ETFs\nsymbol,qty\nSPY,1010.5\nBRK-B,3\n# small ones\nOTHER,7\nCash\nCash (USD),1200.5\nTotal,2221\n"
)
GERMAN = """Bezeichnung;ISIN;Symbol;Stück;Einstandskurs;Kurs;Währung;Wert in EUR
S&P 500;US0000000001;SPY;1.010,5;400,00;501,20;USD;460.000,00
Berkshire;US0000000002;BRK.B;3;300,00;399,00;USD;1.090,00
Other;US0000000003;OTHER;7;1,00;1,00;USD;6,40
Cash;;;1.200,50;;;USD;
"""
LAYOUTS = [FIDELITY, SCHWAB, INTERACTIVE, VANGUARD, PLAIN, BARE, LOTS, SNAPSHOT, SECTIONS, GERMAN]


def quote(symbol, price, **more):
    return replace(Quote(symbol, None, (), False, (), price, price, None, pd.Timestamp("2024-01-04"), 1, 0.1), **more)


QUOTES = [quote("SPY", 500), quote("BRK-B", 400)]


def read(tmp_path, source, currency="USD", quotes=QUOTES, **options):
    if isinstance(source, str):
        (tmp_path / "held.csv").write_text(source, encoding="utf-8")
        source = tmp_path / "held.csv"
    return sort_holdings(read_lines(source, ReadSettings()), quotes, currency, Known(**options))


def summary(held):
    return held.quantities, held.cash, {name: item.quantity for name, item in held.outside.items()}


@pytest.mark.parametrize("currency", ["USD", None])
@pytest.mark.parametrize("text", LAYOUTS, ids=lambda text: text[:14])
def test_every_layout_gives_the_same_account(tmp_path, text, currency):
    assert summary(read(tmp_path, text, currency)) == ({"SPY": 1010.5, "BRK-B": 3}, 1200.5, {"OTHER": 7})


@pytest.mark.parametrize(
    "source",
    [
        {"spy": 10, "USD": 5.5},
        pd.Series({"SPY": 10, "$CASH": 5.5}),
        pd.DataFrame({"symbol": ["SPY", "cash"], "quantity": pd.array([10, 5.5], "Float64")}),
        pd.DataFrame({"shares": [10, 5.5], "price": [500, None]}, ["SPY", "CASH"]),
    ],
)
def test_python_values_are_read_like_files(tmp_path, source):
    assert summary(read(tmp_path, source)) == ({"SPY": 10}, 5.5, {})


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ("Symbol,Side,Quantity\nSPY,Short,10", -10),
        ("Symbol,Side,Quantity\nSPY,SHORT,-10", -10),
        ("Symbol,L/S,Quantity\nSPY,S,10\nX,L,1", -10),
        ("Symbol,Long/Short,Quantity\nSPY,S,10", -10),
        ("Symbol,Position,Quantity\nSPY,Short,10", -10),
        ("Symbol,Quantity,Type\nSPY,10,Short", -10),
        ("Symbol,Quantity\nX,1\nShort positions\nSPY,10", -10),
        ("Symbol,Quantity,Value\nSPY,(10),(5000)", -10),
        ("Symbol,Quantity,Category\nSPY,10,Short-Term Bond", 10),
        ("Symbol,Quantity,Name\nSPY,10,S&P 500 Covered Call ETF", 10),
        ("Symbol,Quantity,Name\nSPY,10,ProShares Short S&P500", 10),
        ("Symbol,Quantity,Rating\nSPY,10,Sell", 10),
        ("Symbol,Quantity,Action\nSPY,10,", 10),
        ("Symbol,Quantity,Strike,Multiplier\nSPY,10,0,1", 10),
        ("Symbol,Quantity,Account type\nSPY,4,Cash\nSPY,6,Margin", 10),
        ("Account,Symbol,Quantity\nA,SPY,10\nB,OTHER,6", 10),
        ("Symbol,Quantity,Price\nSPY,10,530", 10),
        ("Symbol,Quantity,Value\nSPY,0.004,2", 0.004),
        ("Account,Symbol,Side,Quantity\nZo\u00eb,\u200bSPY,Long.,4\nZoe\u0308,ＳＰＹ,long,６", 10),
        ("Symbol,# of Shares,Price,Current Price,Ex-Date,DRIP\nSPY,10,300,500,2024-03-15,Yes", 10),
        ("Symbol,Quantity\nSPY,4\nSPY,6\nSPY Total,10", 10),
        ("Holding,Units\nSPY,10", 10),
    ],
)
def test_a_rows_side_and_size(tmp_path, rows, count):
    assert read(tmp_path, rows).quantities == {"SPY": count}


@pytest.mark.parametrize(
    "rows",
    [
        "Symbol,Quantity,Asset Type\nSPY,10,ETF\nSPY,20,Option",
        "Symbol,Quantity,Sec Type\nSPY,10,STK\nSPY,20,CFD",
        "Symbol,Quantity,Asset class\nSPY,10,Equity\nSPY,20,Futures",
        "Symbol,Quantity,Multiplier\nSPY,10,1\nSPY,20,100",
        "Symbol,Quantity,Expiration date\nSPY,10,\nSPY,20,2024-09-20",
        "Symbol,Quantity,Description\nSPY,10,S&P 500 FUND\nSPY,20,PUT SPDR S&P 500 ETF $500 EXP 09/20/24",
        "Symbol,Quantity,Description\nSPY,10,S&P 500 FUND\nSPY,20,SPY Sep 500 Call",
        "Symbol,Quantity\nSPY,10\nOptions\nSPY,20",
        "Symbol,Quantity\nSPY,10\n -SPY240920P500,20",
        "Symbol,Quantity\nSPY,10\nSPY 09/20/2024 500.00 P,20",
        "Symbol,Quantity\nSPY,10\nSPY   240920P00500000,20",
        "Symbol,Quantity,CCY\nSPY,10,USD\nSPY,20,MXN",
        "Symbol,Quantity,Valuta\nSPY,10,usd\nSPY,20,aud",
        "Symbol,Quantity,Price\nSPY,10,$500\nSPY,20,€460",
        "Symbol,Quantity,Price\nSPY,10,500\nSPYG,20,65",
    ],
)
def test_derivatives_and_namesakes_are_outside_now_and_in_the_next_run(tmp_path, rows):
    held = read(tmp_path, rows)
    ((name, item),) = held.outside.items()
    assert held.quantities == {"SPY": 10} and item.quantity == 20
    assert summary(read(tmp_path, {"SPY": 10, name: 20}, None)) == ({"SPY": 10}, None, {name: 20})


CASH_REPORT = (
    "Cash Report,Header,Currency Summary,Currency,Total\nCash Report,Data,Ending Cash,Base Currency Summary,9\n"
)
CASH_REPORT += "Cash Report,Data,Ending Cash,USD,200\nCash Report,Data,Ending Cash,JPY,150000\n"


@pytest.mark.parametrize(
    ("text", "currency", "cash", "outside"),
    [
        ("symbol,quantity,value\nCash (USD),,50\nCash EUR,9,\nCASH,10,700", "USD", 50, {"Cash (EUR)", "CASH shares"}),
        ("symbol,quantity\nCASH,€50\nUSD Cash,7\nJPY,9", "USD", 7, {"Cash (EUR)", "Cash (JPY)"}),
        ("symbol,quantity\nCASH,$50\nEUR,7", "EUR", 7, {"Cash (USD)"}),
        ("symbol,quantity\nCASH,$50", "CAD", 50, set()),
        ("symbol,quantity,currency\nSPY,1,EUR\nCASH,50,EUR\nCASH,7,USD", None, 50, {"Cash (USD)"}),
        ("symbol,quantity,currency\nCASH,1000000,JPY", None, None, {"Cash (JPY)"}),
        ("symbol,quantity,value in EUR\nCASH,,50", "USD", None, {"Cash (EUR)"}),
        ("symbol,quantity\nCASH,50\nMargin loan,80\nBuying power,9000", "USD", -30, set()),
        ("symbol,quantity,value\nCASH,,50\nUnsettled trades,,-20\nSWVXX,90,90", "USD", 30, {"SWVXX"}),
        ("symbol,quantity,currency,value (JPY)\nCash,1000,USD,160000", "USD", 1000, set()),
        ("symbol,quantity,local value,value in SEK\nCash (USD),,USD 1000,10600", "USD", 1000, set()),
        ("symbol,name,quantity\nCASH,Euro,5000\nCASH,USD,100", "USD", 100, {"Cash (EUR)"}),
        ("symbol,quantity,note\nCASH,1000000,JPY", "USD", None, {"Cash (JPY)"}),
        (
            "symbol,quantity\nSPY,1\nBRK-B,1\nCash,6000\nPending withdrawal,5000\nPending deposit,9",
            "USD",
            1000,
            {"Pending deposit"},
        ),
        ("symbol,quantity\nCash,6000\nMargin,-5000", "USD", 1000, set()),
        ("symbol,quantity\nCash,6000\nAvailable cash,900", "USD", 900, set()),
        ("symbol,quantity\nUninvested cash,900", "USD", 900, set()),
        ("symbol,quantity,price,value\nCash,1,5000,5000", "USD", 5000, set()),
        ('symbol,quantity\nCASH,"12,500"', "USD", 12500, set()),
        ("symbol,quantity\nShort positions\nSPY,1\nCash,100", "USD", 100, set()),
        (INTERACTIVE + CASH_REPORT, "USD", 200, {"OTHER", "Cash (JPY)"}),
        (INTERACTIVE.replace("Currency,USD", "Currency,JPY") + CASH_REPORT, None, 200, {"OTHER", "Cash (JPY)"}),
        ("\n".join(INTERACTIVE.splitlines()[:4]), "USD", 1200.5, set()),
    ],
)
def test_cash_is_what_is_free_in_the_base_currency(tmp_path, text, currency, cash, outside):
    held = read(tmp_path, text, currency)
    assert (held.cash, held.outside.keys()) == (cash, outside)


@pytest.mark.parametrize(
    "rows", ["7500,750,", "75,750,GBP", "7500,75000,GBX", "100,1000,USD", "£75,$1000,", "7500 GBp,,GBP"]
)
def test_a_foreign_price_agrees_in_pence_pounds_or_the_base_currency(tmp_path, rows):
    london = [quote("ISF", 100, local_price=75, currency="GBP")]
    assert read(tmp_path, f"symbol,quantity,price,value,currency\nISF,10,{rows}", quotes=london).quantities == {
        "ISF": 10
    }
    with pytest.raises(InputError, match="strategy's price"):
        read(tmp_path, f"symbol,quantity,price,value,currency\nISF,10,1{rows.lstrip('£')}", quotes=london)


@pytest.mark.parametrize(
    "symbol",
    ["SYP", "SPYY", "SP", "SPU", "5PY", "SРY", "SPY.US", "NYSEARCA:SPY", "SPY US Equity", "S P Y", "BRKB", "BRK.A"],
)
def test_a_near_miss_stops_the_run_until_it_is_declared(tmp_path, symbol):
    with pytest.raises(InputError, match=r'Did you mean "(SPY|BRK-B)".*orders\.outside'):
        read(tmp_path, {symbol: 5})
    assert list(read(tmp_path, {symbol: 5}, outside=[symbol.lower()]).outside) == [symbol]


@pytest.mark.parametrize("symbol", ["QQQ", "S", "SPYG", "BRK.A", "912828YK0", "US0378331005", "Some Other Fund"])
def test_other_holdings_beside_the_strategys_own_need_no_declaring(tmp_path, symbol):
    assert list(read(tmp_path, {"SPY": 1, "BRK-B": 1, symbol: 5}).outside) == [symbol]


def test_given_cash_settles_what_the_file_leaves_open(tmp_path):
    held = read(tmp_path, INTERACTIVE.replace("Currency,USD", "Currency,CHF"), cash_of=True)
    assert held.quantities == {"SPY": 1010.5, "BRK-B": 3} and held.cash is None


def test_positions_on_two_sheets_are_refused_and_other_sheets_passed_over(tmp_path):
    sheets = {"About": {"text": ["x"]}, "Trades": {"Action": ["Buy"], "Symbol": ["SPY"], "Quantity": [3]}}
    sheets["Joint"] = {"Symbol": ["SPY"], "Quantity": [10]}

    def saved():
        with pd.ExcelWriter(tmp_path / "held.xlsx") as book:
            for name, columns in sheets.items():
                pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False)
        return tmp_path / "held.xlsx"

    assert read(tmp_path, saved()).quantities == {"SPY": 10}
    sheets["March"] = {"Symbol": ["BRK.B"], "Quantity": [1]}
    with pytest.raises(InputError, match="several accounts"):
        read(tmp_path, saved())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\nSPY,x\n", "no header"),
        ("symbol,value\nSPY,5000\n", "no header"),
        ("symbol,2024-05-31,2024-06-28\nSPY,5,6\n", "no header"),
        ("symbol,quantity\nSPY,\n", "row 2: SPY has no quantity"),
        ("symbol,quantity\nSPY,ten\n", 'row 2: "ten" for SPY'),
        ("symbol,quantity\nSPY,1,000\n", "row 2 has more values"),
        ("symbol,quantity\n,5\n", "no symbol"),
        ("symbol;quantity\nSPY;1.000\n", "decimal"),
        # Histories
        ("Trade Date,Symbol,Quantity\n2024-01-02,SPY,5\n", "history of transactions"),
        ("Datum;Aktion;Symbol;Stück\n02.01.2024;Kauf;SPY;5\n", "history of transactions"),
        ("Symbol,Type,Quantity\nSPY,Buy,5\n", "list of trades"),
        ("What,Symbol,Quantity\nBought,SPY,5\n", "list of trades"),
        ("symbol,side,quantity,price,value,fee\nSPY,sell,5,500,2500,0\n", "list of trades"),
        ("Symbol,Side,Quantity\nSPY,S,5\n", 'side is "S"'),
        ("Date,Symbol,Quantity\n2024-05-31,SPY,5\n2024-06-28,SPY,5\n", "several dates"),
        ("When,Symbol,Quantity\n20240531,SPY,5\n20240628,BRK-B,5\n", "several dates"),
        ("Transactions for account 1\nSymbol,Quantity\nSPY,5\n", "no list of positions"),
        ("Symbol,Quantity\nSPY,20\nSPY,-10\n", "both signs"),
        ("Symbol,Quantity,Note\nSPY,20,\nSPY,10,a sale in May\n", "describe it differently"),
        ("Symbol,Quantity\nSPY,5\n\nSymbol,Quantity\nSPY,6\n", "several tables"),
        ("Symbol,Acquired,Quantity\nSPY,,10\nSPY,2020-01-02,4\nSPY,2021-01-04,6\n", "sum of the others"),
        (INTERACTIVE.replace("Open Positions", "Offene Positionen"), "Open Positions"),
        (INTERACTIVE.replace("Open Positions", "Posiciones").replace("Net Asset", "Valor"), "Open Positions"),
        ("Symbol,Acquired,Quantity\nSPY,Various,10\nSPY,2020-01-02,4\nSPY,2021-01-04,6\n", "sum of the others"),
        ("Symbol,Description,Quantity\nSPY,Sold SPY,5\n", "list of trades"),
        ("Symbol,Quantity,Sell price\nSPY,5,480\n", "history of transactions"),
        ("SPY,5\nCASH,9\nSPY,5\nCASH,9\n", "every row twice"),
        # Columns that change a row's meaning
        ("Symbol,Richtung,Quantity\nSPY,Leer,5\nBRK-B,Lang,5\n", '"Richtung" holds Leer, Lang'),
        ("Symbol,Sign,Quantity\nSPY,-1,5\nBRK-B,1,5\n", '"Sign" holds'),
        ("Symbol,Quantity,Type\nSPY,5,Zertifikat\n", 'type is "Zertifikat"'),
        ("Symbol,Quantity,Note\nSPY,5,short\n", 'marked "short"'),
        ("Symbol,Quantity,Exchange\nSPY,5,NYSE\nSPY,5,ASX\n", "describe it differently"),
        ("Symbol,Side,Quantity\nSPY,Long,-5\n", "long or short"),
        ("Symbol,Quantity,Value\nSPY,5,-2500\n", "long or short"),
        ("Symbol,Quantity,Shares\nSPY,2500,5\n", "differ"),
        # Money for shares
        ("Symbol,Position\nSPY,53300\n", "shares or money"),
        ("Symbol,Amount,Price\nSPY,53300,500\n", "shares or money"),
        ("Symbol,Quantity\nSPY,$53300\n", "money or a weight"),
        ("Symbol,Quantity ($)\nSPY,53300\n", "money or a weight"),
        ("Symbol,Quantity\nSPY,50%\n", "money or a weight"),
        ("Symbol,Quantity,Value\nSPY,5000,5000\n", "seems to be money"),
        ("Symbol,Quantity,Price\nSPY,40,125\n", "factor of 4"),
        ("Symbol,Quantity,Price,Value\nSPY,15,500,5000\n", "15 shares worth 5000"),
        ("Symbol,Quantity,Last\nSPY,10,61.20\n", "strategy's price is 500.00"),
        ("symbol,quantity,unit\nSPY,53300,USD\nBRK-B,900,USD\n", '"unit" holds USD'),
        ("symbol,quantity,note\nSPY,1,378\n", "one number in two columns"),
        # Cash and currencies
        ("symbol,quantity,currency,value (JPY)\nCash,,USD,160000", "no clear amount in USD"),
        (INTERACTIVE.replace("Currency,USD", "Currency,CHF"), "account in CHF"),
        ("symbol,quantity\nCASH,900\nEUR,-800\n", "owes 800.00 EUR"),
        ("symbol,quantity,value\nCASH,,900\nLombard credit,,-800\n", "money owed"),
        ("symbol,quantity,price,cost\nPending Activity,,3,-800\n", "no clear amount"),
        ("symbol,quantity,currency\nSPY,5,EUR\nBRK-B,1,EUR\n", "strategy is in USD"),
        # Holdings that would be missed
        ("symbol,quantity\nSPY,5\nSYP,5\n", 'Did you mean "SPY"'),
        ("symbol,quantity,price\nSPX,5,500\n", 'Did you mean "SPY"'),
        ("symbol,quantity\nIndex ETF,5\n", "is no ticker"),
        ("symbol,quantity,currency\nSPY,5,Dollar\n", '"Dollar" is no currency'),
        ("ISIN,quantity\nUS78462F1030,5\n", "is no ticker"),
        ("name,quantity,price\nIndexfonds,5,500\n", "may be the strategy's SPY,"),
        ("symbol,quantity\nS&P 500,5\n", "is no ticker"),
        ("symbol,quantity\n78462F103,5\n", "is no ticker"),
        ("symbol,quantity\nSPY Total,5\n", 'Did you mean "SPY"'),
        # Accounts
        ("Symbol,Quantity,Notes\nSPY,5,Roth IRA\nCASH,9,Taxable\n", "several accounts"),
        ("Account,Symbol,Quantity\nJoint,SPY,5\nIRA,SPY,5\n,CASH,900\n", "row 4.*which of them has this CASH"),
        ("Nr.,Symbol,Quantity\n11,SPY,5\n11,CASH,5\n12,BRK-B,9\n", "holds 11, 12"),
        ("Symbol,Quantity,Type\nSPY,5,Taxable\nBRK-B,9,Roth IRA\n", 'type is "Taxable"'),
        (
            "IRA Jan 2024\nSymbol,Qty\nSPY,5\n\nIRA Feb 2024\nSymbol,Qty\nBRK/B,9\n",
            'row 5: "IRA Feb 2024" stands alone',
        ),
        (INTERACTIVE + 'Account Information,Data,Accounts Included,"U1, U2"\n', "several accounts: U1, U2"),
    ],
)
def test_what_is_not_established_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
