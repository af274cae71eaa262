"""Permuting or renaming assets, rows or columns permutes the result. `test_mixed_markets` covers every rule."""

import numpy as np
import pandas as pd
import pytest

import allocator
from allocator.portfolio.risk_based import hierarchical_weights
from tests.invariants.markets import ASSETS, Case, generate_case
from tests.worlds import strategy, walk


def permute_and_rename(case, random):
    """Return the case with its assets renamed and reordered and its table shuffled, and the new name of each."""
    names = dict(
        zip(ASSETS, random.permutation(["0700.HK", "BRK.B", "Zeta", "alpha", "My fund", "É"]).tolist(), strict=True)
    )
    assets = {
        names[name]: case.settings["assets"][name] | {"price": names[name]} for name in random.permutation(ASSETS)
    }
    portfolio = dict(case.settings["portfolio"])
    if "weights" in portfolio:
        portfolio["weights"] = {names[name]: weight for name, weight in portfolio["weights"].items()}
    prices = case.prices.iloc[random.permutation(len(case.prices)), random.permutation(case.prices.shape[1])]
    return Case(prices.rename(columns=names), case.settings | {"assets": assets, "portfolio": portfolio}), names


def assert_permuted(case, expected, seed):
    permuted_case, names = permute_and_rename(case, np.random.default_rng(seed))
    result = permuted_case.run()
    columns = [names[name] for name in ASSETS]
    np.testing.assert_allclose(result.weights[columns], expected.weights, atol=1e-5)
    np.testing.assert_allclose(result.forecasts[columns], expected.forecasts, atol=1e-6)
    np.testing.assert_allclose(result.returns, expected.returns, atol=1e-6)


def test_pooled_networks_are_permuted(seed):
    case = generate_case(seed, "sign_networks")
    for asset in case.settings["assets"].values():
        asset["class"] = "equity"
    assert_permuted(case, case.run(), seed)


@pytest.mark.parametrize("linkage", ["single", "average", "complete", "ward"])
def test_hierarchical_weights_are_permuted_and_equal_for_duplicates(linkage, seed):
    random = np.random.default_rng(seed)
    returns = random.standard_normal((200, 12)) @ random.standard_normal((12, 12))
    covariance, order = np.cov(np.c_[returns, returns[:, 0]].T), random.permutation(13)
    weights = hierarchical_weights(covariance, linkage)
    np.testing.assert_allclose(hierarchical_weights(covariance[np.ix_(order, order)], linkage), weights[order])
    assert weights[0] == pytest.approx(weights[12]) and weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("scores", "sides", "expected"),
    [
        ([1, 1, 1, 0], {"top": 2}, [1 / 3, 1 / 3, 1 / 3, 0]),
        ([2, 1, 1, 0], {"top": 2}, [0.5, 0.25, 0.25, 0]),
        ([2, 0, 0, 0], {"top": 1, "bottom": 1}, [1, -1 / 3, -1 / 3, -1 / 3]),
        ([1, 1, 1, 1], {"top": 1, "bottom": 1}, [0, 0, 0, 0]),
        ([3, 2, 1, 0], {"top": 2}, [0.5, 0.5, 0, 0]),
    ],
)
def test_tied_assets_share_their_slots(scores, sides, expected):
    prices = walk(12, "ABCD")
    signal = {"file": pd.DataFrame([scores] * 12, prices.index, prices.columns), "lag": 0}
    result = allocator.run(strategy("ABCD", signals={"score": signal}, portfolio={"signal": "score", **sides}), prices)
    np.testing.assert_allclose(result.weights.iloc[-1], expected)
