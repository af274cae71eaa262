"""Evidence on signals and factors, against SciPy, pandas and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.bootstrap import SPA
from pytest import approx
from scipy.stats import spearmanr

import allocator
from allocator.evidence import selection
from allocator.evidence.signals import signal_evidence
from tests.worlds import stocks, strategy, walk


def test_the_figures_of_a_signal():
    prices, value = stocks(assets=23, rows=90, memory=0.8)
    prices.iloc[:30, 0] = np.nan
    settings = strategy(
        list(prices), signals={"value": {"file": value, "lag": 0}}, portfolio={"signal": "value", "top": 5}
    )
    found, value = allocator.run(settings, prices).evidence.signals["value"], value.where(prices.notna())

    def correlation(other):
        pairs = ((value.loc[date], row) for date, row in other.dropna(how="all").iterrows())
        return np.mean([spearmanr(*pair, nan_policy="omit").statistic for pair in pairs])

    following = prices.pct_change().shift(-1)
    for horizon in (1, 3, 12):
        assert found.information[horizon].value == approx(correlation(prices.pct_change(horizon).shift(-horizon)))
        assert found.decay[horizon] == approx(correlation(following.shift(1 - horizon)))
    assert found.persistence == approx(correlation(value.shift()))
    fifths = value.iloc[:-1].apply(lambda row: pd.qcut(row, 5, labels=False), axis=1)
    relative = following.sub(following.mean(axis=1), axis=0)
    assert found.quantiles == approx([12 * relative.where(fifths == i).mean(axis=1).mean() for i in range(5)])
    assert found.spread.value == approx(found.quantiles[-1] - found.quantiles[0])
    top = fifths == 4
    assert found.turnover == approx(
        ((top & ~top.shift(fill_value=False)).sum(axis=1) / top.sum(axis=1)).iloc[1:].mean()
    )


def test_the_interval_holds_when_assets_move_together_and_horizons_overlap():
    covered = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        exposure = random.standard_normal(12)
        returns = random.normal(0, 0.03, (150, 1)) * exposure + random.normal(0, 0.02, (150, 12))
        found = signal_evidence(np.tile(exposure, (150, 1)), np.exp(returns.cumsum(axis=0)), 12).information
        covered.append([found[horizon].interval[0] < 0 < found[horizon].interval[1] for horizon in (1, 6)])
    assert np.mean(covered, axis=0) == approx([0.95, 0.95], abs=0.045)


@pytest.mark.parametrize("has_cash", [True, False])
def test_a_daily_strategy_on_monthly_factors_agrees_with_statsmodels(tmp_path, has_cash):
    table = walk(1500, "ABC", "B", start="1990-01-10").assign(bill=2.0)
    factors = (table[["A", "C"]].resample("ME").last().pct_change() * 100).round(2).iloc[1:].assign(RF=0.3)
    factors.columns = ["Mkt-RF", "HML", "RF"]
    text = factors.set_axis(factors.index.strftime("%Y%m").rename("")).to_csv()
    (tmp_path / "french.csv").write_text(
        f"Made up for a test.\n\n{text}\n Annual Factors\n,Mkt-RF,HML,RF\n1991,5,3,2\n"
    )
    settings = strategy(portfolio={"rule": "equal"}, factors=str(tmp_path / "french.csv"))
    result = allocator.run(settings | ({"cash": {"rate": "bill"}} if has_cash else {}), table)
    months = pd.DataFrame({"own": result.returns, "cash": 1.02 ** (1 / 252) - 1}).add(1).resample("ME").prod()
    excess = (months["own"] - (months["cash"] if has_cash else 1.003)).iloc[1:-1]
    model = sm.OLS(excess, sm.add_constant(factors.loc[excess.index, ["Mkt-RF", "HML"]] / 100))
    expected = model.fit(cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True}, use_t=True)
    found, scale = result.evidence.factors, np.array([12, 1, 1])
    estimates = [found.alpha, *found.loadings.values()]
    assert [item.value for item in estimates] == approx(list(expected.params * scale))
    np.testing.assert_allclose([item.interval for item in estimates], expected.conf_int().mul(scale, axis=0))
    assert found.r_squared == approx(expected.rsquared) and "read as percent" in result.page.html()


def test_daily_factors_explain_a_monthly_strategy():
    table = walk(1500, "AB", "B")
    settings = strategy("A", data={"frequency": "monthly"}, portfolio={"rule": "equal"}, costs={"trade_bps": 0})
    found = allocator.run(settings | {"factors": table.pct_change()}, table).evidence.factors
    assert [found.alpha.value, *(item.value for item in found.loadings.values())] == approx([0, 1, 0], abs=1e-9)
    with pytest.raises(allocator.InputError, match="looks like prices"):
        allocator.run(settings | {"factors": table}, table)


@pytest.mark.parametrize("lead", [0, 0.1, 0.15, 0.3])
def test_the_spa_test_agrees_with_arch(lead):
    """Its blocks are of one length, and arch's of random ones."""
    returns = np.random.default_rng(1).standard_normal((400, 9)) + np.r_[0, lead, -0.4, np.zeros(6)]
    benchmark, trials = returns[:, 0], returns[:, 1:] * returns[:, 0].std() / returns[:, 1:].std(axis=0)
    test = SPA(-benchmark, -trials, seed=0, reps=3000)
    test.compute()
    assert selection.superior_predictive_ability(trials, benchmark) == approx(
        test.pvalues["consistent"], rel=0.3, abs=0.03
    )


@pytest.mark.parametrize("periods", [120, 1000])
def test_the_spa_test_keeps_its_level_with_many_trials(periods):
    worlds = (np.random.default_rng(seed).standard_normal((periods, 30)) for seed in range(150))
    assert (
        np.mean([selection.superior_predictive_ability(world[:, 1:], world[:, 0]) <= 0.05 for world in worlds]) <= 0.08
    )
