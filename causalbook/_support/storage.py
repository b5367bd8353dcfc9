"""Where data and caches live, and how files are written."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from platformdirs import user_cache_path


def _folder(variable: str) -> Path:
    """The folder that an environment variable names, or the user's cache directory."""
    try:
        folder = Path(os.environ.get(variable) or user_cache_path("causalbook"))
        return folder.expanduser().absolute()
    except RuntimeError:  # a user with no home gets a place where nothing can be kept
        return Path(os.devnull)


def data_dir() -> Path:
    """The folder that ``CAUSALBOOK_DATA`` names, or the user's cache directory."""
    return _folder("CAUSALBOOK_DATA")


def cache_dir() -> Path:
    """The folder that ``CAUSALBOOK_CACHE`` names, or the user's cache directory."""
    return _folder("CAUSALBOOK_CACHE")


def check_writable(folder: Path) -> None:
    """Make the folder if need be, and raise ``OSError`` unless a byte can be written there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"?")


def _stage(content: bytes, staged: Path, target: Path) -> None:
    """Write the file that is to replace ``target``, with the permissions that ``target`` has."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "A folder is in the way", str(target))
    staged.write_bytes(content)
    if target.exists():
        shutil.copymode(target, staged)


def _move(source: Path, target: Path, undo: contextlib.ExitStack) -> None:
    """Rename a file, and add the way back to ``undo``."""
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
    undo.callback(target.replace, source)


def write_together(
    folder: Path,
    files: Mapping[str, bytes],
    stale: Iterable[str] = (),
    renamed: Mapping[str, str] = {},
) -> None:
    """Write all of ``files`` and remove the ``stale`` ones or, on any error, change nothing.

    Everything is written out first. After that only renames remain, which can be undone. The
    ``renamed`` files move out of the way first, and a new file keeps the old one's permissions.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (
        # Inside the folder, since a rename cannot cross from one disk to another.
        tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as temporary,
        contextlib.ExitStack() as undo,
    ):
        staging = Path(temporary)  # what is left here at the end is deleted with it
        for number, (name, content) in enumerate(files.items()):
            _stage(content, staging / f"new{number}", folder / name)

        for name, new_name in renamed.items():
            _move(folder / name, folder / new_name, undo)
        for number, name in enumerate(files):
            if (folder / name).is_file():
                _move(folder / name, staging / f"old{number}", undo)
            _move(staging / f"new{number}", folder / name, undo)
        for number, name in enumerate(stale):
            if (folder / name).is_file():
                _move(folder / name, staging / f"stale{number}", undo)
        undo.pop_all()  # all went well, so nothing is undone
