"""The moving figures compute what the package does, and do what their prompts say."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect, sync_playwright
from scipy.optimize import minimize

from causalbook.chapter.pdf import browser_program
from causalbook.invariance import penalties
from causalbook.plots import moving
from causalbook.selection import OnlineLearner
from causalbook.worlds.mdp import ColoredMDP

# One worker has them all, so that one browser is started.
pytestmark = [pytest.mark.chapters, pytest.mark.xdist_group("moving")]
FOLDER = Path(moving.__file__).parent
LEARN = """([digits, greens, labels, hasGates]) => {
    const learner = new Learner(hasGates);
    labels.forEach((label, t) => learner.learn({digit: digits[t], colour: 10 + greens[t], label}));
    const {weights, evidence, shutAt} = learner;
    const scores = {seen: accuracy(learner, 0.85, 0.25), unseen: accuracy(learner, 0.1, 0.25)};
    return {weights: [...weights], evidence, shutAt, scores};
}"""
# The step at which each feature is shut, and the two accuracies, in the runs that "New run" gives.
RUNS = """([settings, seeds]) => seeds.map(seed => {
    const run = new Run(settings, seed);
    run.advance(STEPS);
    return {shutAt: run.learner.shutAt, evidence: run.learner.evidence, ...run.accuracies()};
})"""
USUAL = {"latents": [0.8, 0.9], "stay": 10_000, "noise": 0.25, "gates": True, "shuffled": False}


@pytest.fixture(scope="module")
def browser(lacking):
    program = browser_program()
    if program is None:
        lacking("needs Chromium or Chrome on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def scripts(browser):
    """An empty page, in which the names of a figure's scripts can be used."""
    page = browser.new_page()

    def load(name):
        for file in ("drawing.js", f"{name}_model.js", f"{name}_view.js"):
            page.add_script_tag(path=FOLDER / file)
        return page

    yield load
    page.close()


@pytest.fixture
def figure(browser, tmp_path):
    """A figure in a file of its own, on a phone with no network."""
    context = browser.new_context(viewport={"width": 390, "height": 844}, offline=True)
    errors = []

    def load(name, **media):
        file = tmp_path / "figure.html"
        file.write_text(f"<meta charset=utf-8>{moving.as_html(name)}", encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.emulate_media(**media)
        page.goto(file.as_uri())
        return page

    yield load
    context.close()
    assert not errors


@pytest.mark.parametrize(
    ("latent", "has_gates"), [((0.8, 0.9), True), ((0.85, 0.85), True), ((0.8, 0.9), False)]
)
def test_the_learner_is_the_packages(scripts, latent, has_gates):
    world = ColoredMDP(latent, seed=3)
    steps = world.draw(125_000)  # by when the third frozen copy has been judged
    stream = [each.tolist() for each in (steps.digit, steps.green, steps.label)]
    ours = scripts("gating").evaluate(
        f"text => ({LEARN})(JSON.parse(text))", json.dumps([*stream, has_gates])
    )
    theirs = OnlineLearner("simple" if has_gates else None).fit(steps.one_hot(), steps.label)

    assert ours["weights"][-1] == pytest.approx(theirs.intercept_, abs=1e-6)
    is_open = theirs.gates_ == 1
    np.testing.assert_allclose(
        np.array(ours["weights"][:-1])[is_open], theirs.weights_[is_open], atol=1e-6
    )
    assert ours["scores"] == pytest.approx(world.score_one_hot(theirs.predict))
    shut = [feature for feature, step in enumerate(ours["shutAt"]) if step]
    assert shut == ([10, 11] if has_gates and latent[0] != latent[1] else [])
    if has_gates:
        report = theirs.report()
        assert [step or 0 for step in ours["shutAt"]] == report.shut_at.fillna(0).tolist()
        for name in ("ratio", "threshold"):
            found = [each[name] for each in ours["evidence"]]
            np.testing.assert_allclose(found, report[name], rtol=1e-4)


def test_the_world_is_the_packages(scripts):
    draw = """JSON.stringify(
        drawExamples(200000, {latents: [0.7, 0.95], stay: 100, noise: 0.2}, randomNumbers(1))
        .map(example => [example.digit, example.colour - 10, example.label, example.latent]))"""
    ours = np.transpose(json.loads(scripts("gating").evaluate(draw)))
    theirs = np.array(ColoredMDP([0.7, 0.95], switch=0.01, noise=0.2).draw(200_000)[:4], float)

    def shares(digit, green, label, latent):
        advances = [np.mean(np.diff(digit) % 10 == by) for by in range(10)]
        agreement = [np.mean((green == label)[latent == value]) for value in (0.7, 0.95)]
        switches = 10 * np.mean(np.diff(latent) != 0)
        return [*advances, *agreement, switches, np.mean((digit >= 5) == label)]

    np.testing.assert_allclose(shares(*ours), shares(*theirs), atol=0.01)


def test_without_gates_colour_alone_is_restless_and_misleads(scripts):
    for run in scripts("gating").evaluate(RUNS, [USUAL | {"gates": False}, [1, 2, 3]]):
        assert (run["seen"], run["unseen"]) == pytest.approx((85, 10))
        ratios = [each["ratio"] for each in run["evidence"]]
        assert min(ratios[10:]) > 10 and max(ratios[:10]) < 3


def test_the_gates_shut_both_colours_within_ten_seconds_of_play(scripts):
    page = scripts("gating")
    for run in page.evaluate(RUNS, [USUAL, list(range(1, 11))]):
        assert not any(run["shutAt"][:10])
        assert max(run["shutAt"][10:]) <= 10 * page.evaluate("STEPS_A_SECOND")
        assert (run["seen"], run["unseen"]) == pytest.approx((75, 75))


@pytest.mark.parametrize(
    "change", [{"latents": [0.85, 0.85]}, {"shuffled": True}, {"stay": 10}, {"stay": 10**6}]
)
def test_gating_fails_where_the_prompts_say(scripts, change):
    for run in scripts("gating").evaluate(RUNS, [USUAL | change, [1, 2, 3]]):
        assert not any(run["shutAt"]) and run["unseen"] == pytest.approx(10)


def test_the_first_figure_plays_by_keyboard_and_prints_a_finished_run(figure):
    page = figure("gating", reduced_motion="reduce")
    status = page.get_by_role("status")
    expect(status).to_contain_text("85% seen and 10% unseen")
    expect(page.locator("[name=play]")).to_have_text("New run")  # nothing moves unasked
    for key in ["Tab", "Tab", "Tab", "ArrowLeft", "Tab", "Space"]:  # less noise, and the gates
        page.keyboard.press(key)
    expect(status).to_contain_text("red, green", timeout=120_000)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    assert page.pdf().startswith(b"%PDF")
    expect(status).to_contain_text("80% seen and 80% unseen")
    for key in ["Tab", "Tab", "Space"]:
        page.keyboard.press(key)
    expect(page.get_by_role("img", name="From the unseen world")).to_be_visible()
    page.emulate_media(media="print")
    assert page.locator("svg:visible").count() == 4 and not page.locator("input:visible").count()


def test_the_first_figure_starts_when_it_is_seen_and_pauses(figure):
    page = figure("gating")
    page.locator(".pair").scroll_into_view_if_needed()
    page.get_by_role("button", name="Pause").click()
    still = page.inner_html(".pair")
    page.wait_for_timeout(100)
    assert page.inner_html(".pair") == still
    page.get_by_role("button", name="Play").click()
    page.wait_for_function(
        "still => document.querySelector('.pair').innerHTML !== still", arg=still
    )


def two_bits(e):
    """The two bits, as ±1, of 400 examples with the label 1, in their exact proportions."""
    digit = np.repeat([1.0, -1.0], [3, 1])
    colour = np.repeat([1.0, -1.0], [100 - round(100 * e), round(100 * e)])
    return torch.tensor(list(itertools.product(digit, colour)))


@pytest.mark.parametrize("environments", [[0.1, 0.2], [0.05, 0.45], [0.14, 0.16]])
@pytest.mark.parametrize(("method", "penalty"), [("IRM", penalties.irm), ("V-REx", penalties.vrex)])
def test_the_weights_minimise_the_packages_loss(scripts, environments, method, penalty):
    page = scripts("penalties")
    path = page.evaluate("([method, e]) => path(method, e, LAMBDAS)", [method, environments])
    inputs = [two_bits(e) for e in environments]
    labels = [torch.ones(len(X), dtype=X.dtype) for X in inputs]

    def loss(w, weight):
        logits = [X @ torch.tensor(w) for X in inputs]
        return float(penalties.risks(logits, labels).mean() + weight * penalty(logits, labels))

    for weight, w in list(zip(page.evaluate("LAMBDAS"), path, strict=True))[::4]:
        best = minimize(loss, [1.0, 1.0], weight, "Nelder-Mead", options={"fatol": 1e-10})
        np.testing.assert_allclose(w, best.x, atol=0.002)


def least_lambda_that_leaves_colour(page):
    """Raise λ from 0 by keyboard, until both penalised methods score 75% in the test."""
    slider = page.get_by_role("slider", name="The penalty")
    slider.press("Home")
    for _ in range(17):
        status = page.get_by_role("status").inner_text()
        if "ERM 10%, IRM 75%, V-REx 75%" in status:
            return slider.get_attribute("aria-valuetext")
        slider.press("ArrowRight")
    return None


def test_the_second_figure_does_what_its_prompts_say(figure):
    page = figure("penalties")
    assert least_lambda_that_leaves_colour(page) == "50"
    page.locator("[name=penalty]").press("End")
    assert page.inner_html(".pair").count("digit 1.10, colour 0.00") == 2
    needed = {("0.14", "0.16"): "1,000", ("0.05", "0.25"): "10", ("0.15", "0.15"): None}
    for (first, second), weight in needed.items():
        page.locator("[name=first]").fill(first)
        page.locator("[name=second]").fill(second)
        assert least_lambda_that_leaves_colour(page) == weight
    expect(page.get_by_role("status")).to_contain_text("ERM 10%, IRM 10%, V-REx 10%")
