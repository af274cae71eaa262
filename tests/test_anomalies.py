"""Splits, bad ticks and frozen stretches are refused, and real crashes are not."""

import pandas as pd
import pytest

import allocator
from allocator import InputError
from tests.worlds import strategy, walk, write_strategy

EQUAL = strategy(portfolio={"rule": "equal"})
DAY = "1991-02-25"  # row 300


def market(factor, rows=None, volatility=0.16, freq="B"):
    """A is multiplied from row 300 on, for good or for some rows."""
    table = walk(600, freq=freq, volatility=volatility)
    table.iloc[300 : rows and 300 + rows, 0] *= factor
    return table


def interfaces(table, **vouched):
    series = {"series": {"A": vouched}} if vouched else {}
    held = table.iloc[:1] * 0 + 0.5
    yield lambda: allocator.run(EQUAL | series, table)
    yield lambda: allocator.tearsheet(table, prices="A", **vouched)
    yield lambda: allocator.backtest(held, table, **vouched)
    yield lambda: allocator.backtest_signals(held["A"], table["A"], **vouched)


@pytest.mark.parametrize(
    ("factor", "rows", "cause"),
    [
        *((1 / 2, None, "2-for-1"), (1 / 10, None, "10-for-1"), (2 / 3, None, "3-for-2"), (8, None, "1-for-8")),
        *((10, 1, "bad tick"), (0.1, 3, "bad tick"), (0.77, 1, "bad tick"), (1.4, 2, "bad tick")),
    ],
)
def test_faults_are_refused_with_their_row_unless_vouched_for(factor, rows, cause):
    table = market(factor, rows)
    for call in interfaces(table):
        with pytest.raises(InputError, match=f"{DAY}: A .*{cause}.*jumps"):
            call()
    for call in interfaces(table, jumps=[DAY, table.index[300 + (rows or 0)].date()]):
        call()


@pytest.mark.parametrize(("factor", "volatility"), [(0.48, 0.5), (0.33, 0.6), (0.58, 0.16), (1.7, 0.3)])
def test_a_real_crash_runs_and_is_named(factor, volatility):
    for call in list(interfaces(market(factor, volatility=volatility)))[:3]:
        assert any(note.startswith("Large moves") and DAY in note for note in call().notes)


def test_a_crash_that_others_share_and_a_delisting_loss_are_real():
    crash = market(0.5)
    crash.iloc[300:, 1] *= 0.8
    delisted = market(0.5)
    delisted.iloc[301:, 0] = None
    for table in (crash, delisted):
        assert DAY in allocator.run(EQUAL, table).notes[0]


def test_one_fault_in_every_column_is_still_a_fault():
    table = walk(600, freq="B")
    table.iloc[300] *= 0.5
    with pytest.raises(InputError, match="bad tick"):
        allocator.run(EQUAL, table)


def test_monthly_prices_and_a_volatile_stocks_large_split_are_checked_too():
    for table in (market(0.5, freq="ME"), market(0.1, volatility=0.7), market(0.25, volatility=0.45)):
        with pytest.raises(InputError, match="split"):
            allocator.run(EQUAL, table)


def test_a_frozen_stretch_is_refused_but_not_a_weeks_holiday_or_a_constant():
    table = market(1)
    table.iloc[300:307, 0] = table.iloc[299, 0]
    assert allocator.run(EQUAL, table.assign(B=1.0)).notes == []
    table.iloc[300:360, 0] = table.iloc[299, 0]
    with pytest.raises(InputError, match=f"{DAY}: A stays at .* until 1991-05-17"):
        allocator.run(EQUAL, table)


def test_only_the_dates_that_are_used_are_checked():
    table = market(0.5)
    allocator.run(EQUAL | {"data": {"start": "1991-03-01"}}, table)
    allocator.run({**EQUAL, "assets": {"A": {"price": "A", "end": "1991-02-01"}, "B": {"price": "B"}}}, table)
    allocator.rebalance(EQUAL, {}, table, cash=1000, as_of="1991-02-01")


def test_orders_refuse_a_bad_price_that_has_lasted_two_rows():
    table = market(0.1).iloc[:302]
    with pytest.raises(InputError, match=DAY):
        allocator.rebalance(EQUAL, {}, table, cash=1000, as_of=table.index[-1])


def test_the_mends_in_the_messages_work(cli, tmp_path):
    text = 'assets.A.price = "A"\nportfolio.rule = "equal"\n'
    refusal = cli("run", write_strategy(tmp_path, market(0.5), text)).err
    assert "prices.csv, row 302" in refusal
    assert cli("run", write_strategy(tmp_path, market(0.5), text + refusal.split("set ")[-1].strip(".\n"))).code == 0
    report = "report", "prices.csv", "--prices", "A"
    assert cli(*report, *cli(*report).err.strip(".\n").split()[-2:]).code == 0


def test_real_histories_need_no_option(shared):
    for name, pattern in (("etf_daily_adjclose", ""), ("g7_monthly", "equity|bond_tr|oil|gold")):
        table = pd.read_csv(shared / "data" / f"{name}.csv", index_col=0, parse_dates=True).filter(regex=pattern or ".")
        assert allocator.run(strategy(list(table), portfolio={"rule": "equal"}), table).metrics["volatility"] > 0


def test_a_small_tick_in_a_calm_fund_is_refused_and_a_small_split_is_named():
    with pytest.raises(InputError, match="bad tick"):
        allocator.run(EQUAL, market(1.08, 1, volatility=0.015))
    assert DAY in allocator.run(EQUAL, market(0.75)).notes[0]
