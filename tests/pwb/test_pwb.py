from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from causalbook._support.substreams import Substream
from causalbook.experiments._jobs.searches import make_evaluator
from causalbook.images import Images
from causalbook.pwb import (
    PRINTED,
    PRUNING,
    BlockEvaluator,
    Network,
    OracleEvaluator,
    Recipe,
    Search,
    TrackingEvaluator,
    bits,
    moves,
    released,
    stable_view,
)
from causalbook.pwb.evaluators import Evaluator, FixedSampleEvaluator, Score
from causalbook.pwb.readout import Readout, best_swaps, count_products, with_label
from causalbook.worlds.cues import CuedWorld
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP, ImageStream, ShuffledImageStream

SHAPE = (2, 14, 14)
seeds = st.integers(0, 2**32)


def torch_features(network, array):
    maps = torch.conv2d(
        torch.tensor(array).double(), torch.tensor(network.conv).double(), padding=1
    )
    return (maps.flatten(1) @ torch.tensor(network.fc).double().flatten(0, 2) > 0).numpy()


def ridge(X, y, strength=1e-3):
    return Ridge(alpha=strength * len(y)).fit(X.astype(float), y.astype(float))


def oracle(digits, latent=IMAGE_LATENT, window=8000, **options):
    streams = [ImageStream(world, digits[0]) for world in ColoredMDP(latent).conditioned()]
    return OracleEvaluator(streams, window=window, **options)


def blind(network):
    return Network(network.conv[:, [0, 0]], network.fc)


@given(
    seeds,
    st.integers(1, 3),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(1, 140),
    st.booleans(),
)
def test_features_equal_a_plain_forward_pass(seed, channels, height, width, n_features, signed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 200), channels, height, width)
    array = (rng.integers(256, size=shape) * (rng.random(shape) < rng.random())).astype(np.uint8)
    array = array / 4 - 30 if signed else array
    network = Network.random(shape[1:], rng, n_features)
    assert np.array_equal(
        network.features(Images.from_array(array)), torch_features(network, array)
    )


@pytest.mark.parametrize("space", ["weights", "predictions"])
def test_oracle_scores_equal_ridge_fits(digits, rng, space):
    evaluator = oracle(digits, space=space)
    network = Network.random(SHAPE, rng)
    windows = evaluator.draw()
    parts = [(torch_features(network, x.to_array()), y) for x, y in windows]
    X, y = (np.concatenate(each) for each in zip(*parts, strict=True))
    difference = ridge(*parts[0]).coef_ - ridge(*parts[1]).coef_
    score = evaluator.score(network, windows)
    assert score.v == pytest.approx(
        difference @ difference if space == "weights" else np.var(X @ difference)
    )
    assert score.loss == pytest.approx(np.mean((ridge(X, y).predict(X) - y) ** 2))


def test_block_v_equals_its_definition(digits, rng):
    stream = ImageStream(ColoredMDP(IMAGE_LATENT, switch=1e-3), digits[0])
    evaluator = BlockEvaluator(stream, window=4096, block=256)
    network = Network.random(SHAPE, rng, 20)
    [(images, y)] = windows = evaluator.draw()
    X = network.features(images).astype(float)
    residual = y - ridge(X, y).predict(X)
    X = X - X.mean(0)
    gram = X.T @ X / len(X) + 1e-3 * np.eye(20)
    steps = np.array(
        [
            np.linalg.solve(gram, X[b].T @ residual[b] / 256)
            for b in np.arange(4096).reshape(-1, 256)
        ]
    )
    steps -= steps.mean(0)
    expected = np.mean([steps[i] @ gram @ steps[i + 1] for i in range(15)])
    assert evaluator.score(network, windows).v == pytest.approx(expected)


@given(seeds, st.sampled_from([0.0, 1.0]))
def test_swaps_equal_refitting_for_every_candidate(seed, margin):
    rng = np.random.default_rng(seed)
    array = rng.integers(-9, 10, size=(300, 1, 3, 3))
    network = Network.random((1, 3, 3), rng, 14)
    images = Images.from_array(array)
    X = network.features(images).astype(float)
    y = array.sum((1, 2, 3)) > 0
    slots = rng.integers(6, size=8)
    expected = list(range(6))

    def objective(columns):
        model = ridge(X[:, columns], y)
        return np.mean((model.predict(X[:, columns]) - y) ** 2) + 1e-3 * model.coef_ @ model.coef_

    for candidate, slot in enumerate(slots, 6):
        trial = [candidate if i == slot else column for i, column in enumerate(expected)]
        weight = abs(ridge(X[:, expected], y).coef_[slot])
        error = 2 * weight * y.std() * np.std(X[:, candidate] - X[:, slot]) / np.sqrt(300)
        if objective(trial) < objective(expected) - margin * error - 1e-12:
            expected = trial
    products = count_products(network.packed_features(images), y)[0]
    assert best_swaps(products, slots, 1e-3, margin).tolist() == expected


@given(seeds, st.integers(1, 3))
def test_a_conv_move_touches_one_kernel_or_switches_off_and_never_blinds(seed, channels):
    rng = np.random.default_rng(seed)
    network = Network.random((channels, 4, 4), rng, 2)
    for kind in rng.choice(moves.CONV_MOVES, 100):
        moved = moves.conv_move(network, kind, rng)
        changed = np.argwhere((moved.conv != network.conv).any(axis=(2, 3)))
        assert len(changed) <= 1 or not moved.conv[changed[:, 0]].any()
        assert moved.conv.any(axis=(0, 2, 3)).all()
        network = moved


@pytest.mark.parametrize(
    ("latent", "make_blind", "stream", "is_real"),
    [
        (IMAGE_LATENT, False, ImageStream, True),
        (IMAGE_LATENT, True, ImageStream, False),
        (0.85, False, ImageStream, False),
        (IMAGE_LATENT, False, ShuffledImageStream, False),
    ],
)
def test_online_v_needs_colour_change_and_order(digits, rng, latent, make_blind, stream, is_real):
    evaluator = BlockEvaluator(stream(ColoredMDP(latent), digits[0]))
    network = Network.random(SHAPE, rng)
    score = evaluator.score(blind(network) if make_blind else network, evaluator.draw())
    assert (score.v > score.noise_mean + 5 * score.noise_sd) == is_real


def test_tracking_loss_is_lower_when_colour_is_seen(digits, rng):
    evaluator = TrackingEvaluator(ImageStream(ColoredMDP(IMAGE_LATENT), digits[0]))
    network = Network.random(SHAPE, rng)
    windows = evaluator.draw()
    assert evaluator.score(network, windows).loss < evaluator.score(blind(network), windows).loss


def test_search_finds_colour_blind_kernels(digits):
    search = Search(oracle(digits, window=30_000), SHAPE, PRUNING)
    assert not np.array_equal(search.network.conv[:, 0], search.network.conv[:, 1])
    list(search.rounds(50))
    assert np.array_equal(search.network.conv[:, 0], search.network.conv[:, 1])
    predict = search.evaluator.classifier(search.network)
    assert ColoredMDP(IMAGE_LATENT).score_images(predict, digits[1])["unseen"] > 65


def test_search_leaves_v_alone_when_it_is_noise(digits):
    *_, last = Search(oracle(digits, (0.85, 0.85)), SHAPE, PRUNING).rounds(25)
    assert (last.conv_proposals, last.proposals) == (0, 2500)


@pytest.mark.filterwarnings("ignore:The search ended")
@pytest.mark.parametrize("recipe", [Recipe(), PRUNING])
def test_search_can_be_paused(digits, recipe):
    whole, paused = (Search(oracle(digits), SHAPE, recipe, seed=3) for _ in range(2))
    assert list(whole.rounds(8)) == [*paused.rounds(3), *paused.rounds(5)]


@pytest.mark.parametrize("rule", ["by_layer", "alternate", "either", "weighted", "always"])
def test_every_rule_but_always_backtracks(digits, rule):
    search = Search(oracle(digits, window=2000), SHAPE, replace(PRINTED, rule=rule))
    networks = [search.network, *(search.network for _ in search.rounds(30))]
    kept = len({id(network) for network in networks}) - 1
    assert kept == 30 if rule == "always" else 0 < kept < 30


def fixed_sample(digits):
    streams = [ImageStream(world, digits[0]) for world in ColoredMDP(IMAGE_LATENT).conditioned()]
    return FixedSampleEvaluator(streams, space="weights", window=1000)


def test_a_fixed_sample_is_drawn_once_and_scored_as_any_window(digits):
    fixed = fixed_sample(digits)
    plain = oracle(digits, window=1000, space="weights")
    search = Search(fixed, SHAPE, PRINTED)
    windows = plain.draw()
    for _ in search.rounds(12):
        expected = plain.score(search.network, windows)[:2]
        assert fixed.score(search.network, fixed.draw())[:2] == pytest.approx(expected)
    assert fixed.steps == 1000


@pytest.mark.parametrize("backtrack", [True, False])
def test_the_released_search_equals_a_plain_one(digits, backtrack):
    evaluator = fixed_sample(digits)
    search = released.ReleasedSearch(evaluator, 3, backtrack)
    images, labels = zip(*evaluator.draw(), strict=True)
    array = np.concatenate([x.to_array() for x in images])
    y = np.concatenate(labels) - 0.5

    def measure(network):
        X = torch_features(network, array).astype(float)
        model = Ridge(1.0, fit_intercept=False)
        first, second, both = (model.fit(X[s], y[s]).coef_ for s in np.s_[:500, 500:, :])
        return np.sum((first - second) ** 2), both, np.mean((X @ both - y) ** 2)

    rng = np.random.default_rng([3, Substream.SEARCH])
    network = Network.random(SHAPE, rng, density=0.375)
    undone = 0
    v, weights, loss = measure(network)
    for step in range(42):
        # Copies of a feature tie for the lowest weight, and rounding picks one.
        low = search._weights(search._state.products.sum(0)).argmin()
        on_conv = step % 10 == 0
        assert weights[low] == pytest.approx(weights.min())
        [progress] = search.rounds(1)
        rival = (
            released.conv_move(network, rng)
            if on_conv
            else released.feature_move(network, low, rng)
        )
        after = measure(rival)
        if backtrack and (after[0] > v if on_conv else weights[low] > abs(after[1][low])):
            undone += 1
        else:
            network = rival
            (v, weights, loss) = after
        assert (search._v(search._state), progress.loss) == pytest.approx((v, loss))
    assert np.array_equal(search.network.fc, network.fc) and bool(undone) == backtrack


@given(seeds)
def test_a_released_move_writes_one_value_and_leaves_a_tap_on(seed):
    rng = np.random.default_rng(seed)
    network = Network.random((2, 5, 5), rng, 3)
    conv = released.conv_move(network, rng).conv
    fc = released.feature_move(network, 1, rng).fc
    assert len({*conv[conv != network.conv]}) == 1 and len({*fc[fc != network.fc]}) <= 1
    assert np.array_equal(fc[..., [0, 2]], network.fc[..., [0, 2]])
    assert released.conv_move(Network(0 * conv, fc), rng).conv.any()


def test_the_shuffled_control_is_shuffled_by_its_seed(digits):
    first, second = (
        make_evaluator("blocks_shuffled", CuedWorld(digits[0]), seed=seed).streams[0](100)[1]
        for seed in (1, 2)
    )
    assert not np.array_equal(first, second)


def test_bad_input_is_named(digits, rng):
    with pytest.raises(ValueError, match="rule"):
        Recipe(rule="either")
    with pytest.raises(ValueError, match="streams"):
        oracle(digits, [0.85])
    with pytest.raises(ValueError, match="shape"):
        Network.random(SHAPE, rng).features(Images.from_array(np.ones((3, 1, 14, 14))))
    with pytest.raises(ValueError, match="missing"):
        Images.from_array(np.full((1, 1, 2, 2), np.nan))


def online(digits, cue="mark", **world):
    world = CuedWorld(digits[0], cue, switch=4e-4, **world)
    return world, BlockEvaluator(world, window=2**16, block=256)


def test_the_stable_view_equals_plain_sums(digits, rng):
    _, evaluator = online(digits, "colour")
    network = Network.random(SHAPE, rng, 20)
    [(images, y)] = evaluator.draw()
    view = evaluator._stable_view(network, [(images, y)], use_v=True)
    X = network.features(images).astype(float)
    Y = np.eye(2)[y.astype(int)].reshape(256, 256, 2)
    assert view.blocks.sums == pytest.approx(Y.swapaxes(1, 2) @ X.reshape(256, 256, 20))
    detectors = rng.normal(size=(2, 20)).astype(np.float32)
    assert bits.times(network.packed_features(images), detectors) == pytest.approx(
        X @ detectors.T, abs=1e-4
    )
    rows = with_label(network.packed_features(images[:1000]), y[:1000])
    weights = rng.choice([0.2, 1.5], 1000)
    Z = np.c_[X, y, np.ones(len(y))][:1000]
    expected = Z.T * weights @ Z * weights.sum() / (weights @ weights)
    assert stable_view._weighted(rows, Z.T @ Z, weights) == pytest.approx(expected)


@given(seeds)
def test_forbidden_directions_are_a_constraint_on_the_ridge(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 6))
    y = rng.normal(size=200)
    forbidden = rng.normal(size=(2, 6))
    Z = np.c_[X, y, np.ones(200)]
    allowed = null_space(forbidden)
    expected = allowed @ ridge(X @ allowed, y).coef_
    assert Readout.fit(Z.T @ Z, 1e-3, forbidden).weights == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("is_oracle", [False, True])
def test_the_default_search_drops_a_mark_and_beats_its_start(digits, is_oracle):
    world, evaluator = online(digits)
    evaluator = OracleEvaluator(world.conditioned()) if is_oracle else evaluator
    search = Search(evaluator, world.pool.shape)
    before = world.score(evaluator.classifier(search.network), digits[1])
    list(search.rounds(20))
    after = world.score(evaluator.classifier(search.network), digits[1])
    assert search.converged and min(after.values()) > 62
    assert sum(after.values()) > sum(before.values()) + 4


@pytest.mark.parametrize("recipe", [Recipe(use_v=False), PRUNING])
def test_a_search_that_keeps_the_mark_says_so(digits, recipe):
    world, evaluator = online(digits)
    search = Search(evaluator, world.pool.shape, recipe)
    with pytest.warns(ConvergenceWarning, match="above its noise"):
        list(search.rounds(4))
    assert search.converged is False
    assert world.score(evaluator.classifier(search.network), digits[1])["unseen"] < 35


class Scripted(Evaluator):
    """v is real, or not, as the script says."""

    def __init__(self, script, noise_sd=1.0):
        super().__init__([lambda n: (np.ones((n, 1, 3, 3)), np.arange(n) % 2)], 128, 1e-3)
        self.script = script
        self.noise_sd = noise_sd

    def score(self, network, windows):
        v = self.script[self.steps // 128 - 1]
        return Score(v, 0.0, np.zeros(network.n_features), 0.0, self.noise_sd)


def test_patience_starts_again_at_the_all_clear():
    search = Search(Scripted([9, 9, 0] * 3), (1, 3, 3), Recipe(patience=2, feature_moves=False))
    start = search.network.fc
    list(search.rounds(9))
    assert np.mean(search.network.fc == start) > 0.95 and search.converged


def test_a_recipe_that_needs_a_noise_level_says_so():
    search = Search(Scripted([1], noise_sd=0.0), (1, 3, 3))
    with pytest.warns(UserWarning, match="noise level"):
        list(search.rounds(1))
    assert search.converged is None


def test_a_users_own_score_gets_the_rule_that_reads_it_and_no_setting_switches_the_rule(digits):
    class Own(OracleEvaluator):
        def score(self, network, windows):
            return super().score(network, windows)

    plain = oracle(digits)
    assert Search(plain, SHAPE, Recipe(n_features=20)).rule == "stable"
    with pytest.raises(ValueError, match=r'parsimony .* rule="by_layer"'):
        Search(plain, SHAPE, Recipe(parsimony=2))
    assert Search(Own(plain.streams), SHAPE).rule == "by_layer"
    with pytest.raises(ValueError, match="parsimony"):
        Recipe("stable", parsimony=2)


def test_plain_arrays_are_accepted_and_a_dry_stream_is_named(rng):
    X = rng.random((1100, 1, 4, 4))
    y = rng.integers(2, size=1100)
    place = [0]

    def finite(n):
        place[0] += n
        return X[place[0] - n : place[0]], y[place[0] - n : place[0]]

    evaluator = BlockEvaluator(finite, window=512, block=64)
    search = Search(evaluator, (1, 4, 4), Recipe(n_features=5))
    assert np.isfinite(next(search.rounds(1))).all()
    assert evaluator.classifier(search.network)(X).shape == (1100,)
    with pytest.raises(ValueError, match="ran dry after 1,024"):
        list(search.rounds(1))
