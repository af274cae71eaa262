"""Running fits side by side, with the same results. The kernels release the interpreter lock, so threads are enough."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from allocator.errors import InputError

Result = TypeVar("Result")


def cores(jobs: int | None) -> int:
    """How many `jobs` stands for. It counts as in scikit-learn, except that None is all."""
    if jobs is not None and jobs > 0:
        return jobs
    from joblib import effective_n_jobs

    return effective_n_jobs(jobs or -1)


def in_threads(work: Callable[[Any], Result], items: Sequence[Any], jobs: int | None) -> Iterator[Result]:
    """`map`, on so many cores.

    After an error or Ctrl-C the running calls are waited for, since a thread that is left inside torch
    aborts the process when it exits. joblib's threads would not wait.
    """
    threads = min(cores(jobs), len(items))
    if threads <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def one_blas_thread() -> Any:
    """Keep NumPy's sums in one order. On a busy machine, its threads also wait longer for each other than they work."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done once. By then, the estimators have loaded SciPy's too."""
    return ThreadpoolController()


def generators(random_state: Any, count: int) -> list[np.random.Generator]:
    """Independent streams from anything that scikit-learn accepts as a `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state).spawn(count)
    except (TypeError, ValueError):
        raise InputError(f"random_state is {random_state!r}, but it must be None or an integer from 0.") from None
