"""Which columns of a table have a relation to the target that does not hold over time?"""

from causalbook.stability.auditing import audit
from causalbook.stability.forward import forward_test
from causalbook.stability.report import Report
from causalbook.stability.selector import StableFeatureSelector

__all__ = ["Report", "StableFeatureSelector", "audit", "forward_test"]
