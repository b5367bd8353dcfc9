"""Seeds and grids, run in parallel and cached."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support import cache, workers
from causalbook._support.cache import Job, Result
from causalbook._support.progress import progress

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
    cases: list[Case] = []
    for name, own_settings in methods.items():
        for seed in seeds:
            case_label = dict(label, method=name, seed=seed)
            settings = {"seed": seed, **shared, **own_settings}
            cases.append((case_label, settings))
    return cases


def _cell(value: Any) -> Any:
    """A setting as one cell of a table. A list becomes a tuple, so that rows can be grouped."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(_cell(each) for each in value)
    return value


def _stack(labels: list[Mapping[str, Any]], frames: list[pd.DataFrame]) -> pd.DataFrame:
    """The frames one below another, with each one's label in the first columns of its rows."""
    labelled = []
    for label, frame in zip(labels, frames, strict=True):
        # Repeated for each row, or pandas would spread a tuple's items over the rows.
        columns = {name: [_cell(value)] * len(frame) for name, value in label.items()}
        labelled.append(frame.assign(**columns))
    table = pd.concat(labelled, ignore_index=True)
    label_columns = list(dict.fromkeys(name for label in labels for name in label))
    result_columns = table.columns.drop(label_columns)
    return table[[*label_columns, *result_columns]]


class _Workload:
    """The cases of one run: the results that are at hand, and the calls that are still to make.

    Both are held under a *key*, which is the case's entry in the cache. So equal cases run once.
    """

    def __init__(self) -> None:
        self.results: dict[Hashable, Result] = {}
        self.calls: dict[Hashable, workers.Call] = {}
        self._code = cache.saved_code()

    def add(self, call: workers.Call) -> Hashable:
        """Take a call's result from the cache, or else queue the call. Returns its key."""
        entry = cache.entry_for(call.job, call.settings, self._code)
        if entry is None:
            key = object()  # it cannot be cached, nor be known to equal any other
            self.calls[key] = call
            return key
        stored = cache.read(entry)
        if stored is None:
            self.calls[entry] = call
        else:
            self.results[entry] = stored
        return entry

    def finish(self, key: Hashable, result: Result) -> None:
        """Take the result of a queued call, and cache it."""
        self.results[key] = result
        call = self.calls[key]
        # If a file changed while the job ran, the entry differs, and the result fits neither.
        entry = cache.entry_for(call.job, call.settings, self._code)
        if entry is not None and entry == key:
            cache.write(entry, result)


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
        """Run ``job`` for each method and seed; a method's own settings override ``shared``."""
        return self.run_labelled(job, method_cases(methods, seeds, **shared))

    def run_labelled(self, job: Job, cases: Iterable[Case]) -> pd.DataFrame:
        """Run ``job`` for (label, settings) pairs, whose labels need not be settings."""
        return self.run_together((job, cases))[0]

    def run_together(self, *batches: Batch) -> list[pd.DataFrame]:
        """A table for each (job, cases) pair. All share the workers; put the slowest first."""
        workload = _Workload()
        labels_and_keys = []
        for job, cases in batches:
            digest = cache.code_digest(job, as_saved=True)
            labels = []
            keys = []
            for label, settings in cases:
                labels.append(label)
                keys.append(workload.add(workers.Call(job, settings, digest)))
            if not keys:
                raise ValueError("There are no settings to run; pass [{}] for a single call.")
            labels_and_keys.append((labels, keys))

        if workload.calls:
            self._compute(workload)
        self.job_seconds += sum(result.seconds for result in workload.results.values())

        tables = []
        for labels, keys in labels_and_keys:
            frames = [workload.results[key].frame for key in keys]
            tables.append(_stack(labels, frames))
        return tables

    def _compute(self, workload: _Workload) -> None:
        """Make the queued calls. Each result is cached as it arrives, so a killed run resumes."""
        keys = list(workload.calls)
        calls = list(workload.calls.values())
        if self.scheduler:
            finished = workers.on_cluster(calls, self.scheduler)
        else:
            finished = workers.on_processes(calls, self.n_jobs)
        for index, result in progress(finished, calls[0].name, total=len(calls)):
            workload.finish(keys[index], result)

    def check_connection(self) -> None:
        """Fail now, and not after the first cache miss, if the scheduler cannot be used."""
        if self.scheduler:
            workers.connect(self.scheduler).close()
