"""Where data and caches live, and how files are written."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path


def _folder(variable: str) -> Path:
    return Path(os.environ.get(variable) or user_cache_path("causalbook")).expanduser().absolute()


def data_dir() -> Path:
    """The folder that ``CAUSALBOOK_DATA`` names, or the user's cache directory."""
    return _folder("CAUSALBOOK_DATA")


def cache_dir() -> Path:
    """The folder that ``CAUSALBOOK_CACHE`` names, or the user's cache directory."""
    return _folder("CAUSALBOOK_CACHE")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step, so that no reader ever sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
