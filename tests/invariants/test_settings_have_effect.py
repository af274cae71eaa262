"""Changing a setting changes the result, or a note or an error names its key."""

import pytest

import allocator
from allocator import InputError, Markowitz
from allocator.strategy import Strategy
from tests.invariants.markets import STRATEGIES, Case, generate_case
from tests.worlds import linked

# Limits are absent, since one that is not reached rightly changes nothing.
CHANGES = {
    "portfolio.covariance": "factor",
    "portfolio.lookback": 70,
    "portfolio.half_life": 9,
    "portfolio.factors": 1,
    "portfolio.risk_aversion": 50,
    "portfolio.cvar_level": 0.6,
    "portfolio.cvar_aversion": 3,
    "portfolio.robustness": 1,
    "portfolio.holding_years": 0.01,
    "portfolio.diversification": 0.9,
    "portfolio.inertia": 3,
    "portfolio.delay": 3,
    "beliefs.volatility": "learned",
    "beliefs.sharpe": 0.9,
    "walk_forward.min_history": 250,
    "forecast.shrink": False,
    "costs.trade_bps": 50,
    "costs.borrow_bps": 900,
    "costs.margin_bps": 900,
    "orders.fixed_fee": 5,
    "orders.min_order": 500,
    "assets.A.volume": 1000,
    "assets.A.hedged": True,
}


@pytest.mark.parametrize("rule_name", [name for name in STRATEGIES if not name.startswith(("stateful", "sign_net"))])
def test_changed_setting_has_an_effect_or_is_named(rule_name, seed):
    case = generate_case(seed, rule_name, ())
    base, returns, silent_keys = Strategy(**case.settings), case.run().returns, []
    changes = list(CHANGES.items())
    # Each seed tests a third of the keys on each rule, and the rules between them test all.
    for key, value in changes[(seed + list(STRATEGIES).index(rule_name)) % 3 :: 3]:
        try:
            changed = base.varied(
                ({"walk_forward.min_history": 100} if key.startswith("forecast") else {}) | {key: value}
            )
            if changed.described() == base.described():
                continue
            result = Case(case.prices, changed).run()
        except InputError as error:
            messages = [str(error)]
        else:
            messages = result.notes if result.returns.equals(returns) else [key]
        if not any(key in message for message in messages):
            silent_keys.append(key)
    assert not silent_keys


def test_default_settings_and_manifests_get_no_note():
    result = generate_case(0, "min_variance", ()).run()
    repeated = allocator.run(result.study.strategy.described(), generate_case(0, "min_variance", ()).prices)
    assert not [note for note in repeated.notes if ".cvar" in note or "risk_aversion" in note or "costs." in note]


def test_sweep_varies_a_rule_over_the_keys_of_another():
    case = generate_case(0, "min_variance", (), cvar_level=0.9)
    result = allocator.sweep(case.settings, {"portfolio.objective": ["min_variance", "cvar"]}, case.prices, jobs=1)
    assert len(result.trials) == 2


def test_python_functions_warn_of_unused_arguments():
    returns = linked().pct_change()
    with pytest.warns(UserWarning, match="half_life has no effect"):
        covariance = allocator.estimate_covariance(returns, half_life=5)
    with pytest.warns(UserWarning, match="cvar_level has no effect"):
        Markowitz(cvar_level=0.6).weights(returns.mean() * 12, covariance)
    with pytest.raises(InputError, match="costs cannot apply"):
        Markowitz(objective="min_variance").weights(None, covariance, costs=allocator.Costs())
