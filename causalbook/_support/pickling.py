"""Pickles that name no private class, so that private modules stay free to move.

An estimator's private *parts* are stored as plain dicts, each with a label that says what it was.
"""

from collections.abc import Mapping
from typing import Any

LABEL = "(part)"
Parts = Mapping[str, type]  # by label; a label is part of the stored format, and a class is not


def packed(value: Any, parts: Parts) -> Any:
    """``value``, with every one of the ``parts`` inside it turned into a labelled dict."""
    for label, kind in parts.items():
        if type(value) is kind:
            fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
            return {LABEL: label} | packed(fields, parts)
    if type(value) is dict:
        return {key: packed(each, parts) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(packed(each, parts) for each in value)
    return value


def unpacked(value: Any, parts: Parts) -> Any:
    """The reverse of :func:`packed`: every labelled dict becomes the part that its label names."""
    if type(value) in (list, tuple):
        return type(value)(unpacked(each, parts) for each in value)
    # A part of an earlier format opens as a subclass of dict. Other subclasses, such as torch's
    # OrderedDict, are not ours, and are left as they are.
    is_part = isinstance(value, dict) and LABEL in value
    if not (is_part or type(value) is dict):
        return value
    fields = {key: unpacked(each, parts) for key, each in value.items()}
    if not is_part:
        return fields
    kind: Any = parts[fields.pop(LABEL)]
    if issubclass(kind, tuple):  # a named tuple
        return kind(**fields)
    part = kind.__new__(kind)  # as pickle does: __init__ would start it afresh
    vars(part).update(fields)
    return part
