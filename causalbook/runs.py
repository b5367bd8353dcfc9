"""Seeds and grids, run in parallel and cached."""

import contextlib
import gzip
import hashlib
import json
import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from causalbook.fingerprint import source_digest
from causalbook.storage import cache_dir, write_atomically

Job = Callable[..., pd.DataFrame]
Case = tuple[Mapping[str, Any], Mapping[str, Any]]
_CONNECT_SECONDS = 5


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the values.

    >>> grid(seed=[0, 1], rate=[0.1])
    [{'seed': 0, 'rate': 0.1}, {'seed': 1, 'rate': 0.1}]
    """
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


@cache
def library_versions() -> dict[str, str]:
    """The versions of the libraries that results depend on."""
    names = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "torch")
    return {name: version(name) for name in names}


def _digest(job: Job) -> str | None:
    """``None`` for a function typed into a notebook or script: its source cannot be followed."""
    is_importable = job.__module__ != "__main__" and "<" not in job.__qualname__
    return source_digest(job.__module__) if is_importable else None


def _entry(job: Job, settings: Mapping[str, Any]) -> Path | None:
    if (digest := _digest(job)) is None:
        return None
    identity = [job.__module__, job.__qualname__, digest, library_versions(), settings]
    text = json.dumps(identity, sort_keys=True, default=lambda array: array.tolist())
    return cache_dir() / "results" / f"{hashlib.sha256(text.encode()).hexdigest()}.gz"


def _read(entry: Path | None) -> tuple[pd.DataFrame, float] | None:
    # gzip's checksum turns any damage into one of these errors.
    with contextlib.suppress(OSError, EOFError, zlib.error):
        return pickle.loads(gzip.decompress(entry.read_bytes())) if entry else None
    return None


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """On one thread, sums come out the same whatever the number of workers."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # its wheels hide their BLAS from threadpoolctl
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


def _work(
    index: int, job: Job, settings: Mapping[str, Any], digest: str | None
) -> tuple[int, tuple[pd.DataFrame, float]]:
    if _digest(job) != digest:
        raise RuntimeError(
            f"A worker has another version of {job.__module__}. Restart the workers."
        )
    started = time.perf_counter()
    with _one_thread():
        frame = job(**settings)
    return index, (frame, time.perf_counter() - started)


@dataclass
class Runner:
    """Runs jobs on ``n_jobs`` processes (−1 for every core), or on the Dask ``scheduler``.

    A job is a function from keyword settings to a DataFrame. Its result is cached on those
    settings and on the source that its module imports, as soon as it finishes.
    ``job_seconds`` adds up what the results cost when they were computed.
    """

    n_jobs: int = -1
    scheduler: str | None = None
    job_seconds: float = 0.0

    def run(self, job: Job, varied: Iterable[Mapping[str, Any]], **fixed: Any) -> pd.DataFrame:
        """Call ``job`` for each of ``varied``; stack the results, labelled with those settings."""
        return self.run_labelled(job, [(label, {**fixed, **label}) for label in varied])

    def run_labelled(self, job: Job, cases: Iterable[Case]) -> pd.DataFrame:
        """The same for (label, settings) pairs, so that unlike jobs can share the workers."""
        labels, settings = zip(*cases, strict=True)
        entries = [_entry(job, each) for each in settings]
        results = {i: found for i, entry in enumerate(entries) if (found := _read(entry))}
        missing = [i for i in range(len(labels)) if i not in results]
        if missing:
            name = f"{job.__module__.rpartition('.')[2]}.{job.__name__}"
            with self._backend():
                finished = Parallel(return_as="generator_unordered", batch_size=1)(
                    delayed(_work)(i, job, settings[i], _digest(job)) for i in missing
                )
                for i, result in tqdm(finished, name, len(missing), leave=False):
                    results[i] = result
                    if entry := entries[i]:
                        write_atomically(entry, gzip.compress(pickle.dumps(result)))
        self.job_seconds += sum(seconds for _, seconds in results.values())
        frames = [results[i][0].assign(**label) for i, label in enumerate(labels)]
        table = pd.concat(frames, ignore_index=True)
        return table[[*labels[0], *table.columns.drop(list(labels[0]))]]

    def check_connection(self) -> None:
        """Fail now, and not after the first cache miss, if the scheduler cannot be used."""
        with self._backend():
            pass

    @contextlib.contextmanager
    def _backend(self) -> Iterator[None]:
        if self.scheduler is None:
            with parallel_config("loky", n_jobs=self.n_jobs):
                yield
            return
        from distributed import Client

        try:
            client = Client(self.scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No Dask scheduler answers at {self.scheduler!r}. Start one with `dask scheduler`."
            ) from error
        with client, parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=30):
            yield
