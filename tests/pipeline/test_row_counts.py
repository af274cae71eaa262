"""Windows in rows, on assets of mixed frequencies."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import allocator
from allocator import InputError
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

DAILY = walk(1600, freq="B", start="2010-01-01")
TREND = {"signal": "price > mean(price, 200)"}


def thin_prices(first_year, last_year, assets=("B",), frequency="BME"):
    """Return `DAILY` with only period-end prices of `assets` in those years."""
    table, dates = DAILY.copy(), DAILY.index
    is_period_end = dates.isin(pd.date_range(dates[0], dates[-1], freq=frequency))
    table.loc[(dates.year >= first_year) & (dates.year <= last_year) & ~is_period_end, list(assets)] = np.nan
    return table.dropna(how="all")


@pytest.mark.parametrize("table", [thin_prices(2010, 2011), thin_prices(2010, 2010, "AB", "W-FRI")])
def test_coarse_history_before_the_backtest_does_not_change_it(table):
    settings = strategy(portfolio=TREND, walk_forward={"start": "2014-01-01"})
    assert_frame_equal(allocator.run(settings, table).weights, allocator.run(settings, DAILY).weights)


@pytest.mark.parametrize("table", [thin_prices(2010, 2011), thin_prices(2015, 2016)], ids=["early", "late"])
@pytest.mark.parametrize(
    "sections",
    [{"portfolio": TREND}, {"portfolio": {"rule": "risk_parity", "lookback": 60}}, {"forecast": {"horizon": 21}}],
)
def test_coarse_history_within_the_backtest_is_refused_with_working_cures(table, sections):
    with pytest.raises(InputError, match="counts rows, but B has no daily prices") as error:
        open_study(strategy(**sections), table)
    cures = [tomllib.loads(line) for line in re.findall(r"set (data\.\w+ = [^ .]+)", str(error.value))]
    frequencies = [open_study(strategy(**sections, **cure), table).market.frequency for cure in cures]
    assert frequencies == ["daily", "monthly"]


def test_spans_need_no_frequency():
    settings = strategy(portfolio={"signal": "price > mean(price, '10m')"})
    assert open_study(settings, thin_prices(2010, 2011)).market.frequency == "monthly"


def test_long_window_beside_a_monthly_asset_is_refused():
    table, settings = thin_prices(2010, 2020), strategy(portfolio={"signal": "price > mean(price, 10)"})
    assert "the rows that portfolio.signal counts are months" in allocator.run(settings, table).notes[0]
    with pytest.raises(InputError, match="A is daily, but B is only monthly, so those would be 200 months"):
        allocator.run(strategy(portfolio=TREND), table)
    with pytest.raises(InputError, match="200 months"):
        allocator.sweep(settings, {"portfolio.signal": ["change(price, 3)", "change(price, 200)"]}, table, jobs=1)
