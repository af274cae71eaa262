"""Running independent tasks on this machine's cores, or on a Dask cluster."""

import os
import shlex
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from allocator.errors import InputError
from allocator.forecast.threads import cores

Result = TypeVar("Result")

_PARENT_POLL_SECONDS = 0.2


def workers(jobs: int | None) -> int:
    """How many cores `jobs` stands for, or -1 for all."""
    if jobs is not None and (jobs == 0 or not -1 <= jobs <= 1024):
        raise InputError(f"jobs is {jobs}, but it must be from 1 to 1024, or -1 for all cores.")
    return jobs or -1


def run_tasks(
    work: Callable[[Any], Result], tasks: Sequence[Any], jobs: int | None, scheduler: str | None
) -> Generator[tuple[int, Result], None, None]:
    """(place, `work(task)`) for each task, as they finish. Everything a task needs travels with it.

    Closing the generator stops the tasks that are under way.
    """
    from joblib import Parallel, delayed

    # Dask would scatter a large argument, and lose it with its worker; inside the function it is sent each time.
    calls = (delayed(partial(_numbered, work, task))(place) for place, task in enumerate(tasks))
    backend = None
    if scheduler is not None:
        try:
            from allocator.pipeline.cluster import Cluster
        except ImportError:
            command = shlex.join([sys.executable, "-m", "pip", "install", "dask[distributed]"])
            raise InputError(f"--scheduler needs Dask. Install it with: {command}") from None
        backend = Cluster(scheduler)
    count = min(cores(workers(jobs)), max(len(tasks), 1))
    with warnings.catch_warnings():
        # It would warn of cancelled tasks, and of replacing a worker whose memory has grown. Neither loses a result.
        warnings.filterwarnings("ignore", ".*(tasks|A worker stopped)", UserWarning, "joblib")
        pool_options = {} if backend else {"initializer": _start_parent_monitor, "initargs": (os.getpid(),)}
        yield from Parallel(count, backend, return_as="generator_unordered", max_nbytes=None, **pool_options)(calls)


def _start_parent_monitor(parent_pid: int) -> None:
    """Make this worker exit when its parent does. A parent that is killed cannot stop its workers itself."""
    threading.Thread(target=_exit_after_process, args=(parent_pid,), daemon=True).start()


def _exit_after_process(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _numbered(work: Callable[[Any], Result], task: Any, place: int) -> tuple[int, Result]:
    with threadpool_limits(1):
        return place, work(task)
