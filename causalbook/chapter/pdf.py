"""``python -m causalbook.chapter.pdf page.html book.pdf``: print the one-page site."""

import argparse
import shutil
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from causalbook._support.storage import write_together

BROWSERS = ("chromium", "google-chrome", "chromium-browser")
_MAC_APPLICATIONS = ("Chromium", "Google Chrome")
# JavaScript that is true once MathJax has drawn every formula.
TYPESET = "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
_OPEN_DROPDOWNS = "document.querySelectorAll('details').forEach(d => d.open = true)"
_TIMEOUT_MILLISECONDS = 300_000  # generous, as the whole book is loaded and typeset as one page
_MARGINS: Any = {"top": "15mm", "bottom": "15mm", "left": "15mm", "right": "15mm"}


def browser_program() -> str | None:
    """A browser on the PATH or, as on a Mac, among the applications."""
    candidates = list(BROWSERS)
    for folder in (Path("/Applications"), Path.home() / "Applications"):
        candidates += [f"{folder}/{app}.app/Contents/MacOS/{app}" for app in _MAC_APPLICATIONS]
    for candidate in candidates:
        program = shutil.which(candidate)
        if program is not None:
            return program
    return None


def _print_page(html_file: Path, program: str) -> bytes:
    """The page as a PDF, with its formulas typeset and its solutions unfolded."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        page = browser.new_page()
        page.set_default_timeout(_TIMEOUT_MILLISECONDS)
        page.goto(html_file.absolute().as_uri())
        page.wait_for_function(TYPESET)
        page.evaluate(_OPEN_DROPDOWNS)
        return page.pdf(format="A4", margin=_MARGINS, outline=True, tagged=True)


def main() -> None:
    """Print the page that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("pdf", type=Path)
    arguments = parser.parse_args()
    program = browser_program()
    if program is None:
        parser.error(f"one of {', '.join(BROWSERS)} must be installed")
    pdf = _print_page(arguments.page, program)
    write_together(arguments.pdf.parent, {arguments.pdf.name: pdf})
    print(f"Wrote {arguments.pdf}")


if __name__ == "__main__":
    main()
