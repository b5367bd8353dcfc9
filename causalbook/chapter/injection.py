"""What papermill passed to the notebook that is running.

papermill passes parameters by adding a cell that assigns them. IPython keeps the text of every cell
that has run in the list ``In``, where that cell can be found again.
"""

import ast
from typing import Any

import psutil

_MARK = "# Parameters\n"  # papermill starts its cell with this


def _value(node: ast.expr) -> Any:
    """The value on the right of an assignment, or its text if it is no literal."""
    try:
        return ast.literal_eval(node)
    except ValueError:  # float('nan'), which the parameter's own check will refuse
        return ast.unparse(node)


def injected(namespace: dict[str, Any]) -> dict[str, Any]:
    """The parameters that papermill set, without the paths of ``--inject-paths``."""
    values = {}
    for cell in namespace.get("In", []):
        if not cell.startswith(_MARK):
            continue
        for statement in ast.parse(cell).body:
            if isinstance(statement, ast.Assign):
                name = ast.unparse(statement.targets[0])
                values[name] = _value(statement.value)
    return {name: value for name, value in values.items() if not name.startswith("PAPERMILL_")}


def came_first(namespace: dict[str, Any]) -> bool:
    """Whether papermill's cell ran first, so that the notebook's defaults then undid it.

    That happens when no cell is tagged ``parameters``.
    """
    cells = namespace.get("In", [])[1:]  # IPython counts from 1, and leaves In[0] empty
    return bool(cells) and cells[0].startswith(_MARK)


def as_typed(name: str) -> str | None:
    """The text after the last ``-p name`` in the command that started this kernel, if any."""
    try:
        parent = psutil.Process(psutil.Process().ppid())
        words = parent.cmdline()
    except psutil.Error:
        return None
    typed = None
    for flag, key, text in zip(words, words[1:], words[2:], strict=False):
        if flag in ("-p", "--parameters") and key == name:
            typed = text
    return typed
