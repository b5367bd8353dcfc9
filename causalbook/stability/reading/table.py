"""``load``: find the named columns of a user's data, type them, and sort the rows by time."""

import difflib
import io
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from causalbook._support.progress import progress
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.reading.reader import MAX_COLUMNS, plain, read_cells, refuse_duplicates
from causalbook.stability.reading.target import read_target
from causalbook.stability.reading.values import decimal_mark, moments, typed
from causalbook.stability.table import NotEnoughData, Table

_DATE = (
    r"(?i)\d{1,4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$"
    r"|(?:\w+,? )?(?:\d\d?[a-z]*[ -])?[a-z]{3,9}[ -](?:\d\d?,? )?\d{2,4}"
)
_IN_ORDER = 0.95  # a rank correlation, which a date such as that of delivery reaches
_CALENDAR = {"year", "month", "day", "hour", "minute", "second"}


@runtime_checkable
class _OtherFrame(Protocol):
    def to_pandas(self) -> pd.DataFrame: ...


Source: TypeAlias = pd.DataFrame | _OtherFrame | str | os.PathLike[str]
Time: TypeAlias = Hashable | list[Hashable] | None


def as_frame(data: Source, target: Hashable, encoding: str | None, widest: float) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return read_cells(Path(data).expanduser(), target, encoding, widest)
    if isinstance(data, _OtherFrame):
        return data.to_pandas()
    raise TypeError(f"The data must be a DataFrame or a path, not {type(data).__name__}.")


def _find(frame: pd.DataFrame, name: Hashable, role: str) -> Hashable:
    if name in list(frame.columns):
        return name
    names = {plain(column): column for column in frame.columns}
    for spelling in (name, (name, "")):  # the second is how pandas pads a two-level name
        if plain(spelling) in names:
            return names[plain(spelling)]
    nearest = difflib.get_close_matches(plain(name), names, 1, 0)
    hint = f"; the nearest is {names[nearest[0]]!r}" if nearest else ""
    raise ValueError(f"The {role} {name!r} is not a column{hint}.")


def _when(frame: pd.DataFrame, mark: str | None) -> pd.Series:
    """One time from one column, or from several with the slowest first."""
    parts = [moments(part, mark=mark, is_part=frame.shape[1] > 1) for _, part in frame.items()]
    if len(parts) == 1:
        is_ordered = getattr(frame.dtypes.iloc[0], "ordered", False)
        return frame.iloc[:, 0] if is_ordered else parts[0].rename(frame.columns[0])
    label, kinds = ", ".join(map(str, frame.columns)), "".join(part.dtype.kind for part in parts)
    named = pd.DataFrame(dict(zip(map(plain, frame.columns), parts, strict=True))).dropna()
    if kinds == "mM":
        parts, kinds = parts[::-1], "Mm"
    if kinds == "Mm":
        return (parts[0] + parts[1]).rename(label)
    if {"year", "month"} <= set(named) <= _CALENDAR and set(kinds) <= set("iuf"):
        when = pd.to_datetime(named if "day" in named else named.assign(day=1), errors="coerce")
        if when.notna().all():
            return when.rename(label)
    is_long = [
        part.dtype.kind == "M" or (part.dtype.kind in "iuf" and part.min() >= 1900)
        for part in parts
    ]
    if any(is_long) and not is_long[0]:
        first = frame.columns[is_long.index(True)]
        raise ValueError(f"Name the slowest part of the time first; here that is {first!r}.")
    _, firsts, period = np.unique(named.groupby(list(named)).ngroup(), True, True)
    spelt = [", ".join(map(str, row)) for row in frame.loc[named.index[firsts]].to_numpy(object)]
    return pd.Series(pd.Categorical.from_codes(period, spelt, True), named.index, name=label)


def _names_a_zone(times: pd.DataFrame) -> bool:
    cells = times.dropna()[:100].astype(object).map(str).stack()
    return cells.str.contains(r"(?i):\d\d[\d.,]* ?(?:z|utc|gmt|[+-]\d\d)").any()


def refuse_disorder(frame: pd.DataFrame) -> None:
    """Rows that are taken to be in time order must follow, or nearly, some column of dates."""
    frame, dated = frame.select_dtypes(exclude="number").iloc[evenly_spaced(len(frame), 1000)], {}
    index = frame.index.to_frame()
    for name, column in [*frame.items(), *index.items()]:
        cells = column.dropna().reset_index(drop=True)
        some = cells.array[evenly_spaced(len(cells), 50)] if cells.dtype.kind == "O" else []
        if sum(bool(re.match(_DATE, str(cell).strip())) for cell in some) > len(some) / 2:
            try:
                cells = moments(cells).dropna()
            except ValueError as error:
                if "order of the rows" in str(error):  # which follow no way of reading it
                    dated[name] = 0.0
        is_dates = cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype)
        if is_dates and cells.nunique() > 1:
            rows = np.argsort(pd.factorize(cells, sort=True)[0], kind="stable")
            dated[name] = np.corrcoef(rows, np.arange(len(rows)))[0, 1]
    if dated and max(dated.values()) < _IN_ORDER:
        name = max(dated, key=lambda name: abs(dated[name]))
        raise ValueError(
            f"The rows are not in the order of the dates in {name or 'the index'!r}. Give those as "
            "the time; or, if the rows are in time order as they stand, leave those dates out."
        )


def _tie_breaker(columns: Iterable[pd.Series]) -> np.ndarray:
    """A number for each row, as good as random, that depends on its cells and not on its place."""
    digest = pd.Series(
        sum(
            pd.util.hash_array(pd.util.hash_pandas_object(column, index=False).to_numpy() + place)
            for place, column in enumerate(columns)
        )
    )
    copy_number = digest.groupby(digest).cumcount().to_numpy(np.uint64)
    return pd.util.hash_array(digest.to_numpy() + copy_number)


def _in_time_order(table: Table) -> Table:
    rank = pd.factorize(table.when, sort=True)[0]
    if (np.diff(rank) > 0).all():
        return table
    if rank.max() + 1 == len(rank):
        return table.rows(np.argsort(rank))
    cells = [table.columns[name] for name in sorted(table.columns, key=plain)]
    cells += [pd.Series(part) for part in (table.y, rank, table.group) if part is not None]
    return table.rows(np.lexsort([_tie_breaker(cells), rank]))


def _groups(column: pd.Series) -> np.ndarray:
    """A number for each row's group; rows without one stand alone."""
    codes = pd.factorize(column.astype(str).str.strip().mask(column.isna()), sort=True)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _as_given(
    frame: pd.DataFrame, is_file: bool, mark: str | None, names: list[Hashable]
) -> pd.DataFrame:
    """The named columns as they stand in a frame, or as ``pd.read_csv`` types a file's text."""
    given = frame[[_find(frame, name, "model's input") for name in names]]
    text = given.select_dtypes("string") if is_file else given[[]]
    if text.empty:
        return given
    read = pd.read_csv(io.StringIO(text.to_csv()), index_col=0).set_axis(text.columns, axis=1)
    for name, column in read.items():
        numbers = typed(text[name], mark=mark)  # such as $1,200, which pandas leaves as text
        is_spelt_number = numbers.dtype == float and column.dtype.kind == "O"
        given[name] = numbers if is_spelt_number else column
    return given


def _unlabelled(times: pd.DataFrame, kept: pd.Series, mark: str | None) -> np.ndarray | None:
    """For each of the ``kept`` times, in order, how many dropped rows come just before it."""
    if len(kept) == len(times):
        return None
    try:
        when = pd.Series(times.index) if times.empty else _when(times, mark).dropna()
    except ValueError:  # a dropped row may be a footnote, whose time is no time
        return None
    ranks = when.rank(method="min") if when.dtype != "category" else when.cat.codes
    places = ranks.reindex(kept.index).searchsorted(ranks.drop(kept.index, errors="ignore"))
    return np.bincount(places.clip(max=len(kept) - 1), minlength=len(kept))


def load(
    data: Source,
    target: Hashable,
    time: Time,
    columns: Sequence[Hashable] | None,
    *,
    group: Hashable | None = None,
    task: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read, type and sort. Rows without a target or a time are dropped, and counted."""
    time_parts = len(time) if isinstance(time, list | tuple) else time is not None
    roles = 1 + time_parts + (group is not None)
    frame = as_frame(data, target, encoding, MAX_COLUMNS + roles if columns is None else np.inf)
    refuse_duplicates(frame.columns)
    if isinstance(time, tuple) and time not in list(frame.columns):
        time = list(time)
    times = time if isinstance(time, list) else [] if time is None else [time]
    if not times:
        refuse_disorder(frame)
    in_index = [n for n in (*times, group) if n is not None and n in frame.index.names]
    if in_index := [name for name in in_index if name not in frame.columns]:
        frame = frame.reset_index(in_index)
    frame = frame.set_axis(pd.RangeIndex(len(frame)))
    target, times = _find(frame, target, "target"), [_find(frame, t, "time") for t in times]
    group = None if group is None else _find(frame, group, "group")
    if target in (*times, group):
        raise ValueError(f"{target!r} cannot be both the target and the time or the group.")
    wanted = (
        frame.columns if columns is None else [columns] if isinstance(columns, str) else columns
    )
    found = dict.fromkeys(_find(frame, name, "name") for name in wanted)
    names = [name for name in found if name not in (target, group, *times)]
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"The audit takes up to {MAX_COLUMNS} columns beside the target, not {len(names)}."
        )

    mark = decimal_mark(frame)
    values = typed(frame[target], mark=mark).dropna()
    when = pd.Series(np.arange(len(values)), values.index, name="row")
    if times and len(values):
        when = _when(frame[times].loc[values.index], mark).dropna()
        if isinstance(when.dtype, pd.DatetimeTZDtype) and not _names_a_zone(frame[times]):
            when = when.dt.tz_localize(None)
    if when.empty:
        raise NotEnoughData(f"No row has a value for the target {target!r} and a time.")
    y, task, classes, remark = read_target(values.loc[when.index], target, task)
    when, y = when[~np.isnan(y)], y[~np.isnan(y)]
    rows = slice(None) if len(when) == len(frame) else when.index.to_numpy()
    cells, unread = {}, {}
    for name in progress(names, "Typing", len(y) * len(names)):
        try:
            cells[name] = typed(frame[name].iloc[rows], mark=mark).reset_index(drop=True)
        except ValueError as reason:
            cells[name], unread[name] = pd.Series(np.nan, range(len(y))), str(reason)
    table = Table(
        pd.DataFrame(cells, pd.RangeIndex(len(y)), copy=False),
        y,
        target,
        when,
        len(frame) - len(y),
        task,
        classes,
        None if group is None else _groups(frame[group].iloc[rows]),
        unread,
        remark,
        source=partial(_as_given, frame, isinstance(data, str | os.PathLike), mark),
    )
    table = _in_time_order(table)
    return replace(
        table,
        columns=table.columns.set_axis(pd.RangeIndex(len(y))),
        unlabelled=_unlabelled(frame[times], table.when, mark),
    )
