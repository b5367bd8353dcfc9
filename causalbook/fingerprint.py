"""A digest of the source that a module depends on, for cache keys."""

import ast
import hashlib
import sys
from functools import cache
from pathlib import Path

# These decide where and when a job runs, never what it returns.
_PLUMBING = {"causalbook.fingerprint", "causalbook.runs", "causalbook.storage"}


def _locate(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


@cache
def _parse(root: Path, module: str, path: Path) -> tuple[str, list[str]]:
    """A module's code without comments or docstrings, and the modules that it imports."""
    tree = ast.parse(path.read_bytes())
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            members = [f"{base}.{alias.name}" for alias in node.names]
            imports += [member if _locate(root, member) else base for member in members]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.unparse(tree), imports


@cache
def source_digest(module: str) -> str:
    """Hash an imported module with all it imports, at any depth, from its tree or this package.

    The digest is fixed at the first call, as the module's code was fixed when it was imported.
    """
    file = Path(str(sys.modules[module].__file__))
    own_root = file.parents[module.count(".") + (file.name == "__init__.py")]
    code: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        root = Path(__file__).parents[1] if name.split(".")[0] == __package__ else own_root
        if name not in code and name not in _PLUMBING and (path := _locate(root, name)):
            code[name], imports = _parse(root, name, path)
            pending += imports
    return hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest()[:20]
