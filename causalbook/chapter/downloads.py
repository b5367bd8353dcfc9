"""A chapter for any Jupyter or Colab, with its solutions folded away or, for students, left out.

A chapter's source is in MyST, a Markdown that only the site and an extension of JupyterLab read.
"""

import copy
import re
from collections.abc import Mapping
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode

from causalbook.chapter.repository import Repository

_LABELLED_EQUATION = re.compile(r"\n\$\$ \(([\w-]+)\)")  # the group is its label
_EQUATION_REFERENCE = re.compile(r"\{eq\}`([\w-]+)`")
# The groups are the link's text and the page's file. Any anchor is the site's own, and is dropped.
_LINK_TO_A_PAGE = re.compile(r"\[([^\[\]]+)\]\((\w+\.(?:md|ipynb))(?:#[\w-]+)?\)")
_LINK_WITHIN_THE_PAGE = re.compile(r"\[([^\[\]]+)\]\(#[\w-]+\)")  # Jupyter has other anchors
_WRITTEN_SOLUTION = re.compile(r":::\{admonition\} Solution\n:class: dropdown\n(.*?)\n:::", re.S)
_EXERCISE = re.compile(r"^\*\*\d+\.\*\* ", re.M)
_SCAFFOLD = re.compile(r"\s*```python\n(.*?)\n```", re.S)

_IF_MISSING = 'from importlib.util import find_spec\n\nif find_spec("causalbook") is None:\n    '
_INSTALL = '%pip install --quiet "{requirement}"'
_EXPLAIN = "raise ImportError('In a clone of the book, run: pip install \".[chapters]\"')"
_FOR_STUDENTS = (
    "Run the chapter first. Then replace each `...` with your own code, and run the folded cell "
    "*Check* below it, which says whether you are right."
)
_YOUR_WORDS = "*Your answer in words:*"


class Equation(NamedTuple):
    """An equation's number on the site, and the title of the page that holds it."""

    number: int
    page: str


def title(notebook: NotebookNode) -> str:
    """The heading with which a chapter starts."""
    return notebook.cells[0].source.splitlines()[0].removeprefix("# ")


def _plain_markdown(
    text: str, page: str, equations: Mapping[str, Equation], repository: Repository | None
) -> str:
    """Some MyST of the page with the title ``page``, as the Markdown that every Jupyter reads."""

    def tag(match: re.Match) -> str:
        return f"\n\\tag{{{equations[match[1]].number}}}\n$$"

    def reference(match: re.Match) -> str:
        equation = equations[match[1]]
        if equation.page == page:
            return f"({equation.number})"
        return f"({equation.number}) of “{equation.page}”"

    def link(match: re.Match) -> str:
        words, file_name = match.groups()
        if repository is None:  # a download has no neighbours, so the link would lead nowhere
            return f"<i>{words}</i>"
        return f"[{words}]({repository.source(file_name)})"

    text = _LABELLED_EQUATION.sub(tag, text)
    text = _EQUATION_REFERENCE.sub(reference, text)
    text = _LINK_TO_A_PAGE.sub(link, text)
    text = _LINK_WITHIN_THE_PAGE.sub(r"<i>\1</i>", text)
    return _WRITTEN_SOLUTION.sub(r"<details><summary>Solution</summary>\n\n\1\n\n</details>", text)


def _has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def _fold_in_colab(cell: NotebookNode) -> None:
    """Show only a cell's first line, which is a comment. JupyterLab has its own flag for that."""
    cell.source = cell.source.replace("# ", "# @title ", 1)
    cell.metadata["cellView"] = "form"


def _setup_cell(repository: Repository | None) -> NotebookNode:
    """A cell that installs the package where it is missing, or says how to."""
    remedy = _INSTALL.format(requirement=repository.requirement) if repository else _EXPLAIN
    return nbformat.v4.new_code_cell(_IF_MISSING + remedy, id="setup")


def readable(
    source: NotebookNode, equations: Mapping[str, Equation], repository: Repository | None
) -> NotebookNode:
    """The whole chapter, which sets itself up, with its solutions and checks folded."""
    notebook = copy.deepcopy(source)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _plain_markdown(cell.source, title(source), equations, repository)
        elif _has_tag(cell, "solution") or _has_tag(cell, "check"):
            _fold_in_colab(cell)
    notebook.cells.insert(1, _setup_cell(repository))
    return notebook


def _to_fill_in(exercise: NotebookNode) -> list[NotebookNode]:
    """An exercise as its question, its scaffold as a cell to run, and room for an answer."""
    question = _SCAFFOLD.sub("", exercise.source)
    question = question.replace("## Exercises", f"## Exercises\n\n{_FOR_STUDENTS}")
    code = "\n\n".join(_SCAFFOLD.findall(exercise.source))
    return [
        nbformat.v4.new_markdown_cell(question, id=exercise.id),
        nbformat.v4.new_markdown_cell(_YOUR_WORDS, id=f"{exercise.id}-words"),
        nbformat.v4.new_code_cell(code, id=f"{exercise.id}-code", metadata={"tags": ["blank"]}),
    ]


def without_solutions(source: NotebookNode) -> NotebookNode:
    """A chapter's source with a blank in place of each solution. The checks stay."""
    notebook = copy.deepcopy(source)
    cells = []
    for cell in notebook.cells:
        is_text = cell.cell_type == "markdown"
        if is_text and _EXERCISE.search(cell.source):
            cells += _to_fill_in(cell)
        elif not _has_tag(cell, "solution") and not _WRITTEN_SOLUTION.search(cell.source):
            cells.append(cell)
    notebook.cells = cells
    return notebook
