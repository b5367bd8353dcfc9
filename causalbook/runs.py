"""Seeds and grids, run in parallel and cached."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from causalbook._support import cache, workers
from causalbook._support.cache import Job, Result

Case = tuple[Mapping[str, Any], Mapping[str, Any]]  # a label for its rows, and the job's settings
Methods = Mapping[str, Mapping[str, Any]]  # each one's name, and its settings
Batch = tuple[Job, Iterable[Case]]


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the values.

    >>> from causalbook.runs import grid
    >>> grid(seed=[0, 1], rate=[0.1])
    [{'seed': 0, 'rate': 0.1}, {'seed': 1, 'rate': 0.1}]
    """
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def method_cases(
    methods: Methods, seeds: Sequence[int], label: Any = (), **shared: Any
) -> list[Case]:
    """A labelled case for each method and seed; a method's own settings override ``shared``."""
    return [
        (dict(label, method=name, seed=seed), {"seed": seed, **shared, **settings})
        for name, settings in methods.items()
        for seed in seeds
    ]


def _cell(value: Any) -> Any:
    """A setting as one cell of a table. A list becomes a tuple, so that rows can be grouped."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(map(_cell, value)) if isinstance(value, list | tuple) else value


def _stack(labels: list[Mapping[str, Any]], frames: list[pd.DataFrame]) -> pd.DataFrame:
    labelled = [
        frame.assign(**{name: [_cell(value)] * len(frame) for name, value in label.items()})
        for label, frame in zip(labels, frames, strict=True)
    ]
    table = pd.concat(labelled, ignore_index=True)
    first = list(dict.fromkeys(name for label in labels for name in label))
    return table[[*first, *table.columns.drop(first)]]


@dataclass
class Runner:
    """Runs jobs on ``n_jobs`` processes (−1 for every core), or on the Dask ``scheduler``.

    A job is a function, or a ``partial`` of one, from keyword settings to a DataFrame. Its result
    is cached on those settings and on the source that its module imports, as soon as it finishes.
    ``job_seconds`` adds up what the results cost when they were computed.
    """

    n_jobs: int = -1
    scheduler: str | None = None
    job_seconds: float = 0.0

    def run(self, job: Job, varied: Iterable[Mapping[str, Any]], **fixed: Any) -> pd.DataFrame:
        """Call ``job`` for each of ``varied``; stack the results, labelled with those settings."""
        return self.run_labelled(job, [(label, {**fixed, **label}) for label in varied])

    def run_methods(
        self, job: Job, methods: Methods, seeds: Sequence[int], **shared: Any
    ) -> pd.DataFrame:
        """The same for each method and seed; a method's own settings override ``shared``."""
        return self.run_labelled(job, method_cases(methods, seeds, **shared))

    def run_labelled(self, job: Job, cases: Iterable[Case]) -> pd.DataFrame:
        """The same for (label, settings) pairs, whose labels need not be settings."""
        return self.run_together((job, cases))[0]

    def run_together(self, *batches: Batch) -> list[pd.DataFrame]:
        """A table for each (job, cases) pair. All share the workers; put the slowest first."""
        code = cache.saved_code()
        calls: dict[Hashable, workers.Call] = {}
        results: dict[Hashable, Result] = {}
        tables = []
        for job, cases in batches:
            labels, keys, digest = [], [], getattr(cache.code_of(job, True), "digest", None)
            for label, settings in cases:
                entry = cache.entry_for(job, settings, code)
                key = entry or object()  # equal cases share an entry, and so run once
                if entry and (stored := cache.read(entry)):
                    results[key] = stored
                else:
                    calls[key] = workers.Call(job, settings, digest)
                labels.append(label)
                keys.append(key)
            if not keys:
                raise ValueError("There are no settings to run; pass [{}] for a single call.")
            tables.append((labels, keys))
        if calls:
            keys, work = list(calls), list(calls.values())
            finished = (
                workers.on_cluster(work, self.scheduler)
                if self.scheduler
                else workers.on_processes(work, self.n_jobs)
            )
            for index, result in tqdm(finished, work[0].name, len(work), leave=False):
                results[keys[index]] = result
                # A file that changed while its job ran gives another entry.
                entry = cache.entry_for(work[index].job, work[index].settings, code)
                if entry and entry == keys[index]:
                    cache.write(entry, result)
        self.job_seconds += sum(result.seconds for result in results.values())
        return [_stack(labels, [results[key].frame for key in keys]) for labels, keys in tables]

    def check_connection(self) -> None:
        """Fail now, and not after the first cache miss, if the scheduler cannot be used."""
        if self.scheduler:
            workers.connect(self.scheduler).close()
