import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import allocator
from allocator import InputError
from allocator.formulas.parsing import parse
from allocator.pipeline.study import open_study
from tests.worlds import strategy, walk

TABLE = walk(60, "ABCDE")
TABLE.iloc[:15, 4] = np.nan


def worked_out(formula, table=TABLE, assets="ABCDE", **sections):
    settings = strategy(assets, signals={"x": formula} | sections.pop("signals", {}), **sections)
    for name in set("AB") & set(assets):
        settings["assets"][name]["class"] = "first"
    return open_study(settings, table).market.fields["x"]


def truth(condition, *operands):
    return condition.astype(float).where(sum(operands).notna())


RETURNS, MEAN = TABLE.pct_change(), TABLE.rolling(10).mean()
CASES = {
    "-price * 2 + 1 / price ** 0.5": -TABLE * 2 + TABLE**-0.5,
    "lag(price, 3)": TABLE.shift(3),
    "lag(price, 0)": TABLE,
    "change(price, '1y')": TABLE.pct_change(12),
    "change(lag(price, '1m'), '11 months')": TABLE.shift().pct_change(11),
    "Price / MEAN(price, '10M')": TABLE / MEAN,
    "deviation(returns, '2q')": RETURNS.rolling(6).std(),
    "maximum(price, 4) - minimum(price, '4m')": TABLE.rolling(4).max() - TABLE.rolling(4).min(),
    "exponential(price, '6m')": TABLE.ewm(halflife=6, min_periods=6).mean(),
    "rank(returns)": RETURNS.rank(axis=1, pct=True),
    "zscore(returns)": RETURNS.sub(RETURNS.mean(axis=1), axis=0).div(RETURNS.std(axis=1), axis=0),
    "demean(returns)": RETURNS - RETURNS.T.groupby(list("11222")).transform("mean").T,
    "price > mean(price, 10)": truth(TABLE > MEAN, MEAN),
    "NOT price <= mean(price, 10)": truth(TABLE > MEAN, MEAN),
    "0 < returns < 0.03": truth((RETURNS > 0) & (RETURNS < 0.03), RETURNS),
    "returns > 0.03 or\n returns < 0": truth((RETURNS < 0) | (RETURNS > 0.03), RETURNS),
    "where(returns > 0, log(price), -1)": np.log(TABLE).where(RETURNS > 0, -1).where(RETURNS.notna()),
    "fill(clip(sign(returns) * sqrt(abs(returns)), -0.1, 0.2), 7)": (np.sign(RETURNS) * RETURNS.abs() ** 0.5)
    .clip(-0.1, 0.2)
    .fillna(7),
    "price / A": TABLE.div(TABLE["A"], axis=0),
    "price / (price - price)": TABLE * np.nan,
}


@pytest.mark.parametrize("formula", CASES)
def test_formulas_agree_with_pandas(formula):
    np.testing.assert_allclose(worked_out(formula), CASES[formula], atol=1e-10)


def test_what_is_known_settles_and_and_or():
    unknown = "lag(price, 100) > 0"
    found = [worked_out(f"{known} {word} {unknown}").iloc[-1, 0] for word in ("and", "or") for known in (0, 1)]
    np.testing.assert_array_equal(found, [0, np.nan, np.nan, 1])


def test_a_span_of_daily_rows_goes_by_the_calendar():
    table = walk(700, "AB", "B")
    table = table.drop(table.index[5::23])
    change, mean = (worked_out(f"{name}(price, '10m')", table, "AB") for name in ("change", "mean"))
    for date in table.index[::17]:
        start = date - pd.DateOffset(months=10)
        if start < table.index[0]:
            assert change.loc[date].isna().all() and mean.loc[date].isna().all()
            continue
        np.testing.assert_allclose(change.loc[date], table.loc[date] / table.loc[:start].iloc[-1] - 1)
        np.testing.assert_allclose(mean.loc[date], table[(table.index > start) & (table.index <= date)].mean())


def test_a_flat_price_is_not_above_its_mean():
    assert not worked_out("0.1 * price / price > mean(0.1 * price / price, 7) + 1e-16").any(axis=None)
    assert not worked_out("0.1 > mean(0.1, 7)").any(axis=None)


_WINDOWS = st.sampled_from(["2", "5", "'2m'", "'1y'", "'10w'"])
_FORMULAS = st.recursive(
    st.sampled_from(["price", "returns", "cash", "B", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "*", "/", ">", "and", "or"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["rank", "zscore", "demean", "log", "not "]), inner).map(
            "({})".format
        )
        | st.builds(
            "{}({}, {})".format,
            st.sampled_from(["lag", "change", "mean", "deviation", "maximum", "exponential"]),
            inner,
            _WINDOWS,
        )
    ),
    max_leaves=6,
)


@given(_FORMULAS, st.integers(20, 55))
def test_no_formula_looks_ahead(formula, rows):
    assert_frame_equal(worked_out(formula).iloc[:rows], worked_out(formula, TABLE.iloc[:rows]), check_freq=False)


def test_series_formulas_read_columns_as_they_were_published(tmp_path):
    TABLE.to_csv(tmp_path / "prices.csv")
    macro = walk(60, ["long", "short", "^VIX"], seed=1)
    macro.to_csv(tmp_path / "macro.csv")
    series = {"term": {"formula": "long - Short"}, "late": {"formula": "term", "lag": 2}, "^VIX": {"lag": 0}}
    data = {"files": [str(tmp_path / name) for name in ("prices.csv", "macro.csv")], "lags": {"macro.csv": 1}}
    found = worked_out("late * series('^VIX')", None, series=series, data=data)
    np.testing.assert_allclose(found["A"], (macro["long"] - macro["short"]).shift(3) * macro["^VIX"])
    with pytest.raises(InputError, match="lag would be lost"):
        worked_out("1", None, data=data | {"lags": {"marco.csv": 1}})
    with pytest.raises(InputError, match="data.lags is set, but A prices an asset"):
        worked_out("1", None, data=data | {"lags": {"prices": 1}})


def test_a_slow_column_without_a_lag_is_taken_as_published_late():
    found = worked_out("cpi", TABLE.assign(cpi=np.arange(60.0)))
    np.testing.assert_array_equal(found["A"].iloc[2:], np.arange(58))


def test_an_asset_named_like_its_yield_leaves_the_name_to_the_yield():
    table = walk(40, ["DGS10"]) / 25
    settings = {"assets": {"DGS10": {"yield": "DGS10", "maturity": 10}}, "signals": {"x": "DGS10"}}
    np.testing.assert_allclose(open_study(settings, table).market.fields["x"], table)


@pytest.mark.parametrize(
    ("formula", "position", "mend"),
    [
        ("lag(price, -1)", 12, "would look ahead"),
        ("change(price, '-1m')", 15, "would look ahead"),
        ("mean(price, 0)", 13, "from 1 to"),
        ("mean(price, 1e9)", 13, "from 1 to"),
        ("mean(price, price)", 13, "a span such as"),
        ("mean(price, 10m)", 13, "in quotes"),
        ("mean(price)", 1, r"mean\(x, window\)"),
        ("1 + sma(price, 5)", 5, 'Did you mean "mean"'),
        ("größe + mean(price, 5", 13, "never closed"),
        ("größe + price.shift(1)", 9, "not allowed"),
        ("price[-1]", 1, r"lag\(x, 1\)"),
        ("price ^ 2", 1, r"\*\* for a power"),
        ("returns > 5%", 11, "5% is 0.05"),
        ("price = 1", 7, "=="),
        ("price > 0,5", 1, "decimals with a point"),
        ("open('x')", 1, "no function"),
        ("[x for x in price]", 1, "not allowed"),
        ("(" * 60 + "1" + ")" * 60, 51, "too deeply"),
        ("-" * 1900 + "1", r"\d+", "too deeply"),
        ("2 * prcie", 5, 'Did you mean "price"'),
        ("close", 1, "named price"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_refused_with_its_position_and_mend(formula, position, mend):
    with pytest.raises(InputError, match=f"signals.x.*at character {position} of .*{mend}"):
        worked_out(formula)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"signals": {"a": "b + 1", "b": "a"}}, "cannot depend on itself"),
        ({"signals": {"a": "1+" * 1500 + "1"}}, "up to 2,000 characters"),
        ({"series": {"x": {"formula": "x * 2", "lag": 1}}}, "series.x reads series.x"),
        ({"signals": {"price": "1"}}, "already names"),
        ({"signals": {"a": "value.csv"}}, "For a file"),
        ({"series": {"a": "1 + price"}}, "Move the formula to"),
        ({"series": {"A": "B * 2"}}, "only real data"),
        ({"signals": {"a": "mean(price, '5d')"}}, "shorter than one monthly row"),
        ({"portfolio": {"signal": "lag(price, 100)"}}, "has no value from"),
    ],
)
def test_bad_definitions_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        allocator.run(strategy(**sections), TABLE)


@given(st.text("price 0.1(),'m+-*<>=_[]andot\\\0é", max_size=20))
def test_any_text_is_parsed_or_refused(text):
    try:
        assert parse(text).text == text
    except InputError as error:
        assert "at character" in str(error) or "empty" in str(error)


@hypothesis_settings(max_examples=25)
@given(_FORMULAS, st.permutations("ABCDE"))
def test_formulas_commute_with_permuting_assets(formula, order):
    table = TABLE.round(-1)  # which ties assets, and keeps prices constant for a time
    table.iloc[30:36, 2] = np.nan
    sections = {"series": {name: {"jumps": True} for name in table}}
    expected, actual = (worked_out(formula, table, assets, **sections) for assets in ("ABCDE", order))
    assert_frame_equal(actual, expected, check_like=True, check_exact=True)


@pytest.mark.parametrize(
    "formula",
    [
        "deviation(rate, 5)",
        "deviation(rate, '6m')",
        "deviation((rate + price) - price, 5)",
        "deviation(change(deposit, 1), 5)",
        "demean(rate / 7)",
        "fill(zscore(rate * price / price), 0)",
        "rank(rate * price / price) - 0.6",
        "mean(rate, 7) - rate",
        "exponential(0.1, 3) - 0.1",
        "change(rate * price / price, 1)",
        "log(rate * price / price / rate)",
        "rate - 4.83 > 0.5",
        "0.1 + 0.2 != 0.3",
    ],
)
def test_constant_and_tied_values_give_exactly_zero(formula):
    rate = np.r_[np.random.default_rng(5).uniform(1, 600, 30).round(2), np.full(30, 5.33)]
    table = TABLE.assign(rate=rate, deposit=1.003 ** np.arange(60))
    values = worked_out(formula, table, series={"rate": {"lag": 0}, "deposit": {"lag": 0}})
    np.testing.assert_array_equal(values.iloc[-20:], 0)


def test_smallest_price_step_is_no_rounding_error():
    table = pd.DataFrame({"A": [654321.0001] * 5 + [654321.0002]}, TABLE.index[:6])
    assert worked_out("price > lag(price, 1) and deviation(price, 3) > 0", table, "A").iloc[-1, 0] == 1


@pytest.mark.parametrize(
    ("formula", "oracle"),
    [
        ("mean(price, 50)", lambda prices: prices.rolling(50).mean()),
        ("change(price, 30)", lambda prices: prices.pct_change(30)),
        ("deviation(returns, 40)", lambda prices: prices.pct_change().rolling(40).std()),
        ("maximum(A, 50)", lambda prices: prices.rolling(50).max()),
        ("mean(doubled, 50)", lambda prices: 2 * prices.rolling(50).mean()),
    ],
)
def test_asset_has_a_signal_again_with_its_next_price(formula, oracle):
    table = walk(200, "AB", "B")
    table.iloc[100:116, 0] = np.nan
    expected = oracle(table["A"].ffill()).where(table["A"].ffill(limit=10).notna())
    np.testing.assert_allclose(worked_out(formula, table, "AB", signals={"doubled": "2 * price"})["A"], expected)
