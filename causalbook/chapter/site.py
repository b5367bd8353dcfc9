"""A Sphinx extension that gives each figure its caption's first sentence as alternative text."""

import html
import os
import re
from typing import Any

from docutils import nodes

_CAPTION = re.compile(r'<p class="figure-caption">(?:<em>)?(.*?\.)(?: [A-Z]|<)')


def _add_alternative_text(app: Any, page: nodes.document) -> None:
    for image in page.findall(nodes.image):
        after = image.next_node(descend=False, siblings=True)
        if isinstance(after, nodes.raw) and (found := _CAPTION.match(after.astext())):
            image["alt"] = html.unescape(found[1])


def setup(app: Any) -> dict[str, bool]:
    os.environ["TQDM_DISABLE"] = "1"  # a page shows a chapter's warnings, but not its progress bars
    # Outputs are chosen among their formats only as a page is written.
    app.connect("doctree-resolved", lambda app, page, name: _add_alternative_text(app, page))
    return {"parallel_read_safe": True}
