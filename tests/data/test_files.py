import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pytest import approx

from allocator import InputError, read_table
from allocator.data.files import grids
from tests.worlds import walk


@pytest.fixture
def read(tmp_path):
    def call(text, **options):
        (path := tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(path, **options)

    return call


def cells(table):
    return {
        name: {f"{date:%Y-%m-%d}": value for date, value in values.dropna().items()} for name, values in table.items()
    }


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%y", "%y/%m/%d"),
    *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%d 00:00:00+09:00", "%m/%d/%Y 4:00 PM"),
]


@settings(max_examples=200)
@given(st.integers(0, 10**9))
def test_any_ordinary_dialect_reads_back_equal(tmp_path_factory, seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    names = ["Zürich", "S&P 500", "10y, %"][: pick(1, 2, 3)]
    table = ((walk(40, names, pick("B", "W-FRI", "ME"), seed, start="1998-11-02") - pick(0, 100)) * pick(1, 300)).round(
        2
    )
    table = table.mask(random.random(table.shape) < 0.1)
    decimal, thousands = pick((".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0"))
    pattern, gap, date_format = (
        pick("{}", "{}", "${}", "{} €", "{}%", " {} "),
        pick("", ".", "NA", "#N/A", "null", "-"),
        pick(*DATE_FORMATS),
    )

    def spell(value):
        return gap if np.isnan(value) else pattern.format(f"{value:,.2f}".translate({44: thousands, 46: decimal}))

    long = pick(False, False, True) and len(names) > 1
    rows = [[date.strftime(date_format), *map(spell, values)] for date, values in table.iterrows()][:: pick(1, -1)]
    header = [pick("Date", "DATUM", "", "observation_date"), *names]
    if long:
        header, rows = (
            ["date", "Symbol", "value"],
            [[row[0], name, row[1 + i]] for row in rows for i, name in enumerate(names)],
        )
    rows.insert(random.integers(1, 30), pick([], [""] * len(header), rows[0]))
    title = pick([], [["Prices, as of 2024-01-05"], []], [["Export"], ["Source:", "A bank"], []])
    footer = pick([], [[], ["© 2024 A bank, all rights reserved"]])
    stream = io.StringIO()
    dialect = {"delimiter": pick(",", ";", "\t", "|"), "lineterminator": pick("\n", "\r\n"), "quoting": pick(0, 1)}
    csv.writer(stream, **dialect).writerows([*title, header, *rows, *footer])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(stream.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))
    assert_frame_equal(read_table(path), table, check_freq=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Date,A\n2024-06-03 00:00:00+01:00,1\n", {"A": {"2024-06-03": 1}}),
        ('Date,A\n2024-06-03,"7,500 GBp"\n', {"A": {"2024-06-03": 75}}),
        (
            "Date,A\n2024-06-03,(1.5)\n2024-06-04,−2\n2024-06-05,1.2M\n",
            {"A": {"2024-06-03": -1.5, "2024-06-04": -2, "2024-06-05": 1.2e6}},
        ),
        ("Date,A\n2024-Q1,1\n2024Q2,2\n", {"A": {"2024-03-31": 1, "2024-06-30": 2}}),
        ("Monat;A\nMär 2024;1,5\nOkt-24;2\n", {"A": {"2024-03-31": 1.5, "2024-10-31": 2}}),
        ("Date,A\n45292,1\n45293,2\n", {"A": {"2024-01-01": 1, "2024-01-02": 2}}),
        (",Date,A\n0,2024-01-02,2001\n1,2024-01-03,2002\n", {"A": {"2024-01-02": 2001, "2024-01-03": 2002}}),
        ("Name,2021,2022,2023\nA,1,2,3\n", {"A": {"2021-12-31": 1, "2022-12-31": 2, "2023-12-31": 3}}),
        ("2024-01-02,1\n2024-01-03,2\n", {"column 2": {"2024-01-02": 1, "2024-01-03": 2}}),
        ("Date,A\n,USD\n2024-01-02,1\nTotal,1\n", {"A": {"2024-01-02": 1}}),
        ('"";X;X_FLAGS\nunit;USD;\n2024-01-02;.;None there\n2024-01-03;1,0900;\n', {"X": {"2024-01-03": 1.09}}),
        (",A\n192607,1\n192608,-99.99\n\nAnnual\n,A\n1927,9\n", {"A": {"1926-07-31": 1}}),
        ("Date,A\n2024-01-02,1\n\nDate,B\n2024-01-03,2\n", {"A": {"2024-01-02": 1}}),
        ("LOCATION,TIME,Value\nCHL,1997-07,1\nIND,2020-01,2\n", {"CHL": {"1997-07-31": 1}, "IND": {"2020-01-31": 2}}),
        (
            "Date,Ticker,Close,Adj Close\n2024-01-02,7203,9,1\n2024-01-02,NA,9,2\n",
            {"7203": {"2024-01-02": 1}, "NA": {"2024-01-02": 2}},
        ),
        ("Date,Symbol,Close\n2024-01-02,SPY,1\n2024-01-03,spy,2\n", {"SPY": {"2024-01-02": 1, "2024-01-03": 2}}),
        (
            "Price,Adj Close,Adj Close,Close,Close\nTicker,A,B,A,B\nDate,,,,\n2024-01-02,1,2,3,4\n",
            {"A": {"2024-01-02": 1}, "B": {"2024-01-02": 2}},
        ),
        (",A,,B,\nDate,Open,Close,Open,Close\n2024-01-02,1,2,3,4\n", {"A": {"2024-01-02": 2}, "B": {"2024-01-02": 4}}),
    ],
)
def test_layouts_and_spellings(read, text, expected):
    assert cells(read(text)) == expected


def test_first_of_month_dates_are_settled_by_their_spacing(read):
    dates = pd.date_range("2020-01-01", periods=15, freq="MS")
    for form in ("%m/%d/%Y", "%d/%m/%Y"):
        assert list(read("Date,A\n" + "".join(f"{date:{form}},1\n" for date in dates)).index) == list(dates)


def test_settings_settle_what_the_file_cannot(read):
    assert cells(read("Date;A\n01/02/2024;1.234\n", day_first=True, decimal=",")) == {"A": {"2024-02-01": 1234}}
    assert list(read("Date,Łódź\n2024-01-02,1\n".encode("cp1250"), encoding="cp1250")) == ["Łódź"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,A\n01/02/2024,1\n01/03/2024,2\n", "day_first"),
        ("Date,A\n13/02/2024,1\n02/14/2024,2\n", "one order"),
        ("Date;A\n2024-01-02;1.234\n", "decimal"),
        ("Date;A\n2024-01-02;1.5\n2024-01-03;1,5\n2024-01-04;1,5\n", 'row 2: "1.5" under A'),
        ("Date,A\n2024-01-02,1\n2024-01-02,2\n", "rows 2 and 3: A is both 1 and 2"),
        ("Date,A\n2024-01-02,1\n2024-02-30,2\n", 'row 3: "2024-02-30" is not a date'),
        ("Date,A\n2024-1x-02,1\n2024-02-03,2\n", 'row 2: "2024-1x-02" is not a date'),
        ("Date,A\n2024-01-02,1\n,2\n2024-01-04,3\n", "row 3"),
        ("Date,A\n2024-01-02,1\n2024-01-03,1o2\n2024-01-04,3\n", 'row 3: "1o2" under A'),
        ("Date,A\n2024-01-02,999.5\n2024-01-03,1,000.5\n", "row 3 has more values"),
        ("Date,A,A\n2024-01-02,1,2\n", "two columns named A"),
        ("Date,A\n2024-01-02,inf\n", "finite|no numbers"),
        ("A,B\n1,2\n", "no rows with a date"),
        ("", "empty"),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_typed_formats_keep_their_numbers(tmp_path):
    table = (walk(20, freq="B") / 50).round(3)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["this file"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    table.tz_localize("Europe/London").to_parquet(tmp_path / "wide.parquet")
    table.reset_index().melt("date", var_name="symbol").to_parquet(tmp_path / "long.parquet")
    for name in ("book.xlsx", "wide.parquet", "long.parquet"):
        assert_frame_equal(read_table(tmp_path / name), table, check_freq=False)
    for name in ("book.xlsx", "wide.parquet"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
        with pytest.raises(InputError, match="cannot be read"):
            read_table(tmp_path / name)


def test_a_file_per_asset_gives_its_adjusted_close(tmp_path):
    (tmp_path / "A.csv").write_text("Date,Open,Close,Adj Close\n2024-01-02,1,2,3\n")
    (tmp_path / "B.csv").write_text("Date,Open,Close\n2024-01-03,4,5\n")
    assert cells(read_table(tmp_path)) == {"A": {"2024-01-02": 3}, "B": {"2024-01-03": 5}}


def test_limits_are_refused_before_reading(tmp_path, read):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate((grids.MOST_MEGABYTES + 1) * 10**6)
    with pytest.raises(InputError, match="limit is 500 MB"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(InputError, match="20,000 columns"):
        read("Date" + ",A" * 30_000)


def test_inspect_shows_gaps_and_jumps(cli):
    table = walk(100, "A", "B").drop(pd.bdate_range("1990-02-01", "1990-02-20"))
    table.loc["1990-03-05"] /= 100
    table.to_csv("prices.csv")
    shown = cli("inspect", "prices.csv").out
    assert "daily" in shown and "from 1990-01-31 to 1990-02-21" in shown and "jump on 1990-03-05" in shown
    assert cli("inspect", "prices.csv", "--csv").out == table.to_csv(lineterminator="\n")


def test_every_publishers_table_is_read(shared):
    files = [path for path in (shared / "exports").iterdir() if path.suffix.lower() in grids.SUFFIXES]
    tables = {path.stem: read_table(path) for path in files}
    assert len(tables) == 18 and all(
        len(table) >= 20 and table.index.is_monotonic_increasing for table in tables.values()
    )
    german, english = (tables[f"bundesbank_{language}_USD"].loc[:"1999"] for language in ("de", "en"))
    assert_frame_equal(german, english)
    assert list(tables["oecd_old_dp_live_STINT"]) == ["CHL", "IND"] and list(tables["yfinance_multiheader_SPY"]) == [
        "SPY"
    ]
    assert set(tables["oecd_new_data_explorer_POL"]) == {"IRSTCI", "IRLT"}
    assert tables["imf_ifs_germany"].index.is_month_end.all() and len(tables["imf_ifs_germany"]) == 22 * 12
    dax, known = tables["investing_DAX_monthly"], read_table(shared / "data" / "g7_monthly.csv")["de_equity_eom"]
    assert dax["Price"].loc[:"2023-05"].to_numpy() == approx(known.loc["2021-04":"2023-05"].to_numpy(), rel=1e-3)
    assert 100 * dax["Price"].pct_change().to_numpy()[1:] == approx(dax["Change %"].to_numpy()[1:], abs=0.01)
