"""A result in words, for a terminal, a notebook or a page."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from viv.reporting.pages import render
from viv.results.explanation import robustness_in_words

if TYPE_CHECKING:
    from viv.results.result import Result

WIDTH = 96


class Summary(str):
    """Text that shows as itself in a terminal, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize(result: "Result") -> Summary:
    parts, roles = _parts(result), result.roles
    blocks = [
        [f"Effect of {roles.treatment} on {roles.outcome}: {result.verdict.upper()}"],
        [_labelled(label, value) for label, value in parts["facts"].items()],
        *([textwrap.fill(text, WIDTH)] for text in parts["paragraphs"]),
        [line for each in parts["estimates"] for line in _estimate_lines(each)],
        [line for each in parts["checks"] for line in _check_lines(each)],
    ]
    summary = Summary("\n\n".join("\n".join(lines) for lines in blocks if lines))
    summary.html = render("result_body.html", result=result, **parts)
    return summary


def page(result: "Result") -> str:
    from viv.results import plots  # matplotlib is slow to import, and a summary needs none

    roles, robustness = result.roles, result.robustness
    return render(
        "result.html",
        result=result,
        **_parts(result),
        dose=plots.dose_plot(result.dose_response, roles.treatment, roles.outcome),
        sensitivity=plots.sensitivity_plot(result.sensitivity, result.effect, roles.treatment),
        strongest=robustness and robustness.strongest,
        contour=robustness and plots.contour_plot(robustness, roles.treatment, roles.outcome),
    )


def _parts(result: "Result") -> dict[str, Any]:
    """What the text and the page share. Where there is an answer, the checks are its own: the
    other methods' statuses stand beside their estimates."""
    roles, paragraphs, checks = result.roles, [result.explanation], result.checks
    if result.robustness and not roles.instruments:
        paragraphs.append(robustness_in_words(result.robustness, roles.treatment, roles.outcome))
    if result.method != "none":
        checks = checks[checks["method"] == result.method]
    return {
        "facts": _facts(result),
        "paragraphs": paragraphs,
        "estimates": []
        if result.method == "2sls"
        else list(map(_estimate, result.estimates.itertuples())),
        "checks": list(map(_check, checks.to_dict("records"))),
    }


def _facts(result: "Result") -> dict[str, str]:
    roles, facts = result.roles, {"Effect": "none given"}
    if np.isfinite(result.effect):
        facts = {
            "Effect": f"{result.effect:.4g} per unit of {roles.treatment}",
            "95% interval": _span(result.interval),
        }
    if roles.instruments:
        facts["Standard error"] = f"{result.standard_error:.4g}"
        facts["Weak-IV set"] = " or ".join(map(_span, result.robust_set)) or "empty"
    facts["Naive effect"] = f"{result.naive_effect:.4g} (OLS)"
    facts["Method"] = result.method
    lists = {
        "Instruments": roles.instruments,
        "Covariates": [name for name in roles.covariates if name not in result.absorbed],
        "Fixed effects": [f"{name} ({count:,})" for name, count in result.absorbed.items()],
        "Weights": [roles.weights] if roles.weights else [],
        "Errors": [f"clustered by {' and '.join(roles.cluster)}"] if roles.cluster else [],
        "Read as": _readings(result.columns),
        "Gaps": [
            f"{row.column} ({row.missing:,})" for row in result.columns.itertuples() if row.missing
        ],
        "Left out": [f"{name} ({why})" for name, why in result.dropped_columns.items()],
    }
    facts |= {label: ", ".join(names) for label, names in lists.items() if names}
    dropped = [f"{count:,} dropped for {why}" for why, count in result.dropped_rows.items()]
    facts["Rows"] = ", ".join([f"{result.rows_used:,} used", *(dropped or ["0 dropped"])])
    return facts


def _readings(columns: pd.DataFrame) -> list[str]:
    by_kind = columns.groupby("read_as", sort=False)["column"]
    return [f"{kind} ({', '.join(names)})" for kind, names in by_kind]


def _estimate(row: Any) -> dict[str, str]:
    figures = f"{row.effect:.4g} {_span((row.low, row.high))}"
    return {
        "method": row.method,
        "figures": figures if np.isfinite(row.effect) else "no figure",
        "status": row.status,
        "assumes": row.assumes,
    }


def _check(check: dict[str, Any]) -> dict[str, Any]:
    """With figures as text, which is empty where a check has none."""
    forms = {"statistic": ".3g", "p_value": ".2g"}
    return check | {
        name: "" if np.isnan(check[name]) else format(check[name], form)
        for name, form in forms.items()
    }


def _estimate_lines(estimate: dict[str, str]) -> list[str]:
    lines = [_labelled(estimate["method"], f"{estimate['figures']}, {estimate['status']}")]
    return lines + [_labelled("", f"Assumes: {estimate['assumes']}")] * bool(estimate["assumes"])


def _check_lines(check: dict[str, Any]) -> list[str]:
    figures = [f"statistic {check['statistic']}"] * bool(check["statistic"])
    figures += [f"p = {check['p_value']}"] * bool(check["p_value"])
    title = f"{'pass' if check['passed'] else 'FAIL'}  {check['method']}: {check['check']}"
    return [
        f"{title} ({', '.join(figures)})" if figures else title,
        textwrap.indent(textwrap.fill(check["meaning"], WIDTH - 6), " " * 6),
    ]


def _labelled(label: str, value: str) -> str:
    return textwrap.fill(value, WIDTH, initial_indent=f"  {label:<17}", subsequent_indent=" " * 19)


def _span(interval: tuple[float, float]) -> str:
    return f"[{interval[0]:.4g}, {interval[1]:.4g}]"
