"""The cache of jobs' results. It is disposable: whatever goes wrong with it, the job is run.

A result's file is named by a digest of all that could change it: the job's code, its settings, the
files that they name, and the versions of the libraries.
"""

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
CodeFinder = Callable[[Any], Dependencies | None]  # from a function to the code that it rests on

# NumPy's kinds for objects and for text. These may name files, so their bytes do not say all.
_OBJECT_OR_TEXT = "OUT"


class Result(NamedTuple):
    """What a job returned, and how long it took."""

    frame: pd.DataFrame
    seconds: float


@cache
def library_versions() -> dict[str, str]:
    """The versions of the libraries that all results depend on."""
    names = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "torch")
    return {name: metadata.version(name) for name in names}


@cache
def _distributions_by_import() -> Mapping[str, list[str]]:
    """For each name that can be imported, the installed distributions that provide it."""
    return metadata.packages_distributions()


@cache
def _versions(library: str) -> list[str]:
    """The installed versions behind an imported name; none if the import is optional."""
    # Most are installed under their own name. Searching every distribution takes a second.
    distribution = "scikit-learn" if library == "sklearn" else library
    with contextlib.suppress(metadata.PackageNotFoundError):
        return [metadata.version(distribution)]
    providers = _distributions_by_import().get(library, [])
    return sorted(metadata.version(provider) for provider in providers)


def function_of(job: Job) -> Any:
    """The function inside any ``partial``."""
    while isinstance(job, partial):
        job = job.func
    return job


def code_of(job: Job, as_saved: bool) -> Dependencies | None:
    """The code that a job rests on, ``as_saved`` now or else as this process first read it.

    ``None`` for a job whose source cannot be followed, such as one typed into a notebook.
    """
    function = function_of(job)
    if not isinstance(function, FunctionType | type):
        return None
    # The name holds <lambda> or <locals>. Such a function may carry values that no file shows.
    if "<" in function.__qualname__:
        return None
    if not _has_source_file(function.__module__):
        return None
    return module_dependencies(function.__module__, as_saved)


def code_digest(job: Job, as_saved: bool) -> str | None:
    """The digest of :func:`code_of`, or ``None`` if the job's source cannot be followed."""
    code = code_of(job, as_saved)
    return None if code is None else code.digest


def _has_source_file(module: str) -> bool:
    """Whether a module was imported from a Python file that is still there."""
    if module == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and file.endswith(".py") and Path(file).is_file()


def saved_code() -> CodeFinder:
    """:func:`code_of` for one run, in which each function's files are looked at once."""
    return cache(partial(code_of, as_saved=True))


def _file_digest(name: str) -> str | None:
    """A digest of the file that some text names, if it names one."""
    path = os.path.expanduser(name)
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path):
        raise TypeError("anything in a folder may have changed")
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def _array_identity(array: np.ndarray | np.generic, code: CodeFinder) -> list[Any]:
    """What stands for a NumPy array or scalar in a key: its type, its shape and its content."""
    if array.dtype.kind in _OBJECT_OR_TEXT:
        content = array.tolist()
    else:
        content = hashlib.sha256(array.tobytes()).hexdigest()
    return [type(array).__name__, str(array.dtype), array.shape, _identity(content, code)]


def _function_identity(function: FunctionType | type, code: CodeFinder) -> list[Any]:
    """What stands for a function or class in a key: its name, its code and its libraries."""
    found = code(function)
    if found is None:
        raise TypeError(f"no source for {function.__qualname__}")
    libraries = found.libraries - sys.stdlib_module_names
    versions = {name: _versions(name) for name in libraries}
    return [function.__module__, function.__qualname__, found.digest, versions]


def _identity(value: Any, code: CodeFinder) -> Any:
    """What stands for a value in a key, in terms that JSON can hold; or a ``TypeError``."""
    # A subclass of ndarray, such as a masked array, may hold more than its bytes.
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return _array_identity(value, code)
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return [type(value).__name__, text, _file_digest(text)]
    if isinstance(value, list | tuple):
        return [_identity(each, code) for each in value]
    if isinstance(value, Mapping):
        return {name: _identity(each, code) for name, each in value.items()}
    if isinstance(value, partial):
        return ["partial", _identity([value.func, value.args, value.keywords], code)]
    if isinstance(value, FunctionType | type):
        return _function_identity(value, code)
    if value is None or isinstance(value, int | float | range):
        return repr(value)
    raise TypeError(f"no key for a {type(value).__name__}")


def entry_for(job: Job, settings: Mapping[str, Any], code: CodeFinder) -> Path | None:
    """Where a result belongs, or ``None`` if a change to the job or a setting could go unseen."""
    try:
        identity = _identity([job, settings], code)
        key = json.dumps([identity, library_versions()], sort_keys=True)
    except (TypeError, OSError):
        return None
    digest = hashlib.sha256(key.encode()).hexdigest()
    return cache_dir() / "results" / f"{digest}.gz"


def read(entry: Path) -> Result | None:
    """The stored result, or ``None`` if there is none that can be used."""
    try:
        pickled = gzip.decompress(entry.read_bytes())
        frame, seconds = pickle.loads(pickled)
    except Exception:  # gzip's checksum catches damage, and an old pickle can raise anything
        return None
    return Result(frame, seconds)


def write(entry: Path, result: Result) -> None:
    """Store a result, or warn that it could not be stored."""
    pickled = pickle.dumps(tuple(result))  # a plain tuple, which names no class of ours
    try:
        write_together(entry.parent, {entry.name: gzip.compress(pickled)})
    except OSError as error:
        warnings.warn(
            f"Results are not being cached in {entry.parent}: {error.strerror}. "
            "CAUSALBOOK_CACHE can name another folder.",
            stacklevel=1,
        )
