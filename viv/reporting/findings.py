"""What a section of the benchmark report found, in a few sentences."""

import pandas as pd

from viv.reporting.sections import Section
from viv.reporting.tables import comparable

# An average slope this near to the truth, as a share of it, counts as right.
CLOSE = 0.2
# A true slope under this share of the slopes' typical error has no sign worth finding.
NEGLIGIBLE = 0.25
ROWS_NAMED = 12


def findings(section: Section) -> str:
    scored = section.runs.dropna(subset="mse_in")
    if scored.empty:
        return "No run has a score."
    if scored["data"].nunique() > 1:
        return "The rows differ in their data, so each has a truth of its own."
    if section.is_planted:
        shares = scored.groupby("row")["bias_removed"].median()
        return (
            f"{shares.idxmax()} removes the most of plain regression's bias: "
            f"a median of {shares.max():.0%}."
        )
    runs = comparable(scored)
    errors = runs.groupby("row")["mse_in"].mean().sort_values()
    lowest = f"{errors.index[0]} has {'the lowest' if len(errors) > 1 else 'an'} MSE"
    return f"{_slopes(runs)} {lowest}, {errors.iloc[0]:.3f}."


def _slopes(runs: pd.DataFrame) -> str:
    true, slopes = runs["effect_true"].mean(), runs.groupby("row", sort=False)["effect_mean"].mean()
    text = f"The true average effect is {true:+.2f}."
    if abs(true) < NEGLIGIBLE * runs["effect_rmse"].median():
        return text
    slopes = slopes.sort_values(key=lambda each: abs(each - true))
    share = slopes / true
    close = (share - 1).abs() <= CLOSE
    groups = {
        f"Within {CLOSE:.0%} of it": slopes[close],
        "Further off": slopes[~close & (share > 0)],
        "The wrong sign": slopes[share <= 0],
    }
    return " ".join([text, *(f"{k}: {_named(rows)}." for k, rows in groups.items() if len(rows))])


def _named(slopes: pd.Series) -> str:
    named = [f"{name} ({slope:+.2f})" for name, slope in slopes.head(ROWS_NAMED).items()]
    more = len(slopes) - ROWS_NAMED
    return ", ".join(named) + (f" and {more} more" if more > 0 else "")
