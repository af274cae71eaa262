"""When slow signals and custom inputs start to count, and when they expire."""

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator import InputError
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

DAILY = walk(1800, "AB", "B", start="2012-12-03")
MONTHLY = DAILY.resample("ME").last()


def generate_signal(frequency, is_flags=False):
    dates = pd.date_range("2013-01-01", "2018-12-31", freq=frequency)
    values = np.random.default_rng(0).standard_normal((len(dates), 2))
    return pd.DataFrame((values > 0) * 1.0 if is_flags else values, dates, ["A", "B"])


def find_first_date(signal, prices=DAILY, signal_settings=None, **sections):
    settings = strategy(signals={"x": {"file": signal, **(signal_settings or {})}}, **sections)
    return f"{open_study(settings, prices).market.fields['x'].first_valid_index():%Y-%m-%d}"


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("B", "2013-01-01"),
        ("W-FRI", "2013-01-11"),
        ("ME", "2013-03-29"),
        ("MS", "2013-03-29"),
        ("QE", "2013-06-28"),
        ("YE", "2014-12-31"),
    ],
)
@pytest.mark.parametrize("is_flags", [False, True])
def test_slow_signal_gets_the_safe_lag_of_inputs(frequency, expected, is_flags):
    signal = generate_signal(frequency, is_flags)
    assert find_first_date(signal) == expected
    as_input = open_study(strategy(forecast={"inputs": "x"}), [DAILY, signal["A"].rename("x")]).market.series["x"]
    assert as_input.first_valid_index() == pd.Timestamp(expected)


@pytest.mark.parametrize(
    "sections",
    [
        {"universe": "x > 0"},
        {"portfolio": {"rule": "equal", "hold_if": "x > 0"}},
        {"forecast": {"signals": "rank(x)"}},
        {"forecast": {"given": "x"}},
    ],
)
def test_quarterly_signal_is_lagged_for_every_use(sections):
    assert find_first_date(generate_signal("QE"), MONTHLY, **sections) == "2013-06-30"


def test_quarterly_flags_in_a_universe_formula_are_lagged():
    assert find_first_date(generate_signal("QE", True), MONTHLY, universe="x and price > 5") == "2013-06-30"


@pytest.mark.parametrize(
    ("signal", "options", "expected"),
    [
        (generate_signal("ME"), {}, "2013-03-31"),
        (generate_signal("ME"), {"signal_settings": {"lag": 0}}, "2013-01-31"),
        (generate_signal("MS"), {"signal_settings": {"sampling": "start"}}, "2013-01-31"),
        (generate_signal("ME"), {"forecast": {"given": "x"}}, "2013-01-31"),
        (np.sign(generate_signal("ME")), {}, "2013-01-31"),
        (generate_signal("QE", True), {"universe": "x"}, "2013-03-31"),
        (generate_signal("ME", True), {"universe": "x and price > 5"}, "2013-01-31"),
    ],
    ids=["measurement", "stated", "snapshot", "given", "calls", "members", "members in a formula"],
)
def test_decisions_and_membership_count_from_their_dates(signal, options, expected):
    assert find_first_date(signal, MONTHLY, **options) == expected


@pytest.mark.parametrize("row_dates", [DAILY.index, MONTHLY.index], ids=["daily", "monthly"])
@pytest.mark.parametrize("frequency", ["QE", "QS"])
def test_forward_filled_quarters_count_only_once_published(frequency, row_dates):
    quarters = generate_signal(frequency)
    filled = quarters.reindex(row_dates, method="ffill").loc[:"2018-12-31"]
    settings = strategy(signals={"x": filled}, forecast={"inputs": "level"})
    market = open_study(settings, [DAILY, filled["A"].rename("level")]).market
    quarter_ends = pd.Series(quarters.index + pd.offsets.QuarterEnd(0), quarters["A"])
    for values in (market.fields["x"]["A"], market.series["level"]):
        first_uses = values.dropna().drop_duplicates()
        delays = (first_uses.index - pd.DatetimeIndex(quarter_ends[first_uses.to_numpy()])).days
        assert len(delays) > 20 and delays.min() >= 85 and delays.max() <= 125


def test_policy_rate_and_calendar_variable_are_not_taken_for_filled_periods():
    steps = np.repeat(np.random.default_rng(0).uniform(1, 6, 60), 30)
    table = DAILY.assign(policy=steps, season=DAILY.index.month)
    series = open_study(strategy(forecast={"inputs": ["policy", "season"]}), table).market.series
    np.testing.assert_array_equal(series, table[["policy", "season"]])


def test_default_lag_removes_the_profit_from_unpublished_figures():
    random, names = np.random.default_rng(0), list("ABCDEFGH")
    prices = walk(1500, names, "B", start="2013-01-01")
    quarter_ends = pd.date_range("2013", periods=22, freq="QE")
    surprises = pd.DataFrame(random.standard_normal((22, 8)), quarter_ends, names)
    published = surprises.cumsum().set_axis(quarter_ends + pd.Timedelta(days=45))
    prices *= np.exp(0.04 * published.reindex(prices.index, method="ffill").fillna(0))
    portfolio = {"signal": "x", "top": 2, "bottom": 2}
    default, unlagged = (
        allocator.run(strategy(names, signals={"x": {"file": surprises, **lag}}, portfolio=portfolio), prices)
        for lag in ({}, {"lag": 0})
    )
    assert default.metrics["sharpe_ratio"] < 0.6 < 1 < unlagged.metrics["sharpe_ratio"]
    assert "x (3 months)" in default.notes[0] and "signals.x.lag = 0" in default.notes[0]


@pytest.mark.parametrize(
    ("select", "last_date"),
    [
        (lambda values: values, "2015-07-14"),
        (lambda values: values.resample("ME").last(), "2015-08-31"),
        (lambda values: values.reindex(DAILY.index), "2015-06-30"),
    ],
    ids=["daily", "monthly", "blank"],
)
def test_custom_input_expires_like_a_series(select, last_date):
    study = open_study(strategy(), DAILY, inputs={"custom": lambda series: select(series["A"].loc[:"2015-06-30"])})
    assert study.market.series["custom"].last_valid_index() == pd.Timestamp(last_date)


def test_custom_input_that_ends_early_is_noted():
    inputs = {"custom": lambda series: series["A"].loc[:"2018-06-30"]}
    result = allocator.run(strategy(forecast={"model": "ridge"}), MONTHLY, inputs=inputs)
    assert any("end early" in note and "custom" in note for note in result.notes)


def test_custom_input_with_repeated_dates_is_refused():
    with pytest.raises(InputError, match="one value for each date"):
        open_study(strategy(), MONTHLY, inputs={"custom": lambda series: pd.concat([series["A"]] * 2)}).market  # noqa: B018
