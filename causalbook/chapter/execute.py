"""Execute the chapters side by side under papermill, and leave them ready for the site's build.

``jupyter-book build book --config book/_build/executed.yml`` then uses these runs. On its own it
executes one chapter after another, which leaves cores idle.
"""

import argparse
import os
import shutil
import sys
import time
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import nbformat
import papermill
import yaml
from joblib import cpu_count
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn

from causalbook.parameters import CHAPTERS

# These start first, so that the lanes end together.
_SLOWEST = """robust_networks feature_discovery grids time_as_environment your_data click_prediction
    online_discovery any_cue real_features speed drop_or_track your_stream feature_selection
    spurious_features false_alarms scorecard"""
# Imports and numba make many objects and little garbage, so looking for it costs a second a run.
_KERNEL = ["--log-level=CRITICAL", "--IPKernelApp.exec_lines=import gc; gc.set_threshold(100_000)"]
# On Linux, keep freed arrays' memory for the next ones, which saves another.
_MALLOC = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=1000000000"
    ":glibc.malloc.trim_threshold=1000000000"
)


def _execute(book: Path, out_dir: Path, is_alone: bool, name: str) -> str:
    """Run one chapter, and say how long it took."""
    started = time.perf_counter()
    one_job = {"n_jobs": 1} if "n_jobs" in CHAPTERS[name] and not is_alone else {}
    try:
        papermill.execute_notebook(
            book / f"{name}.ipynb",
            book / "_build" / "executed" / f"{name}.ipynb",
            {"out_dir": str(out_dir / name)} | one_job,
            request_save_on_cell_execute=False,
            progress_bar=False,
            extra_arguments=_KERNEL,
        )
    except (papermill.PapermillExecutionError, RuntimeError) as error:  # or the kernel died
        raise RuntimeError(f"{error}\nThe chapter {name} failed.") from None
    return f"{name}: {time.perf_counter() - started:.0f} s"


def _offer_to_jupyter_book(book: Path) -> None:
    """Put the runs in a Jupyter cache, and write a configuration that reads it."""
    build = book / "_build"
    cache = get_cache(build / "executed" / "cache")
    for name in CHAPTERS:
        # The cache matches on cells' metadata too, which papermill adds to: take only the outputs.
        notebook = nbformat.read(book / f"{name}.ipynb", 4)
        executed = nbformat.read(build / "executed" / f"{name}.ipynb", 4).cells
        own = [cell for cell in executed if "injected-parameters" not in cell.metadata.tags]
        for cell, run in zip(notebook.cells, own, strict=True):
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = run.outputs, run.execution_count
        bundle = CacheBundleIn(notebook, str(book / f"{name}.ipynb"))
        cache.cache_notebook_bundle(bundle, check_validity=False)
    config = yaml.safe_load((book / "_config.yml").read_bytes())
    config["execute"] |= {"execute_notebooks": "cache", "cache": str(cache.path)}
    (build / "executed.yml").write_text(yaml.safe_dump(config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book", type=Path)
    parser.add_argument("out_dir", type=Path, help="gets a folder of outputs for each chapter")
    arguments = parser.parse_args()
    book = arguments.book.absolute()
    (book / "_build" / "executed.yml").unlink(missing_ok=True)
    shutil.rmtree(book / "_build" / "executed", ignore_errors=True)
    (book / "_build" / "executed").mkdir(parents=True)
    # At paper scale one chapter keeps every core busy. Otherwise each takes one, and up to 2 GB.
    lanes = 1 if os.environ.get("CAUSALBOOK_PROFILE") == "paper" else min(cpu_count(), 4)
    os.environ["TQDM_DISABLE"] = "1"  # a page shows a chapter's warnings, but not its progress bars
    names = list(dict.fromkeys([*_SLOWEST.split(), *CHAPTERS]))
    print(f"Executing {len(names)} chapters, {lanes} at a time", flush=True)
    if lanes > 1:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", GLIBC_TUNABLES=_MALLOC)
    execute = partial(_execute, book, arguments.out_dir, lanes == 1)
    try:
        with Pool(lanes) as pool:  # leaving it stops the other chapters
            for count, line in enumerate(pool.imap_unordered(execute, names), 1):
                print(f"[{count}/{len(names)}] {line}", flush=True)
    except RuntimeError as error:
        sys.exit(str(error))
    _offer_to_jupyter_book(book)


if __name__ == "__main__":
    main()
