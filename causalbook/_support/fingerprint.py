"""Digests of the source that a module depends on, for the keys of the caches.

``joblib.Memory`` looks at one function's own text, so it would miss an edit to a method that a job
calls, and rerun the job for an edit to a comment.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE, _PACKAGE_ROOT = "causalbook", Path(__file__).parents[2]
# These decide where a job runs and how its result looks, never what it returns.
_PLUMBING = {"causalbook.names", "causalbook.runs"} | {
    f"causalbook._support.{name}"
    for name in ("cache", "checks", "fingerprint", "storage", "style", "workers")
}
_first_read: dict[Path, int] = {}  # each file's time of change, when this process first read it


class Dependencies(NamedTuple):
    """A digest for each module whose source was read, and the names of the other imports."""

    modules: dict[str, str]
    libraries: set[str]

    @property
    def digest(self) -> str:
        return _hash(sorted(self.modules.items()))


def _hash(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


def _locate(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


def imported_names(tree: ast.AST, package: str = "") -> list[str]:
    """Every dotted name that code imports, in functions too. A name may end in a member."""
    names, parents = [], package.split(".")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = parents[: len(parents) - node.level + 1] if node.level else []
            names += [".".join(filter(None, [*base, node.module, a.name])) for a in node.names]
    return names


def _outline(value: Any) -> Any:
    if isinstance(value, list):
        return [_outline(each) for each in value]
    return type(value).__name__ if isinstance(value, ast.AST) else value


@cache
def _parse(module: str, path: Path, changed: int) -> tuple[str, list[str]]:
    """A digest of a module's code without comments or docstrings, and what it imports."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    # ast.dump and ast.unparse recurse, and differ between Pythons, which add empty fields.
    code = [
        {name: _outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        for node in ast.walk(tree)
    ]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return _hash(code), imported_names(tree, package)


@cache
def _own_names(root: Path, name: str) -> set[str]:
    """The top-level names in ``root`` that are part of the same project as ``name``."""
    installed = [
        {file.parts[0].removesuffix(".py") for file in distribution.files or []}
        for distribution in metadata.distributions(path=[str(root)])
        if distribution.read_text("RECORD")  # a checkout's own egg-info has none
    ]
    loose = {path.stem for path in root.iterdir()}.difference(*installed)
    return set().union(*(names for names in installed if name in names)) or loose


def _read(module: str, path: Path, as_saved: bool) -> tuple[str, list[str]]:
    changed = path.stat().st_mtime_ns
    first = _parse(module, path, _first_read.setdefault(path, changed))
    return _parse(module, path, changed) if as_saved else first


def last_edit() -> float:
    """When a file that has been read here was last saved, in seconds since 1970."""
    return max((path.stat().st_mtime for path in _first_read if path.exists()), default=0)


def dependencies(
    names: Iterable[str], own: dict[str, Path] | None = None, as_saved: bool = True
) -> Dependencies:
    """Follow imports through this package and the top-level names in ``own``, but no library.

    Files are taken ``as_saved`` now, or else as first read, which is how this process runs them.
    """
    roots = (own or {}) | {_PACKAGE: _PACKAGE_ROOT}
    found, pending = Dependencies({}, set()), list(names)
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if top not in roots:
            found.libraries.add(top)
        elif (path := _locate(roots[top], name)) is None:
            pending += [name.rpartition(".")[0]] if "." in name else []  # it names a member
        elif name not in found.modules and name not in _PLUMBING:
            found.modules[name], imports = _read(name, path, as_saved)
            pending += imports
    return found


def module_dependencies(module: str, as_saved: bool = False) -> Dependencies:
    """Those of an imported module: all that it imports from its own project or this package."""
    top, own = module.partition(".")[0], None
    if top != _PACKAGE:
        file = Path(str(sys.modules[module].__file__))
        root = file.parents[module.count(".") + (file.name == "__init__.py")]
        own = dict.fromkeys(_own_names(root, top), root)
    return dependencies([module], own, as_saved)
