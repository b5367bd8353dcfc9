"""Finding and removing spurious features: the code behind the book."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalbook._stored.retired import admit_retired_modules

if TYPE_CHECKING:
    from causalbook.readout import StableReadout
    from causalbook.stability import StableFeatureSelector, audit
    from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor

__all__ = [
    "StableFeatureSelector",
    "StableReadout",
    "TrackingClassifier",
    "TrackingRegressor",
    "audit",
]

admit_retired_modules()


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a worker imports only what its job needs.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "readout" if name == "StableReadout" else "stability"
    return getattr(import_module(f"causalbook.{home}"), name)
