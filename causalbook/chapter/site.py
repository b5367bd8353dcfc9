"""A Sphinx extension that gives each figure its caption's first sentence as alternative text."""

import html
import os
import re
from typing import Any

from docutils import nodes

# A caption as Chapter.figure writes it. The group is its first sentence, which ends at a full stop
# before a capital letter or a closing tag.
_CAPTION = re.compile(r'<p class="figure-caption">(?:<em>)?(.*?\.)(?: [A-Z]|<)')


def _add_alternative_text(app: Any, page: nodes.document, page_name: str) -> None:
    """Describe each image on a page by the caption that follows it. Sphinx sets the arguments."""
    for image in page.findall(nodes.image):
        following = image.next_node(descend=False, siblings=True)
        if not isinstance(following, nodes.raw):
            continue
        caption = _CAPTION.match(following.astext())
        if caption:
            image["alt"] = html.unescape(caption.group(1))


def setup(app: Any) -> dict[str, bool]:
    """Join the build. Sphinx calls this for each extension that ``_config.yml`` lists."""
    os.environ["TQDM_DISABLE"] = "1"  # a page shows a chapter's warnings, but not its progress
    # Outputs are chosen among their formats only as a page is written.
    app.connect("doctree-resolved", _add_alternative_text)
    return {"parallel_read_safe": True}
