"""The LaTeX tables, compiled by pdflatex with no package but booktabs."""

import shutil
import string
import subprocess
import sys

import pandas as pd
import pytest

from causalbook.chapter import Chapter, latex


@pytest.fixture
def compile_tables(tmp_path, lacking):
    def run(paths):
        if not shutil.which("pdflatex"):
            lacking("compiling a table needs pdflatex, with booktabs")
        assert paths and all(path.read_text().isascii() for path in paths)
        tables = [path.read_text() + r"\newpage" for path in paths]
        start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "paper.tex").write_text("\n".join([start, *tables, r"\end{document}"]))
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert "Missing character" not in (tmp_path / "paper.log").read_text()

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("α = 0.9, ℓ₂", r"$\alpha$ = 0.9, $\ell$\textsubscript{2}"),
        ("10⁻⁴", r"10\textsuperscript{$-$}\textsuperscript{4}"),
        ("Kıcıman é e\N{COMBINING ACUTE ACCENT}", r"K\i{}c\i{}man \'{e} \'{e}"),
        (r"\input{x} < 5%", r"\textbackslash{}input\{x\} \textless{} 5\%"),
        ("[a]\n--b", "{}[a] -{}-b"),
        ("中", "{}[U+4E2D]"),
    ],
)
def test_text_is_printed_as_it_reads(text, expected):
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name=text))
    assert latex.tabular(table).count(expected) == 4


def test_any_text_in_a_users_table_compiles(tmp_path, compile_tables):
    """Every character of the common scripts and signs, and a sample of all the others."""
    codes = [*range(0x500), *range(0x1E00, 0x2300), *range(0x2300, sys.maxunicode, 997)]
    surrogates = range(0xD800, 0xE000)  # no text holds these
    characters = "".join(chr(code) for code in codes if code not in surrogates)
    lines = [characters[start : start + 40] for start in range(0, len(characters), 40)]
    table = pd.DataFrame({"β_1": [*string.punctuation, *lines], "seed": 0, "{λ^": 1.0})
    chapter = Chapter("introduction", {"out_dir": tmp_path})
    chapter.compare("mine", table, ["β_1"], ["{λ^"])
    chapter.finish()
    compile_tables([tmp_path / "mine.tex"])


@pytest.mark.chapters
def test_every_table_of_the_book_compiles(outputs, compile_tables):
    compile_tables(sorted(outputs.glob("*/*.tex")))
