"""Figures, drawn without pyplot so that no window opens and no global state changes."""

import io
from collections.abc import Iterable
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Series = dict[str, list[float]]
COLOURS = {
    "viv": "#D55E00",
    "structural": "#0072B2",
    "trueiv": "#009E73",
    "naive": "#CC79A7",
    "lewbel": "#E69F00",
}
MUTED = ["#8c8c8c", "#56B4E9", "#a6761d", "#b3b3b3", "#7570b3", "#666633"]
# The inches and the dots per inch of a figure that is legible on a phone, and the letters that fit.
NARROW, SHARP, LEGEND_LETTERS = 4.2, 180, 42


def png(figure: Figure, dpi: int = 110) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return content.getvalue()


def cell_plot(curves: Series, title: str) -> bytes:
    """One run's dose-response curve against the truth."""
    figure = _cell_figure()
    axes = figure.axes[0]
    for line, name in zip(axes.lines, ("true_response", "response"), strict=True):
        line.set_data(curves["dose"], curves[name])
    axes.set_title(title, parse_math=False, fontsize=10)
    axes.relim()
    axes.autoscale()
    return png(figure, dpi=90)


@cache
def _cell_figure() -> Figure:
    """Drawn again for each cell of a sweep, since building a figure costs more than drawing it."""
    figure = Figure((5.5, 3.6))
    axes = tidy(figure.add_axes((0.14, 0.14, 0.83, 0.77)), "treatment", "mean outcome")
    axes.plot([], [], "k--", label="truth")
    axes.plot([], [], color=COLOURS["structural"], label="predicted")
    axes.locator_params(nbins=4)
    axes.legend(loc="upper center", ncols=2, frameon=False)
    axes.margins(y=0.2)
    return figure


def comparison(
    panels: dict[str, dict[str, Series]], ranked: bool = True, narrow: bool = False
) -> Figure:
    """The paper's Figure 3, with a column for each backbone and a line for each generator.

    The top row is the paper's view. The bottom row shows what that view hides: the effect of T.
    """
    size = (NARROW, 6.2) if narrow else (5.2 * len(panels) + 1.3, 3.5 * (1 + ranked))
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(1 + ranked, len(panels), squeeze=False, sharey="row")
    colours = palette(name for lines in panels.values() for name in lines)
    for column, (backbone, lines) in zip(grid.T, panels.items(), strict=True):
        column[0].set_title(backbone, parse_math=False)
        first = next(iter(lines.values()))
        views = [(first["dose"], "response", "treatment set to", "mean outcome")]
        if ranked:
            views.insert(
                0,
                (
                    np.linspace(1, 99, len(first["ranked"])).tolist(),
                    "ranked",
                    "rows by true outcome (percentile)",
                    "outcome if treated so",
                ),
            )
        for axes, (across, key, *labels) in zip(column, views, strict=True):
            tidy(axes, *labels).plot(
                across, first[f"true_{key}"], "k--", lw=2, label="truth", zorder=4
            )
            for name, curves in lines.items():
                width = 2 if name in COLOURS else 0.9
                axes.plot(across, curves[key], color=colours[name], lw=width, label=name)
    handles = {line.get_label(): line for axes in grid[0] for line in axes.lines}
    legend(figure, handles, below=narrow)
    return figure


def palette(names: Iterable[str]) -> dict[str, str]:
    """The generators that matter most keep their colours in every figure."""
    others = dict.fromkeys(name for name in names if name not in COLOURS)
    return COLOURS | dict(zip(others, cycle(MUTED)))


def legend(figure: Figure, handles: dict[Any, Any], below: bool = False) -> None:
    labels = list(map(str, handles))
    place: Any = "outside lower center" if below else "outside right center"
    columns = max(1, LEGEND_LETTERS // (max(map(len, labels)) + 5)) if below else 1
    drawn = figure.legend(handles.values(), labels, loc=place, ncols=columns, frameon=False)
    for text in drawn.get_texts():
        text.set_parse_math(False)


def tidy(axes: Axes, across: str, up: str) -> Axes:
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
