import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap
from pytest import approx
from scipy import stats

from allocator import backtest, metrics
from allocator.evidence import bootstrap, edge, selection, significance
from allocator.evidence.surrogates import SHUFFLES, luck_p_value, stopping_point, surrogate
from allocator.pipeline.study import open_study
from tests.worlds import planted, strategy, walk


def overlapping(random, rows=240, horizon=6):
    return np.convolve(random.standard_normal(rows + horizon - 1), np.ones(horizon), "valid")[:, None]


def test_overlap_does_not_fool_the_tests():
    random, found = np.random.default_rng(0), []
    for _ in range(600):
        forecast, outcome = overlapping(random), overlapping(random) + 1
        found.append(
            [
                significance.pesaran_timmermann(forecast, outcome, 6).p_value,
                significance.clark_west(forecast + 1, 1, outcome, 6).p_value,
            ]
        )
    assert np.mean(np.array(found) <= 0.05, axis=0) == approx([0.05, 0.05], abs=0.025)


def test_without_overlap_they_match_their_textbook_forms():
    random = np.random.default_rng(1)
    forecast = random.standard_normal((20_000, 1)) + 0.3
    outcome = 0.1 * forecast + random.standard_normal(forecast.shape)
    chi_square = stats.chi2_contingency(stats.contingency.crosstab(forecast[:, 0] > 0, outcome[:, 0] > 0).count)[0]
    assert significance.pesaran_timmermann(forecast, outcome, 1).statistic == approx(chi_square**0.5, rel=0.1)
    gains = outcome**2 - (outcome - 0.1 * forecast) ** 2
    assert significance.diebold_mariano(0.1 * forecast, 0, outcome, 1).statistic == approx(
        stats.ttest_1samp(gains, 0)[0][0], rel=0.1
    )
    assert np.isnan(significance.pesaran_timmermann(np.abs(forecast), outcome, 1).p_value)


def test_intervals_agree_with_archs_bootstrap():
    own, rival = walk(501).pct_change().dropna().to_numpy().T
    intervals, leads, _ = bootstrap.return_intervals(own, np.zeros(500), {"rival": rival}, 12)

    def measures(a, b):
        lead = metrics.sharpe_ratio(a, periods_per_year=12) - metrics.sharpe_ratio(b, periods_per_year=12)
        return np.array([metrics.annualized_return(a, 12), lead])

    expected = CircularBlockBootstrap(8, own, rival, seed=1).conf_int(measures, 2000, "percentile").T
    for ours, theirs in zip((intervals["annualized_return"], leads["rival"]), expected, strict=True):
        assert ours == approx(theirs, abs=0.1 * np.ptp(theirs))


def test_at_the_break_even_cost_the_ledger_shows_no_edge():
    table = planted()
    timed, held = np.sign(table[["signal"]]).set_axis(["A"], axis=1), table[["A"]].iloc[:1] * 0 + 1
    records = [backtest(weights, table, 10) for weights in (timed, held)]
    cost = 1e4 * edge.break_even_cost(*records)
    assert cost > 50 and np.isnan(edge.break_even_cost(*records[::-1]))
    assert backtest(timed, table, cost).metrics["sharpe_ratio"] == approx(
        backtest(held, table, cost).metrics["sharpe_ratio"], abs=0.003
    )


def test_surrogates_keep_means_covariances_and_storms_but_no_signal():
    table = planted(2000, strength=0.02).assign(B=lambda t: t["A"] * t["B"]).set_axis(walk(2000, freq="B").index)
    table.iloc[:100, 1] = np.nan
    real = open_study(strategy(forecast={"inputs": "signal"}), table).market
    fake = surrogate(real, np.random.default_rng(0))
    before, after = (np.log(market.prices).diff() for market in (real, fake))
    np.testing.assert_allclose((after - before.mean()).abs(), (before - before.mean()).abs(), atol=1e-12)
    np.testing.assert_allclose(after.cov(), before.cov(), rtol=0.02)
    assert (
        before["A"].corr(real.series["signal"].shift())
        > 0.5
        > 0.07
        > abs(after["A"].corr(fake.series["signal"].shift()))
    )
    assert abs(fake.series["signal"].autocorr()) < 0.1


def test_ties_count_against_the_strategy():
    assert luck_p_value(0.0, np.array([0.0, -1, 1])) == 3 / 4


@pytest.mark.parametrize("skilled", [False, True])
def test_selection_tells_the_best_of_many_from_real_skill(skilled):
    random = np.random.default_rng(3)
    excess, benchmark = random.normal(0, 0.04, (240, 50)), random.normal(0, 0.04, 240)
    excess[:, 7] += 0.025 * skilled
    assert (selection.deflated_sharpe(excess).max() > 0.95) == skilled
    assert (selection.overfitting_probability(excess) < 0.05) == skilled
    assert (selection.superior_predictive_ability(excess, benchmark) < 0.05) == skilled


def test_with_one_trial_the_deflated_ratio_is_the_probabilistic_one():
    x = np.random.default_rng(0).gamma(2, 0.01, 100) - 0.018
    ratio = x.mean() / x.std(ddof=1)
    error = ((1 - stats.skew(x) * ratio + (stats.kurtosis(x, fisher=False) - 1) / 4 * ratio**2) / 99) ** 0.5
    assert selection.deflated_sharpe(x[:, None])[0] == approx(stats.norm.cdf(ratio / error))


@pytest.mark.parametrize("is_regular", [True, False])
def test_sums_over_blocks_give_the_measures_of_the_rows_drawn(is_regular):
    random, drawn = np.random.default_rng(0), bootstrap.Resamples(101)
    rows = ((drawn.starts[:, None] + np.arange(drawn.length)[:, None]) % 101).reshape(-1, bootstrap.DRAWS)[:101]
    pace = 12.0 if is_regular else 365 / random.integers(1, 40, 101)
    paces = pace if is_regular else pace[rows]
    ordinary = random.normal(0.01, 0.04, 101)
    for returns in (ordinary, np.r_[ordinary[1:], -1], np.full(101, 0.01), np.r_[np.zeros(100), 0.1]):
        for name in ("sharpe_ratio", "annualized_return"):
            expected = getattr(metrics, name)(returns[rows], periods_per_year=paces)
            np.testing.assert_allclose(getattr(drawn, name)(returns, pace), expected, atol=1e-10)


def test_the_sequential_luck_test_keeps_its_level_and_the_full_tests_verdict():
    draws, sequential, full, counts = np.random.default_rng(0).standard_normal((20_000, SHUFFLES + 1)), [], [], []
    for observed, *by_luck in draws:
        stop = stopping_point(observed, by_luck := np.array(by_luck))
        sequential.append(luck_p_value(observed, by_luck[:stop], stopped=bool(stop)))
        full.append(luck_p_value(observed, by_luck))
        counts.append(stop or SHUFFLES)
    sequential, full = np.array(sequential), np.array(full)
    assert (sequential[full <= 0.05] == full[full <= 0.05]).all() and (sequential[full > 0.05] > 0.05).all()
    for level in (0.01, 0.05, 0.1, 0.25, 0.5):
        assert (sequential <= level).mean() == approx(level, abs=3 * (level / len(draws)) ** 0.5)
    assert np.median(counts) == 10
