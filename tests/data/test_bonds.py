import numpy as np
import pytest
from pytest import approx

import allocator
from allocator.data.bonds import bond_index, bond_return


def test_a_jump_in_yield_reprices_exactly():
    assert bond_return(np.array(0.04), np.array(0.05), 10, 0) == approx(-0.0779, abs=5e-5)


@pytest.mark.parametrize(("old", "new"), [(0.04, 0.05), (0.0, 0.0), (0.01, 0.0), (-0.005, -0.008), (0.12, 0.09)])
def test_returns_equal_discounted_cash_flows(old, new):
    times = np.arange(1, 21) / 2 - 1 / 12
    flows = np.r_[np.full(19, old / 2), 1 + old / 2]
    assert bond_return(np.array(old), np.array(new), 10, 1 / 12) == approx(
        flows @ (1 + new / 2) ** (-2 * times) - 1, abs=1e-12
    )


@pytest.mark.parametrize("country", ["us", "de", "jp", "gb", "fr", "ca"])
def test_returns_track_an_independent_index(shared, country):
    table = allocator.read_table(shared / "data" / "g7_monthly.csv")
    ours = bond_index(table[f"{country}_yield_10y_eom"] / 100, 10, 2, 12).pct_change()
    gap = (ours - table[f"{country}_bond_tr_eom"].pct_change()).dropna()
    # That index accrues a twelfth of the yield each month, which is a little more than the compound rate.
    assert len(gap) > 400 and gap.abs().median() < 1e-4 and abs(gap.mean()) * 12 < 0.002
