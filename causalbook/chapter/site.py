"""A Sphinx extension for what every chapter's page has: its links, downloads and figures' texts.

Sphinx sets the arguments of the functions that :func:`setup` hands to it.
"""

import html
import os
import re
import shutil
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from docutils.parsers.rst import Directive
from nbformat import NotebookNode

from causalbook.chapter import downloads
from causalbook.chapter.repository import Repository, known_repository
from causalbook.parameters import CHAPTERS
from causalbook.plots import moving

# A caption as Chapter.figure writes it. The group is its first sentence, which ends at a full stop
# before a capital letter or a closing tag.
_CAPTION = re.compile(r'<p class="figure-caption">(?:<em>)?(.*?\.)(?: [A-Z]|<)')
# A name that a chapter takes from the package, as in "from causalbook.x import a, b".
_IMPORTED = re.compile(r"from causalbook\S* import (\([^)]*\)|.*)|causalbook\.(\w+)\(")
_DOWNLOADS = "_sources"  # the theme's own button downloads from here
_STUDENT = "student"


class MovingFigure(Directive):
    """The directive ``moving-figure``, for a page that is no notebook. It takes a figure's name."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        """The figure, with its script."""
        return [nodes.raw("", moving.as_html(self.arguments[0]), format="html")]


def _add_alternative_text(app: Any, page: nodes.document, page_name: str) -> None:
    """Describe each image on a page by the first sentence of the caption that follows it."""
    for image in page.findall(nodes.image):
        following = image.next_node(descend=False, siblings=True)
        if not isinstance(following, nodes.raw):
            continue
        caption = _CAPTION.match(following.astext())
        if caption:
            image["alt"] = html.unescape(caption.group(1))


def _read(app: Any, chapter: str) -> NotebookNode:
    return nbformat.read(Path(app.srcdir, f"{chapter}.ipynb"), as_version=4)


def _ways_to_run(chapter: str, repository: Repository | None) -> dict[str, str | None]:
    """The words and the address of each link to a chapter's files. An unknown one is ``None``."""
    whole = f"{chapter}.ipynb"
    for_students = f"{_STUDENT}/{whole}"
    return {
        "Open in Colab": repository and repository.colab(whole),
        "Download": f"{_DOWNLOADS}/{whole}",
        "Student copy": f"{_DOWNLOADS}/{for_students}",
        "Student copy in Colab": repository and repository.colab(for_students),
        "Source": repository and repository.source(whole),
    }


def _entries_in_api(app: Any, notebook: NotebookNode) -> dict[str, str]:
    """The address of each class or function that a chapter imports and the API page describes."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    imported = " ".join(names + called for names, called in _IMPORTED.findall(code))
    used = set(re.findall(r"\w+", imported))
    entries = {}
    for full_name, entry in app.env.get_domain("py").objects.items():
        name = full_name.rpartition(".")[2]
        if name in used and entry.objtype in ("class", "function"):
            entries[name] = f"{entry.docname}.html#{entry.node_id}"
    return dict(sorted(entries.items()))


def _link(words: str, address: str) -> str:
    attribute = " download" if address.startswith(_DOWNLOADS) else ""
    return f'<a href="{html.escape(address)}"{attribute}>{words}</a>'


def _add_links(app: Any, page: nodes.document, page_name: str) -> None:
    """Put links under a chapter's title: to run it, to its parameters, and to the API it uses."""
    if page_name not in CHAPTERS:
        return
    notebook = _read(app, page_name)
    addresses = _ways_to_run(page_name, known_repository())
    # The Parameters page heads each chapter's section with that chapter's title.
    addresses["Parameters"] = f"parameters.html#{nodes.make_id(downloads.title(notebook))}"
    addresses["API"] = "api.html"
    buttons = [_link(words, address) for words, address in addresses.items() if address]
    entries = [_link(name, address) for name, address in _entries_in_api(app, notebook).items()]
    uses = f"<p>Uses {', '.join(entries)}.</p>" if entries else ""
    bar = f'<nav class="chapter-links" aria-label="This chapter">{" ".join(buttons)}{uses}</nav>'
    heading = page.next_node(nodes.title)
    heading.parent.insert(heading.parent.index(heading) + 1, nodes.raw("", bar, format="html"))


def _equations(app: Any) -> dict[str, downloads.Equation]:
    """Each labelled equation's number, as the site shows it, and its page."""
    equations = {}
    for label, (page, _) in app.env.get_domain("math").equations.items():
        [number] = app.env.toc_fignumbers[page]["displaymath"][nodes.make_id(f"equation-{label}")]
        equations[label] = downloads.Equation(number, app.env.titles[page].astext())
    return equations


def _write_downloads(app: Any, error: Exception | None) -> None:
    """Replace Sphinx's copy of each chapter's source by a readable one, and add a student's."""
    if error is not None or app.builder.name != "html":
        return
    folder = Path(app.outdir, _DOWNLOADS)
    (folder / _STUDENT).mkdir(parents=True, exist_ok=True)
    equations = _equations(app)
    for chapter in app.env.found_docs & CHAPTERS.keys():
        source = _read(app, chapter)
        copies = {folder: source, folder / _STUDENT: downloads.without_solutions(source)}
        for place, notebook in copies.items():
            download = downloads.readable(notebook, equations, known_repository())
            nbformat.write(download, place / f"{chapter}.ipynb")
    shutil.make_archive(str(folder / _STUDENT), "zip", folder, _STUDENT)


def setup(app: Any) -> dict[str, bool]:
    """Join the build. Sphinx calls this for each extension that ``_config.yml`` lists."""
    os.environ["TQDM_DISABLE"] = "1"  # a page shows a chapter's warnings, but not its progress
    known_repository()  # a bad address stops the build now, and not at its end
    app.add_directive("moving-figure", MovingFigure)
    # Outputs are chosen among their formats only as a page is written.
    app.connect("doctree-resolved", _add_alternative_text)
    app.connect("doctree-resolved", _add_links)
    app.connect("build-finished", _write_downloads)
    return {"parallel_read_safe": True}
