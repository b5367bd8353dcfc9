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


def compare(
    method: type[ERM], seeds: Sequence[int] = (0, 1), runner: Runner | None = None, **settings: Any
) -> pd.DataFrame:
    """Tune ``method`` on Colored MNIST, and set it beside the recorded and published Table 1.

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
        Any of the method's parameters, to hold fixed.
    """
    if not (isinstance(method, type) and issubclass(method, ERM)):
        raise TypeError(f"method must be a subclass of ERM, not {method!r}.")
    source, runner = find_source(allow_sample=True), runner or Runner()
    world = {"source": source, "train_e": TRAIN_E, "test_e": TEST_E, "estimator": method}
    fixed, candidates = RECIPE | world | settings, grid(**method.grid)
    # A candidate is known by its place in the grid, as its settings need not be numbers.
    places = {str(place): each for place, each in enumerate(candidates)}
    tuning = runner.run_methods(on_colored_mnist, places, TUNING_SEEDS, **fixed)
    tuning["penalty_weight"] = [(fixed | places[k]).get("penalty_weight", 1) for k in tuning.method]
    chosen = {method.__name__ + end: rule(tuning).method for end, rule in RULES.items()}
    runs = runner.run_methods(
        on_colored_mnist, {k: places[k] for k in chosen.values()}, seeds, **fixed
    )
    rows = pd.concat(runs[runs.method == k].assign(method=name) for name, k in chosen.items())
    table = for_readers(results.side_by_side("zeng_table1", rows, ["method"], ["train", "test"]))
    on_sample = {"this run": "this run, on 5,000 images"} if source == "sample" else {}
    return table.rename(columns=on_sample)
