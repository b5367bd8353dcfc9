"""What papermill passed to the notebook that is running."""

import ast
import contextlib
from typing import Any

import psutil

_MARK = "# Parameters\n"  # papermill starts its cell with this, and IPython keeps every cell


def _value(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:  # float('nan'), which the parameter's own check will refuse
        return ast.unparse(node)


def injected(namespace: dict[str, Any]) -> dict[str, Any]:
    """The parameters that papermill set, without the paths of ``--inject-paths``."""
    cells = [cell for cell in namespace.get("In", []) if cell.startswith(_MARK)]
    values = {
        ast.unparse(node.targets[0]): _value(node.value)
        for cell in cells
        for node in ast.parse(cell).body
        if isinstance(node, ast.Assign)
    }
    return {name: value for name, value in values.items() if not name.startswith("PAPERMILL_")}


def came_first(namespace: dict[str, Any]) -> bool:
    """With no cell tagged ``parameters``, papermill's runs first and the defaults then undo it."""
    return any(cell.startswith(_MARK) for cell in namespace.get("In", [])[1:2])


def as_typed(name: str) -> str | None:
    """The text after ``-p name`` on the command line that started this kernel, if there is one."""
    with contextlib.suppress(psutil.Error):
        words = psutil.Process(psutil.Process().ppid()).cmdline()
        for flag, key, text in reversed(list(zip(words, words[1:], words[2:], strict=False))):
            if flag in ("-p", "--parameters") and key == name:
                return text
    return None
