"""Table 3 of Javed et al., with the grids that tune it (Tables 5 and 6) and its ablations.

``images`` stands for the stream's source, latent, switch and noise. A *trajectory* has a row for
each ``method``, ``seed`` and checkpoint of a search, with its progress and its accuracies.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from causalbook.experiments._jobs.networks import on_stream
from causalbook.experiments._jobs.searches import EXAMPLES, on_one_sample, search
from causalbook.experiments.zeng_table1 import not_collapsed
from causalbook.pwb import PRINTED, PRUNING
from causalbook.runs import Runner, grid, method_cases

TUNING_SEED = 1000  # far from the reported seeds, which start at 0
# The paper gives no schedule for Oracle IRM on images. This one takes seconds.
IRM_RECIPE = {"penalty_batch_size": 2000, "penalty_steps": 150, "penalty_learning_rate": 1e-3}
TABLE5_AXES: dict[str, list[Any]] = {
    "architecture": ["fc", "conv"],
    "width": [50, 100, 200],
    "l2": [1e-2, 1e-3, 1e-4],
    "penalty_weight": [1e3, 1e4, 1e5, 1e6],
    "warm_up_steps": [10, 100, 1000],
}
_TABLE6_AXES: dict[str, list[Any]] = {"n_features": [50, 100, 200], "ridge": [1e-2, 1e-3, 1e-4]}
_SIMILAR_WITHIN = 2  # points between seen and unseen accuracy, in the rule v1; our own number
_ORACLE_IRM = {
    "estimator": "IRM",
    "environments": "oracle_samples",
    "steps": EXAMPLES,
    **IRM_RECIPE,
}
# A job takes a recipe as a dictionary. An empty one is the stable search; None, the released code.
_PRINTED = asdict(PRINTED)
_PRUNING = asdict(PRUNING)
_WITHOUT_V = {"use_v": False}
_STEADY = {"latent": [0.85, 0.85]}  # section 4.3's control, PwB*(0.85)
_ON_FRESH_SAMPLES: dict[str, dict[str, Any]] = {
    "pwb_star": {},
    "pwb_star_control": _STEADY,
    "pwb_star_no_v": {"recipe": _WITHOUT_V},
    "pwb_star_pruning": {"evaluator": "oracle", "recipe": _PRUNING},
    "pwb_star_pruning_no_v": {"evaluator": "oracle", "recipe": _PRUNING | _WITHOUT_V},
}
# From the printed recipe towards the pruning one, whose values these are. Each step keeps the
# changes before it, and the first changes only the evaluator.
_DEPARTURES: dict[str, dict[str, Any]] = {
    "+ v in prediction space": {},
    "+ local conv moves": {"local_conv_moves": True},
    "+ a move for every feature": {"feature_moves": True},
    "+ stop at v's noise": {"stop_at_noise": True},
    "+ parsimony": {"parsimony": 4.0},
    "+ margin": {"margin": 1.0},
    "+ restarts": {"patience": 25},
}
# Other rules for keeping a move, and their names in a recipe.
_READINGS = {
    "printed, section 4.1": "either",
    "printed, Algorithm 3": "alternate",
    "printed, weighted sum": "weighted",
    "printed, no backtracking": "always",
    "Generate and Test": "generate_and_test",
}


def results(trajectories: pd.DataFrame) -> pd.DataFrame:
    """Where each search ended. Columns: ``method``, ``seed``, ``seen`` and ``unseen``."""
    ends = trajectories[trajectories.final]
    return ends[["method", "seed", "seen", "unseen"]].reset_index(drop=True)


def table3(
    runner: Runner,
    seeds: Sequence[int],
    tuning: pd.DataFrame,
    *,
    rounds: int,
    proposals: int,
    printed_seeds: Sequence[int],
    released_seeds: Sequence[int],
    device: str = "cpu",
    **images: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Table 3 (``method``, ``seed``, ``seen``, ``unseen``), and its searches' trajectories.

    The authors' two forms make ``proposals`` on a fixed sample, and ours search for ``rounds``.
    Oracle IRM takes its settings from ``tuning``, the result of :func:`table5`.
    """
    fixed = []
    for name, recipe, own_seeds, budget in [
        ("pwb_star_printed", _PRINTED, printed_seeds, proposals),
        ("pwb_star_released", None, released_seeds, proposals),
        ("pwb_star_equal_data", {}, seeds, rounds),
        ("pwb_star_pruning_equal_data", _PRUNING, seeds, rounds),
    ]:
        fixed += method_cases({name: {"recipe": recipe}}, own_seeds, rounds=budget, **images)
    fresh = method_cases(_ON_FRESH_SAMPLES, seeds, evaluator="oracle_wide", rounds=rounds, **images)
    networks = method_cases(select_irm(tuning), seeds, device=device, **_ORACLE_IRM, **images)
    on_fixed, on_fresh, irm = runner.run_together(
        (on_one_sample, fixed), (search, fresh), (on_stream, networks)
    )
    trajectories = pd.concat([on_fixed, on_fresh], ignore_index=True)
    table = pd.concat([irm, results(trajectories)], ignore_index=True)
    return table, trajectories


def table5(runner: Runner, configurations: int, device: str = "cpu", **images: Any) -> pd.DataFrame:
    """A random search of Table 5: Oracle IRM at some of its settings, on the tuning seed.

    Columns: those of ``TABLE5_AXES``, ``seed``, ``seen`` and ``unseen``.
    """
    every_setting = grid(**TABLE5_AXES, seed=[TUNING_SEED])
    order = np.random.default_rng(0).permutation(len(every_setting))
    drawn = [every_setting[place] for place in order[:configurations]]
    return runner.run(on_stream, drawn, device=device, **_ORACLE_IRM, **images)


def table6(runner: Runner, rounds: int, configurations: int, **images: Any) -> pd.DataFrame:
    """Pruning PwB* at the first ``configurations`` of Table 6's nine, on the tuning seed.

    Columns: ``n_features``, ``ridge``, ``seen`` and ``unseen``.
    """
    shared = {"seed": TUNING_SEED, "rounds": rounds, "evaluator": "oracle", **images}
    cases = []
    for setting in grid(**_TABLE6_AXES)[:configurations]:
        recipe = _PRUNING | {"n_features": setting["n_features"]}
        cases.append((setting, shared | {"ridge": setting["ridge"], "recipe": recipe}))
    trajectories = runner.run_labelled(search, cases)
    return trajectories.query("final")[["n_features", "ridge", "seen", "unseen"]]


def select_irm(tuning: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Oracle IRM's settings under the two rules of Table 3's caption, both test-tuned.

    v1 has the best unseen accuracy among settings whose two accuracies lie within 2 points (or,
    failing that, closest together). v2 has the best mean of the two.
    """
    tuning = not_collapsed(tuning, tuning.seen)
    gap = (tuning.seen - tuning.unseen).abs()
    similar = tuning[gap <= max(_SIMILAR_WITHIN, gap.min())]
    rows = {
        "oracle_irm_v1": similar.unseen.idxmax(),
        "oracle_irm_v2": (tuning.seen + tuning.unseen).idxmax(),
    }
    return _settings_of(tuning, rows)


def _settings_of(tuning: pd.DataFrame, rows: Any) -> dict[str, dict[str, Any]]:
    """Each method's settings, where ``rows`` maps its name to the label of a row of ``tuning``."""
    # A whole number that was read from a file must be the same setting as the grid's float.
    axes = tuning[list(TABLE5_AXES)].astype({"penalty_weight": float})
    settings = axes.to_dict("index")
    return {name: settings[row] for name, row in rows.items()}


def architectures(
    runner: Runner, seeds: Sequence[int], tuning: pd.DataFrame, **images: Any
) -> pd.DataFrame:
    """Oracle IRM in each architecture's setting whose worse accuracy is highest (test-tuned).

    Columns: ``method``, ``seed``, ``seen`` and ``unseen``.
    """
    worse_accuracy = tuning[["seen", "unseen"]].min(axis=1)
    best_rows = worse_accuracy.groupby(tuning.architecture).idxmax()
    methods = _settings_of(tuning, best_rows.add_prefix("oracle_irm_"))
    return runner.run_methods(on_stream, methods, seeds, **_ORACLE_IRM, **images)


def controls(
    runner: Runner, seeds: Sequence[int], rounds: int, proposals: int, **images: Any
) -> pd.DataFrame:
    """The :func:`results` of the paper's control, PwB*(0.85), as released and by pruning."""
    forms: dict = {
        "pwb_star_released_control": {"recipe": None, "rounds": proposals},
        "pwb_star_pruning_equal_data_control": {"recipe": _PRUNING, "rounds": rounds},
    }
    steady_images = images | _STEADY
    return results(runner.run_methods(on_one_sample, forms, seeds, **steady_images))


def ablation(runner: Runner, seeds: Sequence[int], rounds: int, **images: Any) -> pd.DataFrame:
    """Trajectories from the printed form to pruning, then under the paper's other rules."""
    methods: dict[str, dict[str, Any]] = {"printed, section 4.3": {"recipe": _PRINTED}}
    recipe = _PRINTED
    for name, change in _DEPARTURES.items():
        recipe = recipe | change
        methods[name] = {"evaluator": "oracle", "recipe": recipe}
    methods["+ closing ideas (pruning)"] = {"evaluator": "oracle", "recipe": _PRUNING}
    for name, rule in _READINGS.items():
        methods[name] = {"recipe": _PRINTED | {"rule": rule}}
    return runner.run_methods(
        search, methods, seeds, rounds=rounds, evaluator="oracle_printed", **images
    )


def backtracking(
    runner: Runner, seeds: Sequence[int], proposals: int, **images: Any
) -> pd.DataFrame:
    """The :func:`results` of the released search, with and without undoing its bad moves."""
    forms: dict = {"released": {"recipe": None}, "released_no_backtracking": {"backtrack": False}}
    return results(runner.run_methods(on_one_sample, forms, seeds, rounds=proposals, **images))
