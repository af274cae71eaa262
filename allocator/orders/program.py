"""A linear program, some of whose variables may be whole numbers, for HiGHS."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import highspy
import numpy as np

from allocator.errors import SolverError

# Limits count nodes and not seconds, so that the same holdings always give the same orders.
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.01,
    "mip_feasibility_tolerance": 1e-8,
}
_OPTIONS |= {f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost", "feasibility_jump")}
_OPTIONS |= {"mip_allow_restart": False, "mip_pscost_minreliable": 0}


class _Blocks:
    """A table with a row for each field, which grows by blocks of items."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._item_count = 0

    def append(self, *fields: Any) -> np.ndarray:
        """Append items with these `fields`, and return their indices."""
        block = np.array(np.broadcast_arrays(*map(np.atleast_1d, fields)), dtype=float)
        self._blocks.append(block)
        self._item_count += block.shape[1]
        return np.arange(self._item_count - block.shape[1], self._item_count)

    def stack(self) -> np.ndarray:
        return np.hstack(self._blocks)


class Program:
    """Minimizes the variables' cost. Arguments are arrays of one length, or numbers."""

    def __init__(self) -> None:
        self._variables, self._rows, self._entries = _Blocks(), _Blocks(), _Blocks()

    def variables(self, cost: Any, lower: Any = 0.0, upper: Any = np.inf, whole: Any = False) -> np.ndarray:
        return self._variables.append(cost, lower, upper, whole)

    def rows(self, lower: Any, upper: Any) -> np.ndarray:
        return self._rows.append(lower, upper)

    def add(self, rows: Any, variables: Any, factors: Any) -> None:
        """A variable may stand in a row only once."""
        self._entries.append(rows, variables, factors)

    def solve(self, start: tuple[np.ndarray, np.ndarray] | None = None, complete: bool = False) -> np.ndarray | None:
        """The best values that were found, or None. `start` has the whole variables, and values to begin with."""
        (cost, lower, upper, whole), (floor, ceiling) = self._variables.stack(), self._rows.stack()
        entries = self._entries.stack()
        entries = entries[:, entries[2] != 0]
        rows, variables, factors = entries[:, np.argsort(entries[1], kind="stable")]
        model = highspy.HighsLp()
        model.num_col_, model.num_row_, model.row_lower_, model.row_upper_ = len(cost), len(floor), floor, ceiling
        model.col_cost_, model.col_lower_, model.col_upper_ = cost, lower, upper
        matrix = model.a_matrix_
        matrix.start_ = np.searchsorted(variables, np.arange(len(cost) + 1))
        matrix.index_, matrix.value_ = rows.astype(np.int32), factors
        if whole.any():
            model.integrality_ = [highspy.HighsVarType(int(kind)) for kind in whole]
        solver = highspy.Highs()
        for name, value in (_OPTIONS | {"mip_max_nodes": 300 if complete else 1}).items():
            solver.setOptionValue(name, value)
        if solver.passModel(model) == highspy.HighsStatus.kError:
            raise SolverError("The solver refused the orders' problem. Check for absurd prices or quantities.")
        if start is not None and len(start[0]):
            solver.setSolution(len(start[0]), start[0].astype(np.int32), start[1].astype(float))
        # HiGHS keeps one scheduler for each calling thread, and fails if `threads` differs from that thread's first
        # solve. A new thread keeps this solve and the user's own independent of each other.
        with ThreadPoolExecutor(max_workers=1) as executor:
            executor.submit(solver.run).result()
        if solver.getInfo().primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
            return None
        return np.array(solver.getSolution().col_value)
