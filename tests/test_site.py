"""The built site in a browser, and the package as an installed wheel."""

import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.chapters
ROOT = Path(__file__).parents[1]
SITE = ROOT / "book" / "_build" / "html"
PAGES = re.findall(r"(?:root|file): (\w+)", (ROOT / "_toc.yml").read_text())


@pytest.fixture(scope="module")
def site():
    builder = Path(sys.executable).with_name("jupyter-book")
    command = [builder, "build", "book", "--all", "--warningiserror", "--keep-going"]
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"CAUSALBOOK_PROFILE": "quick"})
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=SITE)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def page(site):
    program = next(
        filter(None, map(shutil.which, ["chromium", "google-chrome", "chromium-browser"])), None
    )
    if program is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page()
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        yield page


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_clean_and_its_links_lead_somewhere(site, name):
    html = (SITE / f"{name}.html").read_text()
    for litter in (str(ROOT), sys.prefix, str(Path.home()) + "/", "it/s]", "Warning:", "Traceback"):
        assert litter not in html
    links = re.findall(r'(?:href|src)="([^"#?:]+)(?:[#?][^"]*)?"', html)
    assert not [link for link in links if not (SITE / link).exists()]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_renders_offline_wide_and_narrow(site, page, name):
    page.goto(f"{site}/{name}.html")
    page.wait_for_function(
        "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
    )
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (1400, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth + 1")


def test_search_finds_a_chapter(site, page):
    page.goto(f"{site}/search.html?q=backtracking")
    page.wait_for_selector("#search-results a[href*='feature_discovery']")


def test_an_installed_wheel_draws_figure4_and_audits(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-index",
            "--target",
            tmp_path / "site",
            wheel,
        ],
        check=True,
    )
    script = """
import causalbook
from causalbook import plots, results, runs
from causalbook.experiments.figure4 import figure4
from causalbook.worlds.tables import simulate

assert results.RECORD_DIR.parents[1].name == "site" and len(results.recorded("table1"))
assert causalbook.audit(simulate("abrupt", 30_000)).unstable == ["x0"]
plots.figure4(figure4(runs.Runner(1), [0], latent=[0.8, 0.9], steps=100_000)).savefig("figure4.png")
"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    assert (tmp_path / "figure4.png").stat().st_size > 10_000
