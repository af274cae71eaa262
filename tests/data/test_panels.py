"""Signals and universes from files."""

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

NAMES = ["AAA", "BRK.B", "CCC"]
MONTHLY, DAILY = walk(36, NAMES), walk(780, NAMES, "B")
VALUES = walk(36, NAMES, seed=1) - 100


def read(file, prices=MONTHLY, **more):
    file = file if isinstance(file, pd.DataFrame) else str(file)
    settings = strategy(NAMES, signals={"value": {"file": file, "lag": 0, **more}}, portfolio={"delay": 0})
    return open_study(settings, prices).market.fields["value"]


def long(table, name="score"):
    return table.rename_axis(columns="ticker").stack().dropna().rename(name).reset_index()


@pytest.mark.parametrize(
    "shape",
    [
        lambda table: table.reset_index(),
        lambda table: table.rename(columns={"BRK.B": "brk-b"}).assign(ZZZ=1.5).iloc[::-1, ::-1].reset_index(),
        lambda table: table.set_axis(table.index.to_period("M").to_timestamp()).reset_index(),
        long,
        lambda table: long(table, "Value").assign(size=3.0, close=9.0),
    ],
)
@pytest.mark.parametrize("lag", [0, 2])
def test_wide_and_long_tables_give_the_same_signal(shape, lag, tmp_path):
    shape(VALUES).to_csv(tmp_path / "value.csv", index=False, sep=";", decimal=",")
    for source in (tmp_path / "value.csv", shape(VALUES)):
        np.testing.assert_allclose(read(source, lag=lag), VALUES.shift(lag))


def test_one_of_several_values_is_chosen_by_name():
    table = long(VALUES).assign(other=1.5)
    np.testing.assert_allclose(read(table, column="score"), VALUES)
    with pytest.raises(InputError, match="name one as column"):
        read(table)
    with pytest.raises(InputError, match='no long table with a column "scroe"'):
        read(table, column="scroe")


@pytest.mark.parametrize("freq", ["ME", "BME"])
@pytest.mark.parametrize("lag", [0, 1])
def test_a_monthly_value_is_known_from_its_date_on_daily_rows(freq, lag):
    values = VALUES.set_axis(pd.date_range("1990", periods=36, freq=freq))
    np.testing.assert_allclose(read(values, DAILY, lag=lag), values.shift(lag).reindex(DAILY.index, method="ffill"))


def test_a_blank_is_unknown_and_an_old_value_expires():
    values = VALUES.iloc[:20].copy()
    values.iloc[5, 0] = np.nan
    found = read(values)
    assert np.isnan(found.iloc[5, 0]) and found.iloc[20].notna().all() and found.iloc[22:].isna().all(axis=None)
    assert read(values, carry="1y").iloc[30].notna().all()


def test_reports_on_dates_of_their_own_last_until_the_next():
    dates = {name: pd.date_range(f"1990-01-{10 + 4 * i}", periods=11, freq="91D") for i, name in enumerate(NAMES)}
    values = pd.DataFrame({name: pd.Series(np.arange(11.0) + 2, own) for name, own in dates.items()}).rename_axis(
        "date"
    )
    for lag, offset in ((1, pd.DateOffset(months=3)), ("45d", pd.DateOffset(days=45))):
        expected = values.ffill().set_axis(values.index + offset).reindex(DAILY.index, method="ffill")
        np.testing.assert_allclose(read(long(values), DAILY, lag=lag).iloc[:700], expected.iloc[:700])


MEMBERS = pd.DataFrame(
    [[1, 1, 0], [1, 0, 1], [0, 1, 1]], pd.to_datetime(["1990-01-31", "1990-08-15", "1991-06-30"]), NAMES
).rename_axis("date")


@pytest.mark.parametrize(
    "shape",
    [
        lambda table: table.reset_index(),
        lambda table: (table > 0).reset_index(),
        lambda table: table.where(table > 0).reset_index(),
        lambda table: long(table.where(table.diff() != 0)),
        lambda table: long(table.where(table > 0)).drop(columns="score"),
        lambda table: long(table.map({1: "Y", 0: "n"}.get), "member"),
    ],
    ids=["numbers", "true and false", "blanks", "changes", "lists", "yes and no"],
)
def test_membership_holds_until_it_changes(shape, tmp_path):
    shape(MEMBERS).to_csv(tmp_path / "members.csv", index=False)
    for source in (tmp_path / "members.csv", shape(MEMBERS)):
        np.testing.assert_array_equal(read(source), MEMBERS.reindex(MONTHLY.index, method="ffill"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,date_1,date_2\nAAA,1990-01-31,1991-01-31\nCCC,1990-03-31,\n", "columns are not recognized"),
        ("Symbol,Date added\nAAA,1990-01-31\nCCC,1990-03-31\n", "additions"),
        ("date,symbol,member\n1990-01-31,AAA,1\n1990-03-31,CCC,1\n1990-07-31,BRK.B,1\n", "only additions"),
        ("date,symbol,action\n1990-01-31,AAA,add\n1990-03-31,AAA,drop\n", "what action means is not known"),
    ],
)
def test_membership_whose_meaning_is_open_is_refused(tmp_path, text, message):
    (path := tmp_path / "members.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_study(strategy(NAMES, signals={"members": {"file": path}}, universe="members"), MONTHLY)


def test_one_assets_odd_dates_end_no_other_assets_value():
    quarterly = VALUES.iloc[2:-1:3]
    stray = pd.DataFrame(
        {
            "date": pd.to_datetime(["1990-07-02", "1991-04-02", "1992-10-02"]),
            "ticker": ["AAA", "ZZZ", "AAA"],
            "score": 5.0,
        }
    )
    found = read(pd.concat([long(quarterly), stray]), DAILY)
    np.testing.assert_allclose(found.iloc[:, 1:], read(quarterly, DAILY).iloc[:, 1:])
    assert found.loc["1990-08-01", "AAA"] == 5
    half_yearly = quarterly.assign(CCC=quarterly["CCC"].iloc[::2])
    np.testing.assert_allclose(
        read(long(half_yearly))["CCC"], half_yearly["CCC"].dropna().reindex(MONTHLY.index, method="ffill")
    )


def test_quarters_that_are_dated_on_their_first_days_count_from_each_assets_own_ends():
    starts = {
        name: pd.date_range(f"1990-0{1 + place // 2}", periods=11, freq="3MS") for place, name in enumerate(NAMES)
    }
    found = read(pd.DataFrame({name: pd.Series(np.arange(11.0) + 2, dates) for name, dates in starts.items()}))
    assert [found[name].first_valid_index().month for name in NAMES] == [3, 3, 4]


def test_only_members_are_held_ranked_and_compared_with():
    signals = {"members": MEMBERS.assign(FAILED=1), "place": "rank(price)"}
    result = allocator.run(strategy(NAMES, signals=signals, universe="members", portfolio={"rule": "equal"}), MONTHLY)
    members = MEMBERS.reindex(MONTHLY.index, method="ffill")
    np.testing.assert_allclose(result.weights, members / 2)
    np.testing.assert_allclose(result.signals["place"], MONTHLY.where(members > 0).rank(axis=1, pct=True))
    assert list(result.baselines["buy_and_hold"].targets.iloc[0]) == [0.5, 0.5, 0]
    assert "no assets, and so are left out: FAILED" in result.notes[0]


def test_files_are_found_beside_the_strategy_and_recorded(tmp_path, cli):
    (folder := tmp_path / "idea").mkdir()
    MONTHLY.to_csv(folder / "prices.csv")
    VALUES.to_csv(folder / "value.csv")
    assets = "\n".join(f'"{name}".price = "{name}"' for name in NAMES)
    head = 'data.files = "prices.csv"\nsignals.value.file = "value.csv"\nportfolio = { signal = "value", top = 1 }'
    text = f"{head}\n[assets]\n{assets}"
    (folder / "s.toml").write_text(text)
    assert "no lag is stated: value (2 months)" in cli("run", "idea/s.toml", "--out", "out").out
    assert '"signals.value"' in (tmp_path / "out/manifest.json").read_text()
