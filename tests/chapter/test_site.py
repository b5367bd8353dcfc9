"""The built site in a browser."""

import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import sync_playwright

from causalbook.chapter.pdf import TYPESET, browser_program
from causalbook.names import code_names
from causalbook.parameters import CHAPTERS

pytestmark = pytest.mark.chapters
ROOT = Path(__file__).parents[2]
BUILDER = Path(sys.executable).with_name("jupyter-book")
SITE = ROOT / "book" / "_build" / "html"
PAGES = re.findall(r"(?:root|file): (\w+)", (ROOT / "_toc.yml").read_text())
# The start of each element that runs past the text, or that cuts off its own content.
CLIPPED = """what => {
    const edge = document.querySelector('article.bd-article').getBoundingClientRect().right;
    return [...document.querySelectorAll(`article.bd-article :is(${what})`)]
        .filter(e => e.getBoundingClientRect().right > edge + 1
            || e.scrollWidth > e.clientWidth + 1)
        .map(e => e.innerText.slice(0, 80));
}"""
# With every table scrolled to its start or to its end, the texts of the cells that are not whole:
# cut by a box that clips them, overflowing their own cell, or under another cell.
COVERED = """toEnd => [...document.querySelectorAll('article.bd-article table')].flatMap(table => {
    let [left, right] = [0, innerWidth];
    for (let box = table; box.matches('article *'); box = box.parentElement) {
        box.scrollLeft = toEnd ? box.scrollWidth : 0;
        if (getComputedStyle(box).overflowX === 'visible') continue;
        left = Math.max(left, box.getBoundingClientRect().left);
        right = Math.min(right, box.getBoundingClientRect().right);
    }
    const cells = [...table.querySelectorAll('th, td')].filter(cell => cell.checkVisibility());
    const boxes = cells.map(cell => cell.getBoundingClientRect());
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    return cells.filter((cell, i) => boxes[i].left < left - 1 || boxes[i].right > right + 1
        || cell.scrollWidth > cell.clientWidth + 1
        || boxes.some((other, j) => i !== j && overlap(boxes[i], other)))
        .map(cell => cell.innerText.slice(0, 80));
})"""
# Lines of code that take more than one line of the page.
WRAPPED = """[...document.querySelectorAll('.cell_input pre, .highlight-python pre')]
    .filter(code => !code.closest('.tag_parameters, .cell_output')).flatMap(code => {
        code.style.whiteSpace = 'pre';
        const wraps = code.scrollWidth > code.clientWidth + 1;
        code.style.whiteSpace = '';
        return wraps ? [code.textContent.slice(0, 80)] : [];
    })"""
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
SQUEEZED = """[...document.querySelectorAll('table.dataframe td')]
    .filter(cell => cell.innerText.length > 80 && cell.clientWidth < 120)
    .map(cell => cell.innerText)"""
BARE_FIGURES = """[...document.querySelectorAll('.cell_output img')].filter(image =>
    image.alt.includes('.png') || image.parentElement.href !== image.src
    || !image.parentElement.nextElementSibling?.querySelector('.figure-caption'))
    .map(image => image.src)"""
# Texts whose lightness is close to that of what lies behind them, a gradient's colours included.
FAINT = """() => {
    const colours = css => (css.match(/rgba?\\([^)]*\\)/g) ?? [])
        .map(colour => colour.match(/[\\d.]+/g).map(Number)).filter(c => (c[3] ?? 1) > 0.5);
    const lightness = ([r, g, b]) => 0.3 * r + 0.59 * g + 0.11 * b;
    const behind = e => {
        const style = getComputedStyle(e);
        return colours(style.backgroundColor)[0] ?? colours(style.backgroundImage)[0]
            ?? behind(e.parentElement);
    };
    return [...document.querySelectorAll('article.bd-article :is(p, td, th, caption, dt, pre)')]
        .filter(e => e.innerText.trim() && 90
            > Math.abs(lightness(colours(getComputedStyle(e).color)[0]) - lightness(behind(e))))
        .map(e => e.innerText.slice(0, 80));
}"""


@pytest.fixture(scope="module")
def site(outputs):
    command = [BUILDER, "build", "book", "--all", "--config", "book/_build/executed.yml"]
    command += ["--warningiserror", "--keep-going"]
    log = subprocess.check_output(command, cwd=ROOT, text=True)
    assert log.count("Using cached notebook") == len(CHAPTERS)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=SITE)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def page(site, lacking):
    program = browser_program()
    if program is None:
        lacking("needs Chromium or Chrome on PATH")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page()
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        yield page


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.evaluate(TWO_FRAMES)  # in which the tables are measured, and then stacked
    page.wait_for_function("document.documentElement.scrollWidth <= innerWidth + 1")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_clean_and_its_links_lead_somewhere(site, name):
    html = (SITE / f"{name}.html").read_text()
    for litter in (str(ROOT), sys.prefix, str(Path.home()) + "/", "it/s]", "Warning:", "Traceback"):
        assert litter not in html
    links = re.findall(r'(?:href|src)="([^"#?:]+)(?:[#?][^"]*)?"', html)
    assert not [link for link in links if not (SITE / link).exists()]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_renders_offline_wide_narrow_and_dark(site, page, name):
    page.goto(f"{site}/{name}.html")
    page.wait_for_function(TYPESET)
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(BARE_FIGURES) == []
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for media, width, what in [
        ("screen", 1280, "table, div.math mjx-container"),
        ("screen", 390, "table, pre, .moving"),
        ("print", 680, "table, pre"),  # the width of A4's text
    ]:
        page.emulate_media(media=media)
        resize(page, width)
        assert page.evaluate(CLIPPED, what) == [], (media, width)
        if width == 390:
            assert page.evaluate(COVERED, False) == page.evaluate(COVERED, True) == []
        if width == 1280:
            assert page.evaluate(WRAPPED) == []
            assert page.locator("table.stacked").count() == 0
    page.emulate_media(media="screen")
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    for width in (390, 1280):
        resize(page, width)
        assert page.evaluate(FAINT) == [], width
        assert page.evaluate(SQUEEZED) == [], width


def test_a_stacked_table_keeps_every_label_and_a_scrolling_one_would_be_caught(site, page):
    resize(page, 390)
    page.goto(f"{site}/feature_discovery.html")
    page.evaluate(TWO_FRAMES)
    table = page.locator("#table-3 table.stacked", has_text="published").first
    row = table.locator("tbody tr", has_text="Oracle IRM, rule 1")
    columns = row.locator("td").evaluate_all("cells => cells.map(cell => cell.dataset.column)")
    sources = "this run", "recorded", "published"
    assert columns == [f"{source}: {value}" for source in sources for value in ("seen", "unseen")]

    page.goto(f"{site}/spurious_features.html")
    page.add_style_tag(content="table.dataframe:not(.stacked) { min-width: 500px }")
    page.evaluate(TWO_FRAMES)
    grouped = page.locator("table.stacked").last.locator("tbody tr")
    labels = [row.locator("th:visible").all_inner_texts() for row in grouped.all()]
    assert len(labels) == 6 and {len(pair) for pair in labels} == {2}
    assert labels[0][0] == labels[1][0] != labels[2][0]

    unstack = "document.querySelectorAll('table').forEach(table => table.className = 'dataframe')"
    assert page.evaluate(f"() => {{ {unstack}; return ({COVERED})(true) }}")


def test_the_verdicts_fit_a_phone_and_dark_mode_prints_in_black(site, page):
    page.goto(f"{site}/scorecard.html")
    resize(page, 390)
    assert page.evaluate(CLIPPED, ".cell_output table.table") == []
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    colour = "text => getComputedStyle(text).color"
    caption, prose = (page.eval_on_selector(s, colour) for s in (".figure-caption", "section > p"))
    assert caption == prose
    page.emulate_media(media="print")
    colours = "texts => texts.map(text => getComputedStyle(text).color)"
    assert set(page.eval_on_selector_all("article :is(p, td, h1, pre span)", colours)) == {
        "rgb(0, 0, 0)"
    }
    page.emulate_media(media="screen")


def test_no_page_shows_a_methods_code_name(site):
    codes = "|".join(code for code in code_names()["in files"] if "_" in code)
    for name in CHAPTERS:
        page = (SITE / f"{name}.html").read_text()
        page = re.sub(r"<th>v</th>\s*<th>v_iid</th>", "", page)  # the columns of a learner's report
        assert not re.findall(rf"<t[hd][^>]*>({codes})<", page)


def test_a_chapter_reads_in_jupyterlab_and_its_figure_moves(page, tmp_path):
    notebook = nbformat.read(ROOT / "book" / "spurious_features.ipynb", 4)
    show = 'from causalbook.plots import moving\nmoving.figure("gating")'
    notebook.cells.insert(0, nbformat.v4.new_code_cell(show))
    nbformat.write(notebook, tmp_path / "spurious_features.ipynb")
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("RUNTIME", "CONFIG")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly", tmp_path]
    with subprocess.Popen(
        command, env=os.environ | folders, stderr=subprocess.PIPE, text=True
    ) as lab:
        try:
            address = next(
                filter(None, (re.search(r"http://127\S+/lab\?\S+", line) for line in lab.stderr))
            )
            tab = page.context.browser.new_page(viewport={"width": 1280, "height": 4000})
            tab.goto(address[0].replace("/lab?", "/lab/tree/spurious_features.ipynb?"))
            tab.wait_for_selector(".jp-Notebook .myst .katex", timeout=120_000)
            text = tab.inner_text(".jp-Notebook")
            assert "Welford's method" in text.replace("’", "'")
            assert not re.findall(r"\{cite|\{eq\}|\$\$|\(running-mean\)", text)

            tab.set_default_timeout(120_000)
            tab.get_by_text("| Idle").wait_for()
            tab.locator(".jp-CodeCell .cm-content").first.press("Control+Enter")
            tab.locator("moving-gating [name=gates]").press("Space")
            tab.locator("moving-gating [name=noise]").press("ArrowLeft")
            tab.wait_for_selector("moving-gating label b:text('20%')")
            tab.wait_for_selector("moving-gating [role=status]:has-text('red, green')")
            tab.close()
        finally:
            lab.terminate()


def test_a_page_prints_as_a_pdf(page, tmp_path):
    """As ``make pdf`` does with the one-page site."""
    pdf = tmp_path / "book.pdf"
    command = [sys.executable, "-m", "causalbook.chapter.pdf", SITE / "feature_selection.html", pdf]
    subprocess.run(command, check=True)
    assert pdf.read_bytes().startswith(b"%PDF")
    assert b"/Title (Exercises)" in pdf.read_bytes()  # its outline


def test_search_finds_a_chapter_and_quotes_only_its_text(site, page):
    page.goto(f"{site}/search.html?q=Table+3")
    page.wait_for_selector("#search-results a[href*='feature_discovery']")
    page.goto(f"{site}/search.html?q=colour+lies")
    excerpt = page.inner_text("#search-results li:has(a[href='benchmark.html']) .context")
    assert "The question" in excerpt
    assert not re.findall(r"\.ipynb|\.pdf|Contents|Download|Show code", excerpt)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_links_to_its_parameters_and_its_api_and_downloads_in_plain_markdown(site, name):
    html = (SITE / f"{name}.html").read_text()
    [bar] = re.findall(r'<nav class="chapter-links".*?</nav>', html)
    links = re.findall(r'href="(\w+\.html)#([\w.-]+)"', bar)
    assert links[0][0] == "parameters.html" and 'href="api.html"' in bar
    assert all(f'id="{anchor}"' in (SITE / page).read_text() for page, anchor in links)
    if name == "spurious_features":
        assert ("api.html", "causalbook.selection.OnlineLearner") in links

    for folder in ("_sources", "_sources/student"):
        assert f'href="{folder}/{name}.ipynb"' in bar
        notebook = nbformat.read(SITE / folder / f"{name}.ipynb", 4)
        nbformat.validate(notebook)
        text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        assert not re.findall(r"\{[\w:]+\}`|:::|```\{|\$\$ \(|\]\((?!https://|file://)", text)
        assert ("<summary>Solution" in text) == (folder == "_sources")
        numbers = re.findall(r'class="eqno">\((\d+)\)', html)
        assert re.findall(r"\\tag\{(\d+)\}", text) == numbers


def test_the_scorecard_links_to_the_very_table(site):
    links = re.findall(r'href="(\w+\.html)#([\w-]+)"', (SITE / "scorecard.html").read_text())
    assert ("feature_discovery.html", "table-3") in links
    assert all(f'id="{anchor}"' in (SITE / name).read_text() for name, anchor in links)


def test_the_api_keeps_underscores_and_copies_code_alone(site, page):
    page.goto(f"{site}/api.html")
    assert "directions_" in page.locator("dd strong").all_inner_texts()
    page.evaluate("addEventListener('copy', event => window.copied = event.target.value)")
    page.locator(".doctest .copybtn").first.dispatch_event("click")
    code = page.evaluate("copied")
    assert "import" in code and ">>>" not in code
    exec(code, {})


def test_a_solution_is_printed_whole_or_not_at_all(site, page):
    page.goto(f"{site}/introduction.html")
    page.emulate_media(media="print")
    assert page.locator(".admonition.dropdown:visible").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.locator(".admonition.dropdown:visible").count() == 2
    page.emulate_media(media="screen")


def test_jupyter_book_alone_executes_a_chapter_and_links_to_a_known_repository(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("CAUSALBOOK_REPOSITORY", "https://github.com/owner/name")
    monkeypatch.setenv("CAUSALBOOK_REVISION", "v1")
    for name in ("_config.yml", "references.bib", "introduction.ipynb"):
        shutil.copy(ROOT / "book" / name, tmp_path)
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: introduction")
    subprocess.run([BUILDER, "build", tmp_path], check=True, capture_output=True)
    built = tmp_path / "_build" / "html"
    html = (built / "introduction.html").read_text()
    assert "winter: outline" in html
    colab = "https://colab.research.google.com/github/owner/name/blob/colab-notebooks"
    assert f'"{colab}/introduction.ipynb">Open in Colab' in html
    assert f'"{colab}/student/introduction.ipynb"' in html
    assert '"https://github.com/owner/name/blob/v1/book/introduction.ipynb">Source' in html
    download = (built / "_sources" / "introduction.ipynb").read_text()
    assert "git+https://github.com/owner/name@v1" in download
    assert (tmp_path / "outputs" / "introduction" / "figure1.png").exists()


def test_a_macs_browser_is_found(tmp_path, monkeypatch):
    program = tmp_path / "Applications/Chromium.app/Contents/MacOS/Chromium"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    for variable in ("HOME", "PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert "Contents/MacOS" in browser_program()
