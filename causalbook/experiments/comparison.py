"""A reader's own method beside the recorded ones, with nothing else retuned or overwritten."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook import results
from causalbook.experiments._jobs.networks import on_colored_mnist
from causalbook.experiments.zeng_table1 import RECIPE, RULES, TUNING_SEEDS
from causalbook.invariance import ERM
from causalbook.names import for_readers
from causalbook.runs import Runner, grid
from causalbook.worlds.colored_mnist import TEST_E, TRAIN_E
from causalbook.worlds.mnist import find_source


def _chosen_places(
    candidates: dict[str, dict[str, Any]], fixed: dict[str, Any], runner: Runner
) -> dict[str, str]:
    """Run every candidate on the tuning seeds. For each rule's suffix, the one that it picks."""
    tuning = runner.run_methods(on_colored_mnist, candidates, TUNING_SEEDS, **fixed)
    # The rules pass over a weight of 0. A method that is given none counts as penalised.
    tuning["penalty_weight"] = [
        (fixed | candidates[place]).get("penalty_weight", 1) for place in tuning.method
    ]
    return {suffix: rule(tuning).method for suffix, rule in RULES.items()}


def evaluate(
    method: type[ERM], seeds: Sequence[int] = (0, 1), runner: Runner | None = None, **settings: Any
) -> pd.DataFrame:
    """Each seed's figures behind :func:`compare`.

    ``method``, ``seeds``, ``runner`` and ``settings`` mean what they do there.

    Returns
    -------
    DataFrame
        A row for each selection rule and seed. ``method`` is the class's name for the test-tuned
        setting, and ends in ``_no_test_data`` for the other. Then come ``seed``, the ``train`` and
        ``test`` accuracies in percent, and the chosen value of each parameter in ``method.grid``.
    """
    if not (isinstance(method, type) and issubclass(method, ERM)):
        raise TypeError(f"method must be a subclass of ERM, not {method!r}.")
    runner = runner or Runner()
    source = find_source(allow_sample=True)
    world = {"source": source, "train_e": TRAIN_E, "test_e": TEST_E, "estimator": method}
    fixed = RECIPE | world | settings
    # A candidate is known by its place in the grid, as its settings need not be numbers.
    candidates = {str(place): setting for place, setting in enumerate(grid(**method.grid))}
    places = _chosen_places(candidates, fixed, runner)

    chosen = {place: candidates[place] for place in places.values()}  # once, if the rules agree
    runs = runner.run_methods(on_colored_mnist, chosen, seeds, **fixed)
    rows = []
    for suffix, place in places.items():
        for run in runs[runs.method == place].itertuples():
            figures = {"seed": run.seed, "train": run.train, "test": run.test}
            rows.append({"method": method.__name__ + suffix} | figures | candidates[place])
    return pd.DataFrame(rows)


def compare(
    method: type[ERM], seeds: Sequence[int] = (0, 1), runner: Runner | None = None, **settings: Any
) -> pd.DataFrame:
    """Tune ``method`` on Colored MNIST, and set it beside the recorded and published Table 1.

    The cells are text, such as "85.2 ± 0.5". For each seed's numbers and the chosen setting, call
    :func:`evaluate`.

    Parameters
    ----------
    method
        A subclass of :class:`~causalbook.invariance.ERM`. Its ``grid`` is searched on the tuning
        seeds. One row has the test-tuned setting, and one the setting chosen without test data.
    seeds
        The seeds to report.
    runner
        Where to run; by default, on every core.
    settings
        Any of the method's parameters that are not in its ``grid``, to hold fixed.
    """
    rows = evaluate(method, seeds, runner, **settings)
    table = for_readers(results.side_by_side("zeng_table1", rows, ["method"], ["train", "test"]))
    if find_source(allow_sample=True) == "sample":
        return table.rename(columns={"this run": "this run, on 5,000 images"})
    return table
