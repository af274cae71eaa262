"""The leak tests consider only the returns that trades earn."""

import numpy as np
import pandas as pd
import pytest

from allocator.pipeline.study import open_study
from allocator.simulation.leak_detection import detect_leaks
from allocator.simulation.plan import schedule


def generate_bars(overnight_share, frequency="B"):
    """Return opens and closes of a random walk, `overnight_share` of whose variance lies between the bars."""
    deviations = 0.01 * np.sqrt([overnight_share, 1 - overnight_share])
    steps = np.random.default_rng(0).normal(0, deviations, (700, 2))
    dates = pd.date_range("2005", periods=700, freq=frequency)
    bars = pd.DataFrame(100 * np.exp(steps.ravel().cumsum()).reshape(-1, 2), dates, ["Open", "Close"])
    return bars.assign(High=bars.max(axis=1) * 1.002, Intraday=bars["Close"] / bars["Open"] - 1)


def find_leaks(bars, delay, signal=None, **sections):
    portfolio = {"rebalance": "daily", "delay": delay, "signal": signal}
    series = {name: {"lag": 0} for name in ("Close", "High", "Intraday")}
    study = open_study({"assets": {"A": {"price": "Open"}}, "series": series, "portfolio": portfolio, **sections}, bars)
    return detect_leaks(schedule(study.strategy, study.market))


@pytest.mark.parametrize("overnight_share", [0.01, 0.5])
@pytest.mark.parametrize("signal", ["Close > Open", "Close > mean(Close, 100)", "High / price > 1.01", "Intraday"])
def test_same_bar_data_leaks_only_without_delay(overnight_share, signal):
    bars = generate_bars(overnight_share)
    assert find_leaks(bars, 0, signal)
    assert not find_leaks(bars, 1, signal)
    assert not find_leaks(bars, 0, f"lag({signal}, 1)")


def test_weekly_close_leaks_into_the_open():
    (leak,) = find_leaks(generate_bars(0.2, "W-FRI"), 0, "Close > mean(Close, 10)")
    assert leak.description.startswith("Close moves like a later price of A")


@pytest.mark.parametrize("overnight_share", [0.01, 0.3])
def test_signal_file_and_model_input_leak_only_without_delay(overnight_share):
    bars = generate_bars(overnight_share)
    from_file = {"signal": "x", "signals": {"x": bars[["Intraday"]].set_axis(["A"], axis=1)}}
    for sections in (from_file, {"forecast": {"inputs": "Close", "model": "ridge", "horizon": 1}}):
        assert [bool(find_leaks(bars, delay, **sections)) for delay in (0, 1)] == [True, False]


def test_reversal_of_a_bouncing_price_is_no_leak():
    bars = generate_bars(0.5)
    bars["Open"] *= np.exp(np.random.default_rng(1).normal(0, 0.03, len(bars)))
    reversal = -bars[["Open"]].pct_change().set_axis(["A"], axis=1)
    assert not find_leaks(bars, 0, "x + change(Open, 1)", signals={"x": reversal})
