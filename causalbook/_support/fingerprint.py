"""Digests of the source that a module depends on, for the keys of the caches.

``joblib.Memory`` looks at one function's own text, so it would miss an edit to a method that a job
calls, and rerun the job for an edit to a comment.
"""

import ast
import hashlib
import sys
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = "causalbook"
_PACKAGE_ROOT = Path(__file__).parents[2]  # the folder that holds the package
# These decide where a job runs and how its result looks, never what it returns.
_PLUMBING = {
    "causalbook.names",
    "causalbook.runs",
    "causalbook._support.cache",
    "causalbook._support.checks",
    "causalbook._support.fingerprint",
    "causalbook._support.progress",
    "causalbook._support.storage",
    "causalbook._support.style",
    "causalbook._support.workers",
}
_DIGEST_LENGTH = 20  # hex digits: 80 bits will not collide, and make a short name for a folder

_first_read: dict[Path, int] = {}  # each file's time of change, when this process first read it


class Dependencies(NamedTuple):
    """A digest for each module whose source was read, and the names of the other imports."""

    modules: dict[str, str]
    libraries: set[str]

    @property
    def digest(self) -> str:
        """One digest for all the modules together."""
        return _hash(sorted(self.modules.items()))


class _Source(NamedTuple):
    """What is kept of a module's file: a digest of its code, and the names that it imports."""

    digest: str
    imports: list[str]


def _hash(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:_DIGEST_LENGTH]


def _locate(root: Path, module: str) -> Path | None:
    """The file under ``root`` of a package or module with this dotted name, if there is one."""
    stem = root.joinpath(*module.split("."))
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            return path
    return None


def imported_names(tree: ast.AST, package: str = "") -> list[str]:
    """Every dotted name that code imports, in functions too. A name may end in a member.

    Relative imports start from ``package``.
    """
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = _origin(node, package)
            names += [".".join([*origin, alias.name]) for alias in node.names]
    return names


def _origin(node: ast.ImportFrom, package: str) -> list[str]:
    """The parts of the full name after ``from``: in package a.b, ``from ..c`` gives a and c."""
    parts = []
    if node.level:  # the number of leading dots; one dot is the package itself
        parents = package.split(".")
        steps_up = node.level - 1
        parts = parents[: len(parents) - steps_up]
    return [part for part in (*parts, node.module) if part]


def _drop_docstrings(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            continue
        if ast.get_docstring(node) is not None:
            del node.body[0]


def _outline(field: Any) -> Any:
    """A field of a syntax node, in which each child node is replaced by the name of its type."""
    if isinstance(field, list):
        return [_outline(each) for each in field]
    return type(field).__name__ if isinstance(field, ast.AST) else field


def _flatten(tree: ast.AST) -> list[dict[str, Any]]:
    """A syntax tree as a flat list of its nodes' fields, without their places in the file.

    ``ast.dump`` and ``ast.unparse`` recurse, so a long expression overflows the stack. They also
    differ between versions of Python, which add empty fields.
    """
    nodes = []
    for node in ast.walk(tree):
        fields = ast.iter_fields(node)
        nodes.append({name: _outline(field) for name, field in fields if field not in (None, [])})
    return nodes


@cache
def _parse(module: str, path: Path, changed: int) -> _Source:
    """Read a module, ignoring comments and docstrings.

    ``changed`` is the file's time of change. It only keeps versions apart in the cache.
    """
    tree = ast.parse(path.read_bytes())
    _drop_docstrings(tree)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return _Source(_hash(_flatten(tree)), imported_names(tree, package))


def _read(module: str, path: Path, as_saved: bool) -> _Source:
    """A module ``as_saved`` now, or else as it was when this process first read it."""
    changed = path.stat().st_mtime_ns
    first_changed = _first_read.setdefault(path, changed)
    as_first_read = _parse(module, path, first_changed)  # always, so that it is cached in time
    return _parse(module, path, changed) if as_saved else as_first_read


def last_edit() -> float:
    """When a file that has been read here was last saved, in seconds since 1970."""
    times = [path.stat().st_mtime for path in _first_read if path.exists()]
    return max(times, default=0)


@cache
def _project_names(root: Path, name: str) -> set[str]:
    """The top-level names in the folder ``root`` that are part of the same project as ``name``.

    If pip installed ``name``, they are those installed with it. If not, they are all the names
    that pip did not install.
    """
    installed: set[str] = set()
    installed_with_it: set[str] = set()
    for distribution in metadata.distributions(path=[str(root)]):
        if not distribution.read_text("RECORD"):  # a checkout's own egg-info has none
            continue
        names = {file.parts[0].removesuffix(".py") for file in distribution.files or []}
        installed |= names
        if name in names:
            installed_with_it |= names
    if installed_with_it:
        return installed_with_it
    return {path.stem for path in root.iterdir()} - installed


def _import_root(module: str) -> Path:
    """The folder from which a module was imported: that which holds its top-level package."""
    file = Path(str(sys.modules[module].__file__))
    depth = module.count(".")
    if file.name == "__init__.py":
        depth += 1
    return file.parents[depth]


def _follow_imports(module: str, roots: Mapping[str, Path], as_saved: bool) -> Dependencies:
    """Read ``module`` and all that it imports, directly or not, from the names in ``roots``.

    ``roots`` gives the folder of each top-level name to follow. Any other name is a library.
    """
    found = Dependencies(modules={}, libraries=set())
    pending = [module]
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if top not in roots:
            found.libraries.add(top)
            continue
        path = _locate(roots[top], name)
        if path is None:
            if "." in name:  # it ends in a function or class, so follow the module around that
                pending.append(name.rpartition(".")[0])
        elif name not in found.modules and name not in _PLUMBING:
            source = _read(name, path, as_saved)
            found.modules[name] = source.digest
            pending += source.imports
    return found


def module_dependencies(module: str, as_saved: bool = False) -> Dependencies:
    """All that an imported module imports, from its own project or from this package.

    Files are taken ``as_saved`` now, or else as first read, which is how this process runs them.
    """
    roots = {}
    top = module.partition(".")[0]
    if top != _PACKAGE:
        root = _import_root(module)
        roots = dict.fromkeys(_project_names(root, top), root)
    roots[_PACKAGE] = _PACKAGE_ROOT
    return _follow_imports(module, roots, as_saved)
