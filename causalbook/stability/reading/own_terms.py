"""A table as the audit reads it, but in the user's own labels, for a model that they will keep."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalbook.stability.reading.reader import MAX_COLUMNS, TEXT
from causalbook.stability.reading.table import Source, Time, as_frame, load
from causalbook.stability.reading.values import decimal_mark, typed
from causalbook.stability.table import Table


def _commonest_spelling(cells: pd.Series, meanings: Any) -> pd.Series:
    """``cells``, with those that have one meaning spelt alike, and blank where they have none."""
    codes = pd.factorize(meanings)[0]
    pairs = pd.DataFrame({"code": codes, "cell": cells.to_numpy(object)})[codes >= 0]
    commonest_first = pairs.value_counts().reset_index()
    spelling = commonest_first.drop_duplicates("code").set_index("code").cell
    return pd.Series(spelling.reindex(codes).to_numpy(), cells.index, cells.dtype, cells.name)


def _as_pandas_reads_it(text: pd.Series) -> pd.Series:
    """With NaN for a blank. Our reader's ``pd.NA`` breaks scikit-learn's imputers."""
    return pd.Series(text.to_numpy(object, na_value=np.nan), text.index, name=text.name)


def _own(cells: pd.Series, read: pd.Series) -> pd.Series:
    """A column whose ``cells`` the audit has ``read``, in the user's labels and dtype."""
    if read.dtype == "category":
        labels = _commonest_spelling(cells, read)
        return _as_pandas_reads_it(labels) if labels.dtype == TEXT else labels
    if cells.dtype.kind in "iuf":
        return cells.where(read.notna().to_numpy())
    return read.set_axis(cells.index).rename(cells.name)


def _widest(time: Time, columns: Sequence[Hashable] | None, group: Hashable | None) -> float:
    """The most columns that a file may have. A wider one is refused before its cells are read."""
    if columns is not None:
        return np.inf
    times = list(time) if isinstance(time, list | tuple) else [time]
    others = [name for name in [*times, group] if name is not None]
    return MAX_COLUMNS + 1 + len(others)  # the 1 is the target


def both_readings(
    data: Source, target: Hashable, time: Time, columns: Sequence[Hashable] | None, **reading: Any
) -> tuple[Table, Table]:
    """The audit's table, and the same rows in the user's terms."""
    widest = _widest(time, columns, reading.get("group"))
    frame = as_frame(data, target, reading.get("encoding"), widest)
    table = load(frame, target, time, columns, **reading)
    rows = frame.iloc[table.when.index]
    own = [_own(rows[name], read) for name, read in table.columns.items()]
    X = pd.concat(own, axis=1) if own else pd.DataFrame(index=rows.index)
    y = table.y
    if table.has_classes:
        labels = _own(rows[table.target], typed(rows[table.target], mark=decimal_mark(frame)))
        y = _commonest_spelling(labels, table.y).to_numpy()
    return table, replace(table, columns=X, y=y)


def read_table(
    frame_or_path: Source,
    target: Hashable = "y",
    time: Time = None,
    columns: Sequence[Hashable] | None = None,
    **reading: Any,
) -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """``X``, ``y`` and ``time`` of the rows that the audit would use, in time order.

    Numbers that were text become numbers. Labels keep their commonest spelling.

    Parameters
    ----------
    frame_or_path, target, time, columns, reading
        As for :func:`causalbook.audit`; ``reading`` is its ``group``, ``task`` and ``encoding``.
    """
    _, own = both_readings(frame_or_path, target, time, columns, **reading)
    return own.columns, own.y, own.when.set_axis(own.columns.index)
