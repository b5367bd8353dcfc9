"""PwB on one pass of the stream: its controls, its evaluators and the paper's closing ideas.

The paper is Javed et al. ``stream`` stands for the images' source, latent, switch and noise, and
the search's rounds. A *trajectory* has a row for each ``method``, ``seed`` and checkpoint, with the
search's progress and its ``seen`` and ``unseen`` accuracies. Its ``final`` rows are the results.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
from scipy.stats import pearsonr

from causalbook.experiments._jobs import searches
from causalbook.pwb import PRINTED, PRUNING
from causalbook.runs import Runner

# Each form's offline evaluator, and the online one that should agree with it.
PAIRS = {"printed": ("oracle_printed", "tracking"), "working": ("oracle", "blocks")}
_STEADY = {"latent": [0.85]}  # section 4.3's control, in which colour is not spurious
METHODS: dict[str, dict[str, Any]] = {
    "pwb": {},
    "pwb_control": _STEADY,
    "pwb_shuffled": {"evaluator": "blocks_shuffled"},
    "pwb_printed": {"evaluator": "tracking", "recipe": asdict(PRINTED) | {"rule": "alternate"}},
}
# The tracking evaluator knows no noise level, so v and the loss take turns.
_PAPERS_V: dict[str, Any] = {
    "evaluator": "tracking",
    "recipe": asdict(PRUNING) | {"stop_at_noise": False},
}
# The paper's closing ideas, each as a change to the recipe. It gives no density, so that is ours.
_IDEAS: dict[str, dict[str, Any]] = {
    "none": {},
    "sparse connections": {"density": 0.3},
    "aim at low weight": {"aim": "low_weight"},
    "aim at high v": {"aim": "high_v"},
    "favour what worked": {"adapt": True},
    "curriculum": {"curriculum": True},
}


def online_pwb(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """Trajectories of the working form, its two controls, and Algorithm 3 as it is printed."""
    return runner.run_methods(searches.search, METHODS, seeds, evaluator="blocks", **stream)


def with_papers_v(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """Trajectories of the pruning search and its control, judged by the paper's own online v."""
    methods = {"pwb_papers_v": _PAPERS_V, "pwb_papers_v_control": _PAPERS_V | _STEADY}
    return runner.run_methods(searches.search, methods, seeds, **stream)


def ideas(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """Trajectories of searches by layer, in which v judges the filters and the loss the rest.

    There is one for each closing idea alone, one for the pruning recipe, and one of half as many
    rounds for that recipe with the paper's v.
    """
    methods: dict[str, dict[str, Any]] = {}
    for name, idea in _IDEAS.items():
        methods[name] = {"recipe": {"rule": "by_layer"} | idea}
    methods["pruning"] = {"recipe": asdict(PRUNING)}
    half_the_rounds = max(1, stream["rounds"] // 2)
    methods["pruning, tracking evaluator"] = _PAPERS_V | {"rounds": half_the_rounds}
    table = runner.run_methods(searches.search, methods, seeds, evaluator="blocks", **stream)
    return table.drop(columns="converged")


def agreement(runner: Runner, seed: int, perturbations: int, **stream: Any) -> pd.DataFrame:
    """Section 4.3's check that online measurements of a network agree with offline ones.

    Columns: ``perturbation``, ``offline``, ``online``, ``form`` and ``quantity`` (v or loss).
    """
    scores = runner.run(searches.agreement, [{"seed": seed}], perturbations=perturbations, **stream)
    wide = scores.pivot(index="perturbation", columns="evaluator", values=["v", "loss"])
    parts = []
    for form, (offline, online) in PAIRS.items():
        for quantity in ("v", "loss"):
            pair = {"offline": wide[quantity, offline], "online": wide[quantity, online]}
            parts.append(pd.DataFrame(pair).assign(form=form, quantity=quantity))
    return pd.concat(parts).reset_index()


def correlations(points: pd.DataFrame) -> pd.DataFrame:
    """Pearson's correlation between the offline and online measurements of :func:`agreement`.

    Columns: ``form``, ``quantity``, ``r``, and the ``low`` and ``high`` ends of its 95% interval.
    """
    rows = []
    for (form, quantity), part in points.groupby(["form", "quantity"], sort=False):
        result = pearsonr(part.offline, part.online)
        low, high = result.confidence_interval()
        rows.append((form, quantity, result.statistic, low, high))
    return pd.DataFrame(rows, columns=["form", "quantity", "r", "low", "high"])
