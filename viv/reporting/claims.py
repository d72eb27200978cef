"""The paper's claims, put to our results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from viv.reporting.tables import BACKBONES, PAPER_GENERATORS, paper_figures, printed_figures

BASELINES = [name for name in PAPER_GENERATORS if name not in ("viv", "trueiv")]


@dataclass(frozen=True)
class Claim:
    text: str
    holds: bool
    evidence: str


def headlines(results: pd.DataFrame) -> list[dict[str, Any]]:
    """For the generators that matter most: the geometric mean of `mse_in`, and on how
    many backbones the average slope is right."""
    rows = []
    for dataset, runs in results.groupby("dataset"):
        mse, slope, true = (
            _means(runs, "mse_in"),
            _means(runs, "effect_mean"),
            runs["effect_true"].mean(),
        )
        for name in ("naive", "viv", "lewbel", "structural", "trueiv"):
            printed = [
                printed_figures(text)[0]
                for key, text in paper_figures(dataset, "mse_in").get(name, {}).items()
                if text and key not in ("dualiv", "Average")
            ]
            rows.append(
                {
                    "dataset": dataset,
                    "generator": name,
                    "mse": _geometric(mse.loc[name]),
                    "paper": f"{_geometric(printed):.3f}" if printed else "",
                    "slope": slope.loc[name].mean(),
                    "true": true,
                    "right_sign": (slope.loc[name] * true > 0).sum(),
                    "close": ((slope.loc[name] / true - 1).abs() <= 0.2).sum(),
                }
            )
    return rows


def claims(results: pd.DataFrame) -> list[Claim]:
    found = []
    for dataset, runs in results.groupby("dataset"):
        mse, name = _means(runs, "mse_in"), str(dataset).capitalize()
        count = mse.shape[1]
        wins = (mse.loc["viv"] < mse.loc[BASELINES].min()).sum()
        best = (mse.loc["trueiv"] <= mse.loc[PAPER_GENERATORS].min()).sum()
        gain = (mse.loc[["uas", "was", "modeiv", "autoiv"]] / mse.loc["noneiv"]).apply(
            _geometric, axis=1
        )
        corr = runs.groupby("generator")["instrument_corr_u"].mean()
        slope, true = _means(runs, "effect_mean").loc["viv"], runs["effect_true"].mean()
        right = (slope * true > 0).sum()
        spread = mse.loc[[*BASELINES, "viv"]].std(axis=1)
        found += [
            Claim(
                f"{name}: VIV has a lower MSE than the other generators on most backbones",
                wins > count / 2,
                f"on {wins} of {count}",
            ),
            Claim(
                f"{name}: VIV varies least between backbones",
                spread.idxmin() == "viv",
                f"sd {spread['viv']:.3f}; least of the others {spread.drop('viv').min():.3f}",
            ),
            Claim(
                f"{name}: TrueIV is best on most backbones",
                best > count / 2,
                f"on {best} of {count}",
            ),
            Claim(
                f"{name}: UAS, WAS, ModeIV and AutoIV do little better than no instrument",
                gain.min() > 0.75,
                f"{gain.min():.2f} to {gain.max():.2f} times NoneIV's MSE",
            ),
            Claim(
                f"{name}: VIV's instrument is independent of the confounder",
                corr["viv"] < 0.03,
                f"correlation {corr['viv']:.3f}; T itself {corr['naive']:.3f}; the real "
                f"instrument {corr['trueiv']:.3f}",
            ),
            Claim(
                f"{name}: VIV's curve follows the true one",
                right > count / 2,
                f"average slope {slope.mean():+.2f} against {true:+.2f}; right sign on {right} of "
                f"{count}",
            ),
        ]
    return found


def _means(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """For the paper's backbones but DualIV, which by default repeats KernelIV."""
    return runs[runs["backbone"].isin(set(BACKBONES) - {"dualiv"})].pivot_table(
        metric, "generator", "backbone"
    )


def _geometric(values: Any) -> float:
    return float(np.exp(np.log(values).mean()))
