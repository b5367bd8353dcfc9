"""Each exercise's check passes on its solution and fails on its blank."""

import ast
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest

from causalbook.chapter.downloads import without_solutions
from causalbook.chapter.exercises import NotYetRight, expect
from causalbook.parameters import CHAPTERS

BOOK = Path(__file__).parents[2] / "book"
SOURCES = {name: nbformat.read(BOOK / f"{name}.ipynb", 4) for name in CHAPTERS}


def tagged(notebook, tag):
    return [cell.source for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


EXERCISES = [
    (name, number)
    for name, source in SOURCES.items()
    for number in range(1, len(tagged(source, "solution")) + 1)
]


def run(statements, names):
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)


def without_the_chapters_results(name):
    """A chapter's imports and plain versions. A check that needs no more fits any parameters."""
    names = {}
    for cell in without_solutions(SOURCES[name]).cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "code" and not {"blank", "check"} & set(tags):
            statements = ast.parse(cell.source).body
            imports = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
            run(statements if "plain" in tags else imports, names)
    return names


def defined_by(statement):
    if isinstance(statement, ast.Assign):
        return ast.unparse(statement.targets[0])
    return getattr(statement, "name", None)


@pytest.mark.chapters
@pytest.mark.parametrize(("name", "number"), EXERCISES)
def test_a_check_fails_on_the_blank_and_passes_on_the_solution(name, number, capsys):
    blank = tagged(without_solutions(SOURCES[name]), "blank")[number - 1]
    solution = tagged(SOURCES[name], "solution")[number - 1]
    check = tagged(SOURCES[name], "check")[number - 1]
    names = without_the_chapters_results(name)

    exec(blank, names)
    with pytest.raises(NotYetRight, match="still blank"):
        exec(check, names)
    assert "Right" not in capsys.readouterr().out

    # What follows the answer in a solution shows it on the chapter's results.
    asked = {defined_by(each) for each in ast.parse(blank).body if "..." in ast.unparse(each)}
    statements = ast.parse(solution).body
    last = max(i for i, each in enumerate(statements) if defined_by(each) in asked - {None})
    run(statements[: last + 1], names)
    exec(check, names)
    assert "Right" in capsys.readouterr().out


def test_a_student_copy_has_no_solution_and_needs_nothing_from_one(tmp_path):
    for name, source in SOURCES.items():
        copy = without_solutions(source)
        text = "\n".join(cell.source for cell in copy.cells)
        assert "Solution" not in text
        for cell in source.cells:
            if "{admonition} Solution" in cell.source:
                assert cell.source.splitlines()[2] not in text
        assert len(tagged(copy, "blank")) == len(tagged(copy, "check")) > 0
        nbformat.write(copy, tmp_path / f"{name}.ipynb")
    undefined_names = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821"]
    subprocess.run([*undefined_names, tmp_path], check=True)


@pytest.mark.parametrize(
    ("answer", "right", "complaint"),
    [
        (0.8, 0.75, "should not be 0.8"),
        (np.nan, 0.75, "should not be nan"),
        ([0.75, 0.75], 0.75, "should have the shape"),
        ("high", 0.75, "should be in numbers"),
        (None, 0.75, "still blank"),
        ({"a": [1, ...]}, 0.75, "still blank"),
        ("a", "b", "should not be 'a'"),
        (np.array(["a", "b"]), "b", "should not be"),
        ({"a"}, {"a", "b"}, "should not be"),
    ],
)
def test_a_wrong_answer_is_refused_without_the_right_one(answer, right, complaint):
    with pytest.raises(NotYetRight, match=complaint) as refusal:
        expect("it", answer, right, within=0.01)
    assert refusal.value._render_traceback_() == [f"Not yet: {refusal.value}"]
    assert "0.75" not in str(refusal.value)
