"""The compiled loops of a projection. Each makes one pass over the paths, where NumPy would make many."""

from typing import NamedTuple

import numpy as np

from allocator.compiling import compiled

_SHORTFALL_TOLERANCE = 0.005  # of money, by which a withdrawal may be missed


class StepFlows(NamedTuple):
    """An account's flows on one step. Nominal amounts are divided by the path's price level."""

    indexed_income: float
    nominal_income: float
    indexed_other: float
    nominal_other: float
    share: float
    paid_income_fraction: float  # 0 if the income only serves to find the largest one that lasts, and else 1


class PathState(NamedTuple):
    """By path. Without the floor at 0, the value is `value_without_income - k * income_cost` at k times the income."""

    value: np.ndarray
    price_level: np.ndarray
    value_without_income: np.ndarray
    income_cost: np.ndarray
    max_income_factor: np.ndarray
    depletion_year: np.ndarray  # infinite if the account is never depleted


@compiled()
def draw_growth(past_growth: np.ndarray, indices: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return `past_growth[indices] * factors`."""
    growth = np.empty(len(indices))
    for path in range(len(indices)):
        growth[path] = past_growth[np.uint64(indices[path])] * factors[path]
    return growth


@compiled(error_model="numpy")
def advance_paths(state: PathState, growth: np.ndarray, inflation: np.ndarray, flows: StepFlows, year: float) -> None:
    """Update `state` by one step, which ends `year` years from the start. A NaN in `growth` stays in its path."""
    has_nominal_flows = flows.nominal_income != 0 or flows.nominal_other != 0
    for path in range(len(growth)):
        price_level = state.price_level[path] * inflation[path]
        income, other_flow = flows.indexed_income, flows.indexed_other
        if has_nominal_flows:
            income += flows.nominal_income / price_level
            other_flow += flows.nominal_other / price_level
        retained_growth = growth[path] * (1 + flows.share)
        value = state.value[path] * retained_growth + (other_flow - flows.paid_income_fraction * income)
        value_without_income = state.value_without_income[path] * retained_growth + other_flow
        income_cost = state.income_cost[path] * retained_growth + income

        income_factor = value_without_income / income_cost
        if income_cost == 0:
            income_factor = 0.0 if value_without_income < -_SHORTFALL_TOLERANCE else np.inf
        if not income_factor >= state.max_income_factor[path]:
            state.max_income_factor[path] = income_factor
        if value < -_SHORTFALL_TOLERANCE and year < state.depletion_year[path]:
            state.depletion_year[path] = year
        state.value[path], state.price_level[path] = 0.0 if value < 0 else value, price_level
        state.value_without_income[path], state.income_cost[path] = value_without_income, income_cost
