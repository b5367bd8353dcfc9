"""Real rows, put in an order of ours: with a cue that drifts, or with drift and no cue."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook._support.checks import check_choice
from causalbook.worlds import real_features
from causalbook.worlds._draws import table_rng
from causalbook.worlds.mdp import IMAGE_LATENT

AGREEMENT = IMAGE_LATENT  # an attribute follows the label as colour does in Javed et al.'s images
# Arbitrary sizes.
RUN_LENGTH = (150, 450)  # the bounds on the rows of a run, in which the conditions hold still
OFFSET = 0.1  # in sds of a feature
_UNSEEN_DOMAINS = 6  # one domain in this many is never shown

# For each set of features, the attributes that can be made cues.
ATTRIBUTES = {
    "reviews": ("site", "length", "film"),
    "reviews_minilm": ("site",),
    "speech": ("speaker",),
    "clothes_dinov2": ("shade",),
    "survey": ("college", "age"),
}
# The tasks that drift, but have no cue.
HARMLESS = ("domains", "named domains", "domains, many classes", "shift")
# These were first run after the others, which output files record in their column ``kept_apart``.
LATER_DATA = ("clothes_dinov2", "survey")


class GroupedExamples(NamedTuple):
    """Features (rows, width), and for each row its label, its group and its place in the whole set.

    ``group`` is only for scoring, and for methods that say that they use it.
    """

    X: np.ndarray
    y: np.ndarray
    group: np.ndarray
    source: np.ndarray


Task = tuple[GroupedExamples, GroupedExamples]  # rows to train on, in order, and all the others


def _runs(rows: int, rng: np.random.Generator) -> np.ndarray:
    """Cut the rows into runs of random length, and give each row's run, counted from 0."""
    lengths = rng.integers(*RUN_LENGTH, size=rows)  # more than enough of them
    return np.repeat(np.arange(rows), lengths)[:rows]


def _split(X: np.ndarray, y: pd.Series, group: pd.Series, drawn: np.ndarray) -> Task:
    """The rows that were ``drawn``, in that order, and the other rows that have a group."""

    def take(rows: np.ndarray) -> GroupedExamples:
        return GroupedExamples(X[rows], y[rows].to_numpy(int), group[rows].to_numpy(), rows)

    left_over = group.index.difference(drawn).to_numpy()
    return take(drawn), take(left_over)


def cued(data: str, attribute: str, rows: int, seed: int, offset: float = 0) -> Task:
    """Rows in which the attribute agrees with the label 76% and 99% of the time, in turns.

    Each run also moves every feature by noise of ``offset`` sds. The rows left over are returned
    too. A row's group is 2 × label + attribute, so groups 0 and 3 agree, and 1 and 2 do not.
    """
    X, facts = real_features.load(data)
    facts = facts.dropna(subset=attribute)
    group = 2 * facts.label.astype(int) + facts[attribute].astype(int)

    # Decide which group each place in the order needs, and then fill it with a real row.
    rng = table_rng(seed)
    run = _runs(rows, rng)
    y = rng.integers(2, size=rows)
    agreement = np.take(AGREEMENT, (run + seed) % 2)
    agrees = rng.random(rows) < agreement
    wanted_group = 2 * y + np.where(agrees, y, 1 - y)
    drawn = np.zeros(rows, int)
    for number, members in group.groupby(group).groups.items():
        places = np.flatnonzero(wanted_group == number)
        if len(places) >= len(members):
            raise ValueError(f"{data} is too small for a task of {rows:,} rows.")
        drawn[places] = rng.choice(members, len(places), replace=False)
    train, test = _split(X, facts.label, group, drawn)

    runs = run[-1] + 1
    offsets = offset * X.std(axis=0) * rng.normal(size=(runs, X.shape[1]))
    moved = train.X + offsets[run].astype(X.dtype)
    return train._replace(X=moved), test


def by_domain(data: str, target: str, rows: int, seed: int) -> Task:
    """One natural domain after another, and the rows left over. A sixth are never shown.

    A row's group is its domain.
    """
    X, facts = real_features.load(data)
    rng = table_rng(seed)
    domains = rng.permutation(facts.domain.unique())
    shown = domains[len(domains) // _UNSEEN_DOMAINS :]
    turn_of_domain = {domain: turn for turn, domain in enumerate(shown)}
    turns = facts.domain.map(turn_of_domain).dropna()
    in_order = turns.sample(rows, random_state=rng).sort_values(kind="stable")
    return _split(X, facts[target], facts.domain, in_order.index.to_numpy())


def shifted(data: str, rows: int, seed: int) -> Task:
    """Covariate shift: runs that favour rows near the mean and far from it, in turns.

    A row is in the far group with a chance equal to the quantile of its distance. The label plays
    no part, so the features' distribution changes, and the label's given the features does not.
    """
    X, facts = real_features.load(data)
    rng = table_rng(seed)
    distance = pd.Series(np.linalg.norm(X - X.mean(axis=0), axis=1))
    is_far = distance.rank(pct=True) > rng.random(len(X))
    wants_far = (_runs(rows, rng) + seed) % 2 == 1
    drawn = np.zeros(rows, int)
    for far in (False, True):
        members = np.flatnonzero(is_far == far)
        places = np.flatnonzero(wants_far == far)
        drawn[places] = rng.choice(members, len(places), replace=False)
    return _split(X, facts.label, is_far, drawn)


def draw(data: str, task: str, rows: int, seed: int) -> Task:
    """A task by name: one of ``HARMLESS``, or of the ``ATTRIBUTES``, perhaps ", with offsets"."""
    if task == "shift":
        return shifted(data, rows, seed)
    if task in HARMLESS:
        target = "kind" if task == "domains, many classes" else "label"
        return by_domain(data, target, rows, seed)
    attribute, _, with_offsets = task.partition(", ")
    check_choice("task", attribute, ATTRIBUTES.get(data, ()))
    offset = OFFSET if with_offsets else 0
    return cued(data, attribute, rows, seed, offset)


def scores(predicted: np.ndarray, rows: GroupedExamples) -> dict[str, float]:
    """Accuracy in percent, on all the rows and in the group where it is lowest."""
    percent_right = pd.Series(np.where(predicted == rows.y, 100.0, 0.0))
    by_group = percent_right.groupby(rows.group).mean()
    return {"accuracy": percent_right.mean(), "worst_group": by_group.min()}
