"""The figures on a result's page."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from viv.reporting.figures import COLOURS, png, tidy
from viv.stats.robustness import MULTIPLES, Robustness, times_as_strong


def dose_plot(curve: pd.DataFrame, treatment: str, outcome: str) -> bytes:
    figure = Figure((5.6, 3.6), layout="constrained")
    axes = tidy(figure.subplots(), treatment, f"mean {outcome}")
    marker = "o" if len(curve) <= 10 else ""
    axes.plot(
        curve["treatment"],
        curve["naive"],
        "--",
        marker=marker,
        color=COLOURS["naive"],
        label="association (no instrument)",
    )
    colour, bounded = COLOURS["structural"], np.isfinite(curve["low"]).all()
    if curve["outcome"].notna().any():
        label = "with the instrument" if bounded else "with the instrument, not to be relied on"
        points, line = (curve["treatment"], curve["outcome"]), "-" if bounded else ":"
        axes.plot(*points, label=label, marker=marker, color=colour, ls=line, lw=2)
    if bounded:
        band = curve["treatment"], curve["low"], curve["high"]
        draw = axes.vlines if marker else axes.fill_between
        draw(*band, color=colour, alpha=0.25, lw=8 if marker else 0, label="95% band")
    axes.legend(frameon=False)
    return png(figure)


def sensitivity_plot(curve: pd.DataFrame, effect: float, treatment: str) -> bytes:
    figure = Figure((5.6, 3.6), layout="constrained")
    axes = tidy(
        figure.subplots(),
        "assumed correlation with the hidden confounder",
        f"effect of {treatment}",
    )
    axes.fill_between(curve["correlation"], curve["low"], curve["high"], color="#d9d9d9")
    axes.plot(curve["correlation"], curve["effect"], color="black", label="implied effect")
    axes.axhline(0, color="#8c8c8c", lw=0.7)
    if np.isfinite(effect):
        axes.axhline(effect, color=COLOURS["structural"], ls="--", label="estimate")
    axes.legend(frameon=False)
    return png(figure)


def contour_plot(robustness: Robustness, treatment: str, outcome: str) -> bytes:
    """OLS, moved towards zero by the largest bias from a confounder of each strength."""
    name, sign = robustness.strongest, np.sign(robustness.effect) or 1
    marks = {k: times_as_strong(robustness.known[name], k) for k in MULTIPLES} if name else {}
    marks = {k: shares for k, shares in marks.items() if shares[0] < 1}
    reach = np.max([(robustness.value,) * 2, *marks.values()], axis=0)
    of_t, of_y = np.meshgrid(*(np.linspace(0, np.clip(1.5 * r, 0.02, 0.99), 100) for r in reach))
    adjusted = robustness.effect - sign * robustness.bias(of_t, of_y)

    figure = Figure((5.6, 3.6), layout="constrained")
    axes = tidy(
        figure.subplots(), f"share of {treatment} explained", f"share of {outcome} explained"
    )
    levels = np.unique(np.quantile(adjusted, [0.1, 0.3, 0.5, 0.7, 0.9]))
    lines = axes.contour(
        of_t, of_y, adjusted, levels, colors="#8c8c8c", linestyles="-", linewidths=0.7
    )
    axes.clabel(lines, fmt="%.2g", fontsize=8)
    zero = axes.contour(of_t, of_y, adjusted, [0], colors=COLOURS["viv"], linestyles="--")
    axes.clabel(zero, fmt={0: "no effect"}, fontsize=9)
    for multiple, shares in marks.items():
        axes.plot(*shares, "D", color=COLOURS["structural"], ms=5, clip_on=False)
        axes.annotate(f"{multiple}×", shares, (5, 3), textcoords="offset points", fontsize=9)
    if marks:
        axes.set_title(f"◆ times as strong as {name}", fontsize=9, loc="right", parse_math=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return png(figure)
