"""What a chapter may do to its output folder."""

import resource
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from causalbook.chapter import Chapter


def test_nothing_is_written_before_the_end(tmp_path):
    chapter = Chapter("introduction", {"out_dir": str(tmp_path)})
    chapter.save("table", pd.DataFrame({"a": [1]}))
    assert not list(tmp_path.iterdir())
    chapter.finish()
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "introduction_settings.json"}


def finish(folder, name="introduction", **tables):
    chapter = Chapter(name, {"out_dir": folder})
    for table, size in tables.items():
        chapter.save(table, pd.DataFrame({"a": range(size)}))
    chapter.finish()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_rerun_removes_its_own_stale_files_and_no_others(tmp_path):
    (tmp_path / "mine.csv").write_text("a user's")
    finish(tmp_path, "benchmark", other=1)
    others = contents(tmp_path)
    finish(tmp_path, kept=1, stale=1)
    finish(tmp_path, kept=2)
    assert set(contents(tmp_path)) == {*others, "kept.csv", "introduction_settings.json"}
    assert others.items() <= contents(tmp_path).items()


def test_a_full_disk_changes_nothing(tmp_path):
    finish(tmp_path, small=1, large=1, stale=1)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            finish(tmp_path, small=2, large=10_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", range(6))
def test_a_rename_that_fails_is_undone(tmp_path, monkeypatch, failing):
    finish(tmp_path, kept=1, stale=1)
    before, calls, replace = contents(tmp_path), count(), Path.replace

    def unreliable(source, target):
        if next(calls) == failing:
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises(PermissionError):
        finish(tmp_path, kept=2, new=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["audit.csv", "audit_weights.png", "your_data_settings.json"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_users_file_in_the_way_is_found_before_the_work(tmp_path, name, is_link):
    path = tmp_path / name
    path.symlink_to("elsewhere") if is_link else path.write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        Chapter("your_data", {"out_dir": tmp_path})


def test_a_file_that_appears_during_the_run_is_kept_too(tmp_path):
    chapter = Chapter("introduction", {"out_dir": tmp_path})
    chapter.write("notes.txt", "ours")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="notes"):
        chapter.finish()
    assert contents(tmp_path) == {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["figure1.csv", "introduction_settings.json"])
def test_an_edited_output_is_not_replaced(tmp_path, name):
    finish(tmp_path, figure1=1)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("0", "7", 1))
    with pytest.raises(FileExistsError, match=name):
        Chapter("introduction", {"out_dir": tmp_path})


def test_an_edited_output_is_not_removed_as_stale(tmp_path):
    finish(tmp_path, stale=1)
    (tmp_path / "stale.csv").write_text("my own work")
    finish(tmp_path)
    assert (tmp_path / "stale.csv").read_text() == "my own work"


def test_a_private_output_stays_private(tmp_path):
    finish(tmp_path, kept=1)
    (tmp_path / "kept.csv").chmod(0o600)
    finish(tmp_path, kept=2)
    assert (tmp_path / "kept.csv").stat().st_mode & 0o777 == 0o600


def test_outputs_without_checksums_never_replace_those_moved_aside_before(tmp_path):
    for text in ("first", "second"):
        (tmp_path / "introduction_settings.json").write_text('{"tables": []}')
        (tmp_path / "figure1.png").write_text(text)  # format 1 did not list its figures
        finish(tmp_path)
    assert [path.read_text() for path in sorted(tmp_path.glob("*/figure1.png"))] == [
        "first",
        "second",
    ]
