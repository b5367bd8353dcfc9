"""The cache of jobs' results. It is disposable: whatever goes wrong with it, the job is run."""

import contextlib
import gzip
import hashlib
import json
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook._support.fingerprint import Dependencies, module_dependencies
from causalbook._support.storage import cache_dir, write_together

Job = Callable[..., pd.DataFrame]


class Result(NamedTuple):
    frame: pd.DataFrame
    seconds: float


@cache
def library_versions() -> dict[str, str]:
    """The versions of the libraries that all results depend on."""
    names = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "torch")
    return {name: metadata.version(name) for name in names}


_distributions_of = cache(metadata.packages_distributions)


@cache
def _versions(library: str) -> list[str]:
    """The installed versions behind an imported name; none if the import is optional."""
    with contextlib.suppress(metadata.PackageNotFoundError):  # the other way takes a second
        return [metadata.version("scikit-learn" if library == "sklearn" else library)]
    return sorted(map(metadata.version, _distributions_of().get(library, [])))


def function_of(job: Job) -> Any:
    """The function inside any ``partial``."""
    return function_of(job.func) if isinstance(job, partial) else job


def code_of(job: Job, as_saved: bool) -> Dependencies | None:
    """``None`` for a job whose source cannot be followed, such as one typed into a notebook."""
    function = function_of(job)
    if not isinstance(function, FunctionType | type) or "<" in function.__qualname__:
        return None
    file = getattr(sys.modules.get(function.__module__), "__file__", None) or ""
    has_source = function.__module__ != "__main__" and file.endswith(".py") and Path(file).is_file()
    return module_dependencies(function.__module__, as_saved) if has_source else None


def saved_code() -> Callable[[Any], Dependencies | None]:
    """:func:`code_of` for one run, in which each function's files are looked at once."""
    return cache(partial(code_of, as_saved=True))


def _content(name: str) -> str | None:
    """A digest of the file that some text names, if it names one."""
    path = os.path.expanduser(name)
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path):
        raise TypeError("anything in a folder may have changed")
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def _identity(value: Any, code: Callable[[Any], Dependencies | None]) -> Any:
    """What stands for a value in a key, or a ``TypeError`` if nothing can."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        is_raw = value.dtype.kind not in "OUT"
        content = hashlib.sha256(value.tobytes()).hexdigest() if is_raw else value.tolist()
        return [type(value).__name__, str(value.dtype), value.shape, _identity(content, code)]
    if isinstance(value, str | os.PathLike):
        return [type(value).__name__, os.fspath(value), _content(os.fspath(value))]
    if isinstance(value, list | tuple):
        return [_identity(each, code) for each in value]
    if isinstance(value, Mapping):
        return {name: _identity(each, code) for name, each in value.items()}
    if isinstance(value, partial):
        return ["partial", _identity([value.func, value.args, value.keywords], code)]
    if isinstance(value, FunctionType | type) and (found := code(value)):
        versions = {name: _versions(name) for name in found.libraries - sys.stdlib_module_names}
        return [value.__module__, value.__qualname__, found.digest, versions]
    if value is None or isinstance(value, int | float | range):
        return repr(value)
    raise TypeError(f"no key for a {type(value).__name__}")


def entry_for(
    job: Job, settings: Mapping[str, Any], code: Callable[[Any], Dependencies | None]
) -> Path | None:
    """Where a result belongs, or ``None`` if a change to the job or a setting could go unseen."""
    try:
        key = json.dumps([_identity([job, settings], code), library_versions()], sort_keys=True)
    except (TypeError, OSError):
        return None
    return cache_dir() / "results" / f"{hashlib.sha256(key.encode()).hexdigest()}.gz"


def read(entry: Path) -> Result | None:
    """The stored result, or ``None`` if there is none that can be used."""
    with contextlib.suppress(Exception):  # gzip's checksum catches damage; old pickles may fail
        return Result(*pickle.loads(gzip.decompress(entry.read_bytes())))
    return None


def write(entry: Path, result: Result) -> None:
    """Store a result, or warn that it could not be stored."""
    try:
        write_together(entry.parent, {entry.name: gzip.compress(pickle.dumps(tuple(result)))})
    except OSError as error:
        warnings.warn(
            f"Results are not being cached in {entry.parent}: {error.strerror}. "
            "CAUSALBOOK_CACHE can name another folder.",
            stacklevel=1,
        )
