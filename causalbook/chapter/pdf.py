"""``python -m causalbook.chapter.pdf page.html book.pdf``: print the one-page site."""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from causalbook._support.storage import write_together

BROWSERS = ("chromium", "google-chrome", "chromium-browser")
TYPESET = "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"


def browser_program() -> str | None:
    """A browser on the PATH or, as on a Mac, among the applications."""
    folders = "/Applications", Path.home() / "Applications"
    apps = [
        f"{f}/{app}.app/Contents/MacOS/{app}"
        for f in folders
        for app in ("Chromium", "Google Chrome")
    ]
    return next(filter(None, map(shutil.which, [*BROWSERS, *apps])), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("pdf", type=Path)
    arguments = parser.parse_args()
    if (program := browser_program()) is None:
        parser.error(f"one of {', '.join(BROWSERS)} must be installed")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page()
        page.set_default_timeout(300_000)
        page.goto(arguments.page.absolute().as_uri())
        page.wait_for_function(TYPESET)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        margin: dict = dict.fromkeys(["top", "bottom", "left", "right"], "15mm")
        pdf = page.pdf(format="A4", margin=margin, outline=True, tagged=True)  # type: ignore[arg-type]
    write_together(arguments.pdf.parent, {arguments.pdf.name: pdf})
    print(f"Wrote {arguments.pdf}")


if __name__ == "__main__":
    main()
