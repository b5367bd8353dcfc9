"""The scan of a plain series, such as a model's loss or a column's blanks."""

import numpy as np

from causalbook.stability.auditing import course, noise
from causalbook.stability.auditing.evidence import of_series
from causalbook.stability.auditing.scan import scan
from causalbook.stability.auditing.timeline import Timeline


def follow(values: np.ndarray, timeline: Timeline, alpha: float) -> course.Course | None:
    """The course of the mean of a value for each row, or ``None`` if no change is found.

    Its ``fitted`` values, with their mean, and its steps are in the units of the ``values``.
    """
    if np.isnan(values).all() or np.nanmin(values) == np.nanmax(values):
        return None
    evidence, unit = of_series(values, timeline.edges)
    measured = noise.measure(evidence)
    found = scan(evidence, measured, alpha)
    if found.p_value >= alpha:
        return None
    fitted = course.fit(evidence, measured, found.cuts, timeline.clock)
    return fitted._replace(
        fitted=np.nanmean(values) + unit * fitted.fitted,
        steps=[step._replace(size=unit * step.size) for step in fitted.steps],
        main=[step._replace(size=unit * step.size) for step in fitted.main],
        swing=unit * fitted.swing,
    )
