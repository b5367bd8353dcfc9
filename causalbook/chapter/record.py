"""``python -m causalbook.chapter.record``: run chapters at paper scale, and record them."""

import argparse
import datetime
import json
import os
import platform
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import papermill
import torch

from causalbook._support.cache import library_versions
from causalbook._support.storage import write_together
from causalbook.parameters import CHAPTERS, STUDIES
from causalbook.results import RECORD_DIR
from causalbook.worlds import bank, open_bandit, real_features
from causalbook.worlds.mnist import FASHION_MD5, MNIST_MD5, find_source, is_at_hand

_SHOWN = {"coloured_digits.png"}  # in the README and on the front page


def _hardware() -> str:
    """This machine's system, the model of its processor, and its number of cores."""
    processor = torch.cpu.get_capabilities()["cpu_name"]
    return f"{platform.system()} {platform.machine()}, {processor}, {os.cpu_count()} cores"


def _commit() -> str:
    """The commit, marked if the package has changes that it lacks."""
    git = partial(subprocess.run, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    commit = git(["git", "rev-parse", "--short", "HEAD"]).stdout.strip() or "unknown"
    return commit + "-modified" * bool(git(["git", "status", "--porcelain", "."]).stdout)


def _kept_provenance(chapter: str, renewed: list[str]) -> tuple[dict[str, bytes], list[str]]:
    """A side study that was left out keeps the provenance of the run that made it.

    Returns the files that now hold that, and the earlier files, which they replace.
    """
    files, earlier = {}, sorted(RECORD_DIR.glob(f"{chapter}.*json"))
    for path in earlier:
        facts = json.loads(path.read_bytes())
        if kept := [table for table in facts["tables"] if table not in renewed]:
            files[f"{chapter}.{kept[0]}.json"] = _as_json(facts | {"tables": kept})
    return files, [path.name for path in earlier]


def _as_json(facts: dict[str, Any]) -> bytes:
    return f"{json.dumps(facts, indent=2)}\n".encode()


def record(
    chapter: str, scheduler: str | None, studies: list[str] | None, keep_grids: bool
) -> None:
    """Run one chapter; only if it succeeds, replace its tables and provenance in the record."""
    out_dir, commit = Path("outputs/paper") / chapter, _commit()
    out_dir.mkdir(parents=True, exist_ok=True)
    given: dict[str, Any] = {"profile": "paper", "out_dir": str(out_dir)}
    if scheduler and "scheduler" in CHAPTERS[chapter]:
        given["scheduler"] = scheduler
    if studies is not None and chapter in STUDIES:
        given["studies"] = [name for name in STUDIES[chapter] if name in studies]
    if keep_grids and "retune" in CHAPTERS[chapter]:
        given["retune"] = False
    notebook = f"{chapter}.ipynb"
    papermill.execute_notebook(
        RECORD_DIR.parent / notebook, out_dir / notebook, given, stderr_file=sys.stderr
    )
    settings = json.loads((out_dir / f"{chapter}_settings.json").read_bytes())
    tables = settings.pop("tables")
    checksums: dict[str, str | None] = dict(MNIST_MD5) if settings.pop("data") else {}
    if settings.get("fashion"):
        checksums |= {f"fashion-{name}": md5 for name, md5 in FASHION_MD5.items()}
    if "real_clicks" in tables:
        checksums["open-bandit"] = open_bandit.checksum(open_bandit.locate())
    facts = {
        "chapter": chapter,
        "tables": tables,
        "commit": commit,
        "date": datetime.date.today().isoformat(),
        "job_seconds": settings.pop("job_seconds"),
        "hardware": _hardware(),
        "versions": {"python": platform.python_version(), **library_versions()},
        "data_md5": checksums,
        "settings": {name: settings[name] for name in CHAPTERS[chapter] if name != "scheduler"},
    }
    files, earlier = _kept_provenance(chapter, tables)
    files |= {name: (out_dir / name).read_bytes() for name in _SHOWN & {*settings["files"]}}
    for table in tables:  # without their settings, which the provenance has
        cells = pd.read_csv(out_dir / f"{table}.csv", dtype=str, keep_default_na=False)
        files[f"{table}.csv"] = cells.filter(regex="^(?!setting_)").to_csv(index=False).encode()
        files[f"{chapter}.json"] = _as_json(facts)
    write_together(RECORD_DIR, files, set(earlier) - set(files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="by default, all of them")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    every_study = [name for names in STUDIES.values() for name in names]
    parser.add_argument(
        "--studies",
        nargs="*",
        choices=every_study,
        help="the side studies to rerun; by default, all",
    )
    parser.add_argument(
        "--keep-grids", action="store_true", help="select from the recorded tuning grids"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.chapters) - set(CHAPTERS):
        parser.error(f"no chapter {unknown.pop()!r}; choose from {', '.join(CHAPTERS)}")
    try:
        find_source(allow_sample=False)
        if "any_cue" in (arguments.chapters or CHAPTERS):
            is_at_hand("fashion", required=True)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))
    needed = {"drop_or_track": bank.locate(), "real_features": real_features.speech_folder()}
    needed["false_alarms"] = Path(shutil.which("Rscript") or "Rscript")
    for chapter in arguments.chapters or CHAPTERS:
        if chapter in needed and not needed[chapter].exists():
            print(f"Keeping the record of {chapter}: it needs {needed[chapter]}, which is missing")
            continue
        print(f"Recording {chapter}", flush=True)
        record(chapter, arguments.scheduler, arguments.studies, arguments.keep_grids)


if __name__ == "__main__":
    main()
