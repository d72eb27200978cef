"""The plot of a sweep: each metric against one setting."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viv.reporting.figures import legend, palette, tidy
from viv.reporting.sections import FIGURE_BACKBONES, Section, by_size
from viv.reporting.tables import ordered

MAX_PANELS = 3
# Positive values that span this factor get a logarithmic axis.
WIDE_RANGE = 50


def sweep_plot(section: Section) -> Figure:
    """Means with one sd over the seeds, and a level line for each baseline. There is a panel for
    each backbone, or for each generator if the setting is a backbone's."""
    runs = section.runs.dropna(subset="mse_in")
    panel, line = "backbone", "generator"
    if section.topic.startswith("backbone."):
        panel, line = line, panel
    runs = runs.assign(line=(runs[line] + ", " + runs["series"]).str.removesuffix(", "))
    names = ordered(runs[panel], FIGURE_BACKBONES)[:MAX_PANELS]
    metrics = ["bias_removed"] if section.is_planted else ["mse_in", "effect_mean"]
    figure = Figure((4.6 * len(names) + 2.2, 3.2 * len(metrics)), layout="constrained")
    grid = figure.subplots(len(metrics), len(names), squeeze=False, sharex=True, sharey="row")
    colours = palette(runs["line"])
    for metric, row in zip(metrics, grid, strict=True):
        for name, axes in zip(names, row, strict=True):
            places = _axis(tidy(axes, section.topic, metric), runs["value"])
            for label, series in runs[runs[panel] == name].groupby("line", sort=False):
                _draw(axes, series, metric, places, color=colours[label], label=label)
            if metric == "effect_mean":
                truth = runs.dropna(subset="value")
                _draw(axes, truth, "effect_true", places, color="k", ls=":", label="truth")
    for name, axes in zip(names, grid[0], strict=True):
        axes.set_title(name, parse_math=False)
    entries = {
        label: handle
        for axes in grid.flat
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    legend(figure, entries)
    return figure


def _axis(axes: Axes, values: pd.Series) -> dict[str, float]:
    """The place of each value: the number itself, or its rank if any is no number."""
    labels = sorted(values.dropna().unique(), key=by_size)
    places = np.array([by_size(label)[0] for label in labels])
    if not np.isfinite(places).all():
        places = np.arange(len(labels))
        axes.set_xticks(places, labels, parse_math=False)
    elif labels and 0 < WIDE_RANGE * places[0] < places[-1]:
        axes.set_xscale("log")
    return dict(zip(labels, places, strict=True))


def _draw(
    axes: Axes, runs: pd.DataFrame, metric: str, places: dict[str, float], **style: Any
) -> None:
    if runs["value"].isna().all():
        axes.axhline(runs[metric].mean(), ls="--", lw=1.2, **style)
        return
    points = runs.groupby(runs["value"].map(places))[metric].agg(["mean", "std"]).fillna(0)
    axes.errorbar(points.index, points["mean"], points["std"], marker="o", ms=4, capsize=3, **style)
