import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import allocator
from allocator import CleaningForecaster, InputError
from allocator.forecast.cleaning import updates
from allocator.forecast.volatility import Timing, learned_forecasts, qlike
from allocator.observed_returns import ObservedReturns
from tests.worlds import stormy, strategy, walk

DAILY = Timing(half_life=21, horizon=21, delay=1)


def assumed(table, volatility=None, **portfolio):
    sections = {"beliefs": {"volatility": volatility}, "portfolio": {"rule": "inverse_volatility", **portfolio}}
    return allocator.run(strategy(list(table), **sections), table)


def test_the_slope_of_qlike_is_its_derivative():
    output = torch.linspace(-1.5, 3, 20, dtype=torch.float64, requires_grad=True)
    target, forecast = torch.linspace(4, 0, 20, dtype=torch.float64), torch.exp(torch.asinh(output))
    (target / forecast + forecast.log()).sum().backward()
    torch.testing.assert_close(updates.error_slope(output.detach(), target, qlike=True), output.grad)


def test_networks_on_qlike_find_the_mean_of_squares_and_are_saved(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (6000, 2))
    variance = 1e-4 * np.exp(x[:, 0])
    model = CleaningForecaster(loss="qlike", members=16, random_state=0)
    found = model.fit(x, variance * random.standard_normal(6000) ** 2).predict(x)
    assert np.mean(found / variance) == approx(1, abs=0.06) and np.std(found / variance) < 0.1
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(CleaningForecaster.load(tmp_path / "model").predict(x), found)
    assert model.fit(x[:50], np.full(50, 3.0)).predict(x[:2]) == approx([3, 3])
    with pytest.raises(InputError, match="negative"):
        model.fit(x, x[:, 0])


def test_the_exponential_average_and_the_window_agree_with_pandas():
    table, _ = stormy(700)
    returns = table.pct_change()
    for found, expected in (
        (assumed(table, "exponential"), (returns**2).ewm(halflife=21).mean()),
        (assumed(table, "exponential", half_life=60), (returns**2).ewm(halflife=60).mean()),
        (assumed(table, "window"), returns.rolling(504, 60).var()),
        (assumed(table, lookback=100), returns.rolling(100, 60).var()),
    ):
        np.testing.assert_allclose(found.volatility, np.sqrt(252 * expected.loc[found.weights.index]))
        np.testing.assert_allclose(
            found.weights, (1 / found.volatility).div((1 / found.volatility).sum(axis=1), axis=0)
        )


def test_learned_volatility_beats_the_average_and_starts_as_it():
    table, _ = stormy(assets="ABCDEFGH")
    learned, average = assumed(table).volatility, assumed(table, "exponential").volatility
    followed = (table.pct_change() ** 2 * 252).rolling(21).mean().shift(-22).loc[learned.index].to_numpy()
    assert qlike(learned.to_numpy() ** 2, followed) < 0.93 * qlike(average.to_numpy() ** 2, followed)
    np.testing.assert_allclose(learned.iloc[:8], average.iloc[:8])


@pytest.mark.parametrize(("freq", "rows"), [("B", 1500), ("W-FRI", 600), ("ME", 400)])
def test_a_constant_volatility_is_found_at_any_frequency(freq, rows):
    table = walk(rows, "ABCD", freq)
    learned, average = (assumed(table, kind).volatility.iloc[-50:] for kind in ("learned", "exponential"))
    assert learned.mean().mean() == approx(0.16, rel=0.06) and learned.std().mean() <= average.std().mean()


def test_a_forecast_depends_only_on_the_rows_up_to_it():
    returns = stormy(900)[0].pct_change().to_numpy()
    whole = learned_forecasts(ObservedReturns(returns), np.arange(100, 900), DAILY)
    for row in (492, 493, 614, 615, 616):  # around two fits
        alone = learned_forecasts(ObservedReturns(returns[: row + 1]), np.array([row]), DAILY, jobs=2)
        np.testing.assert_allclose(alone.on(row), whole.on(row), rtol=1e-10)
    assert whole.shrinkage[-1] > 0.1


def test_a_pegged_price_does_not_pass_for_a_safe_one():
    returns = walk(1200, "ABC", "B").pct_change().fillna(0)
    returns.iloc[-150:, 0] *= 0.02
    table = (1 + returns).cumprod()
    assert assumed(table, "exponential").weights["A"].iloc[-1] > 0.8
    assert assumed(table).weights["A"].iloc[-1] < 0.7


def test_late_listings_and_a_riskless_asset_spoil_no_other_forecast():
    table, _ = stormy(1200)
    ragged = table.assign(late=walk(1200, "A", "B").to_numpy()[:, 0])
    ragged.iloc[:800, -1] = np.nan
    found = assumed(ragged).volatility
    assert found["late"].loc[: table.index[859]].isna().all() and found.iloc[-12:].notna().all().all()
    returns = pd.DataFrame(table.pct_change()).assign(flat=0.0).to_numpy()
    alone, beside = (
        learned_forecasts(ObservedReturns(part), np.array([1199]), DAILY).values[0]
        for part in (returns[:, :4], returns)
    )
    assert beside[:4] == approx(alone, rel=0.15) and beside[4] < 1e-12
