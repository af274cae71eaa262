"""Publishers' own layouts, and tables from Python."""

import bz2
import datetime
import gzip
import zipfile

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import allocator
from allocator import InputError, metrics, read_table
from tests.worlds import ROOT, strategy, walk

FILES = ROOT / "tests" / "faults" / "files"


def span(table):
    return len(table), f"{table.index[0]:%Y-%m-%d}", f"{table.index[-1]:%Y-%m-%d}"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("epoch_no_header.csv", (31, "2025-01-01", "2025-01-31")),
        ("stamped_evening_before.csv", (30, "2023-01-02", "2023-02-10")),
        ("year_dot_month.xlsx", (36, "1990-01-31", "1992-12-31")),
        ("letter_codes.csv", (12, "2022-01-31", "2022-12-30")),
    ],
)
def test_dates_of_the_faults(name, expected):
    assert span(read_table(FILES / name)) == expected


def test_what_the_columns_of_the_faults_are(cli):
    assert list(read_table(FILES / "fund_and_benchmark.csv")) == ["Fund", "Benchmark"]
    returns = read_table(FILES / "letter_codes.csv").filter(like="RET")
    assert returns.iloc[0].isna().all() and returns.count().tolist() == [11, 11]
    with pytest.raises(InputError, match=r"save it as \.xlsx"):
        read_table(FILES / "xml_workbook.xls")

    cli("init", FILES / "bars_no_header.csv", "--out", "bars.toml")
    assert [asset.price for asset in allocator.Strategy.from_file("bars.toml").assets.values()] == [
        "bars_no_header:column 6"
    ]
    cli("init", FILES / "treasury_par_yields.csv", "--out", "yields.toml")
    written = allocator.Strategy.from_file("yields.toml")
    maturities = {name: written.assets[name].maturity for name in ("1 Mo", "1.5 Month", "6 Mo", "30 Yr")}
    assert written.cash.rate == "3 Mo" and list(maturities.values()) == approx([1 / 12, 0.125, 0.5, 30], abs=1e-4)
    assert cli("run", "bars.toml").code == 0 and cli("run", "yields.toml").code == 0


def stamps(zone, hour, dates, shown="UTC"):
    local = (dates + pd.Timedelta(hours=hour)).tz_localize(zone)
    return local.tz_convert(shown)


WEEKDAYS = pd.bdate_range("2023-03-01", "2023-04-28")
ISRAELI = pd.bdate_range("2023-03-01", "2023-04-27", freq="C", weekmask="Sun Mon Tue Wed Thu")


@pytest.mark.parametrize(
    ("dates", "zone", "hour", "shown"),
    [
        *((WEEKDAYS, zone, 0, "UTC") for zone in ("Europe/London", "Asia/Tokyo", "Asia/Kolkata", "America/Chicago")),
        (WEEKDAYS, "America/New_York", 16, "UTC"),
        (WEEKDAYS, "America/New_York", 16, "Asia/Singapore"),
        (WEEKDAYS, "Europe/Berlin", 0, "America/New_York"),
        (ISRAELI, "Asia/Jerusalem", 17.5, "Asia/Jerusalem"),
        (pd.date_range("2023", periods=14, freq="MS"), "Europe/Berlin", 0, "UTC"),
        (pd.date_range("2023", periods=14, freq="BME"), "America/New_York", 16, "UTC"),
        (pd.date_range("2023", periods=14, freq="W-MON"), "Europe/Berlin", 0, "UTC"),
    ],
)
def test_a_stamp_belongs_to_its_exchanges_day(tmp_path, dates, zone, hour, shown):
    table = pd.DataFrame({"A": 1.5}, stamps(zone, hour, dates, shown).rename("time"))
    table.to_csv(tmp_path / "text.csv")
    table.to_parquet(tmp_path / "typed.parquet")
    for name in ("text.csv", "typed.parquet"):
        assert list(read_table(tmp_path / name).index) == list(dates)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yyyyq,A\n20223,1\n20224,2\n20231,3\n", (3, "2022-09-30", "2023-03-31")),
        ("Date,A\n19994,1\n20001,2\n20002,3\n", (3, "1999-12-31", "2000-06-30")),
        ("Date,A\n20224,1\n20225,2\n20226,3\n", (3, "1955-05-15", "1955-05-17")),
        ("Date,A\n1990.09,1\n1990.1,2\n1990.11,3\n", (3, "1990-09-30", "1990-11-30")),
        ("date,A\n20220131.0,1\n20220228.0,2\n", (2, "2022-01-31", "2022-02-28")),
        ("2023.01.02,1.5,\n2023.01.03,1.6,\n", (2, "2023-01-02", "2023-01-03")),
        ("1735689600000,1\n1735776000000,2\n1735862400000,3\n", (3, "2025-01-01", "2025-01-03")),
        ("Date,A,Date,B\n2024-01-02,1,2024-01-02,5\n2024-01-03,2,2024-01-03,6\n", (2, "2024-01-02", "2024-01-03")),
        ("Date,A,Pay date,Paid\n2024-01-02,1,,\n2024-01-03,2,2024-02-01,6\n", (2, "2024-01-02", "2024-01-03")),
    ],
)
def test_more_dates(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    assert span(read_table(tmp_path / "a.csv")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,A\n1990.1,1\n1990.2,2\n1990.3,3\n", '"1990.2" is not a date'),
        ("Date,A,,Date,B\n2024-01-02,1,,2024-01-03,5\n2024-01-03,2,,2024-01-04,6\n", "side by side"),
        ("Date,A,Date,B\n2024-01-02,1,2024-01-02,5\n,,2024-01-03,6\n", "side by side"),
        ("A date,A,B date,B\n02.01.2024,1,03.01.2024,5\n03.01.2024,2,04.01.2024,6\n", "side by side"),
        ("Date,A,Date,B\n45292,1,45293,5\n45293,2,45294,6\n", "side by side"),
    ],
)
def test_unclear_layouts_are_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.csv")


def test_numbers_under_a_symbol_heading_are_symbols_only_where_they_tell_rows_apart(tmp_path):
    (tmp_path / "long.csv").write_text("Date,Stock,Close\n2024-01-02,0700,1\n2024-01-02,7203,2\n")
    (tmp_path / "wide.csv").write_text("Date,Stock,Asset\n2024-01-02,700,1.5\n2024-01-03,703,1.6\n")
    assert list(read_table(tmp_path / "long.csv")) == ["0700", "7203"]
    assert list(read_table(tmp_path / "wide.csv")) == ["Stock", "Asset"]


def test_packed_files_and_a_first_sheet_of_sources(tmp_path):
    table = walk(20).round(2)
    text = table.to_csv().encode()
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text))
    (tmp_path / "a.csv.bz2").write_bytes(bz2.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        sources = {
            "No": [1, 2],
            "Source": ["A bank", "An office"],
            "Retrieved": pd.to_datetime(["2024-01-05", "2024-01-05"]),
        }
        pd.DataFrame(sources).to_excel(book, sheet_name="Sources", index=False)
        table.to_excel(book, sheet_name="Data")
    for name in ("a.csv.gz", "a.csv.bz2", "a.zip", "a.xlsx"):
        assert_frame_equal(read_table(tmp_path / name), table, check_freq=False)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text)[:50])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_table(tmp_path / "a.csv.gz")


TABLE = walk(40, ["stocks", "Fund"])
FORMS = {
    "frame": TABLE,
    "date column": TABLE.reset_index(),
    "dictionary": {"stocks": TABLE["stocks"].tz_localize("Asia/Tokyo"), "Fund": TABLE["Fund"].tz_localize("UTC")},
    "dictionary of lists": TABLE.reset_index().to_dict("list"),
    "arrow": pyarrow.Table.from_pandas(TABLE),
    "polars": polars.from_pandas(TABLE.reset_index()).with_columns(polars.col("date").cast(polars.Date)),
    "nullable": TABLE.astype("Float64"),
    "arrow types": TABLE.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "objects": TABLE.astype(object).set_axis(TABLE.index.date),
    "periods": TABLE.to_period("M"),
    "mixed zones": TABLE.set_axis(
        [day.tz_localize(datetime.timezone(datetime.timedelta(hours=day.month - 6))) for day in TABLE.index]
    ),
    "newest first": TABLE[::-1],
}
ONLY_AS_DATA = {
    "series": [TABLE["stocks"], TABLE["Fund"]],
    "long": TABLE.rename_axis(columns="ticker").stack().rename("close"),
    "fields": pd.concat({"Close": TABLE, "Volume": TABLE * 0 + 9}, axis=1),
    "text": TABLE.map("{:.12f}".format),
}


@pytest.mark.parametrize("data", (FORMS | ONLY_AS_DATA).values(), ids=list(FORMS | ONLY_AS_DATA))
def test_any_typed_table_is_data(data):
    result = allocator.run(strategy(list(TABLE), portfolio={"rule": "equal"}), data)
    assert list(result.wealth.index) == list(TABLE.index)
    assert result.comparison.plan.market.prices.to_numpy() == approx(TABLE.to_numpy())


@pytest.mark.parametrize("prices", FORMS.values(), ids=list(FORMS))
def test_any_typed_table_is_prices(prices):
    weights = (TABLE.iloc[::6] * 0 + 0.5).tz_localize("Europe/Paris")
    assert allocator.backtest(weights, prices).metrics == approx(allocator.backtest(weights, TABLE).metrics)


@pytest.mark.parametrize("data", [5, [5], {"A": [1, 2]}, {"A": 1}, pd.DataFrame(), np.ones(3), TABLE.assign(A=np.inf)])
def test_what_is_no_table_with_dates_is_an_input_error(data):
    with pytest.raises(InputError):
        allocator.run(strategy("A"), data)


def test_measures_take_frames_nullable_columns_and_a_cash_series_in_another_zone():
    returns = TABLE.pct_change().astype("Float64").tz_localize("America/New_York")
    rates = pd.Series(np.linspace(0.01, 0.08, 40), TABLE.index)
    plain = TABLE.pct_change().iloc[1:]
    excess = plain.sub((1 + rates.shift()) ** (1 / 12) - 1, axis=0).dropna()
    assert metrics.sharpe_ratio(returns, rates) == approx((excess.mean() / excess.std() * 12**0.5).to_numpy())
    assert metrics.hit_rate(returns["Fund"], plain["Fund"]) == 1
    assert allocator.estimate_covariance(returns).to_numpy() == approx(allocator.estimate_covariance(plain).to_numpy())


@pytest.mark.parametrize(("zone", "hour", "shown"), [("America/New_York", 16, "Asia/Tokyo"), ("Asia/Tokyo", 0, "UTC")])
def test_a_few_weights_keep_the_rows_of_their_stamps(zone, hour, shown):
    prices = walk(len(WEEKDAYS), freq="B").set_axis(WEEKDAYS)
    foreign = prices.set_axis(stamps(zone, hour, WEEKDAYS, shown))
    found, expected = (allocator.backtest(table.iloc[[0, 7]] * 0 + 0.5, table).wealth for table in (foreign, prices))
    assert list(found) == list(expected)


def test_typed_tables_side_by_side_are_refused():
    table = TABLE.reset_index()
    table.insert(2, "date 2", table["date"] + pd.offsets.MonthEnd())
    with pytest.raises(InputError, match="side by side"):
        allocator.run(strategy(list(TABLE)), table)


@pytest.mark.parametrize("bill", ["3M", "BC_3MONTH", "USGG3M Index", "3-month bill rate"])
def test_init_takes_a_bill_rate_of_any_spelling_for_cash(cli, bill):
    walk(40, ["SPY"]).assign(**{bill: 4.0, "10Y": 5.0, "Volume": 1000}).to_csv("a.csv")
    cli("init", "a.csv")
    written = allocator.Strategy.from_file("strategy.toml")
    assert written.cash.rate == bill and [asset.role for asset in written.assets.values()] == ["price", "yield"]


def test_a_long_table_and_holdings_agree_on_what_is_one_symbol(tmp_path):
    spellings = ["BRK.B", "brk-b", "BRK/B", "BRK\u00a0B"]
    rows = [f"2024-01-0{day},{symbol},{day}\n2024-01-0{day},BRK.A,9" for day, symbol in enumerate(spellings, 2)]
    (tmp_path / "long.csv").write_text("\n".join(["date,symbol,close", *rows]), encoding="utf-8")
    assert read_table(tmp_path / "long.csv").to_dict("list") == {"BRK.B": [2, 3, 4, 5], "BRK.A": [9] * 4}
