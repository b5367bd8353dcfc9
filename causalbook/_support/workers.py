"""Running calls on local processes or on a Dask cluster, and naming the one that fails."""

import contextlib
import os
import reprlib
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import pandas as pd
import psutil
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from causalbook._support.cache import Job, Result, code_of, function_of
from causalbook._support.fingerprint import last_edit

CONNECT_SECONDS = 5
NO_WORKER_SECONDS = 30
_POLL_SECONDS = 0.5


class Call(NamedTuple):
    """A job with its settings. ``digest`` is that of the code which the caller expects to run."""

    job: Job
    settings: Mapping[str, Any]
    digest: str | None

    @property
    def name(self) -> str:
        function = function_of(self.job)
        name = getattr(function, "__name__", type(function).__name__)
        return f"{str(function.__module__).rpartition('.')[2]}.{name}"

    def __str__(self) -> str:
        settings = (f"{name}={reprlib.repr(value)}" for name, value in self.settings.items())
        return f"{self.name}({', '.join(settings)})"


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """On one thread, sums come out the same whatever the number of workers."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # its wheels hide their BLAS from threadpoolctl
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


def _work(index: int, call: Call) -> tuple[int, Result]:
    if call.digest and getattr(code_of(call.job, as_saved=False), "digest", None) != call.digest:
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


def _lost(calls: Sequence[Call]) -> str:
    names = " or ".join(map(str, calls))
    return f"A worker died while running {names}. It may have run out of memory."


def _end_with(parent: int, edited: float) -> None:
    """Stop this worker when its parent is gone. A killed parent cannot say so itself."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def on_processes(calls: Sequence[Call], n_jobs: int) -> Iterator[tuple[int, Result]]:
    """Yield each call's index and result as it finishes. The code runs as it is saved.

    A process may hold older code than a file that was saved after it started. Then even one job at
    a time goes to a worker, and joblib starts new workers, since their ``initargs`` differ.
    """
    unfinished, edited = dict(enumerate(calls)), last_edit()
    edited *= edited > psutil.Process().create_time()
    is_moved_out = edited and effective_n_jobs(n_jobs) == 1
    start = {"initializer": _end_with, "initargs": (os.getpid(), edited)}
    with parallel_config("loky", n_jobs=2 if is_moved_out else n_jobs, **start):
        at_once = 1 if is_moved_out else "2*n_jobs"
        parallel = Parallel(return_as="generator_unordered", batch_size=1, pre_dispatch=at_once)
        try:
            for index, result in parallel(delayed(_work)(*each) for each in enumerate(calls)):
                del unfinished[index]
                yield index, result
        except BrokenProcessPool as error:
            running = list(unfinished.values())[: effective_n_jobs(n_jobs)]  # they start in order
            raise type(error)(_lost(running)) from error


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


def on_cluster(calls: Sequence[Call], scheduler: str) -> Iterator[tuple[int, Result]]:
    """The same on a cluster. All calls are submitted at once, so that an adaptive one can grow.

    joblib's Dask backend and ``as_completed`` would wait for ever once the last worker is gone.
    """
    with connect(scheduler) as client:
        from distributed import KilledWorker, wait

        batches, last_seen = [list(range(len(calls)))], time.monotonic()
        for batch in batches:
            running = {client.submit(_work, k, calls[k], pure=False, priority=-k): k for k in batch}
            while running:
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
                    first = calls[min(running.values())]
                    raise RuntimeError(
                        f"The cluster at {scheduler!r} has no workers for {first}. "
                        "Start `dask worker`; any that have died may have run out of memory."
                    )
                with contextlib.suppress(TimeoutError), client.as_current():
                    wait(list(running), _POLL_SECONDS, "FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    index = running.pop(future)
                    try:
                        yield future.result()
                    except KilledWorker as error:
                        if len(batch) == 1:
                            raise RuntimeError(_lost([calls[index]])) from error
                        # Dask blames every call that the worker held, so each is tried alone.
                        batches.append([index])
