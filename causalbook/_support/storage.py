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
        tempfile.TemporaryDirectory(".partial", ".", folder) as staging,
        contextlib.ExitStack() as undo,
    ):

        def move(source: Path, target: Path) -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)

        for number, (name, content) in enumerate(files.items()):
            if (folder / name).is_dir():
                raise IsADirectoryError(errno.EISDIR, "A folder is in the way", str(folder / name))
            Path(staging, f"new{number}").write_bytes(content)
            if (folder / name).exists():
                shutil.copymode(folder / name, Path(staging, f"new{number}"))
        for name, new_name in renamed.items():
            move(folder / name, folder / new_name)
        for number, name in enumerate([*files, *stale]):
            if (folder / name).is_file():
                move(folder / name, Path(staging, f"old{number}"))
            if number < len(files):
                move(Path(staging, f"new{number}"), folder / name)
        undo.pop_all()
