"""Drawings that explain an idea and hold no result."""

from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle

from causalbook._support.style import ORANGE, panels


class _Graph(NamedTuple):
    """``nodes`` maps a key to (label, x, y); an edge is "a>b", or "a~b" if it may not hold."""

    title: str
    nodes: dict[str, tuple[str, float, float]]
    edges: str


_GRAPHS = {
    "three_tasks": [
        _Graph(
            "1. Find variables     2. Drop the spurious ones     3. Combine the rest",
            {
                "x": ("photograph", 0, 1),
                "a": ("outline", 1, 2),
                "b": ("a texture with\nno name", 1, 1),
                "c": ("grass behind", 1, 0),
                "f": ("weighted\nsum", 2, 1),
                "y": ("“cow”", 2.8, 1),
            },
            "x>a x>b x>c a>f b>f c~f f>y",
        )
    ],
    "learner": [
        _Graph(
            "",
            {
                "x": ("observation", 0, 1),
                "r": ("representation\nnetwork", 1, 1),
                "f": ("binary\nfeatures", 2, 1),
                "w": ("linear readout,\nlearnt online", 3, 1),
                "y": ("prediction", 4, 1),
                "s": ("loss, and the\nvariance v of\neach weight", 3, 0),
                "p": ("perturb, then\nkeep or undo", 1, 0),
            },
            "x>r r>f f>w w>y w>s s>p p>r",
        )
    ],
    "causes": [
        _Graph(
            "One example",
            {"s": ("shape", 0, 1), "y": ("label", 1, 1), "b": ("background", 0.5, 0)},
            "s>y b~s b~y",
        ),
        _Graph(
            "In general",
            {
                "e": ("environment", 0, 0),
                "r": ("robust\nfeatures", 0, 1),
                "y": ("label", 1, 1),
                "s": ("spurious\nfeatures", 1, 0),
            },
            "e>r e>s r>y s~y",
        ),
    ],
    "assumptions": [
        _Graph(
            "The adversarial network assumes",
            {"e": ("E", 0, 0), "y": ("Y", 1, 0), "t": ("T(X)", 2, 0)},
            "e>y y>t",
        ),
        _Graph(
            "IRM and Robust NN assume",
            {"e": ("E", 0, 0), "t": ("T(X)", 1, 0), "y": ("Y", 2, 0)},
            "e>t t>y",
        ),
    ],
    "robust_nn": [
        _Graph(
            "",
            {
                "x": ("X", 0, 1),
                "t": ("features\nT(X)", 1, 1),
                "e": ("environment e", 1, 0),
                "g": ("G(T)", 2, 1),
                "h": ("G′(T, e)", 2, 0),
                "l": ("two log losses\n+ λ · JS(G′, G)", 3.1, 0.5),
            },
            "x>t t>g t>h e>h g>l h>l",
        )
    ],
    "colored_mnist": [
        _Graph(
            "Within one environment",
            {"d": ("digit", 0, 1), "y": ("label", 1, 1), "c": ("colour", 1, 0)},
            "d>y y~c",
        ),
        _Graph(
            "Across environments",
            {"d": ("digit", 0, 1), "y": ("label", 1, 1), "c": ("colour", 1, 0), "e": ("e", 0, 0)},
            "d>y y~c e>c",
        ),
    ],
    "ads": [
        _Graph(
            "",
            {
                "q": ("causes of\nthe ad's quality", 0, 2),
                "e": ("policy", 0, 0),
                "s": ("ranking\nscore", 1, 1),
                "p": ("position", 2, 1),
                "c": ("click", 3, 2),
                "b": ("price, badge", 3, 0),
            },
            "q>c q>s e>s s>p p>c s>b b~c",
        )
    ],
}


_BOX = {"boxstyle": "round,pad=0.45", "facecolor": "#E8F1F8", "edgecolor": "#33566E"}
_LINES = {
    ">": {"arrowstyle": "-|>", "color": "black"},
    "~": {"arrowstyle": "-", "linestyle": "--", "color": ORANGE},
}
_GROUNDS = {
    "grass": {"facecolor": "#A8D5A2", "hatch": "||"},
    "sand": {"facecolor": "#F1DDA6", "hatch": ".."},
}
_COW_COAT = "#333333"
_CAMEL_COAT = "#9A6B33"


def _draw(axis: Any, graph: _Graph) -> None:
    """A box for each node, and a line for each edge that stops at the boxes' borders."""
    places = {}
    boxes = {}
    for key, (label, x, y) in graph.nodes.items():
        places[key] = (x, y)
        text = axis.text(x, y, label, ha="center", va="center", bbox=_BOX, fontsize=9.5)
        boxes[key] = text.get_bbox_patch()
    for edge in graph.edges.split():
        start, kind, end = list(edge)
        line = {**_LINES[kind], "linewidth": 1.4, "patchA": boxes[start], "patchB": boxes[end]}
        axis.annotate("", xy=places[end], xytext=places[start], arrowprops=line, zorder=4)
    right = max(x for x, _ in places.values())
    top = max(y for _, y in places.values())
    axis.set(xlim=(-0.45, right + 0.45), ylim=(-0.4, top + 0.4))
    axis.set_title(graph.title, fontsize=10)
    axis.axis("off")


def diagram(name: str) -> Figure:
    """A named diagram of boxes and arrows. A dashed line is a relation that may not hold."""
    graphs = _GRAPHS[name]
    top = max(y for graph in graphs for _, _, y in graph.nodes.values())
    figure, axes = panels(len(graphs), height=1.1 + top)
    for axis, graph in zip(axes, graphs, strict=True):
        _draw(axis, graph)
    return figure


def _blob(axis: Any, centre: tuple[float, float], width: float, height: float, fill: str) -> None:
    axis.add_patch(Ellipse(centre, width, height, color=fill, zorder=3))


def _body(axis: Any, coat: str, top_of_neck: float) -> None:
    """The legs, neck and trunk that both animals have, on a canvas of 10 by 8."""
    for x in (3, 3.7, 5.8, 6.5):
        axis.plot([x, x], [1.5, 4.2], color=coat, linewidth=3)  # a leg
    axis.plot([6.6, 7.8], [4.7, top_of_neck], color=coat, linewidth=6)
    _blob(axis, (4.8, 4.6), 4.6, 2.2, coat)


def _cow(axis: Any) -> None:
    _body(axis, _COW_COAT, top_of_neck=5.3)
    axis.plot([7.4, 7.8, 8.3], [6.4, 5.7, 6.4], color=_COW_COAT)  # horns
    _blob(axis, (8.1, 5.3), 1.7, 1.2, _COW_COAT)  # head
    _blob(axis, (4, 4.8), 1.1, 0.8, "white")  # patches
    _blob(axis, (5.7, 4.3), 1, 0.7, "white")


def _camel(axis: Any) -> None:
    _body(axis, _CAMEL_COAT, top_of_neck=7)
    _blob(axis, (8.3, 7.1), 1.5, 0.7, _CAMEL_COAT)  # head
    _blob(axis, (3.9, 5.6), 1.4, 2, _CAMEL_COAT)  # humps
    _blob(axis, (5.5, 5.6), 1.4, 2, _CAMEL_COAT)


def cows_and_camels() -> Figure:
    """Two animals on their usual ground, then on each other's: Zeng et al.'s Figures 1 and 2."""
    scenes = [
        ("Training", "cow", "grass"),
        ("Training", "camel", "sand"),
        ("Test", "cow", "sand"),
        ("Test", "camel", "grass"),
    ]
    figure, axes = panels(len(scenes), across=len(scenes), height=2.0)
    for axis, (part, animal, ground) in zip(axes, scenes, strict=True):
        axis.add_patch(Rectangle((0, 0), 10, 3, edgecolor="#00000030", **_GROUNDS[ground]))
        draw_animal = _cow if animal == "cow" else _camel
        draw_animal(axis)
        axis.set(xlim=(0, 10), ylim=(0, 8), aspect="equal")
        axis.axis("off")
        axis.set_title(f"{part}:\n{animal} on {ground}", fontsize=10)
    return figure
