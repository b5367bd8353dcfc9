"""The plain versions in the chapters give what the package gives."""

import copy
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch

from causalbook import StableReadout
from causalbook.invariance import Adversarial, PosteriorMatching, RobustNN
from causalbook.linear_irm import OracleIRM
from causalbook.pwb import PRINTED, BlockEvaluator, Network, Search
from causalbook.pwb.evaluators import FixedSampleEvaluator
from causalbook.pwb.readout import Readout
from causalbook.readout import restless
from causalbook.readout.fixed_model import FixedModel
from causalbook.selection import OnlineLearner, frozen_copy
from causalbook.stability.auditing import scan
from causalbook.stability.auditing.noise import Noise
from causalbook.stability.regression import LINEAR
from causalbook.stability.tracking import drift
from causalbook.stability.tracking.blocks import Block, block_sums
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP, ImageStream
from tests.readout.test_readout import stream
from tests.stability.auditing.test_scan import straight_regression

BOOK = Path(__file__).parents[2] / "book"


def plain(chapter, function):
    names = {"np": np, "pd": pd}
    for cell in nbformat.read(BOOK / f"{chapter}.ipynb", 4).cells:
        if "plain" in cell.metadata.get("tags", []):
            assert len(cell.source.splitlines()) <= 30 and "causalbook" not in cell.source
            exec(cell.source, names)
    return names[function]


def test_the_gated_learner():
    steps = ColoredMDP().draw(3000)
    X, y = steps.one_hot(), steps.label
    weights, gates = plain("feature_selection", "gated_learner")(X, y, warm_up=500)
    learner = OnlineLearner("released", learning_rate=1e-4, warm_up=500).fit(X, y)
    np.testing.assert_allclose([weights, gates], [learner.weights_, learner.gates_], atol=1e-7)
    assert np.ptp(gates) > 0.01


def test_the_simple_rule(rng):
    X = np.c_[rng.normal(5, 3, 10_240), rng.random((10_240, 3)) < 0.3]
    flipping = 3 * (-1) ** (np.arange(len(X)) // 500) * X[:, 3]
    y = X @ [0.2, 1, -1, 0] + flipping + rng.logistic(size=len(X)) > 1
    learner = OnlineLearner("simple").partial_fit(X[:8192], y[:8192])
    (*w, at_origin), (*origin, _) = learner._sums[[frozen_copy.COPY, frozen_copy.ORIGIN]]
    sums = plain("feature_selection", "block_sums")(X[8192:] - origin, y[8192:], w, at_origin, 128)
    slow = plain("feature_selection", "simple_rule")(*sums)
    fast = learner.partial_fit(X[8192:], y[8192:]).report()
    numbers = ["v", "v_iid", "ratio", "threshold"]
    np.testing.assert_allclose(fast[numbers], slow[numbers])
    assert slow.shut.tolist() == (learner.gates_ == 0).tolist() == [False, False, False, True]


def test_irm():
    samples = [world.draw(2000) for world in ColoredMDP().conditioned()]
    environments = [(sample.one_hot(), sample.label) for sample in samples]
    g = plain("spurious_features", "oracle_irm")(environments, steps=300, warm_up=100)
    np.testing.assert_allclose(g, OracleIRM(steps=300, warm_up=100).fit(environments).gates_)


def test_pwb_star(digits):
    streams = [ImageStream(world, digits[0]) for world in ColoredMDP(IMAGE_LATENT).conditioned()]
    evaluator = FixedSampleEvaluator(streams, space="weights", window=512)
    search = Search(evaluator, (2, 14, 14), PRINTED, seed=1)
    start, rng = [search.network.conv, search.network.fc], copy.deepcopy(search._state.rng)
    low, high = [(x.to_array(), y) for x, y in evaluator.draw()]
    network, scores = plain("feature_discovery", "pwb_star")(start, low, high, 16, rng)
    list(search.rounds(16))
    for ours, theirs, first in zip(
        network, [search.network.conv, search.network.fc], start, strict=True
    ):
        assert (ours == theirs).all() and (ours != first).any()
    np.testing.assert_allclose(scores, evaluator.score(search.network, evaluator.draw())[:2])


def test_online_pwbs_v(digits, rng):
    evaluator = BlockEvaluator(ImageStream(ColoredMDP(IMAGE_LATENT), digits[0]), window=8192)
    network, [(images, labels)] = Network.random((2, 14, 14), rng), evaluator.draw()
    v = plain("online_discovery", "block_v")(network.features(images), labels)
    assert v == pytest.approx(evaluator.score(network, [(images, labels)]).v)


def test_robust_nn(rng):
    X, environment = rng.normal(size=(200, 3)), np.arange(200) % 2
    y = (X[:, 0] + environment * X[:, 1] > 0).astype(int)
    before, after = (
        RobustNN(100, warm_up_steps=0, penalty_steps=n).fit(X, y, environment) for n in (0, 8)
    )
    network = torch.nn.Sequential(before.network_["body"], before.network_["head"])
    inputs, labels = torch.tensor(X).float(), torch.tensor(y).float()
    untrained = before.predict_proba(X)
    plain("robust_networks", "robust_nn")(
        network, [(inputs[e::2], labels[e::2]) for e in (0, 1)], 100, 8
    )
    np.testing.assert_allclose(before.predict_proba(X), after.predict_proba(X), atol=1e-4)
    assert abs(untrained - after.predict_proba(X)).max() > 0.01


def first_drift(X, y):
    members = np.eye(2)[y].reshape(-1, 16, 2)
    sums = members.swapaxes(1, 2) @ X.reshape(len(members), 16, -1)
    blocks = restless.Blocks(members.sum(1), sums)
    within = np.cov((X - np.array([X[y == k].mean(0) for k in (0, 1)])[y]).T, bias=True)
    return blocks, next(restless.drifts(blocks, within, 0.01, restless.Restless.nothing(len(X.T))))


def test_the_restless_direction():
    steps = ColoredMDP(IMAGE_LATENT).draw(100 * 1024)
    X, y = steps.one_hot().astype(float), steps.label
    _, found = first_drift(X, y)
    direction, weights = plain("any_cue", "restless_direction")(X, y, len(found.trajectory))
    # The package also shrinks the direction, which makes little odds with so many rows.
    assert abs(direction @ found.detector) == pytest.approx(1, abs=1e-3)
    assert weights @ direction == pytest.approx(0, abs=1e-8)


def test_the_readouts_energies_and_share(rng, monkeypatch):
    X, y, _ = stream(rng, 4096, stay=300)
    tested, p_value = [], restless.p_value
    monkeypatch.setattr(restless, "p_value", lambda *parts: tested.append(parts) or p_value(*parts))
    _, found = first_drift(X, y)
    energies, (slow, fast, _) = plain("real_features", "energies")(X, y), tested[3]
    np.testing.assert_allclose(np.r_[slow, fast], np.r_[energies[:16], restless.fast(energies)])

    readout = StableReadout(alpha=0).partial_fit(X, y)
    findings = readout.tally_.findings(readout._rule())
    model = FixedModel(findings.history, findings.plain.moments())
    terms, p = model._terms(model.rows.X, found), readout.predict_proba(X)[:, 1]
    slow_waves = len(found.trajectory)
    share = plain("real_features", "share_left")(y, X @ found.detector, p, terms, slow_waves)
    assert share > 1 and model.share_left(found).value == pytest.approx(share)


@pytest.mark.parametrize("course", ["steady", "step", "restless"])
def test_the_audits_scan(course, rng):
    X, rows = rng.uniform(-1, 1, (4000, 2)) @ [[1, 0.5], [0, 1]], np.arange(4000)
    moves = {"steady": 0, "step": 0.25 * (rows > 1700), "restless": 0.25 * (rows // 125 % 2)}
    y = (1 + moves[course]) * X[:, 0] + X[:, 1] + (0.4 + rows / 9000) * rng.normal(size=4000)
    regression, terms = straight_regression(X, y, LINEAR)
    evidence = regression.given([regression.segments]).evidence(1)
    chi2 = plain("your_data", "chi2_of_windows")(terms.astype(float), y, 0, 40)
    windows = scan.windows(200, 2)
    slow = [chi2(*20 * window) for window in np.transpose(windows)]
    np.testing.assert_allclose(scan.Wavelets(evidence).chi2(windows), slow, rtol=2e-3, atol=1e-3)
    p_value = scan.scan(evidence, Noise(1, 1e9), 0.05).p_value
    assert p_value == pytest.approx(plain("your_data", "scan")(chi2, 4000), rel=0.05)
    assert (p_value < 0.05) == (course != "steady")


def test_the_tracking_filter(rng, monkeypatch):
    monkeypatch.setattr(drift, "_FADING", 1)
    X = np.c_[np.ones(600), rng.normal(size=(600, 2))]
    residual = np.repeat([0, 0, 1, 1, 0.9, 0.7], 100) * X[:, 1] + rng.normal(size=600)
    filters = drift.Filters.start(2, 3)
    for rows in np.split(np.arange(600), 6):
        residual_block = Block(X[rows, 1:], residual[rows], np.zeros(100), LINEAR, np.ones(100))
        hessian, linear, _ = block_sums(residual_block, np.zeros(3))
        noise = 100 / hessian[0, 0]  # which the package estimates, and the plain version takes as 1
        filters = filters.later(np.outer([0, 0.02], np.ones(3)))
        filters = filters.updated(drift.BlockSums(noise * hessian, noise * linear, 100))
    means = plain("drop_or_track", "kalman")(X, residual, 6, 0.02)
    np.testing.assert_allclose(means[-1], filters.means[1], atol=1e-5)
    share = plain("drop_or_track", "shrinkage")(X, residual, 6, 0.02)
    assert 0 < share < 1
    assert share == pytest.approx(filters.slope[0, 1] / filters.curvature[0, 1])


@pytest.mark.parametrize(
    ("method", "game"), [(Adversarial, "adversarial"), (PosteriorMatching, "posterior_matching")]
)
def test_the_games(method, game, rng):
    X, e = rng.normal(size=(200, 3)), np.arange(200) // 100
    y = (X[:, 0] + e * X[:, 1] > 0.3).astype(int)
    before, after = (method(100, warm_up_steps=0, penalty_steps=n).fit(X, y, e) for n in (0, 3))
    body, head, *critics = before.network_.values()
    untrained, data = before.predict_proba(X), [torch.tensor(X).float(), *map(torch.tensor, (y, e))]
    game, play = (plain("robust_networks", name) for name in (game, "play"))
    play(game, body, head, torch.nn.ModuleList(critics), *data, 100, 3)
    np.testing.assert_allclose(before.predict_proba(X), after.predict_proba(X), atol=2e-3)
    assert abs(untrained - after.predict_proba(X)).max() > 0.01


def test_the_stable_search(digits, rng):
    streams = [ImageStream(world, digits[0]) for world in ColoredMDP(IMAGE_LATENT).conditioned()]
    evaluator = FixedSampleEvaluator(streams, window=2000)
    network, windows = Network.random((2, 14, 14), rng, 20), evaluator.draw()
    gaps = [network.features(x)[y].mean(0) - network.features(x)[~y].mean(0) for x, y in windows]
    forbidden = np.diff(gaps, axis=0) / np.linalg.norm(gaps[1] - gaps[0])
    expected = Readout.fit(evaluator.products(network, windows).sum(0), 1e-3, forbidden).loss
    samples = [(x.to_array(), y) for x, y in windows]
    search = plain("feature_discovery", "stable_search")
    first, last = (search((network.conv, network.fc), *samples, n, rng)[1] for n in (0, 15))
    assert first == pytest.approx(expected, abs=1e-4) and last < first
