"""Dates from text, without a guess: try each layout, and keep the one that the file bears out.

pandas and dateutil read each cell alone, so 02/03 and 13/03 get different layouts in one column,
and pandas can guess no format with a two-digit year. Both would put rows out of order in silence.
The functions take a column's distinct spellings, and ``codes``, the spelling in each row (or -1).
"""

import datetime
import re
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

_NAMES = "january february march april may june july august september october november december"
MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|of|at|[tm年月日]"
)
_SHAPES = {
    "y": re.compile(r"\d\d|\d{4}"),
    "m": re.compile("|".join([r"\d\d?", *MONTHS])),
    "d": re.compile(r"\d\d?"),
}
_LAYOUTS = ("ymd", "dmy", "mdy", "ym", "my", "md", "dm")
_CLOCK = re.compile(
    r"(?<!\d)(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?::(?P<minute>[0-5]\d))?"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\b\.?)? ?(?:z\b|utc|gmt)? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_ADVICE = "write dates as 2024-01-31."


class _Reading(NamedTuple):
    layout: str
    moments: pd.Series
    short_years: frozenset[int] = frozenset()


def _words(text: str) -> list[str]:
    text = re.sub(r"q([1-4])(?!\d)", lambda q: f" {_NAMES.split()[3 * int(q[1]) - 3]} ", text)
    return [word for word in re.findall(r"\d+|[^\W\d_]+", text) if not _FILLER.fullmatch(word)]


def _fields(words: list[str], layout: str) -> dict[str, str] | None:
    """The year, month and day, if ``words`` have the right shapes for this layout."""
    if len(words) == 1 and "y" in layout and re.fullmatch(r"\d{5,8}", words[0]):
        digits = words[0].zfill(6 if len(words[0]) < 7 else 8)
        widths = [len(digits) - 2 * len(layout) + 2 if part == "y" else 2 for part in layout]
        words = [digits[start:end] for start, end in pairwise([0, *accumulate(widths)])]
    if len(words) != len(layout):
        return None
    fields = dict(zip(layout, words, strict=True))
    return fields if all(_SHAPES[part].fullmatch(fields[part]) for part in layout) else None


def _centuries(short_years: frozenset[int]) -> dict[int, int]:
    """Two-digit years in full, as close together as they can be, and no later than 2068."""
    if not short_years:
        return {}
    first = min(short_years, key=lambda start: max((year - start) % 100 for year in short_years))
    years = {year: 2000 + first + (year - first) % 100 for year in short_years}
    return {short: year - 100 * (max(years.values()) > 2068) for short, year in years.items()}


def _read(layout: str, dates: Sequence[list[str]]) -> _Reading | None:
    """Every date in this layout, or in the only one that its shape allows, as in 31 Jan 2024."""
    read = []
    for words in dates:
        if (fields := _fields(words, layout)) is None:
            possible = [found for other in _LAYOUTS if (found := _fields(words, other))]
            if len(possible) != 1 or set(possible[0]) != set(layout):
                return None
            fields = possible[0]
        read.append(fields)
    short_years = frozenset(int(f["y"]) for f in read if len(f.get("y", "")) == 2)
    in_full = _centuries(short_years)
    try:
        days = [
            datetime.date(
                in_full.get(year := int(fields.get("y", 2000)), year),
                MONTHS.get(fields["m"]) or int(fields["m"]),
                int(fields.get("d", 1)),
            )
            for fields in read
        ]
    except ValueError:
        return None
    return _Reading(layout, pd.Series(np.array(days, "datetime64[us]")), short_years)


def _readings(dates: Sequence[str]) -> list[_Reading]:
    words = [_words(date) for date in dates]
    return [reading for layout in _LAYOUTS if (reading := _read(layout, words))]


def _is_followed(moments: pd.Series, codes: np.ndarray, or_reversed: bool = True) -> bool:
    rows = moments.iloc[codes[codes >= 0]]
    return rows.is_monotonic_increasing or (or_reversed and rows.is_monotonic_decreasing)


def _unevenness(reading: _Reading) -> float:
    gaps = np.diff(np.unique(reading.moments)).astype(float)
    return gaps.std() / gaps.mean() if len(gaps) else 0.0


def _choose(
    name: object, spellings: Sequence[str], readings: list[_Reading], codes: np.ndarray
) -> _Reading:
    """Narrow the readings until they agree on the order of the rows, or refuse."""
    has_slashes = bool(re.search("[/.]", spellings[0]))
    tests: list[Callable[[_Reading], bool]] = [
        # "Years" that take every value from 1 to 31 are days.
        lambda r: not (len(r.short_years) >= 28 and r.short_years <= set(range(1, 32))),
        lambda r: _is_followed(r.moments, codes, or_reversed=False),
        lambda r: _is_followed(r.moments, codes),
        lambda r: not (has_slashes and r.short_years and r.layout == "ymd"),
    ]
    for test in tests:
        readings = [reading for reading in readings if test(reading)] or readings
    ranks = pd.DataFrame([reading.moments.rank().to_numpy() for reading in readings])
    if (unsettled := ranks.max() != ranks.min()).any():
        raise ValueError(
            f"{spellings[unsettled.idxmax()]!r} in column {name!r} could have the day or the month "
            f"or the year first, and the order of the rows does not say which; {_ADVICE}"
        )
    return min(readings, key=_unevenness)  # 01/02, 01/03, ... are months, not twelve days a year


def _times_of_day(spellings: pd.Series) -> pd.Series:
    """Time since midnight, in UTC where there is an offset."""
    parts = spellings.str.extract(_CLOCK)
    half, sign = parts.pop("half"), np.where(parts.pop("sign") == "-", -1, 1)
    clock = parts.fillna("0").replace(",", ".", regex=True).astype(float)
    hour = clock.hour.where(half.isna(), clock.hour % 12 + 12 * (half == "p"))
    minutes = 60 * (hour - sign * clock.zone_hour) + clock.minute - sign * clock.zone_minute
    return pd.to_timedelta(60 * minutes + clock.second, unit="s").dt.as_unit("us")


def from_text(name: object, spellings: pd.Series, codes: np.ndarray, is_part: bool) -> pd.Series:
    """The moment of each spelling; without a year, the time since the year or the day began."""
    if spellings.str.match(r"\d{4}").all():
        standard = pd.to_datetime(
            spellings.str.upper(), format="ISO8601", errors="coerce", utc=True
        )
        if standard.notna().all():
            return standard
    spellings = spellings.astype(object)
    which, dates = pd.factorize(spellings.str.replace(_CLOCK, " ", n=1, regex=True).str.strip())
    moments = _times_of_day(spellings)
    if any(dates):
        readings = [
            reading._replace(moments=moments + reading.moments.to_numpy()[which])
            for reading in _readings(dates)
        ]
        if not readings:
            odd = next((place for place, date in enumerate(dates) if not _readings([date])), None)
            if odd is None:
                raise ValueError(f"No one layout fits all the dates in column {name!r}; {_ADVICE}")
            spelling = spellings[which == odd].iloc[0]
            raise ValueError(f"{spelling!r} in column {name!r} cannot be read as a date; {_ADVICE}")
        chosen = _choose(name, spellings.tolist(), readings, codes)
        if "y" in chosen.layout:
            return chosen.moments.dt.tz_localize("UTC")
        moments = chosen.moments - pd.Timestamp("2000")
    if not is_part and not _is_followed(moments, codes, or_reversed=False):
        raise ValueError(
            f"{spellings.iloc[0]!r} in column {name!r} has no {'year' if any(dates) else 'date'}, "
            "and the rows do not follow it; give the whole time, as one column or as a list."
        )
    return moments


def hidden_in_numbers(
    name: object, numbers: np.ndarray, codes: np.ndarray, spellings: pd.Series | None = None
) -> pd.Series | None:
    """The dates that numbers such as 31012024 or 1.2024 are, if they would sort differently."""
    if not 1 < len(numbers) < 100_000:
        return None
    if (numbers % 1 == 0).all() and numbers.min() >= 1e4 and 1e5 <= numbers.max() < 1e8:
        texts = [f"{number:.0f}" for number in numbers]
    elif spellings is not None and spellings.str.fullmatch(r"\d{4}\.\d\d?").all():
        texts = spellings.tolist()
    elif numbers.min() > 1 and numbers.max() < 13 and (numbers.round(4) == numbers).all():
        texts = [f"{number:.4f}" for number in numbers]
    else:
        return None
    readings = [r for r in _readings(texts) if r.moments.dt.year.between(1900, 2100).all()]
    as_numbers = _Reading("", pd.Series(numbers))
    # Only a four-digit year shows that these are not plain numbers.
    readings = [r for r in readings if not r.short_years] or [*readings, as_numbers]
    chosen = _choose(name, texts, readings, codes).moments
    return None if chosen.rank().equals(as_numbers.moments.rank()) else chosen
