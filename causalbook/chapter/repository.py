"""Where the book's source is published, if the build has been told, and the links that follow."""

import os
import re
from typing import NamedTuple

# Colab opens only what is in a GitHub repository, so the workflow puts the downloads on a branch.
NOTEBOOK_BRANCH = "colab-notebooks"
_GITHUB = "https://github.com/"
_COLAB = "https://colab.research.google.com/github/"
# Both go into a pip command and onto public pages, so neither may hold a quote, or the @ that
# follows a password.
_ADDRESS = re.compile(r"(https|file)://[\w./:~%+-]+")
_REVISION = re.compile(r"[\w./+-]+")


class Repository(NamedTuple):
    """A git repository's ``address``, and the ``revision`` from which the book was built."""

    address: str
    revision: str

    @property
    def requirement(self) -> str:
        """What pip installs: the package, with the data and the rivals that the chapters use."""
        return f"causalbook[chapters] @ git+{self.address}@{self.revision}"

    def source(self, file_name: str) -> str:
        """The web address of a file in ``book/``."""
        return f"{self.address.removesuffix('.git')}/blob/{self.revision}/book/{file_name}"

    def colab(self, file_name: str) -> str | None:
        """The address that opens a download in Colab; ``None`` unless it is kept on GitHub."""
        if not self.address.startswith(_GITHUB):
            return None
        owner_and_name = self.address.removeprefix(_GITHUB).removesuffix(".git")
        return f"{_COLAB}{owner_and_name}/blob/{NOTEBOOK_BRANCH}/{file_name}"


def known_repository() -> Repository | None:
    """The one that ``CAUSALBOOK_REPOSITORY`` and ``CAUSALBOOK_REVISION`` name, if any."""
    address = os.environ.get("CAUSALBOOK_REPOSITORY", "").rstrip("/")
    revision = os.environ.get("CAUSALBOOK_REVISION") or "HEAD"
    if not address:
        return None
    if not _ADDRESS.fullmatch(address):
        raise ValueError(
            "CAUSALBOOK_REPOSITORY must be a plain https:// or file:// address, with no user name "
            "or password: every download will show it."
        )
    if not _REVISION.fullmatch(revision):
        raise ValueError(f"CAUSALBOOK_REVISION must be a commit, tag or branch, not {revision!r}.")
    return Repository(address, revision)
