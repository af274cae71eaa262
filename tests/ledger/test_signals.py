import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from allocator import Costs, InputError, backtest, backtest_signals
from tests.worlds import daily, walk


@given(st.integers(0, 10_000), st.sampled_from([None, 0, 1, 2]), st.booleans())
def test_each_signal_scores_as_it_would_alone(seed, delay, gaps):
    random = np.random.default_rng(seed)
    prices = walk(90, "A", "B", seed)["A"].mask(gaps & (random.random(90) < 0.1))
    dates = pd.date_range(prices.index[3], periods=130)  # weekends, and days past the last price
    positions = pd.DataFrame(random.uniform(-2, 2, (130, 35)), dates).mask(random.random((130, 35)) < 0.4)
    positions[1], positions[2] = 0.0, -200.0  # only cash, and certain ruin
    options = {"cost_bps": Costs(trade_bps=20, borrow_bps=200, margin_bps=100), "delay": delay, "cash_rate": 0.03}
    scores = backtest_signals(positions, prices, **options)
    for name in (0, 1, 2, 34):
        alone = backtest(positions[name], prices, **options).metrics
        np.testing.assert_allclose(scores.loc[name], [alone[key] for key in scores], rtol=1e-7, atol=1e-9)


def test_a_signal_that_never_trades_has_no_measures():
    assert backtest_signals(daily(never=[None] * 3), daily(A=[1, 2, 3])["A"]).isna().all(axis=None)


@pytest.mark.parametrize(
    ("positions", "prices", "message"),
    [
        ([1, np.inf, 1], daily(A=[1, 2, 3]), "finite"),
        ([1], daily(A=[1, -2]), "positive"),
        ([1], daily(A=[1, 2], B=1), "one Series"),
    ],
)
def test_bad_arguments_are_named(positions, prices, message):
    with pytest.raises(InputError, match=message):
        backtest_signals(daily(signal=positions), prices, delay=0)
