"""The invariants on orders and on asset order, under drawn calendars, schedules, overlays and accounts."""

import numpy as np
import pytest

from tests.invariants.markets import DEFECTS, STRATEGIES, TREND, generate_case
from tests.invariants.test_order_and_names import assert_permuted
from tests.invariants.test_orders_equal_backtest import assert_orders_equal_backtest


def draw_case(rule_name, seed):
    random = np.random.default_rng([seed, list(STRATEGIES).index(rule_name)])

    def draw(*choices):
        return choices[random.integers(len(choices))]

    portfolio = draw({}, {"rebalance": "weekly"} if rule_name != "cvar" else {}, {"rebalance": "quarterly"})
    # Without a delay, a run's holdings on a decision date are those after its trade, which the optimizer did not see.
    is_optimizer = STRATEGIES[rule_name]["portfolio"].get("rule") == "markowitz"
    portfolio |= draw({}, {"delay": int(is_optimizer)}, {"delay": 2})
    portfolio |= draw({}, {"band": 0.03}) | draw({}, {}, {"hold_if": f"{TREND} > -0.02"})
    calendar = draw("seven_day_asset", "sunday_thursday_asset")
    case = generate_case(seed, rule_name, (*DEFECTS, calendar), **portfolio)
    case.settings["assets"]["C"] |= draw({}, {"end": "2020-05-15"}, {"start": "2019-04-10"})
    account = {"start_value": 1e5, "flows": [{"amount": draw(2000, -1000), "every": "monthly"}]}
    case.settings.update(draw({}, {"account": account}) | draw({}, {"universe": "change(price, 60) > -0.1"}))
    return case


@pytest.mark.parametrize("rule_name", STRATEGIES)
def test_invariants_hold(rule_name, seed):
    case = draw_case(rule_name, seed)
    result = case.run()
    assert_orders_equal_backtest(case, result, seed)
    assert_permuted(case, result, seed)
    attribution = result.comparison.own.backtest.attribution
    assert attribution.sum() == pytest.approx(result.wealth.iloc[-1] - 1)
    assert "Sharpe" in result.page.html()
