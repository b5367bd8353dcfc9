"""Progress is a bar in a terminal, and a few plain lines in a notebook or a log."""

import io
import sys
from itertools import count
from pathlib import Path

import pytest

import causalbook
from causalbook._support import progress as module
from causalbook._support.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def not_silenced(monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)


def each_step_takes(seconds, monkeypatch):
    clock = count(0, seconds)
    monkeypatch.setattr(module, "monotonic", lambda: next(clock))


def test_three_hours_of_work_leave_a_few_plain_lines_in_a_log(monkeypatch, capsys):
    each_step_takes(1, monkeypatch)
    assert list(progress(range(10_800), "Fitting")) == list(range(10_800))
    log = capsys.readouterr().err
    assert log.startswith("Fitting: 3 of 10800 done in 00:03\n")
    assert 10 <= log.count("\n") <= 25 and "\r" not in log


def test_quick_work_leaves_nothing_in_a_log(monkeypatch, capsys):
    each_step_takes(0.01, monkeypatch)
    assert sum(progress(iter([1] * 100), "Fitting")) == 100
    assert capsys.readouterr().err == ""


def test_small_work_and_a_build_of_the_site_show_nothing(monkeypatch, capsys):
    each_step_takes(60, monkeypatch)
    list(progress(range(5), "Fitting", cells=1000))
    monkeypatch.setenv("TQDM_DISABLE", "1")
    list(progress(range(5), "Fitting"))
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert list(progress(iter("abc"), "Fitting", total=3)) == list("abc")
    assert "\rFitting:   0%|" in sys.stderr.getvalue()


def test_no_other_module_draws_a_bar():
    files = Path(causalbook.__file__).parent.rglob("*.py")
    assert [path.name for path in files if "tqdm" in path.read_text()] == ["progress.py"]
