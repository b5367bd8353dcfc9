"""The MDP, its images and cues, Colored MNIST, and the advertising platform."""

import socket
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalbook.worlds import ads, mnist
from causalbook.worlds.colored_mnist import ColoredMNIST
from causalbook.worlds.cues import CUES, CuedWorld, painted
from causalbook.worlds.mdp import ADVANCE, ColoredMDP, ImageStream, ShuffledImageStream


def test_transition_noise_and_colour_rates():
    steps = ColoredMDP().draw(2_000_000)
    jumps = np.diff(steps.digit.astype(int)) % 10
    np.testing.assert_allclose(np.bincount(jumps) / len(jumps), ADVANCE, atol=0.002)
    assert np.mean(steps.label != (steps.digit >= 5)) == pytest.approx(0.25, abs=0.002)
    assert np.count_nonzero(np.diff(steps.latent)) == pytest.approx(200, abs=45)
    for latent in (0.8, 0.9):
        is_green_here = (steps.latent == latent) & (steps.green == 1)
        assert steps.label[is_green_here].mean() == pytest.approx(latent, abs=0.004)


@given(st.integers(0, 2**32))
def test_stepping_equals_drawing_in_bulk(seed):
    stepped = ColoredMDP(switch=0.2, seed=seed)
    bulk = ColoredMDP(switch=0.2, seed=seed)
    singles = np.hstack([np.array(stepped.draw()) for _ in range(40)])
    assert np.array_equal(singles, np.array(bulk.draw(40)))


def test_exact_accuracy_agrees_with_a_rollout(rng):
    weights = rng.normal(size=12)

    def predict(X):
        return X @ weights > 0

    world = ColoredMDP(switch=0.1, noise=0.2)
    for part, rollout in {"seen": world, "unseen": ColoredMDP(0.1, noise=0.2)}.items():
        steps = rollout.draw(1_000_000)
        sampled = 100 * np.mean(predict(steps.one_hot()) == steps.label)
        assert world.score_one_hot(predict)[part] == pytest.approx(sampled, abs=0.3)


def test_chances_are_not_scored_as_labels():
    with pytest.raises(ValueError, match="not a chance"):
        ColoredMDP().score_one_hot(lambda rows: np.full(len(rows), 0.7))


def test_image_accuracy_agrees_with_a_rollout(digits, rng):
    weights = rng.normal(size=(2, 14, 14)) + np.reshape([-0.1, 0.1], (2, 1, 1))

    def predict(images):
        return np.tensordot(images.to_array(), weights, 3) > 0

    images, labels = ImageStream(ColoredMDP(0.1), digits[1])(40_000)
    exact = ColoredMDP().score_images(predict, digits[1])["unseen"]
    assert exact == pytest.approx(100 * np.mean(predict(images) == labels), abs=1)


def test_a_step_shows_its_digit_in_its_colour(digits):
    steps = ColoredMDP().draw(500)
    images = ImageStream(ColoredMDP(), digits[0]).show(steps)
    assert np.array_equal(digits[0].digit[images.rows // 2], steps.digit)
    assert np.array_equal(images.to_array().any(axis=(2, 3)), np.eye(2)[steps.green])


def test_shuffling_keeps_the_examples(digits):
    plain, _ = ImageStream(ColoredMDP(), digits[0])(2000)
    stream = ShuffledImageStream(ColoredMDP(), digits[0], span=1000)
    rows = np.r_[stream(700)[0].rows, stream(1300)[0].rows]
    assert sorted(rows) == sorted(plain.rows)
    assert np.mean(rows == plain.rows) < 0.02


@pytest.mark.parametrize("settings", [{"latent": [0.8, 2]}, {"noise": -1}, {"advance": [0.5, 0.1]}])
def test_impossible_chances_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ColoredMDP(**settings)


def test_the_sample_is_split_by_class_and_shares_no_image(digits):
    train, held_out = digits
    assert set(np.bincount(train.digit)) == {400}
    assert set(np.bincount(held_out.digit)) == {100}
    trained_on = {image.tobytes() for image in train.grey}
    assert trained_on.isdisjoint(image.tobytes() for image in held_out.grey)


def test_without_mnist_quick_falls_back_and_paper_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [])
    assert mnist.find_source() == "sample"
    with pytest.raises(FileNotFoundError, match="CAUSALBOOK_DATA"):
        mnist.find_source(allow_sample=False)


def test_a_damaged_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path))
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw/t10k-labels-idx1-ubyte").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="t10k-labels-idx1-ubyte is damaged"):
        mnist.find_source()


@pytest.mark.parametrize(("colour_by", "agreement"), [("label", [90, 80]), ("digit", [70, 65])])
def test_colored_mnist_rates_and_expected_accuracy(digits, colour_by, agreement):
    def is_green(X):
        return X[:, 1].any(axis=(1, 2))

    world = ColoredMNIST(digits[0], colour_by=colour_by)
    X, y, environment = world.train()
    sampled = [100 * np.mean((is_green(X) == y)[environment == e]) for e in (0, 1)]
    np.testing.assert_allclose(sampled, agreement, atol=3)
    np.testing.assert_allclose(world.accuracy(is_green, digits[1], [0.1, 0.2]), agreement)


@pytest.mark.parametrize(("change", "sign"), [(0, 1), (None, 0), (1, -1)])
def test_the_policy_decides_whether_good_ads_come_first(change, sign):
    logs = ads.simulate(40_000, change)
    correlation = logs.features.relevance.corr(logs.features.position_1)
    assert correlation == pytest.approx(0.42 * sign, abs=0.06)
    assert logs.click.mean() == pytest.approx(logs.probability.mean(), abs=0.005)


@pytest.mark.parametrize("change", [0, 0.5, None])
def test_with_all_logged_a_click_follows_its_logged_causes_under_every_policy(change):
    logs = ads.simulate(400, change, world="all_logged")
    x = logs.features
    match = sum(x[f"interest_{i}"] * x[f"topic_{i}"] for i in range(1, 5)) / 2
    quality = 0.8 * x.relevance + 0.5 * x.appeal + 0.3 * x.relevance * x.appeal + 0.6 * x.brand
    logit = 2 * (quality + match - 2) + x.filter(like="position") @ ads.POSITION_EFFECT
    np.testing.assert_allclose(logs.probability, 1 / (1 + np.exp(-logit)))


def test_the_colour_cue_is_the_papers_stream(digits):
    world = CuedWorld(digits[0], "colour", seed=3)
    plain = ColoredMDP((0.76, 0.99), seed=3)
    images, labels = world(500)
    plain_images, plain_labels = ImageStream(plain, digits[0])(500)
    assert np.array_equal(images.to_array(), plain_images.to_array())
    assert np.array_equal(labels, plain_labels)

    def predict(shown):
        return shown.to_array()[:, 1].sum((1, 2)) > 6000

    assert world.score(predict, digits[1]) == pytest.approx(plain.score_images(predict, digits[1]))


@pytest.mark.parametrize("name", CUES)
def test_a_cue_changes_every_image(digits, name):
    pairs = painted(digits[1], (CUES[name],)).to_array().reshape(len(digits[1].digit), 2, -1)
    assert (pairs[:, 0] != pairs[:, 1]).any(1).all()


def test_several_cues_have_latents_of_their_own_and_are_scored_as_sampled(digits):
    world = CuedWorld(digits[1], ["colour", "mark"], switch=1e-3)
    rows, y = world.draw(400_000)
    agreement = [((rows >> bit) % 2 == y).reshape(-1, 200).mean(1) for bit in (0, 1)]
    assert abs(np.corrcoef(agreement)[0, 1]) < 0.15
    assert min(np.std(agreement, axis=1)) > 0.08

    def predict(images):
        array = images.to_array()
        return (array[:, 0, 0, 0] == 255) & array[:, 1, 4:].any((1, 2))

    sampled = 100 * np.mean(predict(world.pool)[rows] == y)
    assert world.score(predict, digits[1])["seen"] == pytest.approx(sampled, abs=1.5)


def test_fashion_mnist(lacking):
    if not mnist.is_at_hand("fashion"):
        lacking("needs Fashion-MNIST")
    train, held_out = mnist.load_digits("fashion")
    assert train.grey.shape == (60_000, 14, 14)
    assert set(np.bincount(held_out.digit)) == {1000}


def test_a_server_that_never_answers_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(mnist, "SILENT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [address])
        assert mnist.find_source() == "sample"
    assert socket.getdefaulttimeout() is None


def test_without_mlxtend_the_sample_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path))
    monkeypatch.setitem(sys.modules, "mlxtend.data", None)
    with pytest.raises(ModuleNotFoundError, match="pip install mlxtend"):
        mnist.load_digits("sample")
