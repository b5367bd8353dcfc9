"""Running calls on local processes or on a Dask cluster, and naming the one that fails."""

import contextlib
import os
import reprlib
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import pandas as pd
import psutil
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from causalbook._support.cache import Job, Result, code_digest, function_of
from causalbook._support.fingerprint import last_edit

# These three waits are round figures, and no result depends on them.
CONNECT_SECONDS = 5  # short, so that a mistyped address fails quickly
NO_WORKER_SECONDS = 30  # time for a cluster to start a worker, or to replace one
_POLL_SECONDS = 0.5  # between looks at a parent process or a cluster


class Call(NamedTuple):
    """A job with its settings. ``digest`` is that of the code which the caller expects to run."""

    job: Job
    settings: Mapping[str, Any]
    digest: str | None

    @property
    def name(self) -> str:
        """The job's module and function, as in ``linear.online``."""
        function = function_of(self.job)
        module = str(function.__module__).rpartition(".")[2]
        name = getattr(function, "__name__", type(function).__name__)
        return f"{module}.{name}"

    def __str__(self) -> str:
        settings = (f"{name}={reprlib.repr(value)}" for name, value in self.settings.items())
        return f"{self.name}({', '.join(settings)})"


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """On one thread, sums come out the same whatever the number of workers."""
    with contextlib.ExitStack() as restore:
        torch = sys.modules.get("torch")
        if torch is not None:  # its wheels hide their BLAS from threadpoolctl
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restore.enter_context(threadpool_limits(1))
        yield


def _work(index: int, call: Call) -> tuple[int, Result]:
    """Run one call, in a worker. Its ``index`` comes back too, as results arrive in any order."""
    if call.digest and code_digest(call.job, as_saved=False) != call.digest:
        raise RuntimeError(f"A worker has another version of {call.name}. Restart the workers.")
    started = time.perf_counter()
    try:
        with _one_thread():
            frame = call.job(**call.settings)
    except Exception as error:
        error.add_note(f"The job that failed was {call}.")
        raise
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{call} returned a {type(frame).__name__}, not a DataFrame.")
    return index, Result(frame, time.perf_counter() - started)


def _lost_worker_message(suspects: Sequence[Call]) -> str:
    names = " or ".join(map(str, suspects))
    return f"A worker died while running {names}. It may have run out of memory."


def _end_with(parent: int, edited_at: float | None) -> None:
    """Stop this worker when its parent is gone. A killed parent cannot say so itself.

    ``edited_at`` is not used here. joblib replaces its workers whenever these arguments change, so
    passing it gives new workers after each edit.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _edit_since_start() -> float | None:
    """When the jobs' code was last saved, or ``None`` if that was before this process started."""
    edited_at = last_edit()
    started_at = psutil.Process().create_time()
    return edited_at if edited_at > started_at else None


def on_processes(calls: Sequence[Call], n_jobs: int) -> Iterator[tuple[int, Result]]:
    """Yield each call's index and result as it finishes. The code runs as it is saved."""
    edited_at = _edit_since_start()
    at_once = effective_n_jobs(n_jobs)
    pool_size = n_jobs
    queued: int | str = "2*n_jobs"  # joblib's default
    if edited_at is not None and at_once == 1:
        # joblib runs a single job in this process, which may hold the code from before the edit.
        # So ask for two workers, and hand them one call at a time.
        pool_size = 2
        queued = 1

    unfinished = dict(enumerate(calls))
    tasks = (delayed(_work)(index, call) for index, call in enumerate(calls))
    with parallel_config(
        "loky", n_jobs=pool_size, initializer=_end_with, initargs=(os.getpid(), edited_at)
    ):
        parallel = Parallel(return_as="generator_unordered", batch_size=1, pre_dispatch=queued)
        try:
            for index, result in parallel(tasks):
                del unfinished[index]
                yield index, result
        except BrokenProcessPool as error:
            running = list(unfinished.values())[:at_once]  # calls start in order
            raise type(error)(_lost_worker_message(running)) from error


def connect(scheduler: str) -> Any:
    """A Dask client, or a quick error."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('A scheduler needs `pip install "dask[distributed]"`.') from error
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler`."
        ) from error


def _as_finished(
    client: Any, calls: Mapping[int, Call], scheduler: str
) -> Iterator[tuple[int, Any]]:
    """Submit the calls, and yield each one's index and Dask future when it is done.

    joblib's Dask backend and ``as_completed`` would wait for ever once the last worker is gone.
    """
    from distributed import wait

    running = {}
    for index, call in calls.items():
        # Earlier calls go first. With pure=False, Dask reuses no result of its own.
        future = client.submit(_work, index, call, pure=False, priority=-index)
        running[future] = index

    last_saw_a_worker = time.monotonic()
    while running:
        if client.nthreads():
            last_saw_a_worker = time.monotonic()
        elif time.monotonic() - last_saw_a_worker > NO_WORKER_SECONDS:
            first = calls[min(running.values())]
            raise RuntimeError(
                f"The cluster at {scheduler!r} has no workers for {first}. "
                "Start `dask worker`; any that have died may have run out of memory."
            )
        with contextlib.suppress(TimeoutError), client.as_current():
            wait(list(running), _POLL_SECONDS, "FIRST_COMPLETED")
        done = [future for future in running if future.done()]
        for future in done:
            yield running.pop(future), future


def on_cluster(calls: Sequence[Call], scheduler: str) -> Iterator[tuple[int, Result]]:
    """Yield each call's index and result as it finishes on the cluster.

    All calls are submitted at once, so that an adaptive cluster can grow.
    """
    with connect(scheduler) as client:
        from distributed import KilledWorker

        batches = deque([dict(enumerate(calls))])
        while batches:
            batch = batches.popleft()
            for index, future in _as_finished(client, batch, scheduler):
                try:
                    yield future.result()
                except KilledWorker as error:
                    if len(batch) == 1:
                        raise RuntimeError(_lost_worker_message([calls[index]])) from error
                    # Dask blames every call that the worker held, so each is tried alone.
                    batches.append({index: calls[index]})
