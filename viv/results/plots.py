"""The figures on a result's page. The page labels their axes, since a browser can wrap a long
name and has fonts for every script."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.spatial.distance import cdist

from viv.data.sample import Array
from viv.reporting.figures import COLOURS, NARROW, SHARP, png, tidy
from viv.reporting.numbers import number
from viv.stats.robustness import MULTIPLES, Robustness, times_as_strong


def dose_plot(curve: pd.DataFrame) -> bytes:
    figure, axes = _figure()
    doses, marker = curve["treatment"], "o" if len(curve) <= 10 else ""
    axes.plot(doses, curve["naive"], "--", marker=marker, c=COLOURS["naive"], label="association")
    colour, bounded = COLOURS["structural"], np.isfinite(curve["low"]).all()
    if curve["outcome"].notna().any():
        label, line = ("effect", "-") if bounded else ("not to be relied on", ":")
        axes.plot(doses, curve["outcome"], label=label, marker=marker, color=colour, ls=line, lw=2)
    if bounded:
        draw = axes.vlines if marker else axes.fill_between
        band = doses, curve["low"], curve["high"]
        draw(*band, color=colour, alpha=0.25, lw=8 if marker else 0, label="95% band")
    return _with_legend(figure)


def sensitivity_plot(curve: pd.DataFrame, answer: float | None) -> bytes:
    figure, axes = _figure()
    axes.fill_between(curve["correlation"], curve["low"], curve["high"], color="#d9d9d9")
    axes.plot(curve["correlation"], curve["effect"], color="black", label="what would follow")
    axes.axhline(0, color="#8c8c8c", lw=0.7)
    if answer is not None:
        axes.axhline(answer, color=COLOURS["structural"], ls="--", label="the answer")
    return _with_legend(figure)


def contour_plot(robustness: Robustness) -> bytes:
    """OLS, moved towards zero by the largest bias from a confounder of each strength."""
    name, sign = robustness.strongest, np.sign(robustness.effect) or 1
    marks = {k: times_as_strong(robustness.known[name], k) for k in MULTIPLES} if name else {}
    marks = {
        k: shares for k, shares in marks.items() if shares[0] < 1 and (k == 1 or shares[1] < 1)
    }
    reach = np.max([(robustness.value,) * 2, *marks.values()], axis=0)
    of_t, of_y = np.meshgrid(*(np.linspace(0, np.clip(1.5 * r, 0.02, 0.99), 100) for r in reach))
    adjusted = robustness.effect - sign * robustness.bias(of_t, of_y)

    figure, axes = _figure()
    levels = np.unique(np.quantile(adjusted, [0.1, 0.3, 0.5, 0.7, 0.9]))
    levels = np.delete(levels, np.abs(levels).argmin())  # it would crowd the line at zero
    lines = axes.contour(
        of_t, of_y, adjusted, levels, colors="#6b6b6b", linestyles="-", linewidths=0.7
    )
    zero = axes.contour(of_t, of_y, adjusted, [0], colors=COLOURS["viv"], linestyles="--")
    corner = np.array([of_t.max(), of_y.max()])
    taken = [np.zeros(2), *map(np.array, marks.values())]
    zero_spots = _free_spots(zero, corner, taken)
    spots = _free_spots(lines, corner, taken + zero_spots)
    axes.clabel(zero, manual=zero_spots, fmt={0: "nothing left"}, fontsize=10)
    axes.clabel(lines, manual=spots, fmt=lambda level: number(level, 2), fontsize=10)
    for multiple, shares in marks.items():
        axes.plot(*shares, "D", color=COLOURS["structural"], ms=5, clip_on=False)
        axes.annotate(f"{multiple}×", shares, (5, 3), textcoords="offset points")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return png(figure, SHARP)


def _free_spots(lines: ContourSet, corner: Array, taken: list[Array]) -> list[Array]:
    """For each line, the point with most room for a label: far from the points that are `taken`,
    from the labels before it, and from the edges of a plot that reaches from 0 to `corner`."""
    spots: list[Array] = []
    for path in lines.get_paths():
        points = np.asarray(path.vertices) / corner
        if len(points):
            to_others = cdist(points, np.array(taken + spots) / corner).min(axis=1)
            to_edge = np.minimum(points, 1 - points).min(axis=1)
            spots.append(points[np.minimum(to_others / 2, to_edge).argmax()] * corner)
    return spots


def _figure() -> tuple[Figure, Axes]:
    figure = Figure((NARROW, 3.1), layout="constrained")
    axes = tidy(figure.subplots(), "", "")
    axes.locator_params(axis="x", nbins=4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.12g}")
    return figure, axes


def _with_legend(figure: Figure) -> bytes:
    figure.legend(
        loc="outside upper center", ncols=3, frameon=False, columnspacing=1, handlelength=1.5
    )
    return png(figure, SHARP)
