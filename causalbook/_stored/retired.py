"""The classes that formats 1 to 3 name, and that have since moved or gone.

A private one opens as a labelled dict, which is how ``_support.pickling`` stores a part today.
"""

import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, ClassVar, Self

from causalbook._support.pickling import LABEL


class _Relic(dict):
    """pickle gives a named tuple's values to ``__new__``, and an object's to ``__setstate__``."""

    label: ClassVar[str]
    fields: ClassVar[list[str]]

    def __new__(cls, *values: Any) -> Self:
        relic = super().__new__(cls)
        relic[LABEL] = cls.label
        relic.update(zip(cls.fields, values, strict=False))  # an older tuple may be shorter
        return relic

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state)


def _relic(label: str, fields: str = "") -> type:
    return type(label, (_Relic,), {"label": label, "fields": fields.split()})


_SOLUTION = _relic("solution", "restless coef intercept centre sd courses block_length explanation")
_CLASS_SUMS = _relic("class sums", "mass first second squared_weights")
# A text says where a public class lives now.
_CLASSES: dict[str, dict[str, type | str]] = {
    "causalbook.readout": {"Solution": _SOLUTION, "_Solution": _SOLUTION},
    "causalbook.discriminant": {"Sums": _CLASS_SUMS},
    "causalbook.restless": {
        "Blocks": _relic("blocks", "counts sums"),
        "Restless": _relic("restless", "directions detectors p_values slow"),
    },
    "causalbook.tally": {
        "Tally": _relic("tally"),
        "Rows": _relic("held rows", "X y weight place"),
        "_Sums": _CLASS_SUMS,
    },
    "causalbook.stability.selector": {"Sample": _relic("sample"), "_Sample": _relic("sample")},
    "causalbook.stability.clock": {"Clock": _relic("clock")},
    "causalbook.stability.courses": {
        "Clock": _relic("clock"),
        "Layout": _relic("layout", "columns terms sds column"),
        "Slopes": _relic("slopes", "weights score_sd"),
    },
    "causalbook.stability.drift": {
        "Forecast": _relic("forecast", "change pooled shrinkage benefit"),
        "Sums": _relic("block sums", "hessian linear rows"),
        "Variances": _relic("variances", "step shock"),
    },
    "causalbook.stability.encoding": {
        "Encoding": _relic("encoding"),
        "Levels": _relic("levels"),
        "Number": _relic("number"),
    },
    "causalbook.stability.tracker": {
        "Rows": _relic("scored rows", "terms y offset is_first weight"),
        "Tracker": _relic("tracker"),
    },
    "causalbook.stability.wrapped": {"Wrapped": _relic("wrapped")},
    "causalbook.stability.table_model": {"TableModel": "causalbook.stability:TableModel"},
}


def retired_classes(module: str) -> Callable[[str], type]:
    """A ``__getattr__`` for the ``module``, through which pickle finds what it once held."""

    def find(name: str) -> type:
        if name not in _CLASSES[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        found = _CLASSES[module][name]
        return resolve_name(found) if isinstance(found, str) else found

    return find


class _RetiredModules(MetaPathFinder, Loader):
    """Stands in for a module that is gone, since pickle imports a class's module first."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _CLASSES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = retired_classes(module.__name__)


def admit_retired_modules() -> None:
    """The stand-in comes last, so it is asked only for a module that does not exist."""
    sys.meta_path.append(_RetiredModules())
