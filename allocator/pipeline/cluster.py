"""joblib's Dask backend, connected to a user's scheduler. Importing this module needs Dask."""

import shlex
from collections.abc import Callable
from typing import Any

import distributed
from joblib._dask import DaskDistributedBackend

from allocator.errors import InputError


class Cluster(DaskDistributedBackend):
    def __init__(self, address: str) -> None:
        try:
            super().__init__(client=distributed.Client(address, timeout=20, set_as_default=False))
            self.client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with a worker answers at {address}. Start `dask scheduler`, and then "
                f"`{shlex.join(['dask', 'worker', address])}`."
            ) from error

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(super().effective_n_jobs(n_jobs), 2)  # with one job, joblib would work on this machine

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Any:
        """joblib would wait for ever on a task that Dask gives up on, such as one that kills its workers."""
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: callback(done.exception()) if done.exception() else None)
        return future

    def terminate(self) -> None:
        self.client.close()
