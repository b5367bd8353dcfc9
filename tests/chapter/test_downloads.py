"""A chapter's download, and the repository that it may name."""

import importlib.util
from pathlib import Path

import nbformat
import pytest

from causalbook.chapter.downloads import Equation, readable
from causalbook.chapter.repository import Repository, known_repository

BOOK = Path(__file__).parents[2] / "book"
MYST = """# Here

$$
a = b
$$ (near)

Equations {eq}`near` and {eq}`far` [hold](notation.md#the-task), as [others](https://example.org).

:::{admonition} Solution
:class: dropdown
It is $\\alpha$.
:::"""
EQUATIONS = {"near": Equation(7, "Here"), "far": Equation(2, "There")}


def plain(repository):
    source = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(MYST)])
    return readable(source, EQUATIONS, repository).cells[0].source


def test_myst_becomes_plain_markdown():
    text = plain(None)
    assert "$$\na = b\n\\tag{7}\n$$\n" in text
    assert "Equations (7) and (2) of “There” <i>hold</i>, as [others](https://example.org)" in text
    assert text.endswith("<details><summary>Solution</summary>\n\nIt is $\\alpha$.\n\n</details>")
    known = Repository("https://example.org/book.git", "v1")
    assert "[hold](https://example.org/book/blob/v1/book/notation.md)" in plain(known)
    assert known.colab("introduction.ipynb") is None


def test_without_an_address_none_is_invented_and_a_download_says_what_to_do(monkeypatch):
    monkeypatch.delenv("CAUSALBOOK_REPOSITORY", raising=False)
    source = nbformat.read(BOOK / "introduction.ipynb", 4)
    download = readable(source, {}, known_repository())
    assert "://" not in nbformat.writes(download)
    exec(download.cells[1].source, {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install"):
        exec(download.cells[1].source, {})


@pytest.mark.parametrize(
    ("address", "revision"),
    [
        ("https://me:secret@example.org/book", "v1"),
        ("owner/name", "v1"),
        ('https://example.org/book"; ls', "v1"),
        ("https://example.org/book", "$(ls)"),
    ],
)
def test_an_address_that_cannot_be_published_is_refused(address, revision, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_REPOSITORY", address)
    monkeypatch.setenv("CAUSALBOOK_REVISION", revision)
    with pytest.raises(ValueError, match="CAUSALBOOK_RE") as refusal:
        known_repository()
    assert "secret" not in str(refusal.value)
