"""A result in words, for a terminal, a notebook or a page."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from viv.reporting.pages import render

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
    facts, checks = _facts(result), _checks(result)
    lines = [
        f"Effect of {result.roles.treatment} on {result.roles.outcome}: {result.verdict.upper()}",
        "",
    ]
    lines += [
        textwrap.fill(value, WIDTH, initial_indent=f"  {label:<17}", subsequent_indent=" " * 19)
        for label, value in facts.items()
    ]
    lines += ["", textwrap.fill(result.explanation, WIDTH), ""]
    for check in checks:
        figures = [f"statistic {check['statistic']}"] * bool(check["statistic"])
        figures += [f"p = {check['p_value']}"] * bool(check["p_value"])
        lines.append(
            f"{'pass' if check['passed'] else 'FAIL'}  {check['method']}: {check['check']}"
            + (f" ({', '.join(figures)})" if figures else "")
        )
        lines.append(textwrap.indent(textwrap.fill(check["meaning"], WIDTH - 6), " " * 6))
    summary = Summary("\n".join(lines).rstrip())
    summary.html = render("result_body.html", result=result, facts=facts, checks=checks)
    return summary


def page(result: "Result") -> str:
    from viv.reporting import figures  # matplotlib is slow to import, and a summary needs none

    roles = result.roles
    return render(
        "result.html",
        result=result,
        facts=_facts(result),
        checks=_checks(result),
        dose=figures.dose_plot(result.dose_response, roles.treatment, roles.outcome),
        sensitivity=figures.sensitivity_plot(result.sensitivity, result.effect, roles.treatment),
    )


def _facts(result: "Result") -> dict[str, str]:
    roles, facts = result.roles, {"Effect": "none given"}
    if np.isfinite(result.effect):
        facts = {
            "Effect": f"{result.effect:.4g} per unit of {roles.treatment}",
            "95% interval": _span(result.interval),
        }
    if roles.instruments:
        facts["Standard error"] = f"{result.standard_error:.4g}" + (
            f", clustered by {' and '.join(roles.cluster)}" if roles.cluster else ""
        )
        facts["Weak-IV set"] = " or ".join(map(_span, result.robust_set)) or "empty"
    facts["Naive effect"] = f"{result.naive_effect:.4g} (OLS)"
    facts["Method"] = result.method
    lists = {
        "Instruments": roles.instruments,
        "Covariates": [name for name in roles.covariates if name not in result.absorbed],
        "Fixed effects": [f"{name} ({count:,})" for name, count in result.absorbed.items()],
        "Weights": [roles.weights] if roles.weights else [],
        "Left out": [f"{name} ({why})" for name, why in result.dropped_columns.items()],
    }
    facts |= {label: ", ".join(names) for label, names in lists.items() if names}
    dropped = [f"{count:,} dropped for {why}" for why, count in result.dropped_rows.items()]
    facts["Rows"] = ", ".join([f"{result.rows_used:,} used", *(dropped or ["0 dropped"])])
    return facts


def _checks(result: "Result") -> list[dict[str, Any]]:
    """With figures as text, which is empty where a check has none."""
    return [
        check
        | {
            name: "" if np.isnan(check[name]) else format(check[name], form)
            for name, form in (("statistic", ".3g"), ("p_value", ".2g"))
        }
        for check in result.checks.to_dict("records")
    ]


def _span(interval: tuple[float, float]) -> str:
    return f"[{interval[0]:.4g}, {interval[1]:.4g}]"
