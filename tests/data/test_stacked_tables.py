"""No part of a file is dropped silently: concatenated tables, continued sheets and release dates."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from allocator import InputError, read_table
from tests.worlds import walk

TABLE = walk(30, "ABC", "B").round(2)


def read_text(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, "utf-8")
    return read_table(tmp_path / "p.csv")


@pytest.mark.parametrize("seed", range(6))
def test_concatenated_exports_are_joined_by_heading(tmp_path, seed):
    random = np.random.default_rng(seed)
    parts = [
        TABLE[:10],
        *(TABLE[a:b][random.permutation(list("ABC"))[: random.integers(1, 4)]] for a, b in ((9, 20), (20, 30))),
    ]
    text = random.choice(["", "\n", "\nExport\n"]).join(part.to_csv() for part in parts)
    expected = pd.concat(parts).groupby(level=0).first()
    assert_frame_equal(read_text(tmp_path, text), expected, check_freq=False)


def test_later_table_may_add_columns(tmp_path):
    assert_frame_equal(read_text(tmp_path, TABLE[["A"]].to_csv() + TABLE[["B", "C"]].to_csv()), TABLE, check_freq=False)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (TABLE[15:].rename(columns={"A": "A adjusted"}).to_csv(), "row 17: another table"),
        (TABLE[15:].to_csv(sep=";"), "another separator"),
        ((TABLE[14:][["B", "A", "C"]] + 1).to_csv(), "duplicate date"),
    ],
    ids=["renamed", "separator", "conflict"],
)
def test_table_that_cannot_be_joined_is_refused(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, TABLE[:15].to_csv() + second)


def test_short_list_of_other_values_is_left_out_with_a_note(tmp_path):
    table = read_text(tmp_path, TABLE.to_csv() + "\ndate,Dividend\n1990-01-05,0.5\n1990-01-19,0.5\n")
    assert list(table) == list("ABC") and "another table starts at row 33" in table.attrs["notes"][0]


def test_workbook_with_a_sheet_per_period_is_refused_unless_one_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as workbook:
        TABLE[:15].to_excel(workbook, sheet_name="first")
        TABLE[15:].to_excel(workbook, sheet_name="second")
    with pytest.raises(InputError, match='"second" continues'):
        read_table(tmp_path / "p.xlsx")
    assert read_table(tmp_path / "p.xlsx", sheet="second").index[0] == TABLE.index[15]


@pytest.mark.parametrize("heading", ["realtime_start_date", "Release Date", "filing_date"])
def test_release_dates_are_refused_unless_they_are_one_download_date(tmp_path, heading):
    table = walk(12, "S").assign(**{heading: lambda frame: frame.index + pd.Timedelta(days=45)})
    table.to_csv(tmp_path / "p.csv")
    table.to_parquet(tmp_path / "p.parquet")
    for name in ("p.csv", "p.parquet"):
        with pytest.raises(InputError, match=f'release dates under "{heading}"'):
            read_table(tmp_path / name)
    assert list(read_text(tmp_path, table.assign(**{heading: "2024-01-02"}).to_csv())) == ["S"]


def test_reply_of_freds_api_is_dated_by_its_observations(tmp_path):
    rows = "".join(f"2024-01-02,2024-01-02,2020-0{month}-01,{month}\n" for month in (1, 2, 3))
    table = read_text(tmp_path, f"realtime_start,realtime_end,date,value\n{rows}")
    assert table["value"].to_dict() == {pd.Timestamp(2020, month, 1): month for month in (1, 2, 3)}


def test_semicolon_inside_cells_is_no_separator(tmp_path):
    table = read_text(tmp_path, "date,time,A\n2024-01-02,a;b,1\n2024-01-03,a;b,2\n2024-01-04,a;b,3\n")
    assert table["A"].tolist() == [1, 2, 3]
