"""Figures that run in the reader's browser, on the site or in a notebook.

A figure called ``name`` has its words and controls in ``name.html``, its mathematics in
``name_model.js`` and its drawing in ``name_view.js``. It becomes one piece of HTML, which loads
nothing else.
"""

import re
from importlib.resources import files

from IPython.display import HTML

from causalbook._support.checks import check_choice

NAMES = ("gating", "penalties")
_CONTROL = re.compile(r"<(input|button|summary)\b")
# JupyterLab takes the arrow keys for itself, unless the very control in focus has this attribute.
_KEEP_KEYS = 'data-lm-suppress-shortcuts="true"'


def _read(file_name: str) -> str:
    return (files(__name__) / file_name).read_text(encoding="utf-8")


def as_html(name: str) -> str:
    """A figure as a custom element, with its style and its script."""
    check_choice("name", name, NAMES)
    element = f"moving-{name}"
    markup = _CONTROL.sub(rf"<\1 {_KEEP_KEYS}", _read(f"{name}.html"))
    script = "\n".join(map(_read, ["drawing.js", f"{name}_model.js", f"{name}_view.js"]))
    return (
        f"<style>{_read('moving.css')}</style>\n"
        f'<{element} class="moving">{markup}</{element}>\n'
        # The function keeps the script's names to itself. A page may hold the figure twice.
        f"<script>(() => {{\n{script}\n"
        f'if (!customElements.get("{element}")) customElements.define("{element}", Figure);\n'
        "})();</script>"
    )


def figure(name: str) -> HTML:
    """The figure ``"gating"`` or ``"penalties"``, for a notebook to show."""
    return HTML(as_html(name))
