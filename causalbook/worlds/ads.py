"""An advertising platform after Figure 10 of Zeng et al. (2019). All its numbers are invented.

A page shows four ads. A click depends on the ad's position and its quality. Bid, price and badge
cause nothing, but the last two follow the platform's ranking score, so they reveal the quality
when the score does. There are two worlds:

``"all_logged"``
    Quality is made of relevance, appeal, brand, and how well the ad's topics match the user's
    interests. All are logged, so the chance of a click given its logged causes is the same under
    every policy, as the paper assumes. The match is hard to learn, which makes price a shortcut.
``"hidden_brand"``
    Quality is made of the first three, and the logs lack the brand. No set of logged features
    keeps its relation to the click.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from causalbook._support.checks import check_choice, check_count, check_number

POSITION_EFFECT = np.array([0.0, -0.6, -1.1, -1.5])  # on the log-odds of a click, from the top down
WORLDS = ("hidden_brand", "all_logged")
_SLOTS = len(POSITION_EFFECT)
_TOPICS = 4
_BADGE_SCORE = 0.5  # an ad whose noisy score passes this gets a badge
_BASE_LOG_ODDS = -2  # of a click on an average ad at the top, before sharpening
_SHARPNESS = 2  # brings the AUC of the all-logged world up to the published ones


class Impressions(NamedTuple):
    """Logged features and clicks, and the true click probability, which no model may see."""

    features: pd.DataFrame
    click: np.ndarray
    probability: np.ndarray


def simulate(
    n: int, change: float | None, seed: int | Sequence[int] = 0, *, world: str = "hidden_brand"
) -> Impressions:
    """Log ``n`` impressions under one ranking policy.

    ``change=0`` is the mainstream policy, which ranks by quality. The score turns toward the bid
    as ``change`` grows: 0.5 ranks by bid alone, and 1 puts the worst ad first. ``None`` is the
    randomized policy. With standard normal causes and noises::

        quality = 0.8 relevance + 0.5 appeal + 0.3 relevance appeal + 0.6 brand (+ match)
        log-odds of a click = sharpness (quality − 2) + the effect of the position
        price = 0.7 score + 0.5 bid + 0.5 noise
        badge = 1 if score + 0.5 noise > 0.5
        length = 0.6 appeal + 0.8 noise

    The sharpness is 2 in ``"all_logged"``, which alone has the match, and otherwise 1.
    """
    check_count("n", n)
    check_choice("world", world, WORLDS)
    rng = np.random.default_rng(seed)
    # Until the log is written, every array is (pages, slots).
    pages = math.ceil(n / _SLOTS)
    relevance, appeal, brand, bid, luck = rng.normal(size=(5, pages, _SLOTS))
    price_noise, badge_noise, length_noise = rng.normal(size=(3, pages, _SLOTS))

    quality = 0.8 * relevance + 0.5 * appeal + 0.3 * relevance * appeal + 0.6 * brand
    if world == "all_logged":
        match, topic_columns = _topic_match(rng, pages)
        quality += match
        more_causes = {"brand": brand, **topic_columns}
        sharpness = _SHARPNESS
    else:
        more_causes = {}
        sharpness = 1

    score = _ranking_score(change, quality, bid, luck)
    best_first = np.argsort(-score, axis=1)
    position = np.argsort(best_first, axis=1)  # each ad's rank on its page, from 0
    log_odds = sharpness * (_BASE_LOG_ODDS + quality) + POSITION_EFFECT[position]
    probability = expit(log_odds).ravel()[:n]
    click = rng.random(n) < probability

    columns = {
        **{f"position_{slot + 1}": position == slot for slot in range(_SLOTS)},
        "relevance": relevance,
        "appeal": appeal,
        **more_causes,
        "bid": bid,
        "price": 0.7 * score + 0.5 * bid + 0.5 * price_noise,
        "badge": score + 0.5 * badge_noise > _BADGE_SCORE,
        "length": 0.6 * appeal + 0.8 * length_noise,
    }
    log = {name: column.ravel()[:n] for name, column in columns.items()}
    return Impressions(pd.DataFrame(log, dtype=float), click.astype(int), probability)


def _topic_match(rng: np.random.Generator, pages: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """How well each ad suits its user, and the columns that log why. All are (pages, slots).

    match = Σ_k interest_k topic_k / √topics, which has variance 1. A page has one user.
    """
    interests = rng.normal(size=(_TOPICS, pages, 1)).repeat(_SLOTS, axis=2)
    topics = rng.normal(size=(_TOPICS, pages, _SLOTS))
    match = (interests * topics).sum(axis=0) / np.sqrt(_TOPICS)
    columns = {}
    for k in range(_TOPICS):
        columns[f"interest_{k + 1}"] = interests[k]
        columns[f"topic_{k + 1}"] = topics[k]
    return match, columns


def _ranking_score(
    change: float | None, quality: np.ndarray, bid: np.ndarray, luck: np.ndarray
) -> np.ndarray:
    """The platform's policy: cos(π change) quality + sin(π change) bid + 0.3 luck.

    The randomized policy, for which ``change`` is ``None``, ranks by luck alone.
    """
    if change is None:
        return luck
    check_number("change", change, 0, 1)
    angle = np.pi * change
    return np.cos(angle) * quality + np.sin(angle) * bid + 0.3 * luck
