"""From a file to a DataFrame. Text and workbooks come back as text, for ``values`` to type."""

import csv
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
from pyarrow import dataset

from causalbook._support.progress import progress

MAX_ROWS = 20_000_000
MAX_CELLS = 300_000_000
MAX_CHARACTERS = 4_000_000_000
LONGEST_LINE = 1_000_000
TEXT = "string[pyarrow]"
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_CELLS_AT_ONCE = 1_000_000


def plain(name: Hashable) -> str:
    """A name or value without the differences of case, padding and Unicode that nobody means."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def refuse_duplicates(names: Iterable[Hashable]) -> None:
    counts = Counter(str(name).strip() for name in names)
    if repeated := [name for name, count in counts.items() if name and count > 1]:
        raise ValueError(f"The column name {repeated[0]!r} appears more than once; rename one.")


def _check_size(path: Path, rows: int, width: int, characters: int = 0) -> None:
    for what, size, limit in [
        ("rows", rows, MAX_ROWS),
        ("cells", rows * width, MAX_CELLS),
        ("characters", characters, MAX_CHARACTERS),
    ]:
        if size > limit:
            raise ValueError(f"{path} has more than {limit:,} {what}; audit a sample of its rows.")


def _header(path: Path, rows: Sequence[list[str]], target: Hashable) -> int:
    """Which of ``rows`` is the header: the first full one that names the target, or the fullest."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise ValueError(f"{path} is empty.")
    for number, row in enumerate(rows):
        if 2 * filled[number] > max(filled) and plain(target) in map(plain, row):
            return number
    return filled.index(max(filled))


def _open_text(path: Path, encoding: str) -> Any:
    if ".tar" in path.suffixes:
        return fsspec.open_files("tar://**", "rt", encoding=encoding, fo=str(path))[0]
    return fsspec.filesystem("file").open(path, "rt", compression="infer", encoding=encoding)


def _survey(path: Path, target: Hashable, encoding: str) -> tuple[int, str, list[str], int]:
    """The header's line, separator and names, and the number of lines, in constant memory.

    ``csv.Sniffer``, which pandas' ``sep=None`` calls, is misled by a title above the header, and
    neither can measure a file without holding a line of any length.
    """
    too_long = ValueError(f"{path} has a line of more than {LONGEST_LINE:,} characters.")
    with _open_text(path, encoding) as opened:
        lines = [opened.readline(LONGEST_LINE) for _ in range(_HEADER_WITHIN)]
        if max(map(len, lines)) == LONGEST_LINE:
            raise too_long
        lines[0] = lines[0].removeprefix("\ufeff")
        starts = [(line, separator) for line in range(len(lines)) for separator in _SEPARATORS]
        rows = [
            next(csv.reader(lines[line:], delimiter=separator, skipinitialspace=True), [])
            for line, separator in starts
        ]
        header, count, characters = _header(path, rows, target), len(lines), 0
        while text := opened.read(LONGEST_LINE):
            ends = max(text.count("\n"), text.count("\r"))
            if not ends and len(text) == LONGEST_LINE:
                raise too_long
            count, characters = count + ends, characters + len(text)
            _check_size(path, count, len(rows[header]), characters)
    return *starts[header], rows[header], count


def _read_text(path: Path, target: Hashable, encoding: str) -> pd.DataFrame:
    line, separator, names, count = _survey(path, target, encoding)
    refuse_duplicates(names)
    options = {"sep": separator, "skiprows": line, "skipinitialspace": True, "encoding": encoding}
    options |= {"dtype": TEXT, "keep_default_na": False, "na_values": [""]}
    first = pd.read_csv(path, nrows=1000, **options)
    if first.empty:
        return first
    # A header one name short means R's row names, unless rows just end in a separator.
    if first.iloc[:, -1].isna().all() and not isinstance(first.index, pd.RangeIndex):
        options |= {"index_col": False, "usecols": range(len(names))}
    rows = max(1, _CELLS_AT_ONCE // len(names))
    with pd.read_csv(path, chunksize=rows, low_memory=False, **options) as chunks:
        return pd.concat(progress(chunks, "Reading", count * len(names), -(-count // rows)))


def _read_workbook(path: Path, target: Hashable) -> pd.DataFrame:
    cells = pd.read_excel(path, header=None, dtype=str, na_filter=False)
    header = _header(path, cells[:_HEADER_WITHIN].to_numpy().tolist(), target)
    refuse_duplicates(cells.iloc[header])
    names = [name or f"Unnamed: {place}" for place, name in enumerate(cells.iloc[header])]
    body = cells[header + 1 :].set_axis(names, axis=1).astype(TEXT)
    return body.mask(body == "")


def _read_parquet(path: Path) -> pd.DataFrame:
    def numbered(file: str) -> str:  # so that part-2 comes before part-10
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file)

    files = sorted(dataset.dataset(path).files, key=numbered)
    if not files:
        raise ValueError(f"The folder {path} holds no Parquet file.")
    folder = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    parts = dataset.dataset(files, **folder)
    _check_size(path, parts.count_rows(), len(parts.schema))
    return parts.to_table().to_pandas()


def read_cells(path: Path, target: Hashable, encoding: str | None = None) -> pd.DataFrame:
    """Read Parquet, a workbook's first sheet, or delimited text, which may be compressed."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path.absolute()}.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in (".xls", ".xlsb", ".ods"):
        raise ValueError(f"{path} is a kind of workbook that is not read; save it as .xlsx.")
    try:
        if suffix in (".xlsx", ".xlsm"):
            frame = _read_workbook(path, target)
        else:
            frame = _read_text(path, target, encoding or "utf-8")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text; save it as CSV in UTF-8, or name its "
            "encoding, such as encoding='cp1252'."
        ) from error
    except (pd.errors.ParserError, csv.Error, zipfile.BadZipFile, EOFError) as error:
        raise ValueError(f"{path} is not a regular table: {str(error).strip()}") from error
    nameless = [name for name in frame if name.startswith("Unnamed: ") and frame[name].isna().all()]
    return frame.drop(columns=nameless).rename(columns=str.strip)
