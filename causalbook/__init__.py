"""Finding and removing spurious features: the code behind the book."""

from causalbook.stability import StableFeatureSelector, audit

__all__ = ["StableFeatureSelector", "audit"]
