"""Index members as a list for each date, and as spans for each symbol."""

import io

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

NAMES = ["AAA", "BRK.B", "CCC", "NEVER"]
PRICES = walk(520, NAMES, "B", start="2020-01-01")
CHANGE_DATES = pd.to_datetime(["2020-01-15", "2020-06-22", "2021-03-19"])
EXPECTED = pd.DataFrame([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]], CHANGE_DATES, NAMES)

LISTS = 'date,tickers\n2020-01-15,"AAA,BRK.B"\n2020-06-22,"AAA,CCC"\n2021-03-19,"BRK-B,CCC"\n'
SPANS = """ticker,start_date,end_date
AAA,2020-01-15,2021-03-19
BRK.B,2020-01-15,2020-06-22
BRK.B,2021-03-19,
CCC,2020-06-22,
"""
LAYOUTS = {
    "lists": LISTS,
    "lists, unquoted": LISTS.replace('"', ""),
    "lists, spaces": "Date,Symbols\n2021-03-19,CCC BRK.B\n2020-01-15,AAA BRK.B\n2020-06-22,AAA CCC\n",
    "lists, Python": "date;count;constituents\n15.01.2020;2;['AAA', 'BRK B']\n"
    "22.06.2020;2;['AAA', 'CCC']\n19.03.2021;2;['BRK B', 'CCC']\n",
    "spans": SPANS,
    "spans, titled": "Index history\n\n"
    + SPANS.replace("ticker,start_date,end_date", "Symbol,Date added,Date removed"),
    "spans, numbers": "permno,thru,ticker,from\n1,20210319,AAA,20200115\n2,20200622,BRK.B,20200115\n"
    "2,99991231,BRK.B,20210319\n3,99991231,CCC,20200622\n",
    "spans, split": SPANS.replace("CCC,2020-06-22,", "CCC,2021-01-01,present\nCCC,2020-06-22,2020-12-31"),
    "spans, overlapping": SPANS + "AAA,2020-03-02,2020-05-04\n",
}


def read_members(source, universe="members"):
    settings = strategy(NAMES, signals={"members": {"file": source}}, universe=universe)
    return open_study(settings, PRICES).market.members


def write_file(tmp_path, text):
    (path := tmp_path / "members.csv").write_text(text)
    return path


def assert_expected_members(members):
    np.testing.assert_array_equal(members, EXPECTED.reindex(PRICES.index, method="ffill") > 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_members(layout, tmp_path):
    assert_expected_members(read_members(write_file(tmp_path, LAYOUTS[layout])))


@pytest.mark.parametrize(
    "table",
    [
        pd.read_csv(io.StringIO(LISTS)),
        pd.DataFrame({"tickers": [list(row.index[row > 0]) for _, row in EXPECTED.iterrows()]}, CHANGE_DATES),
        pd.read_csv(io.StringIO(SPANS)),
        pd.read_csv(io.StringIO(SPANS), parse_dates=["start_date", "end_date"]),
        pd.read_csv(io.StringIO(SPANS), parse_dates=["start_date", "end_date"]).iloc[::-1, ::-1],
    ],
)
def test_tables_and_parquet_give_the_same_members(table, tmp_path):
    table.to_parquet(tmp_path / "members.parquet")
    assert_expected_members(read_members(table, "members and price > 0"))
    assert_expected_members(read_members(tmp_path / "members.parquet"))


@pytest.mark.parametrize("seed", range(4))
def test_random_spans_in_any_order_agree_with_their_definition(seed):
    random = np.random.default_rng(seed)
    bounds = np.sort(random.choice(PRICES.index[::5], (9, 2)), axis=1)
    spans = pd.DataFrame({"symbol": random.choice(NAMES, 9), "start": bounds[:, 0], "end": bounds[:, 1]})
    expected = pd.DataFrame(False, PRICES.index, NAMES)
    for symbol, start, end in spans.itertuples(index=False):
        expected.loc[(start <= PRICES.index) & (end > PRICES.index), symbol] = True
    shuffled = spans.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    np.testing.assert_array_equal(read_members(shuffled), expected)


def test_span_without_start_is_open(tmp_path):
    members = read_members(write_file(tmp_path, "ticker,start,end\nAAA,,2020-06-22\nCCC,2020-06-22,\n"))
    np.testing.assert_array_equal(members[:, 0], PRICES.index < "2020-06-22")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPANS + "CCC,2020-05-01,2020-02-03\n", "row 6: the span of CCC ends on 2020-02-03, before its start"),
        (SPANS + "CCC,soon,\n", 'row 6: "soon" is not a date'),
        (SPANS + ",2020-05-01,\n", "row 6 has no symbol"),
        (LISTS + "2021-06-18,\n", "row 5 lists no member"),
        ('date,tickers\n2020-01-15,"AAA,X"\n2020-06-22,"CCC,Y"\n2020-09-22,"BRK.B,Z"\n', "only additions"),
    ],
)
def test_invalid_membership_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_members(write_file(tmp_path, text))


def test_orders_are_refused_once_every_span_has_ended(tmp_path):
    path = write_file(tmp_path, "ticker,start,end\nAAA,2020-01-15,2021-06-30\nCCC,2020-06-22,2021-06-30\n")
    settings = strategy(NAMES, signals={"members": {"file": path}}, universe="members", portfolio={"rule": "equal"})
    assert allocator.rebalance(settings, {}, PRICES, cash=1e4, as_of="2021-06-01").targets["AAA"] == 0.5
    with pytest.raises(InputError, match="universe needs members"):
        allocator.rebalance(settings, {"AAA": 10}, PRICES, as_of="2021-09-01")
    exclusions = settings | {"universe": "not members"}
    assert allocator.rebalance(exclusions, {}, PRICES, cash=1e4, as_of="2021-09-01").targets["AAA"] == 0.25
