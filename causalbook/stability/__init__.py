"""Which columns of a table have a relation to the target that does not hold over time?"""

from causalbook.stability.advice import advise
from causalbook.stability.advice.forward import forward_test
from causalbook.stability.auditing import audit
from causalbook.stability.reading.own_terms import read_table
from causalbook.stability.report import Report
from causalbook.stability.selector import StableFeatureSelector
from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor
from causalbook.stability.tracking.masking import RareValueMasker
from causalbook.stability.tracking.table_model import TableModel
