"""The figure of what a ``StableReadout`` removed."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from causalbook._support.style import panels, series
from causalbook.readout.solution import Conclusion

_MOST_PANELS = 6  # more would not fit on a page
_PANEL_HEIGHT = 2.4  # inches


def draw_courses(solution: Conclusion, by_environment: bool) -> Figure:
    """A panel for each of the strongest directions, with a line for each class."""
    courses = solution.courses
    p_values = solution.restless.p_values[:_MOST_PANELS]
    figure, axes = panels(max(1, len(p_values)), 1, _PANEL_HEIGHT, sharex=True)
    axes[0].set_title("No direction was removed")
    for number, p_value in enumerate(p_values):
        _draw_direction(axes[number], courses[courses.direction == number], by_environment)
        axes[number].set_title(f"Direction {number} (p = {p_value:.1g})", fontsize=10)
    axes[-1].set_xlabel("Environment" if by_environment else "Row")
    if courses["class"].nunique() > 1:
        for text in axes[0].legend(fontsize=8, ncols=5).get_texts():
            text.set_parse_math(False)  # a class's name is the user's text
    return figure


def _draw_direction(axis: Axes, course: DataFrame, by_environment: bool) -> None:
    for place, (name, rows) in enumerate(course.groupby("class")):
        look = series(place) | {"label": f"class {name}"}
        if by_environment:
            axis.plot(range(len(rows)), rows.gap, **look | {"linestyle": ""})
            axis.set_xticks(range(len(rows)), rows.block, parse_math=False)
        else:
            axis.plot(rows.block, rows.gap, **look | {"marker": ""})
    axis.set_ylabel("Class gap (sds)")
