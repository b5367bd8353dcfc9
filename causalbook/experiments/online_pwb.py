"""PwB on one pass of the stream: its controls, its evaluators and the paper's closing ideas.

``stream`` stands for the images' source, latent, switch and noise, and the search's rounds.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
from scipy.stats import pearsonr

from causalbook.experiments._jobs import searches
from causalbook.pwb import PRINTED, PRUNING
from causalbook.runs import Runner

PAIRS = {"printed": ("oracle_printed", "tracking"), "working": ("oracle", "blocks")}
METHODS: dict[str, dict[str, Any]] = {
    "pwb": {},
    "pwb_control": {"latent": [0.85]},
    "pwb_shuffled": {"evaluator": "blocks_shuffled"},
    "pwb_printed": {"evaluator": "tracking", "recipe": asdict(PRINTED) | {"rule": "alternate"}},
}
# The tracking evaluator knows no noise level, so v and the loss take turns.
_PAPERS_V: dict[str, Any] = {
    "evaluator": "tracking",
    "recipe": asdict(PRUNING) | {"stop_at_noise": False},
}
_IDEAS: dict[str, dict[str, Any]] = {
    "none": {},
    "sparse connections": {"density": 0.3},
    "aim at low weight": {"aim": "low_weight"},
    "aim at high v": {"aim": "high_v"},
    "favour what worked": {"adapt": True},
    "curriculum": {"curriculum": True},
}


def online_pwb(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """The working form, its two controls, and Algorithm 3 with the paper's own evaluator."""
    return runner.run_methods(searches.search, METHODS, seeds, evaluator="blocks", **stream)


def with_papers_v(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """The pruning search, judged by the paper's own online v in place of ours, and its control."""
    methods = {"pwb_papers_v": _PAPERS_V, "pwb_papers_v_control": _PAPERS_V | {"latent": [0.85]}}
    return runner.run_methods(searches.search, methods, seeds, **stream)


def ideas(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """By layer: each closing idea alone, the pruning recipe, and that with the paper's v."""
    methods: dict = {name: {"recipe": {"rule": "by_layer"} | idea} for name, idea in _IDEAS.items()}
    methods["pruning"] = {"recipe": asdict(PRUNING)}
    methods["pruning, tracking evaluator"] = _PAPERS_V | {"rounds": max(1, stream["rounds"] // 2)}
    table = runner.run_methods(searches.search, methods, seeds, evaluator="blocks", **stream)
    return table.drop(columns="converged")


def agreement(runner: Runner, seed: int, perturbations: int, **stream: Any) -> pd.DataFrame:
    """Offline against online measurements, a row for each form, quantity and perturbation."""
    scores = runner.run(searches.agreement, [{"seed": seed}], perturbations=perturbations, **stream)
    wide = scores.pivot(index="perturbation", columns="evaluator", values=["v", "loss"])
    return pd.concat(
        wide[quantity][list(pair)]
        .set_axis(["offline", "online"], axis=1)
        .assign(form=form, quantity=quantity)
        for form, pair in PAIRS.items()
        for quantity in ("v", "loss")
    ).reset_index()


def correlations(points: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r for each form and quantity, with its 95% interval."""
    rows = []
    for (form, quantity), part in points.groupby(["form", "quantity"], sort=False):
        result = pearsonr(part.offline, part.online)
        rows.append((form, quantity, result.statistic, *result.confidence_interval()))
    return pd.DataFrame(rows, columns=["form", "quantity", "r", "low", "high"])
