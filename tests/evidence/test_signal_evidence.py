"""Quantiles of tied signals, and whose rank IC is whose."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy.stats import spearmanr

import allocator
from allocator.evidence.signals import signal_evidence
from tests.worlds import stocks, strategy

PRICES, VALUES = stocks(assets=20, rows=100)
NEXT_RETURNS = PRICES.pct_change().shift(-1)


@pytest.mark.parametrize(
    ("signal", "group_count"),
    [
        (np.sign(VALUES), 2),
        ((VALUES.rank(axis=1) > 18) * 1.0, 2),
        (np.sign(VALUES.round()), 3),
        (np.sign(VALUES).rank(axis=1), 2),
        (VALUES.where(VALUES.rank(axis=1) > 16, -9), 5),
    ],
    ids=["calls", "rare flag", "three values", "ranks of calls", "floored"],
)
def test_tied_values_form_groups_with_a_spread(signal, group_count):
    evidence = signal_evidence(signal.to_numpy(), PRICES.to_numpy(), 12)
    highest, lowest = (
        NEXT_RETURNS.where(signal.eq(extreme, axis=0)).mean(axis=1)
        for extreme in (signal.max(axis=1), signal.min(axis=1))
    )
    assert len(evidence.quantiles) == group_count and np.isfinite(evidence.quantiles).all()
    assert evidence.spread.value == approx(12 * (highest - lowest).mean())
    assert evidence.spread.value == approx(evidence.quantiles[-1] - evidence.quantiles[0])


def test_page_shows_two_groups():
    settings = strategy(list(PRICES), signals={"call": np.sign(VALUES)}, portfolio={"signal": "call", "top": 4})
    page = allocator.run(settings, PRICES).page.html()
    assert "Highest" in page and "Middle" not in page


@pytest.mark.parametrize("model", ["mean", "ridge"])
def test_rank_ic_of_prior_is_not_credited_to_forecast(model):
    prices, _ = stocks(assets=8, rows=100, strength=0)
    result = allocator.run(strategy(list(prices), forecast={"model": model}), prices)
    forecasts, signals = result.comparison.forecasts, json.loads(result.files()["evidence.json"])["signals"]
    dates = forecasts.outcomes.dropna().index
    expected = np.mean(
        [spearmanr(forecasts.baseline.loc[date], forecasts.outcomes.loc[date]).statistic for date in dates]
    )
    assert result.evidence.signals["prior"].information[1].value == approx(expected)
    assert np.isnan(result.evidence.signals["forecast"].information[1].value) and signals["forecast"]["dates"] == 0
    assert "too little weight" in result.page.html()
